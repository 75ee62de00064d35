"""Faults that show in a model's tables, without its TableGen source."""

from itertools import combinations

from pyexegesis.model.types import Machine, Problem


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
