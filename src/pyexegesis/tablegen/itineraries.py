"""Itineraries: the older, stage-by-stage form of a model."""

from pyexegesis.model.types import Itinerary, Stage
from pyexegesis.tablegen.records import Record


def read_itineraries(table: Record) -> dict[Record, Itinerary]:
    """A ProcessorItineraries record's entries, by itinerary class."""
    bypass_bits = {bypass: 1 << position for position, bypass in enumerate(table.records("BP"))}
    return {entry.record("TheClass"): _itinerary(entry, table, bypass_bits) for entry in table.records("IID")}


def _itinerary(entry: Record, table: Record, bypass_bits: dict[Record, int]) -> Itinerary:
    operand_cycles = entry.integers("OperandCycles")
    bypasses = [bypass_bits.get(bypass, 0) for bypass in entry.records("Bypasses")] + [0] * len(
        operand_cycles
    )
    return Itinerary(
        uops=entry.integer("NumMicroOps"),
        stages=tuple(map(_stage, entry.records("Stages"))),
        operand_cycles=tuple(operand_cycles),
        bypasses=tuple(bypasses[: len(operand_cycles)]),
        name=entry.record("TheClass").name,
        location=entry.place_within(table),
    )


def _stage(stage: Record) -> Stage:
    units = tuple(unit.name for unit in stage.records("Units"))
    return Stage(stage.integer("Cycles"), units, stage.integer("TimeInc"), stage.flag("Kind"))
