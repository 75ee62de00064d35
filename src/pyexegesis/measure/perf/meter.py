"""Cycles and events from perf counters, in as many runs as it takes to count them all unshared."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source
from pyexegesis.counters.events import Claim, terms
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.meter import UOPS, Failed, RejectedRun, Samples
from pyexegesis.measure.perf.group import Group
from pyexegesis.measure.perf.loop_costs import LoopCosts, loop_shape
from pyexegesis.measure.perf.plan import Planner
from pyexegesis.measure.perf.validation import INSTRUCTIONS, Validator
from pyexegesis.measure.runner import WINDOW_BYTES, Runner, window
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.measure.windows import (
    CYCLES,
    LEAST_WINDOW_CYCLES,
    Counts,
    WindowLoop,
    differences,
    sample_windows,
)

# A system call at each edge of a window scatters its count more than rdpmc does.
_READ_WINDOW_CYCLES = 40_000
# A hypervisor traps every reading, and some of that is counted: thousands of cycles, with their scatter.
_WINDOW_OVER_OVERHEAD = 40
_OVERHEAD_WINDOWS = 8  # the first few are cold
_OVERHEAD_RUNS = 3  # one may meet a switch, and so be read by system calls
_CHECK_TRIES = 50  # enough to outlast another program's turn on the counters
_CHECK_REPEATS = 100  # beside which the loop's branch runs for free
_CHECK_TOLERANCE = 0.05  # several times a sample's scatter
_AGREEMENT = 0.015  # as the sampler's, so samples that it would take as they are raise no doubt
_RUNS_BEFORE_TRUST = 500  # some dozens of opcodes, so that the records of a small job have every count
_RUNS_BETWEEN_CHECKS = 100  # a few milliseconds of a sweep, at a cost of a few percent
# The counters that most often show why a sample is off, for the places in the first group.
_FIRST_KINDS = (INSTRUCTIONS, "branch-prediction-misses", "l1d-cache-load-misses", "l1i-cache-load-misses")


class PerfMeter:
    source: Source = "counters"

    def __init__(
        self,
        runner: Runner,
        planner: Planner,
        nop: Snippet,
        watch: SharingWatch | None = None,
        validates_all: bool = False,
    ) -> None:
        self._runner = runner
        self.planner = planner
        self._watch = watch
        table = planner.counters
        kinds = sorted(table.validation, key=_urgency)
        self._validation = {kind: terms(table.validation[kind]) for kind in kinds}
        # The first of these stays on. It has the instruction count, and gives the cycles that are reported.
        self._validation_groups = planner.split(table.validation[kind] for kind in kinds)
        first, *self._further_groups = self._validation_groups
        self._first_validation = _counted_by(self._validation, first.events)
        self._instruction_events = {*self._validation.get(INSTRUCTIONS, ())}
        others = {event for role, _, counter in table.roles if role != "cycles" for event in terms(counter)}
        self._only_cycles = {*planner.cycles} - others
        self._counts: Counts = {}  # of the first group's latest windows
        self._loop_costs, self._doubts = LoopCosts(runner), _Doubts(validates_all)
        self._instruction_costs: dict[object, dict[str, float]] = {}  # by the loop's shape
        self._snippet, self._validator = nop, Validator(nop)  # the latest, which may be sampled many times
        overhead = 0.0  # the cycles of a window with next to nothing in it
        with suppress(Failed):
            windows = window(runner.load(nop, 1, keep=True).entry, 1) * _OVERHEAD_WINDOWS
            overhead = min(min(self._read_first(windows)) for _ in range(_OVERHEAD_RUNS))
        least = LEAST_WINDOW_CYCLES if planner.reads_directly else _READ_WINDOW_CYCLES
        window_cycles = max(least, _WINDOW_OVER_OVERHEAD * overhead)
        if watch:
            watch.outlast(overhead)
        self._nops = watch.windows if watch else b""
        self._windows = WindowLoop(runner, window_cycles, is_timer=False)

    def refuse_miscounts(self, one_cycle_chain: Snippet) -> None:
        """A virtual PMU may count something else for an event, or spoil every sample with its traps."""
        for _ in range(_CHECK_TRIES):
            with suppress(Failed):
                samples = self.sample(one_cycle_chain, _CHECK_REPEATS, 3)
                if sum(abs(each - 1) < _CHECK_TOLERANCE for each in (*samples.cycles, *samples.shared)) > 1:
                    return
        raise MeasurementError(
            f"the counters do not find one cycle for `{one_cycle_chain.asm[0]}`; use --source clock"
        )

    def close(self) -> None:
        for group in self.planner.groups:
            group.close()

    @cached_property
    def _event_counters(self) -> Mapping[str, str]:
        table = self.planner.counters
        uops = {UOPS: table.uops} if table.uops and self.planner.counts_something(table.uops) else {}
        return {**uops, **table.issue}

    @cached_property
    def _event_groups(self) -> list[Group]:
        return self.planner.split(self._event_counters.values())

    @cached_property
    def events(self) -> Sequence[str]:
        opened = {event for group in self._event_groups for event in group.events}
        return [name for name, counter in self._event_counters.items() if opened.issuperset(terms(counter))]

    @cached_property
    def claims(self) -> Mapping[str, Claim]:
        return {name: claim for name, claim in self.planner.counters.claims.items() if name in self.events}

    def sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = (), expected: float = 0.0
    ) -> Samples:
        try:
            return self._sample(snippet, repeats, count, events, expected)
        except RejectedRun as error:
            return Samples((), rejected=str(error))

    def brief_cycles(self, snippet: Snippet, repeats: int, expected: float, share: float) -> float | None:
        with suppress(RejectedRun):
            loop = self._runner.load(snippet, repeats)
            run = self._windows.brief(self._read_cycles, loop, expected * repeats, share, self._nops)
            if run and (not self._watch or self._watch.looks_quiet(run[1][-1])):
                return run[0] / repeats
        return None

    def rough_cycles(self, snippet: Snippet, repeats: int) -> float | None:
        with suppress(RejectedRun):
            loop = self._runner.load(snippet, repeats)
            cycles = self._windows.rough_cycles(self._read_cycles, loop, self._watch)
            return cycles and cycles / repeats
        return None

    def rough_added(self, snippet: Snippet, few: int, many: int, trips: int) -> float | None:
        with suppress(RejectedRun):
            loops = self._runner.load(snippet, few), self._runner.load(snippet, many)
            cycles = self._windows.rough_added(self._read_cycles, *loops, trips, self._watch)
            return cycles and cycles / (many - few)
        return None

    def _sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str], expected: float
    ) -> Samples:
        """Counts are for a whole sample until they are reported."""
        if snippet is not self._snippet:
            self._snippet, self._validator = snippet, Validator(snippet)
        shape = loop_shape(snippet)
        if (costs := self._instruction_costs.get(shape)) is None:
            costs = self._costs_of_loop(snippet, self._instruction_events, self._validation_groups)
            self._instruction_costs[shape] = costs
        if events:
            wanted = {name: terms(self._event_counters[name]) for name in events}
            needed = {event for each in wanted.values() for event in each}
            event_groups = [each for each in self._event_groups if needed & {*each.events}]
            costs = costs | self._costs_of_loop(snippet, needed, event_groups)
        loop = self._runner.load(snippet, repeats)
        trips, warming = self._windows.sized(self._read_cycles, loop, expected * repeats)
        before = self._nops + warming
        first = self._windows.run(self._read_first, loop, trips, count, before, self._nops)
        trips = first.long - first.short
        iterations = trips * repeats

        def run(group: Group) -> Counts:
            windows = sample_windows(loop, first.short, first.long, count)
            return _without_loop(differences(self._read(group, windows), count), costs, trips)

        counts = _without_loop(differences(self._counts, count, len(before) // WINDOW_BYTES), costs, trips)
        totals = _totals(self._first_validation, counts)
        faults = self._validator.faults(counts[CYCLES], totals, repeats, iterations)
        every = cycles = [each / iterations for each in counts[CYCLES]]
        if rejected := next(filter(None, faults), None):
            cycles = [each for each, fault in zip(every, faults, strict=True) if not fault]
        watch, nops = self._watch, max(first.times[1], first.times[-1])
        is_shared = watch is not None and not first.preempted and not watch.is_quiet(nops, self._read_cycles)
        in_doubt = bool(rejected) or not (first.preempted or is_shared or _agree(cycles))
        if self._further_groups and self._doubts.wants_all(snippet, in_doubt):
            steady = self._steady_fault(counts, map(run, self._further_groups), totals, repeats, iterations)
            self._doubts.found(bool(steady))
            if steady:
                cycles, rejected = [], rejected or steady
        recorded = {
            kind: round(least / iterations, 6) if (least := min(each)) > 0 else 0.0
            for kind, each in totals.items()
        }
        counted: Counts = {}
        if events and cycles:
            for group in event_groups:
                counts |= run(group)
            for name, sums in _totals(wanted, counts).items():
                counted[name] = [max(each / iterations, 0.0) for each in sums]
        # A switch costs cycles, and leaves this thread's counts of uops as they were.
        if first.preempted:
            return Samples((), 1 / iterations, counted, recorded, rejected, preempted=every)
        if is_shared:
            return Samples((), 1 / iterations, counted, recorded, rejected, shared=cycles)
        return Samples(cycles, 1 / iterations, counted, recorded, rejected)

    def _costs_of_loop(self, snippet: Snippet, events: set[str], groups: Iterable[Group]) -> dict[str, float]:
        """Only counts that grow with the loop's own instructions are corrected for them, so not cycles."""
        return {
            event: self._loop_costs.of(snippet, group)[event]
            for group in groups
            for event in events.difference(self.planner.cycles).intersection(group.events)
        }

    def _steady_fault(
        self, first: Counts, further: Iterable[Counts], totals: Counts, repeats: int, iterations: int
    ) -> str | None:
        """A counter of another run cannot speak of the first's samples, unless it never saw a clean one.

        The terms of a sum may lie in different runs. It is checked with the last, and added to `totals`.
        """
        merged, steady = dict(first), None
        for counts in further:
            merged |= counts
            left = {kind: events for kind, events in self._validation.items() if kind not in totals}
            here = _totals(_counted_by(left, merged.keys()), merged)
            totals |= here
            faults = self._validator.faults(counts[CYCLES], here, repeats, iterations)
            steady = steady or (faults[0] if all(faults) else None)
        return steady

    def _read_cycles(self, windows: bytes) -> Sequence[float]:
        cycles = self.planner.cycles
        return _sum(cycles, self._validation_groups[0].count(self._runner, windows, len(cycles)))

    def _read_first(self, windows: bytes) -> Sequence[float]:
        self._counts = self._read(self._validation_groups[0], windows)
        return self._counts[CYCLES]

    def _read(self, group: Group, windows: bytes) -> Counts:
        counts = group.count(self._runner, windows)
        counts[CYCLES] = _sum(self.planner.cycles, counts)
        # The cycles are wanted only under that name, so they need not be worked on twice.
        for event in self._only_cycles:
            del counts[event]
        return counts


