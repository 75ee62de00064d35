"""A host's map of ports, surveyed on first use and then kept."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pyexegesis.code.generate.mixes import Mixer
from pyexegesis.core.ports import DIGITS, PortSet, map_text, set_name
from pyexegesis.isa import Opcode
from pyexegesis.measure.session import Session
from pyexegesis.measure.uops.blocking import Blocker
from pyexegesis.measure.uops.cache import SurveyCache
from pyexegesis.measure.uops.counting import TimedCounter
from pyexegesis.measure.uops.solving import port_sets, solve
from pyexegesis.measure.uops.survey import Surveyor

_MOST_SURVEYS = 6  # a host on which no two of these agree is too noisy for now
_BOOT_FILES = ("/proc/sys/kernel/random/boot_id", "/sys/devices/system/cpu/cpu0/microcode/version")
# After an unconfirmed survey, the next is tried at once, and then ever less often: some hosts never settle.
_BACKOFF, _MOST_RECORDS_BETWEEN_TRIES = 4, 500


class PortMap(NamedTuple):
    blockers: tuple[Blocker, ...]  # one for each set, the smallest first
    sets: tuple[PortSet, ...]
    text: str  # the sets, as a record keeps them
    is_confirmed: bool  # two undisturbed surveys found the same
    is_disturbed: bool
    runs_in_halves: bool  # the code has the ports of narrower code, and holds each for two cycles


class PortMaps:
    def __init__(self, session: Session, mixer: Mixer, counter: TimedCounter) -> None:
        self._detected = session.detected
        self._sampler = sampler = session.sampler
        self._mixer = mixer
        self._counter = counter
        self._maps: dict[tuple[str, ...], PortMap] = {}
        self._uses_left = self._next_pause = 1
        self._host = mixer.generator.processor
        self.counted = {
            name: frozenset([DIGITS[port] for port in claim.ports])
            for name, claim in sampler.meter.claims.items()
            if claim.ports
        }

    def for_width(self, bits: int) -> PortMap:
        """For code whose widest register has so many bits. Every width has the same numbers for the ports."""
        names = self._names(bits)
        known = self._maps.get(names)
        if known and not known.is_confirmed:
            self._uses_left -= 1
            if not self._uses_left:
                known, self._uses_left = None, self._next_pause
                self._next_pause = min(self._next_pause * _BACKOFF, _MOST_RECORDS_BETWEEN_TRIES)
                self._maps = {key: each for key, each in self._maps.items() if each.is_confirmed}
        if known is None:
            narrow = None if names == self._names(0) else self._maps.get(self._names(0)) or self.for_width(0)
            opcodes = map(self._mixer.generator.isa.opcode, names)
            candidates = [opcode for opcode in opcodes if not self._host.missing(opcode)]
            known = narrow if narrow and not narrow.is_confirmed else self._map(candidates, narrow)
            self._maps[names] = known
        return known

    def _names(self, bits: int) -> tuple[str, ...]:
        return tuple(self._mixer.generator.target.uop_probes.blockers(bits))

    def _map(self, candidates: Sequence[Opcode], narrow: PortMap | None) -> PortMap:
        disturbances = self._sampler.disturbances
        blockers, is_confirmed = self._blockers(candidates, narrow)
        # The same ports must have the same counterpart in a model, so the same opcodes vote for it.
        members = {each.name: each.members for each in (narrow.sets if narrow else ())}
        sets = tuple(
            each._replace(members=tuple(dict.fromkeys([*each.members, *members.get(each.name, ())])))
            for each in port_sets(blockers)
        )
        is_disturbed = self._sampler.disturbances != disturbances
        runs_in_halves = narrow is not None and blockers == narrow.blockers
        return PortMap(blockers, sets, map_text(sets), is_confirmed, is_disturbed, runs_in_halves)

    def _blockers(
        self, candidates: Sequence[Opcode], narrow: PortMap | None
    ) -> tuple[tuple[Blocker, ...], bool]:
        cache = self._cache(candidates, narrow)
        if (kept := cache.load()) is not None:
            return kept, True
        by_mnemonic = {self._mixer.generator.isa.opcode(name).mnemonic: name for name in self._names(0)}
        twins = {each.name: by_mnemonic[each.mnemonic] for each in candidates if each.mnemonic in by_mnemonic}
        outlines = []
        with _without_time_limit(), self._sampler.in_sweep(False):
            for _ in range(_MOST_SURVEYS):
                # A survey confirms another only if it shares no calibration with it.
                self._counter.calibrate()
                disturbances = self._sampler.disturbances
                survey = Surveyor(self._sampler, self._mixer, self._counter, self.counted).survey(candidates)
                blockers = solve(survey, self.counted, narrow.blockers if narrow else (), twins)
                if self._sampler.disturbances != disturbances:
                    break
                if (outline := [(each.counters, *port_sets([each])) for each in blockers]) in outlines:
                    cache.save(blockers)
                    return blockers, True
                outlines.append(outline)
        return blockers, False

    def _cache(self, candidates: Sequence[Opcode], narrow: PortMap | None) -> SurveyCache:
        found = self._detected
        counters = [f"{name}:{set_name(ports)}" for name, ports in self.counted.items()]
        return SurveyCache(
            {
                "host": f"{found.label}, {found.signature}, {found.brand}",
                "meter": " ".join([self._sampler.meter.source, *counters]),
                "candidates": " ".join(opcode.name for opcode in candidates),
                "narrow": narrow.text if narrow else "",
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


@contextmanager
def _without_time_limit() -> Iterator[None]:
    """A survey serves every record, so it is not charged to the time limit of the one that asked first."""
    left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, left)
