"""Code to be repeated, with the state that it starts from."""

from collections.abc import Mapping
from typing import NamedTuple

from pyexegesis.isa import Line


class Memory(NamedTuple):
    address: int
    content: bytes


class Mapped(NamedTuple):
    address: int
    content: bytes
    name: str  # mappings of one name share their pages


class Snippet(NamedTuple):
    lines: tuple[Line, ...]  # one iteration
    # Set before each timed window. Any register that the target can set: a general one takes all
    # its bits, and a vector one is loaded at the width named.
    registers: Mapping[str, int]
    counter: str | None  # a general register that the lines leave alone; None counts in memory
    memory: tuple[Memory, ...] = ()  # written before each run, to scratch or into `mappings`
    keeps_flags: bool = False  # the next iteration reads this one's flags, so the loop must not write them
    rewound: tuple[str, ...] = ()  # pointers that walk, and are set back each time round the loop
    mappings: tuple[Mapped, ...] = ()  # page-aligned memory to map, outside the reserved region
    address: int | None = None  # where the program must start, page-aligned

    @property
    def asm(self) -> tuple[str, ...]:
        return tuple([line.text for line in self.lines])

    def line_at(self, offset: int) -> Line:
        """The line that holds a byte of the repeated code."""
        offset %= sum(len(line.code) for line in self.lines)
        for line in self.lines:
            offset -= len(line.code)
            if offset < 0:
                break
        return line
