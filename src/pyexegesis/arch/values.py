"""Operand values that stay valid however often an instruction feeds on its own result."""

from functools import cache
from math import frexp
from typing import Literal

Case = Literal["fast", "slow"]
# Bits of exponent and of fraction. The 80-bit format also stores the leading one.
FLOAT_FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52), "f80": (15, 64)}
# Not zero in any width, and a valid count for every shift.
GENERAL_VALUE = 0x0101_0101_0101_0103
CACHE_LINE_BYTES = 64
FILLED_BYTES = 2048  # of memory that is given a value: enough for every copy to have its own
ALL_ONES = (1 << 64) - 1
# A full fraction, so that a divider cannot stop early.
SLOW_DIVIDEND = 3**0.5


def float_bits(number: float, kind: str) -> int:
    """A positive number or zero, rounded down."""
    if not number:
        return 0
    exponent_bits, fraction_bits = FLOAT_FORMATS[kind]
    mantissa, exponent = frexp(number)
    fraction = int(mantissa * 2**64) if kind == "f80" else int((2 * mantissa - 1) * 2**fraction_bits)
    return (exponent - 2 + (1 << exponent_bits - 1)) << fraction_bits | fraction


def just_below_one(kind: str, steps: int) -> float:
    """As a divisor it barely moves the quotient. One step below is its own square root."""
    return float(1 - steps * 2.0 ** -(min(FLOAT_FORMATS[kind][1], 52) + 1))


@cache
def lanes(number: float, kind: str, bits: int) -> int:
    """A vector with `number` in every lane."""
    width = 1 + sum(FLOAT_FORMATS[kind])
    return sum(float_bits(number, kind) << shift for shift in range(0, bits, width))


def slow_division(bits: int) -> tuple[int, int, int]:
    """High and low halves of a dividend, and a divisor, whose quotient just fits a signed `bits`."""
    return (1 << bits - 2) - 5, 0x9E37_79B9_7F4A_7C15 >> 64 - bits, (1 << bits - 1) - 3
