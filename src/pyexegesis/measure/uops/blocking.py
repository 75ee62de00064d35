"""How many of an instruction's uops can run only on one set of ports.

Among enough blockers to keep those ports full, a uop that has another port moves there. The rest stay,
and show in the ports' counters, or as the time that they add.
"""

from bisect import insort
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice
from math import ceil
from statistics import median, median_low
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer, Stream, interleaved
from pyexegesis.core.ports import ports_of
from pyexegesis.measure.sampling import BODY, Sampler

# A blocker that reads its own result needs several registers to keep its ports full.
BLOCKER_COPIES = 8
# A timed reading strays by about a 250th of a uop for each blocker.
_QUARTILE_SHORTFALL = 0.67 / 250  # of normal errors, the quartile is 0.67 deviations below the middle
_FEW_BLOCKERS = 12  # among no more, that error is too small to hide a uop from a single reading
_BLOCKERS_FOR_ANOTHER_READING = 24  # each so many add a tenth of a uop to the error
# Among more than the first, the error fills the tolerance below, and among more than the second, exceeds it.
_MOST_BLOCKERS_FOR_CLEAR, _MOST_BLOCKERS = 64, 72
_MOST_BLOCKERS_FOR_BRIEF = 20
_MOST_BLOCKERS_COUNTED = 240  # a counter has no such error, but the mix must fit in the uop cache
# Among fewer, a scheduler that picks ports early may leave one idle beside each copy.
_WELL_PACKED_BLOCKERS = 30
_FEWEST_MIXES, _MOST_READINGS = 4, 16  # enough for a quartile, and for each mix to be read several times
FULL_RATE = 0.94  # of a set's size: a slower blocker has some other limit than its ports
_RATE_RUNS, _SAME_RATE = 12, 0.99  # the runs that pack best agree this well, and there are a few in a dozen
# In uops. A scheduler that picks ports early sends a few uops to a full one, so errors lean upwards.
_BELOW, _ABOVE = 0.2, 0.3
_BELOW_NONE = 0.5  # no count lies under 0, so only a slip of the timer need be ruled out there
_ROUNDING_UP = 0.3  # for the same reason, a fraction counts as a uop only from 0.7
# So many uops collide in ways that add fractions, and a few readings are then whole by chance.
_MANY_UOPS = 4
# The blockers run for at least so many cycles, and so many times as long as anything else in the mix takes.
_LEAST_BLOCKED_CYCLES, _MARGIN = 3, 2

_LEAST_WAIT = 0.25  # of the shorter of the two times: a fence lets many of the blockers through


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
    busy: tuple[str, ...] = ()  # all that see any of its uops
    is_scalar: bool = False  # it computes on general registers alone
    is_branch: bool = False
    is_store: bool = False
    holds_others: bool = False  # uops that have more ports stay among its copies, and so seem confined
    # Once the ports are numbered:
    name: str = ""  # of its set
    companion: str = ""  # the set that its companions count

    @property
    def ports(self) -> frozenset[str]:
        return ports_of(self.name)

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


