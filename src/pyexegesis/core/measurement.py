"""What one opcode or snippet cost in one mode. Plain data, so that any host can read and judge it."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from pyexegesis.isa import ArchName

FORMAT_VERSION = 1

Mode = Literal["latency", "inverse_throughput", "uops"]
MODES: tuple[Mode, ...] = ("latency", "inverse_throughput", "uops")
Status = Literal["ok", "unstable", "unsupported", "failed", "planned"]
Source = Literal["counters", "clock"]
Bound = Literal["exact", "upper"]
Case = Literal["fast", "slow"]  # the operand values, for a divider
Verdict = Literal["agrees", "differs", "inconclusive"]
# How a line of `asm` starts when `instructions` does not tell all that it does.
UNMODELLED_TEXT = ("lock", "rep", ".byte", ".inst")
UOP_COUNT_KEY = "NumMicroOps"  # the name of the count where it stands among ports
FOREIGN = "llvm-exegesis"  # `details["origin"]` of a record that we did not measure


class Path(NamedTuple):
    """The latency from one input of an instruction to one output.

    An end is `op2` (an operand in LLVM's order), `op2.base` or `op4.index` (an address register),
    `RAX` (an implicit register), `EFLAGS.CF` (a flag group) or `memory`.
    """

    source: str  # `from` in a record
    destination: str  # `to` in a record
    value: float | None
    bound: Bound = "exact"
    model: float | None = None
    verdict: Verdict | None = None
    uncertainty: float | None = None
    status: Status = "ok"
    case: Case | None = None
    instruction: str = ""  # the measured instruction with this chain's registers
    asm: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()
    samples: tuple[float, ...] = ()

    def as_record(self) -> dict[str, Any]:
        return dict(zip(PATH_KEYS, self, strict=True))


PATH_KEYS = ("from", "to", *Path._fields[2:])


class Measurement(NamedTuple):
    opcode: str | None  # None for a snippet
    mode: Mode
    cpu: str  # the canonical target ID
    host: str | None
    status: Status
    reason: str | None = None
    source: Source | None = None
    value: float | None = None
    uncertainty: float | None = None
    bound: Bound | None = None
    model: float | None = None
    verdict: Verdict | None = None
    paths: tuple[Path, ...] | None = None
    ports: Mapping[str, float] | None = None
    asm: tuple[str, ...] = ()
    seed: int | None = None
    helpers: tuple[str, ...] = ()
    initial_values: Mapping[str, str] = {}
    validation: Mapping[str, float] = {}
    model_id: str | None = None
    arch: ArchName = "x86_64"
    # What the model is asked about, as `str(Instruction)`: one copy of an opcode, or all of a snippet.
    instructions: tuple[str, ...] = ()
    samples: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    # What only some records have, such as a divider's `cases` or the `uop_kind` that was counted.
    details: Mapping[str, Any] = {}

    def as_record(self) -> dict[str, Any]:
        record = self._asdict()
        if self.paths is not None:
            record["paths"] = [path.as_record() for path in self.paths]
        record["format_version"] = FORMAT_VERSION
        return record


class _Latency(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def bound(self) -> Bound: ...
    @property
    def case(self) -> Case | None: ...


_P = TypeVar("_P", bound=_Latency)


def headline(paths: Iterable[_P]) -> _P | None:
    """The path that stands for a latency record: the longest exact one, else the longest bound."""
    measured = [path for path in paths if path.value is not None]
    return max(
        measured,
        key=lambda path: (path.bound == "exact", path.case != "fast", path.value),
        default=None,
    )
