"""Users' assembly text as an ELF object or as bytes."""

import re
from itertools import islice

from pyexegesis.code.assembler import PastLimit, Rejected, run_assembler
from pyexegesis.code.source import Source
from pyexegesis.core.files import MIB
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

MAX_CODE_BYTES = MIB

_X86_REGISTER = (
    r"(?:[re]?(?:[abcd]x|[sd]i|[sb]p)|[abcd][lh]|(?:[sd]i|[sb]p)l|rip|r\d\d?[bwd]?"
    r"|[xyzt]?mm\d\d?|k[0-7]|st)\b"
)
_NOT_CODE = r'"(?:[^"\\\n]|\\.)*"|/\*(?s:.*?)(?:\*/|\Z)|//.*|#.*'
_ATT_SIGNS = rf"(?i)%(?:{_X86_REGISTER}|[cdefgs]s:|\\|[a-z]+\\)"
_INTEL_SIGNS = rf"(?i)\[|(?<![\w.$\\]){_X86_REGISTER}|\b(?:push|ret|int|enter)[ \t]+-?\d"
# Line markers would move LLVM's line numbers into a C file, and .arch and .cpu would switch features off.
_IGNORED = r'(?m)^[ \t]*(?:# *\d+ +".*|\.(?:arch|cpu)[ \t][^;\n]*)'
# The assembler leaves a branch to an exported label to the linker, and a snippet has none.
_EXPORTS = r"(?im)^[ \t]*\.(?:globa?l|weak)[ \t][^;\n]*"
# LLVM takes the rest of a file that is in capitals, but not these.
_LOWER_CASE_ONLY = (
    r"\.(?:(?:INTEL|ATT)_SYNTAX[ A-Z]*|REPT|IRPC?|END[RM]|MACRO|TEXT|DATA|SECTION|TYPE|SIZE|INST)\b(?!:)"
    r"|(?i:\b(?:lock|repn?[ez]?|notrack|x(?:acquire|release))[ \t]+)[A-Z]\w*"
    r"|[ \t]\d+[BF](?=[ \t]*(?:[\n;#/]|\Z))"
)
_LOCAL_DEFINITION = r"(\.L[\w.$]+)\s*[:=]|\.(?:set|equ\w*|l?comm)\s+(\.L[\w.$]+)"
_EXPANDS = r"(?i)\.(?:rept?|irpc?|fill|zero|skip|space|org|incbin|macro)\b"
_REPEATS = r"(?i)\.(?:rept?[ \t]+(0x[\da-f]{1,30}|[1-9]\d{0,30})?|(irpc?)\b|(endr)\b)"


def assemble_object(source: Source, arch: ArchName) -> bytes:
    """A relocatable ELF object. x86 text may be in AT&T or Intel syntax, with or without a directive."""
    text = re.sub(_IGNORED, "", source.text) + "\n"
    if "\0" in text:
        raise source.error(source.line_at(source.text.find("\0")), "a NUL byte; save the file as UTF-8 text")
    _refuse_huge_repeats(source)
    rejections = []
    for prelude in _x86_preludes(text) if arch == "x86_64" else [""]:
        try:
            result = run_assembler(prelude + text, arch)
        except PastLimit as limit:
            raise _too_much(source, f"assembling passed the limit of {limit}") from None
        if not isinstance(result, Rejected):
            return result
        rejections.append(result)
    raise source.assembler_error(rejections[0].diagnostics)


