"""What to measure: a task for each opcode or snippet, in each mode."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch.target import Unsupported
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import MODES, Mode
from pyexegesis.core.observation import Observation
from pyexegesis.errors import unknown_name
from pyexegesis.measure.latency import LatencyExperiment, plan_latency
from pyexegesis.measure.session import Session, Task
from pyexegesis.measure.throughput import ThroughputExperiment, plan_throughput
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import check_one_kind, select_opcodes

_VARIES = "its time depends on its operands, and this is for `initial_values` alone; time others with --asm"
_MODE_NAMES: dict[str, tuple[Mode, ...]] = {
    **{mode: (mode,) for mode in MODES},
    "throughput": ("inverse_throughput",),
    "all": MODES,
}


class OpcodeTask(NamedTuple):
    opcode: str
    mode: Mode
    # For a second reading. An upper bound under a ceiling will do, and is quicker to get than a value.
    paths: Mapping[tuple[str, str], float] | None = None  # of a latency: only these ends, with their ceilings
    ceiling: float = 0.0  # of a throughput

    def describe(self, session: Session) -> Observation:
        return session.blank(self.opcode, self.mode)

    def run(self, session: Session) -> Observation:
        opcode = session.generator.isa.opcode(self.opcode)
        usages = session.generator.usages(opcode)
        if missing := session.host.missing(opcode):
            raise Unsupported(missing)
        if session.settings.dry_run:
            plan = plan_latency if self.mode == "latency" else plan_throughput
            return plan(session, opcode, usages)._replace(mode=self.mode)
        if self.mode == "latency":
            seen = session.experiment(LatencyExperiment).measure(opcode, usages, self.paths or {})
        elif self.mode == "inverse_throughput":
            seen = session.experiment(ThroughputExperiment).measure(opcode, usages, self.ceiling)
        else:
            from pyexegesis.measure.uops.experiment import UopsExperiment

            seen = session.experiment(UopsExperiment).measure(opcode, usages)
        if usages[0].varies:
            paths = seen.paths and tuple(path._replace(status="unstable") for path in seen.paths)
            return seen._replace(status="unstable", reason=_VARIES, paths=paths)
        return seen


class SourceTask(NamedTuple):
    """Measures nothing. Its observation's `source` is the meter's, which only a worker may open."""

    opcode: None = None
    mode: Mode = "latency"

    def describe(self, session: Session) -> Observation:
        return session.blank(None, self.mode)

    def run(self, session: Session) -> Observation:
        return self.describe(session)._replace(source=session.sampler.meter.source)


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
    modes: Sequence[Mode],
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    snippet: StrPath | None = None,
    asm: str | None = None,
) -> tuple[list[Task], frozenset[str]]:
    """A task for each mode of each opcode, or of the user's code; and the opcodes named one by one."""
    check_one_kind(
        opcodes=opcodes, opcodes_file=opcodes_file, all_opcodes=all_opcodes, snippet=snippet, asm=asm
    )
    if snippet is None and asm is None:
        selection = select_opcodes(load_isa(processor.arch), opcodes, opcodes_file, all_opcodes)
        return [OpcodeTask(name, mode) for name in selection.opcodes for mode in modes], selection.literal

    from pyexegesis.code.source import Source
    from pyexegesis.code.user.snippet import read_snippet
    from pyexegesis.measure.snippets import SnippetTask

    user = read_snippet(Source.of(snippet, asm), processor)
    return [SnippetTask(user, mode) for mode in modes], frozenset()
