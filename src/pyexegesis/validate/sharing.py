"""Holding a sweep's results in little memory: one object for each value that they repeat."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from pyexegesis.analysis.assessment import Assessment
from pyexegesis.analysis.checks import Result
from pyexegesis.core.observation import Observation, ObservedPath, Ports

_MOST_REMEMBERED = 8192  # of a kind; neighbours are the most alike, and the encodings take room too
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode
_new = tuple.__new__
_NO_VALUES = Observation._field_defaults["initial_values"]
_Value = TypeVar("_Value")
_SAMPLES, _ASM, _INITIAL_VALUES, _VALIDATION, _PATHS, _PORTS = map(
    Observation._fields.index, ("samples", "asm", "initial_values", "validation", "paths", "ports")
)
_REPEATED = [*map(Observation._fields.index, ("opcode", "reason", "notes", "instructions", "uncertainty"))]
_PATH_ASM, _PATH_SAMPLES, _SHORT_CHAIN = map(ObservedPath._fields.index, ("asm", "samples", "short_chain"))


class _Recent(dict[Any, Any]):
    """Gives the first of the equal values that it has lately been asked for."""

    def __missing__(self, value: object) -> object:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        return value if value == 0 else self.setdefault(value, value)  # 0.0 equals -0.0


class Sharing:
    """Nothing changes a result, so its tuples and mappings can be another's too.

    The fields that are left alone are shared already, by the records that came in one pickle.
    """

    def __init__(self, keep_snippets: bool = True) -> None:
        """Without `keep_snippets`, an opcode's record loses those, and the samples that no verdict needs."""
        self._keep_snippets, self.same = keep_snippets, _Recent().__getitem__
        self._by_encoding: dict[bytes, Any] = {}  # which tells 1 from 1.0, as equality does not

    def __call__(self, result: Result) -> Result:
        seen, same = result.observation, self.same
        fields: list[Any] = [*seen]
        for at in _REPEATED:
            fields[at] = same(seen[at])
        is_whole = self._keep_snippets or not seen.opcode
        if seen.asm:
            fields[_ASM] = tuple(map(same, seen.asm)) if is_whole else ()
            # A throughput's may show a second speed.
            has_samples = is_whole or seen.mode == "inverse_throughput"
            fields[_SAMPLES] = tuple(map(same, seen.samples)) if has_samples else ()
            fields[_INITIAL_VALUES] = self._container(seen.initial_values) if has_samples else _NO_VALUES
        if not seen.validation:
            fields[_VALIDATION] = _NO_VALUES
        if seen.paths:
            fields[_PATHS] = tuple([self._path(path, is_whole) for path in seen.paths])
        if seen.ports:
            fields[_PORTS] = self._ports(seen.ports)
        return Result(_new(Observation, fields), self.assessment(result.assessment))

    def _path(self, path: ObservedPath, is_whole: bool) -> ObservedPath:
        fields: list[Any] = [*path]
        if not is_whole:
            fields[_PATH_ASM] = ()
        fields[_PATH_SAMPLES] = fields[_SHORT_CHAIN] = ()
        fields = [*map(self.same, fields)]
        fields[_SHORT_CHAIN] = path.short_chain  # it is whole, and would stand for an equal float
        if is_whole:
            fields[_PATH_SAMPLES] = tuple(map(self.same, path.samples))
        return _new(ObservedPath, fields)

    def assessment(self, said: Assessment) -> Assessment:
        if not said.paths:
            return self._container(said)
        # Two seldom have the same values for all their paths.
        return said._replace(paths=tuple(map(self.same, said.paths)), notes=self.same(said.notes))

    def _ports(self, ports: Ports) -> Ports:
        uops, kind, bound, sets, confined, text, cycles = ports
        tables: list[Mapping[str, float] | None] = self._container([uops, sets, confined])
        return Ports(tables[0], kind, bound, tables[1], tables[2], self.same(text), cycles)

    def _container(self, value: _Value) -> _Value:
        if len(self._by_encoding) > _MOST_REMEMBERED:
            self._by_encoding.clear()
        first: _Value = self._by_encoding.setdefault(_encode(value), value)
        return first
