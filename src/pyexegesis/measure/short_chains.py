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
from pyexegesis.measure.sampling import Estimate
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

Saving = tuple[float, bool]
"""Cycles, and whether the loops that showed them had the core alone."""


class ShortChains:
    def __init__(self, session: Session) -> None:
        self._generator, self._sampler = session.generator, session.sampler
        self._is_affected: dict[tuple[Hashable, str], bool] = {}
        self._in_doubt: set[tuple[Hashable, str]] = set()  # those that were timed beside a sibling thread
        self._may_save = cache(self._passes_two_paces)
        self._steady: set[tuple[Slot, str, int]] = set()  # the ways through one opcode that saved nothing
        self._fence = (self._generator.line(self._generator.target.fence),)

    def start_opcode(self) -> None:
        self._steady.clear()
        if self._in_doubt and not self._sampler.is_shared:
            self._may_save.cache_clear()
            while self._in_doubt:
                del self._is_affected[self._in_doubt.pop()]

    def saving(self, chain: Chain, snippet: Snippet, cycles: float, shared: int = 0) -> Saving:
        """By how much a link of a short chain is quicker than one of these `cycles`, or else zero.

        What it has `shared` with its plain trip is not the instruction's.
        """
        if not self._may_save(chain) or (way := _way(chain, cycles)) in self._steady:
            return 0.0, True
        try:
            saving, is_sure = self._saving(snippet, chain.plan.copies, cycles - shared)
        except Failed:
            return 0.0, True
        if is_sure and not saving and self._sampler.is_in_sweep:
            self._steady.add(way)
        return saving, is_sure

    def _passes_two_paces(self, chain: Chain) -> bool:
        plan = chain.plan
        # A divider's helpers are one-cycle operations themselves.
        if plan.usage.case or plan.keeps_flags or plan.rewound:
            return False
        files = {chain.source.file, chain.output.file} - {FLAGS, MEMORY}
        return any(self._has_two_paces(plan.usage.dialect, file) for file in files)

    def plain_saving(self, trip: Trip, snippet: Snippet, cycles: float) -> int | None:
        """Likewise for a plain trip; None beside a sibling. Many paths start from it, so it is a median."""
        files = [(trip.dialect, file) for file in {trip.start, trip.end} - {FLAGS, MEMORY}]
        if not any(self._has_two_paces(*each) for each in files):
            return 0 if self._in_doubt.isdisjoint(files) else None
        savings, are_sure = zip(*[self._saving(snippet, 1, cycles) for _ in range(_RUNS)], strict=True)
        return round(median(savings)) if all(are_sure) else None

    def _has_two_paces(self, dialect: Hashable, file: str) -> bool:
        """Whether this file's plain logic does. Most cores never need another short chain."""
        if (dialect, file) not in self._is_affected:
            saving = 0.0
            with suppress(Unsupported, Failed):
                snippet = self._generator.timing_loop(Link("restore", dialect, file, file))
                if links := len(snippet.lines):
                    long = self._least(snippet, _PROBE_BODY)
                    saving, is_sure = self._saving(snippet, links, long.value / links)
                    if long.shared or not is_sure:
                        self._in_doubt.add((dialect, file))
            self._is_affected[dialect, file] = bool(saving)
        return self._is_affected[dialect, file]

    def _saving(self, snippet: Snippet, links: int, cycles: float) -> Saving:
        fewest, most = _LINKS_WITH_HELPERS if len(snippet.lines) > links else _LINKS
        few, many = math.ceil(fewest / links), math.ceil(most / links)
        fenced, more_links = snippet._replace(last=self._fence), (many - few) * links
        savings: list[float] = []
        for _ in range(_MOST_LOOKS):
            if added := self._sampler.meter.rough_added(fenced, few, many, _ROUGH_LINKS // more_links):
                savings.append(saving := cycles - added / links)
                if len(savings) == 1 and (abs(saving) <= _CLEAR or abs(saving - 1) <= _CLEAR):
                    return _counted(saving), True
                # Each loop settles into a pace of its own, so several rough looks say more than a close one.
                if [round(_counted(each)) for each in savings].count(round(_counted(saving))) == _RUNS:
                    break
        if len(savings) >= _RUNS:
            return _counted(median(savings)), True
        first, second = [self._least(fenced, n * len(snippet.lines)) for n in (few, many)]
        saving = cycles - (many * second.value - few * first.value) / more_links
        return _counted(saving), not (first.shared or second.shared)

    def _least(self, snippet: Snippet, body: int) -> Estimate:
        """One that had the core alone, or else the least of a few, since a sibling thread adds in bursts."""
        found = []
        for _ in range(_RUNS):
            if not (estimate := self._sampler.cycles(snippet, body, latency_bound=True)).shared:
                return estimate
            found.append(estimate)
        return min(found, key=lambda each: each.value)


def _way(chain: Chain, cycles: float) -> tuple[Slot, str, int]:
    """Alike for paths through the same uops: from one access, or from one file in the same time."""
    source = chain.source
    is_access = source.file == MEMORY or (source.addresses and source.file == GENERAL)
    return (chain.output, MEMORY, 0) if is_access else (chain.output, source.file, round(cycles))


def _counted(saving: float) -> float:
    return saving if saving > _LEAST_SAVING else 0.0
