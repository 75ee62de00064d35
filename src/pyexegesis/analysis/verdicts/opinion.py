"""The part of a record that depends on the model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.core.measurement import Bound, Measurement, Path, Verdict
from pyexegesis.model.model import NoPrediction


class Opinion(NamedTuple):
    model: float | None
    verdict: Verdict | None
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = {}
    paths: tuple[Path, ...] | None = None
    bound: Bound | None = None  # set where the code shows that the value is only a bound

    def doubted(self, reason: str) -> "Opinion":
        """The same, except that a difference does not count against the model."""
        if self.verdict != "differs":
            return self
        return self._replace(verdict="inconclusive", notes=(*self.notes, reason))


def compared(measured: Measurement | Path, figure: float) -> Opinion:
    if measured.value is None:
        return Opinion(figure, None)
    if measured.status != "ok":
        return Opinion(figure, "inconclusive")
    return Opinion(figure, verdict_of(measured.value, figure, measured.uncertainty, measured.bound))


def no_opinion(refusal: NoPrediction) -> Opinion:
    details = {"sched_class": refusal.sched_class} if refusal.sched_class else {}
    return Opinion(None, "inconclusive", (refusal.reason,), details)
