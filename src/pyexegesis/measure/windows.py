"""The window loop, which every meter uses.

A window is some trips round a loop between two readings of a meter. Set-up and reading cost the same in a
short window and a long one, so their difference is the cost of the extra trips alone.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyexegesis.measure.meter import RejectedRun
from pyexegesis.measure.runner import Loop, Progress, Runner, Window
from pyexegesis.measure.sharing import SharingWatch

CYCLES = "(cycles)"  # no event has such a name
_WIDEST_CORE = 10  # no core completes more instructions in a cycle
# A short window is long enough to fill the queues, and so short that its own pace hardly matters.
_EXTRA_TRIPS_OVER_SHORT = 40
_MOST_RESIZES = 10  # each triples the extra trips, so a loop that is still no slower never will be
# A switch takes about as long as such a window, so it makes an outlier of one sample and cannot be in all.
_BRIEF_CYCLES = 20_000
# What a switch costs beyond the time away: the interrupt, and refilling caches and predictors.
_SWITCH_SECONDS = 20e-6
_MOST_LOST = 0.02  # of a long run, which meets a few of the kernel's own threads even on an idle core
_ROUGH_WINDOWS_IN_ONE = 3  # a step of the timer is then about 1% of a rough one
_ROUGH_AGREEMENT = 0.04

Counts = dict[str, Sequence[float]]
"""For each event, and for CYCLES, its count in each window or sample."""
Read = Callable[[Sequence[Window]], Counts]


class WindowCounts(NamedTuple):
    short: int  # trips
    long: int
    extra: Counts  # what each long window counted beyond the short ones
    cycles: Sequence[float]  # of all windows, the meter's own included
    preempted: bool


class WindowLoop(NamedTuple):
    runner: Runner
    window_cycles: float  # how much longer a long window should be than a short one
    before: Sequence[Window]  # the meter's own, on each side of the samples
    after: Sequence[Window]
    is_timer: bool  # a timer runs on while the thread is away, and counters do not

    def run(self, read: Read, loop: Loop, count: int, read_cycles: Read | None = None) -> WindowCounts:
        """Take `count` samples, in windows whose length a pilot run decides. That needs only the cycles."""
        trip_cycles, most_cycles = self._pilot(read_cycles or read, loop)
        short, long = window_trips(int(self.window_cycles / trip_cycles) + 1)
        for _ in range(_MOST_RESIZES):
            is_brief = long * most_cycles <= _BRIEF_CYCLES
            started = None if is_brief else self.runner.progress()
            counts = read([*self.before, *sample_windows(loop, short, long, count), *self.after])
            preempted = started is not None and self._was_preempted(started)
            extra = differences(counts, count, len(self.before))
            # A pilot that was interrupted, or that woke a sleeping vector unit, makes the windows too short.
            if min(extra[CYCLES]) > self.window_cycles / 2 or (preempted and self.is_timer):
                return WindowCounts(short, long, extra, counts[CYCLES], preempted)
            long += 2 * (long - short)
        raise RejectedRun("more iterations did not take longer")

    def rough_cycles(self, read: Read, loop: Loop, watch: SharingWatch | None) -> float | None:
        """For a trip, if two brief windows agree and no sibling thread ran beside them."""
        # Noise only adds, and whoever asks needs no exact clock rate, so nothing is calibrated.
        entry, wanted = loop.entry, self.window_cycles / _ROUGH_WINDOWS_IN_ONE
        trips = int(wanted / self._pilot(read, loop)[0]) + 1
        windows = [(entry, 2), (entry, 2), (entry, 2 + trips), (entry, 2 + trips)]
        cycles = read(windows + watch.windows if watch else windows)[CYCLES]
        low, high = sorted(cycles[2:4])
        extra = low - min(cycles[:2])
        if extra < wanted / 3 or high - low > _ROUGH_AGREEMENT * extra:
            return None
        return None if watch and not watch.looks_quiet(cycles[-1]) else extra / trips

    def _pilot(self, read: Read, loop: Loop) -> tuple[float, float]:
        """About what a trip costs, and the most that it can."""
        # The first only warms the caches.
        _, once, thrice = read([(loop.entry, 2), (loop.entry, 1), (loop.entry, 3)])[CYCLES]
        # An interrupt in the shorter must not make a slow trip look quick: it would then run for seconds.
        at_least = max(min(once, thrice / 3) - self.window_cycles, loop.instructions / _WIDEST_CORE, 1.0)
        return max((thrice - once) / 2, at_least), thrice / 3

    def _was_preempted(self, before: Progress) -> bool:
        """Whether enough was lost to another process to matter.

        Samples that are longer than the gaps between pre-emptions all hold as many of them, so they agree
        and are all wrong. Only the kernel can tell.
        """
        after = self.runner.progress()
        running = after.processor_seconds - before.processor_seconds
        lost = (after.switches - before.switches) * _SWITCH_SECONDS
        # Some sandboxes count processor time in whole ticks, and so none at all for a short run.
        if self.is_timer and running:
            lost += max(after.seconds - before.seconds - running, 0)
        return lost >= max(_SWITCH_SECONDS, _MOST_LOST * running)


def window_trips(extra_trips: int) -> tuple[int, int]:
    """For a short window and a long one."""
    short = extra_trips // _EXTRA_TRIPS_OVER_SHORT + 1
    return short, short + extra_trips


def sample_windows(loop: Loop, short: int, long: int, count: int) -> list[Window]:
    """One window to discard, then `count` short ones and `count` long ones.

    The first pays for the loop's place in the uop cache and the branch predictor. The rest do not
    alternate, because some loops have a fast and a slow state that alternate too.
    """
    return [(loop.entry, short)] * (1 + count) + [(loop.entry, long)] * count


def differences(counts: Counts, count: int, start: int = 0) -> Counts:
    """Of the `sample_windows` at `start`, each long one less the least short one, since noise only adds."""
    longs = start + 1 + count
    extra: Counts = {}
    for event, values in counts.items():
        overhead = min(values[start + 1 : longs])
        extra[event] = [value - overhead for value in values[longs : longs + count]]
    return extra
