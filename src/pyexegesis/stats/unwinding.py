"""What .eh_frame says of the code, and where a call goes when it throws, by the Itanium C++ ABI's tables."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from pyexegesis.stats.image import Image

_OMITTED = 0xFF
_ULEB128, _UDATA4, _PC_RELATIVE = 0x01, 0x03, 0x10
_SHORTEST_SITE = 4  # bytes
# DW_CFA_def_cfa, def_cfa_register, def_cfa_offset and def_cfa_expression; and DW_CFA_offset for any register.
_DESCRIBES_FRAME = {0x0C, 0x0D, 0x0E, 0x0F, *range(0x80, 0xC0)}


class Unwound(NamedTuple):
    """The code of one frame description: a function, or a part of one."""

    start: int
    end: int
    starts_in_frame: bool  # so it is no function, but a part that one jumps to
    table: int | None  # of its call sites


class CallSite(NamedTuple):
    start: int
    end: int
    landing_pad: int


def unwound_code(image: Image) -> list[Unwound]:
    """By address."""
    found = []
    for section in image.elf.sections:
        offset = 0
        while section.name == ".eh_frame" and (
            size := int.from_bytes(section.data[offset : offset + 4], "little")
        ):
            if described := _described(
                image, section.address + offset, section.data[offset : offset + 4 + size]
            ):
                found.append(described)
            offset += 4 + size
    return sorted(found, key=lambda each: each.start)


def _described(image: Image, address: int, entry: bytes) -> Unwound | None:
    """It holds: length, CIE, code address, code size, augmentation size, augmentation and instructions."""
    if len(entry) < 17 or not any(entry[4:8]):
        return None
    start, pointer_bytes = _pointer(image, address + 8, 4), entry[16]
    return Unwound(
        start,
        start + int.from_bytes(entry[12:16], "little"),
        not _DESCRIBES_FRAME.isdisjoint(entry[17 + pointer_bytes :][:1]),
        _pointer(image, address + 17, pointer_bytes) if pointer_bytes in (4, 8) else None,
    )


def call_sites(image: Image, unwound: Sequence[Unwound]) -> list[CallSite]:
    """Every range of code that has a landing pad, by address."""
    sites = []
    tables = sorted((each.table, each.start) for each in unwound if each.table is not None)
    for (table, function), (following, _) in pairwise([*tables, (1 << 64, 0)]):
        section = image.section_at(table)
        if section and section.name.startswith(".gcc_except_table"):
            # The tables of a function's sections each claim to reach the end of the last.
            data = image.read(table, min(following - table, len(section.data)))
            with suppress(IndexError):
                sites += _of_table(image, table, _Reader(data), function)
    return sorted(sites)


def _pointer(image: Image, address: int, size: int) -> int:
    if relocation := image.relocations.get(address):
        return image.address_meant(relocation, address)
    value = image.word(address, size, signed=True) or 0
    # Code that is not position-independent gives the table's own address.
    absolute = image.section_at(value)
    return value if absolute and absolute.name == ".gcc_except_table" else address + value


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    def byte(self) -> int:
        self.offset += 1
        return self.data[self.offset - 1]

    def number(self, encoding: int = _ULEB128) -> int:
        if encoding == _UDATA4:
            return sum(self.byte() << shift for shift in range(0, 32, 8))
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self.byte()) & 0x7F) << shift
            if byte < 0x80:
                break
        return value


def _of_table(image: Image, address: int, table: _Reader, function: int) -> list[CallSite]:
    pads = function
    if (form := table.byte()) != _OMITTED:  # they have a base of their own, as with -fbasic-block-sections
        pads = (image.word(address + 1, 8, signed=True) or 0) + (address + 1 if form & _PC_RELATIVE else 0)
        table.offset += 8
    if table.byte() != _OMITTED:
        table.number()  # where the types are
    encoding = table.byte()
    end = min(table.number() + table.offset, len(table.data))
    sites = []
    while table.offset + _SHORTEST_SITE <= end and encoding in (_ULEB128, _UDATA4):
        start, size, pad = (table.number(encoding) for _ in range(3))
        table.number()  # the action
        if pad:
            sites.append(CallSite(function + start, function + start + size, pads + pad))
    return sites
