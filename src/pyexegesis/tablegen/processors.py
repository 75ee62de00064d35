"""A target's CPUs: the model and the features of each."""

from typing import NamedTuple

from pyexegesis.tablegen.problems import Problems
from pyexegesis.tablegen.records import Record, Records


class ModelSource(NamedTuple):
    name: str
    model: Record
    itineraries: Record


class Processor(NamedTuple):
    record: Record
    source: ModelSource | None  # None for the default model
    features: frozenset[Record]
    tuning: frozenset[Record]


def read_processors(records: Records, problems: Problems) -> dict[str, Processor]:
    processors: dict[str, Processor] = {}
    for record in sorted(records.of_class("Processor"), key=lambda record: record.text("Name")):
        name = record.text("Name")
        if name in processors:
            message = (
                f"there is another processor named {name} {processors[name].record.whereabouts}; rename one"
            )
            problems.add("duplicate-processor", None, record, message)
        else:
            features, tuning = (_implied(record.records(field)) for field in ("Features", "TuneFeatures"))
            processors[name] = Processor(record, _source(record), features, tuning)
    return processors


def _source(processor: Record) -> ModelSource | None:
    model, itineraries = processor.record("SchedModel"), processor.record("ProcItin")
    if itineraries.records("IID"):
        return ModelSource(f"{itineraries.name}Model", model, itineraries)
    return (
        None if model.name == "NoSchedModel" else ModelSource(model.name, model, model.record("Itineraries"))
    )


def _implied(waiting: list[Record]) -> frozenset[Record]:
    found = set()
    while waiting:
        if (feature := waiting.pop()) not in found:
            found.add(feature)
            waiting += feature.records("Implies")
    return frozenset(found)
