"""What one measuring process has for its tasks, and how their observations are made."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.draft import initial_values
from pyexegesis.code.generate.generator import Built, Generator
from pyexegesis.code.snippet import Snippet, code_of
from pyexegesis.codec import EncodingError
from pyexegesis.core.defaults import TIMEOUT_SECONDS
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Bound, Mode
from pyexegesis.core.observation import Observation
from pyexegesis.measure.distortions import Distortions
from pyexegesis.measure.hardware import Hardware, SourceChoice
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.sampling import BODY, Estimate, Sampler, repeats_in
from pyexegesis.model.processor import Processor, resolve

if TYPE_CHECKING:
    from pyexegesis.counters.lookup import Catalogue
    from pyexegesis.measure.perf.events import EventCounter

_Experiment = TypeVar("_Experiment")


class Settings(NamedTuple):
    source: SourceChoice = "auto"
    tables: StrPath | None = None
    seed: int = 0
    timeout: float = TIMEOUT_SECONDS  # seconds of processor time for one task
    dry_run: bool = False
    keep_code: bool = False  # put the code's bytes in each observation
    avoided_registers: frozenset[str] = frozenset()  # by the names of their widest forms
    hardware: Hardware = Hardware()
    catalogue: "Catalogue | None" = None  # `tables` and the model's counter tables, once they are read


class Task(Protocol):
    """What to measure for one observation."""

    @property
    def opcode(self) -> str | None: ...

    @property
    def subject(self) -> str:
        """Its observation's."""

    @property
    def mode(self) -> Mode: ...

    def describe(self, session: "Session") -> Observation:
        """What is known before it runs, and so even if the process dies."""

    def run(self, session: "Session") -> Observation:
        """Raises Unsupported if there is no code for it, and Failed if that cannot be measured."""


class Session:
    """Whatever runs code is made on first use, so that only a worker process ever has it."""

    def __init__(self, processor: Processor, settings: Settings, core: int) -> None:
        self.processor = processor
        self.settings = settings
        self.core = core
        self.generator = Generator(processor, settings.seed, settings.avoided_registers)
        self.detected = settings.hardware.describe(core)
        self.host = processor if processor.is_host or settings.dry_run else resolve(found=self.detected)
        self._cpu = processor.id
        self._host_name = None if settings.dry_run else self.detected.label
        self._experiments: dict[object, Any] = {}
        self._event_counter: EventCounter | None = None

    def run(self, task: Task) -> Observation:
        try:
            return self._distortions.marked(task.run(self))
        except Unsupported as error:
            return task.describe(self)._replace(status="unsupported", reason=str(error))
        except EncodingError as error:
            return task.describe(self)._replace(status="failed", reason=str(error))
        except Failed as error:
            source = self.sampler.meter.source
            return task.describe(self)._replace(status="failed", reason=str(error), source=source)

    @cached_property
    def host_generator(self) -> Generator:
        """For calibration, fillers and blockers, which may use all that the host has."""
        return self.generator if self.host is self.processor else Generator(self.host, self.settings.seed)

    @cached_property
    def runner(self) -> Runner:
        return self.settings.hardware.runner(self.host_generator.target.harness)

    @cached_property
    def sampler(self) -> Sampler:
        hardware, source, tables = self.settings.hardware, self.settings.source, self.settings.catalogue
        meter = hardware.meter(self.runner, self.host_generator, self.core, source, tables)
        return Sampler(meter, hardware.power_watch(self.runner, self.host_generator))

    @cached_property
    def _distortions(self) -> Distortions:
        return Distortions(self.detected, self.settings.hardware.disabled_speculation())

    def experiment(self, kind: Callable[["Session"], _Experiment]) -> _Experiment:
        """One of each kind, which keeps its calibrations from task to task."""
        if kind not in self._experiments:
            self._experiments[kind] = kind(self)
        experiment: _Experiment = self._experiments[kind]
        return experiment

    def count_events(
        self, snippet: Snippet, names: Sequence[str], instructions: int = BODY
    ) -> dict[str, float]:
        """Any perf events for an iteration, in a loop of about `instructions`, or raise Failed."""
        from pyexegesis.counters.names import named_events

        hardware = self.settings.hardware
        if self._event_counter is None or self._event_counter.names != {*names}:
            if self._event_counter:
                self._event_counter.close()
            events = named_events(names, hardware.table(self.core, self.settings.catalogue))
            self._event_counter = hardware.event_counter(self.sampler.meter, self.runner, self.core, events)
        counter = self._event_counter
        for name, cause in counter.refused.items():
            raise Failed(f"cannot count {name}: {cause}")
        cycles = self.sampler.cycles(snippet, instructions, latency_bound=True).value
        counts = counter.count(snippet, repeats_in(snippet, instructions), cycles)
        return {name: rounded(counts[name]) for name in names}

    def blank(self, opcode: str | None, mode: Mode) -> Observation:
        """An observation with no code and no value."""
        cpu, arch = self._cpu, self.processor.arch
        return Observation(opcode, mode, cpu, arch, self._host_name, "planned", seed=self.settings.seed)

    def planned(self, built: Built, mode: Mode) -> Observation:
        """An observation with generated code and no value."""
        return self.blank(built.opcode.name, mode)._replace(
            instructions=(built.text,),
            asm=built.snippet.asm,
            helpers=built.helpers,
            initial_values=initial_values(built.plan),
            code=self.code_of(built.snippet),
        )

    def measured(
        self, planned: Observation, estimate: Estimate, bound: Bound, notes: Sequence[str] = ()
    ) -> Observation:
        return planned._replace(
            status="unstable" if estimate.unstable else "ok",
            reason=estimate.unstable,
            source=self.sampler.meter.source,
            value=rounded(estimate.value),
            uncertainty=rounded(estimate.uncertainty),
            bound=bound,
            samples=tuple(map(rounded, estimate.samples)),
            validation=estimate.validation,
            notes=(*planned.notes, *notes),
        )

    def code_of(self, snippet: Snippet) -> bytes | None:
        return code_of(snippet.lines) if self.settings.keep_code else None


def rounded(value: float) -> float:
    """To four decimals, which is finer than any meter, and several times as quick as `round`."""
    return (value * 10000 + 0.5) // 1 / 10000
