"""Verdicts on an opcode's latency and inverse throughput."""

from pyexegesis.analysis.verdicts.opinion import Opinion, compared, no_opinion
from pyexegesis.core.measurement import Measurement, Path, headline
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.tables.instruction_set import InstructionSet

_LESS_THAN_A_CYCLE = 0.75
_ONLY_THE_SLOW_CASE = "there is one latency for all operand values, so only the slow case counts"


def judge_throughput(measurement: Measurement, prediction: Prediction, model: Model) -> Opinion:
    """The model limits throughput by its resources and by its issue width.

    Where the width is the tighter limit, a value nearer to that of the resources is judged against
    them: if anything is wrong then, it is the uop count, which has its own verdict.
    """
    resources, width = prediction.rthroughput, prediction.uops / model.issue_width
    if width > resources and (measurement.value is None or measurement.value > (resources + width) / 2):
        note = f"{prediction.uops} uops at an issue width of {model.issue_width} set the limit"
        return compared(measurement, width)._replace(notes=(note,), details={"bottleneck": "issue width"})
    return compared(measurement, resources)


def judge_latency(
    measured: Measurement | Path, latency: float, prediction: Prediction, model: Model
) -> Opinion:
    if latency < 0:
        return Opinion(None, "inconclusive", ("the latency is declared unknown",))
    opinion = compared(measured, float(latency))
    if opinion.verdict != "differs" or measured.value is None or measured.value < latency:
        return opinion
    # No chain runs faster than independent copies do. That is all one sees of an eliminated move.
    floor = max(prediction.rthroughput, prediction.uops / model.issue_width)
    if floor > latency and compared(measured, floor).verdict == "agrees":
        return Opinion(floor, "agrees", (f"throughput limits this chain, not the latency of {latency:g}",))
    if latency == 0 and measured.value < _LESS_THAN_A_CYCLE:
        return opinion.doubted("a chain this fast shows the throughput, and the latency may well be 0")
    return opinion


def judge_paths(paths: tuple[Path, ...], default: Instruction, model: Model, isa: InstructionSet) -> Opinion:
    judged = []
    notes: dict[str, None] = {}
    for path in paths:
        opinion = _judge_path(
            path, isa.parse_instruction(path.instruction) if path.instruction else default, model
        )
        judged.append(
            path._replace(model=opinion.model, verdict=None if path.value is None else opinion.verdict)
        )
        for note in opinion.notes:
            notes[note] = None
    paths = tuple(judged)
    main = headline(paths) or max(paths, key=lambda path: path.model or 0)
    return Opinion(main.model, main.verdict, tuple(notes), paths=paths)


def _judge_path(path: Path, instruction: Instruction, model: Model) -> Opinion:
    latency = model.path_latency(instruction, path.source, path.destination)
    if isinstance(latency, NoPrediction):
        return _judge_unlisted_path(path, instruction, model, latency)
    opinion = compared(path, float(latency))
    if opinion.verdict != "differs":
        return opinion
    if "memory" in (path.source, path.destination):
        # Store forwarding may take longer than a load, or nothing at all where memory is renamed.
        return opinion.doubted("a path through memory includes store forwarding, which is not modelled")
    if path.case == "fast":
        return opinion.doubted(_ONLY_THE_SLOW_CASE)
    prediction = model.predict(instruction)
    if isinstance(prediction, NoPrediction):
        return no_opinion(prediction)
    return judge_latency(path, latency, prediction, model)


def _judge_unlisted_path(
    path: Path, instruction: Instruction, model: Model, refusal: NoPrediction
) -> Opinion:
    """LLVM does not list the x87 stack among operands, so there the latency of the whole stands in."""
    prediction = model.predict(instruction)
    if isinstance(prediction, NoPrediction) or "FPSW" not in instruction.opcode.implicit_writes:
        return no_opinion(refusal)
    opinion = judge_latency(path, prediction.latency, prediction, model)
    if path.case == "fast":
        return opinion.doubted(_ONLY_THE_SLOW_CASE)
    if instruction.opcode.traits.isdisjoint(("load", "store")) or path.source.endswith((".base", ".index")):
        return opinion
    return opinion.doubted("its one latency includes the memory access, which is not on this path")
