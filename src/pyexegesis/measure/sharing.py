"""Telling when another hardware thread is using the core. In a virtual machine it may be someone else's.

A sibling that is awake has half of the reorder buffer, however little it dispatches. NOPs behind a slow chain
need that room and nothing else, so a short run of them beside each sample shows it, against the best seen.
One that was there from the start shows in NOPs alone: they miss the documented width, or keep no steady pace.
"""

import math
from bisect import insort
from collections.abc import Callable, Sequence

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.runner import Runner, window

_LINKS, _LINK_CYCLES = 32, 3
# For each that the core dispatches in a cycle: about a whole buffer, and fewer than the chain has time for.
_NOPS_BEHIND_CHAIN = 72
_NOPS = 510  # with the loop's own two, whole dispatch groups of 4 or 8, and few enough for any uop cache
_LEAST_NOP_TRIPS = 512  # a timer's step is then well under _STEADY
# Some 2,000 cycles. With fewer, the scatter of the readings looks like a sibling.
_LEAST_TRIPS = 18
# Over a long window, interrupts push the NOPs out of the caches, and cold they look like a sibling.
_WARMING_TRIPS = 2
_WIDEST_NOPS = 8  # a cycle, for a core whose width is not known
_SLOWDOWN = 1.12  # from the best readings: more than their scatter, and less than half a buffer costs
_SLOWDOWN_FROM_DOCUMENTED = 1.35  # decoders may be narrower than dispatch
_WINDOW_OVER_OVERHEAD = 20  # so that the overhead is well under _SLOWDOWN
# One reading that is too good would condemn every later sample.
_BEST_READINGS = 4
# Runs in a long look, which outlasts hundreds of a sibling's cache misses. The slowest may hold interrupts.
_LOOKS, _STEADY_LOOKS = 16, 12
_STEADY = 1.01  # a core on its own repeats NOPs to the cycle


Read = Callable[[bytes], Sequence[float]]
"""Runs windows, and gives the time of each in the meter's own unit."""


class SharingWatch:
    def __init__(self, runner: Runner, nop: Snippet, link: Snippet, nop_width: int | None) -> None:
        """`link` is a multiplication that waits for its own result."""
        lines = [*link.lines] * _LINKS + [*nop.lines] * (_NOPS_BEHIND_CHAIN * (nop_width or _WIDEST_NOPS))
        self._entry = runner.load(nop._replace(lines=lines), 1, keep=True).entry
        self._nop_entry = runner.load(nop, _NOPS, keep=True).entry
        self._slowest_nop_trip = _NOPS / nop_width * _SLOWDOWN_FROM_DOCUMENTED if nop_width else math.inf
        self._best = [math.inf] * _BEST_READINGS
        self._may_be_busy = True  # until a long look has shown otherwise
        self._set_trips(_LEAST_TRIPS)

    def _set_trips(self, trips: int) -> None:
        self.trips = trips
        # The first only warms the NOPs.
        self.windows = window(self._entry, _WARMING_TRIPS) + window(self._entry, trips)

    def outlast(self, overhead_cycles: float) -> None:
        """Lengthen the window until what reading a meter adds to it does not matter."""
        needed = _WINDOW_OVER_OVERHEAD * overhead_cycles / (_LINKS * _LINK_CYCLES)
        self._set_trips(max(self.trips, math.ceil(needed)))

    def is_quiet(self, cycles: float, read: Read, rate: float = 1.0) -> bool:
        """Whether samples had the core alone, given the slower of the watch's runs on each side.

        `read` times windows, in units of `rate` cycles.
        """
        best = self._best
        if cycles > best[-1] * _SLOWDOWN:
            self._may_be_busy = True
        elif self._may_be_busy:
            self._may_be_busy = not self._stays_quiet(cycles, read, rate)
        # Beside a sibling the clock's own chain is slowed too, and NOPs that get through seem too quick.
        elif cycles < best[-1]:
            insort(best, cycles)
            best.pop()
        return not self._may_be_busy

    def _stays_quiet(self, cycles: float, read: Read, rate: float) -> bool:
        """The long look. The first that passes sets the standard."""
        trips = max(_LEAST_NOP_TRIPS, 2 * self.trips)
        times = read((window(self._nop_entry, trips) + self.windows) * _LOOKS)
        nops, watched = sorted(times[::3])[:_STEADY_LOOKS], sorted(times[2::3])[_STEADY_LOOKS - 1] * rate
        if nops[-1] > nops[1] * _STEADY or nops[-1] * rate > trips * self._slowest_nop_trip:
            return False
        if self._best[-1] == math.inf:
            self._best = [watched] * _BEST_READINGS
        return max(cycles, watched) <= self._best[-1] * _SLOWDOWN

    def looks_quiet(self, cycles: float) -> bool:
        """Likewise for a reading that is not calibrated, and so must set no standard."""
        return not self._may_be_busy and cycles <= self._best[-1] * _SLOWDOWN
