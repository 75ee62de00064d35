"""The registers of a loop's instructions."""

from functools import cache

from pyexegesis.arch import load_arch
from pyexegesis.arch.loops import LoopRules
from pyexegesis.codec import load_codec
from pyexegesis.isa import ArchName, Line
from pyexegesis.tables import load_isa


@cache
def loop_rules(arch: ArchName) -> LoopRules:
    return load_arch(arch).loops(load_codec(arch).encode_all)


def registers_of(line: Line, arch: ArchName) -> tuple[list[str], list[str]]:
    """Those that it reads and those that it writes, with the members of a tuple in its place."""
    if line.instruction is None:
        return [], []
    known, rules = load_isa(arch).registers, load_arch(arch)
    reads, writes = (
        [
            part
            for name in names
            for part in known[name].parts or (name,)
            if part not in rules.constant_registers
        ]
        for names in rules.effects(line.instruction.opcode, line.prefixes).registers(
            line.instruction.operands
        )
    )
    return reads, writes


def roots_of(line: Line, arch: ArchName) -> tuple[list[str], list[str]]:
    known = load_isa(arch).registers
    reads, writes = ([known[name].root for name in names] for names in registers_of(line, arch))
    return reads, writes
