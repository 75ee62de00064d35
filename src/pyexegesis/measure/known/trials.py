"""Running the known snippets."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from statistics import median

from pyexegesis.arch import load_arch
from pyexegesis.arch.known_code import KnownCode, KnownSet
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.snippet import Memory, Snippet
from pyexegesis.counters.events import terms
from pyexegesis.counters.names import NamedEvents
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.measure.known.expected import CYCLES, Claimed, claims_of
from pyexegesis.measure.known.verdicts import Cycles, Reading, Verdict, judge_table
from pyexegesis.measure.meter import Meter
from pyexegesis.measure.perf.events import EventCounter
from pyexegesis.measure.perf.meter import PerfMeter
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.sampling import BODY, Sampler, repeats_in

_TRIES = 3  # a wrong reading must come again to be believed
_CYCLES_AN_INSTRUCTION = 5  # only sizes the windows, without trusting the cycle counter that is on trial


def snippet_of(known: KnownCode, known_set: KnownSet, generator: Generator) -> Snippet:
    lines = tuple([generator.line(instruction) for _, instruction in known.steps])
    return Snippet(
        lines, known_set.registers, generator.target.counter, tuple(map(Memory._make, known.memory))
    )


def time_chain(sampler: Sampler, snippet: Snippet, latency: range | None) -> Cycles:
    """The first reading that fits, or else the middle one."""
    found: list[Cycles] = []
    while len(found) < _TRIES:
        estimate = sampler.cycles(snippet, latency_bound=True)
        found.append(Cycles(estimate.value, estimate.shared or bool(estimate.unstable)))
        if latency is None or found[-1].fits(latency):
            return found[-1]
    return sorted(found)[_TRIES // 2]._replace(is_disturbed=any(each.is_disturbed for each in found))


class CounterTrials:
    """A table's counters on trial. The `meter` has only its cycles, so that no other event can spoil them."""

    def __init__(self, table: CpuCounters, meter: PerfMeter, runner: Runner, generator: Generator) -> None:
        self._table, self._meter, self._sampler = table, meter, Sampler(meter)
        self._generator = generator
        self._known_set = load_arch(generator.processor.arch).known_set(generator.processor.name)
        self._claims = [claim for claim in claims_of(table) if claim.role != CYCLES]
        events = [event for claim in self._claims for event in terms(claim.counter)]
        encodings = {event: table.encodings[event] for event in events if event in table.encodings}
        self.events = EventCounter(meter.planner.switch, runner, NamedEvents(encodings, frozenset()))

    def read(self, known: KnownCode, wants_cycles: bool) -> Reading:
        """Raises Failed if other programs keep the counters."""
        snippet = snippet_of(known, self._known_set, self._generator)
        repeats, cycles = repeats_in(snippet, known.body or BODY), _CYCLES_AN_INSTRUCTION * len(snippet.lines)
        runs = [self.events.count(snippet, repeats, cycles, known.iterations)]
        if any(Reading(known, counts=runs[0]).breaks(claim, self._known_set.ports) for claim in self._claims):
            runs += [self.events.count(snippet, repeats, cycles, known.iterations) for _ in range(_TRIES - 1)]
        counts = {event: median(run[event] for run in runs) for event in runs[0]}
        timed = time_chain(self._sampler, snippet, known.latency) if wants_cycles else None
        return Reading(known, None, timed, counts)

    def quick(self, make_clock: Callable[[], Meter]) -> dict[Claimed, Verdict]:
        """The clock is made only if the cycle counter needs a second opinion."""
        readings, clock = [], cache(lambda: Sampler(make_clock()))
        for known in filter(attrgetter("is_quick"), self._known_set.snippets):
            reading = self.read(known, wants_cycles=known.latency is not None)
            if known.latency and reading.counters and not reading.counters.fits(known.latency):
                snippet = snippet_of(known, self._known_set, self._generator)
                reading = reading._replace(clock=time_chain(clock(), snippet, known.latency))
            readings.append(reading)
        return judge_table(self._table, readings, self._known_set.ports)

    def close(self) -> None:
        self.events.close()
        self._meter.close()
