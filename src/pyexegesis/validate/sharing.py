"""Holding a sweep's results in little memory: one object for each value that they repeat."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from pyexegesis.analysis.assessment import Assessment
from pyexegesis.analysis.checks import Result
from pyexegesis.core.observation import Observation, ObservedPath, Ports

_MOST_REMEMBERED = 4096  # of a kind; neighbours are the most alike, and the encodings take room too
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode
_new = tuple.__new__
_NO_VALUES = Observation._field_defaults["initial_values"]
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
        self._same, self._reading = _Recent().__getitem__, _Recent().__getitem__
        self._by_encoding: dict[bytes, Any] = {}  # which tells 1 from 1.0, as equality does not

    def __call__(self, result: Result, keep_snippets: bool = True) -> Result:
        """Without `keep_snippets`, an opcode's record loses those and its samples. No verdict needs them."""
        seen, same = result.observation, self._same
        fields: list[Any] = [*seen]
        for at in _TEXTS:
            fields[at] = same(seen[at])
        keep_snippets = keep_snippets or not seen.opcode
        if not keep_snippets:
            fields[_ASM], fields[_SAMPLES], fields[_INITIAL_VALUES] = (), (), _NO_VALUES
        elif seen.asm:
            fields[_ASM] = tuple(map(same, seen.asm))
            fields[_SAMPLES] = tuple(map(self._reading, seen.samples))
            fields[_INITIAL_VALUES] = self._container(seen.initial_values)
        if seen.paths:
            fields[_PATHS] = tuple([self._path(path, keep_snippets) for path in seen.paths])
        if seen.ports:
            fields[_PORTS] = self._ports(seen.ports)
        return Result(_new(Observation, fields), self._assessment(result.assessment))

    def _path(self, path: ObservedPath, keep_snippets: bool) -> ObservedPath:
        fields: list[Any] = [*path]
        fields[_PATH_SAMPLES] = tuple(map(self._reading, path.samples)) if keep_snippets else ()
        fields[_PATH_INSTRUCTION] = self._same(path.instruction)
        fields[_PATH_ASM] = self._same(path.asm) if keep_snippets else ()
        return _new(ObservedPath, fields)

    def _assessment(self, said: Assessment) -> Assessment:
        if not said.paths:
            return self._container(said)
        # Two seldom have the same values for all their paths.
        return said._replace(paths=tuple(map(self._same, said.paths)), notes=self._same(said.notes))

    def _ports(self, ports: Ports) -> Ports:
        uops, kind, bound, sets, confined, text, cycles = ports
        tables: list[Mapping[str, float] | None] = self._container([uops, sets, confined])
        return Ports(tables[0], kind, bound, tables[1], tables[2], self._same(text), cycles)

    def _container(self, value: _Value) -> _Value:
        if len(self._by_encoding) > _MOST_REMEMBERED:
            self._by_encoding.clear()
        first: _Value = self._by_encoding.setdefault(_encode(value), value)
        return first
