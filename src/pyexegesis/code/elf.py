"""The sections, symbols and relocations of an ELF file, as plain values."""

import io
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS, SHN_INDICES
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelrRelocationSection

from pyexegesis.arch import load_arch
from pyexegesis.code.source import as_written
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES, ArchName

# What reading a damaged file raises.
DAMAGE = (ELFError, ConstructError, struct.error, AssertionError, LookupError, ValueError, OverflowError)
_IFUNC, _WEAK = 10, 2
_SYMBOL_KINDS = {0: "label", 1: "object", 2: "function", 4: "file", 6: "thread_local", _IFUNC: "function"}


class Symbol(NamedTuple):
    name: str
    kind: str  # label, object, function, file, thread_local or other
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
    alignment: int = 1
    is_writable: bool = False
    zero_bytes: int = 0  # that it takes in memory and not in the file, as .bss does

    @property
    def end(self) -> int:
        return self.address + len(self.data)


class Elf(NamedTuple):
    """In a relocatable object, sections get addresses far apart, so that an address names one place."""

    arch: ArchName
    is_linked: bool
    sections: Sequence[Section]
    symbols: Sequence[Symbol]
    packed_pointers: Sequence[int] = ()  # where words hold an address in the file, and have no `Relocation`


def read_elf(image: bytes, name: str) -> Elf:
    arches = {arch.elf_machine: arch for arch in map(load_arch, ARCHES)}
    try:
        file = ELFFile(io.BytesIO(image))
        if file["e_machine"] not in arches or file.elfclass != 64 or not file.little_endian:
            machine = f"{file.elfclass}-bit {file.get_machine_arch()}"
            known = " and ".join(arch.title for arch in arches.values())
            raise InputError(f"{name}: holds {machine} code; only little-endian {known} are read")
        return _read(file, image, arches[file["e_machine"]].name)
    except DAMAGE as error:
        raise InputError(f"{name}: a damaged ELF file ({error}); build it again") from error


def _read(file: ELFFile, image: bytes, arch: ArchName) -> Elf:
    is_linked = file["e_type"] != "ET_REL"
    parsed = list(file.iter_sections())
    bases = [0 if is_linked else index << 32 for index in range(len(parsed))]

    def contents(section: Any) -> bytes:
        if section["sh_offset"] + section["sh_size"] > len(image):
            raise ValueError("it is cut short")
        return image[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]

    sections = []
    for base, each in zip(bases, parsed, strict=True):
        is_loaded = each["sh_flags"] & SH_FLAGS.SHF_ALLOC and each["sh_type"] != "SHT_NOBITS"
        address, is_code = each["sh_addr"] if is_linked else base, each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        data, is_writable = contents(each) if is_loaded else b"", bool(each["sh_flags"] & SH_FLAGS.SHF_WRITE)
        is_zeroed = each["sh_type"] == "SHT_NOBITS" and not each["sh_flags"] & SH_FLAGS.SHF_TLS
        alignment, zeros = each["sh_addralign"] or 1, each["sh_size"] * is_zeroed
        sections.append(Section(each.name, address, data, bool(is_code), [], alignment, is_writable, zeros))

    # pyelftools takes ten times as long over these tables (20 us a symbol), and text has one for each label.
    wide_indices = b"".join(contents(each) for each in parsed if each["sh_type"] == "SHT_SYMTAB_SHNDX")
    tables = {
        index: list(_symbols(contents(each), contents(parsed[each["sh_link"]]), wide_indices, bases))
        for index, each in enumerate(parsed)
        if each["sh_type"] in ("SHT_SYMTAB", "SHT_DYNSYM")
    }
    for each in parsed:
        if each["sh_type"] == "SHT_RELA" and (symbols := tables.get(each["sh_link"])):
            section, base = sections[each["sh_info"]], bases[each["sh_info"]]
            entries = struct.iter_unpack("<QIIq", contents(each)) if section.data or is_linked else ()
            for offset, kind, symbol, addend in entries:
                section.relocations.append(Relocation(base + offset, kind, symbols[symbol], addend))
    packed = [
        entry["r_offset"]
        for each in parsed
        if isinstance(each, RelrRelocationSection)
        for entry in each.iter_relocations()
    ]
    return Elf(arch, is_linked, sections, max(tables.values(), key=len, default=[]), packed)


def _symbols(table: bytes, names: bytes, wide_indices: bytes, bases: Sequence[int]) -> Iterator[Symbol]:
    for number, (start, info, _, index, address, size) in enumerate(struct.iter_unpack("<IBBHQQ", table)):
        if index == SHN_INDICES.SHN_XINDEX:
            (index,) = struct.unpack_from("<I", wide_indices, 4 * number)
        elif index == SHN_INDICES.SHN_UNDEF or index >= SHN_INDICES.SHN_LORESERVE:
            index = None
        address += 0 if index is None else bases[index]
        name = as_written(names[start : names.index(0, start)].decode(errors="replace"))
        binding, kind = info >> 4, _SYMBOL_KINDS.get(info & 15, "other")
        yield Symbol(name, kind, index, address, size, binding == 0, binding == _WEAK, info & 15 == _IFUNC)
