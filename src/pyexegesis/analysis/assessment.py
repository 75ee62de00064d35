"""What a model says of an observation."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from pyexegesis.analysis.tolerance import reading_verdict, verdict_of
from pyexegesis.core.measurement import Bound, Verdict
from pyexegesis.core.observation import Observation, ObservedPath
from pyexegesis.core.value import NO_ITEMS, Value

PORTS_DIFFER = "ports differ: "  # starts a note that says how
NO_RESOURCE = "none"  # stands for the resources of a class that lists none


class Expected(Value, frozen=True):
    """The model's value for a measured one, and the verdict on the two."""

    model: float | None = None
    verdict: Verdict | None = None
    compared: float | None = None  # of a path: the exact value that was judged, if it is not the path's own
    reason: str | None = None  # of a path: why it is inconclusive


class ExpectedPort(NamedTuple):
    value: float  # what a counter counted, or the uops on just the ports of a resource
    model: float | None = None
    verdict: Verdict | None = None


_Expected = TypeVar("_Expected", Expected, ExpectedPort)


class Assessment(Value, frozen=True):
    """Its verdicts are on the first reading. Ports are named as in the observation."""

    model: float | None = None
    verdict: Verdict | None = None  # on the whole: the main path, or the uop count and the ports together
    notes: tuple[str, ...] = ()
    model_id: str | None = None
    sched_class: str | None = None
    bottleneck: str | None = None
    reduced_model: float | None = None  # the cycles of the observation's `reduced`
    bound: Bound | None = None  # set where the model shows that the value is only a bound
    paths: tuple[Expected, ...] = ()  # for each of the observation's, or for none
    uop_count: Expected | None = None  # without the ports
    ports: Mapping[str, ExpectedPort] = NO_ITEMS  # by counter, where there are counters; else as `resources`
    resources: Mapping[str, ExpectedPort] = NO_ITEMS  # those that an opcode's class lists
    # By `port:NAME`, a counter's value in each repeat. By `port:`, how far each was from the class's cycles.
    port_repeats: Mapping[str, Sequence[float | None]] = NO_ITEMS
    port_names: Mapping[str, str] = NO_ITEMS  # in this model
    port_keys: Mapping[str, str] = NO_ITEMS  # of counters in the CPU's bundled model, which no edit changes

    def doubted(self, reason: str) -> "Assessment":
        """The same, except that a difference does not count against the model."""
        if self.verdict != "differs":
            return self
        return self._replace(
            verdict="inconclusive",
            notes=(*self.notes, reason),
            uop_count=self.uop_count and _doubted(self.uop_count),
            ports={port: _doubted(each) for port, each in self.ports.items()},
            resources={name: _doubted(each) for name, each in self.resources.items()},
        )


def _doubted(expected: _Expected) -> _Expected:
    return expected._replace(verdict="inconclusive") if expected.verdict == "differs" else expected


def compared(measured: Observation | ObservedPath, model: float) -> Assessment:
    if measured.value is None:
        return Assessment(model)
    if measured.status != "ok":
        return Assessment(model, "inconclusive")
    reading = measured.value, model, measured.uncertainty, measured.bound
    if isinstance(measured, Observation):
        return Assessment(model, reading_verdict(measured, *reading))
    return Assessment(model, verdict_of(*reading))


def inconclusive(reason: str) -> Assessment:
    return Assessment(None, "inconclusive", (reason,))
