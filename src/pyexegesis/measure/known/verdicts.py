"""Whether the clock and each counter read what the architecture says."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pyexegesis.arch.known_code import KnownCode, Ports
from pyexegesis.counters.events import PIPE_OPS, terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.measure.known.expected import CYCLES, STRAY, Claimed, Span, claims_of

_CYCLES_TOLERANCE = 0.05  # several times a sample's scatter
_SIBLING_SLOWDOWN = 1.5  # of a chain, which waits only when the other thread has taken its port

Status = Literal["right", "wrong", "unconfirmed", "disturbed", "unavailable"]


class Cycles(NamedTuple):
    value: float
    is_disturbed: bool = False  # by another thread or process, or it did not settle

    def fits(self, latency: range) -> bool:
        return any(self.agrees(whole) for whole in latency)

    def agrees(self, other: float) -> bool:
        return abs(self.value - other) <= _CYCLES_TOLERANCE * other


class Reading(NamedTuple):
    """All that was measured of one snippet, for an iteration."""

    known: KnownCode
    clock: Cycles | None = None
    counters: Cycles | None = None
    counts: Mapping[str, float] = {}  # by event

    def total(self, counter: str) -> float | None:
        events = terms(counter)
        return sum(self.counts[each] for each in events) if self.counts.keys() >= {*events} else None

    def breaks(self, claim: Claimed, ports: Ports) -> bool:
        count = self.total(claim.counter)
        return count is not None and not claim.span(self.known, ports).holds(count, len(self.known.steps))


class Verdict(NamedTuple):
    status: Status
    detail: str


def judge_table(table: CpuCounters, readings: Sequence[Reading], ports: Ports) -> dict[Claimed, Verdict]:
    verdicts = {
        claim: judge_cycles(readings, "counters")
        if claim.role == CYCLES
        else _judge_count(claim, readings, ports)
        for claim in claims_of(table)
    }
    # Between them the snippets reach every port and pipe, though it is not known which takes what.
    silent = {
        claim.counter: claim
        for claim, verdict in verdicts.items()
        if verdict.status == "unconfirmed"
        and claim.meaning.ports
        and (ports or claim.meaning.counts == PIPE_OPS)
    }
    for events in map(terms, table.issue.values()):
        if silent.keys() >= {*events}:
            verdicts |= {
                silent[each]: Verdict("wrong", "it counted nothing on any snippet") for each in events
            }
    return verdicts


def judge_cycles(readings: Sequence[Reading], meter: Literal["clock", "counters"]) -> Verdict:
    """A counter that agrees with the clock is right, since it is then the core that is unusual."""
    chains, verdict = 0, None
    for reading in readings:
        found: Cycles | None = getattr(reading, meter)
        if found is None or (latency := reading.known.latency) is None:
            continue
        chains += 1
        if found.fits(latency) or (
            meter == "counters" and reading.clock and found.agrees(reading.clock.value)
        ):
            continue
        span = Span(latency[0], latency[-1])
        right = f"a whole number from {span}" if len(latency) > 1 else span
        detail = f"it read {found.value:.2f} for `{reading.known.name}`, where {right} is right"
        if not (found.is_disturbed and span.least < found.value < span.most * _SIBLING_SLOWDOWN):
            return Verdict("wrong", detail)
        verdict = Verdict("disturbed", f"{detail}, but other work was using the core")
    if not chains:
        return Verdict("unavailable", "it gave no value")
    return verdict or Verdict("right", f"on {chains} chains")


def _judge_count(claim: Claimed, readings: Sequence[Reading], ports: Ports) -> Verdict:
    counted = [(each.known, count) for each in readings if (count := each.total(claim.counter)) is not None]
    if not counted:
        return Verdict("unavailable", "it gave no value")
    if broken := [each for each in readings if each.breaks(claim, ports)]:
        known, count = broken[0].known, broken[0].total(claim.counter)
        more = f", and was wrong for {len(broken) - 1} more" if len(broken) > 1 else ""
        return Verdict(
            "wrong",
            f"it read {count:.2f} for `{known.name}`, where {claim.span(known, ports)} is right{more}",
        )
    causes = [(known, count) for known, count in counted if known.misses == claim.role]
    # No architecture promises a miss, so a counter that shows none is only in doubt.
    for known, count in causes:
        if count < known.least_misses:
            detail = (
                f"it read {count:.3f} for `{known.name}`, which should cause {known.least_misses} or more"
            )
            return Verdict("unconfirmed", detail)
    if causes or any(count > STRAY * len(known.steps) for known, count in counted if not known.misses):
        return Verdict("right", f"on {len(counted)} snippets")
    return Verdict("unconfirmed", "it stayed at zero where it should, and no snippet is known to raise it")
