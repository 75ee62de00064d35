"""How assembly text is written for an instruction set."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from pyexegesis.isa import Line

STRING = r'"(?:[^"\\\n]|\\.)*"'
NOTHING = "(?!)"


class Syntax(ABC):
    # Regular expressions.
    signs: str  # what shows that a text is for this instruction set
    comment_start: str  # of a comment that runs to the end of its line
    lower_case_only: str  # directives and words of its own that LLVM does not take in capitals
    register: str  # any, in lower case
    branch: str  # a direct branch or call, up to its target
    takes_address = NOTHING  # another instruction whose last operand is an address, up to that
    prefix_words = NOTHING  # that may stand before a mnemonic
    operand_words: str  # that may stand next to another word in an operand
    listing_comment: str  # starts a comment in a disassembly
    name_places: tuple[str, ...]  # where an operand has a symbol, as the group `name`; {end} ends the line
    other_assembler = NOTHING  # what shows that a text is for one whose comments start with `;`
    marker_bytes: bytes  # the markers of IACA and OSACA in machine code; the group `begin` tells the first

    comment: str  # starts a comment after an instruction
    assembler_features: str  # those that make LLVM's assembler take every instruction
    listing_prelude = ""  # selects the syntax that the codec writes
    short_branch_bytes = 0  # how far a branch reaches in its shorter encoding, if it has two

    def preludes(self, code: str) -> list[str]:
        """What to put before a text for each dialect that it may be in, the likelier first."""
        return [""]

    @abstractmethod
    def from_compiler(self, text: str) -> str:
        """The text with LLVM's spelling for what compilers print and LLVM's assembler does not read so."""

    def may_comment_with_semicolons(self, text: str) -> bool:
        """Whether the text is in a dialect where that is the custom."""
        return False

    def from_other_assembler(self, text: str) -> str:
        """The text with LLVM's spelling for the numbers and directives of another."""
        return text

    @abstractmethod
    def from_disassembler(self, text: str, size: int | None) -> str:
        """An instruction that a disassembler printed, spelled so that it keeps its size where it can."""

    def with_data_label(self, text: str, label: Callable[[], str]) -> str | None:
        """Such an instruction with a label for the data that it names by distance. None if it names none."""
        return None

    def least_padding(self, text: str) -> int:
        """The fewest bytes of a NOP that a disassembler prints so. Zero for another instruction."""
        return 0

    def mean_the_same(self, first: str, second: str) -> bool:
        """Whether two of the codec's texts may be encodings of one instruction."""
        return first == second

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
