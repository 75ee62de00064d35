"""The resources of a model that stand for measured ports. A model lends names, and never a value.

A set's resource is found from the opcodes that use both, and from how each overlaps the others. Its name
and its size play no part, but to settle a tie.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from pyexegesis.analysis.verdicts.resources import Units, counted_counterpart, resources_of, size_of
from pyexegesis.core.observation import Ports
from pyexegesis.core.ports import DIGITS, parse_map
from pyexegesis.model.model import Model
from pyexegesis.model.models import load_models
from pyexegesis.model.processor import Processor
from pyexegesis.tables import InstructionSet, load_isa

Names = Mapping[str, str]
"""By the names that an observation has. One that is left out stays as it is."""

# What speaks for a resource, where a set's only opcode using it counts 1. No one of these outweighs that
# opcode, but several do: the model may be wrong about it.
_SAME_SIZE, _SAME_OVERLAP, _FALSE_OVERLAP, _SAME_NUMBERS = 0.5, 0.25, -0.4, 0.01
_VECTOR_BITS = (128, 512)  # each has a survey of its own


class Counterpart(NamedTuple):
    """What a model has for a measured set."""

    resource: str
    size: int  # of that resource
    # Its units, and those of any that do as well, as when a store takes an address unit and a data unit.
    units: tuple[Units, ...]
    ports: frozenset[str]  # of the set

    @property
    def is_exact(self) -> bool:
        return self.size == len(self.ports) and len(self.units) == 1


Counterparts = Mapping[str, Counterpart]


class Naming(NamedTuple):
    sets: Counterparts
    names: Names  # of counters, and of the sets that one resource fits exactly
    keys: Names  # of counters in the CPU's bundled model, so that findings outlive a model's edits


_NO_NAMING = Naming({}, {}, {})


class _Set(NamedTuple):
    name: str
    ports: frozenset[str]
    members: Sequence[str]


@lru_cache(maxsize=64)
def counterparts(port_map: str, model: Model, isa: InstructionSet) -> Counterparts:
    """By the name of each set of the map for which the model has a resource, of whatever size."""
    return _matched([_Set(each.name, each.ports, each.members) for each in parse_map(port_map)], model, isa)


def _matched(sets: Sequence[_Set], model: Model, isa: InstructionSet) -> Counterparts:
    """The best pair of a set and a resource first, so that the clear ones help to settle the others."""
    names = {model.units_of(name): name for name in reversed(model.resources)}
    votes = {each.name: _votes(each.members, model, isa) for each in sets}
    commonest = sum(votes.values(), Counter[str]()).most_common()
    names |= {model.units_of(name): name for name, _ in reversed(commonest)}
    found: dict[str, Counterpart] = {}
    while True:
        scores = {
            (each, name): score
            for each in sets
            if each.name not in found
            for units, name in names.items()
            if not any(units == other.units[0] for other in found.values())
            if (score := _score(each, name, votes[each.name], found.values(), model)) > 0
        }
        if not scores:
            return found
        best, resource = max(scores, key=scores.__getitem__)
        alike = [
            name for (each, name), score in scores.items() if each is best and score == scores[best, resource]
        ]
        units = tuple(map(model.units_of, alike))
        found[best.name] = Counterpart(resource, size_of(resource, model), units, best.ports)


def _votes(members: Sequence[str], model: Model, isa: InstructionSet) -> Counter[str]:
    return Counter([name for member in members for name in resources_of(member, model, isa)])


def _score(
    ours: _Set, resource: str, votes: Counter[str], found: Iterable[Counterpart], model: Model
) -> float:
    units, fits = model.units_of(resource), size_of(resource, model) == len(ours.ports)
    users = sum([count for name, count in votes.items() if model.units_of(name) == units])
    same = false = 0
    for other in found:
        theirs, shared = other.units[0], ours.ports & other.ports
        if units & theirs:
            nesting = units < theirs, units > theirs
            is_same = bool(shared) and nesting == (ours.ports < other.ports, ours.ports > other.ports)
            same, false = same + is_same, false + (not is_same)
        elif shared and not users:
            return 0
    # With no opcode to speak for it, it must lie among the others just as the set does.
    if not users and (false or not same or not fits):
        return 0
    numbers = {DIGITS[int(each)] for each in re.findall(r"[0-2]?\d" if "_" in resource else r"\d", resource)}
    evidence = _SAME_OVERLAP * same + _FALSE_OVERLAP * false + _SAME_NUMBERS * (numbers == ours.ports)
    return round(users / math.sqrt(len(ours.members) or 1) + _SAME_SIZE * fits + evidence, 6)


def naming_of(ports: Ports | None, model: Model, processor: Processor) -> Naming:
    if ports is None:
        return _NO_NAMING
    counters = () if ports.kind == "confined" else tuple(ports.uops or ())
    unnumbered = () if ports.map else tuple(sorted({*(ports.by_set or ()), *(ports.confined or ())}))
    return _naming(ports.map, unnumbered, counters, model, processor)


@lru_cache(maxsize=1024)
def _naming(
    port_map: str, unnumbered: tuple[str, ...], counters: tuple[str, ...], model: Model, processor: Processor
) -> Naming:
    isa = load_isa(processor.arch)
    sets = counterparts(port_map, model, isa) if port_map else _of_format_1(unnumbered, model, processor)
    names, keys = [
        {counter: _counted(counter, each, model, processor) for counter in counters}
        for each in (model, _bundled(processor))
    ]
    return Naming(sets, {name: each.resource for name, each in sets.items() if each.is_exact} | names, keys)


def _bundled(processor: Processor) -> Model:
    models = load_models(processor.arch)
    return models.model(processor.name) if processor.name in models.cpus else models.named(None)


def _origin(resources: set[str], judging: Model, processor: Processor) -> Model | None:
    """The model from which these names come."""
    models = load_models(processor.arch)
    origins = chain([_bundled(processor)], map(models.named, models.model_names), [judging])
    return next((each for each in origins if resources <= each.resources.keys()), None)


@lru_cache(maxsize=1024)
def _counted(counter: str, model: Model, judging: Model, processor: Processor) -> str:
    """All that is known of a counter is that it has the name of some model's resource."""
    origin = None if counter in model.resources else _origin({counter}, judging, processor)
    if origin is None or model.is_default:
        return counter
    return counted_counterpart(counter, origin, model, load_isa(processor.arch)) or counter


