"""Numbered ports for sets of which only the sizes and the overlaps are known.

Measured overlaps can contradict each other, so the answer is the one that breaks them least. Ports that
nothing tells apart are taken lowest first, so the same readings always give the same numbers.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

from pyexegesis.core.ports import DIGITS

Ports = frozenset[str]
# Readings that agree take a few dozen steps. Past these, the best so far must do.
_MOST_STEPS = 2000


class Relation(NamedTuple):
    """How many ports two sets share."""

    first: str
    second: str
    least: int
    most: int
    weight: int  # of each port by which it is missed


def number_ports(
    sizes: Mapping[str, int], relations: Sequence[Relation], known: Mapping[str, Ports]
) -> dict[str, Ports]:
    """The ports of the `known` sets and of the others, which are numbered in the order of `sizes`."""
    names = [name for name in sizes if name not in known]
    best, least_cost, steps = dict(known), inf, 0

    def extend(placed: dict[str, Ports], cost: int) -> None:
        nonlocal best, least_cost, steps
        if len(placed) == len(known) + len(names):
            best, least_cost = placed, cost
            return
        steps += 1
        name = names[len(placed) - len(known)]
        others = [
            (placed[other], each)
            for each in relations
            for own, other in (each[:2], each[1::-1])
            if own == name and other in placed
        ]
        taken = [placed[other] for other in sizes if other in placed]
        choices = [
            (sum([_miss(len(ports & other), each) for other, each in others]), sorted(ports), ports)
            for ports in _choices(_alike(placed), sizes[name])
            if ports not in taken
        ]
        for more, _, ports in sorted(choices):
            if cost + more >= least_cost or (steps > _MOST_STEPS and least_cost < inf):
                break
            extend({**placed, name: ports}, cost + more)

    extend(best, 0)
    return best


def _miss(shared: int, relation: Relation) -> int:
    return relation.weight * max(relation.least - shared, shared - relation.most, 0)


def _alike(placed: Mapping[str, Ports]) -> list[list[str]]:
    """The ports in groups that belong to the same sets."""
    groups: dict[tuple[bool, ...], list[str]] = {}
    for port in DIGITS:
        groups.setdefault(tuple([port in ports for ports in placed.values()]), []).append(port)
    return list(groups.values())


def _choices(groups: Sequence[Sequence[str]], size: int) -> Iterator[Ports]:
    """Each way to take so many ports, the lowest of each group."""
    if not size:
        yield frozenset()
        return
    for place, group in enumerate(groups):
        for count in range(1, min(size, len(group)) + 1):
            for rest in _choices(groups[place + 1 :], size - count):
                yield rest.union(group[:count])
