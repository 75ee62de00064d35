"""Machine code, or a user's text, as a list of instructions."""

from collections.abc import Sequence
from contextlib import suppress

from pyexegesis.arch import load_arch
from pyexegesis.code.assembler import assemble_each
from pyexegesis.code.regions import Region, read_regions
from pyexegesis.code.source import Source
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.codec.decoder import Decoded
from pyexegesis.isa import ArchName, Line

_HEAD_BYTES = 3  # these nearly always settle an instruction's size
_new = tuple.__new__  # as a named tuple's constructor, in a third of the time


class Disassembler:
    """Remembers what it has decoded: three quarters of a library's instructions repeat earlier ones."""

    def __init__(self, arch: ArchName) -> None:
        self._decode = load_codec(arch).decode
        self._unknown = None, load_arch(arch).instruction_alignment, ()
        self._seen: dict[bytes, Decoded] = {}
        self._sizes: dict[bytes, int] = {}  # of the latest instruction that started with these bytes

    def lines(self, code: bytes, address: int = 0) -> list[Line]:
        """Every byte of `code`, in order. The lines have no text."""
        lines, seen, sizes = [], self._seen, self._sizes
        offset = 0
        while offset < len(code):
            head = code[offset : offset + _HEAD_BYTES]
            # No instruction is the start of another, so a wrong guess at the size finds nothing.
            decoded = seen.get(code[offset : offset + sizes.get(head, 0)])
            if decoded is None and (decoded := self._decode(code, offset)):
                seen[code[offset : offset + decoded.size]], sizes[head] = decoded, decoded.size
            instruction, size, prefixes = decoded or self._unknown
            lines.append(
                _new(Line, (code[offset : offset + size], "", instruction, prefixes, address + offset))
            )
            offset += size
        return lines


def read_listing(source: Source, arch: ArchName) -> list[Line]:
    """The instructions of a text that is only looked at, and so may name symbols that it does not define."""
    return [line for region in read_regions(source, arch) for line in region_lines(region)]


def region_lines(region: Region) -> list[Line]:
    lines = Disassembler(region.arch).lines(region.code)
    for line in lines:
        if line.instruction is None:
            problem = f"the bytes at offset {line.address} ({line.code.hex()}) are no instruction"
            raise region.error(line.address, problem)
    return [with_text(line, region.arch) for line in lines]


def branches_back(code: bytes, arch: ArchName) -> bool:
    """Whether it may hold a loop."""
    lines = Disassembler(arch).lines(code)
    branches = [each for each in lines if each.instruction and "branch" in each.instruction.opcode.traits]
    goals = [(each, load_arch(arch).abi().address_in(each, None)) for each in branches]
    return any(goal is not None and 0 <= goal <= each.address for each, goal in goals)


def with_exact_text(lines: Sequence[Line], arch: ArchName) -> tuple[Line, ...]:
    """The lines, with text that assembles to their very bytes. Lines with the same bytes are equal."""
    syntax = load_arch(arch).syntax()
    distinct = {line.code: line for line in lines}
    texts = {}
    for code, line in distinct.items():
        with suppress(EncodingError):
            if line.instruction:
                texts[code] = syntax.reassemblable(with_text(line, arch))
    # Only the assembler knows which of several encodings it picks.
    again = assemble_each(texts.values(), arch, syntax.listing_prelude)
    for code, line in distinct.items():
        text = syntax.raw(code)
        if code in texts:
            text = texts[code] if again.get(texts[code]) == code else f"{text} {syntax.comment} {texts[code]}"
        distinct[code] = line._replace(text=text, address=0)
    return tuple([distinct[line.code] for line in lines])


def with_text(line: Line, arch: ArchName) -> Line:
    assert line.instruction
    return line._replace(text=" ".join([*line.prefixes, load_codec(arch).text(line.instruction)]))


def with_any_text(line: Line, arch: ArchName) -> Line:
    """A directive, for bytes that are no instruction."""
    with suppress(EncodingError):
        if line.instruction:
            return with_text(line, arch)
    return line._replace(text=load_arch(arch).syntax().raw(line.code))
