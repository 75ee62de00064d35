"""The seam between experiments and whatever counts cycles."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source

UOPS = "uops"


class Failed(NamedTuple):
    reason: str
    signal: int = 0
    pc: int | None = None  # of the instruction that faulted; kept out of `reason`, as it varies between runs


class Samples(NamedTuple):
    """Counts for one pass, free of fixed overhead. A sample that the meter distrusts is left out."""

    cycles: Sequence[float]
    resolution: float = 0.0  # the smallest step in `cycles` that the meter can show
    events: Mapping[str, Sequence[float]] = {}
    validation: Mapping[str, float] = {}
    rejected: str | None = None  # why samples were left out
    # Samples taken while another hardware thread used the core: true for latency, slow for throughput.
    shared: Sequence[float] = ()
    preempted: Sequence[float] = ()  # samples of a run during which another process had the core
    doubt: str | None = None  # why none of this meter's samples can be trusted


class Meter(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def events(self) -> Sequence[str]:
        """What it counts besides cycles: UOPS, and the model's names of issue resources."""

    def sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = ()
    ) -> Samples | Failed:
        """Take up to `count` samples of a loop whose body is `passes` passes."""
