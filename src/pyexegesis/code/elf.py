"""The sections, symbols and relocations of an ELF file, as plain values."""

import io
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS, SHN_INDICES
from elftools.elf.elffile import ELFFile

from pyexegesis.code.source import as_written
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName

MAGIC = b"\x7fELF"
_MACHINES: dict[str, ArchName] = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
_IFUNC, _WEAK = 10, 2
_SYMBOL_KINDS = {0: "label", 1: "object", 2: "function", 3: "section", 4: "file", 6: "thread_local"}
_SHN_XINDEX = 0xFFFF


class Symbol(NamedTuple):
    name: str
    kind: str  # label, object, function, section, file, thread_local or other
    section: int | None  # an index into Elf.sections; None when the file does not define it
    address: int
    size: int
    is_local: bool
    is_weak: bool
    is_ifunc: bool  # its address is that of a function that gives the real one


class Relocation(NamedTuple):
    address: int
    type: int
    symbol: Symbol
    addend: int


class Section(NamedTuple):
    name: str
    address: int
    data: bytes  # empty for what is not loaded, such as debug information
    is_code: bool
    relocations: list[Relocation]


class Elf(NamedTuple):
    """In a relocatable object, sections get addresses far apart, so that an address names one place."""

    arch: ArchName
    is_linked: bool
    sections: Sequence[Section]
    symbols: Sequence[Symbol]


def read_elf(image: bytes, name: str) -> Elf:
    try:
        file = ELFFile(io.BytesIO(image))
        if file["e_machine"] not in _MACHINES or file.elfclass != 64 or not file.little_endian:
            machine = f"{file.elfclass}-bit {file.get_machine_arch()}"
            raise InputError(f"{name}: holds {machine} code; only little-endian x86-64 and AArch64 are read")
        return _read(file, image)
    except (ELFError, ConstructError, struct.error, LookupError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: a damaged ELF file ({error}); build it again") from error


def _read(file: ELFFile, image: bytes) -> Elf:
    is_linked = file["e_type"] != "ET_REL"
    headers = [(section.name, section.header) for section in file.iter_sections()]

    def contents(header: Any) -> bytes:
        if header.sh_offset + header.sh_size > len(image):
            raise ValueError("it is cut short")
        return image[header.sh_offset : header.sh_offset + header.sh_size]

    sections = []
    for index, (name, header) in enumerate(headers):
        is_loaded = header.sh_flags & SH_FLAGS.SHF_ALLOC and header.sh_type != "SHT_NOBITS"
        address = header.sh_addr if is_linked else index << 32
        is_code = bool(header.sh_flags & SH_FLAGS.SHF_EXECINSTR)
        sections.append(Section(name, address, contents(header) if is_loaded else b"", is_code, []))

    # pyelftools parses one entry of these tables in the time that struct takes for fifty.
    wide_indices = b"".join(contents(header) for _, header in headers if header.sh_type == "SHT_SYMTAB_SHNDX")
    tables: dict[int, list[Symbol]] = {}
    for index, (_, header) in enumerate(headers):
        if header.sh_type in ("SHT_SYMTAB", "SHT_DYNSYM"):
            names = contents(headers[header.sh_link][1])
            tables[index] = _symbols(contents(header), names, wide_indices, sections, is_linked)
    for _, header in headers:
        if header.sh_type == "SHT_RELA" and header.sh_link in tables:
            section, symbols = sections[header.sh_info], tables[header.sh_link]
            if section.data or is_linked:
                base = 0 if is_linked else section.address
                section.relocations.extend(
                    Relocation(base + offset, kind, symbols[symbol], addend)
                    for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", contents(header))
                )
    return Elf(_MACHINES[file["e_machine"]], is_linked, sections, max(tables.values(), key=len, default=[]))


def _symbols(
    table: bytes, names: bytes, wide_indices: bytes, sections: Sequence[Section], is_linked: bool
) -> list[Symbol]:
    symbols = []
    for number, (start, info, _, index, address, size) in enumerate(struct.iter_unpack("<IBBHQQ", table)):
        if index == _SHN_XINDEX:
            (index,) = struct.unpack_from("<I", wide_indices, 4 * number)
        elif index == SHN_INDICES.SHN_UNDEF or index >= SHN_INDICES.SHN_LORESERVE:
            index = None
        if index is not None:
            base = sections[index].address
            address += 0 if is_linked else base
        name = as_written(names[start : names.index(0, start)].decode(errors="replace"))
        binding, is_ifunc = info >> 4, info & 15 == _IFUNC
        kind = "function" if is_ifunc else _SYMBOL_KINDS.get(info & 15, "other")
        symbols.append(Symbol(name, kind, index, address, size, binding == 0, binding == _WEAK, is_ifunc))
    return symbols
