"""What a subject costs on its own: its cycles, its uops, and what each issue counter sees."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Stream
from pyexegesis.measure.meter import UOPS
from pyexegesis.measure.sampling import BODY, Sampler
from pyexegesis.measure.uops.blocking import Pace
from pyexegesis.measure.uops.counting import Count, TimedCounter
from pyexegesis.measure.uops.subject import Subject

# Beside an iteration this long the loop is nothing, and a body of many would only cost time.
_SLOW_ITERATION_CYCLES = 100
# What the loop or a stray interrupt leaves in a count.
_COUNTER_ERROR = 0.05
_WIDEST_COUNTER_SPREAD = 0.1  # of a count; a wider one is no interrupt, but uops that vary


class Totals(NamedTuple):
    """For one unit. The pace is that of the whole unit, and all else is without its helpers."""

    pace: Pace
    uop_count: Count
    issued: Mapping[str, float]
    validation: Mapping[str, float]
    helpers_pace: Pace | None = None


def measure_totals(sampler: Sampler, timed: TimedCounter, subject: Subject) -> Totals:
    totals = _of_stream(sampler, timed, subject.stream)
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


def _of_stream(sampler: Sampler, timed: TimedCounter, stream: Stream) -> Totals:
    units, events = len(stream.units), sampler.meter.events
    body = len(stream.snippet.lines)
    cycles = sampler.cycles(stream.snippet, body).value / units
    if cycles * units < _SLOW_ITERATION_CYCLES:
        body = BODY
        cycles = sampler.cycles(stream.snippet, body).value / units
    counted = sampler.count(stream.snippet, events, body) if events else None
    if counted and UOPS in events:
        count = _from_counter([sample / units for sample in counted.events[UOPS]])
    else:
        count = timed.count(stream, cycles)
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
