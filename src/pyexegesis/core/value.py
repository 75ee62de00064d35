"""A frozen value for the inner loops of a sweep."""

from typing import TYPE_CHECKING, Self

from msgspec import Struct


class Value(Struct, frozen=True, gc=False):
    """It is made in a quarter of a NamedTuple's time, and copied with a change in a tenth."""

    if TYPE_CHECKING:

        def _replace(self, **changes: object) -> Self: ...

    else:
        _replace = Struct.__replace__
