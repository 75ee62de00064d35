"""The registers that an instruction reads and writes, named or not."""

import re

from pyexegesis.isa import Instruction

_REPEATS = frozenset({"rep", "repne"})
# With all its sources in one register, the result does not depend on that register's value.
_IDIOM = re.compile(
    r"(XOR|SUB|SBB)\d+rr|(MMX_|V)?(PXOR|XORP|PSUB|PCMP(EQ|GT)|PANDN|ANDNP)[A-Z\d]*rr$|KXN?OR|EORv\d+i8"
)


def read_and_written(instruction: Instruction, prefixes: tuple[str, ...] = ()) -> tuple[list[str], list[str]]:
    """Its operands come first in each list."""
    opcode = instruction.opcode
    reads, writes = [], []
    for operand, value in zip(opcode.operands, instruction.operands, strict=False):
        if isinstance(value, str):
            if operand.is_def or operand.overwritten:
                writes.append(value)
            if not operand.is_def or operand.merges:
                reads.append(value)
    if opcode.name.startswith(
        ("NOOP", "VZEROUPPER")
    ):  # VZEROUPPER keeps the low halves, which are the values
        return [], []
    if len(reads) > 1 and len(set(reads)) == 1 and _IDIOM.match(opcode.name):
        reads = []
    count = ["RCX"] if prefixes and is_repeated(instruction, prefixes) else []
    reads += [*opcode.implicit_reads, *opcode.hidden_reads, *count]
    writes += [*opcode.implicit_writes, *opcode.hidden_writes, *count]
    return reads, writes


def is_repeated(instruction: Instruction, prefixes: tuple[str, ...]) -> bool:
    """Whether it is an x86 string instruction that runs RCX times. Others, such as `rep ret`, run once."""
    return not _REPEATS.isdisjoint(prefixes) and "DF" in instruction.opcode.implicit_reads
