"""Uops from the dispatch slots that an instruction takes among fillers.

With enough fillers after each copy, dispatch is the bottleneck, and the copy costs 1/width cycles a
uop. Slots that go to waste, as round microcode, count too, so a reading errs only upwards.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer, Stream, padded
from pyexegesis.measure.sampling import BODY, Sampler

FEW_COPIES = 6  # of a subject, so as to leave registers for fillers and blockers
_CALIBRATION_RUNS = 3  # bodies, of which one is enough to pack well
_SAME_RATE = 0.03  # far less than one slot of the widest core
_CALIBRATION_TOLERANCE = 0.3  # in slots: as near as a reading must be to count as whole
_LOOP_SHARE = 0.015  # of the fillers' slots, which the loop's branch may waste
_TRIAL_PADDINGS = range(8, 16)  # these end at every place of a dispatch group of up to eight
_ALIGNED_PADDINGS = 3  # tried first: one disturbed reading leaves two
# The ports must have this much time in hand, or they show through.
_HEADROOM = 1.25
# Of the cycles; it is multiplied by the number of fillers.
_RELATIVE_ERROR = 0.006
_MOST_FILLERS = 80  # with more, that error is half a uop
# An iteration with more would outgrow the smallest uop caches.
_MOST_FILLERS_FOR_ESTIMATE = 200


class PaddedReading(NamedTuple):
    uops: float
    uncertainty: float
    fillers: int


class _Filler(NamedTuple):
    kind: int  # its place among the target's
    rate: float  # a cycle


class Padding:
    def __init__(self, sampler: Sampler, mixer: Mixer, plain: Stream) -> None:
        self._sampler = sampler
        self._mixer = mixer
        self._plain = plain
        self._baselines: dict[tuple[int, int], float | None] = {}

    @property
    def width(self) -> float:
        """Uops dispatched in a cycle."""
        return float((self._fillers or self._all_fillers[-1:])[0].rate)

    @property
    def has_filler(self) -> bool:
        """Whether any kind fills dispatch and counts rightly. If none does, `width` is only a guess."""
        return bool(self._fillers)

    def readings(self, subject: Stream, cycles: float, expected: int) -> Iterator[PaddedReading]:
        """At one padding after another, for a subject whose unit takes `cycles` on its own.

        The first paddings make whole dispatch groups if it has the `expected` uops, so they waste least.
        """
        group = round(self.width)
        least = max(group + 1 - expected, group - 2, int(_HEADROOM * self.width * cycles) + 1 - expected)
        paddings = range(least, min(least + 4 * group, _MOST_FILLERS))
        aligned = [fillers for fillers in paddings if (fillers + expected) % group == 0]
        # The kinds take turns, as each leaves an instruction in other places in the uop cache.
        for fillers, filler in zip(
            dict.fromkeys([*aligned[:_ALIGNED_PADDINGS], *paddings]), cycle(self._usable(subject))
        ):
            if (baseline := self._baseline(filler, fillers)) is not None:
                slots = self._slots(subject, filler, fillers)
                yield PaddedReading(1 + slots - baseline, slots * _RELATIVE_ERROR, fillers)

    def slots(self, subject: Stream, cycles: float) -> float:
        """Roughly those that a unit takes. Failing fillers, all that go by in its `cycles`."""
        fillers, usable = int(_HEADROOM * self.width * cycles), self._usable(subject)
        if fillers > _MOST_FILLERS_FOR_ESTIMATE or not usable:
            return cycles * self.width
        return min(self._slots(subject, usable[0], fillers) - fillers, cycles * self.width)

    def _usable(self, subject: Stream) -> list[_Filler]:
        lines = self._mixer.fillers(subject.taken, subject.snippet.keeps_flags)
        return [filler for filler in self._fillers if lines[filler.kind]]

    def _slots(self, subject: Stream, filler: _Filler, fillers: int, runs: int = 1) -> float:
        """Those that go by in the time of one unit and the fillers after it."""
        line = self._mixer.fillers(subject.taken, subject.snippet.keeps_flags)[filler.kind]
        assert line
        least = len(subject.units) * (fillers + 1) / filler.rate
        cycles = self._sampler.least_cycles(padded(subject, line, fillers), runs, least)
        return cycles * filler.rate / len(subject.units)

    @cached_property
    def _all_fillers(self) -> list[_Filler]:
        """The fastest first."""
        fillers = []
        for kind, line in enumerate(self._mixer.fillers(self._plain.taken)):
            assert line
            alone = self._plain.snippet._replace(lines=(line,))
            # The loop's own branch takes one slot.
            rate = (1 + 1 / BODY) / self._sampler.least_cycles(alone, _CALIBRATION_RUNS)
            fillers.append(_Filler(kind, round(rate) if abs(round(rate) / rate - 1) < _SAME_RATE else rate))
        return sorted(fillers, key=lambda filler: -filler.rate)

    @cached_property
    def _fillers(self) -> list[_Filler]:
        """The fastest kinds that count known uops rightly. Slower ones are held back before dispatch."""
        good: list[_Filler] = []
        for filler in self._all_fillers:
            if good and filler.rate < good[0].rate * (1 - _SAME_RATE):
                break
            working = [each for each in _TRIAL_PADDINGS if self._baseline(filler, each) is not None]
            # Fillers that fuse in pairs can work at odd paddings or at even ones, but not at both.
            if len({fillers % 2 for fillers in working}) == 2 and self._fills_dispatch(filler, working[-1]):
                good.append(filler)
        return sorted(good)

    def _fills_dispatch(self, filler: _Filler, fillers: int) -> bool:
        """One that fills only the adders, as on some cores, counts additions rightly and misses the rest."""
        generator = self._mixer.generator
        other = self._mixer.copies(
            generator.isa.opcode(generator.target.uop_probes.elsewhere), frozenset(), FEW_COPIES
        )
        assert other
        return round(self._slots(other, filler, fillers, _CALIBRATION_RUNS)) > fillers

    def _baseline(self, filler: _Filler, fillers: int) -> float | None:
        """The slots that one uop takes with these fillers. None unless one uop and two read as such."""
        key = (filler.kind, fillers)
        if key not in self._baselines:
            doubled = self._mixer.stream(self._plain.snippet._replace(lines=tuple(self._plain.lines(2))))
            one = self._slots(self._plain, filler, fillers, _CALIBRATION_RUNS)
            two = self._slots(doubled, filler, fillers, _CALIBRATION_RUNS)
            error = max(abs(one - fillers - 1) - fillers * _LOOP_SHARE, abs(two - one - 1))
            is_linear = error < _CALIBRATION_TOLERANCE
            self._baselines[key] = one if is_linear else None
        return self._baselines[key]
