"""Which registers hold a value that will be read."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.arch.abi import GPRS, MASKS, VECTORS, Abi, Flow
from pyexegesis.code.binary.flow import Graph
from pyexegesis.code.binary.functions import FunctionCode

_ALLOCATED = GPRS | VECTORS | MASKS


class Liveness(NamedTuple):
    """By instruction. The stack pointer is never live, nor a register that only holds the caller's value."""

    before: Sequence[int]
    after: Sequence[int]  # with what it writes, since even an unread result takes a register
    writes: Sequence[int]
    written_before: Sequence[int]  # by the function itself, on some path


def find_liveness(code: FunctionCode, graph: Graph, abi: Abi) -> Liveness:
    tracked = _ALLOCATED & ~abi.stack_pointer
    writes = [action.writes & tracked for action in code.actions]
    reads = _reads(code, graph, abi, writes)
    nothing = [0] * len(writes)
    # A function that jumps to its own start has first given the caller's registers back.
    is_declared = code.spans[0].is_declared
    onward = [[block for block in following if block or not is_declared] for following in graph.successors]
    written = solve(graph.blocks, graph.predecessors, onward, writes, nothing)
    backwards = [block[::-1] for block in graph.blocks]
    needed = solve(backwards, graph.successors, graph.predecessors, reads, writes)
    given = abi.set_on_entry if is_declared else tracked
    before, after = [], []
    for index, action in enumerate(code.actions):
        defined = (written[index] | given) & tracked
        before.append((needed[index] & ~writes[index] | reads[index]) & defined)
        if action.flow is Flow.CALL:
            writes[index] &= needed[index]
        after.append(needed[index] & defined | writes[index])
    return Liveness(before, after, writes, written)


def _reads(code: FunctionCode, graph: Graph, abi: Abi, writes: Sequence[int]) -> list[int]:
    """Abi code does not say what a call takes or a function returns: it is what nothing else has read."""
    may_read = [action.may_read for action in code.actions]
    for index in graph.tail_calls:
        may_read[index] = abi.set_on_entry
    fresh = [0 if each.flow is Flow.CALL else bits for each, bits in zip(code.actions, writes, strict=True)]
    used = [(each.reads | bits) & ~new for each, bits, new in zip(code.actions, may_read, fresh, strict=True)]
    spent = solve(graph.blocks, graph.predecessors, graph.successors, used, fresh, at_entry=_ALLOCATED)
    reads = [action.reads for action in code.actions]
    for index, candidates in enumerate(may_read):
        if unread := candidates & ~spent[index]:
            reads[index] |= unread
            if candidates == abi.set_on_entry:
                # Arguments fill their registers in order, so those before an unread one are arguments too.
                for registers in abi.arguments:
                    count = max(
                        (n + 1 for n, register in enumerate(registers) if register & unread), default=0
                    )
                    reads[index] |= sum(registers[:count])
    return reads


def solve(
    blocks: Sequence[range],
    sources: Sequence[Sequence[int]],
    sinks: Sequence[Sequence[int]],
    adds: Sequence[int],
    removes: Sequence[int],
    at_entry: int = 0,
) -> list[int]:
    """The registers that reach each instruction on some path. Each removes some, and then adds some."""
    summaries = []
    for block in blocks:
        added = removed = 0
        for index in block:
            added = added & ~removes[index] | adds[index]
            removed |= removes[index]
        summaries.append((added, removed))
    entering = [0 if each and number else at_entry for number, each in enumerate(sources)]
    waiting = deque(range(len(blocks))[:: blocks[0].step])
    is_waiting = [True] * len(blocks)
    while waiting:
        number = waiting.popleft()
        is_waiting[number] = False
        added, removed = summaries[number]
        leaving = entering[number] & ~removed | added
        for sink in sinks[number]:
            if leaving & ~entering[sink]:
                entering[sink] |= leaving
                if not is_waiting[sink]:
                    is_waiting[sink] = True
                    waiting.append(sink)
    reaching = [0] * len(adds)
    for block, state in zip(blocks, entering, strict=True):
        for index in block:
            reaching[index] = state
            state = state & ~removes[index] | adds[index]
    return reaching
