"""The parts of an instruction that probes vary, and the values that each can take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pyexegesis.codec.store import Place
from pyexegesis.isa import Instruction

# A range at least this long is tried as a plain number before it is enumerated.
_NUMBER_FROM = 256


@dataclass(frozen=True, eq=False)
class Domain:
    """Values that operands of many opcodes range over. There is one object for each such set."""

    kind: Literal["register", "immediate", "address"]
    values: Sequence[Any]

    @cached_property
    def is_number(self) -> bool:
        return isinstance(self.values, range) and len(self.values[:_NUMBER_FROM]) == _NUMBER_FROM

    @cached_property
    def samples(self) -> tuple[Any, ...]:
        """The plainest value, then enough others to tell apart the maps that LLVM uses."""
        values = self.values
        if self.is_number:
            far = values[-1] or values[0]
            return (0, 1 if far > 0 else -1, far // 3, far)
        last = len(values) - 1
        return tuple(values[index] for index in sorted({0, min(1, last), last // 3, 2 * last // 3, last}))


@dataclass(frozen=True, slots=True, eq=False)
class Part:
    """An operand, or neighbouring operands that vary as one."""

    place: Place
    domain: Domain
    copies: tuple[int, ...] = ()  # the operands tied to it

    @property
    def stored_place(self) -> int | tuple[int, int]:
        return self.place if isinstance(self.place, int) else (self.place.start, self.place.stop)


def with_values(instruction: Instruction, choices: Iterable[tuple[Part, Any]]) -> Instruction:
    operands = list(instruction.operands)
    for part, value in choices:
        operands[part.place] = value
        for copy in part.copies:
            operands[copy] = value
    return Instruction(instruction.opcode, tuple(operands))


def varied(instruction: Instruction, part: Part, values: Iterable[Any]) -> list[Instruction]:
    return [with_values(instruction, [(part, value)]) for value in values]
