"""An observation beside what a model says of it, and the checks that follow from the two."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyexegesis.core.measurement import Bound, Verdict
from pyexegesis.core.observation import Observation


class Expected(NamedTuple):
    """The model's value for a measured one, and the verdict on the two."""

    model: float | None = None
    verdict: Verdict | None = None


class ExpectedPort(NamedTuple):
    value: float  # the measured uops, summed as this model groups its ports
    model: float | None
    verdict: Verdict | None


class Assessment(NamedTuple):
    """What a model says of an observation's first reading. Ports are named as in the observation."""

    model_id: str | None = None
    model: float | None = None
    verdict: Verdict | None = None  # on the whole: the main path, or the uop count and the ports together
    notes: tuple[str, ...] = ()
    sched_class: str | None = None
    bottleneck: str | None = None
    bound: Bound | None = None  # set where the model shows that the value is only a bound
    paths: tuple[Expected, ...] = ()  # for each of the observation's, or for none
    uop_count: Expected | None = None  # the uop count alone
    ports: Mapping[str, ExpectedPort] = {}
    port_names: Mapping[str, str] = {}  # in this model
    port_keys: Mapping[
        str, str
    ] = {}  # in the CPU's bundled model, so that a finding outlives a model's edits


NOT_JUDGED = Assessment()


@dataclass(frozen=True)
class Result:
    observation: Observation
    assessment: Assessment = NOT_JUDGED
