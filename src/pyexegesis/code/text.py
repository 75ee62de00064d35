"""The one reader of assembly text, hand-written or from a compiler: it gives an ELF object, or code."""

import re
from collections.abc import Iterator
from itertools import islice

from pyexegesis.arch import load_arch
from pyexegesis.arch.syntax import STRING, replace_outside_strings
from pyexegesis.code.assembler import PastLimit, run_assembler
from pyexegesis.code.markers import with_marker_labels
from pyexegesis.code.paste import as_assembly
from pyexegesis.code.paste.data import DATA_SECTIONS, EMPTY_SECTIONS, with_data_apart
from pyexegesis.code.source import ANNOTATION_MARK, KEPT_LABEL, Source
from pyexegesis.core.files import MIB
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES, ArchName

MAX_CODE_BYTES = MIB  # several copies of a snippet must fit the memory for code
_SAMPLE_CHARACTERS = 1 << 16  # enough to tell a text's instruction set, and quick to search
_LINE_LABEL = ".Ltmp_line_"

_NOT_CODE = rf"{STRING}|/\*(?s:.*?)(?:\*/|\Z)|//.*|#.*"
# Line markers would move LLVM's line numbers into a C file, and .arch and .cpu would switch features off.
_IGNORED = r'(?m)^[ \t]*(?:# *\d+ +".*|\.(?:arch|cpu)[ \t][^;\n]*)'
# The assembler leaves a branch to an exported label to the linker, and a snippet has none.
_EXPORTS = r"(?im)^[ \t]*\.(?:globa?l|weak)[ \t][^;\n]*"
# LLVM takes the rest of a file that is in capitals, but not these.
_LOWER_CASE_ONLY = (
    r"(?<![\w.$])\.(?:REPT|IRPC?|END[RM]|MACRO|TEXT|DATA|SECTION|TYPE|SIZE)\b(?!:)"
    r"|[ \t]\d+[BF](?=[ \t]*[\n;#/])"
)
_LOCAL_LABEL = r"\.L(?<![\w.]\.L)(?!(?i:ong|oc|ocal|comm|torg)[ \t\n;])"  # and no directive in capitals
_EXPANDS = r"(?i)\.(?:rept?|irpc?|fill|zero|skip|space|org|incbin|macro)\b"
_REPEATS = r"(?i)\.(?:rept?[ \t]+(0x[\da-f]{1,30}|[1-9]\d{0,30})?|(irpc?)\b|(endr)\b)"

_SECTION = (
    r'(?m)^[ \t]*\.(?:(?:push)?section[ \t]+"?(?P<name>[^\s,"]+)'
    r"|(?P<short>text|data|bss|previous|popsection)\b).*"
)
_UNNEEDED_SECTIONS = (".debug_", ".zdebug_", ".gnu.lto_", ".gnu.debuglto_", ".llvm.lto", ".stab")
# GNU as and LLVM differ most in these, and none makes code.
_UNNEEDED_DIRECTIVES = (
    rf'(?m)^[ \t]*\.(?:loc|loc_view|file|ident|stab[sdn]|addrsig\w*|symver)\b(?:{STRING}|[^;"#/\n]+)*'
)
_SIZE = r"(?m)^[ \t]*\.size[ \t]+[\w.$]+, *([\w.$]+-[\w.$]+)"
_ALIGNMENT = r"(?m)^[ \t]*\.(?:p2align|balign|align)[ \t][^;\n]*"
_LARGE_ARRAY = r"(?m)^[ \t]*\.(?:zero|skip|space)[ \t]+\d{7,}\b"
# Compilers print such a name bare, and LLVM's assembler takes it only in quotes.
_NON_ASCII_NAME = r"(?<![\w.])(?=[\w.$]*[^\0-\x7f])[\w.][\w.$]*+"


