"""The dependency chain that limits a loop: the cycle of the greatest latency a pass."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.isa import Register
from pyexegesis.model.arithmetic import read_advance
from pyexegesis.model.dataflow import Step
from pyexegesis.model.types import WriteLatency


class Link(NamedTuple):
    producer: int
    consumer: int
    register: Register
    cycles: int  # from the producer's issue to the consumer's
    passes: int  # 1 when the value comes from the pass before


def longest_chain(steps: Sequence[Step]) -> list[Link]:
    """Its links in order, from its first instruction; none when no pass waits for an earlier one."""
    links = _links(steps)
    best: list[Link] = []
    while longer := _chain_above(links, len(steps), best):
        best = longer
    first = min(range(len(best)), key=lambda position: best[position].producer, default=0)
    return best[first:] + best[:first]


def cycles_per_pass(chain: Sequence[Link]) -> float:
    return sum(link.cycles for link in chain) / max(sum(link.passes for link in chain), 1)


def _links(steps: Sequence[Step]) -> list[Link]:
    """Each read with the writes that it waits for, in the order of the readers."""
    writers: dict[int, tuple[int, WriteLatency]] = {}
    links = []
    # The first round only leaves the writers that the pass before would.
    for is_recorded in (False, True):
        for consumer, step in enumerate(steps):
            for register, use_index in step.reads if is_recorded else ():
                for producer, write in sorted({writers[unit] for unit in register.units if unit in writers}):
                    cycles = write.cycles - read_advance(step.prediction.entry, use_index, write.write_id)
                    links.append(Link(producer, consumer, register, cycles, int(producer >= consumer)))
            for register, write in step.writes:
                writers |= dict.fromkeys(register.units, (consumer, write))
    return links


def _chain_above(links: Sequence[Link], count: int, best: Sequence[Link]) -> list[Link]:
    """A cycle that is slower than `best`, if any.

    With each pass charged `best`'s time, such a cycle has positive length, and in Bellman-Ford's search
    for longest paths it shows as a loop among the links last used.
    """
    cycles, passes = sum(link.cycles for link in best), max(sum(link.passes for link in best), 1)
    weighted = [
        (link.producer, link.consumer, link.cycles * passes - link.passes * cycles, link) for link in links
    ]
    lengths = [0] * count
    last_used: dict[int, Link] = {}
    changed = True
    while changed:
        changed = False
        for producer, consumer, weight, link in weighted:
            if lengths[producer] + weight > lengths[consumer]:
                lengths[consumer], last_used[consumer], changed = lengths[producer] + weight, link, True
        if loops := _loops(last_used):
            return max(loops, key=cycles_per_pass)
    return []


def _loops(incoming: dict[int, Link]) -> list[list[Link]]:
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
