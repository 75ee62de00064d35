"""What a measured model must know of an instruction set: which operands can change an opcode's cost."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from pyexegesis.isa import Instruction, Opcode

if TYPE_CHECKING:
    from pyexegesis.arch.pipeline_probes import PipelineProbes

LINE = 64  # bytes in a cache line
Terms = Sequence[tuple[str, int]]
"""Registers, each with its factor."""
StackUse = Literal["", "push_or_pop", "update", "write", "copy", "address"]
"""What an instruction does with the stack pointer."""


class Address(NamedTuple):
    terms: Terms
    offset: int
    size: int  # of the access, in bytes
    is_relative: bool = False  # the offset counts from the next instruction
    is_thread_local: bool = False
    is_aligned: bool = False  # or the instruction would fault


class PipelineRules(ABC):
    """They say what to look for. Whether it matters on a core is found by measuring."""

    # For each condition flag, the group with which cores rename it. None where the flags are one register.
    flag_groups: Mapping[str, str] = {}
    stack_pointer: str

    def flags_read(self, instruction: Instruction) -> frozenset[str]:
        """Its groups of flags, by the condition that it really tests."""
        return frozenset()

    @abstractmethod
    def may_vary(self, opcode: Opcode) -> bool:
        """Whether `shape` can be other than plain."""

    @abstractmethod
    def shape(self, instruction: Instruction) -> str:
        """The name of the fact about operands like these, or "" for plain ones."""

    @abstractmethod
    def address(self, instruction: Instruction, is_store: bool) -> Address | None:
        """Of its load or its store. None where that cannot be told."""

    @abstractmethod
    def domain(self, opcode: Opcode) -> str:
        """Its kind of vector work, as `bypass` facts name it; "" if it does none."""

    def unmasked(self, opcode: Opcode) -> Opcode:
        """The same operation without a mask, and so without the input that it merges with."""
        return opcode

    def stack_step(self, opcode: Opcode) -> int:
        """The bytes that a push or a pop adds to the stack pointer."""
        return 0

    def stack_use(self, instruction: Instruction) -> StackUse:
        """Only where a stack engine may follow the pointer."""
        return ""

    @abstractmethod
    def may_fuse(self, second: Opcode) -> bool:
        """A quick test, which the second instruction of every pair passes."""

    @abstractmethod
    def pairs_like(self, first: Instruction, second: Instruction) -> Sequence[str]:
        """The `fusion` facts that must all hold for these two to fuse. None if they cannot."""

    @abstractmethod
    def probes(self, features: frozenset[str]) -> "PipelineProbes": ...
