"""All that is particular to an instruction set, a folder for each. Other packages ask an `Arch`."""

import importlib
from abc import ABC, abstractmethod
from functools import cache

from pyexegesis.arch.effects import Effects
from pyexegesis.isa import ArchName, Opcode


class Arch(ABC):
    """Small facts are attributes. Larger parts are imported by their methods, so that look-ups stay quick."""

    name: ArchName
    title: str  # as messages spell it
    llvm_target: str  # its directory under llvm/lib/Target
    constant_registers: frozenset[str]  # a read of one waits for nothing, and a write to one is dropped

    @abstractmethod
    def effects(self, opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
        """What it reads and writes."""


@cache
def load_arch(name: ArchName) -> Arch:
    arch: Arch = importlib.import_module(f"pyexegesis.arch.{name}").ARCH
    return arch
