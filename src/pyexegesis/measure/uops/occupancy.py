"""Uops from the entries that an instruction takes in the reorder buffer.

An iteration is a chain of slow instructions, some copies, and fillers. While the chain holds up retirement,
the next chain can start only if it too fits in the buffer, so a few fillers too many make the iteration
take far longer. Each uop of the copies moves that edge by one filler. Slots that the front end
wastes do not move it, so this counts microcoded and slow instructions too.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer, Stream, joined
from pyexegesis.code.snippet import Lines, Snippet, code_of
from pyexegesis.measure.sampling import Sampler

# The longer chain gives slow instructions the time to finish in its shadow.
_CHAIN_LINKS = (16, 28)
# With more, a register file or the store queue could fill before the buffer does.
_MOST_COPIES = 16
_FEW_COPIES = 6  # with fewer, the edge's error is over a quarter of a uop each
# From 32 to 2,100, which takes in every known buffer, in steps fine enough to find the edge between two.
_FIRST_FILLERS, _FILLERS_RATIO, _SCAN_STEPS = 32, 1.15, 31
_SCANNED_FILLERS = [round(_FIRST_FILLERS * _FILLERS_RATIO**step) for step in range(_SCAN_STEPS)]
_LEAST_JUMP = 1.2  # at the edge the time nearly doubles, and fillers alone add little beside the chain
_EDGE_WIDTH = 4  # fillers for each link of the chain, over which the time rises
_COPIES_SHARE = 0.35  # of an iteration whose chains do not overlap: copies that take longer blur the edge
_COPIES_FOR_MARGIN = 5  # so that a guess is confirmed to within a fifth of a uop a copy
# Of the buffer. Copies that take more can make an edge of their own.
_FULLEST = 0.65
# How far an edge strays, in entries.
_EDGE_ERROR = 1.5

Timer = Callable[[int], float]
"""The cycles of an iteration, given its fillers."""


class Occupancy(NamedTuple):
    uops: float
    uncertainty: float
    copies: int


class Edge(NamedTuple):
    """What was found with no copies in the iteration."""

    links: int
    kind: int  # of filler
    fillers: int  # the most that fit
    drop: float  # cycles from an iteration that does not fit down to the edge
    full_cycles: float
    fillers_per_uop: int = 1  # more where fillers share an entry

    @property
    def entries(self) -> float:
        return self.fillers / self.fillers_per_uop

    @property
    def beyond(self) -> int:
        """So many fillers that no link of the next chain fits."""
        return self.fillers + _EDGE_WIDTH * self.links


class ReorderBuffer:
    def __init__(self, sampler: Sampler, mixer: Mixer, plain: Stream) -> None:
        self._sampler = sampler
        self._mixer = mixer
        self._plain = plain
        self._edge = cache(self._find_edge)

    def occupancy(self, subject: Stream, cycles: float, share: float = 1.0) -> Occupancy | None:
        """For a subject whose unit takes `cycles` on its own. It uses a `share` of the most copies."""
        edge, copies = self._edge_and_copies(cycles)
        copies = int(copies * share)
        is_plain_loop = _is_plain(subject.snippet)
        while edge and copies:
            few = 0 if is_plain_loop or copies < _FEW_COPIES else 1
            shift = self._shift(edge, subject, copies)
            own = 0 if is_plain_loop else self._shift(edge, subject, few)
            if shift is not None and own is not None and (copies == 1 or shift < _FULLEST * edge.entries):
                uops, error = (shift - own) / (copies - few), _EDGE_ERROR / (copies - few)
                # An instruction that drains the buffer leaves an edge that is not its own.
                return Occupancy(uops, error, copies) if round(uops) > 0 else None
            copies //= 2
        return None

    def guess(self, subject: Stream, cycles: float) -> Occupancy | None:
        """As `occupancy`, if a few brief runs show one uop or two. Another method must bear that out."""
        edge, copies = self._edge_and_copies(cycles)
        if not (edge and _is_plain(subject.snippet)):
            return None
        iteration, usual = (
            self._iteration(edge.links, edge.kind, subject, copies),
            edge.full_cycles - edge.drop,
        )
        if iteration is None:
            return None
        brief = self._sampler.brief_cycles
        uops = _one_or_two(lambda fillers: brief(iteration(fillers), 1, usual, copies), edge, copies)
        return Occupancy(uops, _EDGE_ERROR / copies, copies) if uops else None

    def _edge_and_copies(self, cycles: float) -> tuple[Edge | None, int]:
        edge, copies = None, 0
        for links in _CHAIN_LINKS:
            if copies < _FEW_COPIES and (longer := self._edge(links)):
                edge, copies = longer, min(_MOST_COPIES, int(longer.full_cycles * _COPIES_SHARE / cycles))
        return edge, copies

    def _shift(self, edge: Edge, subject: Stream, copies: int) -> float | None:
        """The entries that the copies take. None if they leave no edge to find."""
        timer = self._timer(edge.links, edge.kind, subject, copies)
        if timer is None:
            return None
        if uops := _one_or_two(timer, edge, copies):
            return uops * copies
        fitting = _fitting(timer, edge)
        return None if fitting is None else (edge.fillers - fitting) / edge.fillers_per_uop

    def _find_edge(self, links: int) -> Edge | None:
        """With a kind of filler that takes an entry each, if there is one."""
        shared = None
        for edge in self.edges(links):
            if edge.fillers_per_uop == 1:
                return edge
            shared = shared or edge
        return shared

    def edges(self, links: int) -> Iterator[Edge]:
        """For each kind of filler of which a whole number make way for a plain instruction."""
        for kind in range(len(self._mixer.fillers(self._plain.taken))):
            timer = self._timer(links, kind, self._plain, 0)
            edge = timer and steepest_edge(timer, links, kind)
            if edge and (timer := self._timer(links, kind, self._plain, _MOST_COPIES)):
                ratio = (edge.fillers - (_fitting(timer, edge) or edge.fillers)) / _MOST_COPIES
                if round(ratio) >= 1 and abs(ratio / round(ratio) - 1) < 2 * _EDGE_ERROR / _MOST_COPIES:
                    yield edge._replace(fillers_per_uop=round(ratio))

    def _timer(self, links: int, kind: int, subject: Stream, copies: int) -> Timer | None:
        iteration = self._iteration(links, kind, subject, copies)
        if iteration is None:
            return None
        return cache(lambda fillers: self._sampler.cycles(iteration(fillers), 1).value)

    def _iteration(
        self, links: int, kind: int, subject: Stream, copies: int
    ) -> Callable[[int], Snippet] | None:
        """Given its fillers."""
        chain = self._mixer.slow_chain(subject.taken, links)
        filler = chain and self._mixer.fillers(subject.taken | chain.taken, subject.snippet.keeps_flags)[kind]
        if not chain or not filler:
            return None
        start = (*chain.snippet.lines, *subject.lines(copies))
        code = code_of(start)
        empty = joined((), subject, chain)
        return lambda fillers: empty._replace(
            lines=Lines(
                code + filler.code * fillers, len(start) + fillers, lambda: start + (filler,) * fillers
            )
        )


def _is_plain(snippet: Snippet) -> bool:
    """A loop that rewinds a pointer or keeps the flags has uops of its own, which a difference removes."""
    return bool(snippet.counter) and not (snippet.rewound or snippet.keeps_flags)


def _one_or_two(timer: Timer, edge: Edge, copies: int) -> int | None:
    """Most instructions have so many uops, and for those a run on each side of the edge is enough."""
    for uops in (1, 2) if copies >= 2 * _FEW_COPIES else ():
        lost = uops * copies * edge.fillers_per_uop
        margin = copies * edge.fillers_per_uop // _COPIES_FOR_MARGIN
        limit = timer(edge.beyond - lost) - edge.drop
        if timer(edge.fillers - lost - margin) < limit:
            return uops if timer(edge.fillers - lost + margin + 1) >= limit else None
    return None


def steepest_edge(timer: Timer, links: int, kind: int = 0, most: float = math.inf) -> Edge | None:
    """Where the time jumps most, among the steps that start at no more than the `most` fillers."""
    spans = [span for span in zip(_SCANNED_FILLERS, _SCANNED_FILLERS[2:], strict=False) if span[0] <= most]
    few, many = max(spans, key=lambda span: timer(span[1]) / timer(span[0]))
    low, high = timer(few), timer(many)
    if high < low * _LEAST_JUMP:
        return None
    drop = (high - low) / 2
    edge = Edge(links, kind, last_below(timer, high - drop, few, many), drop, high)
    fitting = _fitting(timer, edge)
    return None if fitting is None else edge._replace(fillers=fitting)


def _fitting(timer: Timer, edge: Edge) -> int | None:
    """The most fillers that fit. Past the edge they still add a little time, so a second search refines."""
    fitting = edge.fillers
    for _ in range(2):
        beyond = edge.beyond - edge.fillers + fitting
        limit = timer(beyond) - edge.drop
        starts = (fitting - 2 * edge.links, fitting * 3 // 4, fitting // 2, fitting // 8)
        low = next((start for start in starts if start >= 0 and timer(start) < limit), None)
        if low is None:
            return None
        fitting = last_below(timer, limit, low, beyond)
    return fitting


def last_below(timer: Timer, limit: float, low: int, high: int) -> int:
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if timer(middle) < limit else (low, middle)
    return low
