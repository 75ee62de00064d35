"""Verdicts on the resources that a class lists, from the sets of ports that its opcode was found to use.

The model is put to the experiment that the core was: how many cycles cannot leave each set? Where the two
answers differ, the resources at fault are then looked for.
"""

from collections.abc import Mapping, Set
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.analysis.assessment import NO_RESOURCE, ExpectedPort
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.analysis.verdicts.port_names import Naming
from pyexegesis.analysis.verdicts.resources import Units, size_of
from pyexegesis.core.observation import Ports
from pyexegesis.core.ports import parse_map, ports_of
from pyexegesis.model.model import Model

# A rate shows another port when it is nearer to that than to the ports that the model has.
_ANOTHER_PORT = 0.5
_MOST_JUDGES = 256  # for a model; opcodes that are alike come together


class _Listed(NamedTuple):
    name: str
    cycles: float
    units: Units
    size: int
    home: str | None  # the smallest set whose resource contains it. Time shows nothing of one that has none


def judge_sets(
    ports: Ports, resources: Mapping[str, int], model: Model, naming: Naming
) -> tuple[Mapping[str, ExpectedPort], str]:
    """For each resource that a set bears on, the uops on just its ports beside its cycles; and any
    difference in words. `naming` is that of these ports in this model."""
    usage, confined = ports.by_set, ports.confined
    key = (
        ports.map,
        None if usage is None else tuple(usage.items()),
        None if confined is None else tuple(confined.items()),
        tuple(resources.items()),
        id(naming),  # its judge keeps it alive
    )
    judges = _judges_of(model)
    if (judge := judges.get(key)) is None:
        if len(judges) >= _MOST_JUDGES:
            judges.clear()
        judge = judges[key] = _SetJudge(ports, resources, model, naming)
    return judge.at_pace(ports.cycles)


@lru_cache(maxsize=16)
def _judges_of(model: Model) -> dict[object, "_SetJudge"]:
    return {}


