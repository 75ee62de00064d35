"""Cycles and events from perf counters, in as many runs as it takes to count them all unshared."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source
from pyexegesis.counters.events import terms
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.meter import UOPS, Failed, Samples
from pyexegesis.measure.perf.group import Counts, Group, Rejected
from pyexegesis.measure.perf.plan import Planner
from pyexegesis.measure.perf.validation import INSTRUCTIONS, Validator
from pyexegesis.measure.preemption import was_preempted
from pyexegesis.measure.runner import Loop, Runner
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.measure.windows import differences, iteration_counts, pilot_windows, sample_windows

# A system call at each edge of a window scatters its count more than rdpmc does.
_DIRECT_WINDOW_CYCLES = 10_000
_READ_WINDOW_CYCLES = 40_000
# A hypervisor traps every reading, and some of that is counted: thousands of cycles, with their scatter.
_WINDOW_OVER_OVERHEAD = 40
_OVERHEAD_WINDOWS = 8
_MOST_RESIZES = 10
_CHECK_TRIES = 50
_CHECK_PASSES = 100
_CHECK_TOLERANCE = 0.05
_EMPTY_LOOP_ITERATIONS = (200, 1200)
_EMPTY_LOOP_SAMPLES = 3

PerPass = dict[str, list[float]]
"""For each event or counter, its count a pass in each sample."""


class _Run(NamedTuple):
    counts: PerPass
    quiet: bool  # no other hardware thread used the core
    preempted: bool


class PerfMeter:
    source: Source = "counters"

    def __init__(
        self, runner: Runner, planner: Planner, nop: Snippet, watch: SharingWatch | None = None
    ) -> None:
        self._runner = runner
        self._planner = planner
        self._watch = watch
        self._validation = planner.counters.validation
        # The first of these has the instruction count, and gives the cycles that are reported.
        self._validation_groups = planner.split(self._validation.values())
        overhead = self._window_overhead(nop)
        least = _DIRECT_WINDOW_CYCLES if planner.reads_directly else _READ_WINDOW_CYCLES
        self._window_cycles = max(least, _WINDOW_OVER_OVERHEAD * overhead)
        if watch:
            watch.outlast(overhead)
        self._loop_costs: dict[object, dict[str, float]] = {}

    def _window_overhead(self, nop: Snippet) -> float:
        """The cycles of a window with next to nothing in it."""
        windows = [(self._runner.keep(nop, 1).entry, 1)] * _OVERHEAD_WINDOWS
        with (group := self._validation_groups[0]):
            counts = group.count(self._runner, windows)
        return min(self._cycles(counts)) if isinstance(counts, dict) else 0

    def refuse_miscounts(self, one_cycle_chain: Snippet) -> None:
        """A virtual PMU may count something else for an event, or spoil every sample with its traps."""
        for _ in range(_CHECK_TRIES):
            samples = self.sample(one_cycle_chain, _CHECK_PASSES, 3)
            found = () if isinstance(samples, Failed) else (*samples.cycles, *samples.shared)
            if sum(abs(cycles - 1) < _CHECK_TOLERANCE for cycles in found) > 1:
                return
        raise MeasurementError(
            f"the counters do not find one cycle for `{one_cycle_chain.asm[0]}`; use --source clock"
        )

    @cached_property
    def _event_counters(self) -> Mapping[str, str]:
        table = self._planner.counters
        uops = {UOPS: table.uops} if table.uops and self._planner.counts_something(table.uops) else {}
        return {**uops, **table.issue}

    @cached_property
    def _event_groups(self) -> list[Group]:
        return self._planner.split(self._event_counters.values())

    @cached_property
    def events(self) -> Sequence[str]:
        opened = {event for group in self._event_groups for event in group.events}
        return [name for name, counter in self._event_counters.items() if opened.issuperset(terms(counter))]

    def sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = ()
    ) -> Samples | Failed:
        result = self._sample(snippet, repeats, count, {name: self._event_counters[name] for name in events})
        return Samples((), rejected=result.reason) if isinstance(result, Rejected) else result

    def _sample(
        self, snippet: Snippet, repeats: int, count: int, wanted: Mapping[str, str]
    ) -> Samples | Rejected | Failed:
        # Only counts that grow with the loop's own instructions are corrected for them.
        exact = {event for counter in wanted.values() for event in terms(counter)}
        event_groups = [group for group in self._event_groups if exact & {*group.events}] if wanted else []
        exact.update(terms(self._validation.get(INSTRUCTIONS, "")))
        exact.difference_update(self._planner.cycles)
        groups = [*self._validation_groups, *event_groups]
        loop_costs = self._costs_of_loop(snippet, [group for group in groups if exact & {*group.events}])
        if not isinstance(loop_costs, dict):
            return loop_costs
        loop = self._runner.load(snippet, repeats)
        if isinstance(loop, Failed):
            return loop
        with groups[0]:
            pilot = groups[0].count(self._runner, pilot_windows(loop))
        if not isinstance(pilot, dict):
            return pilot
        short, long = iteration_counts(loop, self._cycles(pilot), self._window_cycles)
        for _ in range(_MOST_RESIZES):
            first = self._run(groups[0], loop, (short, long), count, repeats)
            if not isinstance(first, _Run):
                return first
            # A pilot that was disturbed, or that woke a sleeping vector unit, makes the windows too short.
            if min(self._cycles(first.counts)) * (long - short) * repeats > self._window_cycles / 2:
                break
            long += 2 * (long - short)
        else:
            return Rejected("more iterations did not take longer")
        runs = [first]
        for group in groups[1:]:
            run = self._run(group, loop, (short, long), count, repeats)
            if not isinstance(run, _Run):
                return run
            runs.append(run)
        for run in runs:
            for event in exact & run.counts.keys():
                run.counts[event] = [value - loop_costs[event] / repeats for value in run.counts[event]]
        return self._judged(runs, Validator(snippet, repeats), (long - short) * repeats, wanted)

    def _run(
        self, group: Group, loop: Loop, iterations: tuple[int, int], count: int, repeats: int
    ) -> _Run | Rejected | Failed:
        short, long = iterations
        windows = sample_windows(loop, short, long, count)
        watch = self._watch if group is self._validation_groups[0] else None
        if watch:
            # The first only warms what switching the group on has disturbed.
            windows = [watch.window, watch.window, *windows, watch.window]
        with group:
            started = self._runner.progress()
            counts = group.count(self._runner, windows)
            preempted = was_preempted(started, self._runner.progress(), counts_time_away=False)
        if not isinstance(counts, dict):
            return counts
        first, scale = 3 if watch else 1, 1 / ((long - short) * repeats)
        shorts, longs = slice(first, first + count), slice(first + count, first + 2 * count)
        cycles = self._cycles(counts)
        return _Run(
            {event: differences(values[shorts], values[longs], scale) for event, values in counts.items()},
            not watch or all(watch.quiet([cycles[1], cycles[-1]])),
            preempted,
        )

    def _costs_of_loop(
        self, snippet: Snippet, groups: Sequence[Group]
    ) -> dict[str, float] | Rejected | Failed:
        """What an iteration counts with no body: the same for all loops of one shape."""
        shape = (snippet.counter is None, snippet.keeps_flags, len(snippet.rewound))
        costs = self._loop_costs.setdefault(shape, {})
        for group in groups:
            if costs.keys() >= {*group.events}:
                continue
            loop = self._runner.load(snippet._replace(lines=()), 1)
            if isinstance(loop, Failed):
                return loop
            run = self._run(group, loop, _EMPTY_LOOP_ITERATIONS, _EMPTY_LOOP_SAMPLES, 1)
            if not isinstance(run, _Run):
                return run
            costs |= {event: max(min(values), 0) for event, values in run.counts.items()}
        return costs

    def _judged(
        self, runs: Sequence[_Run], validator: Validator, repeats: int, wanted: Mapping[str, str]
    ) -> Samples:
        validating = len(self._validation_groups)
        # The terms of a sum may lie in different runs. It is then judged with the run of its first term.
        merged = {event: values for run in reversed(runs) for event, values in run.counts.items()}
        totals = _totals(self._validation, merged)
        recorded: dict[str, float] = {}
        verdicts = []
        for run in runs[:validating]:
            here = {kind: totals[kind] for kind in totals if terms(self._validation[kind])[0] in run.counts}
            faults = validator.faults(self._cycles(run.counts), here, repeats)
            verdicts.append(faults)
            # Adding zero turns a rounded -0.0 into 0.0.
            recorded |= {kind: round(max(min(values), 0), 6) + 0.0 for kind, values in here.items()}
        rejected = next((fault for faults in verdicts for fault in faults if fault), None)
        merged = {event: values for run in runs for event, values in run.counts.items()}
        counted = {
            name: [max(value, 0.0) for value in values] for name, values in _totals(wanted, merged).items()
        }
        # A counter of another run cannot speak of these samples, unless it never saw a clean one.
        is_spoilt = any(all(faults) for faults in verdicts)
        if runs[0].preempted:
            # A switch costs cycles, and leaves this thread's counts of uops as they were.
            cycles = self._cycles(runs[0].counts)
            return Samples(
                (), 1 / repeats, {} if is_spoilt else counted, recorded, rejected, preempted=cycles
            )
        if is_spoilt:
            return Samples((), validation=recorded, rejected=rejected)
        cycles = list(compress(self._cycles(runs[0].counts), [fault is None for fault in verdicts[0]]))
        samples = Samples(cycles, 1 / repeats, counted, recorded, rejected)
        return samples if runs[0].quiet else samples._replace(cycles=(), shared=cycles)

    def _cycles(self, counts: Counts | PerPass) -> list[float]:
        return _sum([counts[event] for event in self._planner.cycles])


def _totals(counters: Mapping[str, str], counts: PerPass) -> PerPass:
    """Those counters whose every term was counted."""
    return {
        name: _sum([counts[event] for event in terms(counter)])
        for name, counter in counters.items()
        if counts.keys() >= {*terms(counter)}
    }


def _sum(series: Sequence[Sequence[float]]) -> list[float]:
    return [sum(values) for values in zip(*series, strict=True)]
