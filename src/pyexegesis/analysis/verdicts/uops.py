"""Verdicts on uop counts and on the use of ports."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from pyexegesis.analysis.tolerance import ABSOLUTE, verdict_of
from pyexegesis.analysis.verdicts.opinion import Opinion, compared
from pyexegesis.isa import Instruction
from pyexegesis.results.measurement import Bound, Measurement, Verdict
from pyexegesis.sched.model import Model, NoPrediction, Prediction
from pyexegesis.sched.pressure import Demands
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
    set_figures = _set_figures(sets, details.get("confined_uops"), demands, model)
    set_verdicts = _verdicts(measurement, sets, set_figures, "exact")
    notes = [
        *count.notes,
        *_set_differences(sets, set_figures, set_verdicts, details.get("confined_uops", {})),
    ]
    figures, verdicts = set_figures, set_verdicts
    if not are_sets:
        figures = {port: _pressure_on(port, pressure, model) for port in ports}
        # Helpers that inflate a counted total inflate its ports too.
        verdicts = _verdicts(measurement, ports, figures, details.get("port_bound", measurement.bound))
        # The model's spread is an ideal. Where the sets are right, the core has only chosen differently.
        if {*set_verdicts.values()} == {"agrees"}:
            uneven = [port for port in ports if verdicts[port] == "differs" and figures[port]]
            verdicts |= {port: "inconclusive" for port in uneven if ports[port] > ABSOLUTE}
        differing = [port for port in ports if verdicts[port] == "differs"]
        notes += [f"{port} has {figures[port]:.2f}, and {ports[port]:.2f} was measured" for port in differing]
    if not verdicts:
        return count._replace(details={"count_verdict": count.verdict})

    verdict = count.verdict
    if "differs" in (*verdicts.values(), *set_verdicts.values()):
        verdict = "differs"
    elif verdict is None:
        verdict = "agrees" if "agrees" in verdicts.values() else "inconclusive"
    found = {"count_verdict": count.verdict, "port_model": figures, "port_verdicts": verdicts}
    return Opinion(count.model, verdict, tuple(notes), found)


def _pressure_on(port: str, pressure: Mapping[str, float], model: Model) -> float | None:
    units = _units_by_name(model).get(port.lower())
    return None if units is None else float(sum([pressure.get(unit, 0.0) for unit in units]))


def _set_figures(
    sets: Mapping[str, float], confined: Mapping[str, float] | None, demands: Demands | None, model: Model
) -> Figures:
    """What the model has for each measured set, and for any other set that it fills and the host does not.

    `confined` has the uops that stayed within each set that was clearly measured. The model may put some
    on a subset that has no blocker or no name, so those totals are what is compared with it.
    """
    names = _units_by_name(model)
    figures: Figures = dict.fromkeys(sets)
    if demands is None:
        return figures
    if confined is None:
        known = [port for port in sets if port.lower() in names]
        return figures | {port: float(demands.get(names[port.lower()], 0)) for port in known}
    excess: dict[frozenset[str], float] = {}
    named = [(names[port.lower()], port) for port in confined if port.lower() in names]
    for units, port in sorted(named, key=lambda pair: len(pair[0])):
        within = sum([cycles for part, cycles in demands.items() if part <= units])
        excess[units] = within - confined[port] - sum([more for part, more in excess.items() if part < units])
        if port in sets or excess[units] > 0:
            figures[port] = float(max(sets.get(port, 0) + excess[units], 0))
    return figures


def _verdicts(
    measurement: Measurement, values: Mapping[str, float], figures: Figures, bound: Bound | None
) -> dict[str, Verdict]:
    return {
        port: "inconclusive"
        if figure is None or measurement.status != "ok"
        else verdict_of(values.get(port, 0), figure, measurement.uncertainty, bound)
        for port, figure in figures.items()
    }


def _set_differences(
    sets: Mapping[str, float],
    figures: Figures,
    verdicts: Mapping[str, Verdict],
    confined: Mapping[str, float],
) -> Iterator[str]:
    for port, verdict in verdicts.items():
        if verdict == "differs":
            own, figure = sets.get(port, 0), figures[port] or 0.0
            inner = confined.get(port, own) - own
            scope = " with the sets inside it" if inner else ""
            yield f"the set {port}{scope} has {figure + inner:g}, and {own + inner:g} was measured"


@lru_cache(maxsize=64)
def _units_by_name(model: Model) -> dict[str, frozenset[str]]:
    """Old llvm-exegesis files give a resource's number, counted from 1."""
    numbered = enumerate(model.resources, 1)
    return {key: model.units_of(name) for number, name in numbered for key in (name.lower(), str(number))}
