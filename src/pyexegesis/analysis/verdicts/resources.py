"""The resource of one model that stands for another's, found from the instructions that use both."""

from functools import lru_cache

from pyexegesis.arch.example import example_instruction
from pyexegesis.model.model import Model, Prediction
from pyexegesis.tables import InstructionSet

# Opcodes are in the order of their names, so a few thousand at even steps hold every family.
_SAMPLED_OPCODES = 2000
# Two units can be the same only if most of the opcodes that may use either may use both.
_LEAST_LIKENESS = 0.5

Units = frozenset[str]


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
        used = [resources_of(opcode, each, isa) for each in (origin, model)]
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


def size_of(resource: str, model: Model) -> int:
    return sum(map(model.copies_of, model.units_of(resource)))


def resources_of(opcode: str, model: Model, isa: InstructionSet) -> list[str]:
    try:
        example = example_instruction(isa.opcode(opcode), isa)
    except KeyError:  # a blocker that these tables lack has no vote
        return []
    prediction = model.predict(example)
    # An itinerary's units are no resources.
    used = prediction.resources if isinstance(prediction, Prediction) else ()
    return [name for name in used if name in model.resources]
