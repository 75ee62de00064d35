"""Data generated from LLVM, its loaders, and the exporter that makes it."""

from functools import cache

from pyexegesis.errors import unknown_name
from pyexegesis.isa import ARCHES, ArchName
from pyexegesis.tables.instruction_set import KIND, VERSION, InstructionSet
from pyexegesis.tables.pack import Pack, bundled_path

__all__ = ["InstructionSet", "load_isa"]


@cache
def load_isa(arch: ArchName) -> InstructionSet:
    """The bundled tables of a target."""
    if arch not in ARCHES:
        raise unknown_name("architecture", arch, ARCHES, f"there are tables for {' and '.join(ARCHES)}")
    return InstructionSet(Pack.open(bundled_path(f"isa-{arch}"), KIND, VERSION))
