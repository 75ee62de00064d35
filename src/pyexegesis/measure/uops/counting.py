"""A uop count from timing alone, which is exact only where separate experiments agree."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from math import ceil
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer, Stream
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.uops.occupancy import Occupancy, ReorderBuffer
from pyexegesis.measure.uops.padding import PaddedReading, Padding

PADDING, REORDER_BUFFER = "padding", "reorder buffer"
BOTH = (REORDER_BUFFER, PADDING)
# An instruction with more comes from microcode, round which dispatch slots go to waste.
MOST_DECODED_UOPS = 4
_NEAR = 0.3  # to a whole count, which leaves a gap between counts where a reading means neither
_MOST_PADDINGS = 10  # more than a dispatch group has places
_CONSENSUS_PLACES = 3  # in a dispatch group: a stall can waste the same slots at two
# In cycles. A slower instruction needs so many fillers that their timing error is a whole uop.
_SLOWEST_FOR_PADDING_ALONE = 8
# So many slots over the buffer's count, twice, are the waste round microcode, which no padding removes.
_WASTED_SLOTS = 4
_TRIES = 3  # one may be disturbed, and the next may find the calibrations stale
# On some cores one of the methods never works, and it is then checked only now and then.
_MOST_FAILED_CHECKS, _CHECKS_IN_PAUSE = 4, 1000
_OTHER_SHARES = (0.7, 0.85, 0.55)  # of the most copies: a true count is the same with any number of them
_SCATTER = 0.1  # of a count: readings that are further apart are not of one number


class Count(NamedTuple):
    uops: float
    uncertainty: float
    readings: Sequence[float]
    methods: Sequence[str]
    bounded: str | None = None  # why it is only an upper bound
    unstable: str | None = None
    wasted: float = 0.0  # dispatch slots that it takes besides its uops

    @property
    def is_only_a_ceiling(self) -> bool:
        """It is all the dispatch slots that go by, which may be many times the uops."""
        return bool(self.bounded) and REORDER_BUFFER not in self.methods


class TimedCounter:
    def __init__(self, sampler: Sampler, mixer: Mixer, plain: Stream) -> None:
        self._sampler = sampler
        self._mixer = mixer
        self._plain = plain
        self._failed_checks = 0
        self.calibrate()

    def calibrate(self) -> None:
        """Forget what was measured of this core. It is measured again on demand."""
        self.padding = Padding(self._sampler, self._mixer, self._plain)
        self._buffer = ReorderBuffer(self._sampler, self._mixer, self._plain)

    def count(self, subject: Stream, cycles: float) -> Count:
        """For a subject whose unit takes `cycles` on its own."""
        disturbances = self._sampler.disturbances
        for tries in range(_TRIES):
            count = self._count(subject, cycles, may_guess=not tries)
            # A conflict between the methods, or between readings, must repeat to be believed.
            is_conflict = count.methods == BOTH or count.unstable
            if _is_confirmed(count) or not (self._recalibrated() or is_conflict):
                break
        # The calibrations are made on demand, so any of them may be from the disturbed time.
        if self._sampler.disturbances != disturbances:
            self.calibrate()
        return count

    def _recalibrated(self) -> bool:
        """Start afresh if a plain instruction no longer has one uop by both methods.

        A sibling thread that wakes takes half of the buffer, even if it dispatches next to nothing.
        """
        if self._failed_checks >= _MOST_FAILED_CHECKS:
            self._failed_checks = (self._failed_checks + 1) % _CHECKS_IN_PAUSE
            return False
        check = self._count(self._plain, 1 / len(self._plain.units))
        if _is_confirmed(check) and check.uops == 1:
            self._failed_checks = 0
            return False
        self._failed_checks += 1
        self.calibrate()
        return True

    def _count(self, subject: Stream, cycles: float, may_guess: bool = False) -> Count:
        guess = self._buffer.guess(subject, cycles) if may_guess else None
        readings = self._padded(subject, cycles, guess) if guess else []
        first = guess if guess and _bears_out(readings, guess) else self._buffer.occupancy(subject, cycles)
        uops = round(first.uops) if first else len(subject.units[0])
        if not guess or guess != first:
            readings = self._padded(subject, cycles, first)
        if first and _bears_out(readings, first):
            return Count(uops, abs(first.uops - uops), [first.uops, readings[-1].uops], BOTH)
        padded, values = self._consensus(readings), [reading.uops for reading in readings]
        if first is None:
            return self._by_padding_alone(padded, values, cycles)
        if padded == uops:
            return Count(uops, 0, values, [PADDING])
        # Some cores put two uops in one entry, and on others another queue may fill before the buffer.
        if padded and (padded < uops or uops < padded <= min(2 * uops, MOST_DECODED_UOPS)):
            why = f"it takes {padded} dispatch slots, but the reorder buffer counts {uops}"
            return Count(padded, 0, [first.uops, *values], BOTH, why)
        if (count := self._by_buffer_alone(subject, cycles, first)) is None:
            return self._by_padding_alone(padded, values, cycles)
        slots = min(values) if values else self.padding.slots(subject, cycles)
        return count._replace(wasted=max(slots - uops, 0))

    def _padded(self, subject: Stream, cycles: float, first: Occupancy | None) -> list[PaddedReading]:
        """Readings, until one bears the buffer's out or it is plain that none will."""
        uops = round(first.uops) if first else len(subject.units[0])
        readings: list[PaddedReading] = []
        for reading in islice(self.padding.readings(subject, cycles, uops), _MOST_PADDINGS):
            readings.append(reading)
            is_wasteful = len(readings) > 1 and min(readings).uops > max(uops + _WASTED_SLOTS, 2 * uops)
            if first and (is_wasteful or _bears_out(readings, first)):
                break
        return readings

    def _by_buffer_alone(self, subject: Stream, cycles: float, first: Occupancy) -> Count | None:
        found = {first.copies: first}
        for share in _OTHER_SHARES:
            if other := self._buffer.occupancy(subject, cycles, share):
                found.setdefault(other.copies, other)
            values = [each.uops for each in found.values()]
            uops = round(max(values))
            agreeing = sum(_is_whole(each) and round(each.uops) == uops for each in found.values())
            if any(_is_saturated(first, each) for each in found.values()):
                return None
            is_contradicted = _is_whole(first) and first.uncertainty <= _NEAR and round(first.uops) != uops
            if agreeing > 1 and not is_contradicted:
                return Count(uops, min(abs(value - uops) for value in values), values, [REORDER_BUFFER])
        # The bound is the highest reading, so it is the next highest that must bear it out.
        spread = max(values) - min(sorted(values)[-2:])
        why = "it is too slow or too irregular for a second experiment to confirm the count"
        count = Count(uops, max(first.uncertainty, spread / 2), values, [REORDER_BUFFER], why)
        if spread > max(2 * max(each.uncertainty for each in found.values()), _SCATTER * max(values), 1):
            return count._replace(unstable=f"a copy took from {min(values):.1f} to {max(values):.1f} entries")
        return count

    def _consensus(self, readings: Sequence[PaddedReading]) -> int | None:
        """What most paddings read, if they end at several places in a dispatch group."""
        for uops, times in Counter(map(_whole_reading, readings)).most_common(1):
            group = round(self.padding.width)
            places = {each.fillers % group for each in readings if _whole_reading(each) == uops}
            if 2 * times > len(readings) and len(places) >= min(_CONSENSUS_PLACES, group):
                return uops
        return None

    def _by_padding_alone(self, consensus: int | None, values: Sequence[float], cycles: float) -> Count:
        # The least reading may be a fluke of the timer.
        least = sorted(values)[:2]
        if cycles <= _SLOWEST_FOR_PADDING_ALONE:
            if len(least) > 1 and all(abs(value - 1) < _NEAR for value in least):
                return Count(1, 0, values, [PADDING])
            # A front end that stalls for a cycle wastes the same slots at every padding.
            if consensus and consensus <= min(self.padding.width, MOST_DECODED_UOPS):
                return Count(consensus, 0, values, [PADDING])
        slots = ceil(cycles * self.padding.width - _NEAR)
        why = "the reorder buffer cannot count it, and the dispatch slots that it wastes are included"
        uops = max(1, min(round(least[-1]), slots) if least else slots)
        return Count(uops, 0, values or [slots], [PADDING], why)


def _bears_out(readings: Sequence[PaddedReading], first: Occupancy) -> bool:
    return bool(readings) and _is_whole(first) and _whole_reading(readings[-1]) == round(first.uops)


def _is_confirmed(count: Count) -> bool:
    return count.methods == BOTH and not count.bounded


def _is_whole(occupancy: Occupancy) -> bool:
    return occupancy.uncertainty <= 0.5 and abs(occupancy.uops - round(occupancy.uops)) <= _NEAR


def _is_saturated(many: Occupancy, few: Occupancy) -> bool:
    """Past a few copies of a locked instruction, more take no entries, so the edge counts nothing."""
    more, entries = many.copies - few.copies, many.uops * many.copies - few.uops * few.copies
    return more > 1 and entries < more * few.uops / 2


def _whole_reading(reading: PaddedReading) -> int | None:
    is_whole = reading.uncertainty < _NEAR and abs(reading.uops - round(reading.uops)) < _NEAR
    return round(reading.uops) if is_whole and round(reading.uops) > 0 else None
