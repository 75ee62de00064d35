"""The calling convention and the ELF conventions, and what an instruction does to control flow and the frame.

A set of registers is an integer with one bit for each architectural register.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Literal, NamedTuple

from pyexegesis.core.memo import Memo
from pyexegesis.isa import Instruction, Line, OperandValue, Register

GPRS = (1 << 32) - 1
VECTORS = GPRS << 32
MASKS = 0xFFFF << 64  # mask or predicate registers
FLAGS = 1 << 80
FILES = {"gpr": GPRS, "vector": VECTORS}
# A branch is conditional. These are strings because looking up a member of an Enum took 5% of `stats`.
Flow = Literal["next", "call", "branch", "jump", "indirect_jump", "return", "trap"]
Sum = Sequence[tuple[int, int]]
"""Registers, each with its factor. Register 0 stands for the number one."""


class StackAccess(NamedTuple):
    """Memory at the stack or frame pointer plus a constant."""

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


class Action(NamedTuple):
    reads: int = 0
    writes: int = 0
    # Inputs only if they hold a value that nothing has read: a call's arguments, a partial write's rest.
    may_read: int = 0
    named: int = 0  # the registers that count as used
    flow: Flow = "next"
    load_bytes: int = 0  # -1 where the width is not known
    store_bytes: int = 0
    access: StackAccess | None = None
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


class Abi(ABC):
    stack_pointer: int
    frame_pointer: int
    arguments: Sequence[Sequence[int]]  # in the order they are assigned, for each register file
    set_on_entry: int
    callee_saved: int
    red_zone_bytes = 0
    filler: bytes  # what a linker puts between functions
    encoding_suffix = ""  # ends the name of an opcode that is only another encoding of an instruction
    # Relocation types: those that count from their own place, and those whose addend is the address meant.
    relative_relocations: Collection[int]
    addend_relocations: Collection[int]
    pointer_relocations: Collection[int]  # they put an address in a word of data
    slot_relocations: Collection[int]  # they name a symbol's slot in the GOT
    relative_field_bytes = 0  # from a relative field to the place that its instruction counts from
    mapping_symbols: Sequence[str] = ()  # up to any dot, the names that mark where code and where data starts

    def __init__(self, registers: Mapping[str, Register], bits: Mapping[str, int]) -> None:
        """`bits` has a name for each register that is tracked."""
        roots = {registers[name].root: bit for name, bit in bits.items()}
        self._bit: Mapping[OperandValue, int] = Memo(lambda name: _bits_of(name, registers, roots))

    def bit_of(self, register: str) -> int:
        return self._bit[register]

    def _bits(self, names: Iterable[OperandValue]) -> int:
        return reduce(or_, map(self._bit.__getitem__, names), 0)

    @abstractmethod
    def action(self, instruction: Instruction, prefixes: tuple[str, ...]) -> Action: ...

    @abstractmethod
    def address_in(self, line: Line, previous: int | None) -> int | None:
        """The address that an instruction without a relocation names.

        `previous` is the address that its source register was given, if any.
        """

    def address_sum(self, instruction: Instruction) -> Sum:
        """The registers of its address."""
        opcode, operands = instruction
        factors = {"base": 1, "pointer": 1, "index": self._index_factor(instruction)}
        return [
            (self._bit[value], factors[operand.role])
            for operand, value in zip(opcode.operands, operands, strict=False)
            if operand.role in factors and self._bit[value] & GPRS
        ]

    @abstractmethod
    def _index_factor(self, instruction: Instruction) -> int: ...

    @abstractmethod
    def result_sum(self, instruction: Instruction) -> tuple[int, Sum] | None:
        """A register that it sets to a sum, as long as nothing overflows, and that sum."""

    @abstractmethod
    def table_entry(self, instructions: Sequence[Instruction]) -> TableEntry:
        """How the instructions that lead to an indirect jump, the jump first, read a table."""

    @abstractmethod
    def last_case(self, compare: Instruction) -> int | None:
        """The constant of a comparison that may guard a jump table."""

    @abstractmethod
    def register_totals(self, features: frozenset[str]) -> dict[str, int]: ...


def _bits_of(name: OperandValue, registers: Mapping[str, Register], roots: Mapping[str, int]) -> int:
    """Zero for an immediate, and for a register that is not tracked."""
    if not isinstance(name, str):
        return 0
    return sum({roots.get(registers[part].root, 0) for part in registers[name].parts or (name,)})


def each_register(registers: int) -> Iterator[int]:
    while registers:
        lowest = registers & -registers
        yield lowest
        registers ^= lowest


def flow_of(traits: frozenset[str]) -> Flow:
    if "call" in traits:
        return "call"
    if "return" in traits:
        return "return"
    if "indirect" in traits:
        return "indirect_jump"
    if "branch" in traits:
        return "branch" if "conditional" in traits else "jump"
    return "next"


def tags_of(**facts: object) -> frozenset[str]:
    return frozenset([tag for tag, holds in facts.items() if holds])
