"""Verdicts on an opcode's latency and inverse throughput."""

import math
from collections.abc import Sequence

from pyexegesis.analysis.assessment import Assessment, Expected, compared, inconclusive
from pyexegesis.arch import Arch, load_arch
from pyexegesis.core.observation import Observation, ObservedPath, main_path
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.tables import InstructionSet

# A chain whose links take a cycle reads no less than this, even with noise.
_LESS_THAN_A_CYCLE = 0.75
_ONLY_THE_SLOW_CASE = "there is one latency for all operand values, so only the slow case counts"


def judge_throughput(seen: Observation, prediction: Prediction, model: Model) -> Assessment:
    """The model limits throughput by each resource, by resources that share units, and by its issue width.

    Where a later limit is the tighter, a value nearer to the earlier is judged against that: if anything
    is wrong then, it is the ports or the uop count, which have their own verdicts.
    """
    resources, width = prediction.rthroughput, prediction.uops / model.issue_width
    notes: tuple[str, ...] = ()
    # LLVM's figure takes each resource alone, but its schedulers and llvm-mca give a unit to one at a time.
    shared = max([cycles / model.copies_of(unit) for unit, cycles in prediction.pressure.items()], default=0)
    if seen.value is not None and _is_the_limit(shared, resources, seen):
        resources, notes = shared, ("its resources share units, which sets the limit",)
    if _is_the_limit(width, resources, seen):
        note = f"{prediction.uops} uops at an issue width of {model.issue_width} set the limit"
        return compared(seen, width)._replace(notes=(note,), bottleneck="issue width")
    return compared(seen, resources)._replace(notes=notes)


def _is_the_limit(cycles: float, looser: float, seen: Observation) -> bool:
    is_tighter = cycles > looser and not math.isclose(cycles, looser)
    return is_tighter and (seen.value is None or seen.value > (looser + cycles) / 2)


def judge_latency(
    measured: Observation | ObservedPath, latency: float, prediction: Prediction, model: Model
) -> Assessment:
    if latency < 0:
        return inconclusive("the latency is declared unknown")
    said = compared(measured, float(latency))
    if said.verdict != "differs" or measured.value is None or measured.value < latency:
        return said
    # No chain runs faster than independent copies do. That is all one sees of an eliminated move.
    floor = max(prediction.rthroughput, prediction.uops / model.issue_width)
    if floor > latency and compared(measured, floor).verdict == "agrees":
        return Assessment(floor, "agrees", (f"throughput limits this chain, not the latency of {latency:g}",))
    if latency == 0 and measured.value < _LESS_THAN_A_CYCLE:
        return said.doubted("a chain this fast shows the throughput, and the latency may well be 0")
    return said


def judge_paths(
    paths: Sequence[ObservedPath],
    value: float | None,
    default: Instruction,
    model: Model,
    isa: InstructionSet,
) -> Assessment:
    expected = []
    notes: tuple[str, ...] = ()
    for path in paths:
        said = _judge_path(
            path, isa.parse_instruction(path.instruction) if path.instruction else default, model, isa
        )
        expected.append(Expected(said.model, None if path.value is None else said.verdict))
        notes += said.notes
    index = main_path(paths, value)
    main = max(expected, key=lambda each: each.model or 0) if index is None else expected[index]
    return Assessment(main.model, main.verdict, tuple(dict.fromkeys(notes)), paths=tuple(expected))


def _judge_path(
    path: ObservedPath, instruction: Instruction, model: Model, isa: InstructionSet
) -> Assessment:
    latency = model.path_latency(instruction, path.source, path.destination)
    if isinstance(latency, NoPrediction):
        return _judge_unlisted_path(path, instruction, model, load_arch(isa.arch), latency)
    said = compared(path, float(latency))
    if said.verdict != "differs":
        return said
    if "memory" in (path.source, path.destination):
        # Store forwarding may take longer than a load, or nothing at all where memory is renamed.
        return said.doubted("a path through memory includes store forwarding, which is not modelled")
    if path.case == "fast":
        return said.doubted(_ONLY_THE_SLOW_CASE)
    prediction = model.predict(instruction)
    if isinstance(prediction, NoPrediction):
        return inconclusive(prediction.reason)
    return judge_latency(path, latency, prediction, model)


def _judge_unlisted_path(
    path: ObservedPath, instruction: Instruction, model: Model, arch: Arch, refusal: NoPrediction
) -> Assessment:
    """For registers that LLVM does not list among the operands, the latency of the whole stands in."""
    prediction = model.predict(instruction)
    if isinstance(prediction, NoPrediction) or not arch.has_unlisted_operands(instruction.opcode):
        return inconclusive(refusal.reason)
    said = judge_latency(path, prediction.latency, prediction, model)
    if path.case == "fast":
        return said.doubted(_ONLY_THE_SLOW_CASE)
    if instruction.opcode.traits.isdisjoint(("load", "store")) or path.source.endswith((".base", ".index")):
        return said
    return said.doubted("its one latency includes the memory access, which is not on this path")
