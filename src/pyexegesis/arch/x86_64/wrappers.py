"""The instructions that a branch, or an x87 push or pop, needs around it for its copies to be valid."""

from collections.abc import Sequence

from pyexegesis.arch.target import Encode
from pyexegesis.arch.x86_64.assembly import at, op
from pyexegesis.arch.x86_64.helpers import X87_STACK
from pyexegesis.isa import Instruction

TARGET_REGISTER = "RAX"


def _padding() -> list[Instruction]:
    """Never run. Branch predictors track only a few branches in each cache line."""
    return [op("NOOPL", "RAX", 1, "RAX", 0x1000, None)] * 3


class BranchWrappers:
    def __init__(self, encode: Encode) -> None:
        self._encode = encode

    def spaced(self, branch: Instruction) -> Sequence[Instruction]:
        return [branch._replace(operands=(len(self._encode(*_padding())),)), *_padding()]

    def through_register(self, branch: Instruction) -> Sequence[Instruction]:
        rest = [branch, *_padding()]
        return [op("LEA64r", branch.operands[0], *at("RIP", len(self._encode(*rest)))), *rest]

    def through_memory(self, branch: Instruction) -> Sequence[Instruction]:
        rest = [op("MOV64mr", *branch.operands, TARGET_REGISTER), branch, *_padding()]
        return [op("LEA64r", TARGET_REGISTER, *at("RIP", len(self._encode(*rest)))), *rest]

    def called(self, leave: Instruction) -> Sequence[Instruction]:
        """A return is predicted only after a call."""
        function = [*_padding(), leave, *_padding()]
        onward = op("JMP_1", len(self._encode(*function)))
        return [op("CALL64pcrel32", len(self._encode(onward, *_padding()))), onward, *function]


def level_x87_stack(instruction: Instruction) -> Sequence[Instruction]:
    pushes = instruction.opcode.x87_pushes
    return [*[op("LD_Frr", X87_STACK[-1])] * -pushes, instruction, *[op("ST_FPrr", "ST0")] * pushes]
