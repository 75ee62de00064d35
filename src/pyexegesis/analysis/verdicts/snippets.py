"""Verdicts on a user's own code, by the model's steady state."""

from functools import cache

from pyexegesis.analysis.assessment import Assessment, compared, inconclusive
from pyexegesis.analysis.verdicts.counted import Modelled
from pyexegesis.analysis.verdicts.port_names import Naming
from pyexegesis.analysis.verdicts.uops import judge_count, with_ports
from pyexegesis.arch import load_arch
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Model
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.model.sequence import steady_state, unmodelled_prefixes
from pyexegesis.tables import InstructionSet

_CONTROL_FLOW = frozenset({"branch", "call", "return"})


def instructions_of(seen: Observation, isa: InstructionSet) -> list[Instruction]:
    instructions = list(map(cache(isa.parse_instruction), seen.instructions))
    if len(seen.asm) == len(instructions):
        for index, line in enumerate(seen.asm):
            if line.startswith(load_arch(isa.arch).costly_prefixes):
                instructions[index] = with_prefixes(instructions[index], (line.split()[0],))
    return instructions


def judge_snippet(seen: Observation, model: Model, naming: Naming, isa: InstructionSet) -> Assessment:
    instructions = instructions_of(seen, isa)
    if not instructions:
        return inconclusive("the snippet has no instruction to look up")
    steady = steady_state(model, instructions, isa)
    if steady.unmodelled:
        return inconclusive(f"no values for {', '.join(steady.unmodelled)}")
    traits = {trait for instruction in instructions for trait in instruction.opcode.traits}

    if seen.mode == "uops":
        count = judge_count(seen, steady.uops, traits, model, isa)
        said = with_ports(count, seen, Modelled(steady.pressure, steady.demands, traits), model, naming)
    else:
        said = compared(seen, steady.cycles)
        if steady.hidden_chains and (seen.value or 0) > steady.cycles:
            said = said.doubted(steady.hidden_chains[0])
    if traits & _CONTROL_FLOW and not (seen.loop and seen.loop.is_steady):
        said = said.doubted("each instruction is taken to run once an iteration, and the snippet branches")
    # Bytes that are no instruction are written as a directive.
    if any(line.startswith((*unmodelled_prefixes(model, isa), ".")) for line in seen.asm):
        said = said.doubted("the cost of a prefix, or of bytes that are no instruction, is not included")
    if part := seen.reduced:
        alone = seen._replace(asm=part.asm, instructions=part.instructions, reduced=None)
        said = said._replace(reduced_model=judge_snippet(alone, model, naming, isa).model)
    return said._replace(bottleneck=steady.bottleneck)
