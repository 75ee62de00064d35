"""The code that shows what instructions cost together, or with particular operands."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch.core_probes import Fragment
from pyexegesis.isa import Instruction

STORE_STEPS = (8, 16, 32, 64)  # bytes, from the next word to the next cache line


class Shape(NamedTuple):
    """Operands that may cost more than an opcode's plain ones."""

    chain: Fragment  # through those operands
    plain: Fragment  # the same chain without them
    copies: Sequence[Instruction] = ()  # that wait for nothing; none for a load
    by_index: tuple[Fragment, Fragment] | None = (
        None  # the same two through the index, if those go by the base
    )


class StackProbes(NamedTuple):
    update: Fragment  # a pop, and arithmetic of one cycle that sets the stack pointer back
    uses: Mapping[str, Fragment]  # two pops and that arithmetic, with each other use between the pops


class PipelineProbes(NamedTuple):
    """Unless a chain is said to pass through it, nothing here waits for anything."""

    registers: Mapping[str, int]  # for all the single instructions
    start: Instruction  # integer arithmetic of one cycle
    link: Instruction  # the same on the result of `start`, or of itself
    other: Instruction  # the same on a register that none of these writes
    chains: Sequence[Instruction]  # the same, each on a register of its own; more than any core has ports
    # By scheduler: an instruction, and a link that waits for it or for itself. Memory holds its own address.
    waiting: Mapping[str, Fragment]
    multiply: Instruction
    load: Instruction
    store: Instruction
    next_stores: Mapping[int, Instruction]  # each of STORE_STEPS past `store`, which starts a cache line
    reload: Instruction  # of what `store` wrote
    vector_load: Instruction
    vector_store: Instruction
    three_inputs: str  # the opcode of one vector uop that reads three registers
    split_load: Instruction  # across two cache lines
    split_store: Instruction
    vector_move: Instruction  # which a renamer may carry out
    by_length: Mapping[int, Instruction]  # that need no port, by their bytes; none if all are of one length
    shapes: Mapping[str, Shape]
    rebased: Fragment  # a store and a load of what `MemoryTrips.slow` works on, through different registers
    update: Fragment | None  # one instruction adds to memory, at an address that no renamer follows
    blocked: Fragment  # a store and a wider load, which make no chain
    locked: tuple[bytes, Instruction] | None  # a prefix, and the update of memory that it makes atomic
    stack: StackProbes | None = None
