"""What an instruction set adds to the rules that give a user's snippet its starting state."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import IntEnum
from functools import cache
from typing import Literal, NamedTuple

from pyexegesis.arch.values import lanes
from pyexegesis.isa import Instruction, Line, Opcode, Register

# scale: a shift, product or extension, whose result can only be an offset from a pointer.
# select: its result is one of its sources. divide: it faults on a divisor of zero.
Operation = Literal["scale", "select", "divide"]


class Use(IntEnum):
    """What a register's value serves as. One that has several uses is given a value for the highest."""

    DATA = 0
    ZERO = 1  # the top half of a dividend, or what is added to a divisor
    INDEX = 2  # or a stride, or whatever else is added to a pointer
    ROW_STRIDE = 3  # between the rows of a matrix that one instruction loads or stores
    DIVISOR = 4
    POINTER = 5


class InitialValue(NamedTuple):
    register: str
    number: int
    meaning: str | None  # in words, for a note; None where the user need not be told


class TrialRun(NamedTuple):
    """A run before the timed ones, to find a fault that raises no signal."""

    last: Instruction  # goes after the snippet's lines, and stores a status
    iterations: int
    status_address: int
    status_bytes: int
    fault: Callable[[bytes], str | None]  # from the status


class UserCode(ABC):
    """Registers are named by their roots."""

    general: Sequence[str]
    stack_pointer: str
    scratch_pointer: str  # where llvm-exegesis puts the address of its scratch memory
    flags: str
    spare_counters: Sequence[str]  # for the loop, where the snippet takes the usual one
    cannot_count: Collection[str] = ()
    stay_pointers: Collection[str] = ()  # whatever is written to them
    control_bits: Mapping[str, int]  # the bits that a value for a control register may have
    address_bits: int  # in a process's addresses
    system_calls: Collection[str]  # opcodes
    # Regular expressions for the names of opcodes, and of registers.
    operations: Mapping[Operation, str]
    element_types: Mapping[str, str]  # of an opcode's sources, where they are not f32
    vectors: str
    sign_extended: str | None = None  # where a short declared value is sign-extended

    @cache  # noqa: B019
    def operation(self, opcode: Opcode) -> Operation | None:
        return next((kind for kind, names in self.operations.items() if re.match(names, opcode.name)), None)

    def is_vector(self, root: str) -> bool:
        return bool(re.fullmatch(self.vectors, root))

    def first_bit(self, register: Register) -> int:
        """Where a part of a general register starts in its root."""
        return 0

    @abstractmethod
    def special_uses(self, opcode: Opcode, reads: Collection[str], sources: Sequence[str]) -> dict[str, Use]:
        """The uses that operands' roles do not show. `sources` are the operands outside an address."""

    @abstractmethod
    def safe_value(self, register: Register, reader: Opcode, is_zero: bool) -> InitialValue | None:
        """For an input that is no general register. None if it needs no value."""

    def implied_values(
        self, lines: Sequence[Line], roots: Collection[str], given: Collection[str]
    ) -> list[InitialValue]:
        """What else must be set for code that touches `roots`, where the registers in `given` have values."""
        return []

    def reload(
        self, lines: Sequence[Line], values: Mapping[str, int], declared: Collection[str]
    ) -> tuple[list[Instruction], list[str]]:
        """Instructions that set again what each iteration uses up, and notes for the user."""
        return [], []

    def trial_run(self, lines: Sequence[Line]) -> TrialRun | None:
        return None

    def _vector_value(self, name: str, bits: int, reader: Opcode, is_zero: bool) -> InitialValue:
        if is_zero:
            return InitialValue(name, 0, "0")
        # Single precision also suits integer code.
        kind = next(
            (kind for kind, names in self.element_types.items() if re.match(names, reader.name)), "f32"
        )
        return InitialValue(name, lanes(1.0, kind, bits), f"1.0 in each {kind} lane")
