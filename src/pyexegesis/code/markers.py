"""The markers with which llvm-mca, OSACA and IACA set a region of code apart: comments, and bytes."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

if TYPE_CHECKING:
    from pyexegesis.code.elf import Elf

MOST_REGIONS = 10_000  # they may overlap, so their code together can be this many times the text's
_MARKS = "LLVM-MCA-|LLVM_MCA_|OSACA-|OSACA_"
_MARKER = re.compile(rf"(?:{_MARKS})(?:(?P<begin>BEGIN)|END)\b(?P<name>.*)", re.IGNORECASE | re.DOTALL)
# A comment becomes a label, which carries it through the assembler. Compilers keep .Ltmp for such notes.
_LABEL = ".Ltmp_marker"
_BEGIN = re.compile(rf"{_LABEL}_(?P<number>\d+)_(?P<first>\d+)_(?P<last>\d+)_(?P<name>[\da-f]*)")


class Marked(NamedTuple):
    """The code between two markers."""

    name: str
    start: int
    end: int
    lines: range | None = None  # of the text, between comments
    marker_bytes: int = 0  # before `start`


def may_have_markers(image: bytes, arch: ArchName) -> bool:
    """Of an ELF file that has not been parsed."""
    return _LABEL[2:].encode() in image or bool(re.search(load_arch(arch).syntax().marker_bytes, image))


def may_write_markers(text: str) -> bool:
    """Of a text that has not been assembled. The markers that are code hold the numbers 111 and 222."""
    numbers = (rf"[$# ,](?:{number}|{number:#x})\b" for number in (111, 222))
    return _has_marks(text) or all(re.search(each, text) for each in numbers)


def _has_marks(text: str) -> bool:
    """A pattern that ignores case is slow over a compiler's output."""
    return any(map(text.upper().__contains__, _MARKS.split("|")))


def with_marker_labels(source: Source, arch: ArchName) -> Source:
    """The text with a label in place of each marker that is a comment. They pair up as in llvm-mca."""
    if not _has_marks(source.text):
        return source
    begins: list[tuple[str, int, range]] = []  # name, line and place in the text
    ends: dict[int, tuple[int, range]] = {}  # by the number of the region
    active: dict[str, int] = {}
    for line, place, comment in source.comments(arch):
        if not (marker := _MARKER.match(comment.lstrip("#/ \t"))):
            continue
        name = " ".join(marker["name"].split())
        if marker["begin"]:
            if name in active:
                region = f"the region {name}" if name else "a region without a name"
                place_begun = source.place(begins[active[name]][1])
                raise source.error(line, f"{region} is open since {place_begun}; end it, or use another name")
            if len(begins) == MOST_REGIONS:
                raise source.error(line, f"more than the limit of {MOST_REGIONS:,} regions; split the file")
            active[name] = len(begins)
            begins.append((name, line, place))
        elif name in active or (not name and len(active) == 1):
            ends[active.pop(name) if name in active else active.popitem()[1]] = line, place
        elif not name and not begins:
            ends[0] = line, place
            begins.append(("", 1, range(0)))
        else:
            still_open = f"name one of {', '.join(active)}" if any(active) else "its BEGIN must come first"
            raise source.error(line, f"this ends no region that is open; {still_open}")
    last_line = source.line_at(len(source.text))
    labels = [(place, f"{_LABEL}_end_{number}") for number, (_, place) in ends.items()]
    for number, (name, line, place) in enumerate(begins):
        last = ends[number][0] if number in ends else last_line
        labels.append((place, f"{_LABEL}_{number}_{line}_{last}_{name.encode().hex()}"))
    # In a macro or a .rept, the first copy counts.
    return source.edited(
        (place, f";.ifndef {label};{label}:;.endif;")
        for place, label in sorted(labels, key=lambda each: (each[0].start, each[0].stop))
    )


def marked_ranges(elf: "Elf", name: str) -> list[Marked]:
    """The marked regions of the file `name` that hold code. One without a name is called by its number."""
    found = [*_between_labels(elf, name), *_between_bytes(elf, name)]
    return [
        each._replace(name=each.name or f"region {number}")
        for number, each in enumerate([each for each in found if each.start < each.end], 1)
    ] or _refuse_empty(found, name)


def _refuse_empty(found: list[Marked], name: str) -> list[Marked]:
    if found:
        raise InputError(f"{name}: there are no instructions between its markers")
    return []


def _between_labels(elf: "Elf", name: str) -> Iterator[Marked]:
    labels = {each.name: each for each in elf.symbols if each.name.startswith(_LABEL)}
    begins = [match for match in map(_BEGIN.fullmatch, labels) if match]
    for match in sorted(begins, key=lambda match: int(match["number"])):
        begin, end = labels[match[0]], labels.get(f"{_LABEL}_end_{match['number']}")
        # Either marker may stand among data, above or below the code.
        sections = [each.section for each in (begin, end) if each and elf.sections[each.section or 0].is_code]
        if len(set(sections)) > 1:
            raise InputError(f"{name}:{match['first']}: this region ends in another section of code")
        section = elf.sections[sections[0] or 0] if sections else next(s for s in elf.sections if s.is_code)
        yield Marked(
            bytes.fromhex(match["name"]).decode(),
            begin.address if begin.section in sections else section.address,
            end.address if end and end.section in sections else section.end,
            range(int(match["first"]), int(match["last"]) + 1),
        )


def _between_bytes(elf: "Elf", name: str) -> Iterator[Marked]:
    pattern = load_arch(elf.arch).syntax().marker_bytes
    for section in elf.sections:
        begin = None
        for marker in re.finditer(pattern, section.data if section.is_code else b""):
            # A compiler that peels or unrolls a loop copies its first marker. The last copy is the loop's.
            if marker["begin"]:
                begin = marker
            elif begin:
                start, end = section.address + begin.end(), section.address + marker.start()
                yield Marked("", start, end, marker_bytes=len(begin[0]))
                begin = None
        if begin:
            raise InputError(
                f"{name}: no end marker follows the start marker at {section.name}+{begin.start():#x}; "
                "the compiler may have moved it"
            )
