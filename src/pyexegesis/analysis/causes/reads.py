"""Instructions that load, and whose lists give a ReadAfterLd to the wrong operands or to too few."""

from collections.abc import Mapping, Sequence

from pyexegesis.analysis.causes.values import Values
from pyexegesis.analysis.fitting.definitions import Line
from pyexegesis.model.definitions import Definition, parts_of


def misplaced_reads(values: Sequence[Values], places: Mapping[str, str]) -> dict[Values, Definition]:
    """`places` has the line that defines each opcode."""
    loads = [each for each in values if each.use is not None and each.lines and "load" in each.opcode.traits]
    usual: dict[Line, int] = {}
    for each in loads:
        for cycles in each.advances:
            if cycles > 0:
                usual.setdefault(each.lines[0], cycles)
    return {
        each: _definition(each, places)
        for each in loads
        if each.differs and each.write is not None and _is_misplaced(each, usual)
    }


def _is_misplaced(values: Values, usual: Mapping[Line, int]) -> bool:
    """A register is needed only when the load is done, and an address at once."""
    if values.is_address:
        return 0 < values.advance < 2 * values.excess
    own = usual.get(values.lines[0])
    if values.advance or (not own and not _is_explicit(values)):  # such as the stack pointer
        return False
    cycles = own or min(sorted(set(usual.values())), key=lambda each: abs(each + values.excess), default=0)
    return 0 < cycles < -2 * values.excess


def _is_explicit(values: Values) -> bool:
    inputs = [operand for operand in values.opcode.operands if not operand.is_def]
    return values.use is not None and values.use < len(inputs) and inputs[values.use].role is None


def _definition(values: Values, places: Mapping[str, str]) -> Definition:
    if mapped_at := parts_of(values.prediction.entry).mapped_at:
        return Definition("override", "InstRW", mapped_at)
    return Definition("instruction", "SchedRW", places.get(values.opcode.name, ""))
