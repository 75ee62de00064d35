"""Natural loops: those with one way in. Loops that share a header are one loop."""

from collections.abc import Sequence
from typing import NamedTuple


class Loops(NamedTuple):
    depths: Sequence[int]  # by block
    headers: Sequence[int]
    irreducible: Sequence[int]  # blocks on a cycle with several ways in, which is no natural loop


def find_loops(successors: Sequence[Sequence[int]]) -> Loops:
    """Inner loops are found first and collapsed into their headers, so the time is almost linear."""
    order, last_below, predecessors = _search(successors)
    # From here on a block is known by its place in `order`, so a subtree of the search is a range.
    collapsed = list(range(len(order)))

    def outermost(node: int) -> int:
        while collapsed[node] != node:
            collapsed[node] = collapsed[collapsed[node]]
            node = collapsed[node]
        return node

    def body_behind(latch: int, header: int, known: set[int]) -> set[int] | None:
        """What reaches the latch without going through the header; None if the function's entry does."""
        body, waiting = set(), [outermost(latch)]
        while waiting:
            node = waiting.pop()
            if not header <= node <= last_below[header]:
                return None
            if node != header and node not in body and node not in known:
                body.add(node)
                waiting += map(outermost, predecessors[node])
        return body

    parent: dict[int, int] = {}
    headers, irreducible = set(), []
    for header in reversed(range(len(order))):
        members: set[int] = set()
        for latch in predecessors[header]:
            if header <= latch <= last_below[header]:
                body = body_behind(latch, header, members)
                if body is None:
                    irreducible.append(order[header])
                else:
                    headers.add(header)
                    members |= body
        for member in members:
            collapsed[member] = parent[member] = header
    depths = [0] * len(order)
    for node, block in enumerate(order):
        depths[block] = (depths[order[parent[node]]] if node in parent else 0) + (node in headers)
    return Loops(depths, [order[header] for header in sorted(headers)], irreducible)


def innermost_cycles(successors: Sequence[Sequence[int]]) -> list[list[int]]:
    """The blocks of each loop that holds no other, its header first. It may have several ways in."""
    order, last_below, predecessors = _search(successors)
    in_cycle: set[int] = set()
    cycles = []
    for header in reversed(range(len(order))):
        below = range(header, last_below[header] + 1)
        if not (waiting := [latch for latch in predecessors[header] if latch in below]):
            continue
        body = {header}
        while waiting and waiting[-1] not in in_cycle:
            if (node := waiting.pop()) not in body:
                body.add(node)
                waiting += [each for each in predecessors[node] if each in below]
        if not waiting:
            cycles.append([order[node] for node in sorted(body)])
        in_cycle |= body
    return cycles


def _search(successors: Sequence[Sequence[int]]) -> tuple[list[int], list[int], list[list[int]]]:
    """Blocks in depth-first order; and by place, the last place below each and its predecessors.

    Code that the entry cannot reach is searched afterwards, and its edges into earlier code are left out.
    """
    order: list[int] = []
    place: dict[int, int] = {}
    last_below = [0] * len(successors)
    predecessors: list[list[int]] = [[] for _ in successors]
    for root in range(len(successors)):
        if root in place:
            continue
        first = place[root] = len(order)
        order.append(root)
        path = [(first, iter(successors[root]))]
        while path:
            node, following = path[-1]
            block = next(following, None)
            if block is None:
                last_below[path.pop()[0]] = len(order) - 1
                continue
            if block not in place:
                place[block] = len(order)
                order.append(block)
                path.append((place[block], iter(successors[block])))
            if place[block] >= first:
                predecessors[place[block]].append(node)
    return order, last_below, predecessors
