"""Cycles on a model's resources that give a measured throughput and measured ports."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from pyexegesis.analysis.tolerance import ABSOLUTE, RELATIVE
from pyexegesis.model.model import Model
from pyexegesis.model.pressure import declared_cycles
from pyexegesis.model.types import Resource, SchedClass

Cycles = Mapping[str, int]
_MOST_STEPS = 12  # of a descent, each of which changes one resource; no class lists so many
_MOST_NEW_UNITS = 16  # no core is wider
_DIGITS = 6  # misses that agree this far are equal, whatever the order of their sums
# Of the tolerance. A fit on its very edge would be a finding again on another day.
_MARGIN = 0.7


class Band(NamedTuple):
    """The values that a measurement allows."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, is_bound: bool) -> "Band":
        # Two digits, so that opcodes that are alike share one fit.
        value = float(f"{value:.2g}") if value < 10 else round(value)
        slack = _MARGIN * max(ABSOLUTE, RELATIVE * value)
        return cls(value, 0.0 if is_bound else value - slack, value + slack)

    def miss(self, value: float) -> float:
        return max(self.low - value, value - self.high, 0.0)


class WantedUse(NamedTuple):
    throughput: Band | None
    ports: tuple[tuple[str, Band], ...]  # by the name of a resource
    confined: bool  # each port counts only the uops that can go nowhere else
    uops: int


class ResourceFit(NamedTuple):
    cycles: tuple[tuple[str, int], ...]
    new_resources: tuple[Resource, ...] = ()  # where none of the model's has the right number of units
    fits_ports: bool = True


def supers_of(name: str, model: Model) -> list[str]:
    parent = model.resources[name].super_resource
    return [parent, *supers_of(parent, model)] if parent else []