class _Doubts:
    """Says when to read the validation groups after the first, each of which costs a run and a switch.

    They can only show a disturbance that is in every sample. So they are read until they have long shown
    none, and after that when a snippet's samples first disagree, and now and then.
    """

    def __init__(self, always: bool) -> None:
        self._trusted_after = math.inf if always else _RUNS_BEFORE_TRUST
        self._clean_runs = 0
        self._latest: Snippet | None = None

    def wants_all(self, snippet: Snippet, in_doubt: bool) -> bool:
        self._clean_runs += 1
        is_due = self._clean_runs <= self._trusted_after or self._clean_runs % _RUNS_BETWEEN_CHECKS == 0
        if is_due or (in_doubt and snippet is not self._latest):
            self._latest = snippet
            return True
        return False

    def found(self, is_disturbed: bool) -> None:
        if is_disturbed:
            self._clean_runs = 0


def _urgency(kind: str) -> int:
    return _FIRST_KINDS.index(kind) if kind in _FIRST_KINDS else len(_FIRST_KINDS)


def _agree(cycles: Sequence[float]) -> bool:
    return max(cycles) - min(cycles) <= _AGREEMENT * min(cycles)


def _without_loop(counts: Counts, costs: Mapping[str, float], trips: int) -> Counts:
    for event in costs.keys() & counts.keys():
        own = costs[event] * trips
        counts[event] = [each - own for each in counts[event]]
    return counts


def _counted_by(counters: Mapping[str, Sequence[str]], events: Iterable[str]) -> dict[str, Sequence[str]]:
    counted = set(events)
    return {name: each for name, each in counters.items() if counted.issuperset(each)}


def _totals(counters: Mapping[str, Sequence[str]], counts: Counts) -> Counts:
    return {name: _sum(events, counts) for name, events in counters.items()}


def _sum(events: Sequence[str], counts: Counts) -> Sequence[float]:
    if len(events) == 1:
        return counts[events[0]]
    return [sum(values) for values in zip(*[counts[event] for event in events], strict=True)]
