"""What the hardware did with one opcode or snippet in one mode. Nothing here depends on a model."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from pyexegesis.core.measurement import KINDS, Bound, Case, Mode, Path, PathKind, Relative, Source, Status
from pyexegesis.core.value import NO_ITEMS, Value
from pyexegesis.isa import ArchName

UopKind = Literal["dispatched", "executed"]
PortKind = Literal["counted", "confined"]


class ObservedPath(Value, frozen=True):
    """The latency from one input of an instruction to one output. Its ends are named as in `Path`."""

    source: str
    destination: str
    value: float | None
    bound: Bound = "exact"
    uncertainty: float | None = None
    status: Status = "ok"
    case: Case | None = None
    instruction: str = ""  # the measured instruction with this chain's registers
    asm: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()
    samples: tuple[float, ...] = ()
    kind: PathKind | None = None
    reference: tuple[str, ...] | None = None
    reference_value: float | None = None
    short_chain: float | None = None
    way_back: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        """A divider's slow case is the one that a model describes, so it has the plain name."""
        return _path_name(self.source, self.destination, self.case)


@lru_cache(maxsize=4096)
def _path_name(source: str, destination: str, case: Case | None) -> str:
    return f"{source}->{destination}" + ("(fast)" if case == "fast" else "")


class Ports(NamedTuple):
    """Where the uops ran.

    A set is named by its ports on the map, as p015, and a counter as the CPU's counter table names it.
    A record of format 1 has no map, and names a set as a resource of LLVM's model or as `ports(BLOCKER)`.
    """

    uops: Mapping[str, float] | None = None  # empty if it uses no port, and None if that is unknown
    kind: PortKind | None = None  # `uops` has what counters saw, or is `sets`; another tool does not say
    bound: Bound | None = None  # of counted ports, which helpers may inflate
    sets: Mapping[str, float] | None = None  # uops that may use any port of a set
    confined: Mapping[str, float] | None = None  # to each clearly measured set, its subsets included
    map: str = ""  # as `map_text` writes it
    cycles: float | None = None  # that it takes on its own, so that its uops have ports enough for this

    @property
    def by_set(self) -> Mapping[str, float] | None:
        return self.uops if self.kind == "confined" else self.sets


class Repeat(Value, frozen=True):
    """One value, read again in a fresh process."""

    seed: int | None
    value: float | None = None  # None when it failed or did not settle
    uncertainty: float = 0.0
    bound: Bound = "exact"
    ports: Ports | None = None  # in place of a port's value, which depends on how a model groups the ports
    reference_value: float | None = None  # of a path, as that process read them
    short_chain: float | None = None


class LoopRun(NamedTuple):
    """How a compiled loop ran."""

    trips: tuple[int, ...]  # in each of the runs whose times were subtracted
    path: Mapping[str, float]  # the share of the trips in which each block ran, by its offset in its function
    is_steady: bool  # every trip ran just the observation's `instructions`
    data: str
    footprint_bytes: int
    offset_in_line: int  # of its first instruction


class Reduced(NamedTuple):
    """Some of the instructions of a block or a loop, measured as a block of their own."""

    name: str  # their hex
    asm: tuple[str, ...]
    instructions: tuple[str, ...]
    value: float
    uncertainty: float


class Observation(Value, frozen=True):
    opcode: str | None  # None for a snippet
    mode: Mode
    cpu: str  # the canonical ID of the target that it was measured for
    arch: ArchName
    host: str | None
    status: Status
    reason: str | None = None
    source: Source | None = None
    value: float | None = None
    uncertainty: float | None = None
    bound: Bound | None = None
    samples: tuple[float, ...] = ()
    validation: Mapping[str, float] = NO_ITEMS  # events that would spoil the value, such as cache misses
    notes: tuple[str, ...] = ()

    # The code that ran.
    instructions: tuple[str, ...] = ()  # as `str(Instruction)`: one copy of an opcode, or all of a snippet
    asm: tuple[str, ...] = ()
    helpers: tuple[str, ...] = ()
    initial_values: Mapping[str, str] = NO_ITEMS
    seed: int | None = None
    code: bytes | None = None  # only on request, since it is large

    # What only one mode has.
    paths: tuple[ObservedPath, ...] | None = None
    cases: Mapping[Case, float] = NO_ITEMS  # a divider's inverse throughputs
    uop_kind: UopKind | None = None
    uop_methods: tuple[str, ...] = ()
    ports: Ports | None = None
    port_counts: Mapping[str, str] = NO_ITEMS  # what each issue counter counts, as its table says

    # What only a user's code has.
    name: str | None = None  # of a loop, marked region, block or variant
    function: str | None = None
    events: Mapping[str, float] | None = None  # perf events an iteration
    relative: Relative | None = None  # its cycles over the first variant's
    occurrence: int = 0  # how many pieces of its run, before it, have the same text
    loop: LoopRun | None = None

    # Values that were found with a fact about the core, or the two speeds of a throughput.
    related: Mapping[str, float | str] = NO_ITEMS

    # What a validation adds.
    machine: str | None = None  # where a run has several
    reduced: Reduced | None = None  # the fewest instructions that still showed a model's error
    repeats: Mapping[str, Sequence[Repeat]] = NO_ITEMS  # by a path's name, `port:NAME`, or "" for `value`

    # What a file in llvm-exegesis's format adds.
    is_foreign: bool = False  # llvm-exegesis measured it, so helpers and hidden chains are in its value
    triple: str | None = None
    config: str = ""

    @property
    def port_uops(self) -> Mapping[str, float]:
        return (self.ports and self.ports.uops) or {}

    @property
    def port_usage(self) -> Mapping[str, float] | None:
        return self.ports.sets if self.ports and self.ports.map else None

    @property
    def are_ports_sets(self) -> bool:
        return self.ports is not None and self.ports.kind == "confined"

    @property
    def is_fact(self) -> bool:
        """If so, its `opcode` is the fact's name, and may be no opcode."""
        return self.mode in KINDS

    @property
    def is_block(self) -> bool:
        """If so, its `name` is its hex."""
        return not self.loop and bool(re.fullmatch("([0-9a-f]{2})+", self.name or ""))

    @property
    def has_value(self) -> bool:
        return self.value is not None or bool(self.port_uops)

    @property
    def subject(self) -> str:
        """The opcode, or a name that stays with a snippet for as long as its code is the same."""
        return self.opcode or subject_of(self.asm or self.instructions, self.occurrence)


def subject_of(lines: Sequence[str], occurrence: int = 0) -> str:
    import hashlib

    digest = hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:10]
    return f"snippet-{digest}" + (f"-{occurrence + 1}" if occurrence else "")


def main_path(paths: Sequence[ObservedPath | Path], value: float | None = None) -> int | None:
    """The index of the path that stands for a latency: the longest exact one, else the longest bound.

    Where an observation's `value` is given, a path that has it comes first: measuring may have had
    reason to choose another. A false dependency comes last, and an unstable path after its equals.
    """
    best, highest = None, None
    for index, path in enumerate(paths):
        if (cycles := path.value) is not None:
            rank = (
                path.kind != "false_dependency",
                cycles == value,
                path.bound == "exact",
                path.case != "fast",
                round(cycles),
                path.status == "ok",
                cycles,
            )
            if highest is None or rank > highest:
                best, highest = index, rank
    return best
