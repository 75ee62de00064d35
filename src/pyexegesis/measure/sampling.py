"""Sampling until a value settles."""

import math
import os
import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from pyexegesis.code.snippet import Snippet
from pyexegesis.core.value import Value
from pyexegesis.errors import InputError
from pyexegesis.measure.clock import ClockMeter
from pyexegesis.measure.meter import Failed, Meter, Paced, Samples
from pyexegesis.measure.power import PowerWatch

BODY = 480  # instructions: enough to hide the loop's branch, and few enough for every uop cache
# For a chain through memory. The predictor that renames it may hold only two dozen loads, as Zen 3's does.
RELOAD_BODY = 16
_LEAST_BODY_STEP = 24  # bodies that differ by fewer instructions tend to contend alike
_SAMPLES_IN_RUN = 3  # the fewest among which an outlier shows
# An opcode is timed in other loops too, or must give whole cycles, so two that agree will do.
_SAMPLES_IN_SWEEP = 2
_MOST_SAMPLES = 36  # if no third of so many agree, the scatter is the code's own
_EVENT_SAMPLES = 5  # their median survives two interrupts
_MOST_EVENT_RUNS = 50  # enough to outlast another program's turn on the counters
# A meter is given up on only after both: a neighbour can unsettle the clock for hundreds of short runs.
_MOST_REJECTED_RUNS = 300
_REJECTED_SECONDS = 2.0
# A snippet that takes milliseconds would otherwise sample until its timeout. What it has by then must do.
_LONGEST_SECONDS = 3.0
_AGREEMENT = 0.015  # a little over the drift that the clock meter allows
_AGREEING_STEPS = 2.1  # of a coarse meter: each of a sample's two windows may be a step off
# What is left is the instruction's own scatter, as in a random number generator or a fence.
_WIDEST_STABLE_SPREAD = 0.10
# A step of the timer is then a tenth of a part, and a window still has trips enough to reach its pace.
_PARTS_IN_WINDOW, _LEAST_SHARE = 24, 1 / 3
_LEAST_RELATIVE_UNCERTAINTY = 0.003  # a run's samples share one calibration, and so its error
# A neighbour's bursts last milliseconds. One that outlasts these is not waited for again.
_PATIENCE_SECONDS = 2.0
_LATENCY_PATIENCE = 0.25  # its share of that, since the plainest latencies hold beside a busy sibling
PATIENCE_VARIABLE = "PYEXEGESIS_WAIT"
_MOST_PATIENCE_SECONDS = 24 * 3600
# A sibling that hardly ever pauses must not be waited for anew after each pause.
_WAIT_FOR_QUIET = 20  # seconds of patience that a second of quiet restores
_BURST_SECONDS = 0.05  # so long is waited even when time is up
SHARED_CORE = "another hardware thread kept using this core; try --core, or a quieter machine"
# Short runs soon fall between two pre-emptions. One that has not after so many tries or seconds is too long.
_MOST_PREEMPTED_RUNS = 200
_PREEMPTED_SECONDS = 0.5
# Beside a body this slow, the loop's own few cycles are lost in the noise.
AMPLE_BODY_CYCLES = 2000
PREEMPTED = "another process kept taking this core during the samples; try --core, or a quieter machine"
UNSETTLED = "its samples disagree"
DISTURBANCES = (SHARED_CORE, PREEMPTED)


class Estimate(Value, frozen=True):
    value: float
    uncertainty: float
    samples: Sequence[float]
    unstable: str | None = None  # why it did not settle
    validation: Mapping[str, float] = {}
    shared: bool = False  # some samples were taken beside a busy sibling thread

    def per(self, copies: int, less: float = 0.0) -> "Estimate":
        """For one of the copies in an iteration, less what helpers add to each."""
        samples = [sample / copies - less for sample in self.samples]
        value, uncertainty = self.value / copies - less, self.uncertainty / copies
        return Estimate(value, uncertainty, samples, self.unstable, self.validation, self.shared)


