"""What an AArch64 instruction reads and writes."""

import re
from functools import cache

from pyexegesis.arch.effects import Effects, Place, declared_effects
from pyexegesis.isa import Opcode

_FLAGS = frozenset({"NZCV"})
_EXCLUSIVE_LOAD = re.compile(r"lda?t?x[rp]\w?")
# These are LLVM's. The processor also clears the rest of WSP, and of the members of a tuple.
_CLEARING_CLASSES = ("GPR32", "FPR8", "FPR16", "FPR32", "FPR64", "FPR128")


@cache
def effects(opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
    reads, writes, loads, stores, *_ = declared_effects(opcode)
    if opcode.name == "FMOVXDHighr":  # it keeps the low half
        reads = (Place(0, None), *reads)
    # LLVM also calls a barrier, a prefetch or an exclusive load a store, to keep it in its place.
    has_address = opcode.memory_bytes or any(operand.role == "base" for operand in opcode.operands)
    accesses = bool(has_address) and "prf" not in opcode.mnemonic
    return Effects(
        reads,
        writes,
        loads=accesses and loads and not opcode.mnemonic.startswith("st"),
        stores=accesses and stores and not _EXCLUSIVE_LOAD.fullmatch(opcode.mnemonic),
        flags_read=_FLAGS.intersection(opcode.implicit_reads),
        flags_written=_FLAGS.intersection(opcode.implicit_writes),
        clearing_classes=_CLEARING_CLASSES,
        is_idiom=opcode.name in ("EORv8i8", "EORv16i8"),
    )
