"""How many of an instruction's uops can run only on one set of ports.

Among enough blockers to keep those ports full, a uop that has another port moves there. The rest stay,
and show in the ports' counters, or as the time that they add.
"""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from pyexegesis.generate.mixes import Mixer, Strand, interleaved
from pyexegesis.measure.uops.gauge import BODY, Gauge

# A blocker that reads its own result needs several registers to keep its ports full.
BLOCKER_COPIES = 8
# The error of a reading grows with the number of blockers.
_FEW_BLOCKERS = 12
_MOST_BLOCKERS = 72
_MOST_BLOCKERS_COUNTED = 240
_FULL_RATE = 0.94
_SETTLED_RATE = 0.995
_MOST_RATE_RUNS = 12
_MOST_READINGS = 5
# In uops. A scheduler that picks ports early sends a few uops to a full one, so errors lean upwards.
_BELOW, _ABOVE = 0.2, 0.3
_ROUNDING_UP = 0.3


class Blocker(NamedTuple):
    """An instruction of one uop that can keep one set of ports busy."""

    opcode: str
    size: int  # the ports in its set
    dispatch_rate: float  # instructions a cycle that the front end delivers among its copies
    accesses_memory: bool
    stays_in_vectors: bool
    members: tuple[str, ...] = ()  # the candidates that use the same set, itself first
    inside: tuple[str, ...] = ()  # the blockers of the larger sets that contain it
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
    least_cycles: float  # with registers enough for all the copies that can overlap


class Confined(NamedTuple):
    uops: int
    is_clear: bool  # separate mixes gave this whole number; if not, it is what the least reading suggests


class Blocking:
    def __init__(self, gauge: Gauge, mixer: Mixer) -> None:
        self._gauge = gauge
        self._mixer = mixer
        self._rates: dict[tuple[str, int], list[float]] = {}

    def confined(self, subject: Strand, pace: Pace, blocker: Blocker) -> Confined | None:
        """None if the experiment cannot be made."""
        # With more of its uops on these ports, it could not run as fast as it does.
        most = int(pace.least_cycles * blocker.size + _ROUNDING_UP)
        if not most:
            return Confined(0, True)
        disturbances = self._gauge.disturbances
        confined = self._settle(subject, pace, blocker, most)
        if self._gauge.disturbances != disturbances:
            self._rates.clear()
        return confined

    def _settle(self, subject: Strand, pace: Pace, blocker: Blocker, most: int) -> Confined | None:
        readings: list[float] = []
        for reading in self._readings(subject, pace, blocker):
            readings.append(reading)
            uops = max(0, min(int(min(readings) + _ROUNDING_UP), most))
            # Nothing hides a uop that is there, so one short mix is enough to show that there is none.
            needed = 1 if not uops and _blockers_needed(pace, blocker) <= _FEW_BLOCKERS else 2
            if sum(-_BELOW < each - uops < _ABOVE for each in readings) >= needed:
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
                counted = self._gauge.count(mix, blocker.counters)
                busy = sum(counted.of(counter) for counter in blocker.counters)
            else:
                busy = self._gauge.cycles(mix) * rate
            yield busy / len(subject.units) - blockers

    def _rate(self, blocker: Blocker, copies: Strand) -> float:
        """With a third of its copies in hand, as anything delays chains that only just fill the ports.

        A rate that noise has lowered would hide uops, so it is the best of several.
        """
        lines = tuple(copies.lines(ceil(len(copies.units) * 2 / 3)))
        rates = self._rates.setdefault((blocker.opcode, len(copies.units)), [])
        while len(rates) < _MOST_RATE_RUNS and max(rates, default=0) < _SETTLED_RATE * blocker.size:
            cycles = self._gauge.cycles(copies.snippet._replace(lines=lines), BODY + len(rates) * len(lines))
            rates.append(min(len(lines) / cycles, blocker.size))
        return max(rates)


def _blockers_needed(pace: Pace, blocker: Blocker) -> int:
    """For their ports to be the bottleneck, and neither dispatch nor anything in the subject."""
    size = blocker.size
    spare_slots = max(blocker.dispatch_rate - size, 1)
    return ceil(max(3 * size, 2 * pace.cycles * size, size + 2 * pace.slots * size / spare_slots))
