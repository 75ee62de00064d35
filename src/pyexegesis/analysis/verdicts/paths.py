"""Verdicts on the latency of each path through an opcode."""

from collections.abc import Sequence
from functools import lru_cache

from pyexegesis.analysis.assessment import Assessment, Expected
from pyexegesis.analysis.tolerance import path_verdict, verdict_of
from pyexegesis.analysis.verdicts.cycles import judge_latency
from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.observation import ObservedPath, main_path
from pyexegesis.isa import Instruction
from pyexegesis.model.fitted import FittedModel
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.processor import Processor
from pyexegesis.tables import InstructionSet, load_isa

_UNSETTLED = "its value did not settle"
_ONLY_A_BOUND = "its value is only an upper bound, and the model lies below that"
_ONLY_THE_SLOW_CASE = "there is one latency for all operand values, so only the slow case counts"
_FORWARDING = "a path through memory includes store forwarding, which is not modelled"
_REFERENCE_DIFFERS = "the round trip of the plain instruction differs too, and that may be the whole fault"
_INCLUDES_ACCESS = "its one latency includes the memory access, which is not on this path"
_AT_DECODING = "the front end moves the stack pointer, so LLVM's tools never make this chain"
_KNOWN_DEPENDENCY = "LLVM knows that it waits for the old value, but has no latency from that"
_KEPT_FLAGS = "LLVM takes all flags as overwritten, so no model can say that some are kept"
_UNKNOWN_DEPENDENCY = "{} waits for its old value, and LLVM does not know of this false dependency"
_SAME_CYCLES = 0.5  # latencies are whole, so two that are nearer than this are the same


def judge_paths(
    paths: Sequence[ObservedPath], value: float | None, default: Instruction, model: Model, cpu: Processor
) -> Assessment:
    isa, notes = load_isa(cpu.arch), list[str]()
    expected, text, instruction = [], "", default
    for path in paths:
        if path.instruction != text:
            text = path.instruction
            instruction = isa.parse_instruction(text) if text else default
        if path.kind == "false_dependency":
            expected.append(_judge_false_dependency(path, instruction, model, cpu, notes))
        else:
            expected.append(_judge_path(path, instruction, model, isa, notes))
    for at, path in enumerate(paths):
        if path.value is None:
            expected[at] = Expected(expected[at].model)
        elif path.status != "ok":
            expected[at] = Expected(expected[at].model, "inconclusive", None, _UNSETTLED)
        elif expected[at].verdict != "differs":
            continue
        elif path.case == "fast" and not _is_as_slow(path, paths):
            expected[at] = _doubted(expected[at], _ONLY_THE_SLOW_CASE)
        elif _may_be_forwarding(at, paths, expected):
            expected[at] = _doubted(expected[at], _FORWARDING)
    notes += [
        each.reason for each in expected if each.reason and each.reason not in (_UNSETTLED, _ONLY_A_BOUND)
    ]
    index = main_path(paths, value)
    main = max(expected, key=lambda each: each.model or 0) if index is None else expected[index]
    return Assessment(main.model, main.verdict, tuple(dict.fromkeys(notes)), paths=tuple(expected))


def _doubted(expected: Expected, reason: str) -> Expected:
    if expected.verdict != "differs":
        return expected
    return expected._replace(verdict="inconclusive", reason=reason)


def _judge_path(
    path: ObservedPath, instruction: Instruction, model: Model, isa: InstructionSet, notes: list[str]
) -> Expected:
    opcode = instruction.opcode
    latency = model.path_latency(instruction, path.source, path.destination)
    is_unlisted = isinstance(latency, NoPrediction)
    if isinstance(latency, NoPrediction):
        # For registers that LLVM does not list among the operands, the latency of the whole stands in.
        whole = model.predict(instruction)
        if (
            isinstance(whole, NoPrediction)
            or whole.latency < 0
            or not load_arch(isa.arch).has_unlisted_operands(opcode)
        ):
            return Expected(None, "inconclusive", None, latency.reason)
        latency = whole.latency
    if path.value is None:
        return Expected(float(latency))
    offset = offset_of(path, latency_of(path.reference, model, isa)) if path.reference else None
    verdict = path_verdict(path.value, path.short_chain, offset, latency, path.uncertainty, path.bound)
    compared = None if offset is None else round(path.value - offset, 4)
    said = Expected(float(latency), verdict, compared, _ONLY_A_BOUND if verdict == "inconclusive" else None)
    if verdict != "differs":
        return said
    if is_unlisted or path.destination in isa.registers:
        effects = load_arch(isa.arch).effects(opcode)
        if any(place.is_at_decoding and place.at == path.destination for place in effects.writes):
            return _doubted(said, _AT_DECODING)
        if is_unlisted and (effects.loads or effects.stores) and not _is_address(path):
            return _doubted(said, _INCLUDES_ACCESS)
    if compared is not None and _may_be_the_reference(path, compared, latency, model, isa):
        return _doubted(said, _REFERENCE_DIFFERS)
    if offset is not None or not isinstance(prediction := model.predict(instruction), Prediction):
        return said
    limited = judge_latency(path, latency, prediction, model)
    if limited.verdict == "inconclusive":
        return _doubted(said, limited.notes[0] if limited.notes else _UNSETTLED)
    notes += limited.notes
    return Expected(limited.model, limited.verdict)


