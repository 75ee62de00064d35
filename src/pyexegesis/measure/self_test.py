"""The whole self-test: every known snippet, by the clock and by every counter."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.detection import Host
from pyexegesis.arch.known_code import Ports
from pyexegesis.core.measurement import Mode, Source
from pyexegesis.core.observation import Observation
from pyexegesis.counters.events import terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.known.expected import Claimed
from pyexegesis.measure.known.stored import cache_for
from pyexegesis.measure.known.trials import CounterTrials, snippet_of, time_chain
from pyexegesis.measure.known.verdicts import Cycles, Reading, Verdict, judge_cycles, judge_table
from pyexegesis.measure.perf.group import NO_ENCODING
from pyexegesis.measure.session import Session, rounded


class KnownCodeTask(NamedTuple):
    """For a session whose own meter is the clock. Its `notes` are events that are refused, each with why."""

    place: int  # among the known snippets
    source: Source
    opcode: None = None
    mode: Mode = "inverse_throughput"
    subject: str = ""

    def describe(self, session: Session) -> Observation:
        return session.blank(None, self.mode)

    def run(self, session: Session) -> Observation:
        known_set = load_arch(session.host.arch).known_set(session.host.name)
        known = known_set.snippets[self.place]
        snippet = snippet_of(known, known_set, session.host_generator)
        seen = self.describe(session)._replace(asm=snippet.asm, source=self.source, status="ok")
        if self.source == "clock":
            cycles = None if known.misses else time_chain(session.sampler, snippet, known.latency)
        elif isinstance(trials := session.experiment(_counter_trials), str):
            return seen._replace(status="unsupported", reason=trials)
        else:
            _, _, cycles, counts = trials.read(known, wants_cycles=not known.misses)
            notes = tuple([word for refusal in trials.events.refused.items() for word in refusal])
            seen = seen._replace(events={event: rounded(each) for event, each in counts.items()}, notes=notes)
        if cycles is None:
            return seen
        return seen._replace(value=rounded(cycles.value), status="unstable" if cycles.is_disturbed else "ok")


def _counter_trials(session: Session) -> CounterTrials | str:
    """Or why there can be none."""
    hardware, tables = session.settings.hardware, session.settings.catalogue
    try:
        return hardware.counter_trials(session.runner, session.host_generator, session.core, tables)
    except MeasurementError as error:
        return str(error)


class SelfTest(NamedTuple):
    host: Host
    table: CpuCounters
    ports: Ports
    readings: Sequence[Reading]
    asm: Sequence[Sequence[str]]  # for each reading
    clock: Verdict
    counters: Mapping[Claimed, Verdict]  # empty if none can be used at all
    unusable: str | None  # why that is
    failed: Mapping[str, str]  # the snippets that gave no reading, and why


def run_self_test(executor: Executor) -> SelfTest:
    """The executor's source must be the clock. Measuring goes by this result from now on."""
    hardware, core = executor.settings.hardware, executor.cores[0]
    found, table = hardware.describe(core), hardware.table(core, executor.settings.catalogue)
    snippets, _, ports = load_arch(found.arch).known_set(executor.processor.name)
    tasks = [
        KnownCodeTask(place, source) for place in range(len(snippets)) for source in ("clock", "counters")
    ]
    seen = list(executor.run(tasks))
    clocked, counted = seen[::2], seen[1::2]
    readings = [
        Reading(known, _cycles(by_clock), _cycles(by_counters), by_counters.events or {})
        for known, by_clock, by_counters in zip(snippets, clocked, counted, strict=True)
    ]
    verdicts, unusable = {}, None
    if usable := next((each for each in counted if each.events is not None), None):
        refused = dict.fromkeys(table.unencoded, NO_ENCODING)
        refused |= zip(usable.notes[::2], usable.notes[1::2], strict=True)
        verdicts = judge_table(table, readings, ports)
        for claim in verdicts:
            for event in refused.keys() & terms(claim.counter):
                verdicts[claim] = Verdict("unavailable", refused[event])
        if all(each.events is not None for each in counted):
            cache_for(found, table).keep(verdicts)
    else:
        unusable = counted[0].reason
    failed = {
        f"{snippets[task.place].name}, by {task.source}": each.reason or ""
        for task, each in zip(tasks, seen, strict=True)
        if each.status == "failed" and not (unusable and task.source == "counters")
    }
    asm = [each.asm for each in clocked]
    return SelfTest(
        found, table, ports, readings, asm, judge_cycles(readings, "clock"), verdicts, unusable, failed
    )


def _cycles(seen: Observation) -> Cycles | None:
    return None if seen.value is None else Cycles(seen.value, seen.status != "ok")
