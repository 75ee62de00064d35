"""Verdicts on uop counts and on the use of ports."""

from collections.abc import Mapping
from functools import lru_cache

from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.analysis.verdicts.opinion import Opinion, compared
from pyexegesis.isa import Instruction
from pyexegesis.results.measurement import Measurement, Verdict
from pyexegesis.sched.model import Model, NoPrediction, Prediction
from pyexegesis.sched.pressure import Demands
from pyexegesis.tables.example import example_instruction
from pyexegesis.tables.instruction_set import InstructionSet

# One uop when dispatched and two when executed, on every core: a model's count for it tells its kind.
_FUSED_OPCODE = {"x86_64": "ADD64rm", "aarch64": "STRXui"}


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
    if not measurement.ports:
        return count._replace(details={"count_verdict": count.verdict})
    confined = measurement.details.get("port_kind") == "confined"
    # Helpers that inflate a counted total inflate its ports too. Port sets come from other runs.
    bound = measurement.details.get("port_bound", "exact" if confined else measurement.bound)
    names = _units_by_name(model)
    figures: dict[str, float | None] = {}
    verdicts: dict[str, Verdict] = {}
    notes = list(count.notes)
    for port, value in measurement.ports.items():
        units = names.get(port.lower())
        if units is None or (confined and demands is None):
            figures[port], verdicts[port] = None, "inconclusive"
            continue
        if confined and demands is not None:
            figure = float(demands.get(units, 0))
        else:
            figure = float(sum([pressure.get(unit, 0.0) for unit in units]))
        steady = measurement.status == "ok"
        figures[port] = figure
        verdicts[port] = (
            verdict_of(value, figure, measurement.uncertainty, bound) if steady else "inconclusive"
        )
        if verdicts[port] == "differs":
            notes.append(f"{port} has {figure:.2f}, and {value:.2f} was measured")

    verdict = count.verdict
    if "differs" in verdicts.values():
        verdict = "differs"
    elif verdict is None:
        verdict = "agrees" if "agrees" in verdicts.values() else "inconclusive"
    details = {"count_verdict": count.verdict, "port_model": figures, "port_verdicts": verdicts}
    return Opinion(count.model, verdict, tuple(notes), details)


@lru_cache(maxsize=64)
def _units_by_name(model: Model) -> dict[str, frozenset[str]]:
    return {name.lower(): model.units_of(name) for name in model.resources}
