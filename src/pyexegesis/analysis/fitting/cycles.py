"""Cycles on resources that give an opcode's measured ports and rate."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import product

from pyexegesis.analysis.fitting.definitions import Cycles, summed
from pyexegesis.analysis.fitting.ports import Layout
from pyexegesis.analysis.fitting.wanted import INEXACT, Ports, Rate, Usage, Work
from pyexegesis.analysis.tolerance import RELATIVE
from pyexegesis.model.pressure import spread, units_of

# Where only one of the two can be had, a scheduler gains more from the right rate than from the right ports.
_RATE = 1.5
_UNCLEAR = 0.01  # for uops on a set that was not read clearly, and so is not judged
_BY_PORT = 0.01  # of two wrong uses of the ports, the better holds fewer of them
_MOST_SHARING = 4  # units over which a rate alone may spread a uop's cycles
WIDEST = 16  # no core has more units of a kind


class CycleFitter:
    def __init__(self, layout: Layout, issue_width: int) -> None:
        self._layout, self._width = layout, issue_width
        self.load = cache(self._load)
        self.cost = cache(self._cost)
        self.fit = cache(self._fit)
        self._confined = cache(self._confined_to)
        self.ports_cost = cache(self._ports_cost)

    def rate(self, uops: int, cycles: Cycles) -> float:
        return max(self.load(cycles), uops / self._width)

    def _cost(self, work: Work, uops: int, cycles: Cycles) -> float:
        cost = self.ports_cost(work.usage, work.confined, cycles)
        cost += _RATE * work.rate.cost(self.rate(uops, cycles)) if work.rate else 0
        return cost + (work.uops.cost(uops) if work.uops else 0)

    def _load(self, cycles: Cycles) -> float:
        """Of the busiest unit."""
        resources, demands = self._layout.resources, Counter[frozenset[str]]()
        for name, held in cycles:
            for each in self._with_supers(name):
                demands[units_of(resources[each])] += held
        sizes = {unit: max(resources[unit].units, 1) for units in demands for unit in units}
        return max([held / sizes[unit] for unit, held in spread(demands, sizes).items()], default=0.0)

    def _with_supers(self, name: str) -> list[str]:
        parent = self._layout.resources[name].super_resource
        return [name, *(self._with_supers(parent) if parent else ())]

    def _confined_to(self, ports: Ports, cycles: Cycles) -> int:
        by_layer: Counter[str] = Counter()
        for name, held in cycles:
            if (own := self._layout.ports.get(name)) and own <= ports:
                by_layer[self._layout.layer(name)] += held
        return max(by_layer.values(), default=0)

    def _ports_cost(self, usage: Usage | None, confined: Usage, cycles: Cycles) -> float:
        if off := sum([abs(self._confined(ports, cycles) - uops) * len(ports) for ports, uops in confined]):
            return 1 + _BY_PORT * math.log2(off)
        if usage is None:
            return 0.0
        placed = [name for name, _ in cycles if not self._layout.is_unknown(name)]
        is_near = all(self._confined(ports, cycles) >= uops for ports, uops in usage) and (
            usage or not placed
        )
        return 0.0 if is_near else _UNCLEAR

    def uops(self, work: Work, old: int) -> int:
        if work.uops:
            return work.uops.best[0] if work.uops.best else max(min(old, work.uops.high), min(old, 1))
        return (
            min(old, max(math.floor(work.rate.cycles * self._width * (1 + RELATIVE)), 1))
            if work.rate
            else old
        )

    def _fit(self, work: Work, uops: int, old: Cycles) -> Cycles:
        """As near to `old` as the measurements allow."""
        starts = [old] if work.usage is None else [self._placed(work.usage, old), old]
        found = list(starts)
        if work.rate:
            found += self._at_rate(work.rate, uops, starts[0], work.usage is None)
            # A model may call one of the ports its divider.
            held = [(name, n) for name, n in old if n > 1 and self._layout.resources[name].units == 1]
            found += self._at_rate(work.rate, uops, tuple((dict(held[:1]) | dict(starts[0])).items()), False)
        return min(found, key=lambda cycles: self.cost(work, uops, cycles) // (10 * INEXACT))

    def _placed(self, usage: Usage, old: Cycles) -> Cycles:
        layout, new = self._layout, dict[str, int]()
        is_explained = True
        for ports, uops in usage:
            own = {layout.layer(name): name for name, _ in old if layout.ports.get(name) == ports}
            is_explained &= bool(own)
            for name in ({layout.layer(name): name for name in layout.listed_for(ports)} | own).values():
                new[name] = new.get(name, 0) + uops
        for name, held in [each for each in old if each[0] not in new]:
            if name not in layout.ports:
                new[name] = held if usage and (is_explained or layout.is_unknown(name)) else 0
                continue
            # Such as the address unit of a store, beside the resource that limits stores.
            ports, rivals = (
                layout.ports[name],
                [each for each in new if layout.layer(each) == layout.layer(name)],
            )
            if not any(each in layout.ports and layout.ports[each] <= ports for each in rivals):
                new[name] = sum([uops for part, uops in usage if part <= ports])
        order = [name for name, _ in old]
        return summed(sorted(new.items(), key=lambda pair: [*order, pair[0]].index(pair[0])))

    def _at_rate(self, rate: Rate, uops: int, cycles: Cycles, may_move: bool) -> Iterator[Cycles]:
        layout, sizes = self._layout, {name: self._layout.resources[name].units for name, _ in cycles}
        most = {name: max(math.floor(rate.cycles * size * (1 + RELATIVE)), 1) for name, size in sizes.items()}
        cycles = tuple([(name, min(held, most[name])) for name, held in cycles])
        yield cycles
        if may_move and rate.cycles < 1 and self.load(cycles) > rate.cycles * (1 + RELATIVE):
            size = min(round(1 / max(rate.cycles, 1 / WIDEST)), WIDEST)
            narrow = [name for name, _ in cycles if sizes[name] < size]
            cycles = summed(
                [((name in narrow and layout.wider(name, size)) or name, held) for name, held in cycles]
            )
            sizes = {name: layout.resources[name].units for name, _ in cycles}
            yield cycles
        for name in self._holders(cycles, may_move):
            units = units_of(layout.resources[name])
            inside = sum(
                [n for each, n in cycles if each != name and units_of(layout.resources[each]) <= units]
            )
            room = rate.cycles * sizes[name] - inside
            for held in sorted(
                {max(math.floor(room), 1), max(math.ceil(room), 1)}, key=lambda n: abs(n - room)
            ):
                # Below a cycle, a rate that the measured ports do not explain is the front end's.
                if rate.cycles >= 1 or not layout.is_measured or held <= max(uops, dict(cycles)[name]):
                    yield tuple([(each, held if each == name else old) for each, old in cycles])
        # Such as 2 cycles on 3 units.
        for name, size in product(sizes if may_move else (), range(2, _MOST_SHARING + 1)):
            resized = layout.wider if size > sizes[name] else layout.narrower
            if size != sizes[name] and (other := resized(name, size)):
                held = max(round(rate.cycles * size), 1)
                yield summed([(other, held) if each == name else (each, old) for each, old in cycles])

    def _holders(self, cycles: Cycles, may_move: bool) -> list[str]:
        """What it may hold for long: a divider or the like, or else the narrowest pipe first."""
        layout = self._layout
        if dividers := [name for name, held in cycles if held > 1 and layout.resources[name].units == 1]:
            return dividers
        names = [name for name, _ in cycles]
        pipes = [name for name in names if may_move or not layout.layer(name)] or names
        return sorted(
            pipes,
            key=lambda name: (
                not layout.is_unknown(name),
                bool(layout.layer(name)),
                layout.resources[name].units,
            ),
        )