def assemble_code(source: Source, arch: ArchName, *, allow_symbols: bool = False) -> bytes:
    """The bytes of a snippet.

    A reference that only a linker could fill in is refused, unless the code is only to be looked at.
    """
    from llvmlite.binding import ObjectFileRef

    text = re.sub(_LOWER_CASE_ONLY, lambda match: match[0].lower(), re.sub(_EXPORTS, "", source.text))
    if allow_symbols:
        # A loop cut from compiler output names labels outside it, and LLVM insists that .L ones exist.
        missing = set(re.findall(r"(?<![\w.])\.L[\w.$]+", text)).difference(
            *re.findall(_LOCAL_DEFINITION, text)
        )
        text += "".join(f"\n.data\n{label}:" for label in sorted(missing))
    image = assemble_object(source._replace(text=text), arch)
    # llvmlite is loaded already, and importing pyelftools would make a look-up a third slower.
    code, relocated = [], False
    for section in ObjectFileRef.from_data(image).sections():
        relocated |= (section.name() or b"").startswith(b".rela.text")
        if section.is_text() and section.size():
            if section.size() > MAX_CODE_BYTES:
                raise _too_much(source, f"{section.size()} bytes of code pass the limit of 1 MiB")
            code.append(section.data())
    if not code:
        raise source.error(None, "there are no instructions in it")
    if not allow_symbols:
        if len(code) > 1:
            raise source.error(None, "its code is in several sections; put all of it in .text")
        if relocated:
            _refuse_relocation(source, image)
    return b"".join(code)


def without_comments(text: str) -> str:
    """x86 text without its comments and strings, on the same lines."""
    return re.sub(_NOT_CODE, lambda match: "\n" * match[0].count("\n"), text)


def _x86_preludes(text: str) -> list[str]:
    """What to put before the text for each syntax that it may be in, the likelier first."""
    att, intel = "", ".intel_syntax noprefix;"
    code = re.split(r"(?i)\.(?:intel|att)_syntax", without_comments(text[:MIB]), maxsplit=1)[0]
    if re.search(_ATT_SIGNS, code):
        return [att]
    return [intel, att] if re.search(_INTEL_SIGNS, code) else [att, intel]


def _refuse_huge_repeats(source: Source) -> None:
    """Plain counts are refused at once; the assembler's own limits stop computed ones."""
    if not re.search(r"(?i)\.rep", source.text):
        return
    code = without_comments(source.text)
    copies = [1]
    for directive in re.finditer(_REPEATS, code):
        if not directive[3]:
            is_plain = directive[1] and re.match(r"[ \t]*(?:[;\n]|\Z)", code[directive.end() :][:80])
            copies.append(copies[-1] * (int(directive[1], 0) if is_plain else 1))
        elif len(copies) > 1:
            copies.pop()
        if copies[-1] > MAX_CODE_BYTES:
            line = code.count("\n", 0, directive.start()) + 1
            raise source.error(line, f"{copies[-1]} copies pass the limit of 1 MiB of code; repeat less")


def _too_much(source: Source, problem: str) -> InputError:
    """The assembler does not say which directive ran away, so the line is that of the first that could."""
    code = without_comments(source.text)
    lines = [code.count("\n", 0, each.start()) + 1 for each in islice(re.finditer(_EXPANDS, code), 2)]
    where = "here or in a later directive" if lines[1:] else "here"
    remedy = f"lower the count {where}, or end the macro's recursion" if lines else "give less code"
    return source.error(lines[0] if lines else None, f"{problem}; {remedy}")


def _refuse_relocation(source: Source, image: bytes) -> None:
    from pyexegesis.code.elf import read_elf

    elf = read_elf(image, source.name)
    symbol = next(
        entry.symbol for section in elf.sections if section.is_code for entry in section.relocations
    )
    if symbol.section is None:
        problem = f"the symbol {symbol.name!r} is not defined; define it as a label or with .set"
        raise source.error(source.line_using(symbol.name), problem)
    labels = re.findall(r"(?m)^[ \t]*([\w.$]+):", source.text) if not symbol.name else [symbol.name]
    raise source.error(
        next(filter(None, map(source.line_using, labels[:100])), None),
        "the address of a label is known only to a linker; keep data in LLVM-EXEGESIS-MEM-DEF memory, "
        "or in .text and reach it relative to the program counter",
    )
