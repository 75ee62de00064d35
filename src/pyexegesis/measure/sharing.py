"""Telling when another hardware thread is using the core.

A busy sibling takes up to half of the dispatch slots, and in a virtual machine it may belong to
someone else. NOPs need nothing but those slots, so a short run of them beside each sample shows it.
A sibling that waits for memory leaves them all for a moment, so once seen it must stay away for longer.
"""

import math
from bisect import insort
from collections.abc import Callable, Sequence

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.runner import Runner, window

_NOPS = 510  # with the loop's own two, whole dispatch groups of 4 or 8, and few enough for any uop cache
# Some 3,000 cycles on the widest core. With fewer, the scatter of the readings looks like a sibling.
_LEAST_TRIPS = 48
# Over a long window, interrupts push the NOPs out of the caches, and cold they look like a sibling.
_WARMING_TRIPS = 3
_WIDEST_NOPS = 8  # a cycle, for a core whose width is not known
_SLOWDOWN = 1.12  # from the best readings: more than their scatter, and far less than a busy sibling's
# Against the documented width there is also the window's overhead, and decoders narrower than dispatch.
_SLOWDOWN_FROM_DOCUMENTED = 1.35
_WINDOW_OVER_OVERHEAD = 20  # so that the overhead is well under _SLOWDOWN
# One reading that is too good would condemn every later sample.
_BEST_READINGS = 4
_LONG_LOOK = 128  # windows in one: a tenth of a millisecond, which outlasts hundreds of cache misses


class SharingWatch:
    def __init__(self, runner: Runner, nop: Snippet, nop_width: int | None) -> None:
        self._entry, self._nop_width = runner.load(nop, _NOPS, keep=True).entry, nop_width
        self._best = [math.inf] * _BEST_READINGS
        self._may_be_busy = True  # until a long look has shown otherwise
        self._set_trips(_LEAST_TRIPS)

    def _set_trips(self, trips: int) -> None:
        self.trips = trips
        # The first only warms the NOPs.
        self.windows = window(self._entry, _WARMING_TRIPS) + window(self._entry, trips)
        documented = _NOPS * trips / self._nop_width if self._nop_width else math.inf
        self._limit = documented * _SLOWDOWN_FROM_DOCUMENTED

    def outlast(self, overhead_cycles: float) -> None:
        """Lengthen the window until what reading a meter adds to it does not matter."""
        needed = _WINDOW_OVER_OVERHEAD * overhead_cycles * (self._nop_width or _WIDEST_NOPS) / _NOPS
        self._set_trips(max(self.trips, math.ceil(needed)))

    def is_quiet(self, cycles: float, read: Callable[[bytes], Sequence[float]], rate: float = 1.0) -> bool:
        """Whether samples had the core alone, given the slower of the runs of NOPs on each side.

        `read` times windows, in units of `rate` cycles.
        """
        # Beside a sibling the clock's own chain is slowed too, and NOPs that get through seem too quick.
        if cycles < self._best[-1] and not self._may_be_busy:
            insort(self._best, cycles)
            self._best.pop()
        if self._may_be_busy and self._is_fast(cycles):
            cycles = read(window(self._entry, self.trips * _LONG_LOOK))[0] * rate / _LONG_LOOK
        self._may_be_busy = not self._is_fast(cycles)
        return not self._may_be_busy

    def looks_quiet(self, cycles: float) -> bool:
        """Likewise for a reading that is not calibrated, and so must set no standard."""
        return not self._may_be_busy and self._is_fast(cycles)

    def _is_fast(self, cycles: float) -> bool:
        return cycles <= self._limit and cycles <= self._best[-1] * _SLOWDOWN