class _Runs:
    """The runs of one loop, made shorter if other processes keep breaking into them."""

    def __init__(self, meter: Meter, snippet: Snippet, repeats: int, first: Samples) -> None:
        self._meter, self._snippet, self._repeats = meter, snippet, repeats
        self._count, self._deadline = _SAMPLES_IN_RUN, math.inf
        self._taken, self._expected = [first], 0.0

    def take(self) -> Samples:
        """A run that was not pre-empted, or else the last try."""
        for tries in range(_MOST_PREEMPTED_RUNS):
            run = (
                self._taken.pop()
                if self._taken
                else self._meter.sample(self._snippet, self._repeats, self._count, (), self._expected)
            )
            if not run.preempted:
                # A run that was rejected may have been sized wrongly, so a pilot follows it.
                self._expected = min(run.cycles or run.shared, default=0.0) * self._snippet.is_straight
                break
            # In processor time, which stands still while the run is suspended.
            self._deadline = min(self._deadline, time.thread_time() + _PREEMPTED_SECONDS)
            if tries and time.thread_time() > self._deadline:
                break
            # Twice running is no chance. The least of three samples says well enough what an iteration takes.
            if tries and self._count > 1:
                ample = math.ceil(AMPLE_BODY_CYCLES / max(min(run.preempted), 1))
                self._repeats, self._count = min(self._repeats, ample), 1
        return run


def patience_seconds() -> float:
    """For how long to wait for a shared core. It suits a host, so the host's environment may set it."""
    text = os.environ.get(PATIENCE_VARIABLE) or _PATIENCE_SECONDS
    with suppress(ValueError):
        if 0 <= float(text) <= _MOST_PATIENCE_SECONDS:
            return float(text)
    raise InputError(f"{PATIENCE_VARIABLE} is {text!r}; give seconds, from 0 to {_MOST_PATIENCE_SECONDS}")


