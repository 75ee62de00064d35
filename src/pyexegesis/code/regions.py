"""What a user's text gives: the code of each marked region, or all of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from pyexegesis.arch import load_arch
from pyexegesis.code.markers import Marked, marked_ranges, may_have_markers
from pyexegesis.code.paste import as_assembly
from pyexegesis.code.source import ADDRESS_LABEL, ANNOTATION_MARK, Source
from pyexegesis.code.text import assemble_object, code_sections, lines_by_address
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName, Line

if TYPE_CHECKING:
    from pyexegesis.code.elf import Elf


@dataclass(frozen=True)
class Region:
    name: str
    arch: ArchName
    code: bytes  # as assembled: what only a linker can fill in is zero
    source: Source  # the whole text, without the annotations of other regions
    lines: range  # of that text, from 1
    read_elf: Callable[[], "Elf"]  # most texts need no symbols, and parsing them would slow a look-up
    marked: Marked | None = None
    needs_linking: bool = True  # unless its object has no relocation, and only one section of code

    @property
    def is_marked(self) -> bool:
        return self.marked is not None

    @property
    def elf(self) -> "Elf":
        """The object of the whole text, with its data."""
        return self.read_elf()

    @property
    def start(self) -> int:
        """The address of the code in `elf`."""
        if self.marked:
            return self.marked.start
        return next(each.address for each in self.elf.sections if each.is_code and each.data)

    @property
    def is_listed(self) -> bool:
        """Whether it comes from a disassembly with addresses."""
        return any(each.name.startswith(ADDRESS_LABEL) for each in self.elf.symbols)

    def error(self, offset: int, message: str) -> InputError:
        """An error at the line that made a byte of the code."""
        lines = lines_by_address(self.source, self.arch) if self.source.text else {}
        before = [address for address in lines if address <= self.start + offset]
        return self.source.error(lines[max(before)] if before else None, message)


def read_regions(source: Source, arch: ArchName) -> list[Region]:
    source = as_assembly(source, arch, is_snippet=True)
    image = assemble_object(source, arch, is_snippet=True)
    elf = cache(partial(_read_elf, image, source.name))
    if may_have_markers(image, arch) and (regions := marked_regions(elf(), source)):
        return regions
    lines = range(1, source.line_at(len(source.text)) + 1)
    code = code_sections(source, image)
    needs_linking = len(code) > 1 or b".rela.text" in image
    return [Region(source.name, arch, b"".join(code), source, lines, elf, None, needs_linking)]


def marked_regions(elf: "Elf", source: Source) -> list[Region]:
    """`source` made the file. For a binary it has only a name."""
    ranges = marked_ranges(elf, source.name)
    for marked in ranges:
        elf = _looping_past_marker(elf, marked) if marked.marker_bytes else elf
    annotations = [
        (line, place)
        for line, place, comment in source.comments(elf.arch)
        if comment.upper().startswith(ANNOTATION_MARK)
        if any(line in each.lines for each in ranges if each.lines)
    ]
    regions = []
    for marked in ranges:
        section = elf.sections[_section_of(elf, marked)]
        code = section.data[marked.start - section.address : marked.end - section.address]
        lines = marked.lines or range(1, source.text.count("\n") + 2)
        own = source.edited((place, "") for line, place in annotations if line not in lines)
        regions.append(Region(marked.name, elf.arch, code, own, lines, lambda: elf, marked))
    return regions


def distinct_names(names: Iterable[str]) -> list[str]:
    """A compiler may copy a marker, and a user may give a text twice."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def _read_elf(image: bytes, name: str) -> "Elf":
    from pyexegesis.code.elf import read_elf

    return read_elf(image, name)


def _section_of(elf: "Elf", marked: Marked) -> int:
    sections = enumerate(elf.sections)
    return next(n for n, each in sections if each.is_code and each.address <= marked.start < each.end)


def _looping_past_marker(elf: "Elf", marked: Marked) -> "Elf":
    """IACA's first marker goes inside a loop. It is no part of it, so the branch back must pass it by."""
    number = _section_of(elf, marked)
    section = elf.sections[number]
    data = bytearray(section.data)
    for address, code in _branches_past_marker(elf.arch, section.data, section.address, marked):
        data[address - section.address : address - section.address + len(code)] = code
    sections = [*elf.sections[:number], section._replace(data=bytes(data)), *elf.sections[number + 1 :]]
    return elf._replace(sections=sections)


def _branches_past_marker(
    arch: ArchName, data: bytes, base: int, marked: Marked
) -> Iterator[tuple[int, bytes]]:
    from pyexegesis.codec import load_codec

    rules, codec, end = load_arch(arch), load_codec(arch), marked.start
    while end < marked.end:
        instruction, size, _ = codec.decode(data, end - base) or (None, rules.instruction_alignment, ())
        line, end = Line(data[end - base : end - base + size], "", instruction, (), end), end + size
        if not line.instruction or "branch" not in line.instruction.opcode.traits:
            continue
        opcode, operands = line.instruction
        if rules.abi().address_in(line, None) == marked.start - marked.marker_bytes:
            steps = marked.marker_bytes // rules.instruction_alignment
            moved = [
                value + steps if operand.kind == "pcrel" and isinstance(value, int) else value
                for operand, value in zip(opcode.operands, operands, strict=False)
            ]
            code = load_codec(arch).encode(line.instruction._replace(operands=tuple(moved)))
            yield line.address + len(line.code) - len(code), code
