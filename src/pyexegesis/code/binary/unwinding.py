"""What .eh_frame says of the code, and where a call goes when it throws, by the Itanium C++ ABI's tables."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFParseError
from elftools.common.utils import struct_parse
from elftools.dwarf.callframe import FDE, CallFrameInfo
from elftools.dwarf.enums import DW_EH_encoding_flags
from elftools.dwarf.structs import DWARFStructs

from pyexegesis.code.binary.image import Image

_STRUCTS = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
_OMITTED, _PC_RELATIVE = DW_EH_encoding_flags["DW_EH_PE_omit"], DW_EH_encoding_flags["DW_EH_PE_pcrel"]
_NUMBERS = {
    DW_EH_encoding_flags["DW_EH_PE_uleb128"]: _STRUCTS.the_Dwarf_uleb128,
    DW_EH_encoding_flags["DW_EH_PE_udata4"]: _STRUCTS.the_Dwarf_uint32,
}
# DW_CFA_def_cfa, def_cfa_register, def_cfa_offset and def_cfa_expression; and DW_CFA_offset for any register.
_DESCRIBES_FRAME = {0x0C, 0x0D, 0x0E, 0x0F, *range(0x80, 0xC0)}


class FrameDescription(NamedTuple):
    """The code of one frame description: a function, or a part of one."""

    start: int
    end: int
    starts_in_frame: bool  # so it is no function, but a part that one jumps to
    table: int | None  # of its call sites


class CallSite(NamedTuple):
    start: int
    end: int
    landing_pad: int


class _FrameHeaders(CallFrameInfo):
    def _parse_instructions(self, structs: DWARFStructs, offset: int, end_offset: int) -> list[Any]:
        """Only the first byte. The rest doubles the time (0.4 s for libc), and may have unknown opcodes."""
        return list(self.stream.read(max(end_offset - offset, 0))[:1])


def frame_descriptions(image: Image) -> list[FrameDescription]:
    """By address."""
    found = []
    for section in (each for each in image.elf.sections if each.name == ".eh_frame"):
        frames = _FrameHeaders(
            io.BytesIO(section.data), len(section.data), section.address, _STRUCTS, for_eh_frame=True
        )
        for entry in (each for each in frames.get_entries() if isinstance(each, FDE)):
            # In an object, both pointers are left to relocations. The first follows the length and the CIE.
            first = section.address + entry.offset + 8
            relocations = image.relocations_in(first, first + entry["length"] - 4)
            meant = {each.address: image.address_meant(each, each.address) for each in relocations}
            start = meant.pop(first, entry["initial_location"])
            table = next(iter(meant.values()), entry.lsda_pointer)
            starts_in_frame = not _DESCRIBES_FRAME.isdisjoint(entry.instructions)
            found.append(FrameDescription(start, start + entry["address_range"], starts_in_frame, table))
    return sorted(found, key=lambda each: each.start)


def call_sites(image: Image, frames: Sequence[FrameDescription]) -> list[CallSite]:
    """Every range of code that has a landing pad, by address."""
    sites: list[CallSite] = []
    tables = sorted((each.table, each.start) for each in frames if each.table is not None)
    for (table, function), (following, _) in pairwise([*tables, (1 << 64, 0)]):
        section = image.section_at(table)
        if section and section.name.startswith(".gcc_except_table"):
            # The tables of a function's sections each claim to reach the end of the last.
            data = image.read(table, min(following - table, len(section.data)))
            with suppress(ELFParseError):
                sites.extend(_sites_in(image, table, data, function))
    return sorted(sites)


def _sites_in(image: Image, address: int, data: bytes, function: int) -> Iterator[CallSite]:
    """pyelftools reads the numbers of such a table, but does not know its layout."""
    stream = io.BytesIO(data)
    byte, number = _STRUCTS.the_Dwarf_uint8, _STRUCTS.the_Dwarf_uleb128
    pads = function
    if (form := struct_parse(byte, stream)) != _OMITTED:  # they have a base, as with -fbasic-block-sections
        pads = (image.word(address + 1, 8, signed=True) or 0) + (address + 1 if form & _PC_RELATIVE else 0)
        stream.read(8)
    if struct_parse(byte, stream) != _OMITTED:
        struct_parse(number, stream)  # where the types are
    field = _NUMBERS.get(struct_parse(byte, stream))
    end = struct_parse(number, stream) + stream.tell()
    while field and stream.tell() < end:
        start, size, pad, _action = (struct_parse(each, stream) for each in (field, field, field, number))
        if pad:
            yield CallSite(function + start, function + start + size, pads + pad)
