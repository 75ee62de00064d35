"""An opcode's timing by a scheduling class, for what could not be measured."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pyexegesis.arch import load_arch
from pyexegesis.arch.effects import Place
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.measurement import MODES
from pyexegesis.isa import ArchName, Opcode
from pyexegesis.model.arithmetic import read_advance, write_of
from pyexegesis.model.fitted import MEMORY, Paths, Timing
from pyexegesis.model.model import Model, Prediction
from pyexegesis.tables import InstructionSet

Latencies = Mapping[str, Mapping[str, float]]
"""For each result, the cycles from each input."""


def borrowed_timing(model: Model, opcode: Opcode, isa: InstructionSet) -> Timing:
    prediction = class_of(model, opcode, isa)
    paths = grouped(borrowed_latencies(model, opcode, isa))
    holds = {borrowed_holder(model, prediction): prediction.rthroughput} if prediction.resources else {}
    return Timing(paths, prediction.uops, {}, holds, prediction.rthroughput, borrowed=MODES)


def borrowed_holder(model: Model, prediction: Prediction) -> str:
    """Opcodes whose ports are unknown compete if LLVM gives them the same busiest resource."""
    cycles = prediction.resources

    def load(name: str) -> float:
        return cycles[name] / model.copies_of(name)

    return f"unmeasured ports, LLVM's {max(cycles, key=load)}" if cycles else "unmeasured ports"


def class_of(model: Model, opcode: Opcode, isa: InstructionSet) -> Prediction:
    """For plain operands; or LLVM's defaults."""
    prediction = model.predict(example_instruction(opcode, isa))
    is_known = isinstance(prediction, Prediction) and min(prediction.latency, prediction.uops) >= 0
    return prediction if isinstance(prediction, Prediction) and is_known else model.assume(opcode)


def borrowed_latencies(model: Model, opcode: Opcode, isa: InstructionSet) -> Latencies:
    effects, prediction = load_arch(isa.arch).effects(opcode), class_of(model, opcode, isa)
    entry, load = prediction.entry, model.machine.load_latency * effects.loads
    inputs = {
        end: read_advance(entry, place.number, 0) if place.number is not None else 0
        for place in effects.reads
        for end in ends_of(place, effects.flags_read, isa.arch)
    }
    if effects.loads:
        inputs[MEMORY] = load
    latencies: dict[str, dict[str, float]] = {}
    for place in effects.writes:
        cycles = prediction.latency if place.number is None else write_of(entry, place.number).cycles
        for end in () if place.is_at_decoding else ends_of(place, effects.flags_written, isa.arch):
            latencies[end] = {source: max(cycles - advance, 0) for source, advance in inputs.items()}
            if place.is_partial:
                latencies[end].setdefault(end, max(cycles - load, 1))
    if effects.stores:
        latencies[MEMORY] = dict.fromkeys(data_inputs(opcode, inputs), int(effects.loads))
    return latencies


def ends_of(place: Place, flags: Iterable[str], arch: ArchName) -> list[str]:
    """As a timing names it. `flags` are those that are meant, if it is the register of flags."""
    if not place.is_real:
        return []
    groups = load_arch(arch).pipeline().flag_groups
    if groups and place.at == load_arch(arch).flags_register:
        return sorted({groups[flag] for flag in flags if flag in groups})
    return [place.at if isinstance(place.at, str) else f"op{place.at}"]


def data_inputs(opcode: Opcode, inputs: Iterable[str]) -> list[str]:
    """Those that are no part of an address."""
    address = {f"op{at}" for at, operand in enumerate(opcode.operands) if operand.role}
    return [end for end in inputs if end not in address and (end == MEMORY or end.startswith("op"))]


def grouped(latencies: Latencies) -> Paths:
    """Results that wait for the same inputs for as long go together."""
    groups: defaultdict[tuple[tuple[str, float], ...], list[str]] = defaultdict(list)
    for result, sources in latencies.items():
        groups[tuple(sorted(sources.items()))].append(result)
    return [(sorted(results), dict(sources)) for sources, results in groups.items()] or [([], {})]