class _SetJudge:
    """For all opcodes that use the same sets and list the same resources, whatever their pace."""

    def __init__(self, ports: Ports, resources: Mapping[str, int], model: Model, naming: Naming) -> None:
        self._naming = naming
        self._ports, self._names, self._usage = ports, naming.names, ports.by_set or {}
        self._sets = dict(sorted(naming.sets.items(), key=lambda pair: len(pair[1].ports)))
        # A record that was typed has its sets alone.
        self._clear = self._totals() if ports.confined is None else ports.confined
        self._bounds = {each.name for each in parse_map(ports.map) if each.is_bound}
        self._listed = [
            _Listed(
                name, float(cycles), units := model.units_of(name), size_of(name, model), self._home(units)
            )
            for name, cycles in resources.items()
            if name in model.resources  # an itinerary's units are no resources
        ]
        # A class holds a super-resource through one of its parts, and lists only that.
        self._parts = {
            outer: each.name
            for each in self._listed
            if (outer := model.resources[each.name].super_resource) and resources.get(outer) == each.cycles
        }
        self._surplus = {
            name: uops - cycles
            for name, uops in self._clear.items()
            if name in self._sets and verdict_of(uops, cycles := self._model_confines(name)) == "differs"
        }
        # The resources that are narrower than their sets, each with the uops that it would have to take.
        self._narrow = [
            (each, min(self._uops_in(each.home), each.cycles))
            for each in self._listed
            if each.home and each.size + _ANOTHER_PORT < len(self._sets[each.home].ports)
        ]
        self._judged: dict[frozenset[str], tuple[Mapping[str, ExpectedPort], str]] = {}

    def at_pace(self, cycles: float | None) -> tuple[Mapping[str, ExpectedPort], str]:
        # The uops may use only a part of their set, unless they run faster than such a part allows.
        outrun = frozenset(
            [each.name for each, uops in self._narrow if cycles and each.size + _ANOTHER_PORT < uops / cycles]
        )
        if outrun not in self._judged:
            verdicts = self._by_listed_names(self._verdicts(outrun))
            differs = any(each.verdict == "differs" for each in verdicts.values())
            self._judged[outrun] = verdicts, self._difference(verdicts) if differs else ""
        return self._judged[outrun]

    def _by_listed_names(self, verdicts: dict[str, ExpectedPort]) -> dict[str, ExpectedPort]:
        for outer, part in self._parts.items():
            if outer in verdicts and verdicts[outer].verdict == "differs":
                own, whole = verdicts.get(part), verdicts.pop(outer)
                verdicts[part] = own if own and own.verdict == "differs" else whole
        return verdicts

    def _verdicts(self, outrun: Set[str]) -> dict[str, ExpectedPort]:
        judged = {
            each.name: self._judge(each, each.home, each.name in outrun) for each in self._listed if each.home
        }
        if self._surplus and all(each.verdict != "differs" for each in judged.values()):
            return judged | self._unlisted_uops()
        if not self._listed and self._clear:
            return {NO_RESOURCE: ExpectedPort(0.0, 0.0, "inconclusive" if self._usage else "agrees")}
        # A uop that was not read clearly may be on any ports.
        unclear = sum([uops for name, uops in self._usage.items() if not self._is_settled(name)])
        if unclear or self._ports.by_set is None:
            return {
                name: each
                if each.verdict in ("differs", "inconclusive")
                else ExpectedPort(each.value + unclear, each.model, "inconclusive")
                for name, each in judged.items()
            }
        return judged

    def _difference(self, verdicts: Mapping[str, ExpectedPort]) -> str:
        """In words, the resources that differ, and the uops that the other resources do not account for."""
        wrong = [
            each
            for each in self._listed
            if each.name in verdicts and verdicts[each.name].verdict == "differs"
        ]
        right = {each.home for each in self._listed} - {each.home for each in wrong}
        listed = [f"{each.cycles:g}*{each.name} ({self._place(each)})" for each in wrong]
        measured = [
            f"{uops:g}*{name} ({self._names.get(name) or _counted(len(ports_of(name)), 'port')})"
            if self._ports.map
            else f"{uops:g}*{self._names.get(name, name)}"
            for name, uops in self._usage.items()
            if name not in right or name in self._surplus
        ]
        return (
            f"the class lists {' + '.join(listed) or 'no resource'}, "
            f"and it runs {' + '.join(measured) or 'no such uop'}"
        )

    def _place(self, resource: _Listed) -> str:
        home = resource.home
        if home and self._ports.map and home in self._names and resource.units in self._sets[home].units:
            return home
        return _counted(resource.size, "unit")

    def _totals(self) -> dict[str, float]:
        known = {name: self._sets[name].ports for name in self._usage if name in self._sets}
        return {
            name: sum([self._usage[each] for each in known if known[each] <= known[name]]) for name in known
        }

    def _home(self, units: Units) -> str | None:
        return next((name for name, each in self._sets.items() if any(map(units.issubset, each.units))), None)

    def _around(self, name: str) -> str | None:
        """The smallest set that the model has, and that contains the one of this name."""
        if name in self._sets or not self._ports.map:
            return name
        return next((other for other, each in self._sets.items() if ports_of(name) <= each.ports), None)

    def _is_settled(self, name: str) -> bool:
        return name in self._clear or name in self._bounds or self._around(name) in self._clear

    def _cycles_within(self, units: Units) -> float:
        return sum([each.cycles for each in self._listed if each.units <= units])

    def _model_confines(self, name: str) -> float:
        """The cycles that cannot leave the set's resource; where several would do, those that fit best.

        A model may give a subset a resource apart, as it does stores among all accesses.
        """
        own = [self._cycles_within(units) for units in self._sets[name].units]
        if (measured := self._clear[name]) > max(own):
            inner = [each for each in self._sets.values() if each.ports < self._sets[name].ports]
            own += [self._cycles_within(units) for each in inner for units in each.units]
        return min(own, key=lambda cycles: abs(cycles - measured))

    def _uops_in(self, home: str) -> float:
        return sum([count for name, count in self._usage.items() if self._around(name) == home])

    def _judge(self, resource: _Listed, home: str, is_outrun: bool) -> ExpectedPort:
        found, cycles, uops = self._sets[home], resource.cycles, self._uops_in(home)
        is_whole, size = resource.units in found.units, len(found.ports)
        if home in self._clear and uops and (is_outrun or (is_whole and resource.size > size)):
            return ExpectedPort(0.0, cycles, "differs")
        whole = next(units for units in found.units if resource.units <= units)
        beside = sum([each.cycles for each in self._listed if each.home == home and each.units <= whole])
        value = max(cycles + uops - beside, 0.0)
        is_involved = any(
            resource.units & units for name in self._surplus for units in self._sets[name].units
        )
        if is_involved and value != cycles:
            return ExpectedPort(value, cycles, "differs")
        if home in self._bounds:
            return ExpectedPort(cycles, cycles)
        if home not in self._clear:
            return ExpectedPort(value, cycles, "inconclusive")
        if uops and is_whole and resource.size != size:
            return ExpectedPort(0.0, cycles, "inconclusive")
        return ExpectedPort(cycles, cycles, "agrees")

    def _unlisted_uops(self) -> dict[str, ExpectedPort]:
        """No resource is in the wrong place, so one is missing. The entry to edit is that of the nearest."""
        name = max(self._surplus, key=lambda name: abs(self._surplus[name]))
        surplus = self._surplus[name]
        if not self._listed:
            return {NO_RESOURCE: ExpectedPort(surplus, 0.0, "differs")}
        found = self._sets[name]

        def nearness(resource: _Listed) -> tuple[bool, int]:
            shared = len(found.ports & self._sets[resource.home].ports) if resource.home else -1
            return any(resource.units & units for units in found.units), shared

        nearest = max(self._listed, key=nearness)
        value = max(nearest.cycles + surplus, 0.0) if nearest.home else 0.0
        return {nearest.name: ExpectedPort(value, nearest.cycles, "differs")}


def _counted(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
