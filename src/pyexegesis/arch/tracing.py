"""What an instruction set adds to tracing a block, which checks each address before it is used."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import Encode
from pyexegesis.isa import Instruction, Line

# Words of layout.ACCESSES: the next entry of the log, the two routines, and room to save registers.
NEXT_ENTRY, CHECKER, LOGGER, SAVED = range(layout.ACCESSES.start, layout.ACCESSES.start + 32, 8)
# Pairs of a start and a size, ended by a zero. The routines' stack lies just below.
RANGES = layout.Region(layout.ACCESSES.start + 256, 768)
VALUES = layout.Region(RANGES.end, 64 * layout.KIB)  # that a loop loads to set registers again
LOG = layout.Region(VALUES.end, layout.ACCESSES.end - VALUES.end)
THREAD = layout.DATA + layout.MIB // 2 + 0x540  # the thread pointer, which must not be the process's own
WIDEST_ACCESS = 1024  # bytes: four of the longest scalable vectors


class Access(NamedTuple):
    """One place in memory that an instruction reaches. Registers are named by their roots."""

    address: tuple[Instruction, ...]  # these leave the address in the first argument of the routines
    registers: tuple[str, ...]  # that the address is made of
    size: int
    loads: bool
    stores: bool
    moves: tuple[str, ...] = ()  # a pointer that it moves on, and the other registers that decide how far
    into: str | None = None  # where a pair is loaded, the register that this half goes to
    is_unbounded: bool = False  # it may go on from its address, for any distance
    offset: str | None = None  # a register that adds to the address in a way that is not traced


class Reference(NamedTuple):
    """What an instruction names by its distance from itself."""

    position: int  # from the start of the block
    size: int  # of the access; 0 where only the address is taken
    alignment: int = 1  # that the address must have


class Tracing(ABC):
    # Regular expressions for the names of opcodes.
    volatile: str  # those whose results differ from one run to the next
    untraceable: str  # those that reach memory, or change the process, in a way that `accesses` does not tell
    # With them no result is a denormal, which arbitrary values would soon give and real ones seldom do.
    flushing_denormals: Mapping[str, int]
    spare_registers: Sequence[str] = ()  # if a guard needs one that the block leaves alone, those that serve
    store_registers: Sequence[str]  # for `store`; none ever counts a loop or is a spare one

    def __init__(self, encode: Encode) -> None:
        self._encode = encode

    @abstractmethod
    def accesses(self, line: Line) -> Sequence[Access]:
        """A prefetch is among them, and neither loads nor stores."""

    def can_trace(self, instruction: Instruction) -> bool:
        return not re.match(self.untraceable, instruction.opcode.name)

    def is_volatile(self, instruction: Instruction) -> bool:
        return bool(re.match(self.volatile, instruction.opcode.name))

    @abstractmethod
    def thread_register(self, instruction: Instruction) -> str | None:
        """The one that it reads, and that must therefore hold THREAD."""

    @abstractmethod
    def reference(self, line: Line, offset: int) -> Reference | None:
        """Of a line that is so far into its block."""

    @abstractmethod
    def relocator(self, line: Line) -> Callable[[int, int], bytes]:
        """For a line with a reference: from a target and the line's own address to its bytes."""

    @abstractmethod
    def store(self, size: int) -> Instruction:
        """Of the second of `store_registers`, to the address in the first."""

    @abstractmethod
    def routines(self) -> tuple[bytes, int]:
        """The checker, which logs an address and traps unless it is in RANGES; and the logger's offset."""

    @abstractmethod
    def guard(self, access: Access, target: int | None, spare: str | None) -> bytes:
        """Code to go before the instruction, which changes nothing. `spare` holds NEXT_ENTRY's address.

        `target` is the address of an access that is a `Reference`.
        """

    def displaced(self, line: Line, distance: int) -> Line | None:
        """The instruction with its address moved, if it can be."""
        return None

    @abstractmethod
    def count_down(self, counter: str, body_size: int) -> bytes:
        """Go back over so many bytes, until the register is zero. It keeps the carry flag."""
