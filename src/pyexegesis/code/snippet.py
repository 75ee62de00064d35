"""Code to be repeated, with the state that it starts from."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from pyexegesis.core.value import Value
from pyexegesis.isa import Line


class Memory(NamedTuple):
    address: int
    content: bytes


class Mapped(NamedTuple):
    address: int
    content: bytes
    name: str  # mappings of one name share their pages


class Lines(Sequence[Line]):
    """Hundreds of lines take longer to gather than to run, so they are made only when asked for."""

    __slots__ = ("_count", "_make", "code")

    def __init__(self, code: bytes, count: int, make: Callable[[], Iterable[Line]]) -> None:
        self.code, self._count, self._make = code, count, make

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Line]:
        return iter(self._make())

    def __getitem__(self, at: Any) -> Any:
        return tuple(self)[at]


def code_of(lines: Iterable[Line]) -> bytes:
    return lines.code if type(lines) is Lines else b"".join([line.code for line in lines])


def may_reload(lines: Iterable[Line]) -> bool:
    """Whether they both store and load."""
    traits = {trait for line in lines if line.instruction for trait in line.instruction.opcode.traits}
    return traits >= {"load", "store"}


class Snippet(Value, frozen=True):
    lines: Sequence[Line]  # one iteration
    # Set before each timed window. Any register that the target can set: a general one takes all
    # its bits, and a vector one is loaded at the width named.
    registers: Mapping[str, int]
    counter: str | None  # a general register that the lines leave alone; None counts in memory
    memory: tuple[Memory, ...] = ()  # written before each run, to scratch or into `mappings`
    keeps_flags: bool = False  # the next iteration reads this one's flags, so the loop must not write them
    rewound: tuple[str, ...] = ()  # pointers that walk, and are set back each time round the loop
    mappings: tuple[Mapped, ...] = ()  # page-aligned memory to map, outside the reserved region
    address: int | None = None  # where the program must start, page-aligned
    top: int | None = None  # or where its first line must lie, in the upper half of layout.CODE
    last: tuple[Line, ...] = ()  # run once each time round the loop, after all the iterations
    # Lines that name an address by their distance from it: the bytes of each, given where it lies.
    references: Mapping[Line, Callable[[int], bytes]] = {}
    is_straight: bool = False  # it has no loop of its own, so some hundreds of its lines never take long

    @property
    def asm(self) -> tuple[str, ...]:
        return tuple([line.text for line in self.lines])

    def index_at(self, offset: int) -> int:
        """Of the line that holds a byte of the repeated code."""
        ends = list(accumulate([len(line.code) for line in self.lines]))
        return bisect_right(ends, offset % ends[-1])

    def line_at(self, offset: int) -> Line:
        return self.lines[self.index_at(offset)]

    def linked(self, top: int, repeats: int) -> bytes:
        """The repeated code, to lie at `top`, with each copy naming the same addresses."""
        code = bytearray(code_of(self.lines) * repeats)
        offset = 0
        for line in self.lines:
            if relocate := self.references.get(line):
                for start in range(offset, len(code), len(code) // repeats):
                    code[start : start + len(line.code)] = relocate(top + start)
            offset += len(line.code)
        return bytes(code)
