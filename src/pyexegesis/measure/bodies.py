"""The best loop body for a snippet's throughput.

A short body shows the loop's branch, and a long one outgrows the uop cache. Some loops also fall
into a faster or a slower pattern of port contention by chance. A bare minimum would keep flukes, so
the result is the lowest value that a second run confirms, and its uncertainty says how far above it
the other runs lie.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.sampling import PREEMPTED, UNSETTLED, Estimate, Sampler

SAME = 0.02  # runs in one pattern of contention differ by less
DISTINCT = 2 * SAME  # the least difference between two values that may each be SAME off
# Instructions, from what any loop buffer holds to most of a uop cache.
_BODIES: tuple[int, ...] = (160, 480, 960, 320, 64)
# An instruction of more cycles hides the branch in a short body, and a long one would only cost time.
_SLOW_CYCLES, _BODIES_WHEN_SLOW = 4, (160, 48, 24, 96)
# Hundreds of stores that go past the caches fit in buffers, so even one trip must have more.
_BODIES_WHEN_BUFFERED = (960, 1080, 1020, 1140)
# Below this many cycles an instruction, the front end is near enough to its limit to show.
_FRONT_END_CYCLES = 0.22
_MOST_RUNS, _MOST_RUNS_WHEN_SLOW = 30, 8  # six rounds of the bodies, or two
# If two rounds show one pattern, or so many runs its best, more runs seldom show a better one.
_MOST_RUNS_ALIKE, _RUNS_AT_BEST = 10, 7
_UNSTABLE_PENALTY = 10 * SAME  # so that any settled run near a value is preferred
# More than this share of the runs must reach a value for it to be steady. The rest may be disturbed.
_STEADY_SHARE = 2 / 3


def best_cycles(
    sampler: Sampler,
    snippet: Snippet,
    copies: int = 1,
    is_buffered: bool = False,
    rival: float = math.inf,
    is_thorough: bool = False,
) -> Estimate:
    """Cycles for an iteration, which holds `copies` of what is measured.

    It ends as early as for whole cycles if it stays above those of a `rival`, which it was only to beat.
    If `is_thorough`, whole cycles get two rounds as well, since the slower of two speeds may be whole.
    """
    bodies, most_runs = (
        (_BODIES_WHEN_BUFFERED, _MOST_RUNS_WHEN_SLOW) if is_buffered else (_BODIES, _MOST_RUNS)
    )
    runs: list[Estimate] = []
    pool: list[tuple[float, int]] = []
    lowest: Sequence[float] = ()
    size, least = len(snippet.lines), math.inf
    while (number := len(runs)) < most_runs:
        # Each round's bodies are one repeat longer, so that they fall into other patterns.
        rounds, turn = divmod(number, len(bodies))
        if rounds and not turn and sampler.power:
            sampler.power.claim()
        # A run that is no quicker than an earlier one can only confirm that, which single samples do.
        run = sampler.cycles(snippet, bodies[turn] + rounds * size, beaten=least * (1 - SAME))
        if run.unstable == PREEMPTED:
            return run
        per_instruction = run.value / size
        if not number and per_instruction > _SLOW_CYCLES and not is_buffered:
            bodies, most_runs = _BODIES_WHEN_SLOW, _MOST_RUNS_WHEN_SLOW
        pool += [(sample, number) for sample in run.samples if sample > 0]
        runs.append(run)
        if run.value < least and run.unstable != UNSETTLED:
            least = run.value
        if len(runs) < (2 if per_instruction > _FRONT_END_CYCLES else len(bodies)):
            continue
        pool.sort()
        lowest = _lowest_confirmed(pool)
        unbeaten = lowest and lowest[0] <= least * (1 + SAME)
        is_lost = run.unstable and run.unstable != UNSETTLED
        may_end = not is_thorough or len(runs) >= _MOST_RUNS_ALIKE
        is_final = unbeaten and (
            bodies is not _BODIES
            or is_lost
            or pool[0][0] > rival
            or (may_end and is_whole(lowest[1] / copies))
        )
        # One slow run among three says little, so scatter is judged on all the bodies.
        if is_final and (len(runs) >= len(bodies) or _excess(runs, bodies, lowest[0]) < DISTINCT * lowest[0]):
            break
        if len(runs) >= _MOST_RUNS_ALIKE and _has_shown_all(pool, lowest):
            break
    if not lowest:
        return _scattered(sorted(runs, key=lambda each: each.value))
    value = sum(lowest) / len(lowest)
    # A run that mixed two states did not settle, but says nothing against the state that others confirm.
    nearest = min(
        [each for each in runs if each.unstable != UNSETTLED],
        key=lambda each: abs(each.value / value - 1) + bool(each.unstable) * _UNSTABLE_PENALTY,
    )
    uncertainty = max(nearest.uncertainty, (lowest[-1] - lowest[0]) / 2, _excess(runs, bodies, value) / 2)
    return nearest._replace(value=value, uncertainty=uncertainty, samples=[sample for sample, _ in pool])


def _lowest_confirmed(pool: Sequence[tuple[float, int]]) -> Sequence[float]:
    """Of sorted samples and their runs: the least that agree, three or more from two runs or more."""
    for first, (low, own) in enumerate(pool):
        near = pool[first : bisect_right(pool, (low * (1 + SAME), math.inf))]
        if len(near) >= 3:
            for _, run in near:
                if run != own:
                    return [sample for sample, _ in near]
    return ()


def _has_shown_all(pool: Sequence[tuple[float, int]], lowest: Sequence[float]) -> bool:
    limit = pool[0][0] * (1 + DISTINCT)
    if pool[len(pool) * 3 // 4][0] < limit:
        return True
    return bool(lowest) and len({run for sample, run in pool if sample < limit}) >= _RUNS_AT_BEST


def is_whole(cycles: float) -> bool:
    """Whole cycles a copy, or whole copies a cycle, which on any core is a port or a stage kept full.

    Another value may hide stalls that lift in a later run, so the search goes on. Only the runs can tell.
    """
    ratio = cycles if cycles > 1 else 1 / cycles
    return abs(ratio / round(ratio) - 1) <= SAME


def _excess(runs: Sequence[Estimate], bodies: Sequence[int], value: float) -> float:
    """How far above `value` one must go to take in most runs.

    Bodies longer than any that reached it are left out: they have outgrown the uop cache.
    """
    longest, limit, count = 0, value * (1 + SAME), len(bodies)
    for number, run in enumerate(runs):
        if bodies[number % count] > longest and min(run.samples) <= limit:
            longest = bodies[number % count]
    values = sorted([run.value for number, run in enumerate(runs) if bodies[number % count] <= longest])
    return values[int(len(values) * _STEADY_SHARE)] - value


def _scattered(runs: list[Estimate]) -> Estimate:
    lowest, highest = runs[0].value, runs[-1].value
    reason = f"no two of {len(runs)} runs agree: they span {lowest:.2f} to {highest:.2f} cycles an iteration"
    return runs[len(runs) // 2]._replace(uncertainty=(highest - lowest) / 2, unstable=reason)
