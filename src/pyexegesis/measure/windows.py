"""The window loop, which every meter uses.

A window is some trips round a loop between two readings of a meter. Set-up and reading cost the same in a
short window and a long one, so their difference is the cost of the extra trips alone.
"""

from collections.abc import Sequence

from msgspec import Struct

from pyexegesis.core.value import Value
from pyexegesis.measure.meter import RejectedRun
from pyexegesis.measure.runner import WINDOW_BYTES, Loop, Progress, Runner, window
from pyexegesis.measure.sharing import Read, SharingWatch

CYCLES = "(cycles)"  # no event has such a name
LEAST_WINDOW_CYCLES = 10_000  # a reading scatters by tens of cycles, well under 1% of this
_WIDEST_CORE = 10  # no core completes more instructions in a cycle
# A short window is long enough to fill the queues, and so short that its own pace hardly matters.
_EXTRA_TRIPS_OVER_SHORT = 40
# Two trips of a short body hide behind the readings, and the windows would be many times too long.
_PILOT_INSTRUCTIONS = 400
_MOST_RESIZES = 10  # each triples the extra trips, so a loop that is still no slower never will be
# A switch takes about as long as such a window, so it makes an outlier of one sample and cannot be in all.
_BRIEF_CYCLES = 20_000
# What a switch costs beyond the time away: the interrupt, and refilling caches and predictors.
_SWITCH_SECONDS = 20e-6
_MOST_LOST = 0.02  # of a long run, which meets a few of the kernel's own threads even on an idle core
_MOST_OVERRUN = 1.75  # of a window among several: in longer ones, the clock rate could move and return unseen
_ROUGH_SHARE = 1 / 3  # of a window: a step of the timer is then about 1% of a rough one
_ROUGH_AGREEMENT = 0.04
# Of a whole window. The lesser counts, so this need only rule out an interrupt in both.
_BRIEF_AGREEMENT = 0.03

Counts = dict[str, Sequence[float]]
"""For each event, and for CYCLES, its count in each window or sample."""


class WindowTimes(Value, frozen=True):
    short: int  # trips
    long: int
    times: Sequence[float]  # of all windows, the meter's own included
    longs: Sequence[float]  # of the long ones
    overhead: float  # the least of the short ones, since noise only adds
    preempted: bool


