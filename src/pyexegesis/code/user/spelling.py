"""A listing of a user's code that assembles to the very same bytes."""

import re
from collections.abc import Sequence

from pyexegesis.code.source import Source
from pyexegesis.code.text import assemble_code
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName, Line

_SLOT_BYTES = 16  # more than the longest instruction


def spelled_lines(decoded: Sequence[Line], arch: ArchName) -> tuple[Line, ...]:
    """Where an instruction's text would give other bytes, its line has the bytes and then the text."""
    distinct = {line.code: line for line in decoded}
    texts = {code: text for code, line in distinct.items() if (text := _text(line, arch))}
    faithful = _faithful(texts, arch)
    comment = "//" if arch == "aarch64" else "#"
    lines = {}
    for code, line in distinct.items():
        text = _raw(code, arch)
        if code in texts:
            text = texts[code] if code in faithful else f"{text} {comment} {texts[code]}"
        lines[code] = Line(code, text, line.instruction)
    return tuple([lines[line.code] for line in decoded])


def _text(line: Line, arch: ArchName) -> str | None:
    if line.instruction is None:
        return None
    try:
        text = " ".join([*line.prefixes, load_codec(arch).text(line.instruction)])
    except EncodingError:
        return None
    opcode, operands = line.instruction
    if arch == "x86_64" and operands and opcode.operands[0].kind == "pcrel":
        return re.sub(r"\S+$", f".{int(operands[0] or 0) + len(line.code):+}", text)
    return text


def _faithful(texts: dict[bytes, str], arch: ArchName) -> set[bytes]:
    """Only the assembler knows which of several encodings it picks for a text."""
    slots = "".join(f"{text}\n.balign {_SLOT_BYTES}, 0xcc\n" for text in texts.values())
    try:
        again = assemble_code(Source(".att_syntax\n" * (arch == "x86_64") + slots), arch)
    except InputError:
        return set()
    starts = range(0, len(again), _SLOT_BYTES)
    return {
        code
        for code, start in zip(texts, starts, strict=False)
        if again[start : start + _SLOT_BYTES] == code.ljust(_SLOT_BYTES, b"\xcc")
    }


def _raw(code: bytes, arch: ArchName) -> str:
    if arch == "aarch64":
        return f".inst {int.from_bytes(code, 'little'):#010x}"
    return ".byte " + ", ".join(f"{byte:#04x}" for byte in code)
