"""Instruction forms, as an instruction set's manuals write them: a mnemonic, and kinds of operands."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.isa import Instruction


class Form(NamedTuple):
    mnemonic: str
    operands: Sequence[str]
    prefixes: Sequence[str] = ()

    def __str__(self) -> str:
        return " ".join([*self.prefixes, self.mnemonic, ", ".join(self.operands)]).strip()


class Notation(ABC):
    # Prefixes that only choose among encodings of one operation, so that a search may leave them out.
    optional_prefixes: frozenset[str] = frozenset()

    @abstractmethod
    def form(self, example: Instruction, text: str) -> Form:
        """Of an opcode, from an ordinary instruction of it and that instruction's text."""

    @abstractmethod
    def search(self, typed: str) -> Form:
        """For a form or an instruction in lower case. Each operand is a pattern for those that it means."""

    def instruction(self, typed: str) -> str:
        """The text with a register or a number for each kind of operand, for the assembler to resolve."""
        return typed


def split_operands(text: str) -> list[str]:
    """At the commas that no bracket encloses."""
    return [each.strip() for each in re.findall(r"(?:\([^)]*\)|\[[^]]*]|\{[^}]*}|[^,])+", text.strip())]
