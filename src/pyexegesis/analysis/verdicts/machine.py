"""Verdicts on facts about a core as a whole."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from pyexegesis.analysis.assessment import Assessment, compared, inconclusive
from pyexegesis.analysis.verdicts.port_names import counterparts
from pyexegesis.arch import load_arch
from pyexegesis.arch.core_probes import CoreProbes
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Instruction
from pyexegesis.model.dataflow import Renamer
from pyexegesis.model.fitted import FittedModel
from pyexegesis.model.model import Model, NoPrediction
from pyexegesis.model.predicates import holds
from pyexegesis.model.processor import Processor
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import InstructionSet, load_isa

# A model has no front end, so it has no limit on taken branches.
_RATES = ("loads", "stores", "accesses", "vector_loads", "vector_stores", "branches")
_RATE_NAMES = frozenset(f"{name}_per_cycle" for name in _RATES)


class Parameter(NamedTuple):
    """Where a model keeps a value of the core."""

    name: str
    location: str
    value: int  # zero and below stand for no limit


def judge_fact(seen: Observation, model: Model, processor: Processor) -> Assessment:
    """No verdict where models have no such thing, or this one leaves it out."""
    isa, name = load_isa(processor.arch), seen.subject
    instructions = list(map(isa.parse_instruction, seen.instructions))
    if isinstance(model, FittedModel) and (own := model.related(name, seen.mode)):
        return compared(seen, own["value"])
    if seen.mode == "fusion":
        return _judge_fusion(seen, processor)
    if seen.mode == "port_set":
        return _judge_port_set(seen, model, isa)
    if seen.mode == "parameter" and name not in _RATE_NAMES:
        value = parameter_of(name, model, processor).value
        return compared(seen, float(value)) if value > 0 else Assessment()
    for prediction in map(model.predict, instructions):
        if isinstance(prediction, NoPrediction):
            return inconclusive(prediction.reason)
    if not instructions:
        return Assessment()
    if seen.mode == "parameter":
        return compared(seen, len(instructions) / steady_state(model, instructions, isa).cycles)
    if seen.mode == "bypass":
        return compared(seen, _bypass(instructions, model, isa))
    return compared(seen, float(_is_idiom(instructions[0], seen.mode == "eliminated_move", model, isa)))


@cache
def _probes(processor: Processor) -> CoreProbes:
    return load_arch(processor.arch).core_probes(processor.name, processor.features)


def parameter_of(name: str, model: Model, processor: Processor) -> Parameter:
    machine, unit = model.machine, model.machine.retire_unit
    fields = {
        "dispatch_width": ("IssueWidth", machine.issue_width),
        "mispredict_penalty": ("MispredictPenalty", machine.mispredict_penalty),
        "load_latency": ("LoadLatency", machine.load_latency),
        # A buffer of one entry only marks a core that runs in order.
        "reorder_buffer": ("MicroOpBufferSize", machine.uop_buffer_size * (machine.uop_buffer_size > 1)),
    }
    found = {fact: Parameter(field, machine.location, value) for fact, (field, value) in fields.items()}
    if unit:
        found["retire_width"] = Parameter("RetireControlUnit", unit.location, unit.retired_per_cycle)
    if unit and unit.reorder_buffer_size:  # as in llvm-mca
        found["reorder_buffer"] = Parameter("RetireControlUnit", unit.location, unit.reorder_buffer_size)
    for fact, queue in (("load_queue", machine.load_queue), ("store_queue", machine.store_queue)):
        if resource := queue and model.resources[queue]:
            found[fact] = Parameter(f"{queue}.BufferSize", resource.location, resource.buffer_size)
    if kind := _probes(processor).registers.get(name):
        classes = load_isa(processor.arch).register_classes
        for file in reversed(machine.register_files):
            if any(kind.named[0] in classes.get(cost.register_class, ()) for cost in file.costs):
                found[name] = Parameter(file.name, file.location, file.registers)
    return found.get(name, Parameter(name, machine.location, 0))


def _is_idiom(instruction: Instruction, is_move: bool, model: Model, isa: InstructionSet) -> bool:
    """A model says so to llvm-mca's renamer, or with a class that takes no time."""
    prediction, rule = model.predict(instruction), model.rule(instruction.opcode.name)
    if not isinstance(prediction, NoPrediction) and prediction.latency == 0:
        return True
    if is_move:
        return Renamer(model, isa).step(instruction).is_eliminated
    idioms = rule.zero_idioms + rule.dependency_breakers if rule else ()
    return any(holds(idiom.predicate, instruction) is True for idiom in idioms)


def _bypass(instructions: Sequence[Instruction], model: Model, isa: InstructionSet) -> float:
    """A model has one where a read is advanced for some writes and not for others."""
    apart = sum(steady_state(model, [each], isa).chain_cycles for each in instructions)
    return steady_state(model, instructions, isa).chain_cycles - apart


def _judge_fusion(seen: Observation, processor: Processor) -> Assessment:
    """No scheduling model has fusion. The compiler keeps a pair together for a CPU's tuning features."""
    pair, tuning = _probes(processor).pairs.get(seen.subject), processor.tuning
    if pair is None:
        return Assessment()
    feature = next((name for name in pair.features if name in tuning), None)
    notes = (f"the tuning feature {feature} decides",) if feature else ()
    return compared(seen, float(pair.features.get(feature or "", False)))._replace(notes=notes)


def _judge_port_set(seen: Observation, model: Model, isa: InstructionSet) -> Assessment:
    if "port_map" not in seen.related:
        return Assessment()
    found = counterparts(str(seen.related["port_map"]), model, isa).get(seen.name or "")
    if found is None:
        return inconclusive("no resource stands for this set")
    return compared(seen, float(found.size))._replace(notes=(found.resource,))
