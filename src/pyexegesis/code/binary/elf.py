"""The sections, symbols and relocations of an ELF file, as plain values."""

import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS, SHN_INDICES
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import SymbolTableIndexSection, SymbolTableSection

from pyexegesis.arch import load_arch
from pyexegesis.code.source import as_written
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES, ArchName

MAGIC = b"\x7fELF"
# What pyelftools raises on a damaged file.
DAMAGE = (ELFError, ConstructError, AssertionError, LookupError, ValueError, OverflowError)
_IFUNC = "STT_LOOS"  # pyelftools' name for STT_GNU_IFUNC
_SYMBOL_KINDS = {
    "STT_NOTYPE": "label",
    "STT_OBJECT": "object",
    "STT_FUNC": "function",
    _IFUNC: "function",
    "STT_FILE": "file",
    "STT_TLS": "thread_local",
}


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

    @property
    def end(self) -> int:
        return self.address + len(self.data)


class Elf(NamedTuple):
    """In a relocatable object, sections get addresses far apart, so that an address names one place."""

    arch: ArchName
    is_linked: bool
    sections: Sequence[Section]
    symbols: Sequence[Symbol]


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
    sections = []
    for base, each in zip(bases, parsed, strict=True):
        is_loaded = each["sh_flags"] & SH_FLAGS.SHF_ALLOC and each["sh_type"] != "SHT_NOBITS"
        start, size = each["sh_offset"], each["sh_size"] if is_loaded else 0
        if size and start + size > len(image):
            raise ValueError("it is cut short")
        address, is_code = each["sh_addr"] if is_linked else base, each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR
        sections.append(Section(each.name, address, image[start : start + size], bool(is_code), []))

    wide_indices = [each for each in parsed if isinstance(each, SymbolTableIndexSection)]
    tables = {
        index: list(_symbols(each, wide_indices, bases))
        for index, each in enumerate(parsed)
        if isinstance(each, SymbolTableSection)
    }
    for each in parsed:
        if isinstance(each, RelocationSection) and each.is_RELA() and each["sh_link"] in tables:
            section, base, symbols = (
                sections[each["sh_info"]],
                bases[each["sh_info"]],
                tables[each["sh_link"]],
            )
            section.relocations.extend(
                Relocation(
                    base + entry["r_offset"],
                    entry["r_info_type"],
                    symbols[entry["r_info_sym"]],
                    entry["r_addend"],
                )
                for entry in (each.iter_relocations() if section.data or is_linked else ())
            )
    return Elf(arch, is_linked, sections, max(tables.values(), key=len, default=[]))


def _symbols(
    table: SymbolTableSection, wide_indices: Sequence[SymbolTableIndexSection], bases: Sequence[int]
) -> Iterator[Symbol]:
    for number, symbol in enumerate(table.iter_symbols()):
        index, info = symbol["st_shndx"], symbol["st_info"]
        if index in ("SHN_XINDEX", SHN_INDICES.SHN_XINDEX):
            index = wide_indices[0].get_section_index(number)
        elif isinstance(index, str) or index >= SHN_INDICES.SHN_LORESERVE:
            index = None
        yield Symbol(
            as_written(symbol.name),
            _SYMBOL_KINDS.get(info.type, "other"),
            index,
            symbol["st_value"] + (0 if index is None else bases[index]),
            symbol["st_size"],
            is_local=info.bind == "STB_LOCAL",
            is_weak=info.bind == "STB_WEAK",
            is_ifunc=info.type == _IFUNC,
        )
