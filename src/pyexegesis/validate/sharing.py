"""Holding a sweep's results in little memory: one object for each value that they repeat."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from pyexegesis.analysis.assessment import Assessment
from pyexegesis.analysis.checks import Result
from pyexegesis.core.observation import ObservedPath, Ports

_MOST_REMEMBERED = 8192  # of a kind; neighbours are the most alike, and the encodings take room too
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode
_NO_VALUES: Mapping[str, Any] = {}
_Value = TypeVar("_Value")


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
        is_whole = self._keep_snippets or not seen.opcode
        if seen.asm:
            # A throughput's may show a second speed.
            has_samples = is_whole or seen.mode == "inverse_throughput"
            seen = seen._replace(
                asm=tuple(map(same, seen.asm)) if is_whole else (),
                samples=tuple(map(same, seen.samples)) if has_samples else (),
                initial_values=self._container(seen.initial_values) if has_samples else _NO_VALUES,
                instructions=same(seen.instructions),
                uncertainty=same(seen.uncertainty),
                paths=seen.paths and tuple([self._path(path, is_whole) for path in seen.paths]),
            )
        seen = seen._replace(
            opcode=same(seen.opcode),
            reason=same(seen.reason),
            notes=same(seen.notes),
            validation=seen.validation or _NO_VALUES,
            ports=seen.ports and self._ports(seen.ports),
        )
        return Result(seen, self.assessment(result.assessment))

    def _path(self, path: ObservedPath, is_whole: bool) -> ObservedPath:
        same: Any = self.same
        bare = path._replace(asm=path.asm if is_whole else (), samples=(), short_chain=None)
        samples = tuple(map(same, path.samples)) if is_whole else ()
        # The short chain's cycles are whole, and would stand for an equal float.
        return ObservedPath(*map(same, astuple(bare)))._replace(samples=samples, short_chain=path.short_chain)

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
