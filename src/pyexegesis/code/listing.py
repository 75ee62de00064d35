"""Machine code, or a user's text, as a list of instructions."""

from collections.abc import Sequence
from contextlib import suppress

from pyexegesis.arch import load_arch
from pyexegesis.code.source import Source
from pyexegesis.code.text import assemble_code
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName, Line

_SLOT_BYTES = 16  # more than the longest instruction
_FILLER = 0xCC  # of a slot; not zero, in which a longer encoding often ends


def disassemble(code: bytes, arch: ArchName, address: int = 0) -> list[Line]:
    """Every byte of `code`, in order. The lines have no text."""
    decode, unknown = load_codec(arch).decode, (None, load_arch(arch).instruction_alignment, ())
    lines = []
    offset = 0
    while offset < len(code):
        instruction, size, prefixes = decode(code, offset) or unknown
        lines.append(Line(code[offset : offset + size], "", instruction, prefixes, address + offset))
        offset += size
    return lines


def read_listing(source: Source, arch: ArchName) -> list[Line]:
    """The instructions of a text that is only looked at, and so may name symbols that it does not define."""
    lines = disassemble(assemble_code(source, arch, allow_symbols=True), arch)
    for line in lines:
        if line.instruction is None:
            raise source.error(
                None, f"the bytes at offset {line.address} ({line.code.hex()}) are no instruction"
            )
    return [_with_text(line, arch) for line in lines]


def with_exact_text(lines: Sequence[Line], arch: ArchName) -> tuple[Line, ...]:
    """The lines, with text that assembles to their very bytes. Lines with the same bytes are equal."""
    syntax = load_arch(arch).syntax()
    distinct = {line.code: line for line in lines}
    texts = {}
    for code, line in distinct.items():
        with suppress(EncodingError):
            if line.instruction:
                texts[code] = syntax.reassemblable(_with_text(line, arch))
    exact = _exact(texts, arch)
    for code, line in distinct.items():
        text = syntax.raw(code)
        if code in texts:
            text = texts[code] if code in exact else f"{text} {syntax.comment} {texts[code]}"
        distinct[code] = line._replace(text=text, address=0)
    return tuple([distinct[line.code] for line in lines])


def _with_text(line: Line, arch: ArchName) -> Line:
    assert line.instruction
    return line._replace(text=" ".join([*line.prefixes, load_codec(arch).text(line.instruction)]))


def _exact(texts: dict[bytes, str], arch: ArchName) -> set[bytes]:
    """The codes that their texts give again. Only the assembler knows which of several encodings it picks."""
    slots = "".join(f"{text}\n.balign {_SLOT_BYTES}, {_FILLER}\n" for text in texts.values())
    try:
        again = assemble_code(Source(load_arch(arch).syntax().listing_prelude + slots), arch)
    except InputError:
        return set()
    return {
        code
        for code, start in zip(texts, range(0, len(again), _SLOT_BYTES), strict=False)
        if again[start : start + _SLOT_BYTES] == code.ljust(_SLOT_BYTES, bytes([_FILLER]))
    }
