"""What an experiment found, before it is written as a record."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyexegesis.code.generate.generator import Built
from pyexegesis.core.measurement import Bound, Path
from pyexegesis.measure.sampling import Estimate


class Outcome(NamedTuple):
    built: Built  # the code behind the value
    estimate: Estimate | None = None  # for one instruction; None when nothing was run
    bound: Bound | None = None
    paths: tuple[Path, ...] | None = None
    notes: Sequence[str] = ()
    ports: Mapping[str, float] | None = None
    details: Mapping[str, Any] = {}


def rounded(value: float) -> float:
    """To four decimals, which is finer than any meter, and several times as quick as `round`."""
    return (value * 10000 + 0.5) // 1 / 10000
