"""How assembly text is written for an instruction set."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from pyexegesis.isa import Line

STRING = r'"(?:[^"\\\n]|\\.)*"'


class Syntax(ABC):
    # Regular expressions.
    signs: str  # what shows that a text is for this instruction set
    comment_start: str  # of a comment that runs to the end of its line
    lower_case_only: str  # directives and words of its own that LLVM does not take in capitals
    marker_bytes: bytes  # the markers of IACA and OSACA in machine code; the group `begin` tells the first

    comment: str  # starts a comment after an instruction
    assembler_features: str  # those that make LLVM's assembler take every instruction
    listing_prelude = ""  # selects the syntax that the codec writes

    def preludes(self, code: str) -> list[str]:
        """What to put before a text for each dialect that it may be in, the likelier first."""
        return [""]

    @abstractmethod
    def from_compiler(self, text: str) -> str:
        """The text with LLVM's spelling for what compilers print and LLVM's assembler does not read so."""

    @abstractmethod
    def raw(self, code: bytes) -> str:
        """A directive that assembles to these bytes."""

    def reassemblable(self, line: Line) -> str:
        """The line's text, changed where the assembler reads an operand otherwise than the codec wrote it."""
        return line.text

    @abstractmethod
    def register_name(self, spelling: str) -> str:
        """LLVM's name for a register, from another in capitals."""


def replace_outside_strings(pattern: str, replacement: Callable[[str], str], text: str) -> str:
    return re.sub(
        f"{STRING}|({pattern})", lambda match: replacement(match[1]) if match[1] else match[0], text
    )
