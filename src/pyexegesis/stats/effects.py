"""What an instruction does, as far as the statistics need to know.

A set of registers is an integer with one bit for each architectural register.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from pyexegesis.isa import Instruction, Line, Register

GPRS = (1 << 32) - 1
VECTORS = GPRS << 32
MASKS = 0xFFFF << 64  # x86's k0-k7, and SVE's predicates
FLAGS = 1 << 80
FILES = {"gpr": GPRS, "vector": VECTORS}


class Flow(Enum):
    NEXT = auto()
    CALL = auto()
    BRANCH = auto()  # conditional
    JUMP = auto()
    INDIRECT_JUMP = auto()
    RETURN = auto()
    TRAP = auto()


class Access(NamedTuple):
    """Memory at a register plus a constant."""

    base: int
    offset: int
    is_indexed: bool = False
    is_push_or_pop: bool = False
    moved: tuple[int, ...] = ()  # the registers that it only copies to or from memory, in address order
    is_only_loaded: bool = False  # though the instruction stores too, as a push from memory does


class Assignment(NamedTuple):
    """destination = source + offset + sign * addend, rounded down to `alignment`. Register 0 is zero."""

    destination: int
    source: int
    offset: int = 0
    addend: int = 0
    sign: int = 1
    alignment: int = 1


class Effect(NamedTuple):
    reads: int = 0
    writes: int = 0
    # Inputs only if they hold a value that nothing has read: a call's arguments, a partial write's rest.
    may_read: int = 0
    named: int = 0  # the registers that count as used
    flow: Flow = Flow.NEXT
    load_bytes: int = 0  # -1 where the width is not known
    store_bytes: int = 0
    access: Access | None = None
    assignment: Assignment | None = None
    # Any of: nop, barrier, alu, partial_write, byte_update, flag_spill, flag_fill; relative for one that
    # names an address by its distance, and page if that is only the address's page; converts for one that
    # uses memory only because it cannot name a register; and commutes if its first two sources may swap.
    tags: frozenset[str] = frozenset()
    offset_from: int = 0  # the register that it adds a constant to, if that could be the offset in a page


class TableEntry(NamedTuple):
    size: int
    is_signed: bool = False
    shift: int = 0


class Machine(Protocol):
    """The facts of one instruction set and its calling convention."""

    stack_pointer: int
    frame_pointer: int
    arguments: Sequence[Sequence[int]]  # in the order they are assigned, for each register file
    set_on_entry: int
    callee_saved: int
    red_zone_bytes: int

    def effect(self, instruction: Instruction, prefixes: tuple[str, ...]) -> Effect: ...

    def address_in(self, line: Line, previous: int | None) -> int | None:
        """The address that an instruction without a relocation names.

        `previous` is the address that its source register was given, if any.
        """

    def table_entry(self, instructions: Sequence[Instruction]) -> TableEntry:
        """How the instructions that lead to an indirect jump, the jump first, read a table."""

    def last_case(self, compare: Instruction) -> int | None:
        """The constant of a comparison that may guard a jump table."""

    def register_totals(self, features: frozenset[str]) -> dict[str, int]: ...


class RegisterBits:
    """From LLVM's register names to bits."""

    def __init__(self, registers: Mapping[str, Register], roots: Mapping[str, int]) -> None:
        self._registers = registers
        self._roots = roots

    def of(self, name: object) -> int:
        """Zero for an immediate, and for a register that is not tracked."""
        if not isinstance(name, str):
            return 0
        register = self._registers[name]
        return self.of_all(register.parts) if register.parts else self._roots.get(register.root, 0)

    def of_all(self, names: Iterable[object]) -> int:
        bits = 0
        for name in names:
            bits |= self.of(name)
        return bits


def each_register(registers: int) -> Iterator[int]:
    while registers:
        lowest = registers & -registers
        yield lowest
        registers ^= lowest


def flow_of(traits: frozenset[str]) -> Flow:
    if "call" in traits:
        return Flow.CALL
    if "return" in traits:
        return Flow.RETURN
    if "indirect" in traits:
        return Flow.INDIRECT_JUMP
    if "branch" in traits:
        return Flow.BRANCH if "conditional" in traits else Flow.JUMP
    return Flow.NEXT


def tags_of(**facts: object) -> frozenset[str]:
    return frozenset([tag for tag, holds in facts.items() if holds])