def offset_of(path: ObservedPath, modelled: int | None) -> float | None:
    """The cycles of the path's value that are not its own, where its reference takes `modelled`."""
    if modelled is None or path.reference_value is None:
        return None
    if path.kind == "round_trip":
        return modelled - path.reference_value
    if _is_through_memory(path):
        return path.reference_value - modelled  # forwarding may be quicker than any load
    # A plain instruction takes from a cycle to its own bound, so a grosser error is not passed on.
    return max(path.reference_value - max(modelled, 1), 0.0)


def _may_be_the_reference(
    path: ObservedPath, compared: float, latency: float, model: Model, isa: InstructionSet
) -> bool:
    """Whether the model would be right if the whole error in the plain round trip were the plain opcodes'.

    An edit that followed the difference would then take this opcode's own round trip further off.
    """
    back = latency_of(path.way_back, model, isa) if path.way_back else None
    if back is None or path.value is None:
        return False
    # The value is the round trip less a cycle for each step back.
    by_trip = path.value + len(path.way_back or ()) - back
    return (compared < latency) != (by_trip < latency) or verdict_of(by_trip, latency) == "agrees"


@lru_cache(maxsize=1024)
def latency_of(opcodes: tuple[str, ...], model: Model, isa: InstructionSet) -> int | None:
    total = 0
    for name in opcodes:
        prediction = model.predict(_example(name, isa))
        if isinstance(prediction, NoPrediction) or prediction.latency < 0:
            return None
        total += prediction.latency
    return total


@lru_cache(maxsize=1024)
def _example(name: str, isa: InstructionSet) -> Instruction:
    return example_instruction(isa.opcode(name), isa)


def _is_as_slow(fast: ObservedPath, paths: Sequence[ObservedPath]) -> bool:
    """Then the operands' values do not matter on this core, and a model's one latency is for both cases."""
    return any(
        (slow.source, slow.destination, slow.case) == (fast.source, fast.destination, "slow")
        and abs((slow.value or 0) - (fast.value or 0)) < _SAME_CYCLES
        for slow in paths
    )


def _is_address(path: ObservedPath) -> bool:
    return path.source.endswith((".base", ".index"))


def _is_through_memory(path: ObservedPath) -> bool:
    return "memory" in (path.source, path.destination)


def _may_be_forwarding(at: int, paths: Sequence[ObservedPath], expected: Sequence[Expected]) -> bool:
    """A core forwards, and renames memory, for some instructions and not for others.

    A model's load runs from its address, so a difference from memory counts only if that path has it too.
    """
    path, compared = paths[at], expected[at].compared
    if not _is_through_memory(path):
        return False
    return compared is None or not any(
        _is_address(other)
        and other.destination == path.destination
        and said.verdict == "differs"
        and abs(compared - (said.compared or other.value or 0)) < _SAME_CYCLES
        for other, said in zip(paths, expected, strict=True)
    )


def _judge_false_dependency(
    path: ObservedPath, instruction: Instruction, model: Model, cpu: Processor, notes: list[str]
) -> Expected:
    """A model has no such path, so it gives 0 unless LLVM knows of the dependency in another way."""
    opcode, arch = instruction.opcode, load_arch(cpu.arch)
    name = path.destination.partition(".")[0]
    effects = arch.effects(opcode)
    if isinstance(model, FittedModel) and (
        own := model.measured_path(opcode.name, path.source, path.destination)
    ):
        return Expected(
            own, path_verdict(path.value or 0, path.short_chain, None, own, path.uncertainty, path.bound)
        )
    if name == arch.flags_register:
        return Expected(None, "inconclusive", None, _KEPT_FLAGS)
    output = int(name[2:]) if name.startswith("op") else name
    if not effects.merges(output) and arch.false_dependency_feature(opcode) not in cpu.tuning:
        notes.append(_UNKNOWN_DEPENDENCY.format(path.destination))
        return Expected(0.0, verdict_of(path.value or 0, 0, path.uncertainty))
    latency = model.path_latency(instruction, "memory", path.destination)
    if isinstance(latency, NoPrediction):
        return Expected(None, "inconclusive", None, latency.reason)
    verdict = path_verdict(path.value or 0, path.short_chain, None, latency, path.uncertainty, path.bound)
    return _doubted(Expected(float(latency), verdict), _KNOWN_DEPENDENCY)
