"""What each input of an AArch64 instruction holds."""

import re
from functools import cache

from pyexegesis.arch import layout
from pyexegesis.arch.values import SLOW_DIVIDEND, Case, just_below_one, lanes
from pyexegesis.isa import Opcode, Operand

# The harness repeats these many bits of a value through a longer SVE register.
VECTOR_BITS, PREDICATE_BITS = 128, 16
ALL_LANES = (1 << PREDICATE_BITS) - 1
ALL_LANES_COUNTED = 0x8001  # the same, in a predicate that is used as a counter
_DIVIDERS = frozenset({"sdiv", "udiv", "sdivr", "udivr", "fdiv", "fdivr", "fsqrt"})
_ELEMENTS = {64: r"\w+(f64|_D|Dr+|Xr)", 16: r"\w+(f16|_H|Hr+)"}
# Not 0 or 1, nor a power of two, which cores treat apart: as a move, a zeroing or a quick increment.
_SMALL_IMMEDIATES = (3, 1)
_WIDE_IMMEDIATE = 0x1234
# Dividers make a few bits of the quotient in each step, and may skip a division by a power of two.
_SLOW_INTEGER_DIVISOR = 3


def is_divider(opcode: Opcode) -> bool:
    return opcode.mnemonic in _DIVIDERS


def element_bits(opcode: Opcode) -> int:
    """Of a divider or of floating-point arithmetic. Other instructions take the same time for any value."""
    return next((bits for bits, pattern in _ELEMENTS.items() if re.fullmatch(pattern, opcode.name)), 32)


def divider_values(opcode: Opcode, case: Case) -> list[int]:
    """One element of each input in turn, repeated through a vector."""
    bits, mnemonic = element_bits(opcode), opcode.mnemonic
    if mnemonic.startswith("f"):
        kind = f"f{bits}"
        slow = [just_below_one(kind, 1)] if mnemonic == "fsqrt" else [SLOW_DIVIDEND, just_below_one(kind, 3)]
        values = [lanes(number if case == "slow" else 1.0, kind, VECTOR_BITS) for number in slow]
    else:
        largest = (1 << bits - mnemonic.startswith("s")) - 2
        numbers = (largest, _SLOW_INTEGER_DIVISOR) if case == "slow" else (1, 1)
        values = [repeated(number, bits, VECTOR_BITS if "_Z" in opcode.name else bits) for number in numbers]
    return values[::-1] if mnemonic.endswith("r") else values


def vector_of_addresses(opcode: Opcode) -> int:
    bits = 64 if re.search(r"(_D|1[DQ])(_|$)", opcode.name) else 32
    return repeated(layout.DATA, bits, VECTOR_BITS)


@cache
def repeated(element: int, bits: int, width: int) -> int:
    return sum(element << shift for shift in range(0, width, bits))


def immediate(operand: Operand) -> int:
    """A register operand is left unshifted, since that is the plain `add` or `and`."""
    if operand.kind == "pcrel" or operand.type_name in ("SHIFTED_REGISTER", "COND_CODE"):
        return 0
    if operand.values[-1] == 0xFFFF:
        return _WIDE_IMMEDIATE
    return next((value for value in _SMALL_IMMEDIATES if value in operand.values), operand.values[0])
