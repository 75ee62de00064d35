"""A task for each fact about a core."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.core_probes import CoreProbes, Trial
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.generator import target_for
from pyexegesis.core.measurement import KINDS, Kind
from pyexegesis.core.observation import Observation
from pyexegesis.core.target_ids import TargetId
from pyexegesis.errors import unknown_name
from pyexegesis.isa import ArchName
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.machine import branches, buffers, idioms, memory, rates, together
from pyexegesis.measure.machine.experiment import CoreExperiment, Reading, Unsettled
from pyexegesis.measure.machine.port_sets import WIDTHS, port_set
from pyexegesis.measure.sampling import DISTURBANCES
from pyexegesis.measure.session import Session, rounded
from pyexegesis.measure.workers import run_tasks
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_Measure = Callable[[CoreExperiment], Reading]
_MOST_TRIES = 3  # on a quiet core, what fails so often always will
_WAITING_SHARE = 0.4  # of the time limit for a record, which a busy sibling must not use up


class FactTask(NamedTuple):
    opcode: str  # the fact's name
    mode: Kind
    waits_until: float = math.inf  # by time.monotonic(), for a busy sibling thread

    @property
    def subject(self) -> str:
        return self.opcode

    def describe(self, session: Session) -> Observation:
        return session.blank(self.opcode, self.mode)._replace(name=self.opcode)

    def run(self, session: Session) -> Observation:
        core = session.experiment(CoreExperiment)
        if (measure := core.once(_host_facts).get((self.mode, self.opcode))) is None:
            raise Unsupported(f"this host ({session.host.id}) lacks its instructions")
        core.waits_until = self.waits_until
        limit = time.monotonic() + _WAITING_SHARE * session.settings.timeout
        core.sampler.waits_until = min(limit, self.waits_until)
        seen = self.describe(session)._replace(source=core.sampler.meter.source)
        try:
            reading = measure(core)
        except Unsettled as error:
            # A spoilt size or rate is another one that looks as plausible, so there is no value.
            return seen._replace(status="unstable", reason=str(error))
        return seen._replace(
            status="ok",
            value=rounded(reading.value),
            uncertainty=rounded(reading.uncertainty),
            bound=reading.bound,
            notes=(reading.note,) if reading.note else (),
            asm=tuple(line.text for line in reading.lines),
            helpers=tuple({each.instruction.opcode.name: 0 for each in reading.lines if each.instruction}),
            instructions=tuple(map(str, reading.instructions)),
            related=reading.related,
            name=reading.name or self.opcode,
        )


def fact_tasks(processor: Processor) -> list[FactTask]:
    return [FactTask(name, kind) for kind, name in _facts(processor)]


def fact_names(arch: ArchName) -> list[str]:
    """Of all the facts that any CPU may have."""
    everything = Processor(TargetId(load_arch(arch).baseline_cpu), arch, frozenset(load_isa(arch).features))
    return [task.opcode for task in fact_tasks(everything)]


def chosen_tasks(processor: Processor, patterns: Sequence[str]) -> list[FactTask]:
    """Those whose kind or name matches one of the globs, in any letter case; with none, all."""
    tasks, chosen = fact_tasks(processor), set()
    for pattern in [word.strip() for each in patterns for word in each.split(",")]:
        matches = partial(fnmatchcase, pat=pattern.lower().replace("-", "_").replace("<_>", "<->"))
        if not (found := {each for each in tasks if matches(each.mode) or matches(each.opcode.lower())}):
            names = [*KINDS, *(each.opcode for each in tasks)]
            raise unknown_name("fact", pattern, names, "`machine --all` lists those that are tried")
        chosen |= found
    return [each for each in tasks if each in chosen or not patterns]


def measure_facts(executor: Executor, tasks: Sequence[FactTask], deadline: float) -> list[Observation]:
    """What does not settle is tried again: for a busy core until the deadline, and otherwise a few times."""
    found: dict[FactTask, Observation] = {}
    tries: Counter[FactTask] = Counter()
    with executor.workers() as workers:
        pending = list(tasks)
        while pending:
            waiting = [each._replace(waits_until=deadline) for each in pending]
            found |= zip(pending, run_tasks(waiting, workers), strict=True)
            pending = [each for each in pending if found[each].status in ("unstable", "failed")]
            tries.update(each for each in pending if found[each].reason not in DISTURBANCES)
            pending = [each for each in pending if tries[each] < _MOST_TRIES and time.monotonic() < deadline]
    return [found[each] for each in tasks]


def _host_facts(core: CoreExperiment) -> Mapping[tuple[Kind, str], _Measure]:
    return _facts(core.session.host)


@cache
def _facts(processor: Processor) -> dict[tuple[Kind, str], _Measure]:
    """Those that the processor has the instructions for."""
    isa = load_isa(processor.arch)
    probes = load_arch(processor.arch).core_probes(processor.name, processor.features)
    facts: dict[tuple[Kind, str], _Measure] = {
        ("parameter", name): measure for name, measure in _parameters(probes).items()
    }
    pipeline = load_arch(processor.arch).pipeline().probes(processor.features)
    facts |= {("parameter", name): measure for name, measure in together.parameters(pipeline).items()}
    for bits in WIDTHS:
        for name in target_for(processor).uop_probes.blockers(bits):
            if not processor.missing(isa.opcode(name)):
                facts.setdefault(("port_set", name), partial(port_set, blocker=name, bits=bits))
    trials: dict[Kind, Sequence[Trial]] = {
        "zero_idiom": probes.zero_idioms,
        "dependency_breaker": probes.dependency_breakers,
        "eliminated_move": probes.moves,
    }
    for kind, of_kind in trials.items():
        measure = idioms.is_eliminated if kind == "eliminated_move" else idioms.breaks_dependency
        for trial in of_kind:
            if not processor.missing(trial.subject.opcode):
                facts[kind, trial.subject.opcode.name] = partial(measure, trial=trial)
    for name, pair in probes.pairs.items():
        if not any(processor.missing(each.opcode) for each in pair.code.instructions):
            facts["fusion", name] = partial(idioms.fuses, code=pair.code)
    for (first, one), (second, other) in combinations(probes.domains.items(), 2):
        facts["bypass", f"{first}<->{second}"] = partial(idioms.bypass, one=one, other=other)
    return facts


def _parameters(probes: CoreProbes) -> dict[str, _Measure]:
    def kept(measure: Callable[..., Reading], *arguments: object) -> _Measure:
        """For those on which others build."""
        return lambda core: core.once(measure, *arguments)

    files = ("integer_registers", "vector_registers", "mask_registers")
    return {
        "dispatch_width": kept(rates.dispatch_width),
        "retire_width": buffers.retire_width,
        "reorder_buffer": buffers.reorder_buffer,
        "load_queue": buffers.load_queue,
        "store_queue": kept(buffers.store_queue),
        **{name: partial(buffers.register_file, name=name) for name in files},
        "mispredict_penalty": branches.mispredict_penalty,
        "load_latency": partial(memory.trip, code=probes.trips.load),
        "store_forwarding": memory.store_forwarding,
        "vector_store_forwarding": partial(memory.trip, code=probes.trips.vector),
        "blocked_store_forwarding": partial(memory.trip, code=probes.trips.blocked),
        "memory_renaming": memory.memory_renaming,
        "reload_latency": kept(memory.reload_latency),
        "loads_per_cycle": kept(rates.opcode_rate, probes.load),
        "stores_per_cycle": kept(rates.opcode_rate, probes.store),
        "accesses_per_cycle": rates.accesses,
        "vector_loads_per_cycle": kept(rates.opcode_rate, probes.vector_load),
        "vector_stores_per_cycle": kept(rates.opcode_rate, probes.vector_store),
        "branches_per_cycle": kept(rates.opcode_rate, probes.branch),
        "taken_branches_per_cycle": kept(rates.opcode_rate, probes.taken_branch),
        "decode_width": rates.decode_width,
        "uop_cache": rates.uop_cache,
        "stack_engine": kept(memory.stack_engine),
        "stack_sync_uops": memory.stack_sync_uops,
    }
