"""How many of an instruction's uops can run only on one set of ports.

Among enough blockers to keep those ports full, a uop that has another port moves there. The rest stay,
and show in the ports' counters, or as the time that they add.
"""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from pyexegesis.generate.mixes import Mixer, Strand, interleaved
from pyexegesis.measure.uops.gauge import Gauge

# A blocker that reads its own result needs several registers to keep its ports full.
BLOCKER_COPIES = 8
# The error of a reading grows with the number of blockers.
_MOST_BLOCKERS = 72
_MOST_BLOCKERS_COUNTED = 240
_FULL_RATE = 0.94
_MOST_READINGS = 5
# In uops. A scheduler that picks ports early sends a few uops to a full one, so errors lean upwards.
_BELOW, _ABOVE = 0.2, 0.3
_ROUNDING_UP = 0.3


class Blocker(NamedTuple):
    """An instruction of one uop that can keep one set of ports busy."""

    opcode: str
    size: int  # the ports in its set
    dispatch_rate: float  # instructions a cycle that the front end delivers among its copies
    members: tuple[str, ...] = ()  # the candidates that use the same set, itself first
    inside: tuple[str, ...] = ()  # the blockers of the larger sets that it occupies
    counters: tuple[str, ...] = ()  # those that count exactly its set
    companions: tuple[str, ...] = ()  # those that count a second uop, such as a store's address

    @property
    def is_masked(self) -> bool:
        """Dispatch is no wider than the set, so time cannot tell a uop on these ports from any other."""
        return not self.counters and self.dispatch_rate < self.size + 0.5


class Pace(NamedTuple):
    """What one unit of a subject takes on its own."""

    cycles: float
    slots: float


class Confined(NamedTuple):
    uops: int
    is_clear: bool  # separate mixes gave this whole number; if not, it is what the least reading suggests


class Blocking:
    def __init__(self, gauge: Gauge, mixer: Mixer) -> None:
        self._gauge = gauge
        self._mixer = mixer
        self._rates: dict[tuple[str, int], float] = {}

    def confined(self, subject: Strand, pace: Pace, blocker: Blocker) -> Confined | None:
        """None if the experiment cannot be made."""
        # With more of its uops on these ports, it could not run as fast as it does.
        most = int(pace.cycles * blocker.size + _ROUNDING_UP)
        if not most:
            return Confined(0, True)
        readings: list[float] = []
        for reading in self._readings(subject, pace, blocker):
            readings.append(reading)
            uops = max(0, min(int(min(readings) + _ROUNDING_UP), most))
            # Nothing hides a uop that is there, so one mix is enough to show that there is none.
            if sum(-_BELOW < each - uops < _ABOVE for each in readings) > bool(uops):
                return Confined(uops, True)
        return Confined(uops, False) if readings else None

    def _readings(self, subject: Strand, pace: Pace, blocker: Blocker) -> Iterator[float]:
        opcode = self._mixer.generator.isa.opcode(blocker.opcode)
        if blocker.is_masked or (subject.snippet.keeps_flags and opcode.flags_written):
            return
        copies = self._mixer.copies(opcode, subject.taken, BLOCKER_COPIES)
        least = _blockers_needed(pace, blocker)
        if not copies or least > (_MOST_BLOCKERS_COUNTED if blocker.counters else _MOST_BLOCKERS):
            return
        rate = self._rate(blocker, copies)
        if rate < _FULL_RATE * blocker.size:
            return
        for number in range(_MOST_READINGS):
            blockers = least + number * (blocker.size + 1)
            mix = interleaved(subject, copies, blockers)
            if blocker.counters:
                busy = sum(map(self._gauge.count(mix, blocker.counters), blocker.counters))
            else:
                busy = self._gauge.cycles(mix) * rate
            yield busy / len(subject.units) - blockers

    def _rate(self, blocker: Blocker, copies: Strand) -> float:
        """With the registers that are left for it. Only the full rate is kept, as any other may be noise."""
        key = (blocker.opcode, len(copies.units))
        if key not in self._rates:
            rate = len(copies.units) / self._gauge.least_cycles(copies.snippet, 3)
            if rate < _FULL_RATE * blocker.size:
                return rate
            self._rates[key] = min(rate, blocker.size)
        return self._rates[key]


def _blockers_needed(pace: Pace, blocker: Blocker) -> int:
    """For their ports to be the bottleneck, and neither dispatch nor anything in the subject."""
    size = blocker.size
    spare_slots = max(blocker.dispatch_rate - size, 1)
    return ceil(max(3 * size, 2 * pace.cycles * size, size + 2 * pace.slots * size / spare_slots))
