"""What an event must count on a known snippet, if it counts what its table claims."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from pyexegesis.arch.known_code import KnownCode, Ports, Work
from pyexegesis.counters.events import EXECUTED_UOPS, PIPE_OPS, Meaning, terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.measure.perf.validation import INSTRUCTIONS

CYCLES, MISSES = "cycles", "misses"
# Of a count, and for each instruction: for interrupts, replayed uops and what is left of the loop.
_TOLERANCE, STRAY = 0.05, 0.02
# Of the uops that several ports share, when they are busy. Real schedulers are far more even.
_LEAST_SHARE, _MOST_SHARE = 0.04, 0.85
_MOST_MISSES = 4  # for an access: its own line, those prefetched with it, and the page tables'


class Span(NamedTuple):
    least: float
    most: float

    def holds(self, count: float, instructions: int) -> bool:
        stray = STRAY * instructions
        return self.least * (1 - _TOLERANCE) - stray <= count <= self.most * (1 + _TOLERANCE) + stray

    def __str__(self) -> str:
        if self.most == math.inf:
            return f"at least {self.least:.3g}"
        return f"{self.least:.3g}" + (f" to {self.most:.3g}" if self.most > self.least else "")


ANY, _NONE, _ONE, _UP_TO_ONE = Span(0, math.inf), Span(0, 0), Span(1, 1), Span(0, 1)
_VECTOR: tuple[Work, ...] = ("vector logic", "vector add", "vector multiply")
_ACCESSES: tuple[Work, ...] = ("load", "store", "load and add", "update")


def _each(usual: Span, exceptions: Mapping[Work, Span]) -> dict[Work, Span]:
    return dict.fromkeys(get_args(Work), usual) | dict(exceptions)


def _only(*kinds: Work) -> dict[Work, Span]:
    """Microcode may do a little of anything."""
    return _each(_NONE, {"several uops": ANY, "divide": ANY}) | dict.fromkeys(kinds, _ONE)


# Some cores fuse NOPs, and those with narrow vector units split a vector.
_UOPS: dict[Work, Span] = {
    "nop": _UP_TO_ONE,
    "several uops": Span(2, math.inf),
    "divide": Span(1, math.inf),
    "vector logic": Span(1, 2),
}
# For each quantity that a table may claim, what one instruction of each kind adds to it.
_COUNTS: dict[str, Mapping[Work, Span]] = {
    "instructions": _each(_ONE, {}),
    MISSES: _each(_NONE, {}),
    "dispatched-uops": _each(_ONE, _UOPS | {"update": Span(1, 2)}),
    EXECUTED_UOPS: _each(
        _ONE, _UOPS | {"store": Span(1, 2), "load and add": Span(2, 2), "update": Span(3, 4)}
    ),
    "uops": _each(_ONE, _UOPS | {"store": Span(1, 2), "load and add": Span(1, 2), "update": Span(1, 4)}),
    "integer-ops": _each(_ONE, _UOPS | dict.fromkeys(_VECTOR, _NONE) | dict.fromkeys(_ACCESSES, Span(0, 2))),
    "vector-ops": _only(*_VECTOR) | {"vector logic": _UOPS["vector logic"]},
    PIPE_OPS: _only() | dict.fromkeys(_VECTOR, _UP_TO_ONE),
    "loads": _only("load", "load and add", "update"),
    "stores": _only("store", "update"),
    "pure-loads": _only("load", "load and add"),
    "pure-stores": _only("store"),
    "load-stores": _only("update"),
    "divisions": _only("divide"),
    "jumps": _only("jump"),
    "shifts": _only("shift"),
    "busy-cycles": _each(ANY, {"nop": _NONE}),
}


class Claimed(NamedTuple):
    """A counter of a table, or one event of an issue counter, and what it is said to count."""

    counter: str
    role: str  # cycles, uops, issue, or a kind of validation counter
    meaning: Meaning

    def __str__(self) -> str:
        ports = ", ".join(map(str, self.meaning.ports))
        what = self.role if self.meaning.counts == MISSES else self.meaning.counts
        return what.replace("-", " ") + (f" on port{'s' * (',' in ports)} {ports}" if ports else "")

    def span(self, known: KnownCode, ports: Ports) -> Span:
        """For an iteration."""
        if known.misses:
            return Span(0, _MOST_MISSES) if known.misses == self.role else ANY
        spans = [span for work, _ in known.steps for span in self._spans(work, known.spreads, ports)]
        return Span(sum(each.least for each in spans), sum(each.most for each in spans))

    def _spans(self, work: Work, spreads: bool, ports: Ports) -> Iterator[Span]:
        whole = _COUNTS.get(self.meaning.counts, {}).get(work, ANY)
        if self.role != "issue" or self.meaning.counts != EXECUTED_UOPS:
            yield whole
        elif not self.meaning.ports or work not in ports:
            yield Span(0, whole.most)
        else:
            for allowed in ports[work]:
                if allowed.isdisjoint(self.meaning.ports):
                    yield _NONE
                elif allowed.issubset(self.meaning.ports):
                    yield _ONE
                else:
                    yield Span(_LEAST_SHARE, _MOST_SHARE) if spreads else _UP_TO_ONE


def claims_of(table: CpuCounters) -> list[Claimed]:
    claims = []
    for role, name, counter in table.roles:
        if role == "issue":
            claims += [
                Claimed(each, role, table.meanings.get(each, Meaning(EXECUTED_UOPS)))
                for each in terms(counter)
            ]
        elif role == "validation":
            claims.append(Claimed(counter, name, Meaning("instructions" if name == INSTRUCTIONS else MISSES)))
        else:
            # A sum of events, or one that nobody has described, counts what its place in the table says.
            described = table.meanings.get(counter) if role == "uops" else None
            claims.append(Claimed(counter, role, Meaning(described.counts if described else role)))
    return list(dict.fromkeys(claims))
