"""The uops and ports of an opcode or a snippet, by whatever the meter offers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from pyexegesis.assemble.snippet import Line, Snippet
from pyexegesis.generate.copies import Cut, has_own_chains
from pyexegesis.generate.draft import Plan
from pyexegesis.generate.generator import Built
from pyexegesis.generate.mixes import Mixer, Strand
from pyexegesis.isa import Opcode
from pyexegesis.measure.meter import UOPS, Failed
from pyexegesis.measure.outcome import Outcome, rounded
from pyexegesis.measure.sampling import SHARED_CORE, Estimate
from pyexegesis.measure.uops.blocking import Blocking, Pace
from pyexegesis.measure.uops.counting import Count, TimedCounter
from pyexegesis.measure.uops.gauge import Gauge, Unmeasurable
from pyexegesis.measure.uops.port_map import PortMaps
from pyexegesis.measure.uops.port_usage import Limits, PortUsage, less, port_usage, read_sets
from pyexegesis.results.measurement import Bound
from pyexegesis.targets.base import Unsupported, Usage

if TYPE_CHECKING:
    from pyexegesis.measure.session import Session

# Few enough to leave registers for the blockers.
_COPIES = 6
# A loop's branch or a stray interrupt leaves this much in a count.
_COUNTER_ERROR = 0.05
_WIDEST_COUNTER_SPREAD = 0.1
# Blockers follow a whole unit, so a longer one has drained from the scheduler before they come.
_MOST_LINES_AMONG_BLOCKERS = 16
# An instruction with more comes from microcode, which may access memory any number of times.
_MOST_DECODED_UOPS = 4
_CONTROL_FLOW = frozenset({"branch", "call", "return"})


class Finding(NamedTuple):
    """For one copy of an opcode, or one pass of a snippet."""

    estimate: Estimate
    bound: Bound
    ports: Mapping[str, float] | None
    notes: Sequence[str]
    details: Mapping[str, Any]


class _Subject(NamedTuple):
    strand: Strand
    measured: Sequence[Opcode]  # in a unit, without the helpers
    helpers: Strand | None = None  # those that can run alone, and so be subtracted
    escorts: int = 0  # the other helpers that are sure to run
    has_escort: bool = False
    fullest: Built | None = None  # with as many copies as there are registers for, where each is a chain


def open_experiment(session: "Session") -> "Uops":
    return Uops(session)


class Uops:
    def __init__(self, session: "Session") -> None:
        self._generator = generator = session.generator
        self.mixer = mixer = Mixer(generator)
        self.gauge = gauge = Gauge(session.sampler, generator.repeat(generator.target.nop))
        plain = mixer.copies(generator.target.one_cycle_chain.opcode, frozenset(), _COPIES)
        assert plain
        self.timed = TimedCounter(gauge, mixer, plain)
        self.port_maps = PortMaps(session, gauge, mixer, self.timed)
        self._blocking = Blocking(gauge, mixer)
        self._events = list(gauge.meter.events)

    def measure(self, opcode: Opcode, usages: Sequence[Usage]) -> Outcome | Unsupported | Failed:
        # Of the ways to run a store that bypasses the caches, the last waits least for memory.
        plan = self._generator.copies(usages[-1 if usages[0].leaves_core else 0], Cut.NEEDED, _COPIES)
        if isinstance(plan, Unsupported):
            return plan
        built = self._generator.build(plan, opcode)
        found = self._find(self._subject(built))
        if isinstance(found, Failed):
            return found
        return Outcome(built, found.estimate, found.bound, None, found.notes, found.ports, found.details)

    def measure_snippet(self, snippet: Snippet) -> Finding | Failed:
        opcodes = [line.instruction.opcode for line in snippet.lines if line.instruction]
        return self._find(_Subject(self.mixer.strand(snippet), opcodes))

    def _subject(self, built: Built) -> _Subject:
        plan = built.plan
        strand = self.mixer.strand(built.snippet, plan.copies)
        cutting = tuple(step for step in plan.steps if isinstance(step, Line))
        helpers = self.mixer.strand(built.snippet._replace(lines=cutting), plan.copies) if cutting else None
        opcode = built.instruction.opcode
        most = self._generator.copies(plan.usage, Cut.NEEDED) if has_own_chains(plan.usage) else None
        fullest = self._generator.build(most, opcode) if isinstance(most, Plan) else None
        subject = _Subject(strand, [opcode], helpers, fullest=fullest)
        escorts = len(strand.units[0]) - len(cutting) // plan.copies - 1
        if not escorts or plan.usage.escort_is_skipped:
            return subject
        is_straight = _CONTROL_FLOW.isdisjoint(opcode.traits)
        return subject._replace(escorts=escorts * is_straight, has_escort=True)

    def _find(self, subject: _Subject) -> Finding | Failed:
        disturbances = self.gauge.disturbances
        try:
            found = self._measure(subject)
        except Unmeasurable as error:
            return error.failure
        is_disturbed = self.gauge.disturbances != disturbances and UOPS not in self._events
        if unstable := self.gauge.doubt or (SHARED_CORE if is_disturbed else None):
            return found._replace(estimate=found.estimate._replace(unstable=unstable))
        return found

    def _measure(self, subject: _Subject) -> Finding:
        pace, count, counts, validation = self._totals(subject.strand)
        helper_pace = None
        if subject.helpers:
            helper_pace, share, shares, _ = self._totals(subject.helpers)
            counts = {name: max(value - shares[name], 0.0) for name, value in counts.items()}
            count = _without(
                count, share.uops if not share.bounded else len(subject.helpers.units[0]), share.bounded
            )
        if subject.has_escort:
            count = _without(count, subject.escorts, "includes the helpers that keep it valid")
        details: dict[str, Any] = {"uop_kind": self._kind, "uop_methods": list(count.methods)}
        notes = [count.bounded] if count.bounded else []
        usage = self._usage(subject, count, pace, helper_pace, notes)
        ports: Mapping[str, float] | None = None
        if usage:
            ports = usage.uops if usage.uops or not usage.untried else None
            details |= {"port_kind": "confined", "port_sets": usage.uops, "confined_uops": usage.confined}
        if counts:
            ports = {name: rounded(value) for name, value in counts.items()}
            details["port_kind"] = "counted"
            details["port_bound"] = "upper" if subject.helpers or subject.has_escort else "exact"
            if usage and usage.uops:
                notes.append(
                    "port sets: " + " + ".join(f"{uops}*{name}" for name, uops in usage.uops.items())
                )
        readings = list(count.readings)
        estimate = Estimate(count.uops, count.uncertainty, readings, count.unstable, validation)
        return Finding(estimate, "upper" if count.bounded else "exact", ports, notes, details)

    def _totals(self, strand: Strand) -> tuple[Pace, Count, dict[str, float], Mapping[str, float]]:
        """For a unit: its pace, its uops, what each issue counter saw, and the validation counters."""
        units = len(strand.units)
        cycles = self.gauge.cycles(strand.snippet) / units
        counted = self.gauge.count(strand.snippet, self._events) if self._events else None
        if counted and UOPS in self._events:
            count = _from_counter([sample / units for sample in counted.samples[UOPS]])
        else:
            count = self.timed.count(strand, cycles)
        counts = {name: counted(name) / units for name in self._events if counted and name != UOPS}
        return (
            Pace(cycles, count.uops + count.wasted, cycles),
            count,
            counts,
            counted.validation if counted else {},
        )

    def _usage(
        self, subject: _Subject, count: Count, pace: Pace, helper_pace: Pace | None, notes: list[str]
    ) -> PortUsage | None:
        strand = subject.strand
        if self.gauge.doubt:
            return None
        if subject.has_escort or len(strand.units[0]) > _MOST_LINES_AMONG_BLOCKERS:
            why = (
                "its helpers cannot run alone"
                if subject.has_escort
                else "it is too long to mix with blockers"
            )
            notes.append(f"no port sets: {why}")
            return None
        port_map = self.port_maps.for_width(strand.bits)
        disturbances = self.gauge.disturbances
        if fullest := subject.fullest:
            cycles = self.gauge.cycles(fullest.snippet) / fullest.plan.copies
            pace = pace._replace(least_cycles=min(cycles, pace.cycles))
        readings = read_sets(self._blocking, port_map, strand, pace)
        if subject.helpers and helper_pace:
            readings = less(readings, read_sets(self._blocking, port_map, subject.helpers, helper_pace))
        uops = round(count.uops)
        accesses = sum(len(each.traits & {"load", "store"}) for each in subject.measured)
        if uops > _MOST_DECODED_UOPS:
            accesses += uops
        needs_ports = not (accesses or count.bounded) and all(map(_computes, subject.measured))
        usage = port_usage(port_map, readings, Limits(uops, accesses, pace.least_cycles, needs_ports))
        if not any(readings.values()):
            notes.append("no port sets: it is too slow to show among blockers, or leaves them no registers")
            return None
        if usage.untried and not (needs_ports and sum(usage.uops.values()) >= uops):
            notes.append(f"uops confined to these sets would not show: {', '.join(usage.untried)}")
        if not port_map.is_confirmed or self.gauge.disturbances != disturbances:
            notes.append("the port sets are in doubt: the core was too noisy to confirm them")
            return usage._replace(confined={})
        if usage.unclear:
            notes.append(f"likely, but not confirmed: the uops on {', '.join(usage.unclear)}")
        return usage

    @cached_property
    def _kind(self) -> str:
        """Timing counts dispatch slots. A counter's kind shows in what it makes of a fused instruction."""
        if UOPS not in self._events:
            return "dispatched"
        fused = self.mixer.copies(
            self._generator.isa.opcode(self._generator.target.uop_probes.fused), frozenset(), _COPIES
        )
        assert fused
        return (
            "executed"
            if self.gauge.count(fused.snippet, [UOPS])(UOPS) > 1.5 * len(fused.units)
            else "dispatched"
        )


def _computes(opcode: Opcode) -> bool:
    """A move, or an instruction with no input or no result, may be finished when it is renamed."""
    kinds = {operand.is_def for operand in opcode.operands if operand.kind == "register"}
    has_result = True in kinds or bool(opcode.flags_written)
    return has_result and False in kinds and "move" not in opcode.traits


def _from_counter(samples: Sequence[float]) -> Count:
    # An interrupt only adds, so the upper half of the samples is left out.
    value = median(samples)
    spread = value - min(samples)
    if abs(value - round(value)) < _COUNTER_ERROR:
        value = round(value)
    count = Count(value, spread / 2, samples, ["counter"])
    if spread > _WIDEST_COUNTER_SPREAD * max(value, 1):
        return count._replace(unstable=f"the counter read from {min(samples):.2f} to {max(samples):.2f} uops")
    return count


def _without(count: Count, uops: float, bounded: str | None) -> Count:
    """Less its helpers' uops, which are only the least that they could be if that is `bounded`."""
    left = max(count.uops - uops, min(count.uops, 1))
    readings = [reading - uops for reading in count.readings]
    # No instruction has fewer than one.
    return count._replace(
        uops=left, readings=readings, bounded=count.bounded or (bounded if left > 1 else None)
    )
