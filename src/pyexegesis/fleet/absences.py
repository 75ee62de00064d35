"""With no `--cpu`, which types of CPU a run should have had."""

from collections.abc import Collection, Iterable, Mapping

from pyexegesis.validate.history.runs import Run

ORIGIN = "origin"  # in a machine's metadata: the ssh host, kind of Slurm job or scheduler that brought it
Types = Mapping[str, set[str]]
"""Names of CPUs, by origin."""


def type_of(target: str) -> str:
    return target.partition(":")[0]


def remembered_types(runs: Iterable[Run]) -> Types:
    """Each machine counts as what it was last, since hardware is replaced."""
    latest = {
        (each.metadata.get(ORIGIN, each.name), each.name): type_of(each.metadata.get("host_id", each.cpu))
        for run in runs
        for each in run.machines
    }
    types: dict[str, set[str]] = {}
    for (origin, _), cpu in latest.items():
        types.setdefault(origin, set()).add(cpu)
    return types


def absences(expected: Types, validated: Collection[str]) -> list[str]:
    """An origin with no types has never brought a worker, so it may be the only one of its type."""
    missing: dict[str, list[str]] = {}
    for origin, types in sorted(expected.items()):
        for cpu in sorted(types.difference(validated)) if types else ["an unknown type of CPU"]:
            missing.setdefault(cpu, []).append(origin)
    return [
        f"{cpu} was not validated, for want of a usable worker from {', '.join(origins)}; "
        "--cpu names the types that a run needs"
        for cpu, origins in missing.items()
    ]
