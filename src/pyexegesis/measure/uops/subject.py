"""The code whose uops are wanted, and what it costs on its own: cycles, uops and issued uops."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, Unsupported, Usage
from pyexegesis.code.generate.copies import Cut, has_own_chains
from pyexegesis.code.generate.generator import Built, Generator
from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.isa import Line, Opcode
from pyexegesis.measure.meter import UOPS
from pyexegesis.measure.sampling import BODY, Sampler
from pyexegesis.measure.uops.blocking import Pace
from pyexegesis.measure.uops.counting import Count, TimedCounter

_CONTROL_FLOW = frozenset({"branch", "call", "return"})
# Beside an iteration this long the loop is nothing, and a body of many would only cost time.
_SLOW_ITERATION_CYCLES = 100
# What the loop or a stray interrupt leaves in a count.
_COUNTER_ERROR = 0.05
_WIDEST_COUNTER_SPREAD = 0.1  # of a count; a wider one is no interrupt, but uops that vary


class Subject(NamedTuple):
    stream: Stream
    opcodes: Sequence[Opcode]  # in a unit, without the helpers
    helpers: Stream | None = None  # those that can run alone, and so be subtracted
    doubled: Stream | None = None  # with twice those helpers
    wrappers: int | None = None  # of the helpers that cannot, how many are sure to run
    stays_in_vectors: bool = False
    is_scalar: bool = False
    fullest: Built | None = None  # where each copy is a chain: as many as there are registers for

    @property
    def has_side_effects(self) -> bool:
        return any("side_effects" in opcode.traits for opcode in self.opcodes)

    @property
    def branches(self) -> bool:
        return any(opcode.traits & _CONTROL_FLOW for opcode in self.opcodes)


def opcode_subject(generator: Generator, mixer: Mixer, built: Built) -> Subject:
    plan, opcode = built.plan, built.opcode
    cutting = tuple(step for step in plan.steps if isinstance(step, Line))
    most = generator.copies(plan.usage, Cut.NEEDED) if has_own_chains(plan.usage) else None
    try:
        twice = generator.copies(plan.usage, Cut.NEEDED, plan.copies, 2) if cutting else None
    except Unsupported:
        twice = None
    subject = Subject(
        mixer.stream(built.snippet, plan.copies),
        [opcode],
        mixer.stream(built.snippet._replace(lines=cutting), plan.copies) if cutting else None,
        mixer.stream(generator.build(twice, opcode).snippet, twice.copies) if twice else None,
        stays_in_vectors=stays_in_vectors(plan.usage),
        is_scalar=is_scalar(plan.usage),
        fullest=generator.build(most, opcode) if most else None,
    )
    wrappers = (len(built.snippet.lines) - len(cutting)) // plan.copies - 1
    if not wrappers or plan.usage.wrapper_is_skipped:
        return subject
    return subject._replace(wrappers=0 if subject.branches else wrappers)


def stays_in_vectors(usage: Usage) -> bool:
    """Whether no result goes to a general register, the flags or memory."""
    return not any(slot.destination and slot.file in (GENERAL, FLAGS, MEMORY) for slot in usage.slots)


def is_scalar(usage: Usage) -> bool:
    return all(slot.file in (GENERAL, FLAGS, MEMORY) for slot in usage.slots)


class Totals(NamedTuple):
    """For one unit. The pace is that of the whole unit, and all else is without its helpers."""

    pace: Pace
    uop_count: Count
    issued: Mapping[str, float]
    validation: Mapping[str, float]
    helpers_pace: Pace | None = None


def measure_totals(sampler: Sampler, timed: TimedCounter, subject: Subject, known_uops: int = 0) -> Totals:
    """`known_uops`, unless 0, is a count of the whole unit that need not be timed again."""
    totals = _of_stream(sampler, timed, subject.stream, known_uops)
    if subject.helpers:
        share = _of_stream(sampler, timed, subject.helpers)
        uops = len(subject.helpers.units[0]) if share.uop_count.bounded else share.uop_count.uops
        totals = totals._replace(
            uop_count=_without(totals.uop_count, uops, share.uop_count.bounded),
            helpers_pace=share.pace,
        )
    # Beside the subject, helpers take the ports that it leaves free, so their share is what more of them add.
    if subject.doubled and totals.issued:
        more, units = sampler.count(subject.doubled.snippet, list(totals.issued)), len(subject.doubled.units)
        issued = {
            name: max(2 * value - more.median(name) / units, 0.0) for name, value in totals.issued.items()
        }
        totals = totals._replace(issued=issued)
    if subject.wrappers is not None:
        why = "it may include uops of the helpers that keep it valid"
        totals = totals._replace(uop_count=_without(totals.uop_count, subject.wrappers, why))
    return totals


def _of_stream(sampler: Sampler, timed: TimedCounter, stream: Stream, known_uops: int = 0) -> Totals:
    units, events = len(stream.units), sampler.meter.events
    body = len(stream.snippet.lines)
    alone = sampler.rough_cycles(stream.snippet, body) or sampler.cycles(stream.snippet, body).value
    if alone < _SLOW_ITERATION_CYCLES:
        body = BODY
    cycles = sampler.cycles(stream.snippet, body, expected=alone).value / units
    counted = sampler.count(stream.snippet, events, body) if events else None
    if counted and UOPS in events:
        count = _from_counter([sample / units for sample in counted.events[UOPS]])
    else:
        count = Count(known_uops, 0, (), ()) if known_uops else timed.count(stream, cycles)
    issued = {name: counted.median(name) / units for name in events if counted and name != UOPS}
    pace = Pace(cycles, count.uops + count.wasted, cycles)
    return Totals(pace, count, issued, counted.validation if counted else {})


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
    """Less the helpers' uops. If they are `bounded`, those are only the least that they could have."""
    left = max(count.uops - uops, min(count.uops, 1))
    readings = [reading - uops for reading in count.readings]
    # No instruction has fewer than one.
    bounded = count.bounded or (bounded if left > 1 else None)
    return count._replace(uops=left, readings=readings, bounded=bounded)
