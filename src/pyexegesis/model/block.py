"""The cycles of straight-line code that runs once, on an idle processor."""

from collections.abc import Iterable
from functools import cache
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
    width, is_in_order = model.issue_width, model.machine.uop_buffer_size <= 1
    busy_until: dict[str, int] = {}
    starts: list[int] = []  # of each part
    slots = delay = end = end_without_waits = unmodelled = 0
    for operation, waits, _ in map(Renamer(model, isa).step, instructions):
        turn = slots // width
        for units, cycles in operation.demands.items():
            free, chosen = min([(busy_until.get(copy, 0), copy) for copy in _copies(model, units)])
            busy_until[chosen] = max(free, slots // width) + round(cycles)
            turn = max(turn, free)
        first = len(starts)
        starts += [turn + delay] * len(operation.parts)
        for producer, consumer, wait, _, _ in waits:
            starts[consumer] = max(starts[consumer], starts[producer] + round(wait))
        for part, start in zip(operation.parts, starts[first:], strict=True):
            duration = max(round(part.cycles), 1)
            end, end_without_waits = max(end, start + duration), max(end_without_waits, turn + duration)
        if is_in_order:
            delay, slots = max(starts[first:]) - turn, max(slots, turn * width)
        slots += round(operation.uops)
        unmodelled += not operation.is_modelled
    issued = -(-slots // width)
    end = max(end, issued + delay)
    return Block(end, end - max(end_without_waits, issued), unmodelled)


@cache
def _copies(model: Model, units: frozenset[str]) -> list[str]:
    return [f"{unit}/{copy}" for unit in units for copy in range(model.copies_of(unit))]
