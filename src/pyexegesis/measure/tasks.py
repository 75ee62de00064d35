"""What to measure: a task for each opcode or snippet, in each mode."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyexegesis.arch.target import Unsupported, Usage
from pyexegesis.code.selection import opcodes_in
from pyexegesis.core.measurement import MODES, Mode
from pyexegesis.core.observation import Observation
from pyexegesis.core.scope import Scope
from pyexegesis.core.value import Value
from pyexegesis.errors import InputError, MeasurementError, Warn, unknown_name
from pyexegesis.isa import Opcode
from pyexegesis.measure.latency import LatencyExperiment, plan_latency
from pyexegesis.measure.session import Session, Task
from pyexegesis.measure.throughput import ThroughputExperiment, plan_throughput
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

if TYPE_CHECKING:
    from pyexegesis.code.user.inputs import Inputs

_CYCLES: Mode = "inverse_throughput"  # of code that is given no mode
_VARIES = "its time depends on its operands, and this is for `initial_values` alone; time others with --asm"
_MOST_OPCODES_BEFORE_SWEEP = 1000  # for so many, a third sample of each loop takes some 30 ms
_MODE_NAMES: dict[str, tuple[Mode, ...]] = {
    **{mode: (mode,) for mode in MODES},
    "throughput": ("inverse_throughput",),
    "all": MODES,
}


class OpcodeTask(Value, frozen=True):
    opcode: str
    mode: Mode
    # For a second reading. An upper bound under a ceiling will do, and is quicker to get than a value.
    paths: Mapping[tuple[str, str], float] | None = None  # of a latency: only these ends, with their ceilings
    ceiling: float = 0.0  # of a throughput
    known_uops: int = 0  # where only the ports are wanted
    is_in_sweep: bool = False

    @property
    def subject(self) -> str:
        return self.opcode

    def describe(self, session: Session) -> Observation:
        return session.blank(self.opcode, self.mode)

    def run(self, session: Session) -> Observation:
        opcode = session.generator.isa.opcode(self.opcode)
        usages = session.generator.usages(opcode)
        if session.host is not session.processor and (missing := session.host.missing(opcode)):
            raise Unsupported(missing)
        if session.settings.dry_run:
            plan = plan_latency if self.mode == "latency" else plan_throughput
            return plan(session, opcode, usages)._replace(mode=self.mode)
        with session.sampler.in_sweep(self.is_in_sweep):
            seen = self._measure(session, opcode, usages)
        if usages[0].varies:
            paths = seen.paths and tuple(path._replace(status="unstable") for path in seen.paths)
            return seen._replace(status="unstable", reason=_VARIES, paths=paths)
        return seen

    def _measure(self, session: Session, opcode: Opcode, usages: Sequence[Usage]) -> Observation:
        if self.mode == "latency":
            return session.experiment(LatencyExperiment).measure(opcode, usages, self.paths or {})
        if self.mode == "inverse_throughput":
            return session.experiment(ThroughputExperiment).measure(opcode, usages, self.ceiling)
        from pyexegesis.measure.uops.experiment import UopsExperiment

        return session.experiment(UopsExperiment).measure(opcode, usages, self.known_uops)


class SourceTask(NamedTuple):
    """Measures nothing. Its observation's `source` is the meter's, which only a worker may open."""

    opcode: None = None
    mode: Mode = "latency"
    subject: str = ""

    def describe(self, session: Session) -> Observation:
        return session.blank(None, self.mode)

    def run(self, session: Session) -> Observation:
        return self.describe(session)._replace(source=session.sampler.meter.source)


class QuickTestTask(NamedTuple):
    """The self-test's quick part. Its `notes` say why each counter that fails must not be used."""

    opcode: None = None
    mode: Mode = "latency"
    subject: str = ""

    def describe(self, session: Session) -> Observation:
        return session.blank(None, self.mode)

    def run(self, session: Session) -> Observation:
        hardware, tables = session.settings.hardware, session.settings.catalogue
        try:
            failures = hardware.miscounts(session.runner, session.host_generator, session.core, tables)
        except MeasurementError:
            failures = {}  # no counter is used, and the meter says why
        return self.describe(session)._replace(notes=tuple(failures.values()))


def parse_modes(modes: str | Iterable[str]) -> tuple[Mode, ...]:
    """`latency`, `inverse_throughput` or `uops`; commas and `all` select several."""
    words = [word.strip() for word in (modes if isinstance(modes, str) else ",".join(modes)).split(",")]
    chosen: list[Mode] = []
    for word in [word for word in words if word] or [""]:
        if (named := _MODE_NAMES.get(word.lower().replace("-", "_"))) is None:
            raise unknown_name("mode", word, MODES, f"choose from {', '.join(MODES)} and all")
        chosen += named
    return tuple(dict.fromkeys(chosen))


def make_tasks(
    processor: Processor,
    scope: Scope,
    warn: Warn = warnings.warn,
    inputs: "Inputs | None" = None,
    events: tuple[str, ...] = (),
) -> tuple[list[Task], frozenset[str]]:
    """A task for each mode of each opcode, or of each piece of code; and the subjects named one by one."""
    scope.check()
    if not scope.is_code:
        if not scope.modes:
            raise InputError(f"give --mode for opcodes: {', '.join(MODES)} or all")
        modes, selection = (
            parse_modes(scope.modes),
            opcodes_in(scope, load_isa(processor.arch), processor.arch, [processor]),
        )
        is_sweep = len(selection.opcodes) > _MOST_OPCODES_BEFORE_SWEEP
        tasks: list[Task] = [
            OpcodeTask(name, mode, is_in_sweep=is_sweep) for name in selection.opcodes for mode in modes
        ]
        return tasks, selection.literal

    from pyexegesis.code.user.inputs import Inputs
    from pyexegesis.measure.pieces import code_tasks

    modes = parse_modes(scope.modes or _CYCLES)
    pieces = code_tasks(processor, scope, modes, inputs or Inputs(), events, warn)
    return list(pieces), frozenset(() if scope.is_corpus else (task.subject for task in pieces))
