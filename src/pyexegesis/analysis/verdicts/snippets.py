"""Verdicts on a user's own code, by the model's steady state."""

from collections.abc import Sequence
from functools import cache

from pyexegesis.analysis.verdicts.opinion import Opinion, compared
from pyexegesis.analysis.verdicts.uops import judge_count, with_ports
from pyexegesis.core.measurement import UNMODELLED_TEXT, Measurement
from pyexegesis.model.model import Model
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables.instruction_set import InstructionSet

_CONTROL_FLOW = frozenset({"branch", "call", "return"})
_MEMORY = frozenset({"load", "store"})


def judge_snippet(measurement: Measurement, model: Model, isa: InstructionSet) -> Opinion:
    instructions = list(map(cache(isa.parse_instruction), measurement.instructions))
    if not instructions:
        return Opinion(None, "inconclusive", ("the snippet has no instruction to look up",))
    if len(measurement.asm) == len(instructions):
        for index, line in enumerate(measurement.asm):
            if line.startswith("lock"):
                instructions[index] = with_prefixes(instructions[index], ("lock",))
    steady = steady_state(model, instructions, isa)
    if steady.unmodelled:
        return Opinion(None, "inconclusive", (f"no figures for {', '.join(steady.unmodelled)}",))
    traits = {trait for instruction in instructions for trait in instruction.opcode.traits}

    if measurement.mode == "uops":
        count = judge_count(measurement, steady.uops, bool(traits & _MEMORY), model, isa)
        opinion = with_ports(count, measurement, steady.pressure, None, model)
    else:
        opinion = compared(measurement, steady.cycles)
        if steady.hidden_chains and (measurement.value or 0) > steady.cycles:
            opinion = opinion.doubted(steady.hidden_chains[0])
    if reason := _beyond_the_model(traits, measurement.asm):
        opinion = opinion.doubted(reason)
    return opinion._replace(details={**opinion.details, "bottleneck": steady.bottleneck})


def _beyond_the_model(traits: set[str], asm: Sequence[str]) -> str | None:
    if traits & _CONTROL_FLOW:
        return "each instruction is taken to run once a pass, and the snippet branches"
    if any(line.startswith(UNMODELLED_TEXT) for line in asm):
        return "the cost of a lock or rep prefix, or of bytes that are no instruction, is not included"
    return None
