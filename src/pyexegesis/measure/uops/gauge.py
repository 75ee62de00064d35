"""The readings that every uops experiment takes, and whether anything disturbed them."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import DISTURBANCES, SHARED_CORE, Sampler

# In instructions: enough to hide the loop's branch, and few enough for every uop cache.
BODY = 480
_EVENT_SAMPLES = 5
_MOST_EVENT_RUNS = 50


class Unmeasurable(Exception):
    """Carries a failure out of the many runs behind one record."""

    def __init__(self, failure: Failed) -> None:
        self.failure = failure


class Counted(NamedTuple):
    samples: dict[str, Sequence[float]]  # by event, for a pass
    validation: dict[str, float]

    def of(self, event: str) -> float:
        return median(self.samples[event])


class Gauge:
    def __init__(self, sampler: Sampler, trial: Snippet) -> None:
        self.meter = sampler.meter
        self._sampler = sampler
        samples = self.meter.sample(trial, BODY, 1)
        self.doubt = None if isinstance(samples, Failed) else samples.doubt
        # Runs during which something else would not leave the core. Whoever keeps a result compares it.
        self.disturbances = 0
        self.disturbed_by = SHARED_CORE  # the latest one

    def cycles(self, snippet: Snippet, instructions: int = BODY) -> float:
        """For a pass."""
        estimate = self._sampler.cycles(snippet, instructions)
        if isinstance(estimate, Failed):
            raise Unmeasurable(estimate)
        if estimate.unstable in DISTURBANCES:
            self.disturbances += 1
            self.disturbed_by = estimate.unstable
        return estimate.value

    def least_cycles(self, snippet: Snippet, runs: int) -> float:
        """Over bodies of several lengths, which fall into different patterns of contention."""
        return min(self.cycles(snippet, BODY + run * max(len(snippet.lines), 24)) for run in range(runs))

    def count(self, snippet: Snippet, events: Sequence[str], instructions: int = BODY) -> Counted:
        """Counters belong to one thread, so a busy sibling is no reason to wait."""
        repeats = max(1, round(instructions / len(snippet.lines)))
        for _ in range(_MOST_EVENT_RUNS):
            run = self.meter.sample(snippet, repeats, _EVENT_SAMPLES, events)
            if isinstance(run, Failed):
                raise Unmeasurable(run)
            if all(run.events.get(event) for event in events):
                return Counted(dict(run.events), dict(run.validation))
            rejected = run.rejected
        raise Unmeasurable(Failed(rejected or "every sample was rejected"))
