"""Results of one CPU and mode, grouped by what they cost."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import dist, inf
from typing import Literal, NamedTuple

from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.dbscan import Point, dbscan
from pyexegesis.core.defaults import CLUSTER_EPSILON, CLUSTER_MIN_POINTS
from pyexegesis.core.measurement import UOP_COUNT_KEY
from pyexegesis.errors import InputError, unknown_name

Algorithm = Literal["dbscan", "naive"]
ALGORITHMS: tuple[Algorithm, ...] = ("dbscan", "naive")


@dataclass(frozen=True, slots=True)
class Clustering:
    algorithm: Algorithm = "dbscan"
    epsilon: float = CLUSTER_EPSILON
    min_points: int = CLUSTER_MIN_POINTS  # counting the point itself; DBSCAN only

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise unknown_name("clustering", self.algorithm, ALGORITHMS, f"choose {' or '.join(ALGORITHMS)}")
        if not 0 <= self.epsilon < inf:
            raise InputError(f"the clustering epsilon must be a number from 0 up, not {self.epsilon}")


class ResultCluster(NamedTuple):
    members: list[int]  # indices of results
    unstable: bool = False  # one opcode, whose measurements disagree with each other


class Clusters(NamedTuple):
    keys: tuple[str, ...]  # what each coordinate of a point is
    points: dict[int, Point]  # by index, for the results that succeeded
    clusters: list[ResultCluster]  # a cluster's number is its index; noise is in none


def find_clusters(results: Sequence[Result], clustering: Clustering) -> Clusters:
    usable = {
        index: seen
        for index, result in enumerate(results)
        if (seen := result.observation).status == "ok" and seen.has_value and not seen.is_fact
    }
    uops = {index: results[index].named_ports for index, seen in usable.items() if seen.ports}
    ports = tuple({port: None for each in uops.values() for port in each})
    keys: tuple[str, ...] = ports
    if any(seen.value is not None for seen in usable.values()):
        mode = results[0].observation.mode
        keys += (UOP_COUNT_KEY if mode == "uops" else mode,)
    points = {
        index: (*[uops.get(index, {}).get(port, 0.0) for port in ports], seen.value or 0.0)[: len(keys)]
        for index, seen in usable.items()
    }
    # As in llvm-exegesis. An opcode's variants, such as its zero idiom, are different subjects.
    by_class = clustering.algorithm == "naive"
    subjects = {
        index: (
            seen.opcode or seen.instructions,
            results[index].assessment.sched_class if by_class else seen.config,
        )
        for index, seen in usable.items()
    }
    if by_class:
        clusters = _by_subject(points, subjects, clustering.epsilon)
    else:
        clusters = _by_density(points, subjects, clustering)
    return Clusters(keys, points, clusters)


def centre(points: Sequence[Point]) -> Point:
    return tuple([sum(axis) / len(points) for axis in zip(*points, strict=True)])


def _by_subject(
    points: dict[int, Point], subjects: Mapping[int, Hashable], epsilon: float
) -> list[ResultCluster]:
    groups = defaultdict(list)
    for index, subject in subjects.items():
        groups[subject].append(index)
    clusters = []
    for members in groups.values():
        middle = centre([points[index] for index in members])
        clusters.append(
            ResultCluster(members, any(dist(points[index], middle) > epsilon / 2 for index in members))
        )
    return clusters


def _by_density(
    points: dict[int, Point], subjects: Mapping[int, Hashable], clustering: Clustering
) -> list[ResultCluster]:
    """An opcode that falls into several clusters moves to an unstable one of its own."""
    found = dbscan(list(points.values()), clustering.epsilon, clustering.min_points)
    labels = {index: label for index, label in zip(points, found, strict=True) if label is not None}
    clusters = [ResultCluster([]) for _ in set(labels.values())]
    first_label: dict[Hashable, int] = {}
    unstable: dict[Hashable, ResultCluster] = {}
    for index, label in labels.items():
        if first_label.setdefault(subjects[index], label) != label:
            unstable.setdefault(subjects[index], ResultCluster([], unstable=True))
    for index, label in labels.items():
        unstable.get(subjects[index], clusters[label]).members.append(index)
    return [*clusters, *unstable.values()]
