"""The maps from an operand's value to its bits and to its text, which many opcodes share.

A field gives bits of a word, and is stored as one of

    ["table", values, bits]                    a value listed twice has a second form, which only decodes
    ["number", runs, lowest, highest, signed]  runs of [place in the value, width, place in the word]
    ["address", parameters...]                 the framing's `Addressing`

A number that cannot be positive is held negated. A spelling gives text, and is stored as one of

    ["table", values, texts]                 a list among the values stands for neighbouring operands
    ["number", pattern, scale, offset]       pattern % (scale * value + offset)
    ["address"]                              the framing's `address_text`
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from operator import or_
from typing import Any

from pyexegesis.arch.framing import Framing, Unencodable
from pyexegesis.core.memo import Memo
from pyexegesis.isa import OperandValue


class TableField:
    def __init__(self, values: Sequence[OperandValue], bits: Sequence[int], framing: Framing) -> None:
        self._last_first = list(zip(values, bits, strict=True))[::-1]
        self.bits: Mapping[Any, int] = dict(self._last_first)
        self.mask = reduce(or_, bits) & ~framing.form_mask
        self._short_form = framing.short_form & self.mask

    @cached_property
    def values(self) -> Mapping[int, OperandValue]:
        """By `word & mask`. Of values with the same bits, the first is the disassembler's."""
        exact = {bits & self.mask: value for value, bits in self._last_first}
        return {bits | self._short_form: value for bits, value in exact.items()} | exact


class NumberField:
    def __init__(self, runs: Sequence[Sequence[int]], lowest: int, highest: int, signed: bool) -> None:
        self._runs = [(source, (1 << width) - 1, target) for source, width, target in runs]
        self._lowest, self._highest = lowest, highest
        self._direction = 1 if highest > 0 else -1
        self._sign = 1 << sum(width for _, width, _ in runs) - 1 if signed else 0
        self.mask = sum(ones << target for _, ones, target in self._runs)
        self.bits: Mapping[Any, int] = Memo(self._bits)
        self.values: Mapping[int, OperandValue] = Memo(self._value)

    def _bits(self, value: OperandValue) -> int:
        if not isinstance(value, int) or not self._lowest <= value <= self._highest:
            raise Unencodable(f"{value} is not a number from {self._lowest} to {self._highest}")
        bits = 0
        for source, ones, target in self._runs:
            bits |= (self._direction * value >> source & ones) << target
        return bits

    def _value(self, bits: int) -> int:
        value = 0
        for source, ones, target in self._runs:
            value |= (bits >> target & ones) << source
        return self._direction * ((value ^ self._sign) - self._sign)


class AddressField:
    def __init__(self, parameters: Sequence[Any], framing: Framing) -> None:
        addressing = framing.addressing(*parameters)
        self.mask, self.read = addressing.mask, addressing.read
        self.bits: Mapping[Any, int] = Memo(addressing.bits)


Field = TableField | NumberField | AddressField
Spelling = Mapping[Any, str]


def make_field(stored: Sequence[Any], framing: Framing) -> Field:
    kind, *parameters = stored
    if kind == "table":
        return TableField(parameters[0], parameters[1], framing)
    return NumberField(*parameters) if kind == "number" else AddressField(parameters, framing)


def make_spelling(stored: Sequence[Any], framing: Framing) -> Spelling:
    kind, *parameters = stored
    if kind == "table":
        values, texts = parameters
        return dict(zip(map(tuple, values) if isinstance(values[0], list) else values, texts, strict=True))
    if kind == "number":
        pattern, scale, offset = parameters
        return Memo(lambda value: pattern % (scale * value + offset))
    return Memo(framing.address_text)