class WindowLoop(Struct, gc=False):
    runner: Runner
    window_cycles: float  # how much longer a long window should be than a short one
    is_timer: bool  # a timer runs on while the thread is away, and counters do not
    rate: float = 1.0  # cycles in the meter's unit, as last known

    def sized(self, read: Read, loop: Loop, cycles: float) -> tuple[int, bytes]:
        """A window's trips, and what to run first, for a trip of about `cycles`, or 0 if that is unknown."""
        if cycles < 1:  # no loop is so quick, though a reading that did not settle may be
            return self.pilot(read, loop), b""
        # It takes a pilot's trips to settle in the uop cache.
        return int(self.window_cycles / cycles) + 1, window(loop.entry, 4 + _pilot_trips(loop))

    def pilot(self, read: Read, loop: Loop, share: float = 1.0) -> int:
        """The trips that take about so much of a window."""
        entry, rate = loop.entry, self.rate
        more = _pilot_trips(loop)
        # The first only warms the caches.
        _, once, longer = read(window(entry, 2) + window(entry, 1) + window(entry, 1 + more))
        # An interrupt in the shorter must not make a slow trip look quick: it would then run for seconds.
        mean = longer / (1 + more)
        at_least = (once if once < mean else mean) * rate - self.window_cycles
        cycles = (longer - once) * rate / more
        if cycles < at_least or cycles * _WIDEST_CORE < loop.instructions or cycles < 1:
            cycles = max(at_least, loop.instructions / _WIDEST_CORE, 1.0)
        return int(share * self.window_cycles / cycles) + 1

    def run(self, read: Read, loop: Loop, trips: int, count: int, before: bytes, after: bytes) -> WindowTimes:
        """Take `count` samples of a pilot's `trips` or more, between the meter's own windows."""
        short, long = window_trips(trips)
        first = len(before) // WINDOW_BYTES + 1 + count
        # Asking the kernel costs a tenth of a brief run, so a run that proves longer is made again.
        is_brief = self.window_cycles * long < _BRIEF_CYCLES * (trips - 1)
        for _ in range(_MOST_RESIZES):
            started = None if is_brief else self.runner.progress()
            times = read(before + sample_windows(loop, short, long, count) + after)
            preempted = started is not None and self._was_preempted(started)
            longs, shorts = times[first : first + count], times[first - count : first]
            least, overhead = min(longs) * self.rate, min(shorts)
            if count == 2 and not preempted and _is_cold(shorts[0], shorts[1], max(longs)):
                raise RejectedRun("interrupts kept coming")
            if is_brief and least > _BRIEF_CYCLES:
                is_brief = False
            # A pilot that was interrupted, or that woke a sleeping vector unit, makes the windows too short.
            elif least - overhead * self.rate > self.window_cycles / 2 or (preempted and self.is_timer):
                return WindowTimes(short, long, times, longs, overhead, preempted)
            else:
                long += 2 * (long - short)
        raise RejectedRun("more iterations did not take longer")

    def run_each(
        self, read: Read, loops: Sequence[tuple[Loop, float]], before: bytes, between: bytes, after: bytes
    ) -> tuple[list[WindowTimes | None], Sequence[float]]:
        """Two samples of each loop, whose trip takes about those cycles, in one run; and all windows' times.

        A loop's `times` run from the window before its own to the last of those `between` it and the next.
        One that is far slower than that has none.
        """
        windows, sizes = [before], []
        for loop, cycles in loops:
            trips, warming = self.sized(read, loop, max(cycles, 1))
            sizes.append(size := window_trips(trips))
            windows += warming, sample_windows(loop, *size, 2), between
        longest = _MOST_OVERRUN * self.window_cycles
        started = None if longest < _BRIEF_CYCLES else self.runner.progress()
        times = read(b"".join([*windows, after]))
        if started and self._was_preempted(started):
            raise RejectedRun("another process had the core")
        runs: list[WindowTimes | None] = []
        start, step = len(before) // WINDOW_BYTES, sum(map(len, windows[1:4])) // WINDOW_BYTES
        for short, long in sizes:
            own = times[start - 1 : (start := start + step)]
            first, second, third, fourth = own[3:7]
            overhead, slower = first if first < second else second, third if third > fourth else fourth
            is_sound = slower * self.rate < longest and not _is_cold(first, second, slower)
            runs.append(WindowTimes(short, long, own, (third, fourth), overhead, False) if is_sound else None)
        return runs, times

    def brief(
        self, read: Read, loop: Loop, cycles: float, share: float, after: bytes
    ) -> tuple[float, Sequence[float]] | None:
        """The time of a trip that takes about `cycles`, and so needs no pilot; and the times of all windows.

        Two samples take a `share` of a window each. None unless they agree, and are as long as was meant.
        """
        wanted, longest = share * self.window_cycles, _BRIEF_CYCLES + self.window_cycles
        trips = int(wanted / cycles) + 1
        if (2 + trips) * cycles > longest:
            return None
        # The short ones come last, since a loop takes more than their trips to settle in the uop cache.
        short, long = window(loop.entry, 2), window(loop.entry, 2 + trips)
        times = read(short + long * 2 + short * 2 + after)
        _, first, second, third, fourth = times[:5]
        least, rate = first if first < second else second, self.rate
        extra = least - (third if third < fourth else fourth)
        is_sound = abs(first - second) * share < _BRIEF_AGREEMENT * extra and least * rate < longest
        is_sound = is_sound and not _is_cold(third, fourth, least)
        return (extra / trips, times) if is_sound and 2 * extra * rate > wanted else None

    def rough_cycles(self, read: Read, loop: Loop, watch: SharingWatch | None) -> float | None:
        """For a trip, if two brief windows agree and no sibling thread ran beside them."""
        trips = self.pilot(read, loop, _ROUGH_SHARE)
        short, long = window(loop.entry, 2), window(loop.entry, 2 + trips)
        extra = self._rough_extra(read, short * 2 + long * 2, watch)
        return extra / trips if extra and extra > _ROUGH_SHARE * self.window_cycles / 3 else None

    def rough_added(
        self, read: Read, few: Loop, many: Loop, trips: int, watch: SharingWatch | None
    ) -> float | None:
        """Likewise for what a trip of one loop takes beyond one of another, which has the same set-up."""
        trips = int(trips * self.window_cycles / LEAST_WINDOW_CYCLES)  # a coarser meter needs more
        warming = window(few.entry, 2) + window(many.entry, 2)
        extra = self._rough_extra(
            read, warming + window(few.entry, trips) * 2 + window(many.entry, trips) * 2, watch
        )
        return extra and extra / trips

    def _rough_extra(self, read: Read, windows: bytes, watch: SharingWatch | None) -> float | None:
        """The cycles by which the last two windows outlast the two before them."""
        # Noise only adds, and whoever asks needs no exact clock rate, so nothing is calibrated.
        times = read(windows + watch.windows if watch else windows)
        first, second, third, fourth = times[-6:-2] if watch else times[-4:]
        low = third if third < fourth else fourth
        if abs(third - fourth) > _ROUGH_AGREEMENT * low or _is_cold(first, second, low):
            return None
        if watch and not watch.looks_quiet(times[-1] * self.rate):
            return None
        return (low - (first if first < second else second)) * self.rate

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


def _is_cold(first: float, second: float, long: float) -> bool:
    """Whether an interrupt took the first of two short windows. The second then refills the caches, so even
    the lesser is too long, and every sample that it is taken from agrees on too little."""
    return first > long > second


def _pilot_trips(loop: Loop) -> int:
    return 2 + _PILOT_INSTRUCTIONS // loop.instructions if loop.snippet.is_straight else 2


def window_trips(extra_trips: int) -> tuple[int, int]:
    """For a short window and a long one."""
    short = extra_trips // _EXTRA_TRIPS_OVER_SHORT + 1
    return short, short + extra_trips


def sample_windows(loop: Loop, short: int, long: int, count: int) -> bytes:
    """One window to discard, then `count` short ones and `count` long ones.

    The first pays for the loop's place in the uop cache and the branch predictor. The rest do not
    alternate, because some loops have a fast and a slow state that alternate too.
    """
    return window(loop.entry, short) * (1 + count) + window(loop.entry, long) * count


def differences(counts: Counts, count: int, start: int = 0) -> Counts:
    """Of the `sample_windows` at `start`, each long one less the least short one, since noise only adds."""
    longs = start + 1 + count
    extra: Counts = {}
    for event, values in counts.items():
        overhead = min(values[start + 1 : longs])
        extra[event] = [value - overhead for value in values[longs : longs + count]]
    return extra
