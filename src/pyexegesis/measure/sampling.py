"""Sampling until a value settles."""

import math
import time
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.meter import Failed, Meter, Samples

_SAMPLES_IN_RUN = 3
_MOST_SAMPLES = 36
# A meter is given up on only after both: a neighbour can unsettle the clock for hundreds of short runs.
_MOST_REJECTED_RUNS = 300
_REJECTED_SECONDS = 2.0
# A snippet that takes milliseconds would otherwise sample until its timeout. What it has by then must do.
_LONGEST_SECONDS = 3.0
_AGREEMENT = 0.015
# What is left is the instruction's own scatter, as in a random number generator or a fence.
_WIDEST_STABLE_SPREAD = 0.10
_LEAST_RELATIVE_UNCERTAINTY = 0.003
# A neighbour's bursts last milliseconds. One that outlasts these is not waited for again.
_PATIENCE_SECONDS = 2.0
_LATENCY_PATIENCE_SECONDS = 0.5
SHARED_CORE = "another hardware thread kept using this core; try --core, or a quieter machine"
# Short runs soon fall between two pre-emptions. One that has not after so many tries or seconds is too long.
_MOST_PREEMPTED_RUNS = 200
_PREEMPTED_SECONDS = 0.5
# Beside an iteration this long, the loop's own few cycles are lost in the noise.
_AMPLE_ITERATION_CYCLES = 2000
PREEMPTED = "another process kept taking this core during the samples; try --core, or a quieter machine"
DISTURBANCES = (SHARED_CORE, PREEMPTED)


class Estimate(NamedTuple):
    value: float
    uncertainty: float
    samples: Sequence[float]
    unstable: str | None = None  # why it did not settle
    validation: Mapping[str, float] = {}
    shared: bool = False  # some samples were taken beside a busy sibling thread

    def per(self, copies: int, less: float = 0.0) -> "Estimate":
        """For one of the copies in a pass, less what helpers add to each."""
        samples = [sample / copies - less for sample in self.samples]
        return Estimate(self.value / copies - less, self.uncertainty / copies, samples, *self[3:])


class _Runs:
    """The runs of one loop, made shorter if other processes keep breaking into them."""

    def __init__(self, meter: Meter, snippet: Snippet, repeats: int) -> None:
        self._meter, self._snippet, self._repeats = meter, snippet, repeats
        self._count, self._deadline = _SAMPLES_IN_RUN, math.inf

    def take(self) -> Samples | Failed:
        """A run that was not pre-empted, or else the last try."""
        for tries in range(_MOST_PREEMPTED_RUNS):
            run = self._meter.sample(self._snippet, self._repeats, self._count)
            if isinstance(run, Failed) or not run.preempted:
                break
            # In processor time, which does not pass while the run is suspended.
            self._deadline = min(self._deadline, time.thread_time() + _PREEMPTED_SECONDS)
            if tries and time.thread_time() > self._deadline:
                break
            # Twice running is no chance. The least of three samples says well enough what a pass takes.
            if tries and self._count > 1:
                ample = math.ceil(_AMPLE_ITERATION_CYCLES / max(min(run.preempted), 1))
                self._repeats, self._count = min(self._repeats, ample), 1
        return run


class Sampler:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self._shared_since: float | None = None

    def cycles(self, snippet: Snippet, instructions: int, latency_bound: bool = False) -> Estimate | Failed:
        """Cycles a pass, in a loop of about `instructions`.

        A `latency_bound` loop may be little disturbed by another thread on the core. It waits less, and its
        caller decides whether to trust a `shared` estimate.
        """
        runs = _Runs(self.meter, snippet, max(1, round(instructions / len(snippet.lines))))
        patience = _LATENCY_PATIENCE_SECONDS if latency_bound else _PATIENCE_SECONDS
        samples: list[float] = []
        shared, unstable = False, None
        rejected_runs, started = 0, time.monotonic()
        while len(samples) < _MOST_SAMPLES:
            taken = runs.take()
            if isinstance(taken, Failed):
                return taken
            run = taken
            if run.preempted:
                return _estimate(sorted(samples or run.preempted), samples or run.preempted, run, PREEMPTED)
            samples += run.cycles
            unstable = run.doubt or unstable
            if run.cycles:
                self._shared_since = None
            elif run.shared and self._out_of(patience):
                samples += run.shared
                shared, unstable = True, unstable if latency_bound else SHARED_CORE
            elif not run.shared:
                rejected_runs += 1
                if rejected_runs > _MOST_REJECTED_RUNS and time.monotonic() > started + _REJECTED_SECONDS:
                    unstable = run.rejected or "every sample was rejected"
                    break
            if agreeing := _lowest_cluster(samples, run.resolution):
                return _estimate(agreeing, samples, run, unstable, shared)
            if len(samples) >= _SAMPLES_IN_RUN and time.monotonic() > started + _LONGEST_SECONDS:
                break
        if not samples:
            return Failed(unstable or "no samples")
        middle = sorted(samples)[len(samples) // 4 : len(samples) - len(samples) // 4]
        spread = (middle[-1] - middle[0]) / max(middle[-1], 1e-9)
        if spread > _WIDEST_STABLE_SPREAD or middle[0] <= 0:
            unstable = unstable or f"the middle half of {len(samples)} samples spans {spread:.0%}"
        return _estimate(middle, samples, run, unstable, shared)

    def _out_of(self, patience: float) -> bool:
        now = time.monotonic()
        if self._shared_since is None:
            self._shared_since = now
        return now - self._shared_since > patience


def _lowest_cluster(samples: Sequence[float], resolution: float) -> Sequence[float]:
    """The least samples that agree, if they are at least three and a third of all. Noise mostly adds."""
    ordered = sorted(samples)
    needed = max(_SAMPLES_IN_RUN, (len(ordered) + 2) // 3)
    for first in range(min(len(ordered) - needed, len(ordered) // 3) + 1):
        low = ordered[first]
        end = bisect_right(ordered, low + max(_AGREEMENT * low, 2.1 * resolution))
        if low > 0 and end - first >= needed:
            return ordered[first:end]
    return ()


def _estimate(
    agreeing: Sequence[float],
    samples: Sequence[float],
    run: Samples,
    unstable: str | None,
    shared: bool = False,
) -> Estimate:
    value = sum(agreeing) / len(agreeing)
    uncertainty = max((agreeing[-1] - agreeing[0]) / 2, run.resolution, value * _LEAST_RELATIVE_UNCERTAINTY)
    return Estimate(value, uncertainty, samples, unstable, run.validation, shared)
