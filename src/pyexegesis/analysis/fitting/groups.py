"""Opcodes of one class that were measured alike, and what a class's values cost them."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.cycles import CycleFitter
from pyexegesis.analysis.fitting.definitions import Operands, Totals
from pyexegesis.analysis.fitting.paths import paths_cost
from pyexegesis.analysis.fitting.wanted import Case, Wanted
from pyexegesis.analysis.ranking import per_million
from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.isa import Opcode
from pyexegesis.model.model import Model, Prediction
from pyexegesis.model.types import SchedClass
from pyexegesis.tables import InstructionSet

Measured = Mapping[tuple[str, int], tuple[SchedClass, Sequence[Check]]]
"""By opcode and by the id of the class that its operands chose."""
# Nine opcodes in ten are in no counted binary. One that is gets its override before several of those.
_SEEN = 4


@dataclass(eq=False)
class Group:
    operands: Operands
    wanted: Wanted
    is_movable: bool  # an InstRW may be added, changed or dropped for it
    default: Operands | None  # what it would have without its InstRW
    case: Case | None = None
    opcodes: list[str] = field(default_factory=list)  # the most frequent first
    weight: float = 0.0
    vote: float = 0.0  # its weight in fitting a class

    def cost(self, totals: Totals, cycles: CycleFitter) -> float:
        """For one opcode, in findings."""
        paths, work = self.wanted.paths, self.wanted.work
        return paths_cost(paths, totals.latencies, totals.advances) + cycles.cost(
            work, totals.uops, totals.cycles
        )


def measured_classes(checks: Iterable[Check], model: Model, isa: InstructionSet) -> Measured:
    found: dict[tuple[str, int], tuple[SchedClass, list[Check]]] = {}
    for check in checks:
        seen = check.observation
        if seen.opcode is None or seen.is_fact or (rule := model.rule(seen.opcode)) is None:
            continue
        if check.path and _is_moved_at_decoding(isa.opcode(seen.opcode), check.path.destination, isa):
            continue
        entry = rule.tree
        if not isinstance(entry, SchedClass):
            text = (check.path and check.path.instruction) or "".join(seen.instructions[:1])
            example = (
                isa.parse_instruction(text) if text else example_instruction(isa.opcode(seen.opcode), isa)
            )
            if not isinstance(prediction := model.predict(example), Prediction):
                continue
            entry = prediction.entry
        found.setdefault((seen.opcode, id(entry)), (entry, []))[1].append(check)
    return found


def _is_moved_at_decoding(opcode: Opcode, register: str, isa: InstructionSet) -> bool:
    """As the stack pointer is by a push. LLVM's tools make no chain through it, whatever a model says."""
    if register not in opcode.implicit_writes:
        return False
    return any(
        each.is_at_decoding and each.at == register for each in load_arch(isa.arch).effects(opcode).writes
    )


def grouped(
    measured: Measured,
    isa: InstructionSet,
    dependents: Counter[str],
    group_of: Callable[[str, SchedClass, Sequence[Check]], Group],
) -> list[Group]:
    """An opcode weighs more by the root of its frequency, and by the paths that are measured from it."""
    frequency = per_million(isa.arch)
    groups: dict[object, Group] = {}
    for (opcode, _), (entry, checks) in sorted(
        measured.items(), key=lambda item: (-frequency.get(item[0][0], 0), len(item[0][0]), item[0][0])
    ):
        new = group_of(opcode, entry, checks)
        group = groups.setdefault((new.operands, new.wanted, new.is_movable, new.default, new.case), new)
        group.opcodes.append(opcode)
        root = math.sqrt(frequency.get(opcode, 0))
        group.weight += 1 + _SEEN * root + dependents[opcode]
        # That paths are measured from it earns it an override, and no say over the rest of its class.
        group.vote += 1 + root + dependents[opcode] * (not group.is_movable)
    return list(groups.values())
