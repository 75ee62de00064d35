"""What an address stands for, the same in an object as in the library that is linked from it."""

import re
from bisect import bisect_right
from functools import cache

from pyexegesis.code.elf import Symbol
from pyexegesis.code.listing import disassemble
from pyexegesis.stats.effects import Machine
from pyexegesis.stats.functions import is_mapping
from pyexegesis.stats.image import Image, Referent

_LONGEST_STUB = 16  # bytes up to the end of its load from the GOT, after any ENDBR64 or BTI
# RELATIVE and IRELATIVE of x86-64 and of AArch64: the addend is the address, or that of an IFUNC's resolver.
_BY_ADDRESS = (8, 37, 1027, 1032)
_VERSION = re.compile(r"(?<=.)@.*")
# Compilers number functions' static data as they go through a file.
_SERIAL_NUMBER = re.compile(r"\.\d+$")


class Links:
    def __init__(self, image: Image, machine: Machine) -> None:
        self._image = image
        self._machine = machine
        self._named: dict[int, Symbol] = {}
        self._thread_local: dict[int, str] = {}  # a linked file gives these by their offset in the block
        # A linker reorders aliases and makes hidden ones local, so only their spelling can choose among them.
        for symbol in sorted(image.elf.symbols, key=lambda symbol: symbol.name, reverse=True):
            # Constants are numbered through a file, so their labels say nothing about one function.
            if symbol.section is None or symbol.name.startswith(".L") or is_mapping(symbol):
                continue
            if symbol.kind == "thread_local" and image.elf.is_linked:
                self._thread_local[symbol.address] = symbol.name
            elif symbol.kind in ("function", "object", "thread_local"):
                self._named[symbol.address] = symbol
        self._starts = sorted(self._named)
        self.behind = cache(self._behind)

    def name_of(self, referent: Referent) -> str:
        """Empty for an address that no symbol covers."""
        if isinstance(referent, str):
            return _VERSION.sub("", referent)
        below = bisect_right(self._starts, referent)
        symbol = self._named[self._starts[below - 1]] if below else None
        if symbol is None or (offset := referent - symbol.address) >= max(symbol.size, 1):
            return ""
        name = symbol.name if symbol.kind == "function" else _SERIAL_NUMBER.sub("", symbol.name)
        return _VERSION.sub("", name) + (f"{offset:+}" if offset else "")

    def _behind(self, address: int) -> Referent:
        """What a stub in the PLT or a slot in the GOT leads to. Any other address stands for itself."""
        section = self._image.section_at(address)
        if section and section.name.startswith((".plt", ".iplt")):
            previous = None
            for line in disassemble(self._image.read(address, _LONGEST_STUB), self._image.elf.arch, address):
                if line.instruction:
                    previous = self._machine.address_in(line, previous)
                    if previous and self._machine.effect(line.instruction, line.prefixes).load_bytes:
                        return self._in_slot(previous)
        return self._in_slot(address) if section and section.name.startswith(".got") else address

    def _in_slot(self, slot: int) -> Referent:
        relocation = self._image.relocations.get(slot)
        if relocation is None:
            return self._image.word(slot, 8, signed=False) or slot
        if relocation.type in _BY_ADDRESS:
            return relocation.addend
        if not relocation.symbol.name:
            return self._thread_local.get(relocation.addend, slot)
        return self._image.referent(relocation, slot)
