"""Compiler output, made fit to be assembled for its code alone. Every line keeps its number."""

import re

from pyexegesis.code.source import Source
from pyexegesis.code.text import assemble_object
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

# The assembler keeps no symbol for a label that starts with .L, and blocks are reported by label.
_KEPT_LABEL = "_local_L"

_SECTION = re.compile(
    r'^[ \t]*\.(?:(?:push)?section[ \t]+"?(?P<name>[^\s,"]+)'
    r"|(?P<short>text|data|bss|previous|popsection)\b).*",
    re.MULTILINE,
)
_UNNEEDED_SECTIONS = (".debug_", ".zdebug_", ".gnu.lto_", ".gnu.debuglto_", ".llvm.lto", ".stab")
_DATA_SECTIONS = (".data", ".rodata", ".tdata", ".ldata")
_EMPTY_SECTIONS = (".bss", ".tbss", ".lbss")  # they take no room in the object
# GNU as and LLVM differ most in these, and none makes code.
_UNNEEDED_DIRECTIVES = r"(?m)^[ \t]*\.(?:loc|loc_view|file|ident|stab[sdn]|addrsig\w*|symver)\b.*"
_ALIGNMENT = r"(?m)^[ \t]*\.(?:p2align|balign|align)[ \t][^;\n]*"
_LARGE_ARRAY = r"(?m)^[ \t]*\.(?:zero|skip|space)[ \t]+\d{7,}\b"
# What GNU as takes from GCC and LLVM does not, or encodes as another instruction, with LLVM's spelling.
_GNU_SPELLINGS = {
    r"uxtw[ \t]+x(?=\d+, *w)": "mov w",
    r"movsx(?=[ \t]+r\w+, (?:DWORD PTR|e\w\w\b|r\d+d\b))": "movsxd",
    r"\[(QWORD PTR .*)\](?=[ \t]*(?:#|\n))": r"\1",
    r"OFFSET FLAT:": "OFFSET ",
    r"\.section[ \t]+__patchable_function_entries.*": ".section .rodata",
}
# Compilers print a C name bare, even one that LLVM's assembler takes only in quotes.
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_NON_ASCII_NAME = r"(?<![\w.])(?=[\w.$]*[^\0-\x7f])[\w.][\w.$]*+"
_INTEL_KEYWORDS = (
    "and|x?or|not|mod|sh[lr]|eq|ne|[lg][te]|offset|ptr|t?byte|(?:[dfqx]|[xyz]?mm)?word|float|double"
)
_INTEL_RESERVED_NAME = (
    rf"(?i:(?<![\w.$@%])(?:(?:{_INTEL_KEYWORDS})(?=[][+@,:-]|[ \t]*[#\n])"
    # A name such as `si` is no register where only a symbol can stand.
    r"|[a-z]\w{1,4}(?=@|(?:\+\d+)?\[rip)|(?<=rip \+ )[a-z]\w{1,4}(?![\w.$])"
    r"|(?:(?<=-)|(?<=call\t)|(?<=jmp\t)|(?<=offset )|(?<=quad\t))[a-qs-z]\w{1,4}(?=[ \t]*[#\n])))"
)
_OTHER_TARGET = r"unknown directive|Not 64-bit mode"
_SIGNS: dict[ArchName, str] = {
    "x86_64": r"%[re]?(?:[abcd]x|[sd]i|[sb]p|ip)\b|%r\d|%[xyz]mm"
    r"|\b[re](?:[abcd]x|[sd]i|[sb]p)\b|\.intel_syntax",
    "aarch64": r"(?m)^[^#\"\n]*[a-z]\s+(?:[xw]\d\d?|sp|[vz]\d\d?\.\w+|[qds]\d\d?),|\.arch\s+armv[89]",
}


def arch_of(text: str) -> ArchName | None:
    """The target whose registers the text names most often."""
    sample = text[: 1 << 16].lower()
    counts = {arch: len(re.findall(signs, sample)) for arch, signs in _SIGNS.items()}
    if not any(counts.values()):
        return next((arch for arch, signs in _SIGNS.items() if re.search(signs, text)), None)
    return max(counts, key=counts.__getitem__)


def assemble_for_stats(text: str, name: str, arch: ArchName) -> bytes:
    try:
        source = Source(text, name).with_includes()
        return assemble_object(source._replace(text=_prepare(source.text, arch)), arch)
    except InputError as error:
        hint = "\nstats reads x86-64 and AArch64 code for ELF targets, such as Linux"
        raise InputError(as_written(str(error)) + hint * bool(re.search(_OTHER_TARGET, str(error)))) from None


def _prepare(text: str, arch: ArchName) -> str:
    """Without debug information, padding in code, or the bulk of arrays of a megabyte."""
    pieces = []
    start, section = 0, ".text"
    for directive in _SECTION.finditer(text):
        pieces += [_trim(text[start : directive.start()], section, arch), directive[0]]
        start, section = directive.end(), directive["name"] or f".{directive['short']}"
    text = "".join([*pieces, _trim(text[start:], section, arch)])
    text = re.sub(_UNNEEDED_DIRECTIVES, "", text)
    for pattern, spelling in _GNU_SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    if not text.isascii():
        text = _quoted(_NON_ASCII_NAME, text)
    if ".intel_syntax" in text:
        text = _quoted(_INTEL_RESERVED_NAME, text)
    return re.sub(r"\.L(?<![\w.]\.L)", _KEPT_LABEL, text)


def _quoted(name: str, text: str) -> str:
    return re.sub(f"{_STRING}|({name})", lambda match: f'"{match[1]}"' if match[1] else match[0], text)


def as_written(text: str) -> str:
    """A label, or a message about one, in the file's own spelling."""
    return text.replace(_KEPT_LABEL, ".L")


def _trim(body: str, section: str, arch: ArchName) -> str:
    if section.startswith(_UNNEEDED_SECTIONS):
        return "\n" * body.count("\n")
    # Data keeps its layout, since code refers to a static variable by its place in the section.
    if section.startswith(_EMPTY_SECTIONS):
        return body
    if section.startswith(_DATA_SECTIONS):
        return re.sub(_LARGE_ARRAY, ".zero 16", body)
    return re.sub(_ALIGNMENT, ".p2align 2" if arch == "aarch64" else "", body)
