"""What the learner is told about AArch64."""

from generators.codec.target import LearningTarget
from pyexegesis.isa import Instruction


class Target(LearningTarget):
    assembler_options = ("-mattr=+all",)
    separator = "brk #0"  # the assembler restricts what may follow a MOVPRFX

    def corrected_text(self, instruction: Instruction, text: str) -> str:
        """These are cases that LLVM prints rightly only through an alias."""
        name = instruction.opcode.name
        if name.endswith("roX") and instruction.operands[-2:] == (0, 0):
            return text.partition(", lsl")[0] + "]"  # an index that is not scaled
        return (
            text.removesuffix(" #0").removesuffix(",")
            if name.startswith(("TENTER", "TEXIT", "TCHANGE"))
            else text
        )
