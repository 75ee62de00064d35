"""A chain's pace before it fills the scheduler.

Some cores wake a one-cycle operation's consumer a cycle late once the scheduler is full, as it is in any
long chain. A fence empties it, so a few links after a fence show the other case.
"""

import math
from collections.abc import Hashable
from contextlib import suppress
from functools import cache
from statistics import median

from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, Slot, Unsupported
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
# Between a rough look's two windows. A timer's step or a missed branch is then under half of _CLEAR.
_ROUGH_LINKS = 540
_PROBE_BODY = 60
_RUNS = 3
_MOST_LOOKS = 8  # if so few of these are undisturbed, the sampler must wait for a quiet core


class ShortChains:
    def __init__(self, session: Session) -> None:
        self._generator, self._sampler = session.generator, session.sampler
        self._is_affected: dict[tuple[Hashable, str], bool] = {}
        self._may_save = cache(self._passes_two_paces)
        self._steady: set[tuple[Slot, str, int]] = set()  # the ways through one opcode that saved nothing
        self._fence = (self._generator.line(self._generator.target.fence),)

    def start_opcode(self) -> None:
        self._steady.clear()

    def saving(self, chain: Chain, snippet: Snippet, cycles: float, shared: int = 0) -> float:
        """By how much a link of a short chain is quicker than one of these `cycles`, or else zero.

        What it has `shared` with its plain trip is not the instruction's.
        """
        if not self._may_save(chain) or (way := _way(chain, cycles)) in self._steady:
            return 0.0
        try:
            saving = self._saving(snippet, chain.plan.copies, cycles - shared)
        except Failed:
            return 0.0
        if not saving and self._sampler.is_in_sweep:
            self._steady.add(way)
        return saving

    def _passes_two_paces(self, chain: Chain) -> bool:
        plan = chain.plan
        # A divider's helpers are one-cycle operations themselves.
        if plan.usage.case or plan.keeps_flags or plan.rewound:
            return False
        files = {chain.source.file, chain.output.file} - {FLAGS, MEMORY}
        return any(self._has_two_paces(plan.usage.dialect, file) for file in files)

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
        fewest, most = _LINKS_WITH_HELPERS if len(snippet.lines) > links else _LINKS
        few, many = math.ceil(fewest / links), math.ceil(most / links)
        fenced, more_links = snippet._replace(last=self._fence), (many - few) * links
        savings: list[float] = []
        for _ in range(_MOST_LOOKS):
            if added := self._sampler.meter.rough_added(fenced, few, many, _ROUGH_LINKS // more_links):
                savings.append(saving := cycles - added / links)
                if len(savings) == 1 and (abs(saving) <= _CLEAR or abs(saving - 1) <= _CLEAR):
                    return _counted(saving)
                # Each loop settles into a pace of its own, so several rough looks say more than a close one.
                if [round(_counted(each)) for each in savings].count(round(_counted(saving))) == _RUNS:
                    break
        if len(savings) >= _RUNS:
            return _counted(median(savings))
        first, second = [
            n * self._sampler.cycles(fenced, n * len(snippet.lines), latency_bound=True).value
            for n in (few, many)
        ]
        return _counted(cycles - (second - first) / more_links)


def _way(chain: Chain, cycles: float) -> tuple[Slot, str, int]:
    """Alike for paths through the same uops: from one access, or from one file in the same time."""
    source = chain.source
    is_access = source.file == MEMORY or (source.addresses and source.file == GENERAL)
    return (chain.output, MEMORY, 0) if is_access else (chain.output, source.file, round(cycles))


def _counted(saving: float) -> float:
    return saving if saving > _LEAST_SAVING else 0.0
