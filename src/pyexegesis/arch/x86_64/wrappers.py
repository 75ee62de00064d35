"""What must stand round a branch, or an x87 push or pop, for its copies to follow each other."""

from collections.abc import Callable, Sequence

from pyexegesis.arch.x86_64.assembly import at, code, op
from pyexegesis.arch.x86_64.helpers import X87_STACK
from pyexegesis.isa import Instruction

Wrapper = Callable[[Instruction], Sequence[Instruction]]
TARGET_REGISTER = "RAX"


def _padding() -> list[Instruction]:
    """Never run. Branch predictors track only a few branches in each cache line."""
    return [op("NOOPL", "RAX", 1, "RAX", 0x1000, None)] * 3


def spaced(branch: Instruction) -> Sequence[Instruction]:
    return [branch._replace(operands=(len(code(*_padding())),)), *_padding()]


def through_register(branch: Instruction) -> Sequence[Instruction]:
    rest = [branch, *_padding()]
    return [op("LEA64r", branch.operands[0], *at("RIP", len(code(*rest)))), *rest]


def through_memory(branch: Instruction) -> Sequence[Instruction]:
    rest = [op("MOV64mr", *branch.operands, TARGET_REGISTER), branch, *_padding()]
    return [op("LEA64r", TARGET_REGISTER, *at("RIP", len(code(*rest)))), *rest]


def called(leave: Instruction) -> Sequence[Instruction]:
    """A return is predicted only after a call."""
    function = [*_padding(), leave, *_padding()]
    onward = op("JMP_1", len(code(*function)))
    return [op("CALL64pcrel32", len(code(onward, *_padding()))), onward, *function]


def level_x87_stack(instruction: Instruction) -> Sequence[Instruction]:
    pushes = instruction.opcode.x87_pushes
    return [*[op("LD_Frr", X87_STACK[-1])] * -pushes, instruction, *[op("ST_FPrr", "ST0")] * pushes]
