"""The AArch64 operands that can change an opcode's cost."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from pyexegesis.arch.pipeline import Address, PipelineRules
from pyexegesis.isa import Instruction, Opcode

if TYPE_CHECKING:
    from pyexegesis.arch.pipeline_probes import PipelineProbes

_SHIFTS_OPERAND = re.compile(r"(ADD|SUB)S?[WX]rs")
_SHORT_SHIFT = 4  # Arm's cores shift left by up to so many bits in the adder
_VECTOR = re.compile(r"v\d+[if]\d+|^F.*[HSD]r+$|_ZP?[mz]?Z")
# By the start of an opcode's name. Other vector work counts as integer addition.
_DOMAINS = {
    "float_add": r"F(ADD|SUB)",
    "float_multiply": r"F",
    "integer_multiply": r"[SU]?(MUL|ML[AS]|DOT)",
    "logic": r"AND|OR[RN]|EOR|BI[CFT]|BSL|NOT",
    "shuffle": r"ZIP|UZP|TRN|EXT|TB[LX]|DUP|REV|INS",
}


class AArch64Pipeline(PipelineRules):
    stack_pointer = "SP"

    def may_vary(self, opcode: Opcode) -> bool:
        return opcode.name.endswith(("roX", "roW")) or bool(_SHIFTS_OPERAND.match(opcode.name))

    def shape(self, instruction: Instruction) -> str:
        opcode, operands = instruction
        if opcode.name.endswith(("roX", "roW")) and operands[-1:] == (1,):
            return "scaled_load"
        if _SHIFTS_OPERAND.match(opcode.name) and isinstance(shift := operands[-1:] and operands[-1], int):
            return "far_shifted_add" if shift > _SHORT_SHIFT else "shifted_add" * bool(shift)
        return ""

    def address(self, instruction: Instruction, is_store: bool) -> Address | None:
        opcode, operands = instruction
        places = {operand.role: place for place, operand in enumerate(opcode.operands)}
        if "base" not in places or not opcode.memory_bytes:
            return None
        terms, offset = [(str(operands[places["base"]]), 1)], 0
        if "index" in places:
            is_scaled = self.shape(instruction) == "scaled_load"
            terms.append((str(operands[places["index"]]), opcode.memory_bytes if is_scaled else 1))
        elif "displacement" in places and "post_indexed" not in opcode.traits:
            step = opcode.operands[places["displacement"]].step_bytes or opcode.memory_bytes
            offset = step * int(operands[places["displacement"]] or 0)
        return Address(terms, offset, opcode.memory_bytes)

    def domain(self, opcode: Opcode) -> str:
        if not _VECTOR.search(opcode.name):
            return ""
        return next((name for name, start in _DOMAINS.items() if re.match(start, opcode.name)), "integer")

    def probes(self, features: frozenset[str]) -> "PipelineProbes":
        from pyexegesis.arch.aarch64.pipeline_probes import pipeline_probes

        return pipeline_probes()

    def may_fuse(self, second: Opcode) -> bool:
        return True

    def pairs_like(self, first: Instruction, second: Instruction) -> Sequence[str]:
        # The second of every pair takes a result of the first, in a register or in the flags.
        results = {first.operands[0] if first.operands else None, *first.opcode.implicit_writes}
        if results.isdisjoint([*second.operands, *second.opcode.implicit_reads]):
            return ()
        return [f"{_wide(first.opcode)}+{_wide(second.opcode)}"]


@cache
def _wide(opcode: Opcode) -> str:
    return re.sub(r"W(r[si]?|i)?$", r"X\1", opcode.name)
