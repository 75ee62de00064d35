"""A user's code, read in several fresh processes and at several addresses.

The samples of one process agree far better than two runs do, since they share their physical pages, their
place in the caches and the predictors' state. So each round is a new process that reads every piece once.
"""

import math
import random
import statistics
import time
from collections.abc import Generator, Sequence
from itertools import groupby

from pyexegesis.core.measurement import Relative
from pyexegesis.core.observation import Observation
from pyexegesis.measure.code import CodeTask
from pyexegesis.measure.sampling import DISTURBANCES
from pyexegesis.measure.session import Task, rounded
from pyexegesis.measure.workers import WorkerProcess, run_tasks

_FEWEST, _USUAL, _MOST = 3, 5, 13  # readings: for very slow code, where they agree, and where they do not
# With fewer pairs, even the lowest and highest ratio do not give _CONFIDENCE.
_USUAL_PAIRS, _MOST_PAIRS = 8, 32
_CONFIDENCE = 0.99  # of a ratio's interval; above the 95% that is promised, as rounds end on seeing it
_AGREEMENT = 0.02  # readings, or the ends of an interval, that lie closer need no more rounds
_LEAST_RATIO_ERROR = 0.002  # a coarse timer can give the very same ratio in every round
_SECONDS_FOR_EACH = 3.0  # of a piece's readings, past which _FEWEST must do
_MOST_TOGETHER = 256  # pieces in one set of rounds, so that records keep coming
_PLACEMENTS, _LINE = 1024, 64  # more lines than any instruction or uop cache has sets


def read_tasks(tasks: Sequence[Task], workers: Sequence[WorkerProcess]) -> Generator[Observation, None, None]:
    """As `run_tasks`, with the readings of each piece of a user's code made into one."""
    if workers[0].session.settings.dry_run or not any(isinstance(task, CodeTask) for task in tasks):
        yield from run_tasks(tasks, workers)
        return
    for is_repeated, run in groupby(
        tasks, lambda task: isinstance(task, CodeTask) and task.piece.is_repeated
    ):
        group = list(run)
        if not is_repeated:
            yield from run_tasks(group, workers)
            continue
        pieces = [task for task in group if isinstance(task, CodeTask)]
        for first in range(0, len(pieces), _MOST_TOGETHER):
            yield from _in_rounds(pieces[first : first + _MOST_TOGETHER], workers)


