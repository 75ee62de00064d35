"""The cycles of straight-line code that runs once, on an idle processor."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pyexegesis.isa import Instruction, Register
from pyexegesis.model.arithmetic import read_advance
from pyexegesis.model.dataflow import steps_of
from pyexegesis.model.model import Model


class Block(NamedTuple):
    cycles: int  # until the last result is ready
    stall_cycles: int  # those that would go if no instruction waited for another's result
    unmodelled: int  # instructions for which LLVM's defaults stood in


def run_once(model: Model, instructions: Iterable[Instruction], registers: Mapping[str, Register]) -> Block:
    """Issue slots and units are taken in order. On an in-order core, a wait delays all that follows."""
    width, is_in_order = model.issue_width, model.machine.uop_buffer_size <= 1
    busy_until: dict[str, int] = {}
    ready: dict[int, tuple[int, int]] = {}  # by register unit: the cycle, and the write's ID
    slots = delay = end = end_without_waits = unmodelled = 0
    for prediction, reads, writes, is_modelled in steps_of(model, instructions, registers):
        turn = slots // width
        for units, cycles in prediction.demands.items():
            free, chosen = min([(busy_until.get(copy, 0), copy) for copy in _copies(model, units)])
            busy_until[chosen] = max(free, slots // width) + cycles
            turn = max(turn, free)
        start = turn + delay
        entry = prediction.entry
        for register, use_index in reads:
            for unit in register.units:
                if unit in ready:
                    cycle, write_id = ready[unit]
                    if entry.advances:
                        cycle -= read_advance(entry, use_index, write_id)
                    start = max(start, cycle)
        for register, write in writes:
            result = start + write.cycles, write.write_id
            for unit in register.units:
                ready[unit] = result
        if is_in_order:
            delay, slots = start - turn, max(slots, turn * width)
        slots += prediction.uops
        duration = max(prediction.latency, 1)
        end, end_without_waits = max(end, start + duration), max(end_without_waits, turn + duration)
        unmodelled += not is_modelled
    issued = -(-slots // width)
    end = max(end, issued + delay)
    return Block(end, end - max(end_without_waits, issued), unmodelled)


@cache
def _copies(model: Model, units: frozenset[str]) -> list[str]:
    return [f"{unit}/{copy}" for unit in units for copy in range(model.copies_of(unit))]
