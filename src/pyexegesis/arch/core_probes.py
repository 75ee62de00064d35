"""The code with which `machine` examines a core. What each piece shows is found by measuring."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pyexegesis.isa import Instruction, Opcode
from pyexegesis.tables import InstructionSet

# A full-period generator modulo 2**64: Knuth's multiplier for MMIX, and any odd increment.
RANDOM_MULTIPLIER, RANDOM_INCREMENT = 6364136223846793005, 1442695040888963407
RANDOM_BITS = 32  # its upper half; the lower bits repeat soon


class Fragment(NamedTuple):
    """One iteration of a loop."""

    instructions: Sequence[Instruction]
    registers: Mapping[str, int] = {}
    memory: bytes = b""  # what it finds at layout.DATA


class RegisterKind(NamedTuple):
    writer: str  # an opcode that takes one register of the file and none of any other, not even for flags
    named: tuple[str, ...]  # the architectural registers that a snippet can set
    reserved: int = 0  # and how many more there are


class Trial(NamedTuple):
    """An instruction that the renamer may finish, or may free from its inputs."""

    subject: Instruction
    # The subject in a chain of `slow`, closed so that it runs at their latency unless the renamer cuts it.
    # Both are empty for a subject that has no input.
    loop: Sequence[Instruction] = ()
    slow: Sequence[Instruction] = ()
    executed: str = ""  # with no input: an opcode that runs on all the ports that the subject could use


class Pair(NamedTuple):
    """Two instructions that may fuse. A branch in it is never taken."""

    code: Fragment
    # LLVM's tuning features that decide whether it fuses them. The first that a CPU has is the one to ask.
    features: Mapping[str, bool]


class MemoryTrips(NamedTuple):
    """Chains through memory, in which a general register stays zero."""

    load: Fragment  # of its own address
    slow: Instruction  # on the register that the trips carry
    reload: Fragment  # a store, and a load through the same address operands
    disguised: Sequence[Fragment]  # the load has another base, or takes only part of what was stored
    blocked: Fragment  # the load is wider than the store, so it must wait for the cache
    vector: Fragment


class RandomBranches(NamedTuple):
    """RANDOM_BITS branches on random bits. The generator's state is in memory, so no sequence comes twice."""

    code: Fragment
    kept: str  # a register with the bits that stay random
    forced: str  # one with those that are set, which make their branches taken


class CoreProbes(NamedTuple):
    integer_chain: tuple[Instruction, Instruction]  # a start that waits for nothing, and a link to repeat
    registers: Mapping[str, RegisterKind]  # by parameter
    # Opcodes for the loads, stores and branches a cycle.
    load: str
    store: str
    vector_load: str
    vector_store: str
    taken_branch: str
    branch: str
    trips: MemoryTrips
    random_branches: RandomBranches
    # Where a stack engine may move the stack pointer: many pops, and one; each then sets the pointer back.
    pops: tuple[Fragment, Fragment] | None
    zero_idioms: Sequence[Trial]  # their result is zero, whatever the input
    dependency_breakers: Sequence[Trial]  # their result does not depend on the input either
    moves: Sequence[Trial]
    pairs: Mapping[str, Pair]
    domains: Mapping[str, Instruction]  # each works on one and the same vector register, and keeps it zero
    domain_registers: tuple[str, ...]
    # Of a core that runs two threads. It only tells a buffer that a sibling has halved.
    documented_buffer: int | None = None


def matching(isa: InstructionSet, pattern: str) -> Iterator[Opcode]:
    opcodes = map(isa.opcode, filter(re.compile(pattern, re.VERBOSE).fullmatch, isa.opcode_names))
    return (opcode for opcode in opcodes if "pseudo" not in opcode.traits)


def on_registers(isa: InstructionSet, opcode: Opcode, roots: Sequence[str], *rest: int) -> Instruction:
    """Each register operand is the lowest part of its root that fits it, and the `rest` are immediates."""
    names = [
        next(name for name in isa.register_classes[each.register_class] if isa.registers[name].root == root)
        for each, root in zip(opcode.operands, roots, strict=False)
        if each.register_class
    ]
    return Instruction(opcode, (*names, *rest))
