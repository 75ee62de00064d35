"""One object for each value that a sweep's results repeat, which halves the memory that they take."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec

from pyexegesis.analysis.checks import Result
from pyexegesis.core.observation import Observation, ObservedPath

_MOST_REMEMBERED = 4096  # of a type; neighbours are the most alike, and the encodings take room too
_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode


class _Recent(dict[Any, Any]):
    """Gives the first of the equal values that it has lately been asked for."""

    def __missing__(self, value: object) -> object:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        return self.setdefault(value, value) if value else value  # 0.0 equals -0.0


class Sharing:
    """Nothing changes a result, so its tuples and mappings can be another's too."""

    def __init__(self) -> None:
        # By type, and then by an encoding that tells 1 from 1.0 as equality does not.
        self._seen: dict[type, dict[bytes, Any]] = defaultdict(dict)
        self._by_type: dict[type, Callable[[Any], Any]] = defaultdict(lambda: self._container)
        self._by_type |= {str: _Recent().__getitem__, float: _Recent().__getitem__}
        self._by_type |= {int: int, bool: bool, bytes: bytes}
        self._by_type |= {type(None): {}.get, Observation: self._rebuilt, ObservedPath: self._rebuilt}

    def __call__(self, result: Result) -> Result:
        return Result(self._rebuilt(result.observation), self._container(result.assessment))

    def _container(self, value: Any) -> Any:
        if type(value) is tuple and value and type(value[0]) in (float, ObservedPath):
            return self._rebuilt(value)  # readings are seldom the same twice
        seen, key = self._seen[type(value)], _encode(value)
        if key not in seen:
            if len(seen) > _MOST_REMEMBERED:
                seen.clear()
            seen[key] = self._rebuilt(value)
        return seen[key]

    def _rebuilt(self, value: Any) -> Any:
        by_type = self._by_type
        if isinstance(value, tuple):
            return tuple.__new__(type(value), [by_type[type(each)](each) for each in value])
        if type(value) is dict:
            return {by_type[type(key)](key): by_type[type(each)](each) for key, each in value.items()}
        return value
