"""The values of a model as JSON, with what many of them share stored once."""

import marshal
from collections.abc import Mapping
from functools import cache
from sys import intern
from typing import Any

from pyexegesis.errors import InputError
from pyexegesis.isa import Operand
from pyexegesis.model import predicates, types

# A value is written as [its type's position here, its fields...]: any change needs a new format version.
_TYPES: tuple[Any, ...] = (
    *(None, tuple, frozenset, range, Operand),
    *(types.Resource, types.ResourceUse, types.WriteLatency, types.ReadAdvance, types.Stage, types.Itinerary),
    *(types.Origin, types.SchedClass, types.Invalid, types.Variant, types.Idiom, types.Rule),
    *(types.RegisterCost, types.RegisterFile, types.RetireUnit, types.Machine, types.CpuEntry, types.Problem),
    *(predicates.Same, predicates.RegisterIn, predicates.ImmediateIn, predicates.IsRegister),
    *(predicates.OperandCount, predicates.OpcodeIn, predicates.AllOf, predicates.AnyOf, predicates.Not),
    *(predicates.Opaque, predicates.HasPrefix),
)
_TAGS = {kind: tag for tag, kind in enumerate(_TYPES)}
_SHARED = 0
_SHARED_TYPES = (types.Origin, frozenset, predicates.AllOf, predicates.AnyOf)
_LONGEST_INLINE_TEXT = 32  # longer ones are mostly locations and messages, which repeat
_DEEPEST = 200  # well inside Python's limit on recursion
BLOCK = 128  # values in an entry: a look-up decodes a whole one, and smaller ones compress badly


def blocks(name: str, values: list[Any]) -> dict[str, Any]:
    """Pack entries for a long list, so that one item can be read without the rest."""
    return {
        f"{name}/{start // BLOCK}": values[start : start + BLOCK] for start in range(0, len(values), BLOCK)
    }


class ValueWriter:
    """Its results are nested tuples, so that equal values can be found by hashing."""

    def __init__(self) -> None:
        self._shared: dict[Any, int] = {}
        self._done: dict[int, tuple[object, Any]] = {}  # holding the value keeps its id unique

    def encode(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            return value if len(value) <= _LONGEST_INLINE_TEXT else self._share(value)
        if value is None or isinstance(value, int):
            return value
        if id(value) not in self._done:
            if depth > _DEEPEST:
                raise InputError("the model's variants or predicates nest too deeply to store; flatten them")
            kind = type(value)
            encoded = (
                _TAGS.get(kind, _TAGS[tuple]),
                *[self.encode(field, depth + 1) for field in _fields(value)],
            )
            self._done[id(value)] = value, self._share(encoded) if kind in _SHARED_TYPES else encoded
        return self._done[id(value)][1]

    def _share(self, encoded: object) -> tuple[int, int]:
        return _SHARED, self._shared.setdefault(encoded, len(self._shared))

    def shared_entries(self) -> dict[str, Any]:
        return blocks("shared", list(self._shared))


def _fields(value: Any) -> list[Any]:
    if isinstance(value, frozenset):
        return sorted(value, key=str)
    if isinstance(value, range):
        return [value.start, value.stop, value.step]
    fields = list(value)
    defaults = list(getattr(value, "_field_defaults", {}).values())
    while defaults and fields[-1] == defaults.pop():
        fields.pop()
    return fields


class ValueReader:
    """`item` gives one value of a list that `blocks` wrote, and the same object when asked again."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        # As lists, the blocks of a whole model would take six times the memory.
        block = cache(lambda name: list(map(marshal.dumps, entries[name])))
        self.item = cache(
            lambda name, index: self.decode(marshal.loads(block(f"{name}/{index // BLOCK}")[index % BLOCK]))
        )

    def decode(self, encoded: Any) -> Any:
        if type(encoded) is not list:
            return encoded
        if encoded[0] == _SHARED:
            return self.item("shared", encoded[1])
        kind = _TYPES[encoded[0]]
        # Each class names its resources again.
        fields = [
            self.decode(field) if type(field) is list else intern(field) if type(field) is str else field
            for field in encoded[1:]
        ]
        return kind(fields) if kind is tuple or kind is frozenset else kind(*fields)