class Series:
    """The readings of one task, by round."""

    def __init__(self, task: CodeTask, reference: "Series | None" = None) -> None:
        self.task, self.reference = task, reference
        self.readings: dict[int, Observation] = {}

    @property
    def values(self) -> dict[int, float]:
        """Those of the soundest kind of reading that there are enough of."""
        valued = {turn: each for turn, each in self.readings.items() if each.value is not None}
        settled = {turn: each for turn, each in valued.items() if each.status == "ok"}
        quiet = {turn: each for turn, each in valued.items() if each.reason not in DISTURBANCES}
        chosen = next((kind for kind in (settled, quiet) if len(kind) >= _FEWEST), valued)
        if len(quiet) > 2 * len(chosen):
            chosen = quiet  # the few that settled do not speak for the code
        return {turn: each.value or 0.0 for turn, each in chosen.items()}

    @property
    def has_ended(self) -> bool:
        """A count of uops does not vary, and neither does a fault."""
        failures = [each for each in self.readings.values() if each.value is None]
        return bool(self.readings) and (self.task.mode == "uops" or len(failures) > len(self.values))

    def wants_more(self, is_late: bool) -> bool:
        if self.has_ended or (is_late and len(self.readings) >= _FEWEST):
            return False
        values, count = self.values, len(self.readings)
        if count < _USUAL:
            return True
        is_disturbed = [self.readings[turn].reason in DISTURBANCES for turn in values]
        if self.reference and not self.reference.has_ended and count < _MOST_PAIRS:
            ratios = self._ratios()
            low, high = _median_interval(ratios) if len(ratios) >= _USUAL_PAIRS else (0, 1)
            if high > low * (1 + _AGREEMENT) and not (all(is_disturbed) and count >= _USUAL_PAIRS):
                return True
        is_scattered = len(values) < _USUAL or max(values.values()) > min(values.values()) * (1 + _AGREEMENT)
        return count < _MOST and not all(is_disturbed) and (is_scattered or any(is_disturbed))

    def observation(self) -> Observation:
        """The median reading, with an uncertainty that covers the others and so the next run's."""
        values = self.values
        if self.has_ended or not values:
            return min(self.readings.values(), key=lambda each: each.value is not None)
        readings = sorted((self.readings[turn] for turn in values), key=lambda each: each.value or 0.0)
        seen, ordered = readings[len(readings) // 2], sorted(values.values())
        own = statistics.median(each.uncertainty or 0.0 for each in readings)
        doubts = [each.reason for each in readings if each.status != "ok"]
        notes = seen.notes
        if ordered[-1] > ordered[0] * (1 + 2 * _AGREEMENT) and not doubts:
            notes += (f"{len(ordered)} processes read it as {ordered[0]:.2f} to {ordered[-1]:.2f} cycles",)
        counted = [each.events for each in readings if each.events]
        events = {name: statistics.median(each[name] for each in counted) for name in seen.events or ()}
        seen = seen._replace(
            status="unstable" if doubts else "ok",
            reason=doubts[0] if doubts else None,
            value=rounded(statistics.median(ordered)),
            uncertainty=rounded(max(own, _spread(ordered))),
            samples=tuple([sample for each in readings for sample in each.samples]),
            notes=notes,
            events=events or None,
        )
        return self._compared(seen, self.reference.observation()) if self.reference else seen

    def _ratios(self) -> list[float]:
        """To the reference, in the rounds that have both."""
        theirs = self.reference.values if self.reference else {}
        return sorted(value / theirs[turn] for turn, value in self.values.items() if theirs.get(turn, 0) > 0)

    def _compared(self, seen: Observation, first: Observation) -> Observation:
        if not (seen.value and first.value):
            return seen
        ratio, ratios = seen.value / first.value, self._ratios()
        low, high = _median_interval(ratios) if ratios else (ratio, ratio)
        error = _LEAST_RATIO_ERROR
        if len(ratios) < _USUAL_PAIRS:
            error += math.hypot((seen.uncertainty or 0) / seen.value, (first.uncertainty or 0) / first.value)
        low, high = min(low, ratio / (1 + error)), max(high, ratio * (1 + error))
        if first.status != "ok" or first.bound != "exact":
            kind = "is unstable" if first.status != "ok" else "is only a bound"
            seen = seen._replace(notes=(*seen.notes, f"the first variant {kind}, and so is the ratio to it"))
        return seen._replace(relative=Relative(ratio=rounded(ratio), low=rounded(low), high=rounded(high)))


def _in_rounds(tasks: Sequence[CodeTask], workers: Sequence[WorkerProcess]) -> list[Observation]:
    # The first variant runs beside the others even where its own record is not wanted.
    references = {task.mode: Series(task.reference) for task in tasks if task.reference}
    wanted = []
    for task in tasks:
        first = references.get(task.mode)
        is_first = first and first.task.subject == task.subject
        wanted.append(first if first and is_first else Series(task, task.reference and first))
    draw = random.Random(workers[0].session.settings.seed)
    turn, started, is_patient = 0, time.monotonic(), True
    due = wanted
    while due:
        due = list(dict.fromkeys([*due, *(each.reference for each in due if each.reference)]))
        draw.shuffle(due)  # so that none always runs first, or after the same one
        placed = [
            each.task._replace(placement=_LINE * draw.randrange(_PLACEMENTS), is_patient=is_patient)
            for each in due
        ]
        for worker in workers:
            worker.stop()
        # Variants share a process, so that what differs between cores cancels in their ratio.
        for each, seen in zip(due, run_tasks(placed, workers[:1] if references else workers), strict=True):
            each.readings[turn], is_patient = seen, seen.reason not in DISTURBANCES
        turn += 1
        is_late = time.monotonic() > started + _SECONDS_FOR_EACH * (len(wanted) + 1)
        due = [each for each in wanted if each.wants_more(is_late)]
    return [each.observation() for each in wanted]


def _spread(ordered: Sequence[float]) -> float:
    """How far from the median of these readings another run's may lie."""
    if len(ordered) > 2 * _USUAL:
        ordered = ordered[:-1]  # among so many, one may have been disturbed unseen
    middle = statistics.median(ordered)
    furthest = max(middle - ordered[0], ordered[-1] - middle)
    # A few readings are unlikely to have met the ends of their range.
    return furthest * max(1.0, 2 * _USUAL / len(ordered))


def _median_interval(ordered: Sequence[float]) -> tuple[float, float]:
    """By the sign test, which assumes nothing of how the values scatter."""
    count, outside = len(ordered), 0
    while 2 * sum(math.comb(count, k) for k in range(outside + 2)) <= (1 - _CONFIDENCE) * 2**count:
        outside += 1
    return ordered[outside], ordered[-1 - outside]
