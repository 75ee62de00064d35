"""Cycles from a timer, calibrated beside every sample against a chain of one-cycle instructions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import sub
from types import MappingProxyType

from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source
from pyexegesis.counters.events import Claim
from pyexegesis.measure.meter import Paced, RejectedRun, Samples
from pyexegesis.measure.runner import WINDOW_BYTES, Runner, window
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.measure.windows import LEAST_WINDOW_CYCLES, WindowLoop, WindowTimes, sample_windows

_UNIT_REPEATS = 100  # of the one-cycle instruction, beside which the loop's branch runs for free
# Windows of these lengths lie so close that only the timer's own steps leave gaps between their readings.
_RULER_REPEATS, _RULER_TRIPS = 13, range(1, 33)
_RULER_ROUNDS, _COMMON_READING = 10, 3  # a reading that comes fewer times than the second was disturbed
_RATE_TRIPS, _RATE_RUNS = 1000, 3  # for a first rate, which every run then corrects
# A timer moves in steps, of 10 to 40 ns on many CPUs. A window spans this many of them.
_STEPS_IN_WINDOW = 250
_MOST_DRIFT = 0.012  # three of the timer's steps in a window; turbo moves the clock by more
# Turbo can move the clock and bring it back within a longer window, unseen from its two ends.
_STEADY_CLOCK_CYCLES = 1_000_000
# While an Intel core raises its voltage for wide vectors, it dispatches in one cycle of four, for up to
# half a millisecond. The unit's chain then slows fourfold, and a chain of longer latencies hardly at all.
_THROTTLED_BELOW = 0.6
_MOST_THROTTLED_RUNS = 40  # these outlast the throttling, so a rate that stays low is the core's own
_FRESH_UNIT_CYCLES = _STEADY_CLOCK_CYCLES // 2  # from a unit to a run that it may still calibrate
_COARSE_SHARE = (
    0.5  # of a window: a reading this brief is to tell a twelfth from none, so a fresh unit will do
)
_CHECK_TOLERANCE = 0.02  # a little over the drift that is allowed
_CHECK_TRIES = 200  # enough to outlast a neighbour's burst


class ClockMeter:
    source: Source = "clock"
    events: Sequence[str] = ()
    claims: Mapping[str, Claim] = MappingProxyType({})

    def __init__(self, runner: Runner, generator: Generator, has_sibling: bool = False) -> None:
        target = generator.target
        self._runner, self._time = runner, runner.time
        chain = generator.repeat(target.one_cycle_chain)
        unit = runner.load(chain, _UNIT_REPEATS, keep=True)
        check = generator.repeat(target.check_chain)
        self._watch = SharingWatch(runner, generator.repeat(target.nop), check, target.nop_width)
        # Against a coarse timer the watch would see a neighbour where none can be.
        self._trusted_watch = self._watch if target.may_share_core or has_sibling else None
        ruler = runner.load(chain, _RULER_REPEATS, keep=True)
        cycles_per_tick, self._step_cycles = self._survey_timer(unit.entry, ruler.entry)
        window_cycles = max(LEAST_WINDOW_CYCLES, _STEPS_IN_WINDOW * self._step_cycles)
        unit_trips = int(window_cycles) // _UNIT_REPEATS
        self._unit_cycles = unit_trips * _UNIT_REPEATS
        self._units = units = sample_windows(unit, 2, 2 + unit_trips, 1)
        self._before, self._after = units + self._watch.windows, self._watch.windows + units
        self._windows = WindowLoop(runner, window_cycles, True, cycles_per_tick)
        # In ticks: the time of the latest unit that agreed with another, and when it ended.
        self._unit, self._unit_end = 0.0, -math.inf
        self._throttled_runs = 0
        self._doubt: str | None = None
        self._doubt = self._check_unit(check)

    def sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = (), expected: float = 0.0
    ) -> Samples:
        windows, loop = self._windows, self._runner.load(snippet, repeats)
        trips, warming = windows.sized(self._time, loop, expected * repeats)
        before = self._first_windows()
        try:
            run = windows.run(self._time, loop, trips, count, before + warming, self._after)
            if run.preempted:
                # Subtracting a short window that was pre-empted could leave less than nothing.
                scale = windows.rate / (run.long * repeats)
                return Samples((), preempted=[each * scale for each in run.longs])
            ticks = run.times
            rate = self._rate_of(ticks, before)
        except RejectedRun as error:
            return Samples((), rejected=str(error))
        return self._samples(run, repeats, rate, ticks[len(before) // WINDOW_BYTES - 1], ticks[-4])

    def sample_each(self, loops: Sequence[Paced]) -> list[Samples]:
        """Two samples of each between one pair of units, or RejectedRun. They share the last's `memory`."""
        load, before = self._runner.load, self._first_windows()
        loaded = [(load(snippet, repeats), cycles * repeats) for snippet, repeats, cycles in loops]
        runs, ticks = self._windows.run_each(self._time, loaded, before, self._watch.windows, self._units)
        rate = self._rate_of(ticks, before)
        return [
            self._samples(run, repeats, rate, run.times[0], run.times[-1]) if run else Samples(())
            for run, (_, repeats, _) in zip(runs, loops, strict=True)
        ]

    def brief_cycles(self, snippet: Snippet, repeats: int, expected: float, share: float) -> float | None:
        windows, loop, watch = self._windows, self._runner.load(snippet, repeats), self._watch
        age = (self._runner.now - self._unit_end) * windows.rate
        needs_unit = share > _COARSE_SHARE or age > _FRESH_UNIT_CYCLES
        run = windows.brief(
            self._time, loop, expected * repeats, share, self._after if needs_unit else watch.windows
        )
        if run is None or self._doubt:
            return None
        trip, ticks = run
        try:
            rate = self._calibrate(self._unit, ticks[-1] - ticks[-2]) if needs_unit else windows.rate
        except RejectedRun:
            return None
        if self._trusted_watch and not watch.looks_quiet(ticks[-4 if needs_unit else -1] * rate):
            return None
        return trip * rate / repeats

    def rough_cycles(self, snippet: Snippet, repeats: int) -> float | None:
        loop = self._runner.load(snippet, repeats)
        cycles = self._windows.rough_cycles(self._time, loop, self._trusted_watch)
        return cycles and cycles / repeats

    def rough_added(self, snippet: Snippet, few: int, many: int, trips: int) -> float | None:
        load = self._runner.load
        loops = load(snippet, few), load(snippet, many)
        cycles = self._windows.rough_added(self._time, *loops, trips, self._trusted_watch)
        return cycles and cycles / (many - few)

    def _first_windows(self) -> bytes:
        """In a sweep, the unit after one run is also the unit before the next."""
        is_fresh = (self._runner.now - self._unit_end) * self._windows.rate < _FRESH_UNIT_CYCLES
        self._unit_end = -math.inf
        return self._watch.windows if is_fresh else self._before

    def _rate_of(self, ticks: Sequence[float], before: bytes) -> float:
        unit = ticks[2] - ticks[1] if before is self._before else self._unit
        return self._calibrate(unit, ticks[-1] - ticks[-2])

    def _samples(self, run: WindowTimes, repeats: int, rate: float, before: float, after: float) -> Samples:
        """With the ticks of the watch on each side."""
        longs, overhead = run.longs, run.overhead
        iterations = (run.long - run.short) * repeats
        scale = rate / iterations
        cycles = [(each - overhead) * scale for each in longs]
        resolution = self._step_cycles / iterations
        if longs[0] * rate > _STEADY_CLOCK_CYCLES:
            resolution = max(resolution, _MOST_DRIFT * min(cycles))
        if self._doubt:
            return Samples(cycles, resolution, doubt=self._doubt)
        watch, slower = self._trusted_watch, before if before > after else after
        if not watch or watch.is_quiet(slower * rate, self._time, rate):
            return Samples(cycles, resolution)
        return Samples((), resolution, shared=cycles)

    def _calibrate(self, before: float, after: float) -> float:
        """The cycles in a tick, from the unit's ticks on each side of a run."""
        # Turbo and wide vectors move the core's clock, so one ratio holds only if both ends agree.
        if before <= 0 or abs(after / before - 1) > _MOST_DRIFT:
            raise RejectedRun("the core's clock rate kept changing")
        rate = 2 * self._unit_cycles / (before + after)
        if rate < _THROTTLED_BELOW * self._windows.rate and self._throttled_runs < _MOST_THROTTLED_RUNS:
            self._throttled_runs += 1
            raise RejectedRun("the core kept throttling")
        self._windows.rate, self._throttled_runs = rate, 0
        self._unit, self._unit_end = after, self._runner.now
        return rate

    def _survey_timer(self, unit: int, ruler: int) -> tuple[float, float]:
        """Cycles in a tick, and in the least step that the timer shows."""
        marks = [window(ruler, trips) for trips in _RULER_TRIPS] * _RULER_ROUNDS
        ticks = self._time(b"".join(marks) + window(unit, _RATE_TRIPS) * _RATE_RUNS)
        cycles_per_tick = _RATE_TRIPS * _UNIT_REPEATS / max(min(ticks[len(marks) :]), 1)
        # A coarse timer gives only multiples of its step, give or take a tick.
        times = Counter(ticks[: len(marks)])
        common = sorted(reading for reading in times if times[reading] >= _COMMON_READING)
        gaps = [gap for gap in map(sub, common[1:], common) if gap > 1]
        step = min(gaps) if len(gaps) > len(common) // 3 else 1
        return cycles_per_tick, step * cycles_per_tick

    def _check_unit(self, check: Snippet) -> str | None:
        """A second chain must take a whole number of the unit's cycles. Under an emulator it does not."""
        for _ in range(_CHECK_TRIES):
            samples = self.sample(check, _UNIT_REPEATS, 3)
            for cycles in (*samples.cycles, *samples.shared):
                if round(cycles) > 1 and abs(cycles / round(cycles) - 1) < _CHECK_TOLERANCE:
                    return None
        return f"the clock cannot be calibrated: `{check.asm[0]}` does not take a whole number of cycles"
