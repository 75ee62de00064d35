"""One process's measuring: from a task to its record."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from pyexegesis import host
from pyexegesis.arch.base import Unsupported, Usage
from pyexegesis.code.generate.generator import Generator
from pyexegesis.codec import EncodingError
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Measurement, Mode, Status
from pyexegesis.errors import MeasurementError
from pyexegesis.isa import Opcode
from pyexegesis.measure.clock import ClockMeter
from pyexegesis.measure.distortions import Distortions
from pyexegesis.measure.latency import Latency, plan_latency
from pyexegesis.measure.meter import Failed, Meter
from pyexegesis.measure.outcome import Outcome, rounded
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.throughput import Throughput, plan_throughput
from pyexegesis.model.processor import Processor, resolve

if TYPE_CHECKING:
    from pyexegesis.code.snippet import Snippet
    from pyexegesis.counters.lookup import Catalogue

SourceChoice = Literal["auto", "counters", "clock"]
DEFAULT_TIMEOUT = 10.0
_VARIES = "its time depends on its operands, and this is for `initial_values` alone; time others with --asm"


class Settings(NamedTuple):
    source: SourceChoice = "auto"
    tables: StrPath | None = None
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT  # seconds of processor time for one record
    dry_run: bool = False
    keep_code: bool = False  # put each record's bytes in its details
    avoided_registers: frozenset[str] = frozenset()  # roots, such as ZMM8
    meter: Callable[[Generator], Meter] | None = None  # in place of the host's own
    catalogue: "Catalogue | None" = None  # `tables` and the model's counter tables, once they are read


class Task(Protocol):
    """What to measure for one record."""

    @property
    def opcode(self) -> str | None: ...

    @property
    def mode(self) -> Mode: ...

    def run(self, session: "Session") -> Measurement: ...


class OpcodeTask(NamedTuple):
    opcode: str
    mode: Mode
    # For a second reading. An upper bound under a ceiling will do, and is quicker to get than a value.
    paths: Mapping[tuple[str, str], float] | None = None  # of a latency: only these ends, with their ceilings
    ceiling: float = 0.0  # of a throughput

    def run(self, session: "Session") -> Measurement:
        try:
            return session.measure_opcode(self)
        except Unsupported as error:
            return session.record(self, "unsupported", str(error))
        except Failed as error:
            return session.record(self, "failed", str(error))._replace(source=session.sampler.meter.source)
        except EncodingError as error:
            return session.record(self, "failed", str(error))


class Experiment(Protocol):
    def measure(self, opcode: Opcode, usages: Sequence[Usage]) -> Outcome: ...


class Session:
    """Whatever runs code is made on first use, so that only a worker process ever has it."""

    def __init__(self, processor: Processor, settings: Settings, core: int) -> None:
        self.processor = processor
        self.settings = settings
        self.core = core
        self.generator = Generator(processor, settings.seed, settings.avoided_registers)
        self.host = processor if processor.is_host or settings.dry_run else resolve(core=core)
        self._experiments: dict[Mode, Experiment] = {}
        found = host.detect(core)
        self._host_name = None if settings.dry_run else found.label

    @cached_property
    def runner(self) -> Runner:
        return Runner(self._host_generator.target.harness)

    @cached_property
    def _distortions(self) -> Distortions:
        return Distortions(host.detect(self.core))

    def run(self, task: Task) -> Measurement:
        record = task.run(self)
        return record if self.settings.meter or self.settings.dry_run else self._distortions.marked(record)

    @cached_property
    def _host_generator(self) -> Generator:
        return self.generator if self.host is self.processor else Generator(self.host)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self._open_meter())

    def _open_meter(self) -> Meter:
        if self.settings.meter:
            return self.settings.meter(self.generator)
        if self.settings.source != "clock":
            from pyexegesis.measure.perf import open_meter

            insist = self.settings.source == "counters"
            try:
                return open_meter(
                    self.runner, self._host_generator, self.core, self.settings.catalogue, insist
                )
            except MeasurementError:
                if insist:
                    raise
        return ClockMeter(self.runner, self._host_generator, bool(host.topology.siblings(self.core)))

    def record(self, task: Task, status: Status, reason: str | None = None) -> Measurement:
        """A record with no value."""
        processor = self.processor
        record = Measurement(
            task.opcode,
            task.mode,
            processor.id,
            self._host_name,
            status,
            reason,
            seed=self.settings.seed,
            arch=processor.arch,
        )
        # A user's code is known before it runs, so its record has it even if the process dies.
        described = getattr(task, "described", None)
        return described(record, self) if described else record

    def measure_opcode(self, task: OpcodeTask) -> Measurement:
        opcode = self.generator.isa.opcode(task.opcode)
        usages = self.generator.usages(opcode)
        if (
            self.host is not self.processor
            and not self.settings.meter
            and (missing := self.host.missing(opcode))
        ):
            return self.record(task, "unsupported", missing)
        if self.settings.dry_run:
            outcome = (plan_latency if task.mode == "latency" else plan_throughput)(
                self.generator, opcode, usages
            )
        elif task.paths and isinstance(latency := self._experiment(task.mode), Latency):
            outcome = latency.measure(opcode, usages, task.paths)
        elif task.ceiling and isinstance(throughput := self._experiment(task.mode), Throughput):
            outcome = throughput.bound(opcode, usages, task.ceiling)
        else:
            outcome = self._experiment(task.mode).measure(opcode, usages)
        record = self._outcome_record(task, outcome)
        if usages[0].varies and outcome.estimate:
            paths = record.paths and tuple(path._replace(status="unstable") for path in record.paths)
            return record._replace(status="unstable", reason=_VARIES, paths=paths)
        return record

    def _experiment(self, mode: Mode) -> Experiment:
        if mode not in self._experiments:
            if mode == "latency":
                self._experiments[mode] = Latency(self.generator, self.sampler)
            elif mode == "inverse_throughput":
                self._experiments[mode] = Throughput(self.generator, self.sampler)
            else:
                from pyexegesis.measure.uops import open_experiment

                self._experiments[mode] = open_experiment(self)
        return self._experiments[mode]

    def _outcome_record(self, task: Task, outcome: Outcome) -> Measurement:
        built, estimate = outcome.built, outcome.estimate
        return Measurement(
            task.opcode,
            task.mode,
            self.processor.id,
            self._host_name,
            "planned" if estimate is None else "unstable" if estimate.unstable else "ok",
            estimate and estimate.unstable,
            estimate and self.sampler.meter.source,
            estimate and rounded(estimate.value),
            estimate and rounded(estimate.uncertainty),
            outcome.bound,
            paths=outcome.paths,
            ports=outcome.ports,
            asm=built.snippet.asm,
            seed=self.settings.seed,
            helpers=built.helpers,
            initial_values=built.plan.initial_values,
            validation=estimate.validation if estimate else {},
            arch=self.processor.arch,
            instructions=(str(built.instruction),),
            samples=tuple(map(rounded, estimate.samples)) if estimate else (),
            notes=tuple(outcome.notes),
            details={**outcome.details, **self.code_details(built.snippet)},
        )

    def code_details(self, snippet: "Snippet") -> dict[str, str]:
        return (
            {"code": b"".join([line.code for line in snippet.lines]).hex()} if self.settings.keep_code else {}
        )
