"""The public record: what one opcode or snippet cost in one mode, and what a model says of that."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from pyexegesis.isa import ARCHES, ArchName

FORMAT_VERSION = 2

Kind = Literal[
    "parameter", "port_set", "zero_idiom", "dependency_breaker", "eliminated_move", "fusion", "bypass"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
# A fact about the core as a whole has its kind for a mode, and its name for an opcode.
Mode = Literal["latency", "inverse_throughput", "uops", Kind]
MODES: tuple[Mode, ...] = ("latency", "inverse_throughput", "uops")
FACTS_MODE = "machine"  # to `validate --mode`, all kinds of fact
Status = Literal["ok", "unstable", "unsupported", "failed", "planned"]
Source = Literal["counters", "clock"]
Bound = Literal["exact", "upper", "lower"]
BOUND_SIGNS = {None: "", "exact": "", "upper": "<=", "lower": ">="}
Case = Literal["fast", "slow"]  # the operand values, for a divider
PathKind = Literal["difference", "round_trip", "false_dependency"]
Verdict = Literal["agrees", "differs", "inconclusive"]
UOP_COUNT_KEY = "NumMicroOps"  # the name of the count where it stands among ports


class Relative(TypedDict):
    """A ratio of two values, with its confidence interval."""

    ratio: float
    low: float
    high: float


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

    # A record has the rest only where they are set.
    kind: PathKind | None = None
    # Of a difference: the plain opcodes that were timed in the instruction's place, and their value.
    # Of a round trip: the opcodes on the way back, and the cycles that were taken off for them.
    reference: tuple[str, ...] | None = None
    reference_value: float | None = None
    short_chain: float | None = None  # the value before the scheduler fills, where that is less
    way_back: tuple[str, ...] | None = None  # of a difference: the opcodes that close both chains
    compared: float | None = None  # what is set against `model`, where that is not `value`
    reason: str | None = None  # why the verdict is inconclusive

    def as_record(self) -> dict[str, Any]:
        record = dict(zip(_PATH_KEYS, self, strict=False))
        if self.kind or self.short_chain or self.reason:
            for key, at in _OPTIONAL_KEYS:
                if self[at] is not None:
                    record[key] = self[at]
        return record


_OPTIONAL = Path._fields.index("kind")
_OPTIONAL_KEYS = [(key, at) for at, key in enumerate(Path._fields) if at >= _OPTIONAL]
_PATH_KEYS = ("from", "to", *Path._fields[2:_OPTIONAL])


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
    arch: ArchName = ARCHES[0]
    # What the model is asked about, as `str(Instruction)`: one copy of an opcode, or all of a snippet.
    instructions: tuple[str, ...] = ()
    samples: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    # What only some records have, such as a divider's `cases` or the `uop_kind` that was counted.
    details: Mapping[str, Any] = {}
    port_usage: Mapping[str, float] | None = None  # uops by their sets of numbered ports, as {"p015": 1}
    # Of a user's code.
    name: str | None = None  # of a loop, marked region, block or variant
    function: str | None = None
    events: Mapping[str, float] | None = None  # perf events an iteration
    relative: Relative | None = None  # its cycles over the first variant's

    @property
    def label(self) -> str:
        """What to call it in a table or a message."""
        if self.function and self.name and self.function not in self.name:
            return f"{self.function} {self.name}"
        return self.opcode or self.name or "snippet"

    @property
    def sched_class(self) -> str | None:
        return self.details.get("sched_class")

    @property
    def bottleneck(self) -> str | None:
        return self.details.get("bottleneck")

    @property
    def cases(self) -> Mapping[Case, float]:
        return self.details.get("cases") or {}

    @property
    def code(self) -> bytes:
        """Empty unless it was asked for."""
        return bytes.fromhex(self.details.get("code", ""))

    def as_record(self) -> dict[str, Any]:
        record = self._asdict()
        if self.paths is not None:
            record["paths"] = [path.as_record() for path in self.paths]
        record["format_version"] = FORMAT_VERSION
        return record
