"""What the snippet generator and the runner ask of an instruction set."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from pyexegesis.arch.values import Case
from pyexegesis.core.value import Value
from pyexegesis.isa import Instruction, Opcode, OperandValue

GENERAL = "general"
VECTOR = "vector"
FLAGS = "flags"
MEMORY = "memory"
# Enough chains for a latency of four on four pipes. Where they are too few, measuring shows it.
MOST_COPIES = 16

Wrapper = Callable[[Instruction], Sequence[Instruction]]
"""Gives the instruction among others that keep it valid, such as a call before a return."""


class Encode(Protocol):
    def __call__(self, *instructions: Instruction) -> bytes: ...


class Unsupported(Exception):
    """The snippet cannot be made on this processor. The message is the reason that users see."""


class Slot(Value, frozen=True, cache_hash=True):
    """A place that an instruction reads or writes: a register, a group of flags, or memory."""

    file: str  # GENERAL, VECTOR, FLAGS, MEMORY or one of the target's register files
    source: str | None  # its name as the start of a path; None when it is not an input
    destination: str | None  # its name as the end of a path; None when it is not an output
    choices: tuple[str, ...] = ()  # registers that may hold it; for FLAGS, one flag of the group
    operands: tuple[int, ...] = ()  # where the chosen register goes; empty for an implicit one
    value: int = 0
    pinned: bool = False  # another value would fault or change the timing
    merges: bool = False  # written only in part, so the old value is an input on some cores
    addresses: bool = False  # part of the address of a memory access
    optional: bool = False  # an index register, left out unless a path starts at it
    walks: bool = False  # a pointer that each execution moves on
    steady: bool = False  # a pointer that is written back as it was
    step: int = 0  # a pointer with no displacement: each copy has one of its own, this much further on
    part: int = 0  # the register of a tuple that a chain goes through


class Usage(Value, frozen=True, cache_hash=True):
    """How to run an opcode validly. It names no opcode, so those of one shape share their plans."""

    slots: tuple[Slot, ...]
    operands: tuple[OperandValue, ...]  # immediates; None where a slot's register goes
    dialect: Hashable = None  # which helpers suit it, in the target's own terms
    state: tuple[tuple[str, int], ...] = ()  # control registers that it needs set
    memory: bytes = b""  # what it finds at layout.DATA
    memory_bytes: int = 0
    memory_carrier: str | None = None  # the file whose loads and stores can close a chain through memory
    displacement: tuple[int, int] | None = None  # the operand that moves a copy's address, and the step
    loads_pointer: bool = False  # the result is the memory word itself, so it can be the next address
    case: Case | None = None  # the operand values, for a divider
    only_source: str | None = None  # this usage exists for the paths from one input
    wrapper: Wrapper | None = None
    wrapper_is_skipped: bool = False  # it is only padding that a branch jumps over
    leaves_core: bool = False  # its time is that of memory or of a shared unit, and only bounds the core's
    varies: bool = False  # its time depends on its operands' values, in more ways than two cases show
    has_no_text: bool = False  # no assembler takes it, so it is listed as bytes
    no_latency: str | None = None  # why no chain can be formed
    unrelated: frozenset[tuple[str, str]] = frozenset()  # inputs and outputs that no path joins
    most_copies: int = MOST_COPIES


class Helpers(Protocol):
    """Instructions that join and cut dependencies. A register is named by its root, a flag by itself."""

    crossings: Sequence[tuple[str, str]]  # the pairs of files that `transfer` joins, a file with itself too

    def registers(self, file: str) -> tuple[str, ...]:
        """The root registers that these helpers can use; for FLAGS, one flag."""

    def transfer(self, files: tuple[str, str], source: str, destination: str) -> Sequence[Instruction]:
        """Makes `destination` wait for `source`: between files, by a cycle at least.

        From FLAGS, the destination keeps its value and its own dependency.
        """

    def quick_transfer(self, files: tuple[str, str], source: str, destination: str) -> Sequence[Instruction]:
        """A one-cycle operation, where `transfer` is a slower one. Otherwise empty."""

    def add_dependency(self, source: str, destination: str) -> Sequence[Instruction]:
        """Makes one general register wait for another, and keeps its value."""

    def restore(self, file: str, register: str, keeper: str) -> Sequence[Instruction]:
        """Gives `register` the keeper's value, and keeps its dependency. Empty where nothing can."""

    def delay(self, file: str, register: str) -> Sequence[Instruction]:
        """Lengthens the chain through `register`, and keeps its value and the flags. May be empty."""

    def reset(self, file: str, register: str, keeper: str) -> Sequence[Instruction]:
        """Gives `register` the keeper's value, and cuts its dependency. For FLAGS, the keeper is zero."""

    def load(self, file: str, register: str, base: str, size: int) -> Instruction: ...

    def store(self, file: str, register: str, base: str, size: int) -> Instruction: ...

    def settable(self, file: str, root: str) -> str:
        """The part of a root register to give an initial value."""


