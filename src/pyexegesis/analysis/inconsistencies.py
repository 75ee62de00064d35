"""llvm-exegesis's test of a model: the centre of each cluster of a scheduling class, against a distance."""

from collections import defaultdict
from collections.abc import Sequence
from math import hypot
from typing import NamedTuple

from pyexegesis.analysis.clusters import Clusters, centre
from pyexegesis.analysis.dbscan import Point
from pyexegesis.core.measurement import Measurement


class ClassCluster(NamedTuple):
    """The members of one cluster that have one scheduling class."""

    number: int
    members: list[Measurement]
    points: list[Point]
    matches: bool


def inconsistent_classes(
    measurements: Sequence[Measurement], found: Clusters, epsilon: float, unstable: bool = False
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
        if name := measurements[index].details.get("sched_class"):
            classes[name][numbers[index]].append(index)

    inconsistent = {}
    for name, clusters in classes.items():
        rows = []
        for number, indices in clusters.items():
            members = [measurements[index] for index in indices]
            error = centre([_error(member, found.keys) for member in members])
            points = [found.points[index] for index in indices]
            rows.append(ClassCluster(number, members, points, hypot(*error) <= epsilon))
        if not all(row.matches for row in rows):
            inconsistent[name] = rows
    return inconsistent


def _error(measurement: Measurement, keys: Sequence[str]) -> Point:
    """How far each coordinate is from the model. What cannot refute the model counts as no distance."""
    ports, figures = (
        {**(measurement.ports or {}), **measurement.details.get("port_values", {})},
        measurement.details.get("port_model", {}),
    )
    if measurement.details.get("port_kind") == "confined":
        verdicts = measurement.details.get("port_verdicts", {})
        figures = {port: figures[port] for port in figures if verdicts[port] != "inconclusive"}
    errors = [0.0 if figures.get(key) is None else ports.get(key, 0.0) - figures[key] for key in keys]
    if measurement.value is not None and measurement.model is not None:
        error = measurement.value - measurement.model
        excused = measurement.paths and measurement.verdict == "inconclusive"
        if not excused:
            errors[-1] = min(error, 0.0) if measurement.bound == "upper" else error
    return tuple(errors)
