"""The seam between experiments and whatever counts cycles."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import Source
from pyexegesis.core.value import Value
from pyexegesis.counters.events import Claim

UOPS = "uops"
Paced = tuple[Snippet, int, float]
"""A loop's snippet, its repeats, and about the cycles that an iteration takes."""


class Failed(Exception):
    """The code cannot be measured. The message is the reason that users see."""

    def __init__(self, reason: str, signal: int = 0, pc: int | None = None) -> None:
        super().__init__(reason)
        self.signal = signal
        self.pc = pc  # of the instruction that faulted; kept out of the reason, as it varies between runs


class RejectedRun(Failed):
    """Only this run is spoilt. A meter reports it in `Samples.rejected`, and the sampler tries again."""


class Samples(Value, frozen=True):
    """Counts for one iteration of a snippet, free of fixed overhead, but none that the meter distrusts."""

    cycles: Sequence[float]
    resolution: float = 0.0  # the smallest step in `cycles` that the meter can show
    events: Mapping[str, Sequence[float]] = {}
    validation: Mapping[str, float] = {}
    rejected: str | None = None  # why samples were left out
    # Samples taken while another hardware thread used the core: true for latency, slow for throughput.
    shared: Sequence[float] = ()
    preempted: Sequence[float] = ()  # samples of a run during which another process had the core
    doubt: str | None = None  # why none of this meter's samples can be trusted

    def median(self, event: str) -> float:
        return sorted(self.events[event])[len(self.events[event]) // 2]


class Meter(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def events(self) -> Sequence[str]:
        """What it counts besides cycles: UOPS, and the model's names of issue resources."""

    @property
    def claims(self) -> Mapping[str, Claim]:
        """What each of those issue counters counts."""

    def sample(
        self, snippet: Snippet, repeats: int, count: int, events: Sequence[str] = (), expected: float = 0.0
    ) -> Samples:
        """Take up to `count` samples of a loop whose body is the snippet `repeats` times, or raise Failed.

        The cycles `expected` of an iteration, unless 0, size the windows in place of a pilot run.
        """

    def brief_cycles(self, snippet: Snippet, repeats: int, expected: float, share: float) -> float | None:
        """For an iteration of about `expected` cycles, from one calibrated run whose windows are a `share`
        of a sample's. None if that run was disturbed."""

    def rough_cycles(self, snippet: Snippet, repeats: int) -> float | None:
        """For an iteration, to a few percent, from one brief run. None if that run was disturbed."""

    def rough_added(self, snippet: Snippet, few: int, many: int, trips: int) -> float | None:
        """Likewise for what an iteration adds, from `trips` round a loop of `few` and one of `many`."""
