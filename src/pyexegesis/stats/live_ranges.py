"""The interference graph of the code as allocated.

A live range joins every write of a register with the reads that it can reach, as a variable does.
"""

from collections import Counter
from collections.abc import Iterable

from pyexegesis.arch.abi import GPRS, VECTORS, each_register
from pyexegesis.code.binary.flow import Graph
from pyexegesis.stats.liveness import Liveness

_Range = tuple[
    int, int
]  # where it starts (an instruction, or ~block for one that flows in), and its register


def live_range_values(graph: Graph, liveness: Liveness, blocks: Iterable[int]) -> dict[str, float]:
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
