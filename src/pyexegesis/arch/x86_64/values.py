"""What each input of an x86 instruction holds."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from pyexegesis.arch.values import (
    ALL_ONES,
    GENERAL_VALUE,
    SLOW_DIVIDEND,
    Case,
    float_bits,
    just_below_one,
    lanes,
    slow_division,
)
from pyexegesis.isa import Opcode, Operand

# Before Zen 3, PDEP and PEXT loop over the set bits of their mask.
_BIT_LOOPS = ("pdep", "pext")
_HAS_CASES = re.compile(r"p(dep|ext)[lq]|i?div[bwlq]|v?(div|sqrt)([ps][sdh]|bf16)|fi?divr?[slp]?|fsqrt")
# A sum that feeds on itself runs to infinity from any value but zero.
_ACCUMULATES = re.compile(r"v?(h?add|h?sub|dp|scalef|4?fc?n?m(add|sub))\w*|fi?(add|sub)\w*|fscale")
_INPUT_TYPE = re.compile(r"v?cvt\w*?([ps][sdh]|bf16)2\w+|\w+?([ps][sdh]|bf16)[xyz]?")
_KINDS = {"s": "f32", "d": "f64", "h": "f16", "6": "bf16"}
_SUFFIX_BITS = {"b": 8, "w": 16, "l": 32, "q": 64}
# By the count of values that encode: each needs its whole field, so that text assembles to the same form.
_WIDE_IMMEDIATES = {1 << 16: 0x1234, 1 << 32: 0x1234_5678, 1 << 64: 0x0123_4567_89AB_CDEF}
_SMALL_IMMEDIATE = 2
_X87_SLOW = (0.99993, 0.99997)
# Their results leave the range that they take quickly.
X87_DRIFTING = ("fptan", "fsincos", "fxtract")
# A remainder that becomes the next divisor falls to zero, and the one after it is a NaN.
X87_REMAINDERS = ("fprem", "fprem1")


class Values(NamedTuple):
    general: int = GENERAL_VALUE
    vector: int = 0  # as wide as the instruction's registers
    last_vector: int = 0  # the last vector input, in a register or in memory: a divisor
    x87: tuple[int, int] = (0, 0)  # the top of the stack, and the rest
    pins: Mapping[str, int] = {}


@cache
def has_cases(mnemonic: str) -> bool:
    """Whether some operand values are slow and others fast, as in a divider."""
    return bool(_HAS_CASES.fullmatch(mnemonic))


@cache
def values_for(mnemonic: str, bits: int, case: Case | None) -> Values:
    if case and mnemonic.startswith(("div", "idiv")) and len(mnemonic.lstrip("i")) == 4:
        width = _SUFFIX_BITS[mnemonic[-1]]
        high, low, divisor = slow_division(width) if case == "slow" else (0, 1, 1)
        return Values(pins={"RAX": high << 8 | low if width == 8 else low, "RDX": high, "operands": divisor})
    if case and mnemonic.startswith(_BIT_LOOPS):
        # Each of these gives itself again, so a chain needs no helper.
        return Values(ALL_ONES if case == "slow" else 0)
    if "maskmov" in mnemonic:
        return Values(vector=(1 << bits) - 1, last_vector=(1 << bits) - 1)
    typed = _INPUT_TYPE.fullmatch(mnemonic)
    kind = _KINDS[(typed[1] or typed[2])[-1]] if typed else "f32"
    first = last = 0.0 if _ACCUMULATES.fullmatch(mnemonic) else 1.0
    x87 = (first, 2.0 if mnemonic in ("fyl2x", *X87_REMAINDERS) else first)
    if case == "slow" and "sqrt" in mnemonic:
        first = last = just_below_one(kind, 1)
        x87 = (just_below_one("f80", 1),) * 2
    elif case == "slow":
        first, last, x87 = SLOW_DIVIDEND, just_below_one(kind, 3), _X87_SLOW
    top, rest = (float_bits(number, "f80") for number in x87)
    if case == "slow" and mnemonic == "fsqrt":
        top |= (1 << 64) - 1
    return Values(GENERAL_VALUE, lanes(first, kind, bits), lanes(last, kind, bits), (top, rest))


def x87_memory(opcode: Opcode, case: Case | None) -> int:
    if opcode.element_type not in ("f32", "f64", "f80"):
        return 3 if case == "slow" else 1
    return float_bits(_X87_SLOW[1] if case == "slow" else 1.0, opcode.element_type)


def immediate(operand: Operand) -> int:
    if operand.kind == "pcrel" or operand.type_name:
        return 0
    return _WIDE_IMMEDIATES.get(operand.values[-1] - operand.values[0] + 1, _SMALL_IMMEDIATE)
