"""Verdicts on a user's own code, by the model's steady state."""

from collections.abc import Sequence
from functools import cache

from pyexegesis.analysis.assessment import Assessment, compared, inconclusive
from pyexegesis.analysis.verdicts.port_names import Names
from pyexegesis.analysis.verdicts.uops import judge_count, with_ports
from pyexegesis.core.measurement import UNMODELLED_TEXT
from pyexegesis.core.observation import Observation
from pyexegesis.model.model import Model
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.model.sequence import steady_state
from pyexegesis.tables import InstructionSet

_CONTROL_FLOW = frozenset({"branch", "call", "return"})


def judge_snippet(seen: Observation, model: Model, names: Names, isa: InstructionSet) -> Assessment:
    instructions = list(map(cache(isa.parse_instruction), seen.instructions))
    if not instructions:
        return inconclusive("the snippet has no instruction to look up")
    if len(seen.asm) == len(instructions):
        for index, line in enumerate(seen.asm):
            if line.startswith("lock"):
                instructions[index] = with_prefixes(instructions[index], ("lock",))
    steady = steady_state(model, instructions, isa)
    if steady.unmodelled:
        return inconclusive(f"no values for {', '.join(steady.unmodelled)}")
    traits = {trait for instruction in instructions for trait in instruction.opcode.traits}

    if seen.mode == "uops":
        count = judge_count(seen, steady.uops, traits, model, isa)
        said = with_ports(count, seen, steady.pressure, None, model, names)
    else:
        said = compared(seen, steady.cycles)
        if steady.hidden_chains and (seen.value or 0) > steady.cycles:
            said = said.doubted(steady.hidden_chains[0])
    if reason := _beyond_the_model(traits, seen.asm):
        said = said.doubted(reason)
    return said._replace(bottleneck=steady.bottleneck)


def _beyond_the_model(traits: set[str], asm: Sequence[str]) -> str | None:
    if traits & _CONTROL_FLOW:
        return "each instruction is taken to run once an iteration, and the snippet branches"
    if any(line.startswith(UNMODELLED_TEXT) for line in asm):
        return "the cost of a lock or rep prefix, or of bytes that are no instruction, is not included"
    return None
