"""Write latencies and read advances for measured paths.

A model has a latency for each result and an advance for each input, and a path takes the first less
the second. Hardware need not be so regular, so some paths may not fit.
"""

from collections.abc import Sequence
from functools import lru_cache

from pyexegesis.analysis.fitting.wanted import INEXACT, NONE, Path

Numbers = tuple[int, ...]
_MOST_ROUNDS = 4  # of a descent; two are usual


def latency_on(path: Path, latencies: Sequence[int], advances: Sequence[int]) -> int:
    """As in llvm-mca, a result that has no write takes the whole latency."""
    write = latencies[path.write] if 0 <= path.write < len(latencies) else max(latencies)
    return max(write - (advances[path.use] if 0 <= path.use < len(advances) else 0), 0)


@lru_cache(maxsize=1 << 18)
def paths_cost(paths: tuple[Path, ...], latencies: Numbers, advances: Numbers) -> float:
    return sum([path.cycles.cost(latency_on(path, latencies, advances)) for path in paths])


@lru_cache(maxsize=1 << 14)
def fit_paths(
    paths: tuple[Path, ...], latencies: Numbers, advances: Numbers, addresses: frozenset[int], usual: Numbers
) -> tuple[Numbers, Numbers]:
    """Near the given values. An address is read at once, and other inputs as in `usual` if that will do."""
    defs = max([len(latencies), *[path.write + 1 for path in paths]])
    uses = max([len(advances), *[path.use + 1 for path in paths]])
    old = (*latencies, *[max(latencies)] * (defs - len(latencies)), *advances, *[0] * (uses - len(advances)))

    def cost(trial: Numbers) -> float:
        # An unusual advance needs a definition of its own, which no mere rounding is worth.
        unusual = sum([each not in usual for each in trial[defs:]]) * 100
        changes = sum([ours != theirs for ours, theirs in zip(trial, old, strict=True)]) / 100
        advanced = sum([each != 0 for each in trial[defs:]]) / 50
        return paths_cost(paths, trial[:defs], trial[defs:]) + INEXACT * (unusual + changes + advanced)

    def choices(trial: Numbers, at: int) -> list[int]:
        if at < defs:
            own = [path for path in paths if max(path.write, 0) == at]
            return [
                max(best + (trial[defs + path.use] if path.use != NONE else 0), 0)
                for path in own
                for best in path.cycles.choices
            ]
        own = [path for path in paths if path.use == at - defs]
        if at - defs in addresses or not own:
            return [0] * bool(own)
        return [*usual, *[trial[path.write] - best for path in own for best in path.cycles.choices]]

    def descend(trial: Numbers, order: Sequence[int]) -> Numbers:
        for _ in range(_MOST_ROUNDS):
            before = trial
            for at in order:
                trial = min([trial, *[_with(trial, at, each) for each in set(choices(trial, at))]], key=cost)
            if trial == before:
                break
        return trial

    # From the old values; and with each result at one of its paths, which the advances then follow.
    everything = range(defs + uses)
    found = [descend(old, everything)]
    plain = (*old[:defs], *[0] * uses)
    for pick in (max, min):
        start = tuple([pick(choices(plain, at), default=old[at]) for at in range(defs)])
        found.append(descend(start + old[defs:], [*everything[defs:], *everything[:defs]]))
    best = min(found, key=cost)
    measured = sorted({max(path.write, 0) for path in paths})
    # A result that was not measured follows the longest that was, if it did so before.
    longest = max([best[at] for at in measured], default=max(latencies))
    writes = [longest if at not in measured and old[at] == max(latencies) else best[at] for at in range(defs)]
    return tuple(writes), best[defs:]


def _with(values: Numbers, index: int, value: int) -> Numbers:
    return (*values[:index], value, *values[index + 1 :])
