"""InstRWs for the opcodes that their class does not suit, those that gain most first."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from typing import NamedTuple

from pyexegesis.analysis.fitting.cycles import CycleFitter
from pyexegesis.analysis.fitting.definitions import Cycles, Definitions, Operands, Totals
from pyexegesis.analysis.fitting.groups import Group
from pyexegesis.analysis.fitting.paths import fit_paths, paths_cost
from pyexegesis.analysis.fitting.wanted import Case, Work
from pyexegesis.analysis.fitting.writes import WORTH_AN_EDIT

_NEGLIGIBLE = 0.1  # of a finding
_ALIKE = 0.001  # costs that differ only by how near the values that agree are


class Override(NamedTuple):
    """What some opcodes are given in place of what they had."""

    totals: Totals
    groups: list[Group]  # the weightiest first
    operands: Operands | None = None  # if the model has them: an InstRW's, or the opcodes' own
    variant: tuple[Case, Totals] | None = None

    @property
    def opcodes(self) -> list[str]:
        return [opcode for group in self.groups for opcode in group.opcodes]


class _Cases(NamedTuple):
    plain: Totals
    variant: tuple[Case, Totals] | None


class OverrideFitter:
    def __init__(self, groups: Sequence[Group], definitions: Definitions, cycles: CycleFitter) -> None:
        self._groups, self._definitions, self._cycles = groups, definitions, cycles
        self._now = {group: definitions.totals(group.operands).sorted() for group in groups}
        self._listed: dict[Group, Operands | Totals] = {group: group.operands for group in groups}
        self._costs = {group: group.cost(self._now[group], cycles) for group in groups}
        self._varied = {group for group in groups if group.case and group.is_movable}
        # What an edit to its class would make worse comes before what was wrong all along.
        self._before = {group: group.cost(definitions.old_totals(group.operands), cycles) for group in groups}

    def fit(self, sizes: Mapping[str, int], limit: int | None, tidies: bool) -> list[Override]:
        """`sizes` has the number of opcodes in each InstRW, and `limit` the most that there may be in all.

        With `tidies`, an opcode also leaves an InstRW that its own class now makes needless.
        """
        movable = [group for group in self._groups if group.is_movable]
        self._return_to_classes(movable, tidies)
        self._join_relatives(movable)
        if limit is not None and self._count(sizes, {}) > limit:
            self._varied.clear()
        suited = self._candidates([group for group in movable if self._costs[group] > WORTH_AN_EDIT])
        candidates = list(suited)
        queue = [(-self._gain(suited[each]), at) for at, each in enumerate(candidates)]
        heapq.heapify(queue)
        while queue:
            _, at = heapq.heappop(queue)
            if not (gain := self._gain(costs := suited[candidates[at]])):
                continue
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, at))  # others have taken some of its opcodes since
                continue
            gaining = [group for group, cost in costs.items() if cost < self._costs[group] - WORTH_AN_EDIT]
            if limit is None or self._count(sizes, dict.fromkeys(gaining, candidates[at])) <= limit:
                for group in gaining:
                    self._give(group, candidates[at])
        return self._overrides()

    def waiting(self) -> list[Group]:
        """Those that an InstRW of their own would suit better."""
        costs = {
            each: self._cost_with(each, self._ideal(each))
            for each in self._groups
            if each.is_movable and self._costs[each] > WORTH_AN_EDIT
        }
        return [
            each
            for each, cost in costs.items()
            if cost is not None and cost < self._costs[each] - WORTH_AN_EDIT
        ]

    def _totals(self, listed: Operands | Totals) -> Totals:
        return listed if isinstance(listed, Totals) else self._definitions.totals(listed).sorted()

    def _give(self, group: Group, listed: Operands | Totals) -> None:
        self._listed[group] = listed
        self._costs[group] = group.cost(self._totals(listed), self._cycles)

    def _return_to_classes(self, groups: Iterable[Group], tidies: bool) -> None:
        slack = _NEGLIGIBLE if tidies else -WORTH_AN_EDIT
        for group in groups:
            cost = self._cost_with(group, self._totals(group.default)) if group.default else None
            if group.default and cost is not None and cost < self._costs[group] + slack:
                self._give(group, group.default)

    def _join_relatives(self, groups: Sequence[Group]) -> None:
        """An InstRW that has some opcodes of a class takes others of it, if it is right for them."""
        lists: defaultdict[Operands | None, dict[Operands, None]] = defaultdict(dict)
        for group in groups:
            if group.default and self._listed[group] == group.operands:
                lists[group.default][group.operands] = None
        for group in groups:
            for operands in (
                lists[group.default or group.operands] if self._costs[group] > WORTH_AN_EDIT else ()
            ):
                cost = self._cost_with(group, self._totals(operands))
                if cost is not None and cost < _NEGLIGIBLE:
                    self._give(group, operands)
                    break

    def _cost_with(self, group: Group, new: Totals) -> float | None:
        """None if it would change what was not measured, or trade one kind of value for another."""
        old, (paths, work, addresses, _) = self._now[group], group.wanted
        writes, uses = {max(path.write, 0) for path in paths}, {path.use for path in paths}
        if (new.uops != old.uops and not (work.uops or work.rate)) or (
            new.cycles != old.cycles and work.usage is None and new.cycles != self._ideal_work(group)[1]
        ):
            return None
        if not writes and max(new.latencies) != max(old.latencies):
            return None
        for use, cycles in enumerate(new.advances):
            if cycles and (use in addresses or use not in uses) and old.advances[use : use + 1] != (cycles,):
                return None
        for path in paths:
            # A bound is met by any value below it, which is no reason to lower one.
            if not path.cycles.best and not any(
                each.cycles.best for each in paths if each.write == path.write
            ):
                ideal = self._ideal(group).latencies
                if _at(new.latencies, path.write) < min(
                    _at(old.latencies, path.write), _at(ideal, path.write)
                ):
                    return None
        parts = [
            (
                paths_cost(paths, each.latencies, each.advances),
                self._cycles.cost(work, each.uops, each.cycles),
            )
            for each in (old, new)
        ]
        is_worse = any(after > before + WORTH_AN_EDIT for before, after in zip(*parts, strict=True))
        return None if is_worse else sum(parts[1])

    def _ideal_work(self, group: Group) -> tuple[int, Cycles]:
        now, work = self._now[group], group.wanted.work
        uops = self._cycles.uops(work, now.uops)
        return uops, tuple(sorted(self._cycles.fit(work, uops, now.cycles)))

    def _ideal(self, group: Group) -> Totals:
        now, wanted = self._now[group], group.wanted
        usual = (
            tuple(sorted({0, *now.advances})) if any(now.advances) or not wanted.addresses else self._usual
        )
        latencies = fit_paths(wanted.paths, now.latencies, now.advances, wanted.addresses, usual)
        return Totals(*latencies, *self._ideal_work(group)).sorted()

    @property
    def _usual(self) -> tuple[int, ...]:
        reads = self._definitions.reads
        return tuple(sorted({reads[name] for name in reads.keys() - self._definitions.particular}))

    def _candidates(self, groups: Sequence[Group]) -> dict[Totals, dict[Group, float]]:
        """Each is the best for some group, with all those for whose ports and rate it is as good."""
        by_work: defaultdict[tuple[frozenset[str], int, Cycles], dict[Totals, None]] = defaultdict(dict)
        alike = defaultdict(list)
        for group in sorted(groups, key=lambda each: -each.weight):
            ideal = self._ideal(group)
            by_work[group.wanted.accesses, ideal.uops, ideal.cycles][ideal] = None
            alike[group.wanted.accesses, group.wanted.work, ideal.uops, ideal.cycles].append(group)
        suited: defaultdict[Totals, dict[Group, float]] = defaultdict(dict)
        for (accesses, work, uops, cycles), own in alike.items():
            least = self._cycles.cost(work, uops, cycles) + _ALIKE
            fitting = [
                key for key in by_work if key[0] == accesses and self._cycles.cost(work, *key[1:]) <= least
            ]
            for group, totals in product(own, chain(*map(by_work.__getitem__, fitting))):
                may_gain = (
                    paths_cost(group.wanted.paths, totals.latencies, totals.advances) < self._costs[group]
                )
                if may_gain and (cost := self._cost_with(group, totals)) is not None:
                    suited[totals][group] = cost
        return suited

    def _gain(self, costs: Mapping[Group, float]) -> float:
        return sum(
            [
                group.weight * (now - cost + max(now - max(self._before[group], cost), 0))
                for group, cost in costs.items()
                if cost < (now := self._costs[group]) - WORTH_AN_EDIT
            ]
        )

    def _count(self, sizes: Mapping[str, int], changes: Mapping[Group, Totals]) -> int:
        """Of the InstRWs that would be left."""
        counts: Counter[object] = Counter(sizes)
        for group, listed in {**self._listed, **changes}.items():
            if listed is not group.operands or group in self._varied:
                counts[group.operands.instrw] -= len(group.opcodes)
                key = self._key(group, listed)
                counts[key.instrw if isinstance(key, Operands) else key] += len(group.opcodes)
        return sum([size > 0 for key, size in counts.items() if key != ""])

    def _key(self, group: Group, listed: Operands | Totals) -> Operands | _Cases:
        """Equal for the groups of one InstRW."""
        if group not in self._varied or not (case := group.case):
            return listed if isinstance(listed, Operands) else _Cases(listed, None)
        plain = self._totals(listed)
        cycles = tuple([(name, held * max(case.turns, 1)) for name, held in plain.cycles])
        slower = plain._replace(
            latencies=tuple([each + case.delay for each in plain.latencies]),
            cycles=self._cycles.fit(Work(rate=case.rate), plain.uops, cycles),
        )
        return _Cases(plain, (case, slower.sorted()))

    def _overrides(self) -> list[Override]:
        moved = defaultdict(list)
        for group in sorted(self._groups, key=lambda each: -each.weight):
            if self._listed[group] != group.operands or group in self._varied:
                moved[self._key(group, self._listed[group])].append(group)
        return [
            Override(self._totals(key), groups, key)
            if isinstance(key, Operands)
            else Override(key.plain, groups, None, key.variant)
            for key, groups in moved.items()
        ]


def _at(latencies: Sequence[int], write: int) -> int:
    return latencies[write] if 0 <= write < len(latencies) else max(latencies)
