"""The dependency chain that limits a loop: the cycle of the greatest latency an iteration."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.model.dataflow import Renamer
from pyexegesis.model.operations import Operation

_ROUNDING = 1e-9  # a measured latency need not be whole


class Dependency(NamedTuple):
    """Between two parts of instructions, which are numbered through an iteration."""

    producer: int
    consumer: int
    through: str  # a register, a group of flags or memory
    cycles: float  # from the producer's start to the consumer's
    iterations: int  # how many earlier the value was written
    latency: float  # of the producer's result


def steady_steps(
    renamer: Renamer, operations: Sequence[Operation]
) -> tuple[list[Operation], list[Dependency]]:
    """An iteration of a loop in its steady state, and all that its parts wait for."""
    if any(each.eliminated_by for each in operations):
        # Eliminated moves can hand a value on for several iterations before it is read.
        before = None
        while (state := renamer.state()) != before:
            before, first = state, renamer.parts
            steps = list(map(renamer.rename, operations))
    else:
        renamer.skip(operations)
        first = renamer.parts
        steps = list(map(renamer.rename, operations))
    count = renamer.parts - first
    return [step.operation for step in steps], [
        Dependency(
            producer % count, consumer - first, through, cycles, -((producer - first) // count), latency
        )
        for step in steps
        for producer, consumer, cycles, through, latency in step.waits
    ]


def longest_chain(links: Sequence[Dependency]) -> list[Dependency]:
    """Its links in order, from its first instruction; none when no iteration waits for an earlier one."""
    links = _on_cycles(links)
    best = max([[link] for link in links if link[0] == link[1]], key=cycles_per_iteration, default=[])
    links = [link for link in links if link[0] != link[1]]
    while links and (longer := _chain_above(links, best)):
        best = longer
    first = min(range(len(best)), key=lambda position: best[position].producer, default=0)
    return best[first:] + best[:first] if cycles_per_iteration(best) else []


def cycles_per_iteration(chain: Sequence[Dependency]) -> float:
    return sum([link.cycles for link in chain]) / max(sum([link.iterations for link in chain]), 1)


def _on_cycles(links: Sequence[Dependency]) -> Sequence[Dependency]:
    """Without most of those that are on no cycle. They must come in the order of their consumers."""
    reached = {link[1] for link in links if link[4]}
    for link in links:
        if link[0] in reached:
            reached.add(link[1])
    links = [link for link in links if link[0] in reached]
    reached = {link[0] for link in links if link[4]}
    for link in reversed(links):
        if link[1] in reached:
            reached.add(link[0])
    return [link for link in links if link[1] in reached]


def _chain_above(links: Sequence[Dependency], best: Sequence[Dependency]) -> list[Dependency]:
    """A cycle that is slower than `best`, if any.

    With each iteration charged `best`'s time, such a cycle has positive length, and in Bellman-Ford's search
    for longest paths it shows as a loop among the links last used.
    """
    charge = cycles_per_iteration(best) + _ROUNDING
    weighted = [
        (link.producer, link.consumer, link.cycles - link.iterations * charge, link) for link in links
    ]
    lengths = [0.0] * (max([max(link[:2]) for link in links]) + 1)
    last_used: dict[int, Dependency] = {}
    changed = True
    while changed:
        changed = False
        for producer, consumer, weight, link in weighted:
            if lengths[producer] + weight > lengths[consumer]:
                lengths[consumer], last_used[consumer], changed = lengths[producer] + weight, link, True
        if changed and (loops := _loops(last_used)):
            return max(loops, key=cycles_per_iteration)
    return []


def _loops(incoming: dict[int, Dependency]) -> list[list[Dependency]]:
    loops = []
    reached_from: dict[int, int] = {}
    for start in incoming:
        node, walk = start, []
        while node in incoming and node not in reached_from:
            reached_from[node] = start
            walk.append(incoming[node])
            node = walk[-1].producer
        if walk and reached_from.get(node) == start:
            entry = [link.consumer for link in walk].index(node)
            loops.append(walk[entry:][::-1])
    return loops