class ResourceFitter:
    def __init__(self, model: Model) -> None:
        self._model = model
        # A group with a buffer is a scheduler's queue, which spans units that do unrelated work.
        self._pipes = [
            name for name, each in model.resources.items() if not each.members or each.buffer_size <= 0
        ]
        self._held = cache(self._held_with)
        self.fit = cache(self._fit)

    def declared(self, entry: SchedClass) -> tuple[tuple[str, int], ...]:
        """As a write lists them: without the cycles that a super-resource has from its parts."""
        resources = self._model.resources
        cycles = declared_cycles(entry, resources)
        for use in entry.uses:
            if (parent := resources[use.resource].super_resource) in cycles:
                cycles[parent or ""] -= use.release
        return tuple((name, held) for name, held in cycles.items() if held > 0)

    def _fit(self, start: tuple[tuple[str, int], ...], wanted: WantedUse) -> ResourceFit:
        cycles = self._descend(dict(start), wanted, self._recounted)
        if self._miss(cycles, wanted):
            moved = self._descend(dict(start), wanted, self._moved)
            # Without measured ports, another resource is a guess, which must at least fit.
            miss = self._miss(moved, wanted)
            if not miss or (wanted.ports and miss < self._miss(cycles, wanted)):
                cycles = moved
        fits_ports = not self._port_miss(cycles, wanted)
        if wanted.throughput and self._throughput_miss(cycles, wanted):
            return self._with_new_resources(cycles, wanted, wanted.throughput)
        return ResourceFit(tuple(cycles.items()), fits_ports=fits_ports)

    def _descend(
        self, cycles: Cycles, wanted: WantedUse, steps: Callable[[Cycles, WantedUse], Iterator[Cycles]]
    ) -> Cycles:
        def cost(trial: Cycles) -> tuple[float, int, float]:
            target = wanted.throughput.value if wanted.throughput else 0
            distance = abs(max(self._loads(trial).values(), default=0) - target)
            return self._miss(trial, wanted), len(trial.keys() - cycles.keys()), distance

        for _ in range(_MOST_STEPS):
            miss = self._miss(cycles, wanted)
            better = min(steps(cycles, wanted), key=cost, default=cycles) if miss else cycles
            if self._miss(better, wanted) >= miss:
                break
            cycles = better
        return cycles

    def _recounted(self, cycles: Cycles, wanted: WantedUse) -> Iterator[Cycles]:
        """The same resources, with one of them held for longer or shorter."""
        for name in sorted(cycles, key=lambda name: -cycles[name] / self._model.copies_of(name)):
            for count in self._counts(name, cycles, wanted):
                yield {**cycles, name: count}

    def _moved(self, cycles: Cycles, wanted: WantedUse) -> Iterator[Cycles]:
        """Also one resource in place of another that shares a unit with it, or that was measured."""
        yield from self._recounted(cycles, wanted)
        model = self._model
        busy = {unit for port, band in wanted.ports if band.low > 0 for unit in model.units_of(port)}
        measured = [name for name in model.resources if model.units_of(name) <= busy]
        for old in [*cycles, None]:
            rest = {name: count for name, count in cycles.items() if name != old}
            if old and wanted.ports:
                yield rest
            related = [name for name in self._pipes if old and model.units_of(name) & model.units_of(old)]
            for name in dict.fromkeys(related + measured):
                if name != old:
                    for count in {
                        *self._counts(name, rest, wanted),
                        rest.get(name, 0) + cycles.get(old or "", 1),
                    }:
                        yield {**rest, name: count}

    def _counts(self, name: str, cycles: Cycles, wanted: WantedUse) -> list[int]:
        counts = {1}
        if band := wanted.throughput:
            others = self._loads({other: count for other, count in cycles.items() if other != name})
            for held in self._held(name):
                room = (band.value - others.get(held, 0)) * self._model.copies_of(held)
                counts |= {math.floor(room), math.ceil(room)}
        if wanted.ports:
            units = self._model.units_of(name)
            inside = [band.value for port, band in wanted.ports if self._model.units_of(port) <= units]
            counts |= {
                round(sum(inside)),
                *map(round, inside),
                cycles.get(name, 0) + 1,
                cycles.get(name, 0) - 1,
            }
        return sorted(count for count in counts if count > 0)

    def _with_new_resources(self, cycles: Cycles, wanted: WantedUse, band: Band) -> ResourceFit:
        """Each resource that is too narrow, and else the busiest, gives way to one of the right width."""
        ratio = Fraction(max(band.value, 1 / _MOST_NEW_UNITS))
        widths = (ratio.limit_denominator(units) for units in range(1, _MOST_NEW_UNITS + 1))
        ratio = next(
            (each for each in widths if each and abs(each / ratio - 1) < _MARGIN * RELATIVE),
            Fraction(1, _MOST_NEW_UNITS),
        )
        kept = dict(cycles)
        replaced: list[str] = []
        while (loads := self._loads(kept)) and (not replaced or max(loads.values()) > band.high):
            busiest = max(loads, key=loads.__getitem__)
            replaced.append(max((name for name in kept if busiest in self._held(name)), key=kept.__getitem__))
            del kept[replaced[-1]]
        fits_ports = not self._port_miss(kept, wanted)
        new = [
            Resource(f"{name}_x{ratio.denominator}", ratio.denominator)
            for name in replaced or [self._model.name]
        ]
        return ResourceFit(
            (*kept.items(), *((each.name, ratio.numerator) for each in new)), tuple(new), fits_ports
        )

    def _miss(self, cycles: Cycles, wanted: WantedUse) -> float:
        return round(self._throughput_miss(cycles, wanted) + self._port_miss(cycles, wanted), _DIGITS)

    def _throughput_miss(self, cycles: Cycles, wanted: WantedUse) -> float:
        """Every resource that is too slow counts, so that fixing one of two is a step forward."""
        if (band := wanted.throughput) is None:
            return 0.0
        loads = self._loads(cycles).values()
        width = wanted.uops / self._model.issue_width
        limit = max([*loads, width if width <= band.high else 0.0])
        return sum([load - band.high for load in loads if load > band.high]) + max(band.low - limit, 0.0)

    def _port_miss(self, cycles: Cycles, wanted: WantedUse) -> float:
        if not wanted.ports:
            return 0.0
        model = self._model
        demands: Counter[frozenset[str]] = Counter()
        for name, count in cycles.items():
            for each in (name, *supers_of(name, model)):
                demands[model.units_of(each)] += count
        if wanted.confined:
            # Cycles on a subset that could not be measured count for the smallest set round it.
            miss = 0.0
            for port, band in sorted(wanted.ports, key=lambda pair: len(model.units_of(pair[0]))):
                inside = [units for units in demands if units <= model.units_of(port)]
                miss += band.miss(sum(map(demands.pop, inside)))
            return miss
        pressure = model.spread(demands)
        return sum(
            [
                band.miss(sum([pressure.get(unit, 0) for unit in model.units_of(port)]))
                for port, band in wanted.ports
            ]
        )

    def _loads(self, cycles: Cycles) -> dict[str, float]:
        """The cycles for which each unit of a resource is busy."""
        loads: dict[str, float] = {}
        for name, count in cycles.items():
            for held in self._held(name):
                loads[held] = loads.get(held, 0) + count / self._model.copies_of(held)
        return loads

    def _held_with(self, name: str) -> tuple[str, ...]:
        """What TableGen takes a use of this resource to hold: itself, its supers, and groups round it."""
        units = self._model.units_of(name)
        groups = [
            each.name for each in self._model.resources.values() if each.members and units <= {*each.members}
        ]
        return tuple(dict.fromkeys([name, *supers_of(name, self._model), *groups]))
