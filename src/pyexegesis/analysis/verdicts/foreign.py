"""Verdicts on llvm-exegesis's results. Its snippets keep their helpers and hidden chains in the value."""

from collections.abc import Sequence

from pyexegesis.analysis.assessment import Assessment, compared, inconclusive
from pyexegesis.analysis.tolerance import RELATIVE
from pyexegesis.analysis.verdicts.cycles import judge_latency
from pyexegesis.arch import load_arch
from pyexegesis.arch.effects import implicit_registers
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import InstructionSet


def judge_chain(
    seen: Observation,
    instruction: Instruction,
    prediction: Prediction,
    model: Model,
    isa: InstructionSet,
) -> Assessment:
    """A latency there is that of one chain, averaged over the instructions on it."""
    if len(seen.instructions) > 1:
        return _judge_round_trip(seen, model, isa)
    latency: float = prediction.latency
    entry = prediction.entry
    if latency > 0 and (entry.advances or len({write.cycles for write in entry.writes}) > 1):
        latency = steady_state(model, [instruction], isa).chain_cycles or latency
    said = judge_latency(seen, latency, prediction, model)
    if said.verdict == "differs" and not _feeds_itself(instruction, isa):
        return said.doubted("the instruction reads nothing that it writes, so this is not a latency")
    return said


def _judge_round_trip(seen: Observation, model: Model, isa: InstructionSet) -> Assessment:
    instructions = [isa.parse_instruction(text) for text in seen.instructions]
    steady = steady_state(model, instructions, isa)
    if steady.unmodelled:
        return inconclusive(f"no values for {', '.join(steady.unmodelled)}")
    said = compared(seen, steady.cycles / len(instructions))
    partners = sorted({each.opcode.name for each in instructions} - {seen.opcode})
    own = model.predict(instructions[0])
    round_trip = seen._replace(value=(seen.value or 0) * len(instructions), bound="upper")
    if not partners or (
        isinstance(own, Prediction) and compared(round_trip, own.latency).verdict == "differs"
    ):
        return said
    return said.doubted(f"the value is an average with {', '.join(partners)}, which may be the one at fault")


def excuse_hidden_chain(
    said: Assessment,
    seen: Observation,
    instruction: Instruction,
    prediction: Prediction,
    isa: InstructionSet,
) -> Assessment:
    """A throughput is only a bound where copies wait for each other, as on a carry flag."""
    if said.model is None or (seen.value or 0) < said.model or not _feeds_itself(instruction, isa):
        return said
    effects = load_arch(isa.arch).effects(instruction.opcode)
    one_chain = _overlap(implicit_registers(effects.reads), implicit_registers(effects.writes), isa)
    chains = 1 if one_chain else len(set(seen.instructions))
    if chains > 1 and prediction.latency / chains < said.model * (1 - RELATIVE):
        return said
    reason = "the copies depend on each other, so latency limits this value"
    return said.doubted(reason)._replace(bound="upper")


def _feeds_itself(instruction: Instruction, isa: InstructionSet) -> bool:
    effects = load_arch(isa.arch).effects(instruction.opcode)
    # Only some cores know an idiom.
    plain = effects._replace(is_idiom=False) if effects.is_idiom else effects
    reads, writes = plain.registers(instruction.operands)
    return any(place.is_partial for place in effects.writes) or _overlap(reads, writes, isa)


def _overlap(reads: Sequence[str], writes: Sequence[str], isa: InstructionSet) -> bool:
    registers = isa.registers
    return not {registers[name].root for name in writes}.isdisjoint([registers[name].root for name in reads])
