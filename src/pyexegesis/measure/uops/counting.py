"""A uop count from timing alone, which is exact only where separate experiments agree."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from math import ceil
from typing import NamedTuple

from pyexegesis.generate.mixes import Mixer, Strand
from pyexegesis.measure.uops.gauge import Gauge
from pyexegesis.measure.uops.occupancy import Occupancy, ReorderBuffer
from pyexegesis.measure.uops.padding import Padding, Reading

PADDING, REORDER_BUFFER, COUNTER = "padding", "reorder buffer", "counter"
_NEAR = 0.3
_MOST_PADDINGS = 10
# So many slots over the buffer's count, twice, are the waste round microcode, which no padding removes.
_WASTED_SLOTS = 4
_TRIES = 3


class Count(NamedTuple):
    uops: float
    uncertainty: float
    readings: Sequence[float]
    methods: Sequence[str]
    bounded: str | None = None  # why it is only an upper bound
    unstable: str | None = None


class TimedCounter:
    def __init__(self, gauge: Gauge, mixer: Mixer, plain: Strand) -> None:
        self._gauge = gauge
        self._tools = (gauge, mixer, plain)
        self._calibrate()

    def _calibrate(self) -> None:
        self.padding = Padding(*self._tools)
        self._buffer = ReorderBuffer(*self._tools)

    def count(self, subject: Strand, cycles: float) -> Count:
        """For a subject whose unit takes `cycles` on its own."""
        disturbances = self._gauge.disturbances
        for _ in range(_TRIES):
            count = self._count(subject, cycles)
            is_confirmed = len(count.methods) > 1 and not count.bounded
            if is_confirmed or not (self._buffer.has_moved() or count.unstable):
                break
        # The calibrations are made on demand, so any of them may be from the disturbed time.
        if self._gauge.disturbances != disturbances:
            self._calibrate()
        return count

    def _count(self, subject: Strand, cycles: float) -> Count:
        first = self._buffer.occupancy(subject, cycles)
        uops = round(first.uops) if first else len(subject.units[0])
        readings: list[Reading] = []
        for reading in islice(self.padding.readings(subject, cycles, uops), _MOST_PADDINGS):
            readings.append(reading)
            if first and _is_whole(first) and _whole_reading(reading) == uops:
                error = abs(first.uops - uops)
                return Count(uops, error, [first.uops, reading.uops], [REORDER_BUFFER, PADDING])
            if first and len(readings) > 1 and min(readings).uops > max(uops + _WASTED_SLOTS, 2 * uops):
                break
        padded, values = self._consensus(readings), [reading.uops for reading in readings]
        if first is None:
            return self._by_padding_alone(padded, values, cycles)
        # Some cores put two uops in one entry, and on others another queue may fill before the buffer.
        if padded and padded != uops and padded <= 2 * uops:
            why = f"it takes {padded} dispatch slots, but {uops} entries in the reorder buffer"
            return Count(padded, 0, values, [PADDING], why)
        return _by_buffer_alone(first, self._buffer.occupancy(subject, cycles, again=True))

    def _consensus(self, readings: Sequence[Reading]) -> int | None:
        """What most paddings read, if they end at three different places in a dispatch group."""
        for uops, times in Counter(map(_whole_reading, readings)).most_common(1):
            group = round(self.padding.width)
            places = {each.fillers % group for each in readings if _whole_reading(each) == uops}
            if 2 * times > len(readings) and len(places) >= min(3, group):
                return uops
        return None

    def _by_padding_alone(self, consensus: int | None, values: Sequence[float], cycles: float) -> Count:
        # The least reading may be a fluke of the timer.
        least = sorted(values)[:2]
        if least and abs(least[0] - 1) < _NEAR and abs(least[-1] - 1) < _NEAR and len(least) > 1:
            return Count(1, 0, values, [PADDING])
        # A front end that stalls for a fixed time wastes the same slots at every padding.
        if consensus and consensus < self.padding.width / 2 + 1:
            return Count(consensus, 0, values, [PADDING])
        slots = ceil(cycles * self.padding.width - _NEAR)
        why = "the reorder buffer shows no edge, and the dispatch slots that it wastes are included"
        uops = max(1, min(round(least[-1]), slots) if least else slots)
        return Count(uops, 0, values or [slots], [PADDING], why)


def _by_buffer_alone(first: Occupancy, second: Occupancy | None) -> Count:
    uops, values = round(first.uops), [each.uops for each in (first, second) if each]
    if second and _is_whole(first) and _is_whole(second) and round(second.uops) == uops:
        return Count(uops, abs(first.uops - uops), values, [REORDER_BUFFER])
    spread = max(values) - min(values)
    count = Count(round(max(values)), max(first.uncertainty, spread / 2), values, [REORDER_BUFFER])
    if second and spread > max(first.uncertainty + second.uncertainty, 0.1 * uops, 2 * _NEAR):
        why = (
            f"{first.copies} copies took {first.uops:.1f} entries each, and {second.copies} {second.uops:.1f}"
        )
        count = count._replace(unstable=why)
    return count._replace(bounded="it is too slow or irregular for a second experiment to confirm the count")


def _is_whole(occupancy: Occupancy) -> bool:
    return occupancy.uncertainty <= 0.5 and abs(occupancy.uops - round(occupancy.uops)) <= _NEAR


def _whole_reading(reading: Reading) -> int | None:
    is_whole = reading.uncertainty < _NEAR and abs(reading.uops - round(reading.uops)) < _NEAR
    return round(reading.uops) if is_whole and reading.uops > 0.5 else None
