"""Counter tables from the records of LLVM's TargetPfmCounters.td."""

from pyexegesis.counters.emit import (
    Binding,
    Counters,
    Declared,
    Emitted,
    IssueCounter,
    ValidationCounter,
    emit,
)
from pyexegesis.counters.events import VALIDATION_KINDS
from pyexegesis.tablegen.records import Record, Records

_KINDS = {tablegen_name: kind for kind, tablegen_name in VALIDATION_KINDS.items()}


def counters_of(records: Records) -> Emitted | None:
    """What a model file keeps of a target's counters."""
    return emit(declared_in(records)) if records.names("PfmCountersBinding") else None


def declared_in(records: Records) -> Declared:
    def place(record: Record) -> str:
        return record.place or records.path

    def validation(record: Record) -> ValidationCounter:
        event = record.record("EventType")
        kind = _KINDS.get(event.name, event.name)
        return ValidationCounter(event.integer("EventNumber"), kind, record.text("Counter"), place(record))

    counters = {
        record.name: Counters(
            record.name,
            place(record),
            record.record("CycleCounter").text("Counter"),
            record.record("UopsCounter").text("Counter"),
            [
                IssueCounter(each.text("ResourceName"), each.text("Counter"), place(each))
                for each in record.records("IssueCounters")
            ],
            [validation(each) for each in record.records("ValidationCounters")],
        )
        for record in records.of_class("ProcPfmCounters")
    }
    bindings = []
    for record in records.of_class("PfmCountersBinding"):
        bound = record.record("Counters").name
        if bound not in counters:
            raise record.error(f"{bound} is not a ProcPfmCounters")
        bindings.append(Binding(record.text("CpuName"), bound, place(record)))
    targets = [(record.name, place(record)) for record in records.of_class("Target")]
    return Declared(records.path, targets, list(counters.values()), bindings, _resources(records))


def _resources(records: Records) -> dict[str, list[str]]:
    """For each processor, the resources and groups of its model."""
    by_model: dict[Record | None, list[str]] = {}
    for resource in records.of_class("ProcResourceUnits") + records.of_class("ProcResGroup"):
        by_model.setdefault(resource.optional_record("SchedModel"), []).append(resource.name)
    return {
        processor.text("Name"): by_model.get(processor.record("SchedModel"), [])
        for processor in records.of_class("Processor")
    }
