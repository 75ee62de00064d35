"""Cycles from a timer, calibrated beside every sample against a chain of one-cycle instructions."""

from collections import Counter
from collections.abc import Sequence
from operator import sub

from pyexegesis.arch.base import Probe
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source
from pyexegesis.measure.meter import Failed, Samples
from pyexegesis.measure.preemption import was_preempted
from pyexegesis.measure.runner import Runner, Window
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.measure.windows import (
    PILOT_ITERATIONS,
    differences,
    iteration_counts,
    pilot_windows,
    sample_windows,
)

_TIMER = Probe("clock")
_UNIT_PASSES = 100
# Windows of these lengths lie so close that only the timer's own steps leave gaps between their readings.
_RULER_PASSES, _RULER_ITERATIONS = 13, range(1, 33)
_LEAST_WINDOW_CYCLES = 10_000
# A timer moves in steps, 10 ns on AMD and up to 40 ns on Arm. A window spans this many of them.
_STEPS_IN_WINDOW = 250
_MOST_RESIZES = 10
# A switch takes about as long as such a window, so it makes an outlier of one sample and cannot be in all.
_BRIEF_CYCLES = 20_000
_WARMING_ITERATIONS = 3
_MOST_DRIFT = 0.012
# Turbo can move the clock and bring it back within a longer window, unseen from its two ends.
_STEADY_CLOCK_CYCLES = 1_000_000
# While an Intel core raises its voltage for wide vectors, it dispatches in one cycle of four, for up to
# half a millisecond. The unit's chain then slows fourfold, and a chain of longer latencies hardly at all.
_THROTTLED_BELOW = 0.6
_MOST_THROTTLED_RUNS = 40
_CHECK_TOLERANCE = 0.02
_CHECK_TRIES = 200


class ClockMeter:
    source: Source = "clock"
    events: Sequence[str] = ()

    def __init__(self, runner: Runner, generator: Generator, has_sibling: bool = False) -> None:
        target = generator.target
        self._runner = runner
        self._unit = runner.keep(generator.repeat(target.one_cycle_chain), _UNIT_PASSES)
        self._watch = SharingWatch(runner, generator.repeat(target.nop), target.nop_width)
        # Against a coarse timer the watch would see a neighbour where none can be.
        self._may_share_core = target.may_share_core or has_sibling
        ruler = runner.keep(generator.repeat(target.one_cycle_chain), _RULER_PASSES)
        self._cycles_per_tick, self._step_cycles = self._survey_timer(ruler.entry)
        self._window_cycles = max(_LEAST_WINDOW_CYCLES, _STEPS_IN_WINDOW * self._step_cycles)
        self._unit_iterations = int(self._window_cycles) // _UNIT_PASSES
        self._throttled_runs = 0
        self._doubt: str | None = None
        self._doubt = self._check_unit(generator.repeat(target.check_chain))

    def sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = ()
    ) -> Samples | Failed:
        loop = self._runner.load(snippet, repeats)
        if isinstance(loop, Failed):
            return loop
        pilot = self._ticks(pilot_windows(loop))
        if isinstance(pilot, Failed):
            return pilot
        short, long = iteration_counts(
            loop, [ticks * self._cycles_per_tick for ticks in pilot], self._window_cycles
        )
        # Over a long window, interrupts push the NOPs out of the caches, and cold they look like a sibling.
        watch = [(self._watch.window[0], _WARMING_ITERATIONS), self._watch.window]
        unit = sample_windows(self._unit, 2, 2 + self._unit_iterations, 1)
        iteration_cycles = pilot[-1] / PILOT_ITERATIONS[-1] * self._cycles_per_tick
        for _ in range(_MOST_RESIZES):
            windows = [*unit, *watch, *sample_windows(loop, short, long, count), *watch, *unit]
            started = self._runner.progress() if long * iteration_cycles > _BRIEF_CYCLES else None
            ticks = self._ticks(windows)
            if isinstance(ticks, Failed):
                return ticks
            shorts, longs = ticks[6 : 6 + count], ticks[6 + count : -5]
            if started and was_preempted(started, self._runner.progress(), counts_time_away=True):
                # Subtracting a short window that was pre-empted could leave less than nothing.
                scale = self._cycles_per_tick / (long * repeats)
                return Samples((), preempted=[each * scale for each in longs])
            # A pilot that was interrupted, or that woke a sleeping vector unit, makes the windows too short.
            if (min(longs) - min(shorts)) * self._cycles_per_tick > self._window_cycles / 2:
                break
            long += 2 * (long - short)
        else:
            return Samples((), rejected="more iterations did not take longer")
        # Turbo and wide vectors move the core's clock, so one ratio holds only if both ends agree.
        before, after = ticks[2] - ticks[1], ticks[-1] - ticks[-2]
        if before <= 0 or abs(after / before - 1) > _MOST_DRIFT:
            return Samples((), rejected="the core's clock rate kept changing")
        scale = 2 * self._unit_iterations * _UNIT_PASSES / (before + after)
        if scale < _THROTTLED_BELOW * self._cycles_per_tick and self._throttled_runs < _MOST_THROTTLED_RUNS:
            self._throttled_runs += 1
            return Samples((), rejected="the core kept throttling")
        self._cycles_per_tick, self._throttled_runs = scale, 0
        extra_repeats = (long - short) * repeats
        cycles = differences(shorts, longs, scale / extra_repeats)
        quiet = self._watch.quiet([ticks[4] * scale, ticks[-4] * scale])
        resolution = self._step_cycles / extra_repeats
        if min(longs) * scale > _STEADY_CLOCK_CYCLES:
            resolution = max(resolution, _MOST_DRIFT * min(cycles))
        if self._doubt:
            return Samples(cycles, resolution, doubt=self._doubt)
        if all(quiet) or not self._may_share_core:
            return Samples(cycles, resolution)
        return Samples((), resolution, shared=cycles)

    def _ticks(self, windows: Sequence[Window]) -> list[int] | Failed:
        readings = self._runner.run(windows, _TIMER)
        return readings if isinstance(readings, Failed) else list(map(sub, readings[1::2], readings[::2]))

    def _survey_timer(self, ruler: int) -> tuple[float, float]:
        """Cycles in a tick, and in the least step that the timer shows."""
        marks = [(ruler, iterations) for iterations in _RULER_ITERATIONS]
        ticks = self._ticks(marks * 10 + [(self._unit.entry, 1000)] * 3)
        assert not isinstance(ticks, Failed)
        cycles_per_tick = 1000 * _UNIT_PASSES / max(min(ticks[-3:]), 1)
        # A coarse timer gives only multiples of its step, give or take a tick.
        common = sorted(reading for reading, times in Counter(ticks[:-3]).items() if times > 2)
        gaps = [gap for gap in map(sub, common[1:], common) if gap > 1]
        step = min(gaps) if len(gaps) > len(common) // 3 else 1
        return cycles_per_tick, step * cycles_per_tick

    def _check_unit(self, check: Snippet) -> str | None:
        """A second chain must take a whole number of the unit's cycles. Under an emulator it does not."""
        for _ in range(_CHECK_TRIES):
            samples = self.sample(check, _UNIT_PASSES, 3)
            for cycles in () if isinstance(samples, Failed) else (*samples.cycles, *samples.shared):
                if cycles > 1.5 and abs(cycles / round(cycles) - 1) < _CHECK_TOLERANCE:
                    return None
        return f"the clock cannot be calibrated: `{check.asm[0]}` does not take a whole number of cycles"
