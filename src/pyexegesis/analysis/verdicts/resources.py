"""The resource of a model that stands for a set of ports, found from the instructions that use both."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.arch.example import example_instruction
from pyexegesis.core.ports import PortSet, neutral_name
from pyexegesis.model.model import Model, Prediction
from pyexegesis.tables import InstructionSet

# Opcodes are in the order of their names, so a few thousand at even steps hold every family.
_SAMPLED_OPCODES = 2000
# Two units can be the same only if most of the opcodes that may use either may use both.
_LEAST_LIKENESS = 0.5

Units = frozenset[str]
Fitting = Mapping[Units, str]
"""By their units: the resources of an instruction in the model that are as large as its measured set."""


class _Claim(NamedTuple):
    size: int
    place: int  # of the set in its survey
    votes: int
    resource: str
    units: Units


def set_names(sets: Sequence[PortSet], model: Model, isa: InstructionSet) -> list[str]:
    """For each set, the model's resource if exactly one fits, and else `ports(BLOCKER)`."""
    fitting = [[_fitting(member, each.size, model, isa) for member in each.members] for each in sets]
    claims = list(filter(None, [_claim(place, sets, fitting) for place in range(len(sets))]))
    names = [neutral_name(each.members[0]) for each in sets]
    for claim in claims:
        rivals = [other for other in claims if other is not claim and _contradict(claim, other, sets)]
        if all(rival.votes < claim.votes for rival in rivals):
            names[claim.place] = claim.resource
    return names


def set_counterpart(
    name: str, origin: Model, model: Model, candidates: Iterable[str], isa: InstructionSet
) -> str | None:
    """For a set known only as a resource of `origin`, by a survey of the core that `origin` describes."""
    members: dict[Units, list[str]] = {}
    for opcode in sorted(candidates, key=lambda opcode: name not in _resources(opcode, origin, isa)):
        for size in {size_of(each, origin) for each in _resources(opcode, origin, isa)}:
            if len(fitting := _fitting(opcode, size, origin, isa)) == 1:
                members.setdefault(next(iter(fitting)), []).append(opcode)
    sets = [
        PortSet(
            "",
            sum(map(origin.copies_of, units)),
            sum((units < other) << place for place, other in enumerate(members)),
            sum(units.isdisjoint(other) << place for place, other in enumerate(members)),
            tuple(opcodes),
        )
        for units, opcodes in members.items()
    ]
    found = dict(zip(members, set_names(sets, model, isa), strict=True)).get(origin.units_of(name))
    return found if found in model.resources else None


def counted_counterpart(name: str, origin: Model, model: Model, isa: InstructionSet) -> str | None:
    """The resource with the units that a counter of `origin`'s sees, or those of several as `A|B`."""
    pairs = _unit_pairs(origin, model, isa)
    units = {pairs.get(unit) for part in name.split("|") for unit in origin.units_of(part)}
    fitting = [each for each in model.resources if model.units_of(each) == units]
    return max(fitting, key=lambda each: _common_ending(each, name), default=None)


@lru_cache(maxsize=64)
def _unit_pairs(origin: Model, model: Model, isa: InstructionSet) -> dict[str, str]:
    """Units of one size are paired where most opcodes that may use either may use both, the best first."""
    users: list[dict[str, set[str]]] = [{}, {}]
    for opcode in list(isa.opcode_names)[:: len(isa.opcode_names) // _SAMPLED_OPCODES + 1]:
        used = [_resources(opcode, each, isa) for each in (origin, model)]
        for each, resources, found in zip((origin, model), used, users, strict=True):
            for unit in {unit for name in resources for unit in each.units_of(name)} if all(used) else ():
                found.setdefault(unit, set()).add(opcode)
    ranked = []
    for old in _units(origin):
        for new in _units(model):
            before, after = users[0].get(old, set()), users[1].get(new, set())
            likeness = len(before & after) / len(before | after) if before or after else 1
            # Units that serve the same opcodes, as two load ports do, differ only in their names.
            if likeness > _LEAST_LIKENESS and origin.copies_of(old) == model.copies_of(new):
                ranked.append((likeness, _common_ending(old, new), old, new))
    pairs: dict[str, str] = {}
    for *_, old, new in sorted(ranked, key=lambda pair: pair[:2], reverse=True):
        if old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def _units(model: Model) -> list[str]:
    return [name for name, resource in model.resources.items() if not resource.members]


def _common_ending(one: str, other: str) -> int:
    return sum(other.endswith(one[start:]) for start in range(len(one)))


def _claim(place: int, sets: Sequence[PortSet], fitting: Sequence[Sequence[Fitting]]) -> _Claim | None:
    """The units on which the model puts most of the set's members, and few members of other sets."""
    own, size = fitting[place], sets[place].size
    votes = Counter(units for member in own for units in member)
    for units, count in votes.most_common(1):
        strays = sum(units in member for members in fitting if members is not own for member in members)
        if 2 * count > votes.total() and count > strays:
            return _Claim(size, place, count, next(member[units] for member in own if units in member), units)
    return None


def _fitting(opcode: str, size: int, model: Model, isa: InstructionSet) -> Fitting:
    used = _resources(opcode, model, isa)
    return {model.units_of(name): name for name in used if size_of(name, model) == size}


def size_of(resource: str, model: Model) -> int:
    return sum(map(model.copies_of, model.units_of(resource)))


def _resources(opcode: str, model: Model, isa: InstructionSet) -> list[str]:
    try:
        example = example_instruction(isa.opcode(opcode), isa)
    except KeyError:  # a blocker that these tables lack has no vote
        return []
    prediction = model.predict(example)
    # An itinerary's units are no resources.
    used = prediction.resources if isinstance(prediction, Prediction) else ()
    return [name for name in used if name in model.resources]


def _contradict(one: _Claim, other: _Claim, sets: Sequence[PortSet]) -> bool:
    """Whether the model's two resources share ports that the two measured sets do not."""
    small, large = sorted((one, other))
    if sets[small.place].within >> large.place & 1:
        return False
    are_apart = bool(sets[small.place].apart >> large.place & 1)
    return small.units <= large.units or (are_apart and not small.units.isdisjoint(large.units))
