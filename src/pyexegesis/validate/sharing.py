"""One object for each value that a sweep's results repeat, which halves the memory that they take."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from pyexegesis.analysis.checks import Result
from pyexegesis.core.observation import Observation, ObservedPath, Ports

_MOST_REMEMBERED = 4096  # of a kind; neighbours are the most alike, and the encodings take room too
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode
_new = tuple.__new__
_Value = TypeVar("_Value")
_SAMPLES, _ASM, _INITIAL_VALUES, _PATHS, _PORTS = map(
    Observation._fields.index, ("samples", "asm", "initial_values", "paths", "ports")
)
_TEXTS = [*map(Observation._fields.index, ("reason", "notes", "instructions"))]
_PATH_SAMPLES, _PATH_INSTRUCTION, _PATH_ASM = map(
    ObservedPath._fields.index, ("samples", "instruction", "asm")
)


class _Recent(dict[Any, Any]):
    """Gives the first of the equal values that it has lately been asked for."""

    def __missing__(self, value: object) -> object:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        return self.setdefault(value, value) if value else value  # 0.0 equals -0.0


class Sharing:
    """Nothing changes a result, so its tuples and mappings can be another's too.

    The fields that are left alone are shared already, by the records that came in one pickle.
    """

    def __init__(self) -> None:
        self._text, self._reading = _Recent().__getitem__, _Recent().__getitem__
        self._by_encoding: dict[bytes, Any] = {}  # which tells 1 from 1.0, as equality does not

    def __call__(self, result: Result) -> Result:
        seen, text = result.observation, self._text
        fields: list[Any] = [*seen]
        for at in _TEXTS:
            fields[at] = text(seen[at])
        if seen.asm:
            fields[_ASM] = tuple(map(text, seen.asm))
            fields[_SAMPLES] = tuple(map(self._reading, seen.samples))
            fields[_INITIAL_VALUES] = self._container(seen.initial_values)
        if seen.paths:
            fields[_PATHS] = tuple(map(self._path, seen.paths))
        if seen.ports:
            fields[_PORTS] = self._ports(seen.ports)
        return Result(_new(Observation, fields), self._container(result.assessment))

    def _path(self, path: ObservedPath) -> ObservedPath:
        fields: list[Any] = [*path]
        fields[_PATH_SAMPLES] = tuple(map(self._reading, path.samples))
        fields[_PATH_INSTRUCTION] = self._text(path.instruction)
        fields[_PATH_ASM] = self._text(path.asm)
        return _new(ObservedPath, fields)

    def _ports(self, ports: Ports) -> Ports:
        uops, kind, bound, sets, confined, text, cycles = ports
        tables: list[Mapping[str, float] | None] = self._container([uops, sets, confined])
        return Ports(tables[0], kind, bound, tables[1], tables[2], self._text(text), cycles)

    def _container(self, value: _Value) -> _Value:
        if len(self._by_encoding) > _MOST_REMEMBERED:
            self._by_encoding.clear()
        first: _Value = self._by_encoding.setdefault(_encode(value), value)
        return first