def arch_of(text: str) -> ArchName | None:
    """The instruction set whose registers the text names most often."""
    signs = {arch: load_arch(arch).syntax().signs for arch in ARCHES}
    counts = {arch: len(re.findall(signs[arch], text[:_SAMPLE_CHARACTERS].lower())) for arch in ARCHES}
    if not any(counts.values()):
        return next((arch for arch in ARCHES if re.search(signs[arch], text)), None)
    return max(counts, key=counts.__getitem__)


def assemble_object(
    source: Source, arch: ArchName, *, is_snippet: bool = False, keeps_alignment: bool = False
) -> bytes:
    """A relocatable ELF object, with a symbol for every label.

    A snippet keeps every byte as written. Other text loses the bulk of its arrays, and its alignment padding
    unless it `keeps_alignment`.
    """
    source = as_assembly(source, arch, is_snippet)
    _refuse_huge_repeats(source)
    rejections: dict[str, str] = {}
    # A size such as `end - table` may need data to stay where it was written.
    for laid_out in dict.fromkeys([with_data_apart(source, arch), source]):
        marked = with_marker_labels(_without_annotations(laid_out, arch), arch)
        for text in _readings(marked.text + "\n", arch, is_snippet, keeps_alignment):
            try:
                result = rejections[text] if text in rejections else run_assembler(text, arch)
            except PastLimit as limit:
                raise _too_much(source, f"assembling exceeded the limit of {limit}") from None
            if isinstance(result, bytes):
                return result
            rejections[text] = result
    written_for = arch_of(source.written or "")
    if written_for not in (None, arch) and not re.search(load_arch(arch).syntax().signs, source.text.lower()):
        assert written_for
        titles = load_arch(written_for).title, load_arch(arch).title
        raise source.error(
            None, "this is {} code, and the CPU is an {} one; choose with --cpu".format(*titles)
        )
    raise source.assembler_error(list(rejections.values()))


def code_sections(source: Source, image: bytes) -> list[bytes]:
    """The code of a snippet's object."""
    from llvmlite.binding import ObjectFileRef

    # llvmlite is loaded already, and importing pyelftools would make a look-up a third slower.
    code = []
    for section in ObjectFileRef.from_data(image).sections():
        if section.is_text() and section.size():
            if section.size() > MAX_CODE_BYTES:
                raise _too_much(source, f"{section.size()} bytes of code exceed the limit of 1 MiB")
            code.append(section.data())
    if not code:
        raise source.error(None, "there are no instructions in it")
    return code


def lines_by_address(source: Source, arch: ArchName) -> dict[int, int]:
    """Where the bytes of each line of a snippet start in its object. It is assembled again to find out."""
    from pyexegesis.code.elf import read_elf

    labelled = [
        f".ifndef {_LINE_LABEL}{number};{_LINE_LABEL}{number}:;.endif;{line}"
        for number, line in enumerate(source.text.split("\n"), 1)
    ]
    try:
        image = assemble_object(source.rewritten("\n".join(labelled)), arch, is_snippet=True)
    except InputError:
        return {}
    symbols = [each for each in read_elf(image, source.name).symbols if each.name.startswith(_LINE_LABEL)]
    return dict(sorted((each.address, int(each.name.removeprefix(_LINE_LABEL))) for each in symbols))


def _without_annotations(source: Source, arch: ArchName) -> Source:
    """They may start with `#` where the assembler takes that for an immediate."""
    if not re.search(ANNOTATION_MARK, source.text, re.IGNORECASE):
        return source
    comments = source.comments(arch)
    return source.edited(
        (place, "") for _, place, text in comments if text.upper().startswith(ANNOTATION_MARK)
    )


def _readings(text: str, arch: ArchName, is_snippet: bool, keeps_alignment: bool) -> Iterator[str]:
    """The texts to give the assembler, the likeliest first. Every line keeps its number."""
    syntax = load_arch(arch).syntax()
    text = _trim_sections(re.sub(_IGNORED, "", text), arch, is_snippet, keeps_alignment)
    # The assembler keeps no symbol for a label that starts with .L, and insists that it is defined.
    text = replace_outside_strings(_LOCAL_LABEL, lambda _: KEPT_LABEL, text)
    # LLVM misreads some of what compilers print, and correcting that can spoil hand-written text.
    for is_compiled in (False, True) if is_snippet else (True, False):
        if is_compiled:
            spelled = syntax.from_compiler(_from_compiler(text))
        else:
            spelled = replace_outside_strings(f"{_LOWER_CASE_ONLY}|{syntax.lower_case_only}", str.lower, text)
        for prelude in syntax.preludes(_without_comments(spelled[:MIB])):
            yield prelude + spelled


