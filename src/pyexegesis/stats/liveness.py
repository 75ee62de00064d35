"""Which registers hold a value that will be read, and the live ranges of those values."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyexegesis.arch.abi import GPRS, MASKS, VECTORS, Abi, each_register
from pyexegesis.code.binary.flow import Graph
from pyexegesis.code.binary.functions import FunctionCode

_ALLOCATED = GPRS | VECTORS | MASKS
# Where a live range starts (an instruction, or ~block for one that flows in), and its register.
_Range = tuple[int, int]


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
        if action.flow == "call":
            writes[index] &= needed[index]
        after.append(needed[index] & defined | writes[index])
    return Liveness(before, after, writes, written)


def _reads(code: FunctionCode, graph: Graph, abi: Abi, writes: Sequence[int]) -> list[int]:
    """Abi code does not say what a call takes or a function returns: it is what nothing else has read."""
    may_read = [action.may_read for action in code.actions]
    for index in graph.tail_calls:
        may_read[index] = abi.set_on_entry
    fresh = [0 if each.flow == "call" else bits for each, bits in zip(code.actions, writes, strict=True)]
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


def live_range_values(graph: Graph, liveness: Liveness, blocks: Iterable[int]) -> dict[str, float]:
    """Counts of the interference graph. A live range joins writes with the reads that they reach."""
    numbers = {number for number in blocks if graph.blocks[number]}
    merged: dict[_Range, _Range] = {}

    def find(start: _Range) -> _Range:
        while (parent := merged.setdefault(start, start)) != start:
            merged[start] = merged[parent]
            start = merged[parent]
        return start

    crossing, pairs = [], []
    for number in numbers:
        block = graph.blocks[number]
        held = {
            bit: find((~number, bit)) for bit in each_register(liveness.before[block[0]] & (GPRS | VECTORS))
        }
        if number == 0:
            pairs += [(a, b) for a in held.values() for b in held.values() if a < b and _file(a[1]) & b[1]]
        for index in block:
            for bit in each_register(liveness.writes[index] & (GPRS | VECTORS)):
                # An update in place, as in `add`, goes on with the same range.
                if not (liveness.before[index] & bit and bit in held):
                    held[bit] = find((index, bit))
                others = liveness.after[index] & _file(bit) & ~bit
                pairs += [(held[bit], other) for register, other in held.items() if register & others]
        for successor in _real_successors(graph, number):
            live = liveness.before[graph.blocks[successor][0]] if successor in numbers else 0
            for bit in held.keys() & each_register(live):
                merged[find((~successor, bit))] = find(held[bit])
                crossing.append(held[bit])
    roots = {start: find(start) for start in list(merged)}
    edges = {
        (a, b) if a < b else (b, a) for a, b in {(roots[first], roots[second]) for first, second in pairs}
    }
    neighbors = Counter(end for edge in edges for end in edge)
    count = len(set(roots.values()))
    return {
        "live_ranges": count,
        "global_live_ranges": len({roots[start] for start in crossing}),
        "interference_edges": len(edges),
        "max_neighbors": max(neighbors.values(), default=0),
        "average_neighbors": round(2 * len(edges) / count, 2) if count else 0.0,
    }


def _file(register: int) -> int:
    return GPRS if register & GPRS else VECTORS


def _real_successors(graph: Graph, number: int) -> list[int]:
    following = graph.successors[number]
    return [real for each in following for real in ([each] if graph.blocks[each] else graph.successors[each])]
