"""Instructions that load, and whose lists give a ReadAfterLd to the wrong operands or to too few."""

from collections.abc import Mapping, Sequence

from pyexegesis.analysis.causes.values import Values
from pyexegesis.model.definitions import Definition, Read, Write
from pyexegesis.model.edits import NO_READ, Edit


def misplaced_reads(
    values: Sequence[Values], places: Mapping[str, str]
) -> dict[Values, tuple[Definition, Edit]]:
    """`places` has the line that defines each opcode."""
    loads = [each for each in values if each.use is not None and "load" in each.opcode.traits]
    usual: dict[Write, Read] = {}
    for each in loads:
        for read in each.parts.reads:
            if read.cycles > 0:
                usual.setdefault(each.writes[0], read)
    found = {}
    for each in loads:
        if each.differs and each.write is not None and each.use is not None:
            right = _right_read(each, usual)
            if right is not None:
                edit = Edit(reads={check.key.subject: {each.use: right} for check in each.checks})
                found[each] = _definition(each, places), edit
    return found


def _right_read(values: Values, usual: Mapping[Write, Read]) -> Read | None:
    """A register is needed only when the load is done, and an address at once."""
    if values.is_address:
        return NO_READ if 0 < values.read.cycles < 2 * values.excess else None
    if values.read.cycles:
        return None
    own = usual.get(values.writes[0])
    if not own and not _is_explicit(values):  # such as the stack pointer
        return None
    read = own or min(
        set(usual.values()), key=lambda read: (abs(read.cycles + values.excess), read), default=None
    )
    return read if read and read.cycles < -2 * values.excess else None


def _is_explicit(values: Values) -> bool:
    inputs = [operand for operand in values.opcode.operands if not operand.is_def]
    return values.use is not None and values.use < len(inputs) and inputs[values.use].role is None


def _definition(values: Values, places: Mapping[str, str]) -> Definition:
    if values.parts.mapped_at:
        return Definition("override", "InstRW", values.parts.mapped_at)
    return Definition("instruction", "SchedRW", places.get(values.opcode.name, ""))
