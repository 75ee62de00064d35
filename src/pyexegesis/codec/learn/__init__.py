"""Learning the codec's tables from LLVM's emitter, disassembler, printer and assembler."""

from pyexegesis.codec.learn.tables import generate_tables

__all__ = ["generate_tables"]
