"""Machine code as hex: in one run, in spaced bytes, or as a C array or string."""

import re

from pyexegesis.arch import load_arch
from pyexegesis.code.source import Source
from pyexegesis.isa import ArchName
from pyexegesis.tables import load_isa

_BETWEEN = r"""[\s,;"'{}\[\]]"""
_COMMENT = r"(?:#|//).*"
_ALL_HEX = re.compile(rf"(?i)(?:{_BETWEEN}++|(?:0x|\\x)?[\da-f]++|{_COMMENT})*+")
_NUMBER = re.compile(rf"(?i){_COMMENT}|(?P<prefix>0x|\\x)?(?P<digits>[\da-f]+)|{_BETWEEN}+?")


def from_hex(source: Source, arch: ArchName) -> Source | None:
    """None if the text is anything else."""
    if not _ALL_HEX.fullmatch(source.text):
        return None
    numbers = [each for each in _NUMBER.finditer(source.text) if each["digits"]]
    first = numbers[0][0].lower() if numbers else ""
    if not first or (first.isalpha() and (len(first) % 2 or first in load_isa(arch).mnemonics)):
        return None
    for each in numbers:
        if len(each["digits"]) % 2 and not (each["prefix"] and len(each["digits"]) == 1):
            raise source.error(source.line_at(each.start()), "an odd number of hex digits; a byte has two")
    as_words = _are_words(source, numbers, arch)

    def directive(found: re.Match[str]) -> str:
        if not found["digits"]:
            return found[0] if found[0].startswith(("#", "//", "\n")) else ""
        code = bytes.fromhex(found["digits"].zfill(2))
        return f".byte {','.join(map(str, code[::-1] if as_words else code))};"

    return source.rewritten(_NUMBER.sub(directive, source.text))


def _are_words(source: Source, numbers: list[re.Match[str]], arch: ArchName) -> bool:
    """Where instructions have one size, tools print each as a number, whose bytes lie the other way round."""
    from pyexegesis.codec import load_codec

    size = load_arch(arch).instruction_alignment
    if size == 1 or any(len(each["digits"]) != 2 * size for each in numbers):
        return False
    if all(each["prefix"] for each in numbers):
        return True
    codes = {bytes.fromhex(each["digits"]) for each in numbers}
    as_bytes, as_words = (all(load_codec(arch).decode(code[::step], 0) for code in codes) for step in (1, -1))
    if as_bytes and as_words:
        raise source.error(
            source.line_at(numbers[0].start()),
            "this is an instruction both as a word and as bytes in memory order; "
            "put 0x before a word, or spaces between bytes",
        )
    return as_words
