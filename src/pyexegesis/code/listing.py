"""Machine code, or a user's text, as a list of instructions."""

from pyexegesis.code.source import Source
from pyexegesis.code.text import assemble_code
from pyexegesis.codec import load_codec
from pyexegesis.isa import ArchName, Instruction, Line

_SMALLEST_INSTRUCTION = {"x86_64": 1, "aarch64": 4}


def disassemble(code: bytes, arch: ArchName, address: int = 0) -> list[Line]:
    """Every byte of `code`, in order."""
    decode = load_codec(arch).decode
    lines = []
    offset = 0
    while offset < len(code):
        decoded = decode(code, offset)
        instruction, size, prefixes = decoded or (None, _SMALLEST_INSTRUCTION[arch], ())
        lines.append(Line(code[offset : offset + size], "", instruction, prefixes, address + offset))
        offset += size
    return lines


def instructions_of(source: Source, arch: ArchName) -> list[tuple[Instruction, tuple[str, ...]]]:
    """Each with its prefixes. The text is only looked at, so it may name symbols that it does not define."""
    instructions = []
    for line in disassemble(assemble_code(source, arch, allow_symbols=True), arch):
        if line.instruction is None:
            raise source.error(
                None, f"the bytes at offset {line.address} ({line.code.hex()}) are no instruction"
            )
        instructions.append((line.instruction, line.prefixes))
    return instructions