class Trial:
    """The readings of one subject among one kind of blocker, taken as they are needed."""

    def __init__(
        self,
        readings: Iterator[float],
        blockers: int,
        most: int,
        brief: Iterator[float] | None = None,
        is_held: bool = False,
    ) -> None:
        """`brief` readings are quicker and coarser. They count only if they leave no doubt.

        `is_held` if the subject is one uop, whose rate is that of the `most` cycles on these ports.
        """
        self._first = list(islice(brief or readings, 1 if most else 0))
        self._readings, self._brief = readings, brief
        self._blockers = blockers  # that add to a reading's error
        self._most, self._is_held = most, is_held

    @property
    def looks_idle(self) -> bool:
        return all(reading + _ROUNDING_UP < 1 for reading in self._first)

    def settle(self, inside: int = 0) -> Confined | None:
        """Given the uops that a subset is known to confine. None if the experiment cannot be made."""
        if not self._most:
            return Confined(0, True)
        if self._brief and self._first and (plain := self._plainly(self._brief, inside)):
            return plain
        readings: list[float] = []
        for reading in chain(() if self._brief else self._first, self._readings):
            insort(readings, reading)
            # A mix that packs badly reads high, and a slip of the timer low: the lower quartile is neither.
            quartile = readings[(len(readings) - 1) // 4]
            lifted = quartile + self._blockers * _QUARTILE_SHORTFALL
            uops = max(0, min(int(lifted + _ROUNDING_UP), self._most))
            agreeing = sum(-_BELOW < each - uops < _ABOVE for each in readings)
            is_near = lifted > uops - _BELOW and quartile < uops + _ABOVE
            is_typical = uops < _MANY_UOPS or 2 * agreeing >= len(readings)
            is_clear = is_near and is_typical and agreeing >= self._needed(uops == inside)
            if is_clear and (uops <= max(inside, 1) or not self._may_pack_better(readings, uops)):
                break
        if not readings:
            return None
        return Confined(uops, is_clear and (not uops or self._blockers <= _MOST_BLOCKERS_FOR_CLEAR))

    def _plainly(self, more: Iterator[float], inside: int) -> Confined | None:
        """None unless the fewest readings that can do so all show what is plain.

        That is no uop, one, just those of a subset, or as many cycles of one as its own rate shows.
        """
        uops = round(self._first[0])
        if not (0 <= uops <= min(max(inside, 1), self._most) or (self._is_held and uops == self._most)):
            return None
        for reading in chain(self._first, islice(more, self._needed(uops == inside) - 1)):
            if not (uops - _BELOW if uops else -_BELOW_NONE) < reading < uops + _ABOVE:
                return None
        return Confined(uops, True)

    def _may_pack_better(self, readings: Sequence[float], uops: int) -> bool:
        """Several uops can cost a whole one more in every short mix, or in all but one mix."""
        is_short = self._blockers < _WELL_PACKED_BLOCKERS and 2 * len(readings) < _MOST_READINGS
        return is_short or readings[0] < uops - 1 + _ABOVE

    def _needed(self, is_known: bool) -> int:
        """Nothing hides a uop that is there, so it takes less to show that there are none but those known."""
        if is_known:
            return 1 if self._blockers <= _FEW_BLOCKERS else 2
        return 2 + self._blockers // _BLOCKERS_FOR_ANOTHER_READING


class Blocking:
    def __init__(self, sampler: Sampler, mixer: Mixer) -> None:
        self._sampler = sampler
        self._mixer = mixer
        self._rates: dict[tuple[str, int], float] = {}

    def trial(self, subject: Stream, pace: Pace, blocker: Blocker) -> Trial:
        # With more of its uops on these ports, it could not run as fast as it does.
        room = pace.least_cycles * blocker.size
        most = int(min(room + _ROUNDING_UP, room / FULL_RATE))
        least = _blockers_needed(pace, blocker)
        # A counter's error does not grow with the blockers, as a timer's does.
        blockers = min(least, _FEW_BLOCKERS + 1) if blocker.counters else least
        is_brief = least <= _MOST_BLOCKERS_FOR_BRIEF and not blocker.counters
        brief = self._readings(subject, least, blocker, is_brief=True) if is_brief else None
        is_held = round(pace.slots) == 1 and abs(room - most) < _BELOW
        return Trial(self._readings(subject, least, blocker), blockers, most, brief, is_held)

    def seems_confined(self, subject: Stream, pace: Pace, blocker: Blocker) -> bool:
        """Whether most mixes read a uop, whatever the subject's own rate rules out."""
        readings = self._readings(subject, _blockers_needed(pace, blocker), blocker)
        return median_low([*islice(readings, _MOST_READINGS // 2)] or [0]) + _ROUNDING_UP >= 1

    def is_held_up(self, subject: Stream, pace: Pace, blocker: Blocker) -> bool:
        """Whether the blockers wait while the subject runs, so that their times add."""
        opcode = self._mixer.generator.isa.opcode(blocker.opcode)
        if not (copies := self._mixer.copies(opcode, subject.taken, BLOCKER_COPIES)):
            return False
        blockers = min(round(_MARGIN * pace.cycles * blocker.size), _MOST_BLOCKERS)
        cycles = self._sampler.cycles(interleaved(subject, copies, blockers)).value / len(subject.units)
        shorter, longer = sorted([pace.cycles, blockers / blocker.size])
        return cycles - longer > _LEAST_WAIT * shorter

    def _readings(
        self, subject: Stream, least: int, blocker: Blocker, is_brief: bool = False
    ) -> Iterator[float]:
        opcode = self._mixer.generator.isa.opcode(blocker.opcode)
        if blocker.is_masked or (subject.snippet.keeps_flags and opcode.flags_written):
            return
        copies = self._mixer.copies(opcode, subject.taken, BLOCKER_COPIES)
        if not copies or least > (_MOST_BLOCKERS_COUNTED if blocker.counters else _MOST_BLOCKERS):
            return
        rate = self._rate(blocker, copies)
        if rate < FULL_RATE * blocker.size:
            return
        # Each mix ends on another of the set's ports. Longer ones pack better, but are timed less exactly.
        step = blocker.size + 1
        mixes = range(least, max(least + _FEWEST_MIXES * step, _WELL_PACKED_BLOCKERS), step)

        def read(blockers: int) -> float:
            mix, expected = interleaved(subject, copies, blockers), len(subject.units) * blockers / rate
            if blocker.counters:
                counted = self._sampler.count(mix, blocker.counters)
                busy = sum(counted.median(counter) for counter in blocker.counters)
            elif is_brief:
                busy = self._sampler.brief_cycles(mix, BODY, expected, blockers) * rate
            else:
                busy = self._sampler.cycles(mix, expected=expected).value * rate
            return busy / len(subject.units) - blockers

        first = {}
        for blockers in mixes:
            first[blockers] = read(blockers)
            yield first[blockers]
        best = sorted(first, key=first.__getitem__)[:2]
        yield from map(read, islice(cycle(best), max(_MOST_READINGS - len(mixes), 0)))

    def _rate(self, blocker: Blocker, copies: Stream) -> float:
        """Blockers a cycle: the median of the best runs, as each blocker in a mix multiplies its error.

        Only two thirds of the copies run. In a mix, anything delays chains that only just fill the ports.
        """
        key = blocker.opcode, len(copies.units)
        if key in self._rates:
            return self._rates[key]
        lines = tuple(copies.lines(ceil(len(copies.units) * 2 / 3)))
        snippet, disturbances = copies.snippet._replace(lines=lines), self._sampler.disturbances
        rates = [
            len(lines) / self._sampler.cycles(snippet, BODY + n * len(lines)).value for n in range(_RATE_RUNS)
        ]
        best = min(max(rates), blocker.size)
        rate = min(median(each for each in rates if each > _SAME_RATE * best), blocker.size)
        if self._sampler.disturbances == disturbances:
            self._rates[key] = rate
        return rate


def _blockers_needed(pace: Pace, blocker: Blocker) -> int:
    """For their ports to be the bottleneck, and neither dispatch nor anything in the subject."""
    spare_slots = max(blocker.dispatch_rate - blocker.size, 1)
    # Paces are mostly whole numbers and halves, so rounding up would leave the choice to noise.
    cycles = max(_LEAST_BLOCKED_CYCLES, _MARGIN * pace.cycles, 1 + _MARGIN * pace.slots / spare_slots)
    return round(cycles * blocker.size)
