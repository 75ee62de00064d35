"""What a measured model must know of an instruction set: which operands can change an opcode's cost."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.isa import Instruction, Opcode

Terms = Sequence[tuple[str, int]]
"""Registers, each with its factor."""


class Address(NamedTuple):
    terms: Terms
    offset: int
    size: int  # of the access, in bytes
    is_relative: bool = False  # the offset counts from the next instruction


class PipelineRules:
    """They say what to look for. Whether it matters on a core is found by measuring."""

    # For each condition flag, the group with which cores rename it. None where the flags are one register.
    flag_groups: Mapping[str, str] = {}

    def flags_read(self, instruction: Instruction) -> frozenset[str]:
        """Its groups of flags, by the condition that it really tests."""
        return frozenset()

    def shape(self, instruction: Instruction) -> str:
        """The name of the facts about operands like these, or "" for plain ones."""
        return ""

    def address(self, instruction: Instruction, is_store: bool) -> Address | None:
        """Of its load or its store. None where that cannot be told."""
        return None

    def stack_step(self, opcode: Opcode) -> int:
        """The bytes that a push or a pop adds to the stack pointer."""
        return 0

    def may_fuse(self, second: Opcode) -> bool:
        """A quick test, which every second instruction of a pair passes."""
        return True

    def pairs_like(self, first: Instruction, second: Instruction) -> Sequence[str]:
        """The `fusion` facts that must all hold for these two to fuse. None if they cannot."""
        return ()
