"""An ELF file seen as memory: what is at an address once relocations are applied."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property

from pyexegesis.code.elf import Elf, Relocation, Section

Referent = int | str
"""An address, or the name of a symbol that the file does not define."""

_RELATIVE_TO_PLACE = {
    *(2, 4, 24),  # R_X86_64_PC32, PLT32 and PC64
    *(9, 26, 41, 42, 43),  # GOTPCREL, GOTPC32 and the three GOTPCRELX
    *(19, 20, 22, 34, 44, 45),  # TLSGD, TLSLD, GOTTPOFF and GOTPC32_TLSDESC, and the last two with REX2
    *(260, 261),  # R_AARCH64_PREL64 and PREL32
}
# Linkers start a position-independent file at 0, and any other at 2 or 4 MiB.
_LOWEST_FIXED_ADDRESS = 2 << 20


class Image:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self.relocations = {entry.address: entry for section in elf.sections for entry in section.relocations}
        self._relocated = sorted(self.relocations)
        self._loaded = sorted((each for each in elf.sections if each.data), key=lambda each: each.address)
        self._starts = [section.address for section in self._loaded]
        # Where its code may hold an address as a plain number.
        self.fixed_addresses = range(0)
        if elf.is_linked and self._starts and self._starts[0] >= _LOWEST_FIXED_ADDRESS:
            ends = [symbol.address + symbol.size for symbol in elf.symbols if symbol.section is not None]
            self.fixed_addresses = range(self._starts[0], max(self._starts + ends))

    def section_at(self, address: int) -> Section | None:
        index = bisect_right(self._starts, address) - 1
        is_inside = index >= 0 and address < self._starts[index] + len(self._loaded[index].data)
        return self._loaded[index] if is_inside else None

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes at the end of a section, and none outside."""
        section = self.section_at(address)
        return section.data[address - section.address : address - section.address + size] if section else b""

    def word(self, address: int, size: int, signed: bool) -> int | None:
        if relocation := self.relocations.get(address):
            return self.address_meant(relocation, address) - (
                address if relocation.type in _RELATIVE_TO_PLACE else 0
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
        """The address that a relocation means. A relative x86 operand counts from `origin`."""
        bias = origin - relocation.address if relocation.type in _RELATIVE_TO_PLACE else 0
        return relocation.symbol.address + relocation.addend + bias

    def relocations_in(self, start: int, end: int) -> Sequence[Relocation]:
        addresses = self._relocated[bisect_left(self._relocated, start) : bisect_left(self._relocated, end)]
        return [self.relocations[address] for address in addresses]

    def next_object(self, address: int) -> int:
        """Where the data that starts at `address` must end, since something else is known to start there."""
        return self._object_starts[bisect_right(self._object_starts, address)]

    @cached_property
    def _object_starts(self) -> Sequence[int]:
        starts = {symbol.address for symbol in self.elf.symbols if symbol.section is not None}
        for section in self.elf.sections:
            if section.is_code:
                # An x86 displacement is four bytes, and last in an instruction that takes a table's address.
                starts.update(self.address_meant(entry, entry.address + 4) for entry in section.relocations)
        return [*sorted(starts), 1 << 80]
