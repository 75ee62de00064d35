"""The learned tables of one target, made into look-ups on demand.

    opcodes    name -> [fixed bits, layout, template, slots]
    layouts    [size, operand count, [[place, field]...], [[source, the destination tied to it]...]]
    slots      [[place, spelling]...], one for each %s of a template
    fields, spellings    see fields.py
    patterns   bucket -> [[opcode, mask, bits]...], in the order in which to try them

A place is an operand's index, or [start, stop] for several. All but opcodes and patterns are keyed by number.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyexegesis.arch.framing import Framing
from pyexegesis.codec.fields import Field, Spelling, make_field, make_spelling
from pyexegesis.core.memo import Memo
from pyexegesis.tables.pack import Rows

KIND = "codec"
VERSION = 1

Place = int | slice


class Layout(NamedTuple):
    size: int  # in bytes, without prefixes and address
    operand_count: int
    bit_maps: tuple[tuple[Place, Mapping[Any, int]], ...]
    ties: tuple[tuple[int, int], ...]
    fields: tuple[tuple[Place, Field], ...]


def row_key(number: int) -> str:
    """Padded, so that rows sort as their numbers do."""
    return f"{number:05}"


def bucket_key(bits: int) -> str:
    return f"{bits:012x}"


def make_place(stored: int | Sequence[int]) -> Place:
    return stored if isinstance(stored, int) else slice(*stored)


class Store:
    def __init__(self, entries: Mapping[str, Any], framing: Framing) -> None:
        self.framing = framing
        self.opcodes, self.patterns = Rows(entries, "opcodes"), Rows(entries, "patterns")
        layouts, fields, slots, spellings = (
            Rows(entries, name) for name in ("layouts", "fields", "slots", "spellings")
        )
        self._fields = Memo[int, Field](lambda number: make_field(fields[row_key(number)], framing))
        self._spellings = Memo[int, Spelling](
            lambda number: make_spelling(spellings[row_key(number)], framing)
        )
        self.layouts = Memo[int, Layout](lambda number: self._layout(*layouts[row_key(number)]))
        self.slots = Memo[int, list[tuple[Place, Spelling]]](
            lambda number: self._slots(slots[row_key(number)])
        )

    def _layout(self, size: int, operand_count: int, placed: list[Any], ties: list[Any]) -> Layout:
        fields = tuple((make_place(place), self._fields[number]) for place, number in placed)
        bit_maps = tuple((place, field.bits) for place, field in fields)
        return Layout(size, operand_count, bit_maps, tuple(map(tuple, ties)), fields)

    def _slots(self, placed: list[Any]) -> list[tuple[Place, Spelling]]:
        return [(make_place(place), self._spellings[number]) for place, number in placed]
