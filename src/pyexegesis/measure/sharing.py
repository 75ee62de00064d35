"""Telling when another hardware thread is using the core.

A busy sibling takes up to half of the dispatch slots, and in a virtual machine it may belong to
someone else. NOPs need nothing but those slots, so a short run of them beside each sample shows it.
"""

from collections.abc import Sequence
from itertools import pairwise

from pyexegesis.assemble.snippet import Snippet
from pyexegesis.measure.runner import Runner, Window

_NOPS = 510
_ITERATIONS = 24
_SLOWDOWN = 1.12
# Against the documented width there is also the window's overhead, and decoders narrower than dispatch.
_SLOWDOWN_FROM_DOCUMENTED = 1.35


class SharingWatch:
    def __init__(self, runner: Runner, nop: Snippet, nop_width: int | None) -> None:
        self.window: Window = (runner.keep(nop, _NOPS).entry, _ITERATIONS)
        self._limit = (
            _NOPS * _ITERATIONS / nop_width * _SLOWDOWN_FROM_DOCUMENTED if nop_width else float("inf")
        )

    def quiet(self, cycles: Sequence[float]) -> list[bool]:
        """From the cycles of `window` on each side of some samples, which samples had the core alone."""
        self._limit = min(self._limit, max(cycles) * _SLOWDOWN)
        return [max(before, after) <= self._limit for before, after in pairwise(cycles)]