class Sampler:
    def __init__(self, meter: Meter, power: PowerWatch | None = None) -> None:
        self.meter, self.power = meter, power
        self.doubt: str | None = None  # why the meter cannot be trusted, once it has said so
        # Estimates during which something else would not leave the core. Whoever keeps a result compares it.
        self.disturbances = 0
        self.disturbed_by = SHARED_CORE  # the latest one
        self.waits_until = math.inf  # by time.monotonic(), after which only a sibling's bursts are waited out
        self.is_in_sweep = False
        self._shared_since: float | None = None  # earlier by what is still spent of the patience
        self._quiet_since, self._waited = 0.0, 0.0  # since the last wait ended, and its seconds
        self._latest: Snippet | None = None  # that settled at once, as it may be timed in more loops
        self._latest_cycles = 0.0
        self._patience = patience_seconds()

    @contextmanager
    def in_sweep(self, is_in_sweep: bool = True) -> Iterator[None]:
        """A sweep's values may rest on fewer samples. What later values are built on may not."""
        before, self.is_in_sweep = self.is_in_sweep, is_in_sweep
        try:
            yield
        finally:
            self.is_in_sweep = before

    def cycles(
        self,
        snippet: Snippet,
        instructions: int = BODY,
        latency_bound: bool = False,
        expected: float = 0.0,
        beaten: float = math.inf,
    ) -> Estimate:
        """Cycles an iteration, in a loop of about `instructions`. It is quicker if those are `expected`.

        A `latency_bound` loop may be little disturbed by another thread on the core. It waits less, and its
        caller decides whether to trust a `shared` estimate. Samples that disagree are not settled if none is
        under `beaten`: the least of them then stands, and is `unstable`.
        """
        if latency_bound or not (power := self.power):
            return self._cycles(snippet, instructions, latency_bound, expected, beaten)
        power.claim_if_due()
        estimate = self._cycles(snippet, instructions, latency_bound, expected, beaten)
        if power.is_short:
            # No loop loses more than the watch's.
            lost = estimate.value * (1 - 1 / power.slowdown())
            return estimate._replace(uncertainty=max(estimate.uncertainty, lost))
        return estimate

    def _cycles(
        self, snippet: Snippet, instructions: int, latency_bound: bool, expected: float, beaten: float
    ) -> Estimate:
        repeats, started = repeats_in(snippet, instructions), time.monotonic()
        count = _SAMPLES_IN_SWEEP if self.is_in_sweep else _SAMPLES_IN_RUN
        if snippet is self._latest and snippet.is_straight:
            expected = self._latest_cycles
        run = self.meter.sample(snippet, repeats, count, (), expected)
        # Nearly always, the first run settles it.
        if estimate := self._at_once(run, count):
            self._latest, self._latest_cycles = snippet, estimate.value
            return estimate
        if len(run.cycles) == count and not run.doubt and min(run.cycles) >= beaten:
            self._end_wait()
            return self._estimate([min(run.cycles)], run.cycles, run, UNSETTLED, False)
        return self._settled(_Runs(self.meter, snippet, repeats, run), latency_bound, started)

    def _at_once(self, run: Samples, count: int) -> Estimate | None:
        if len(run.cycles) != count or run.doubt:
            return None
        ordered = sorted(run.cycles)
        if ordered[0] <= 0 or ordered[-1] > _agrees_up_to(ordered[0], run.resolution):
            return None
        self._end_wait()
        return self._estimate(ordered, run.cycles, run, None, False)

    def _settled(self, runs: _Runs, latency_bound: bool, started: float) -> Estimate:
        patience = self._patience * (_LATENCY_PATIENCE if latency_bound else 1)
        samples: list[float] = []
        shared, unstable = False, None
        rejected_runs = 0
        while len(samples) < _MOST_SAMPLES:
            run = runs.take()
            if run.preempted:
                samples = samples or list(run.preempted)
                return self._estimate(sorted(samples), samples, run, PREEMPTED, False)
            samples += run.cycles
            if run.doubt:
                self.doubt = unstable = run.doubt
            if run.cycles:
                self._end_wait()
            elif run.shared and self._out_of(patience):
                samples += run.shared
                shared, unstable = True, unstable if latency_bound else SHARED_CORE
            elif run.shared:
                rejected_runs = 0  # a busy sibling also unsettles the clock, and is being waited for
            else:
                rejected_runs += 1
                if rejected_runs > _MOST_REJECTED_RUNS and time.monotonic() > started + _REJECTED_SECONDS:
                    unstable = run.rejected or "every sample was rejected"
                    break
            if agreeing := _lowest_cluster(samples, run.resolution):
                return self._estimate(agreeing, samples, run, unstable, shared)
            if len(samples) >= _SAMPLES_IN_RUN and time.monotonic() > started + _LONGEST_SECONDS:
                break
        if not samples:
            raise Failed(unstable or "no samples")
        middle = sorted(samples)[len(samples) // 4 : len(samples) - len(samples) // 4]
        spread = (middle[-1] - middle[0]) / max(middle[-1], 1e-9)
        if spread > _WIDEST_STABLE_SPREAD or middle[0] <= 0:
            unstable = unstable or f"the middle half of {len(samples)} samples spans {spread:.0%}"
        return self._estimate(middle, samples, run, unstable, shared)

    def cycles_of_each(self, loops: Sequence[Paced]) -> list[Estimate | None]:
        """A sweep's first run of several latency-bound loops. None for each that it does not settle.

        Raises Failed if one faults, or the whole run is spoilt.
        """
        meter = self.meter
        if isinstance(meter, ClockMeter):  # no other has a calibration to share
            runs = meter.sample_each(loops)
        else:
            runs = [meter.sample(each, repeats, _SAMPLES_IN_SWEEP, (), pace) for each, repeats, pace in loops]
        return [self._at_once(run, _SAMPLES_IN_SWEEP) for run in runs]

    def brief_cycles(self, snippet: Snippet, instructions: int, expected: float, parts: int) -> float:
        """For a reading that must tell one of so many `parts` from none, and that others will bear out.

        An iteration takes about `expected` cycles. It is sampled in full if a brief run is disturbed.
        """
        share = 1.0 if parts > _PARTS_IN_WINDOW else max(parts / _PARTS_IN_WINDOW, _LEAST_SHARE)
        if self.power:
            self.power.claim_if_due()
        cycles = self.meter.brief_cycles(snippet, repeats_in(snippet, instructions), expected, share)
        return cycles or self.cycles(snippet, instructions).value

    def rough_cycles(self, snippet: Snippet, instructions: int) -> float | None:
        """Enough to settle a question whose answers lie far apart, in a third of the time. Never a value."""
        return self.meter.rough_cycles(snippet, repeats_in(snippet, instructions))

    def least_cycles(self, snippet: Snippet, runs: int, expected: float = 0.0) -> float:
        """Over bodies of several lengths, which fall into different patterns of contention."""
        step = max(len(snippet.lines), _LEAST_BODY_STEP)
        return min(self.cycles(snippet, BODY + run * step, expected=expected).value for run in range(runs))

    def count(self, snippet: Snippet, events: Sequence[str], instructions: int = BODY) -> Samples:
        """A run that has all these events. They are one thread's, so a busy sibling is no reason to wait."""
        for _ in range(_MOST_EVENT_RUNS):
            run = self.meter.sample(snippet, repeats_in(snippet, instructions), _EVENT_SAMPLES, events)
            if all(run.events.get(event) for event in events):
                return run
        raise Failed(run.rejected or "every sample was rejected")

    def _estimate(
        self,
        agreeing: Sequence[float],
        samples: Sequence[float],
        run: Samples,
        unstable: str | None,
        shared: bool,
    ) -> Estimate:
        if unstable and unstable in DISTURBANCES:
            self.disturbances, self.disturbed_by = self.disturbances + 1, unstable
        value = sum(agreeing) / len(agreeing)
        spread = (agreeing[-1] - agreeing[0]) / 2
        uncertainty = max(spread, run.resolution, value * _LEAST_RELATIVE_UNCERTAINTY)
        return Estimate(value, uncertainty, samples, unstable, run.validation, shared)

    @property
    def is_shared(self) -> bool:
        """Whether a sibling thread has been busy since the last sample that had the core alone."""
        return self._shared_since is not None

    def stop_waiting(self) -> None:
        """For a busy sibling thread, until it has been seen to pause."""
        self._shared_since = -math.inf

    def _end_wait(self) -> None:
        if self._shared_since is not None:
            self._quiet_since = time.monotonic()
            self._waited, self._shared_since = self._quiet_since - self._shared_since, None

    def _out_of(self, patience: float) -> bool:
        now = time.monotonic()
        if now > self.waits_until:
            patience = min(patience, _BURST_SECONDS)
        if self._shared_since is None:
            restored = _WAIT_FOR_QUIET * (now - self._quiet_since)
            self._shared_since = now - max(min(self._waited, patience) - restored, 0)
        return now - self._shared_since > patience


def repeats_in(snippet: Snippet, instructions: int) -> int:
    return round(instructions / len(snippet.lines)) or 1


def _agrees_up_to(low: float, resolution: float) -> float:
    share, steps = _AGREEMENT * low, _AGREEING_STEPS * resolution
    return low + (share if share > steps else steps)


def _lowest_cluster(samples: Sequence[float], resolution: float) -> Sequence[float]:
    """The least samples that agree, if they are at least three and a third of all. Noise mostly adds."""
    ordered = sorted(samples)
    needed = max(_SAMPLES_IN_RUN, (len(ordered) + 2) // 3)
    for first in range(min(len(ordered) - needed, len(ordered) // 3) + 1):
        low = ordered[first]
        end = bisect_right(ordered, _agrees_up_to(low, resolution))
        if low > 0 and end - first >= needed:
            return ordered[first:end]
    return ()
