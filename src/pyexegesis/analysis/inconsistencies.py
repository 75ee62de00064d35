"""llvm-exegesis's test of a model: the centre of each cluster of a scheduling class, against a distance."""

from collections import defaultdict
from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.clusters import Clusters, centre
from pyexegesis.analysis.dbscan import Point
from pyexegesis.core.observation import Observation
from pyexegesis.core.ports import renamed


class ClassCluster(NamedTuple):
    """The members of one cluster that have one scheduling class."""

    number: int
    members: list[Observation]
    points: list[Point]
    matches: bool


def inconsistent_classes(
    results: Sequence[Result], found: Clusters, epsilon: float, unstable: bool = False
) -> dict[str, list[ClassCluster]]:
    """The classes with a cluster that does not match, over the stable clusters or else the unstable ones."""
    classes: dict[str, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    numbers = {
        index: number
        for number, cluster in enumerate(found.clusters)
        if cluster.unstable == unstable
        for index in cluster.members
    }
    for index in sorted(numbers):
        if name := results[index].assessment.sched_class:
            classes[name][numbers[index]].append(index)

    inconsistent = {}
    for name, clusters in classes.items():
        rows = []
        for number, indices in clusters.items():
            members = [results[index].observation for index in indices]
            error = centre([_error(results[index], found.keys) for index in indices])
            points = [found.points[index] for index in indices]
            rows.append(ClassCluster(number, members, points, hypot(*error) <= epsilon))
        if not all(row.matches for row in rows):
            inconsistent[name] = rows
    return inconsistent


def _error(result: Result, keys: Sequence[str]) -> Point:
    """How far each coordinate is from the model. What cannot refute the model counts as no distance."""
    seen, said = result.observation, result.assessment
    distances = {
        renamed(port, said.port_names): value - model
        for port, (value, model, verdict) in said.ports.items()
        if model is not None and not (seen.are_ports_sets and verdict == "inconclusive")
    }
    errors = [distances.get(key, 0.0) for key in keys]
    is_excused = seen.paths and said.verdict == "inconclusive"
    if seen.value is not None and said.model is not None and not is_excused:
        error = seen.value - said.model
        errors[-1] = min(error, 0.0) if (said.bound or seen.bound) == "upper" else error
    return tuple(errors)
