"""Verdicts on uop counts and on the use of ports."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pyexegesis.analysis.tolerance import ABSOLUTE, verdict_of
from pyexegesis.analysis.verdicts.opinion import Opinion, compared
from pyexegesis.analysis.verdicts.resources import Units
from pyexegesis.core.measurement import Bound, Measurement, Verdict
from pyexegesis.core.ports import SURVEY, VALUES, parse_survey
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.pressure import Demands
from pyexegesis.tables.example import example_instruction
from pyexegesis.tables.instruction_set import InstructionSet

# One uop when dispatched and two when executed, on every core: a model's count for it tells its kind.
_FUSED_OPCODE = {"x86_64": "ADD64rm", "aarch64": "STRXui"}

Figures = dict[str, float | None]


def judge_uops(
    measurement: Measurement,
    instruction: Instruction,
    prediction: Prediction,
    model: Model,
    isa: InstructionSet,
) -> Opinion:
    uses_memory = not instruction.opcode.traits.isdisjoint(("load", "store"))
    count = judge_count(measurement, prediction.uops, uses_memory, model, isa)
    return with_ports(count, measurement, prediction.pressure, prediction.demands, model)


def judge_count(
    measurement: Measurement, uops: float, uses_memory: bool, model: Model, isa: InstructionSet
) -> Opinion:
    if uops < 0:
        return Opinion(None, "inconclusive", ("the uop count depends on the operands",))
    counted, modelled = measurement.details.get("uop_kind"), kind_of_uops(model, isa)
    # Where a model counts executed uops, only memory accesses fuse, so both counts are equal without one.
    if counted not in (None, modelled) and (uses_memory or counted == "executed"):
        return Opinion(None, "inconclusive", (f"it counts {uops:g} {modelled} uops, not {counted} ones",))
    opinion = compared(measurement, float(uops))
    if counted == "executed" and measurement.value is not None and measurement.value < uops == 1:
        return opinion.doubted("an instruction that is eliminated at renaming executes no uop")
    return opinion


@lru_cache(maxsize=64)
def kind_of_uops(model: Model, isa: InstructionSet) -> str:
    """LLVM defines NumMicroOps as dispatch slots, but its Intel and most Arm models count unfused uops."""
    fused = example_instruction(isa.opcode(_FUSED_OPCODE[isa.arch]), isa.register_classes, isa.registers)
    prediction = model.predict(fused)
    return "dispatched" if isinstance(prediction, NoPrediction) or prediction.uops < 2 else "executed"


def with_ports(
    count: Opinion,
    measurement: Measurement,
    pressure: Mapping[str, float],
    demands: Demands | None,
    model: Model,
) -> Opinion:
    """The opinion on the count, which a port that differs overrules."""
    ports, details = measurement.ports or {}, measurement.details
    are_sets = details.get("port_kind") == "confined"
    sets = ports if are_sets else details.get("port_sets", {})
    figures, values = _compared_sets(sets, details, demands, model)
    # More than the model has, but all of it on subsets with no name: those are not judged.
    judged = {port: value for port, value in values.items() if port in sets or value <= (figures[port] or 0)}
    verdicts = set_verdicts = _verdicts(measurement, judged, figures, "exact")
    notes = [*count.notes, *_differences("the set ", values, figures, verdicts)]
    found: dict[str, object] = {"count_verdict": count.verdict}
    if not are_sets:
        figures = {port: _pressure_on(port, pressure, model) for port in ports}
        # Helpers that inflate a counted total inflate its ports too.
        verdicts = _verdicts(measurement, ports, figures, details.get("port_bound", measurement.bound))
        # The model's spread is an ideal. Where the sets are right, the core has only chosen differently.
        if {*set_verdicts.values()} == {"agrees"}:
            uneven = [port for port in ports if verdicts[port] == "differs" and figures[port]]
            verdicts |= {port: "inconclusive" for port in uneven if ports[port] > ABSOLUTE}
        notes += _differences("", ports, figures, verdicts, ".2f")
    elif others := {port: value for port, value in values.items() if value != sets.get(port, 0)}:
        found[VALUES] = others
    if unknown := [port for port in ports if port.lower() not in _units_by_name(model)]:
        notes.append(f"no resource fits {', '.join(unknown)}")
    if not verdicts:
        return count._replace(details=found)

    verdict = count.verdict
    if "differs" in (*verdicts.values(), *set_verdicts.values()):
        verdict = "differs"
    elif verdict is None:
        verdict = "agrees" if "agrees" in verdicts.values() else "inconclusive"
    return Opinion(
        count.model, verdict, tuple(notes), found | {"port_model": figures, "port_verdicts": verdicts}
    )


def _pressure_on(port: str, pressure: Mapping[str, float], model: Model) -> float | None:
    units = _units_by_name(model).get(port.lower())
    return None if units is None else float(sum([pressure.get(unit, 0.0) for unit in units]))


def _compared_sets(
    sets: Mapping[str, float], details: Mapping[str, Any], demands: Demands | None, model: Model
) -> tuple[Figures, dict[str, float]]:
    """For each set that the host or the model fills: the model's figure, and the value where that is clear.

    A subset with no blocker shows only in the set round it, and one with no name is nowhere in the model.
    So each side gives a set all that stays within it, but for what stays within a smaller named set.
    """
    figures: Figures = dict.fromkeys(sets)
    if demands is None:
        return figures, {}
    confined, names = details.get("confined_uops"), _units_by_name(model)
    if confined is None:
        known = {port: value for port, value in sets.items() if port.lower() in names}
        return figures | {port: float(demands.get(names[port.lower()], 0)) for port in known}, known
    surveyed = [each.name for each in parse_survey(details.get(SURVEY, ""))]
    values = {}
    for port, units, inner in _nesting(tuple(dict.fromkeys([*surveyed, *confined, *sets])), model):
        parts = [part for part in demands if part <= units and not any(map(part.issubset, inner.values()))]
        figure, value = float(sum(map(demands.__getitem__, parts))), None
        if port in confined and inner.keys() <= confined.keys():
            # A uop on the ports that two of those sets share is confined to both.
            twice = [uops for name, uops in sets.items() if "&" in name and {*name.split("&")} <= {*inner}]
            value = max(confined[port] - sum(map(confined.get, inner)) + sum(twice), 0)
        if figure or value or port in sets:
            figures[port] = figure
            if value is not None:
                values[port] = value
    return figures, values


@lru_cache(maxsize=1024)
def _nesting(ports: tuple[str, ...], model: Model) -> list[tuple[str, Units, dict[str, Units]]]:
    """Those that the model has, each with its units and with the largest of the others that lie inside it."""
    named = {port: units for port in ports if (units := _units_by_name(model).get(port.lower()))}

    def inside(outer: Units) -> dict[str, Units]:
        inner = {port: units for port, units in named.items() if units < outer}
        return {port: units for port, units in inner.items() if not any(units < b for b in inner.values())}

    return [(port, units, inside(units)) for port, units in named.items()]


def _verdicts(
    measurement: Measurement, values: Mapping[str, float], figures: Figures, bound: Bound | None
) -> dict[str, Verdict]:
    # The record's uncertainty is that of its count. A set's uops are whole, from experiments of their own.
    uncertainty = None if measurement.details.get("port_kind") == "confined" else measurement.uncertainty
    return {
        port: "inconclusive"
        if figure is None or port not in values or measurement.status != "ok"
        else verdict_of(values[port], figure, uncertainty, bound)
        for port, figure in figures.items()
    }


def _differences(
    kind: str, values: Mapping[str, float], figures: Figures, verdicts: Mapping[str, Verdict], form: str = "g"
) -> list[str]:
    return [
        f"{kind}{port} has {figures[port]:{form}}, and {values[port]:{form}} was measured"
        for port, verdict in verdicts.items()
        if verdict == "differs"
    ]


@lru_cache(maxsize=64)
def _units_by_name(model: Model) -> dict[str, Units]:
    """Old llvm-exegesis files give a resource's number, counted from 1."""
    numbered = enumerate(model.resources, 1)
    return {key: model.units_of(name) for number, name in numbered for key in (name.lower(), str(number))}
