"""The dependency chain that limits a loop: the cycle of the greatest latency an iteration."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.isa import Instruction
from pyexegesis.model.dataflow import Renamed, Renamer


class Dependency(NamedTuple):
    producer: int
    consumer: int
    register: str
    cycles: int  # from the producer's issue to the consumer's
    iterations: int  # how many earlier the value was written


def steady_steps(
    renamer: Renamer, instructions: Sequence[Instruction]
) -> tuple[list[Renamed], list[Dependency]]:
    """An iteration of a loop in its steady state, and all that its instructions wait for."""
    # Eliminated moves can hand a value on for several iterations before it is read.
    iteration, before = 0, renamer.state()
    steps = list(map(renamer.step, instructions))
    while (state := renamer.state()) != before:
        iteration, before = iteration + 1, state
        steps = list(map(renamer.step, instructions))
    return steps, [
        Dependency(position % len(steps), consumer, register, cycles, iteration - position // len(steps))
        for consumer, step in enumerate(steps)
        for position, cycles, register in step.waits
    ]


def longest_chain(links: Sequence[Dependency], length: int) -> list[Dependency]:
    """Its links in order, from its first instruction; none when no iteration waits for an earlier one."""
    best: list[Dependency] = []
    while longer := _chain_above(links, length, best):
        best = longer
    first = min(range(len(best)), key=lambda position: best[position].producer, default=0)
    return best[first:] + best[:first]


def cycles_per_iteration(chain: Sequence[Dependency]) -> float:
    return sum(link.cycles for link in chain) / max(sum(link.iterations for link in chain), 1)


def _chain_above(links: Sequence[Dependency], length: int, best: Sequence[Dependency]) -> list[Dependency]:
    """A cycle that is slower than `best`, if any.

    With each iteration charged `best`'s time, such a cycle has positive length, and in Bellman-Ford's search
    for longest paths it shows as a loop among the links last used.
    """
    cycles, iterations = sum(link.cycles for link in best), max(sum(link.iterations for link in best), 1)
    weighted = [
        (link.producer, link.consumer, link.cycles * iterations - link.iterations * cycles, link)
        for link in links
    ]
    lengths = [0] * length
    last_used: dict[int, Dependency] = {}
    changed = True
    while changed:
        changed = False
        for producer, consumer, weight, link in weighted:
            if lengths[producer] + weight > lengths[consumer]:
                lengths[consumer], last_used[consumer], changed = lengths[producer] + weight, link, True
        if loops := _loops(last_used):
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
