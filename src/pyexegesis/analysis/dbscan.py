"""Exact DBSCAN that stays quick when thousands of points lie together, as measurements do.

Points are first gathered into balls of diameter epsilon. The members of a ball are all neighbours,
so distances between single points are needed only at the edges of clusters.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import dist, hypot
from operator import mul

Point = tuple[float, ...]
Ball = list[Point]  # the first is its centre
_MARGIN = 1 + 1e-9  # rounding must not hide a pair that is exactly epsilon apart
# Up to here, trying every pair of points is quicker than sorting them along an axis first.
_MOST_PAIRS = 64
# Each dimension weighs this much less than the last, so that points on a grid seldom project to one place.
_SLANT = 1.3


def dbscan(points: Sequence[Point], epsilon: float, min_points: int) -> list[int | None]:
    """Each point's cluster, or None for noise. Clusters are numbered by their first dense point."""
    if not points:
        return []
    copies = Counter(points)
    balls, near = _cover(list(copies), epsilon)

    def is_dense(point: Point, ball: int) -> bool:
        neighbours = 0
        for other in near[ball]:
            for candidate in balls[other]:
                if dist(point, candidate) <= epsilon:
                    neighbours += copies[candidate]
                    if neighbours >= min_points:
                        return True
        return False

    dense = [
        ball if len(ball) >= min_points else [point for point in ball if is_dense(point, index)]
        for index, ball in enumerate(balls)
    ]
    ball_of_dense = {point: index for index, ball in enumerate(dense) for point in ball}
    cluster_of_ball: dict[int, int] = {}
    count = 0
    for point in copies:
        if point in ball_of_dense and ball_of_dense[point] not in cluster_of_ball:
            cluster_of_ball[ball_of_dense[point]] = count
            reached = [ball_of_dense[point]]
            for ball in reached:
                for other in near[ball]:
                    if other not in cluster_of_ball and _touch(dense[ball], dense[other], epsilon):
                        cluster_of_ball[other] = count
                        reached.append(other)
            count += 1

    labels: dict[Point, int | None] = {point: cluster_of_ball[ball] for point, ball in ball_of_dense.items()}
    for ball, members in enumerate(balls):
        for point in members:
            if point not in labels:
                touched = (other for other in near[ball] if _touch([point], dense[other], epsilon))
                labels[point] = min(map(cluster_of_ball.__getitem__, touched), default=None)
    return [labels[point] for point in points]


def _cover(points: list[Point], epsilon: float) -> tuple[list[Ball], list[list[int]]]:
    """The balls, and for each those that may hold a neighbour of a member, itself first."""
    # Points that are far apart along one axis are far apart. A slanted one separates the most.
    axis = [_SLANT**-dimension for dimension in range(len(points[0]))]
    balls: list[Ball] = []
    positions: list[float] = []
    near: list[list[int]] = []

    def within(reach: float, point: Point, position: float) -> Iterator[int]:
        for index in reversed(range(len(balls))):
            if position - positions[index] > reach * _MARGIN:
                return
            if dist(point, balls[index][0]) <= reach:
                yield index

    radius = epsilon / 2 / _MARGIN
    for position, point in sorted(zip(_project(points, axis), points, strict=True)):
        home = next(within(radius, point, position), None)
        if home is not None:
            balls[home].append(point)
            continue
        others = list(within(2 * epsilon * _MARGIN, point, position))
        for other in others:
            near[other].append(len(balls))
        near.append([len(balls), *others])
        balls.append([point])
        positions.append(position)
    return balls, near


def _project(points: list[Point], axis: list[float]) -> list[float]:
    length = hypot(*axis) or 1.0
    return [sum(map(mul, point, axis)) / length for point in points]


def _touch(first: list[Point], second: list[Point], epsilon: float) -> bool:
    if len(first) * len(second) > _MOST_PAIRS:
        axis = [b - a for a, b in zip(first[0], second[0], strict=True)]
        here, there = _project(first, axis), _project(second, axis)
        lowest, highest = min(there) - epsilon * _MARGIN, max(here) + epsilon * _MARGIN
        first = [point for at, point in sorted(zip(here, first, strict=True), reverse=True) if at >= lowest]
        second = [point for at, point in sorted(zip(there, second, strict=True)) if at <= highest]
    return any(dist(a, b) <= epsilon for a in first for b in second)
