"""Telling when another hardware thread is using the core.

A busy sibling takes up to half of the dispatch slots, and in a virtual machine it may belong to
someone else. NOPs need nothing but those slots, so a short run of them beside each sample shows it.
"""

import math
from bisect import insort
from collections.abc import Sequence
from itertools import pairwise

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.runner import Runner, Window

_NOPS = 510
_LEAST_ITERATIONS = 24
_WIDEST_NOPS = 8
_SLOWDOWN = 1.12
# Against the documented width there is also the window's overhead, and decoders narrower than dispatch.
_SLOWDOWN_FROM_DOCUMENTED = 1.35
_WINDOW_OVER_OVERHEAD = 20
# One reading that is too good would condemn every later sample.
_BEST_READINGS = 4


class SharingWatch:
    def __init__(self, runner: Runner, nop: Snippet, nop_width: int | None) -> None:
        self.window: Window = (runner.keep(nop, _NOPS).entry, _LEAST_ITERATIONS)
        self._nop_width = nop_width
        self._best = [math.inf] * _BEST_READINGS

    def outlast(self, overhead_cycles: float) -> None:
        """Lengthen the window until what reading a meter adds to it does not matter."""
        entry, iterations = self.window
        needed = _WINDOW_OVER_OVERHEAD * overhead_cycles * (self._nop_width or _WIDEST_NOPS) / _NOPS
        self.window = entry, max(iterations, math.ceil(needed))

    def quiet(self, cycles: Sequence[float]) -> list[bool]:
        """From the cycles of `window` on each side of some samples, which samples had the core alone."""
        insort(self._best, max(cycles))
        self._best.pop()
        limit = self._best[-1] * _SLOWDOWN
        if self._nop_width:
            limit = min(limit, _NOPS * self.window[1] / self._nop_width * _SLOWDOWN_FROM_DOCUMENTED)
        return [max(before, after) <= limit for before, after in pairwise(cycles)]
