"""Spellings: the maps from an operand's value to its text, which many opcodes share.

A spelling is stored as one of

    ["table", values, texts]                 a list among the values stands for neighbouring operands
    ["number", pattern, scale, offset]       pattern % (scale * value + offset)
    ["address"]                              the target's `address_text`
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pyexegesis.arch.framing import Framing
from pyexegesis.core.memo import Memo

Spelling = Mapping[Any, str]


def make_spelling(stored: Sequence[Any], framing: Framing) -> Spelling:
    kind, *parameters = stored
    if kind == "table":
        values, texts = parameters
        return dict(zip(map(tuple, values) if isinstance(values[0], list) else values, texts, strict=True))
    if kind == "number":
        pattern, scale, offset = parameters
        return Memo(lambda value: pattern % (scale * value + offset))
    return Memo(framing.address_text)
