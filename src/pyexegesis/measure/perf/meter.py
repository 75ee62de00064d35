"""Cycles and events from perf counters, in as many runs as it takes to count them all unshared."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import compress

from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source
from pyexegesis.counters.events import Claim, terms
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.meter import UOPS, Failed, RejectedRun, Samples
from pyexegesis.measure.perf.group import Group
from pyexegesis.measure.perf.plan import Planner
from pyexegesis.measure.perf.validation import INSTRUCTIONS, Validator
from pyexegesis.measure.runner import Runner, Window
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.measure.windows import CYCLES, Counts, WindowLoop, differences, sample_windows

# A system call at each edge of a window scatters its count more than rdpmc does.
_DIRECT_WINDOW_CYCLES, _READ_WINDOW_CYCLES = 10_000, 40_000
# A hypervisor traps every reading, and some of that is counted: thousands of cycles, with their scatter.
_WINDOW_OVER_OVERHEAD = 40
_OVERHEAD_WINDOWS = 8  # the first few are cold
_CHECK_TRIES = 50  # enough to outlast another program's turn on the counters
_CHECK_REPEATS = 100  # beside which the loop's branch runs for free
_CHECK_TOLERANCE = 0.05  # several times a sample's scatter
# Over the thousand trips between these, the few events that an interrupt adds do not show.
_EMPTY_LOOP_TRIPS, _EMPTY_LOOP_SAMPLES = (200, 1200), 3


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
        overhead = 0.0  # the cycles of a window with next to nothing in it
        with suppress(Failed):
            windows = [(runner.load(nop, 1, keep=True).entry, 1)] * _OVERHEAD_WINDOWS
            overhead = min(self._read(self._validation_groups[0], windows)[CYCLES])
        least = _DIRECT_WINDOW_CYCLES if planner.reads_directly else _READ_WINDOW_CYCLES
        window_cycles = max(least, _WINDOW_OVER_OVERHEAD * overhead)
        if watch:
            watch.outlast(overhead)
        nops = [watch.window] if watch else []
        # The first NOPs only warm what switching the group on has disturbed.
        self._windows = WindowLoop(runner, window_cycles, nops * 2, nops, is_timer=False)
        self._loop_costs: dict[object, dict[str, float]] = {}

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

    @cached_property
    def claims(self) -> Mapping[str, Claim]:
        return {name: claim for name, claim in self._planner.counters.claims.items() if name in self.events}

    def sample(self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = ()) -> Samples:
        try:
            return self._sample(
                snippet, repeats, count, {name: self._event_counters[name] for name in events}
            )
        except RejectedRun as error:
            return Samples((), rejected=str(error))

    def _sample(self, snippet: Snippet, repeats: int, count: int, wanted: Mapping[str, str]) -> Samples:
        # Only counts that grow with the loop's own instructions are corrected for them.
        exact = {event for counter in wanted.values() for event in terms(counter)}
        event_groups = [group for group in self._event_groups if exact & {*group.events}] if wanted else []
        exact.update(terms(self._validation.get(INSTRUCTIONS, "")))
        exact.difference_update(self._planner.cycles)
        groups = [*self._validation_groups, *event_groups]
        loop_costs = self._costs_of_loop(snippet, [group for group in groups if exact & {*group.events}])
        loop = self._runner.load(snippet, repeats)
        first = self._windows.run(partial(self._read, groups[0]), loop, count)
        windows = sample_windows(loop, first.short, first.long, count)
        runs = [first.extra, *[differences(self._read(group, windows), count) for group in groups[1:]]]
        iterations = (first.long - first.short) * repeats
        for run in runs:
            for event, values in run.items():
                own = loop_costs[event] / repeats if event in exact else 0
                run[event] = [value / iterations - own for value in values]
        samples = self._validated(runs, Validator(snippet, repeats), iterations, wanted)
        if first.preempted:
            # A switch costs cycles, and leaves this thread's counts of uops as they were.
            return samples._replace(cycles=(), preempted=runs[0][CYCLES])
        if self._watch and not self._watch.is_quiet(max(first.cycles[1], first.cycles[-1])):
            return samples._replace(cycles=(), shared=samples.cycles)
        return samples

    def _read(self, group: Group, windows: Sequence[Window]) -> Counts:
        with group:
            counts = group.count(self._runner, windows)
        return {**counts, CYCLES: _sum([counts[event] for event in self._planner.cycles])}

    def _costs_of_loop(self, snippet: Snippet, groups: Sequence[Group]) -> dict[str, float]:
        """What a trip counts with no body: the same for all loops of one shape."""
        shape = (snippet.counter is None, snippet.keeps_flags, len(snippet.rewound))
        costs = self._loop_costs.setdefault(shape, {})
        short, long = _EMPTY_LOOP_TRIPS
        for group in groups:
            if not costs.keys() >= {*group.events}:
                loop = self._runner.load(snippet._replace(lines=()), 1)
                counts = self._read(group, sample_windows(loop, short, long, _EMPTY_LOOP_SAMPLES))
                for event, values in differences(counts, _EMPTY_LOOP_SAMPLES).items():
                    costs[event] = max(min(values), 0) / (long - short)
        return costs

    def _validated(
        self, runs: Sequence[Counts], validator: Validator, iterations: int, wanted: Mapping[str, str]
    ) -> Samples:
        """The first run's samples that the validation counters find no fault with, and the wanted counts."""
        # The terms of a sum may lie in different runs. It is then checked with the run of its first term.
        merged = {event: values for run in reversed(runs) for event, values in run.items()}
        totals = _totals(self._validation, merged)
        faults = []
        for run in runs[: len(self._validation_groups)]:
            here = {kind: totals[kind] for kind in totals if terms(self._validation[kind])[0] in run}
            faults.append(validator.faults(run[CYCLES], here, iterations))
        # Adding zero turns a rounded -0.0 into 0.0.
        recorded = {kind: round(max(min(values), 0), 6) + 0.0 for kind, values in totals.items()}
        rejected = next((fault for of_run in faults for fault in of_run if fault), None)
        # A counter of another run cannot speak of these samples, unless it never saw a clean one.
        if any(map(all, faults)):
            return Samples((), 1 / iterations, {}, recorded, rejected)
        merged = {event: values for run in runs for event, values in run.items()}
        counted = {
            name: [max(value, 0.0) for value in values] for name, values in _totals(wanted, merged).items()
        }
        cycles = list(compress(runs[0][CYCLES], [fault is None for fault in faults[0]]))
        return Samples(cycles, 1 / iterations, counted, recorded, rejected)


def _totals(counters: Mapping[str, str], counts: Counts) -> Counts:
    """Those counters whose every term was counted."""
    return {
        name: _sum([counts[event] for event in terms(counter)])
        for name, counter in counters.items()
        if counts.keys() >= {*terms(counter)}
    }


def _sum(series: Sequence[Sequence[float]]) -> list[float]:
    return [sum(values) for values in zip(*series, strict=True)]
