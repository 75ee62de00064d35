"""A chain's pace before it fills the scheduler.

Some cores wake a one-cycle operation's consumer a cycle late once the scheduler is full, as it is in any
long chain. A fence empties it, so a few links after a fence show the other case.
"""

import math
from collections.abc import Hashable
from contextlib import suppress
from statistics import median

from pyexegesis.arch.target import FLAGS, MEMORY, Unsupported
from pyexegesis.code.generate.chains import Chain
from pyexegesis.code.generate.links import Link, Trip
from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.session import Session

# The first links overlap the fence's own work. The longer chain still fits the smallest scheduler.
_LINKS = 6, 18
_LINKS_WITH_HELPERS = 4, 12  # each takes several entries
_LEAST_SAVING = 0.6  # of a cycle: above what so few links can resolve, and below the one that is saved
_CLEAR = 0.2  # a rough saving this near to none, or to one cycle, needs no closer look
_PROBE_BODY = 60
_RUNS = 3


class ShortChains:
    def __init__(self, session: Session) -> None:
        self._generator, self._sampler = session.generator, session.sampler
        self._is_affected: dict[tuple[Hashable, str], bool] = {}

    def saving(self, chain: Chain, snippet: Snippet, cycles: float, shared: int = 0) -> float:
        """By how much a link of a short chain is quicker than one of these `cycles`, or else zero.

        What it has `shared` with its plain trip is not the instruction's.
        """
        plan = chain.plan
        # A divider's helpers are one-cycle operations themselves.
        if plan.usage.case or plan.keeps_flags or plan.rewound:
            return 0.0
        files = {chain.source.file, chain.output.file} - {FLAGS, MEMORY}
        if not any(self._has_two_paces(plan.usage.dialect, file) for file in files):
            return 0.0
        with suppress(Failed):
            return self._saving(snippet, plan.copies, cycles - shared)
        return 0.0

    def plain_saving(self, trip: Trip, snippet: Snippet, cycles: float) -> int:
        """Likewise for a plain trip. Many paths start from it, so it is a median."""
        files = {trip.start, trip.end} - {FLAGS, MEMORY}
        if not any(self._has_two_paces(trip.dialect, file) for file in files):
            return 0
        return round(median([self._saving(snippet, 1, cycles) for _ in range(_RUNS)]))

    def _has_two_paces(self, dialect: Hashable, file: str) -> bool:
        """Whether this file's plain logic does. Most cores never need another short chain."""
        if (dialect, file) not in self._is_affected:
            saving = 0.0
            with suppress(Unsupported, Failed):
                snippet = self._generator.timing_loop(Link("restore", dialect, file, file))
                if links := len(snippet.lines):
                    long = self._sampler.cycles(snippet, _PROBE_BODY, latency_bound=True)
                    saving = self._saving(snippet, links, long.value / links)
            self._is_affected[dialect, file] = bool(saving)
        return self._is_affected[dialect, file]

    def _saving(self, snippet: Snippet, links: int, cycles: float) -> float:
        fence = self._generator.line(self._generator.target.fence)
        lengths = _LINKS_WITH_HELPERS if len(snippet.lines) > links else _LINKS
        few, many = [math.ceil(length / links) for length in lengths]
        loops = [snippet._replace(lines=(fence, *snippet.lines * n)) for n in (few, many)]
        more_links = (many - few) * links
        first, second = [self._sampler.rough_cycles(loop, 1) for loop in loops]
        saving = cycles - (second - first) / more_links if first and second else None
        if saving is None or min(abs(saving), abs(saving - 1)) > _CLEAR:
            first, second = [self._sampler.cycles(loop, 1, latency_bound=True).value for loop in loops]
            saving = cycles - (second - first) / more_links
        return saving if saving > _LEAST_SAVING else 0.0
