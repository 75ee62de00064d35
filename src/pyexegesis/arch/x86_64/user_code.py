"""State that a pass of x86 code can use up: the count of a `rep` prefix, and the x87 stack."""

from collections.abc import Mapping, Sequence

from pyexegesis.arch import layout
from pyexegesis.arch.x86_64.assembly import absolute, code, op
from pyexegesis.arch.x86_64.effects import effects
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Instruction, Line
from pyexegesis.tables import load_isa

X87_STATUS = layout.SCRATCH.start
# The stack has eight places, and a branch may let only some passes push or pop.
X87_TRIAL_PASSES = 64
_STACK_FAULT = 1 << 6  # of the status word; it stays set


def count_for_each_pass(lines: Sequence[Line], registers: Mapping[str, int]) -> bytes:
    """Code that sets RCX, if nothing but `rep` writes it. Without that, only the first pass repeats."""
    if not registers.get("RCX"):
        return b""
    known = load_isa("x86_64").registers
    counts_down = set()
    for line in lines:
        if line.instruction:
            found = effects(line.instruction.opcode, line.prefixes)
            if any(known[name].root == "RCX" for name in found.registers(line.instruction.operands)[1]):
                counts_down.add(found.is_repeated)
    count = registers["RCX"] - (registers["RCX"] >> 63 << 64)
    return code(op("MOV64ri", "RCX", count)) if counts_down == {True} else b""


def with_x87_status_stored(snippet: Snippet) -> Snippet | None:
    """The snippet, and then a store of the status word at X87_STATUS. None if it has no x87 instruction."""
    if not any(("x87",) in each.opcode.features for each in _instructions(snippet)):
        return None
    store = Line(code(op("FNSTSWm", *absolute(X87_STATUS))), "fnstsw")
    return snippet._replace(lines=(*snippet.lines, store))


def x87_stack_fault(snippet: Snippet, status: bytes) -> str | None:
    """Such a fault is masked: the instruction gives a NaN, at a cost that has nothing to do with its own."""
    if not int.from_bytes(status, "little") & _STACK_FAULT:
        return None
    pushes = sum(each.opcode.x87_pushes for each in _instructions(snippet))
    if pushes > 0:
        cause = f"overflows, since each pass leaves {pushes} more on it; pop with `fstp %st(0)`"
    elif pushes < 0:
        cause = f"underflows, since each pass leaves {-pushes} fewer on it; push first, as with `fld1`"
    else:
        cause = "overflows or underflows; push at most 8 values, pop each, and end MMX code with `emms`"
    return f"the x87 stack {cause}"


def _instructions(snippet: Snippet) -> list[Instruction]:
    return [line.instruction for line in snippet.lines if line.instruction]