def _from_compiler(whole: str) -> str:
    text = re.sub(_UNNEEDED_DIRECTIVES, "", whole)
    # A piece of a compiler's output may lack either end of a function.
    frames = "".join(re.findall(r"\.cfi_(?!sections)(startproc|endproc|.)", text))
    if not re.fullmatch(r"(?:startproc(?:(?!startproc|endproc).)*+endproc)*+", frames):
        text = re.sub(r"(?m)^[ \t]*\.cfi_.*", "", text)
    if ".ident" not in whole:
        labels = set(re.findall(r"(?m)^[ \t]*([\w.$]+):", text)) | {"."}
        text = re.sub(_SIZE, lambda size: size[0] * labels.issuperset(size[1].split("-")), text)
    text = re.sub(r"\.section[ \t]+__patchable_function_entries.*", ".section .rodata", text)
    return text if text.isascii() else replace_outside_strings(_NON_ASCII_NAME, '"{}"'.format, text)


def _trim_sections(text: str, arch: ArchName, is_snippet: bool, keeps_alignment: bool) -> str:
    def trimmed(body: str, section: str) -> str:
        if section.startswith(_UNNEEDED_SECTIONS):
            return "\n" * body.count("\n")
        if is_snippet:
            return re.sub(_EXPORTS, "", body)
        # Data keeps its layout, since code refers to a static variable by its place in the section.
        if section.startswith(EMPTY_SECTIONS):
            return body
        if section.startswith(DATA_SECTIONS):
            return re.sub(_LARGE_ARRAY, ".zero 16", body)
        if keeps_alignment:
            return body
        return re.sub(_ALIGNMENT, f".balign {load_arch(arch).instruction_alignment}", body)

    pieces = []
    start, section = 0, ".text"
    for directive in re.finditer(_SECTION, text):
        pieces += [trimmed(text[start : directive.start()], section), directive[0]]
        start, section = directive.end(), directive["name"] or f".{directive['short']}"
    return "".join([*pieces, trimmed(text[start:], section)])


def _without_comments(text: str) -> str:
    """The text without its comments and strings, on the same lines."""
    return re.sub(_NOT_CODE, lambda match: "\n" * match[0].count("\n"), text)


def _refuse_huge_repeats(source: Source) -> None:
    """Plain counts are refused at once; the assembler's own limits stop computed ones."""
    if not re.search(r"(?i)\.rep", source.text):
        return
    code = _without_comments(source.text)
    copies = [1]
    for directive in re.finditer(_REPEATS, code):
        if not directive[3]:
            is_plain = directive[1] and re.compile(r"[ \t]*(?:[;\n]|\Z)").match(code, directive.end())
            copies.append(copies[-1] * (int(directive[1], 0) if is_plain else 1))
        elif len(copies) > 1:
            copies.pop()
        if copies[-1] > MAX_CODE_BYTES:
            line = code.count("\n", 0, directive.start()) + 1
            raise source.error(line, f"{copies[-1]} copies exceed the limit of 1 MiB of code; repeat less")


def _too_much(source: Source, problem: str) -> InputError:
    """The assembler does not say which directive ran away, so the line is that of the first that could."""
    code = _without_comments(source.text)
    lines = [code.count("\n", 0, each.start()) + 1 for each in islice(re.finditer(_EXPANDS, code), 2)]
    where = "here or in a later directive" if lines[1:] else "here"
    remedy = f"lower the count {where}, or end the macro's recursion" if lines else "give less code"
    return source.error(lines[0] if lines else None, f"{problem}; {remedy}")
