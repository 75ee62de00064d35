"""Resources and their groups: which of them a class asks for, and the ideal spread over the units."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations

from pyexegesis.core.ports import DIGITS, ports_of
from pyexegesis.model.types import Machine, Problem, Resource, SchedClass

Demands = Mapping[frozenset[str], float]
"""Cycles that any one of a set of units can take. They are whole, or quarters, so that sums are exact."""


def units_of(resource: Resource) -> frozenset[str]:
    return frozenset(resource.members or (resource.name,))


def declared_cycles(entry: SchedClass, resources: Mapping[str, Resource]) -> dict[str, int]:
    """The cycles on each resource, less those that a group has only because its members are used.

    TableGen adds every use of a unit or group to all the groups that contain it. It also adds it to a
    super-resource, which really is held, so that stays; but it does not pass those cycles on to groups.
    """
    used = [(resources[use.resource], use) for use in entry.uses]
    # Groups with the same members imply each other. The first takes the cycles, unless the source says.
    ordered = sorted(used, key=lambda pair: (len(pair[0].members), pair[0].name not in entry.declared))
    passed_on: list[tuple[frozenset[str], int, int]] = []
    cycles = {}
    for resource, use in ordered:
        units = units_of(resource)
        inside = [(own, acquire) for part, own, acquire in passed_on if resource.members and part <= units]
        own = use.release - sum(own for own, _ in inside)
        inherited = sum(sub.release for other, sub in used if other.super_resource == resource.name)
        if own > 0:
            # Merged entries keep only the first one's acquire cycle.
            is_ours = all(acquire != use.acquire for _, acquire in inside)
            cycles[resource.name] = own - use.acquire * is_ours
            passed_on.append((units, own - inherited, use.acquire))
    return {use.resource: cycles[use.resource] for use in entry.uses if cycles.get(use.resource, 0) > 0}


def spread(demands: Demands, capacity: Mapping[str, int]) -> dict[str, float]:
    """The cycles on each unit when the busiest is as idle as it can be, then the next, and so on.

    `capacity` is the number of copies of each unit. Units that cannot take an even share of the cycles
    and units that must take more are two independent problems, and a minimum cut separates them.
    """
    pressure: dict[str, float] = {}
    problems = [[(units, cycles) for units, cycles in demands.items() if cycles and units]]
    while problems:
        problem = problems.pop()
        units = sorted({unit for choices, _ in problem for unit in choices})
        total, width = sum(cycles for _, cycles in problem), sum(capacity[unit] for unit in units)
        crowded = len(problem) > 1 and _crowded_units(
            [(choices, cycles * width) for choices, cycles in problem],
            {unit: total * capacity[unit] for unit in units},
        )
        if crowded:
            problems.append([(choices, cycles) for choices, cycles in problem if choices <= crowded])
            problems.append([(choices - crowded, cycles) for choices, cycles in problem if choices - crowded])
        else:
            pressure |= {unit: total * capacity[unit] / width for unit in units}
    return dict(sorted(pressure.items()))


def least_cycles(usage: Mapping[str, float]) -> float:
    """That uops need on their sets of numbered ports, as in {"p015": 2, "p5": 1}."""
    return _least_cycles(tuple(usage.items()))


@lru_cache(maxsize=1024)
def _least_cycles(usage: tuple[tuple[str, float], ...]) -> float:
    demands = {ports_of(name): round(uops) for name, uops in usage}
    return max(spread(demands, dict.fromkeys(DIGITS, 1)).values(), default=0.0)


def ideal_and_even(
    one: frozenset[str], ours: float, other: frozenset[str], theirs: float
) -> tuple[float, float]:
    """The cycles for uops on two sets that overlap: at best, and if a set's ports get equal shares."""
    first, second = ours / len(one), theirs / len(other)
    return max(first, second, (ours + theirs) / len(one | other)), first + second


def _crowded_units(demands: Sequence[tuple[frozenset[str], float]], room: dict[str, float]) -> frozenset[str]:
    """The full side of a minimum cut between the demands and the units' `room`; empty if all fits."""
    placed: dict[str, dict[int, float]] = {unit: {} for unit in room}
    crowded: set[str] = set()
    for number, (choices, left) in enumerate(demands):
        while left:
            # A unit is reached by moving one demand's cycles to it, off a full unit.
            moves: dict[str, tuple[int, str | None]] = dict.fromkeys(choices, (number, None))
            queue = list(moves)
            for unit in queue:
                if room[unit]:
                    break
                for other in filter(placed[unit].get, placed[unit]):
                    fresh = demands[other][0] - moves.keys()
                    moves |= dict.fromkeys(fresh, (other, unit))
                    queue += fresh
            else:
                crowded.update(queue)
                break
            path = [(unit, *moves[unit])]
            while (source := path[-1][2]) is not None:
                path.append((source, *moves[source]))
            amount = min(left, room[unit], *(placed[source][other] for _, other, source in path if source))
            for target, other, source in path:
                placed[target][other] = placed[target].get(other, 0) + amount
                if source:
                    placed[source][other] -= amount
            room[unit] -= amount
            left -= amount
    return frozenset(crowded)


def overlapping_groups(machine: Machine) -> list[Problem]:
    """Groups that share a unit compete, and only a group that holds both can count that."""
    groups = [(resource, frozenset(resource.members)) for resource in machine.resources if resource.members]
    problems = []
    for (first, ours), (second, theirs) in combinations(groups, 2):
        if ours & theirs and not any(ours | theirs <= members for _, members in groups):
            message = (
                f"{first.name} and {second.name} share {', '.join(sorted(ours & theirs))}, but no group holds"
                f" both; add a ProcResGroup of {', '.join(sorted(ours | theirs))}"
            )
            problems.append(Problem("overlapping-groups", machine.name, first.name, message, first.location))
    return problems
