"""Write latencies and read advances for measured paths.

A model has a latency for each result and an advance for each input, and a path takes the first less
the second. Hardware need not be so regular, so some paths may not fit.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple


class WantedPath(NamedTuple):
    use: int
    write: int
    best: int  # the latency to give the path, if it can be had
    fitting: frozenset[int] | range  # those that its measurement would not refute


class Latencies(NamedTuple):
    writes: tuple[int, ...]  # by def index
    advances: tuple[int, ...]  # by use index

    def of(self, path: WantedPath) -> int:
        return max(self.writes[path.write] - self.advances[path.use], 0)


@lru_cache(maxsize=4096)
def fit_latencies(start: Latencies, paths: tuple[WantedPath, ...]) -> Latencies:
    if all(start.of(path) in path.fitting for path in paths):
        return start

    def cost(trial: Latencies) -> tuple[int, ...]:
        latencies = [(trial.of(path), path) for path in paths]
        return (
            sum(cycles not in path.fitting for cycles, path in latencies),
            # Read advances are shared and subtle, and one below zero is rarely what a model's author wants.
            sum(cycles < min(old, 0) for cycles, old in zip(trial.advances, start.advances, strict=True)),
            _changes(trial.advances, start.advances),
            sum(abs(cycles - path.best) for cycles, path in latencies),
            _changes(trial.writes, start.writes),
        )

    def descend(fit: Latencies) -> Latencies:
        while cost(better := min(_neighbours(fit, paths), key=cost)) < cost(fit):
            fit = better
        return fit

    def with_writes(advances: Sequence[int]) -> Latencies:
        writes = [
            max((path.best + advances[path.use] for path in paths if path.write == index), default=old)
            for index, old in enumerate(start.writes)
        ]
        return start._replace(writes=tuple(max(cycles, 0) for cycles in writes))

    starts = {start: None, with_writes(start.advances): None, with_writes([0] * len(start.advances)): None}
    return min(map(descend, starts), key=cost)


def _neighbours(fit: Latencies, paths: Sequence[WantedPath]) -> list[Latencies]:
    """The fits that give one path its best latency by changing one number."""
    found = {fit: None}
    for path in paths:
        write = max(path.best + fit.advances[path.use], 0)
        found[fit._replace(writes=_with(fit.writes, path.write, write))] = None
        found[fit._replace(advances=_with(fit.advances, path.use, fit.writes[path.write] - path.best))] = None
    return list(found)


def _with(values: tuple[int, ...], index: int, value: int) -> tuple[int, ...]:
    return (*values[:index], value, *values[index + 1 :])


def _changes(new: Sequence[int], old: Sequence[int]) -> int:
    return sum(ours != theirs for ours, theirs in zip(new, old, strict=True))
