"""What an x86 instruction reads and writes."""

import re
from functools import lru_cache

from pyexegesis.arch.effects import Effects, Place, declared_effects
from pyexegesis.isa import Opcode

_REPEATS = frozenset({"rep", "repne"})
_CONDITION_FLAGS = frozenset({"CF", "ZF", "SF", "OF", "PF"})
_IDIOM = re.compile(r"(XOR|SUB|SBB)\d+rr|(MMX_|V)?(PXOR|XORP|PSUB|PCMP(EQ|GT)|PANDN|ANDNP)[A-Z\d]*rr$|KXN?OR")
# VZEROUPPER keeps the low halves, which are the values.
_NO_EFFECT = ("NOOP", "VZEROUPPER")
# These only have an address, or are marked as loads and stores to keep them in their place.
_NO_ACCESS = re.compile(r"LEA\d|NOOP|PREFETCH|[LMS]FENCE|PAUSE|ENDBR|CLFLUSH|CLWB|CLDEMOTE")
_STACK = re.compile(r"(PUSH)|POP(?!CNT)|LEAVE")
# The stack engine moves the stack pointer for these. Like llvm-mca, we do not assume it for PUSHF or PUSH2.
_STACK_ENGINE = re.compile(r"(PUSH|POP)(16|32|64|[C-GS]S)")
UNCACHED = re.compile(r"(V|MMX_)?MOVNT(?!DQA)\w+|MOVDIRI\d+|CLFLUSH\w*|CLWB|CLDEMOTE")
_X87_CHAIN = "LLVM does not follow dependencies through the x87 stack"
# Registers of 8 and 16 bits, and their classes.
_NARROW = re.compile(r"GR(8|16)|[A-D][LHX]$|(SP|BP|SI|DI)$")
_CLEARS_VECTORS = ("vex", "evex", "xop")
# On a CPU with one of these tuning features, LLVM clears the destination of such an opcode first.
_FALSE_DEPENDENCIES = {
    "false-deps-popcnt": r"POPCNT",
    "false-deps-lzcnt-tzcnt": r"[LT]ZCNT",
    "false-deps-mulc": r"VFC?MULC[PS]H",
    "false-deps-perm": r"VPERM(D|Q|PS|PD)[YZ]",
    "false-deps-range": r"VRANGE",
    "false-deps-getmant": r"VGETMANT(S|P[SD]Z\d*rm)",
    "false-deps-mullq": r"VPMULLQ",
}


@lru_cache(maxsize=4096)  # more than a library uses; a sweep passes each opcode once
def effects(opcode: Opcode, prefixes: tuple[str, ...] = ()) -> Effects:
    name = opcode.name
    reads, writes, loads, stores, *_ = declared_effects(opcode)
    # Only a string instruction repeats. Others, such as `rep ret`, run once.
    is_repeated = not _REPEATS.isdisjoint(prefixes) and "DF" in opcode.implicit_reads
    if is_repeated:
        reads, writes = (*reads, Place("RCX", None)), (*writes, Place("RCX", None))
    is_real = not name.startswith(_NO_EFFECT)
    has_address = opcode.memory_bytes or any(operand.role for operand in opcode.operands)
    accesses = bool(has_address) and not _NO_ACCESS.match(name)
    stack = _STACK.match(name)
    return Effects(
        reads if is_real else tuple(place._replace(is_real=False) for place in reads),
        tuple([_write(opcode, place, is_real) for place in writes]),
        loads=(accesses and loads) or bool(stack and not stack[1]),
        stores=(accesses and stores) or bool(stack and stack[1]),
        flags_read=_CONDITION_FLAGS if tests_condition(opcode) else opcode.flags_read & _CONDITION_FLAGS,
        flags_written=opcode.flags_written & _CONDITION_FLAGS,
        clearing_classes=("GR32", "VR128X", "VR256X") if opcode.encoding in _CLEARS_VECTORS else ("GR32",),
        is_idiom=bool(_IDIOM.match(name)),
        is_repeated=is_repeated,
        hidden_chain=_X87_CHAIN if "ST0" in opcode.hidden_reads else "",
        is_uncached=bool(UNCACHED.match(name)),
    )


def false_dependency_feature(opcode: Opcode) -> str | None:
    return next((name for name, start in _FALSE_DEPENDENCIES.items() if re.match(start, opcode.name)), None)


def tests_condition(opcode: Opcode) -> bool:
    return "EFLAGS" in opcode.implicit_reads and any(op.type_name == "COND_CODE" for op in opcode.operands)


def _write(opcode: Opcode, place: Place, is_real: bool) -> Place:
    kind = place.at if isinstance(place.at, str) else opcode.operands[place.at].register_class or ""
    is_at_decoding = kind == "RSP" and bool(_STACK_ENGINE.match(opcode.name))
    return Place(place.at, place.number, is_real, bool(_NARROW.match(kind)), is_at_decoding)
