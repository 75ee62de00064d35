"""Look-up tables that fill themselves, so that the hot loops need only subscripts."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MAX_ENTRIES = 1 << 16  # room for every 16-bit immediate, in a few megabytes


class Memo(dict[K, V]):
    """The results of `compute`. It starts afresh when full, since immediates never run out."""

    __slots__ = ("_compute",)

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        if len(self) >= _MAX_ENTRIES:
            self.clear()
        value = self[key] = self._compute(key)
        return value
