"""A host's sets of ports, surveyed on first use and then kept."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer
from pyexegesis.core.ports import PortSet, survey_text
from pyexegesis.isa import Opcode
from pyexegesis.measure.session import Session
from pyexegesis.measure.uops.cache import SurveyCache
from pyexegesis.measure.uops.counting import TimedCounter
from pyexegesis.measure.uops.survey import Survey, Surveyor

_MOST_SURVEYS = 6  # a host on which no two of these agree is too noisy for now
_BOOT_FILES = ("/proc/sys/kernel/random/boot_id", "/sys/devices/system/cpu/cpu0/microcode/version")
# After an unconfirmed survey, the next is tried at once, and then ever less often: some hosts never settle.
_BACKOFF, _MOST_RECORDS_BETWEEN_TRIES = 4, 500


class PortMap(NamedTuple):
    survey: Survey
    text: str  # the sets that have no counters, as a record keeps them
    is_confirmed: bool  # two undisturbed surveys found the same
    is_disturbed: bool


class PortMaps:
    def __init__(self, session: Session, mixer: Mixer, counter: TimedCounter) -> None:
        self._detected = session.detected
        self._sampler = sampler = session.sampler
        self._mixer = mixer
        self._counter = counter
        self._maps: dict[tuple[str, ...], PortMap] = {}
        self._uses_left = self._next_pause = 1
        self._host = mixer.generator.processor
        self._units = {
            name: {f"p{port}": 1 for port in claim.ports}
            for name, claim in sampler.meter.claims.items()
            if claim.ports
        }

    def for_width(self, bits: int) -> PortMap:
        """For code whose widest register has so many bits."""
        names = tuple(self._mixer.generator.target.uop_probes.blockers(bits))
        known = self._maps.get(names)
        if known and not known.is_confirmed:
            self._uses_left -= 1
            if not self._uses_left:
                known, self._uses_left = None, self._next_pause
                self._next_pause = min(self._next_pause * _BACKOFF, _MOST_RECORDS_BETWEEN_TRIES)
        if known is None:
            opcodes = map(self._mixer.generator.isa.opcode, names)
            candidates = [opcode for opcode in opcodes if not self._host.missing(opcode)]
            disturbances = self._sampler.disturbances
            survey, is_confirmed = self._survey(candidates)
            is_disturbed = self._sampler.disturbances != disturbances
            known = PortMap(survey, survey_text(_timed_sets(survey)), is_confirmed, is_disturbed)
            self._maps[names] = known
        return known

    def _survey(self, candidates: Sequence[Opcode]) -> tuple[Survey, bool]:
        cache = self._cache(candidates)
        if kept := cache.load():
            return kept, True
        outlines = []
        with _without_time_limit():
            for _ in range(_MOST_SURVEYS):
                # A survey confirms another only if it shares no calibration with it.
                self._counter.calibrate()
                disturbances = self._sampler.disturbances
                survey = Surveyor(self._sampler, self._mixer, self._counter, self._units).survey(candidates)
                if self._sampler.disturbances != disturbances:
                    break
                if survey.outline in outlines:
                    cache.save(survey)
                    return survey, True
                outlines.append(survey.outline)
        return survey, False

    def _cache(self, candidates: Sequence[Opcode]) -> SurveyCache:
        found = self._detected
        return SurveyCache(
            {
                "host": f"{found.label}, {found.signature}, {found.brand}",
                "meter": " ".join([self._sampler.meter.source, *self._units]),
                "candidates": " ".join(opcode.name for opcode in candidates),
            },
            _boot(),
        )


def _boot() -> str:
    """Microcode and firmware settings can change a core's ports. A guest sees neither, hence the day."""
    words = [time.strftime("%Y-%m-%d", time.gmtime())]
    for path in _BOOT_FILES:
        with suppress(OSError), open(path) as file:
            words.append(file.read().strip())
    return " ".join(words)


def _timed_sets(survey: Survey) -> Iterator[PortSet]:
    timed = [blocker for blocker in survey.blockers if not blocker.counters]
    for blocker in timed:
        within = apart = 0
        for place, other in enumerate(timed):
            within |= (other.is_masked or other.opcode in blocker.inside) << place
            apart |= (survey.shared_ports(blocker, other) == 0) << place
        yield PortSet(blocker.name, blocker.size, within, apart, blocker.members)


@contextmanager
def _without_time_limit() -> Iterator[None]:
    """A survey serves every record, so it is not charged to the time limit of the one that asked first."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)
