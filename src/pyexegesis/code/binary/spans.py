"""Which bytes of an ELF file are which function."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.code.binary.image import Image
from pyexegesis.code.binary.unwinding import FrameDescription
from pyexegesis.code.elf import Section, Symbol

# Code that is unlikely to run, and the other sections of -fbasic-block-sections.
_PART = re.compile(r"(?P<owner>.+)\.(?:(?P<cold>cold(?:\.\d+)?)|eh|__part\.(?P<number>\d+))")
# Labels for debug and unwind information. GCC's .LBB1 is a scope; clang's .LBB0_1 is a block.
_BOOKKEEPING = re.compile(r"\.L(?:tmp|func_|VL|FB|FE|FS[BE]|BB\d+$|BE|BI|EH|VU|HOT|COLD|CFI|rtx|text|etext)")


class Span(NamedTuple):
    """The code under one name."""

    name: str
    start: int
    end: int
    aliases: tuple[str, ...] = ()
    is_declared: bool = True  # as a function, so it keeps the calling convention
    has_record: bool = True  # or it counts in the record of the span before
    notes: tuple[str, ...] = ()
    unit: int = 0  # the source file that its symbol came from, by number


def labels_of(image: Image) -> dict[int, str]:
    """A name for each labelled address in code."""
    return {
        symbol.address: symbol.name
        for symbol in reversed(image.elf.symbols)
        if symbol.kind == "label" and _in_code(symbol, image)
        if symbol.name and not _BOOKKEEPING.match(symbol.name)
    }


def data_in_code(image: Image) -> Sequence[tuple[int, int]]:
    """Ranges that mapping symbols mark as data, such as literal pools."""
    elf = image.elf
    marks = sorted(
        (symbol.address, symbol.name.startswith(image.abi.mapping_symbols[1]), symbol.section or 0)
        for symbol in elf.symbols
        if image.is_mapping(symbol) and elf.sections[symbol.section or 0].is_code
    )
    ends = [address for address, _, _ in marks[1:]] + [1 << 64]
    return [
        (address, min(end, elf.sections[section].end))
        for (address, is_data, section), end in zip(marks, ends, strict=False)
        if is_data
    ]


def find_spans(
    image: Image,
    frames: Sequence[FrameDescription],
    entries_among: Callable[[Span, Sequence[int]], Sequence[int]],
    with_unnamed: bool,
) -> list[Span]:
    """Every function, in the file's order, and `with_unnamed` those that a linked file has no symbol for.

    Hand-written code often declares none. There `entries_among` picks the plain labels that start one.
    """
    elf = image.elf
    by_section: defaultdict[int, list[Symbol]] = defaultdict(list)
    units, unit = {}, 0
    for symbol in elf.symbols:
        unit += symbol.kind == "file"
        if symbol.section is not None and symbol.kind in ("function", "label") and _in_code(symbol, image):
            by_section[symbol.section].append(symbol)
            units[symbol] = unit
    starts = [each.start for each in frames]
    spans = []
    for index, section in enumerate(elf.sections):
        if section.is_code and section.data:
            symbols = sorted(by_section[index], key=_best_name_first)
            declared = list(_declared(symbols, section, units))
            if with_unnamed or not elf.is_linked:
                inside = frames[bisect_left(starts, section.address) : bisect_left(starts, section.end)]
                declared = sorted([*declared, *_stripped(inside, symbols, section, declared)], key=_start)
            # In a linked file, the rest is the linker's own code, or functions that have lost their symbols.
            exported = {symbol.address for symbol in symbols if not symbol.is_local}
            undeclared = _undeclared(symbols, section, declared, entries_among)
            spans += [
                *declared,
                *(each for each in undeclared if not elf.is_linked or each.start in exported),
            ]
    return sorted(spans, key=_start)


def with_parts(spans: Sequence[Span]) -> list[list[Span]]:
    """Each function, followed by the parts that the compiler moved away from it, with the cold ones last."""
    groups = {span: [span] for span in spans}
    by_name: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        for name in (span.name, *span.aliases):
            by_name[name].append(span)
    parts = [(match, span) for span in spans if (match := _PART.fullmatch(span.name))]
    # A linker may reorder them.
    for match, span in sorted(parts, key=lambda each: (bool(each[0]["cold"]), int(each[0]["number"] or 0))):
        # Static functions of several files can share a name. Global symbols come after every file's own.
        owner = max(
            by_name[match["owner"]], key=lambda each: (each.unit == span.unit, each.unit), default=span
        )
        if owner in groups and owner != span:
            first, *rest = groups.pop(span)
            groups[owner] += [first._replace(has_record=bool(match["cold"])), *rest]
    return list(groups.values())


def _start(span: Span) -> int:
    return span.start


def _best_name_first(symbol: Symbol) -> tuple[int, bool, bool, int, bool, str]:
    """A linker reorders symbols, so their order must not choose among aliases."""
    underscores = len(symbol.name) - len(symbol.name.lstrip("_"))
    return (
        symbol.address,
        symbol.is_local,
        symbol.name.startswith(".L"),
        underscores,
        symbol.is_weak,
        symbol.name,
    )


def _declared(symbols: Sequence[Symbol], section: Section, units: Mapping[Symbol, int]) -> Iterator[Span]:
    at: defaultdict[int, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        # clang gives a part a size, but no type.
        is_function = symbol.kind == "function" or (symbol.size and _PART.fullmatch(symbol.name))
        if is_function and section.address <= symbol.address < section.end:
            at[symbol.address].append(symbol)
    exported = [*(symbol.address for symbol in symbols if not symbol.is_local), section.end]
    for start, following in zip(at, [*list(at)[1:], section.end], strict=False):
        size = max(symbol.size for symbol in at[start])
        name, *aliases = dict.fromkeys(symbol.name for symbol in at[start])
        notes = [
            f"{symbol.name} is an IFUNC: these values are for its resolver, which only picks the code to run"
            for symbol in at[start]
            if symbol.is_ifunc
        ]
        end = min(start + size if size else exported[bisect_right(exported, start)], following)
        yield Span(name, start, end, tuple(aliases), notes=tuple(notes[:1]), unit=units[at[start][0]])


def _stripped(
    frames: Sequence[FrameDescription], symbols: Sequence[Symbol], section: Section, declared: Sequence[Span]
) -> Iterator[Span]:
    """`strip --strip-unneeded` takes a static function's symbol, and leaves its unwind information."""
    named = {symbol.address for symbol in symbols if not symbol.name.startswith(".L")}
    note = "it has no symbol, as after `strip`, so it is named after its place"
    for start, end, _, _ in frames:
        before = bisect_left(declared, end, key=_start)
        if start not in named and not (before and declared[before - 1].end > start):
            yield Span(_place(section, start), start, min(end, section.end), notes=(note,))


