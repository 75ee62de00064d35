"""The inner loops of a function or a file, and the ways round each."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from pyexegesis.arch import load_arch
from pyexegesis.code.binary.flow import Graph
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.code.binary.image import Image
from pyexegesis.code.binary.loops import innermost_cycles
from pyexegesis.code.binary.names import demangled
from pyexegesis.code.compiled import CompiledFile
from pyexegesis.code.listing import with_any_text
from pyexegesis.code.loops.registers import roots_of
from pyexegesis.errors import InputError, Warn, printable
from pyexegesis.isa import ArchName, Line

Path = tuple[int, ...]
"""The blocks of one trip round a loop, from its header."""

_MOST_PATHS = 12  # each branch may double them, and the rest are those that the compiler thought rare
_MOST_VISITS = 2 * _MOST_PATHS  # to one block, by the cheapest ways there


class NoLoop(InputError):
    pass


@dataclass(frozen=True, eq=False)
class InnerLoop:
    name: str
    function: str
    image: Image
    code: FunctionCode
    graph: Graph
    blocks: Sequence[int]  # of the graph, the header first
    member: str | None = None  # of an archive

    @cached_property
    def paths(self) -> list[Path]:
        """The likeliest first. A compiler lays that one out straight, so it takes the fewest branches."""
        header, inside = self.blocks[0], set(self.blocks)
        found: list[Path] = []
        visits = dict.fromkeys(inside, 0)
        waiting: list[tuple[int, bool, int, Path]] = [(0, False, 0, (header,))]
        while waiting and len(found) < _MOST_PATHS:
            taken, is_whole, shortness, path = heapq.heappop(waiting)
            if is_whole:
                found.append(path)
            elif visits[last := path[-1]] < _MOST_VISITS:
                visits[last] += 1
                # Of two that take as many, the one that does more comes first.
                shortness -= len(self.graph.blocks[last])
                for block in inside.intersection(self.graph.successors[last]):
                    longer = path if block == header else (*path, block)
                    cost = taken + self.is_taken(last, block)
                    heapq.heappush(waiting, (cost, block == header, shortness, longer))
        return found

    def taken_branches(self, path: Path) -> int:
        return sum(self.is_taken(*edge) for edge in pairwise((*path, path[0])))

    def indexes(self, blocks: Sequence[int]) -> list[int]:
        """Of their instructions in `code`."""
        return [index for block in blocks for index in self.graph.blocks[block]]

    def block_of(self, index: int) -> int:
        # Only the last blocks may be empty.
        return (
            bisect_right(self.graph.blocks, index, key=lambda block: block.start if block else index + 1) - 1
        )

    def lines(self, path: Path | None = None) -> list[Line]:
        """One trip, with text and with the alignment NOPs that it runs. By default, on the likeliest path."""
        path = path or self.paths[0]
        first = path.index(min(path))  # as it is listed, though it may be entered in the middle
        lines = []
        for block, following in pairwise((*path[first:], *path[: first + 1])):
            lines += [self.code.lines[index] for index in self.graph.blocks[block]]
            if not self.is_taken(block, following):
                lines += self.padding_after(block)
        return [self.with_text(line) for line in lines]

    def with_text(self, line: Line) -> Line:
        return with_any_text(line, self.image.elf.arch)

    def padding_after(self, block: int) -> list[Line]:
        """The NOPs between a block and the next, which `code` leaves out."""
        following = self.graph.blocks[block].stop
        if not self.graph.blocks[block] or following in (*self.code.firsts, len(self.code.lines)):
            return []
        last = self.code.lines[following - 1]
        end = last.address + len(last.code)
        return self.image.lines(end, self.code.lines[following].address - end)

    def place(self, index: int) -> str:
        """An instruction's offset in its function, as a disassembler gives it."""
        return f"+{self.code.offset(index):#x}"

    def is_taken(self, block: int, following: int) -> bool:
        instructions = self.graph.blocks[block]
        is_jump = not instructions or self.code.actions[instructions[-1]].flow in ("jump", "indirect_jump")
        return is_jump or following != block + 1


def inner_loops(image: Image, code: FunctionCode, graph: Graph, member: str | None = None) -> list[InnerLoop]:
    """In the order of their code, and numbered so, which a change elsewhere in the function leaves alone."""
    function = demangled(code.spans[0].name)
    return [
        _from_its_test(InnerLoop(f"{function}#{number}", function, image, code, graph, blocks, member))
        for number, blocks in enumerate(sorted(innermost_cycles(graph.successors), key=min), 1)
    ]


def _from_its_test(loop: InnerLoop) -> InnerLoop:
    """Hand-written code may enter a loop between its test and its branch. A trip then starts at its top."""
    if loop.blocks[0] == min(loop.blocks) or len(loop.paths) > 1:
        return loop
    arch = loop.image.elf.arch
    flags = load_arch(arch).user_code().flags
    for index in loop.indexes(loop.paths[0]):
        reads, writes = roots_of(loop.code.lines[index], arch)
        if flags in reads and loop.code.actions[index].flow == "branch":
            return replace(loop, blocks=sorted(loop.blocks))
        if flags in writes:
            break
    return loop


def file_loops(file: CompiledFile, arch: ArchName, globs: Sequence[str], warn: Warn) -> Iterator[InnerLoop]:
    """Those of the functions that the globs choose, or of all. Raises NoLoop if there are none."""
    is_empty = True
    notes: list[str] = []
    for unit in file.read(arch, warn, globs, as_it_runs=True):
        for code, graph in unit.functions:
            notes += code.spans[0].notes if globs else ()
            for loop in inner_loops(unit.image, code, graph, unit.member):
                is_empty = False
                yield loop
    if is_empty:
        where = f"{' or '.join(globs)} in {file.name}" if globs else file.name
        cause = notes[0] if notes else "a compiler may unroll one whole, or make it a call such as memset"
        raise NoLoop(printable(f"{where} has no loop; {cause}"))
