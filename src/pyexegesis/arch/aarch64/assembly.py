"""Shorthand for the AArch64 instructions that the harness and the helpers write by name."""

from functools import cache

from pyexegesis.isa import Instruction, OperandValue
from pyexegesis.tables import load_isa

WORD = 4  # bytes in an instruction, and in a step of a branch
IF_EQUAL = 0
FULL_SYSTEM = 15  # a barrier's scope


def op(name: str, *operands: OperandValue) -> Instruction:
    return Instruction(load_isa("aarch64").opcode(name), operands)


@cache
def part(root: str, letter: str) -> str:
    """A general or vector register under another width's letter: W3 for X3, Q3 or D3 for Z3."""
    return letter + root[1:]