class Probe(NamedTuple):
    """What the driver reads at each edge of a window."""

    kind: Literal["clock", "rdpmc", "read"] = "clock"
    words: int = 1  # 64-bit words in one reading
    counters: tuple[int, ...] = ()  # rdpmc: a hardware counter's number for each word
    descriptor: int = -1  # read: the perf event group


class Harness(Protocol):
    """The machine code round a snippet. It shares its state with the runner through `layout`."""

    audit_arch: int  # the kernel's name for this system call convention
    traps_after: bool  # whether a breakpoint reports the address of the next instruction

    def driver(self, probe: Probe) -> bytes:
        """A C function that runs layout.WINDOWS into layout.READINGS, and the clock's into layout.TICKS too.

        It returns nonzero after a fault.
        """

    def fault_handler(self) -> bytes:
        """A signal handler that notes the fault and leaves through the driver. It returns if none runs."""

    def set_register(self, register: str, value: int, constant: Callable[[bytes], int]) -> tuple[int, bytes]:
        """Its rank (lower ranks run first) and its code. `constant` gives the address of some bytes."""

    def loop_start(self, counter: str | None) -> bytes: ...

    def loop_end(
        self, body_size: int, counter: str | None, keeps_flags: bool, rewound: tuple[tuple[str, int], ...]
    ) -> bytes: ...


class UopProbes(NamedTuple):
    """Instructions to try beside one whose uops are wanted. Which of them serve is found by measuring."""

    # Given a spare general register: those that may take a dispatch slot and no port, the best first.
    fillers: Callable[[str], Sequence[Instruction]]
    slow: Sequence[str]  # opcodes of one input and a long latency; the first that the processor has is used
    elsewhere: str  # an opcode that takes a dispatch slot and no integer port
    # Given the bits in the widest vector in use: opcodes that may keep one set of ports busy, the
    # best first. They have no implicit register but the flags, and between them use every kind of port.
    blockers: Callable[[int], Sequence[str]]
    # Given an instruction's bytes: the bits that it works on, where its registers may be narrower.
    vector_length: Callable[[bytes], int] = lambda _: 0
    uops_in_slot: int = 1  # the most, apart from those that access memory, that share a dispatch slot


class Target(NamedTuple):
    """Facts about one instruction set, as far as one processor has it."""

    harness: Harness
    counter: str  # the general register that generated snippets leave to the loop
    one_cycle_chain: Instruction  # register to register, one cycle on every core: the clock meter's unit
    check_chain: Instruction  # another chain of a whole number of cycles, to check that unit against
    nop: Instruction  # takes a dispatch slot and no execution unit
    fence: Instruction  # nothing after it starts until all before it have finished
    may_share_core: bool  # the core may run a second hardware thread, which a virtual machine can hide
    nop_width: int | None  # the NOPs a cycle that such a core is known to reach; it only tells a shared core
    uop_probes: UopProbes
    # The first is the usual one: for a divider, the slow case. Raises Unsupported if there is none.
    usages: Callable[[Opcode], Sequence[Usage]]
    helpers: Callable[[Any], Helpers]  # for a usage's dialect
    # Where cores are rationed in current: an opcode that draws about the most, and its cycles at full pace.
    most_power: tuple[str, float] | None = None
