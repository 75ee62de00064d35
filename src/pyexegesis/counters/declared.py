"""Counter tables as TOML or TableGen declares them. A `place` is `file:line`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.counters.events import Encoding


class Issue(NamedTuple):
    resource: str
    counter: str
    place: str


class Validation(NamedTuple):
    number: int
    kind: str
    counter: str
    place: str


class Counters(NamedTuple):
    name: str
    place: str
    cycles: str = ""
    uops: str = ""
    issue: Sequence[Issue] = ()
    validation: Sequence[Validation] = ()
    encodings: Mapping[str, Encoding] = {}
    pmu: str = ""  # libpfm's name for the PMU that has the other events
    note: str = ""


class Binding(NamedTuple):
    cpu: str  # empty for the default
    counters: str
    place: str
    efficiency: bool = False  # for the efficiency cores of a hybrid CPU


class Declared(NamedTuple):
    origin: str
    targets: Sequence[tuple[str, str]]  # each name with its place
    counters: Sequence[Counters]
    bindings: Sequence[Binding]
    resources: Mapping[str, Sequence[str]] | None = None  # by CPU, where the source has models too
