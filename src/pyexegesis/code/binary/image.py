"""An ELF file seen as memory: what is at an address once relocations are applied, and what it stands for."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache, cached_property

from pyexegesis.arch import load_arch
from pyexegesis.code.elf import Elf, Relocation, Section, Symbol
from pyexegesis.code.listing import Disassembler
from pyexegesis.code.source import ADDRESS_LABEL
from pyexegesis.isa import Line

Referent = int | str
"""An address, or the name of a symbol that the file does not define."""

# Linkers start a position-independent file at 0, and any other at 2 or 4 MiB.
_LOWEST_FIXED_ADDRESS = 2 << 20
_LONGEST_STUB = 16  # bytes up to the end of its load from the GOT, after any marker of a branch target
_VERSION = re.compile(r"(?<=.)@.*")
# Compilers number functions' static data as they go through a file.
_SERIAL_NUMBER = re.compile(r"\.\d+$")


class Image:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._disassembler = Disassembler(elf.arch)
        self.abi = load_arch(elf.arch).abi()
        self.relocations = {entry.address: entry for section in elf.sections for entry in section.relocations}
        self._relocated = sorted(self.relocations)
        self._loaded = sorted((each for each in elf.sections if each.data), key=lambda each: each.address)
        self._starts = [section.address for section in self._loaded]
        # Where its code may hold an address as a plain number.
        self.fixed_addresses = range(0)
        if elf.is_linked and self._starts and self._starts[0] >= _LOWEST_FIXED_ADDRESS:
            ends = [symbol.address + symbol.size for symbol in elf.symbols if symbol.section is not None]
            self.fixed_addresses = range(self._starts[0], max(self._starts + ends))
        self._named: dict[int, Symbol] = {}
        self._thread_local: dict[int, str] = {}  # a linked file gives these by their offset in the block
        # A linker reorders aliases and makes hidden ones local, so only their spelling can choose among them.
        for symbol in sorted(elf.symbols, key=lambda symbol: symbol.name, reverse=True):
            # Constants are numbered through a file, so their labels say nothing about one function.
            if symbol.section is None or symbol.name.startswith(".L") or self.is_mapping(symbol):
                continue
            if symbol.kind == "thread_local" and elf.is_linked:
                self._thread_local[symbol.address] = symbol.name
            elif symbol.kind in ("function", "object", "thread_local"):
                self._named[symbol.address] = symbol
        self._named_starts = sorted(self._named)
        self.name_of, self.behind = cache(self._name_of), cache(self._behind)

    def is_mapping(self, symbol: Symbol) -> bool:
        return symbol.name.partition(".")[0] in self.abi.mapping_symbols

    @cached_property
    def listed(self) -> dict[int, int]:
        """Where a disassembly had the instructions that it branches to, by their addresses here."""
        return {
            each.address: int(each.name.removeprefix(ADDRESS_LABEL).partition(".")[0], 16)
            for each in self.elf.symbols
            if each.name.startswith(ADDRESS_LABEL)
        }

    def section_at(self, address: int) -> Section | None:
        index = bisect_right(self._starts, address) - 1
        is_inside = index >= 0 and address < self._loaded[index].end
        return self._loaded[index] if is_inside else None

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes at the end of a section, and none outside."""
        section = self.section_at(address)
        return section.data[address - section.address : address - section.address + size] if section else b""

    def lines(self, address: int, size: int) -> list[Line]:
        return self._disassembler.lines(self.read(address, size), address)

    def word(self, address: int, size: int, signed: bool) -> int | None:
        if relocation := self.relocations.get(address):
            return self.address_meant(relocation, address) - (
                address if relocation.type in self.abi.relative_relocations else 0
            )
        data = self.read(address, size)
        return int.from_bytes(data, "little", signed=signed) if len(data) == size else None

    def constant(self, referent: Referent, size: int) -> bytes:
        """What a load gets from read-only data, and nothing from anywhere else."""
        if isinstance(referent, str) or not (section := self.section_at(referent)):
            return b""
        return self.read(referent, max(size, 0)) if section.name.startswith(".rodata") else b""

    def referent(self, relocation: Relocation, origin: int) -> Referent:
        address, symbol = self.address_meant(relocation, origin), relocation.symbol
        # A linked file gives a thread-local variable no address.
        if symbol.section is not None and not (symbol.kind == "thread_local" and self.elf.is_linked):
            return address
        return symbol.name + (f"{address - symbol.address:+}" if address != symbol.address else "")

    def address_meant(self, relocation: Relocation, origin: int) -> int:
        """The address that a relocation means. A relative one counts from `origin`."""
        bias = origin - relocation.address if relocation.type in self.abi.relative_relocations else 0
        return relocation.symbol.address + relocation.addend + bias

    def relocations_in(self, start: int, end: int) -> Sequence[Relocation]:
        addresses = self._relocated[bisect_left(self._relocated, start) : bisect_left(self._relocated, end)]
        return [self.relocations[address] for address in addresses]

    def next_object(self, address: int) -> int:
        """Where the data that starts at `address` must end, since something else is known to start there."""
        return self._object_starts[bisect_right(self._object_starts, address)]

    def _name_of(self, referent: Referent) -> str:
        """Empty for an address that no symbol covers. An object and its library give the same names."""
        if isinstance(referent, str):
            return _VERSION.sub("", referent)
        below = bisect_right(self._named_starts, referent)
        symbol = self._named[self._named_starts[below - 1]] if below else None
        if symbol is None or (offset := referent - symbol.address) >= max(symbol.size, 1):
            return ""
        name = symbol.name if symbol.kind == "function" else _SERIAL_NUMBER.sub("", symbol.name)
        return _VERSION.sub("", name) + (f"{offset:+}" if offset else "")

    def _behind(self, address: int) -> Referent:
        """What a stub in the PLT or a slot in the GOT leads to. Any other address stands for itself."""
        section = self.section_at(address)
        if section and section.name.startswith((".plt", ".iplt")):
            previous = None
            for line in self.lines(address, _LONGEST_STUB):
                if line.instruction:
                    previous = self.abi.address_in(line, previous)
                    if previous and self.abi.action(line.instruction, line.prefixes).load_bytes:
                        return self._in_slot(previous)
        return self._in_slot(address) if section and section.name.startswith(".got") else address

    def _in_slot(self, slot: int) -> Referent:
        relocation = self.relocations.get(slot)
        if relocation is None:
            return self.word(slot, 8, signed=False) or slot
        if relocation.type in self.abi.addend_relocations:  # for an IFUNC, the address is its resolver's
            return relocation.addend
        if not relocation.symbol.name:
            return self._thread_local.get(relocation.addend, slot)
        return self.referent(relocation, slot)

    @cached_property
    def _object_starts(self) -> Sequence[int]:
        starts = {symbol.address for symbol in self.elf.symbols if symbol.section is not None}
        field = self.abi.relative_field_bytes
        for section in self.elf.sections:
            if section.is_code:
                starts.update(
                    self.address_meant(entry, entry.address + field) for entry in section.relocations
                )
        return [*sorted(starts), 1 << 80]