def _place(section: Section, address: int) -> str:
    offset = address - section.address
    return f"{section.name}+{offset:#x}" if offset else section.name


def _undeclared(
    symbols: Sequence[Symbol],
    section: Section,
    declared: Sequence[Span],
    entries_among: Callable[[Span, Sequence[int]], Sequence[int]],
) -> Iterator[Span]:
    labels = [each for each in symbols if each.kind == "label" and not each.name.startswith(".L")]
    addresses = [label.address for label in labels]
    gap_starts = [section.address, *(span.end for span in declared)]
    for start, end in zip(gap_starts, [*(span.start for span in declared), section.end], strict=True):
        if start >= end:
            continue
        inside = labels[bisect_left(addresses, start) : bisect_right(addresses, end - 1)]
        names = {label.address: label.name for label in reversed(inside)}
        gap = Span(section.name, start, end, is_declared=False)
        exported = [label.address for label in inside if not label.is_local]
        starts = sorted({start, *exported, *entries_among(gap, list(names))})
        for first, following in zip(starts, [*starts[1:], end], strict=True):
            yield Span(names.get(first, _place(section, first)), first, following, is_declared=False)


def _in_code(symbol: Symbol, image: Image) -> bool:
    is_code = symbol.section is not None and image.elf.sections[symbol.section].is_code
    return is_code and not image.is_mapping(symbol)
