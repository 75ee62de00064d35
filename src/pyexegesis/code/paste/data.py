"""Data that a paste has among its code, or code among its data, since the section directives are left out."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.syntax import STRING
from pyexegesis.code.paste.words import kind_of
from pyexegesis.code.source import ADDRESS_LABEL, Source
from pyexegesis.isa import ArchName

DATA_SECTIONS = (".data", ".rodata", ".tdata", ".ldata")
EMPTY_SECTIONS = (".bss", ".tbss", ".lbss")  # they take no room in the object

# People write instructions with these too.
_NUMBERS = r"\.(?:byte|[248]byte|short|value|hword|word|long|int|fill|incbin)\b"
_DATA = rf"{_NUMBERS}|\.(?:quad|xword|dword|octa|float|single|double|zero|skip|space|string|asci[iz])\b"
_ALIGNMENT = r"\.(?:p2align|balign|align)\b"
_ABOUT_A_NAME = r"\.(?:type|size|globa?l|local|weak|hidden)\b"
_SECTION = (
    r'\.(?:(?P<push>push)?section\s+"?(?P<name>[^\s,"]+)|(?P<short>text|data|bss|previous|popsection)\b)'
)
_CONSTANT = r"\.L(?:C\d|CPI|JTI|\.str|ANCHOR|__const|switch\.table)"  # as compilers name them
_LABEL = rf"(?:[\w.$]+|{STRING})"
_LINE_BYTES = 64  # no instruction needs its data better aligned
_LEAST_ARRAY = 4  # directives; compilers align an array for vector loads, and Compiler Explorer hides that


class _Statement(NamedTuple):
    start: int
    end: int
    label: str  # or
    text: str


def with_data_apart(source: Source, arch: ArchName) -> Source:
    """Labelled data goes to a data section, unless the code runs it or jumps over it."""
    text = source.text
    if re.search(r"(?m)^\s*\.ident\s", text) or ":" not in text or not re.search(f"(?i){_DATA}", text):
        return source
    statements = list(_statements(source, arch))
    branch = re.compile(rf"(?i)(?:\{{\w+\}}\s*)?{load_arch(arch).syntax().branch}({_LABEL})(?:@\w+)?")
    goals = [branch.fullmatch(each.text) for each in statements]
    targets = {re.sub(r"(?<=^\d)[bf]$", "", goal[goal.lastindex or 0]) for goal in goals if goal}
    uses = [each.text for each in statements if not re.match(_ABOUT_A_NAME, each.text)]
    named = set(re.findall(rf"[\w.]+|{STRING}", "\n".join(uses)))
    edits: list[tuple[range, str]] = []
    has_code = False
    for number, is_data_section in _outside_macros(statements):
        each = statements[number]
        if each.label and not is_data_section and not (edits and each.start < edits[-1][0].start):
            end = _end_of_data(statements, number)
            goal = goals[number - 1] if number else None
            is_skipped = (
                goal
                and end < len(statements)
                and goal[goal.lastindex or 0].rstrip("f") == statements[end].label.rstrip("f")
            )
            if end > number and not is_skipped and _is_data(statements, range(number, end), targets, named):
                edits += _moved(statements, range(number, end), ".LANCHOR" in text)
        elif each.text and not each.text.startswith("."):
            has_code = True
            if (
                is_data_section
                and kind_of(each.text, arch) == "instruction"
                and not (edits and edits[-1][1] == ".text;")
            ):
                while number and (
                    statements[number - 1].label or re.match(_ALIGNMENT, statements[number - 1].text)
                ):
                    number -= 1
                edits.append((range(statements[number].start, statements[number].start), ".text;"))
    return source.edited(edits) if has_code or "\n.byte" in text else source


def _statements(source: Source, arch: ArchName) -> Iterator[_Statement]:
    blanks = [(place, " " * len(place)) for _, place, _ in source.comments(arch)]
    pieces, position = [], 0
    for place, blank in blanks:
        pieces += [source.text[position : place.start], blank]
        position = place.stop
    code = "".join([*pieces, source.text[position:]])
    anchor = r"\.set\s+(\.LANCHOR\d+),\s*\. \+ 0"
    for found in re.finditer(rf'({_LABEL}):|{anchor}|(?=[^\s;])((?:{STRING}|[^;\n"]++|")++)', code):
        text = (found[3] or "").rstrip()
        yield _Statement(
            found.start(), found.start() + len(text or found[0]), found[1] or found[2] or "", text
        )


def _outside_macros(statements: Sequence[_Statement]) -> Iterator[tuple[int, bool]]:
    """The number of each, and whether it is in a data section."""
    sections, previous, depth = [".text"], ".text", 0
    for number, each in enumerate(statements):
        text = each.text.lower()
        depth += text.startswith(".macro") - text.startswith(".endm")
        if found := None if depth else re.match(_SECTION, text):
            name = found["name"] or f".{found['short']}"
            if found["push"]:
                sections.append(name)
            elif name == ".popsection":
                sections = sections[:-1] or sections
            else:
                sections[-1], previous = previous if name == ".previous" else name, sections[-1]
        elif not depth:
            yield number, sections[-1].startswith(DATA_SECTIONS + EMPTY_SECTIONS)


def _end_of_data(statements: Sequence[_Statement], first: int) -> int:
    """Past the last of the data that a label starts, or at the label if it starts none."""
    end, depth, has_data = first, 0, False
    for number in range(first, len(statements)):
        _, _, label, text = statements[number]
        text = text.lower()
        if label and has_data:
            break
        depth += text.startswith((".rept", ".irp")) - text.startswith(".endr")
        has_data |= bool(re.match(_DATA, text))
        if not (label or re.match(rf"{_DATA}|{_ALIGNMENT}|{_ABOUT_A_NAME}|\.(?:rept|irp|endr)", text)):
            break
        if has_data and not depth and re.match(rf"{_DATA}|\.endr", text):
            end = number + 1
        # Of several labels in a row, the earlier ones may be the end of a function.
        if label and number > first and not statements[first].label.startswith(".LANCHOR"):
            break
    return end


def _is_data(statements: Sequence[_Statement], block: range, targets: set[str], named: set[str]) -> bool:
    label = statements[block.start].label
    texts = [statements[number].text.lower() for number in block if statements[number].text]
    # A disassembly's instructions are bytes by now.
    if (
        label in targets
        or label.isdigit()
        or (label.startswith(ADDRESS_LABEL) and texts[0].startswith(".byte"))
    ):
        return False
    if re.match(_CONSTANT, label) or label in named or not all(re.match(_NUMBERS, each) for each in texts):
        return True
    ends_at_label = block.stop == len(statements) or bool(statements[block.stop].label)
    return ends_at_label and not all(each.startswith(".byte") for each in texts)


def _moved(statements: Sequence[_Statement], block: range, is_anchored: bool) -> list[tuple[range, str]]:
    first, last = statements[block.start], statements[block.stop - 1]
    is_constant = re.match(_CONSTANT, first.label) and "ANCHOR" not in first.label
    is_array = len(block) > _LEAST_ARRAY or last.text.startswith(".zero")
    before = statements[block.start - 1] if block.start else None
    follows_data = before and re.match(_DATA, before.text.lower())
    is_aligned = is_constant or not follows_data or (is_array and not is_anchored)
    opening = f".pushsection {'.rodata' if is_constant else '.data'};" + f".balign {_LINE_BYTES};" * bool(
        is_aligned
    )
    start = before.start if before and re.match(_ALIGNMENT, before.text) else first.start
    return [(range(start, start), opening), (range(last.end, last.end), ";.popsection")]