def _of_format_1(names: Sequence[str], model: Model, processor: Processor) -> Counterparts:
    """Such a record has no map. It gave a set a resource's name only if the two had one size and place."""
    origins = {name: origin for name in names if (origin := _origin({name}, model, processor))}
    origin = next(iter(origins.values()), None)
    found = _resources_as_sets(origin, model, processor) if origin else {}
    return {name: found[name] for name in origins if name in found}


@lru_cache(maxsize=64)
def _resources_as_sets(origin: Model, model: Model, processor: Processor) -> Counterparts:
    """For those of `origin`'s resources that a survey of its core would find."""
    from pyexegesis.code.generate.generator import target_for

    isa, blockers = load_isa(processor.arch), target_for(processor).uop_probes.blockers
    members: dict[Units, list[str]] = {}
    for opcode in dict.fromkeys(opcode for bits in _VECTOR_BITS for opcode in blockers(bits)):
        for name in resources_of(opcode, origin, isa):
            members.setdefault(origin.units_of(name), []).append(opcode)

    def ports(units: Units) -> frozenset[str]:
        return frozenset([f"{unit}.{copy}" for unit in units for copy in range(origin.copies_of(unit))])

    keys = {units: " ".join(sorted(units)) for units in members}
    found = _matched(
        [_Set(keys[units], ports(units), tuple(members[units])) for units in members], model, isa
    )
    sets = {}
    for name in origin.resources:
        units = origin.units_of(name)
        if name in model.resources and model.units_of(name) == units:
            sets[name] = Counterpart(name, size_of(name, model), (units,), ports(units))
        elif keys.get(units) in found:
            sets[name] = found[keys[units]]
    return sets
