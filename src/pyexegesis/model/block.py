"""The cycles of straight-line code that runs once, on an idle processor."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from pyexegesis.isa import Instruction
from pyexegesis.model.dataflow import Renamer
from pyexegesis.model.model import Model
from pyexegesis.tables import InstructionSet


class Block(NamedTuple):
    cycles: int  # until the last result is ready
    stall_cycles: int  # those that would go if no instruction waited for another's result
    unmodelled: int  # instructions for which LLVM's defaults stood in


def run_once(model: Model, instructions: Iterable[Instruction], isa: InstructionSet) -> Block:
    """Issue slots and units are taken in order. On an in-order core, a wait delays all that follows."""
    return _run_once(model, tuple(instructions), isa)


@lru_cache(maxsize=8192)  # compilers repeat their short blocks
def _run_once(model: Model, instructions: tuple[Instruction, ...], isa: InstructionSet) -> Block:
    width, is_in_order = model.issue_width, model.machine.uop_buffer_size <= 1
    busy_until: dict[str, int] = defaultdict(int)
    free_at = busy_until.__getitem__
    starts: list[int] = []  # of each part
    slots = delay = end = end_without_waits = unmodelled = 0
    for operation, waits, _ in map(Renamer(model, isa).step, instructions):
        turn = issue = slots // width
        for units, cycles in operation.demands.items():
            chosen = min(_copies(model, units), key=free_at)
            if (free := busy_until[chosen]) > turn:
                turn = free
            busy_until[chosen] = (free if free > issue else issue) + round(cycles)
        first = len(starts)
        starts += [turn + delay] * len(operation.parts)
        for producer, consumer, wait, _, _ in waits:
            if (ready := starts[producer] + round(wait)) > starts[consumer]:
                starts[consumer] = ready
        for at, part in enumerate(operation.parts, first):
            duration = max(round(part.cycles), 1)
            if starts[at] + duration > end:
                end = starts[at] + duration
            if turn + duration > end_without_waits:
                end_without_waits = turn + duration
        if is_in_order:
            delay, slots = max(starts[first:]) - turn, max(slots, turn * width)
        slots += round(operation.uops)
        unmodelled += not operation.is_modelled
    issued = -(-slots // width)
    end = max(end, issued + delay)
    return Block(end, end - max(end_without_waits, issued), unmodelled)


@cache
def _copies(model: Model, units: frozenset[str]) -> list[str]:
    return sorted(f"{unit}/{copy}" for unit in units for copy in range(model.copies_of(unit)))
