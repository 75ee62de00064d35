"""The values of a model's core as a whole that `machine` refutes."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.verdicts.machine import parameter_of
from pyexegesis.analysis.verdicts.uops import kind_of_uops
from pyexegesis.model.model import Model, def_count
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_FUNCTIONS = {"zero_idiom": "IsZeroIdiomFunction", "dependency_breaker": "IsDepBreakingFunction"}


class Parameter(NamedTuple):
    location: str  # of the definition
    field: str | int  # a field's name, or an argument's index
    check: Check

    @property
    def value(self) -> int:
        return round(self.check.value)


class Idiom(NamedTuple):
    function: str  # the TableGen class that lists such opcodes
    opcode: str
    operands: tuple[int, ...]  # that must be one register; none where the core lacks the idiom
    check: Check


class Core(NamedTuple):
    parameters: list[Parameter]
    idioms: list[Idiom]
    old_width: int

    @property
    def issue_width(self) -> int:
        return next((each.value for each in self.parameters if each.field == "IssueWidth"), self.old_width)


def fit_facts(checks: Sequence[Check], model: Model, processor: Processor) -> Core:
    isa, parameters, idioms = load_isa(processor.arch), [], []
    for check in checks:
        seen = check.observation
        if not seen.is_fact or check.verdict != "differs":
            continue
        # Unfused uops need more slots than the core has for fused ones.
        is_unfused = check.value < (check.model or 0) and kind_of_uops(model, isa) == "executed"
        if seen.mode == "parameter" and not (is_unfused and seen.subject.endswith("_width")):
            found = [Parameter(*place, check) for place in _places(seen.subject, model, processor)]
            parameters += [each for each in found if each.value != check.model]
        elif seen.mode in _FUNCTIONS and seen.instructions:
            instruction = isa.parse_instruction(seen.instructions[0])
            values, first = instruction.operands, def_count(instruction.opcode)
            same = [at for at in range(first, len(values)) if isinstance(values[at], str)]
            same = [at for at in same if values[first:].count(values[at]) > 1]
            if len(same) > 1 or not check.value:
                operands = tuple(same[-2:]) if check.value else ()
                idioms.append(Idiom(_FUNCTIONS[seen.mode], seen.subject, operands, check))
    return Core(parameters, idioms, model.issue_width)


def _places(fact: str, model: Model, processor: Processor) -> list[tuple[str, str | int]]:
    name, location, _ = parameter_of(fact, model, processor)
    if name == "RetireControlUnit":
        # The compiler reads the model's own field, and llvm-mca the unit's.
        buffer = [(model.machine.location, "MicroOpBufferSize")] * (fact == "reorder_buffer")
        return [*buffer, (location, int(fact == "retire_width"))]
    is_file = any(each.name == name for each in model.machine.register_files)
    return [] if name == fact else [(location, 0 if is_file else name.rpartition(".")[2])]
