"""Which bytes of an ELF file are which function."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pyexegesis.assemble.elf import Elf, Section, Symbol
from pyexegesis.stats.compiler_text import as_written

_COLD_PART = re.compile(r"(.+)\.cold(?:\.\d+)?")
# Labels for debug and unwind information. GCC's .LBB1 is a scope; clang's .LBB0_1 is a block.
_BOOKKEEPING = re.compile(r"\.L(?:tmp|func_|VL|FB|FE|FS[BE]|BB\d+$|BE|BI|EH|VU|HOT|COLD|CFI|rtx|text|etext)")


class Span(NamedTuple):
    """The code under one name."""

    name: str
    start: int
    end: int
    aliases: tuple[str, ...] = ()
    is_declared: bool = True  # as a function, so it keeps the calling convention


def labels_of(elf: Elf) -> dict[int, str]:
    """A name for each labelled address in code."""
    return {
        symbol.address: name
        for symbol in reversed(elf.symbols)
        if symbol.kind == "label" and _in_code(symbol, elf)
        if (name := as_written(symbol.name)) and not _BOOKKEEPING.match(name)
    }


def data_in_code(elf: Elf) -> Sequence[tuple[int, int]]:
    """Ranges that AArch64's mapping symbols mark as data, such as literal pools."""
    marks = sorted(
        (symbol.address, symbol.name.startswith("$d"), symbol.section or 0)
        for symbol in elf.symbols
        if _is_mapping(symbol) and elf.sections[symbol.section or 0].is_code
    )
    ends = [address for address, _, _ in marks[1:]] + [1 << 64]
    return [
        (address, min(end, _end_of(elf.sections[section])))
        for (address, is_data, section), end in zip(marks, ends, strict=False)
        if is_data
    ]


def find_spans(elf: Elf, entries_among: Callable[[Span, Sequence[int]], Sequence[int]]) -> list[Span]:
    """Every function, in the file's order.

    Hand-written code often declares none. There `entries_among` picks the plain labels that start one.
    """
    by_section: defaultdict[int, list[Symbol]] = defaultdict(list)
    for symbol in elf.symbols:
        if symbol.section is not None and symbol.kind in ("function", "label") and _in_code(symbol, elf):
            by_section[symbol.section].append(symbol)
    spans = []
    for index, section in enumerate(elf.sections):
        if section.is_code and section.data:
            symbols = sorted(by_section[index], key=lambda symbol: (symbol.address, symbol.is_local))
            declared = list(_declared(symbols, section))
            spans += declared
            if not elf.is_linked:
                spans += _undeclared(symbols, section, declared, entries_among)
    return sorted(spans, key=lambda span: span.start)


def with_cold_parts(spans: Sequence[Span]) -> list[list[Span]]:
    """Each function, followed by the parts that the compiler moved away as unlikely to run."""
    groups = {span: [span] for span in spans}
    by_name: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        for name in (span.name, *span.aliases):
            by_name[name].append(span)
    for span in spans:
        cold = _COLD_PART.fullmatch(span.name)
        # Static functions of several files can share a name, and then the owner is not known.
        if cold and len(owners := by_name[cold[1]]) == 1 and owners[0] in groups and owners[0] != span:
            groups[owners[0]] += groups.pop(span)
    return list(groups.values())


def _declared(symbols: Sequence[Symbol], section: Section) -> Iterator[Span]:
    at: defaultdict[int, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        if symbol.kind == "function" and section.address <= symbol.address < _end_of(section):
            at[symbol.address].append(symbol)
    for start, following in zip(at, [*list(at)[1:], _end_of(section)], strict=False):
        size = max(symbol.size for symbol in at[start])
        name, *aliases = dict.fromkeys(as_written(symbol.name) for symbol in at[start])
        yield Span(name, start, min(start + size, following) if size else following, tuple(aliases))


def _undeclared(
    symbols: Sequence[Symbol],
    section: Section,
    declared: Sequence[Span],
    entries_among: Callable[[Span, Sequence[int]], Sequence[int]],
) -> Iterator[Span]:
    labels = [each for each in symbols if each.kind == "label" and not as_written(each.name).startswith(".L")]
    addresses = [label.address for label in labels]
    gap_starts = [section.address, *(span.end for span in declared)]
    for start, end in zip(gap_starts, [*(span.start for span in declared), _end_of(section)], strict=True):
        if start == end:
            continue
        inside = labels[bisect_left(addresses, start) : bisect_right(addresses, end - 1)]
        names = {label.address: label.name for label in reversed(inside)}
        gap = Span(section.name, start, end, is_declared=False)
        exported = [label.address for label in inside if not label.is_local]
        starts = sorted({start, *exported, *entries_among(gap, list(names))})
        for first, following in zip(starts, [*starts[1:], end], strict=True):
            offset = first - section.address
            name = names.get(first, f"{section.name}+{offset:#x}" if offset else section.name)
            yield Span(name, first, following, is_declared=False)


def _in_code(symbol: Symbol, elf: Elf) -> bool:
    return symbol.section is not None and elf.sections[symbol.section].is_code and not _is_mapping(symbol)


def _is_mapping(symbol: Symbol) -> bool:
    return symbol.name[:3] in ("$x", "$d", "$x.", "$d.")


def _end_of(section: Section) -> int:
    return section.address + len(section.data)
