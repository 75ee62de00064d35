"""For each read and write, the values that suit the opcodes that list it best."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TypeVar

from pyexegesis.analysis.fitting.cycles import CycleFitter
from pyexegesis.analysis.fitting.definitions import Definitions, Line, Values, less, summed
from pyexegesis.analysis.fitting.groups import Group
from pyexegesis.analysis.fitting.loads import Shift, register_forms
from pyexegesis.analysis.fitting.paths import latency_on, paths_cost
from pyexegesis.analysis.fitting.wanted import INEXACT, NONE

_Value = TypeVar("_Value")
WORTH_AN_EDIT = 0.5  # in findings
_MUCH_WORSE = 2  # in findings: more than a rate that is off by a doubling
_MOST_CHOICES = 12  # those of the weightiest opcodes; a class that has more is split anyway


def fit_reads(groups: Sequence[Group], definitions: Definitions, may_change: Callable[[str], bool]) -> None:
    """An advance is the difference between two paths to one result, so it is found before the writes."""
    users = defaultdict(list)
    for group in groups:
        for name in set(group.operands.reads):
            users[name].append(group)
    for name, own in users.items():
        if may_change(name):
            definitions.reads[name] = _best_advance(name, own, definitions)


def _best_advance(name: str, groups: Sequence[Group], definitions: Definitions) -> int:
    pairs: defaultdict[tuple[tuple[int, ...], tuple[int, ...]], float] = defaultdict(float)
    for group in groups:
        reads, paths = dict(enumerate(group.operands.reads)), group.wanted.paths
        # Another register may simply lack the read, but an address is never advanced.
        addresses = group.wanted.addresses
        plain = [each for each in paths if each.use not in reads and (each.use in addresses or not addresses)]
        plain += [
            each
            for each in paths
            if each.use in reads
            and not definitions.reads[reads[each.use]]
            and reads[each.use] != name
            and (each.use in addresses or not addresses)
        ]
        for path in paths:
            for other in plain:
                if (
                    reads.get(path.use) == name
                    and other.write == path.write
                    and other.cycles.best
                    and path.cycles.best
                ):
                    pairs[path.cycles.best, other.cycles.best] += len(group.opcodes)
    votes: defaultdict[int, float] = defaultdict(float, {definitions.reads[name]: WORTH_AN_EDIT})
    for (late, early), weight in pairs.items():
        for cycles in {whole - part for whole in early for part in late}:
            votes[cycles] += weight
    return max(votes, key=votes.__getitem__)


class WriteFitter:
    def __init__(
        self, definitions: Definitions, cycles: CycleFitter, shifts: Mapping[Line, Shift], threshold: float
    ) -> None:
        """A value is changed if that gains more than `threshold`."""
        self._definitions, self._cycles, self._threshold = definitions, cycles, threshold
        self._shifts = shifts

    def fit(self, groups: Sequence[Group], may_change: Callable[[Line], bool]) -> None:
        definitions = self._definitions
        users: defaultdict[Line, list[Group]] = defaultdict(list)
        for group in sorted(groups, key=lambda each: -each.vote):
            for line in dict.fromkeys(group.operands.lines):
                users[line].append(group)
        plain = register_forms(definitions)

        def order(line: Line) -> tuple[bool, ...]:
            own = users[line]
            is_override = bool(own) and all(each.operands.instrw for each in own)
            return is_override, min([len(each.operands.lines) for each in own], default=1) > 1, line in plain

        for line in sorted(filter(may_change, definitions.old_writes), key=order):
            old = self._expected(line, plain.get(line))
            # One statement gives both forms, for as long as they differ only by the load.
            threshold = WORTH_AN_EDIT if line in plain else self._threshold
            # A write that others follow is judged by the classes that have it alone.
            staying = [each for each in users[line] if not self._suits_its_class(each)]
            alone = [each for each in staying if len(each.operands.lines) == 1] or staying
            definitions.writes[line] = old
            new = old._replace(latency=self._latency(line, old, alone, threshold))
            if old.uops or old.cycles or any(len(each.operands.lines) == 1 for each in alone):
                new = self._work(line, new, alone, threshold)  # or else it is only a further result's latency
            definitions.writes[line] = new
            if line in plain and not users[plain[line]] and may_change(plain[line]):
                # Only the form with a load was measured, so the other follows it.
                definitions.writes[plain[line]] = _following(definitions.writes[plain[line]], old, new)
            elif line in plain and may_change(plain[line]) and new.latency != old.latency:
                self._keep_together(plain[line], users[plain[line]], new.latency - old.latency)

    def _suits_its_class(self, group: Group) -> bool:
        """If so, it needs no InstRW, and has no say in the one that it has."""
        if not group.default or not group.is_movable:
            return False
        totals = self._definitions.totals
        costs = [group.cost(totals(each), self._cycles) for each in (group.default, group.operands)]
        return costs[0] < WORTH_AN_EDIT < costs[1]

    def _expected(self, line: Line, plain: Line | None) -> Values:
        """Unless measured, it follows its register form, and its inputs keep their latency."""
        definitions = self._definitions
        old = definitions.old_writes[line]
        if line in self._shifts:
            old = old._replace(latency=max(old.latency + self._shifts[line].cycles, 0))
        return _following(old, definitions.old_writes[plain], definitions.writes[plain]) if plain else old

    def _latency(self, line: Line, old: Values, users: Sequence[Group], threshold: float) -> int:
        totals, choices = self._definitions.totals, []
        for group in users:
            now, later = (
                totals(group.operands, {line: old._replace(latency=old.latency + n)}) for n in (0, 1)
            )
            for path in group.wanted.paths:
                whole = [latency_on(path._replace(use=NONE), each.latencies, ()) for each in (now, later)]
                advance = now.advances[path.use] if 0 <= path.use < len(now.advances) else 0
                if whole[0] != whole[1]:
                    choices += [
                        max(old.latency + best + advance - whole[0], 0) for best in path.cycles.choices
                    ]
        return _best(old.latency, choices, partial(self._latency_cost, line, old, users), threshold)

    def _latency_cost(self, line: Line, old: Values, users: Sequence[Group], latency: int) -> float:
        totals = self._definitions.totals
        trials = [(each, totals(each.operands, {line: old._replace(latency=latency)})) for each in users]
        return sum([each.vote * paths_cost(each.wanted.paths, t.latencies, t.advances) for each, t in trials])

    def _keep_together(self, plain: Line, users: Sequence[Group], step: int) -> None:
        """The register form follows the other's latency, if that suits it as well."""
        own = self._definitions.writes[plain]
        cost = partial(self._latency_cost, plain, own, users)
        if own.latency + step >= 0 and cost(own.latency + step) < cost(own.latency) + WORTH_AN_EDIT:
            self._definitions.writes[plain] = own._replace(latency=own.latency + step)

    def _work(self, line: Line, old: Values, users: Sequence[Group], threshold: float) -> Values:
        fitter, totals, choices = self._cycles, self._definitions.totals, []
        for group in users:
            now, work, times = (
                totals(group.operands, {line: old}),
                group.wanted.work,
                group.operands.lines.count(line),
            )
            uops = fitter.uops(work, now.uops)
            rest = less(now.cycles, summed(old.cycles * times))
            cycles = summed(
                [(name, held // times) for name, held in less(fitter.fit(work, uops, now.cycles), rest)]
            )
            choices.append(Values(old.latency, max(old.uops + (uops - now.uops) // times, 0), cycles))

        @cache
        def costs(values: Values) -> list[float]:
            trials = [(each, totals(each.operands, {line: values})) for each in users]
            return [fitter.cost(each.wanted.work, t.uops, t.cycles) for each, t in trials]

        def cost(values: Values) -> float:
            """However common an opcode is, it does not make most others of its class much worse."""
            changes = list(zip(users, costs(old), costs(values), strict=True))
            worse = sum([len(each.opcodes) for each, was, now in changes if now > was + _MUCH_WORSE])
            is_sound = 2 * worse <= sum([len(each.opcodes) for each in users])
            # Right for some is better than half right for all, which would leave all to need overrides.
            total = sum([each.vote * min(now, now**0.25) for each, _, now in changes])
            return total if is_sound else math.inf

        choices = list(dict.fromkeys(choices))[:_MOST_CHOICES]
        halves = [
            each for new in choices for each in (old._replace(uops=new.uops), old._replace(cycles=new.cycles))
        ]
        return _best(old, [*halves, *choices], cost, threshold)


def _following(own: Values, before: Values, after: Values) -> Values:
    """Changed as another write was."""
    gone, added = less(before.cycles, after.cycles), less(after.cycles, before.cycles)
    return Values(
        max(own.latency + after.latency - before.latency, 0),
        max(own.uops + after.uops - before.uops, min(own.uops, 1)),
        summed([*less(own.cycles, gone), *added]),
    )


def _best(
    old: _Value, choices: Iterable[_Value], cost: Callable[[_Value], float], threshold: float
) -> _Value:
    costs = {each: cost(each) for each in dict.fromkeys([old, *choices])}
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < costs[old] - max(threshold, INEXACT / 2) else old
