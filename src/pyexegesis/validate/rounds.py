"""Measuring a run: every task once, then round after round of whatever is in doubt."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.core.changes import HARDWARE
from pyexegesis.core.keys import RecordKey, record_key
from pyexegesis.measure.sampling import SHARED_CORE
from pyexegesis.measure.session import Task
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.measure.uops.counting import BOTH
from pyexegesis.validate.baseline import Baseline, what_moved
from pyexegesis.validate.doubts import Noise, needs_repeat, noisy_machines, odd_ones_out, without_noisy
from pyexegesis.validate.history.journal import Journal
from pyexegesis.validate.measurer import Measurer
from pyexegesis.validate.sharing import Sharing
from pyexegesis.validate.two_speeds import with_both_speeds

Progress = Callable[[Iterable[Result], int, str], Iterable[Result]]
"""Takes records, their number and a label, and yields the records."""
# A second process reads a steady value within this factor of the first.
_SAME_VALUE = 1.05
# Chance does not make so many findings, so the run fails whatever more repeats would show.
_MOST_FAILURES_IN_DOUBT = 2000


class _Unconfirmed(Result):
    """It was in doubt, and nobody could measure it again, so it gives no finding and no baseline."""

    checks = ()


class Rounds:
    def __init__(
        self,
        measurer: Measurer,
        tasks: Mapping[RecordKey, Task],
        seed: int,
        journal: Journal,
        stored: Mapping[RecordKey, Result],
        progress: Progress | None,
        keep_snippets: bool = True,
    ) -> None:
        self._measurer = measurer
        self._tasks = tasks
        self._seed = seed
        self._journal = journal
        self._progress = progress
        self._checked = dict(stored)
        self._keep_snippets, self._shared = keep_snippets, Sharing()
        self.lost: set[RecordKey] = set()  # asked for, and never answered

    @property
    def checked(self) -> list[Result]:
        return [self._checked[key] for key in self._tasks if key in self._checked]

    def measure_all(self) -> None:
        missing = {key: task for key, task in self._tasks.items() if key not in self._checked}
        for key, record in self._measure(missing, self._seed, "measuring"):
            self._keep(key, record)
        # A burst of noise has usually passed by the end of a sweep.
        unsettled = {
            key: self._tasks[key] for key in missing if key in self._checked and self._is_unsettled(key)
        }
        for key, record in self._measure(unsettled, self._seed, "settling"):
            if record.observation.status == "ok":
                self._keep(key, record)
        rates = {key: each for key, each in self._checked.items() if key.mode == "inverse_throughput"}
        for (key, record), widened in zip(rates.items(), with_both_speeds([*rates.values()]), strict=True):
            if widened is not record:
                self._keep(key, widened)
            if not self._keep_snippets and widened.observation.asm:
                self._checked[key] = self._shared(widened, keep_snippets=False)

    def confirm(self, baseline: Baseline, fails_run: Callable[[Check], bool]) -> list[Noise]:
        """Returns the machines that are too noisy, on which no more time is spent."""
        noise = noisy_machines(self._checked.values())
        keys, seed, in_doubt = self._first_doubts(noise, baseline, fails_run)
        while True:
            # Only the paths are kept, since a check would keep alive the result that a repeat replaces.
            tasks, paths = {}, {}
            for key in keys:
                if doubts := list(filter(in_doubt, self._checked[key].checks)):
                    tasks[key] = _narrowed(self._tasks[key], doubts, baseline)
                    paths[key] = [check.key.path for check in doubts]
            if not tasks:
                break
            for key, again in self._measure(tasks, seed, "confirming"):
                self._checked[key] = self._checked[key].with_repeat(again, paths.pop(key))
                self._journal.add_repeats(self._checked[key])
            for key in self.lost.intersection(tasks):
                self._checked[key] = _Unconfirmed(
                    self._checked[key].observation, self._checked[key].assessment
                )
            keys = list(tasks)
            seed += 1
        noisy = {each.machine for each in noise}
        return noise + [each for each in noisy_machines(self._checked.values()) if each.machine not in noisy]

    def _first_doubts(
        self, noise: Sequence[Noise], baseline: Baseline, fails_run: Callable[[Check], bool]
    ) -> tuple[list[RecordKey], int, Callable[[Check], bool]]:
        """The records that may be repeated, the next seed, and the test of whether a value needs a repeat."""
        trusted = [each for each in without_noisy(self._checked.values(), noise) if each.checks]
        checks = checks_of(trusted)
        odd = odd_ones_out(checks, baseline)
        failing = {check.key for check in checks if check.verdict == "differs" and fails_run(check)}
        if len(failing) > _MOST_FAILURES_IN_DOUBT:
            failing.clear()

        def in_doubt(check: Check) -> bool:
            return needs_repeat(check, baseline, check.key in failing) or (
                check.attempts == 1 and check.key in odd
            )

        # A resumed run goes on from the last seed that it used.
        seed = self._seed + max([check.attempts for check in checks], default=1)
        return [record_key(each.observation) for each in trusted], seed, in_doubt

    def reduce_worst(self) -> None:
        from pyexegesis.validate.reduction import reduce_worst

        for record in reduce_worst(self.checked, self._measurer, self._seed):
            self._keep(record_key(record.observation), record)

    def _is_unsettled(self, key: RecordKey) -> bool:
        """Not an unsteady bound, which is slow to get and seldom refutes; nor a user's faulty snippet."""
        record = self._checked[key].observation
        if record.status == "unstable":
            return record.bound != "upper" or record.reason == SHARED_CORE
        return record.status == "failed" and record.opcode is not None

    def _keep(self, key: RecordKey, record: Result) -> None:
        self._journal.add(record)
        if not self._measurer.shares_values:
            # A throughput may be stored again, with a second speed.
            record = self._shared(record, self._keep_snippets or key.mode == "inverse_throughput")
        self._checked[key] = record

    def _measure(
        self, tasks: Mapping[RecordKey, Task], seed: int, label: str
    ) -> Iterator[tuple[RecordKey, Result]]:
        """Each task's record, at most once."""
        if not tasks:
            return
        work: dict[str, list[Task]] = {}
        for key, task in tasks.items():
            work.setdefault(key.cpu, []).append(task)
        waiting = {key: key for key in tasks}
        with closing(self._measurer.measure(work, seed)) as records:
            for record in self._progress(records, len(tasks), label) if self._progress else records:
                if (key := record_key(record.observation)) in waiting:
                    yield waiting.pop(key), record
        self._journal.commit()
        self.lost.update(waiting)


def _narrowed(task: Task, checks: Sequence[Check], baseline: Baseline) -> Task:
    """No more than it takes to settle these checks."""
    if not isinstance(task, OpcodeTask):
        return task
    if task.mode == "uops":
        seen = checks[0].observation
        # The count places the uops, so it is taken as known only if two methods gave it, and it has held.
        is_sure = tuple(seen.uop_methods) == BOTH and seen.bound == "exact" and "" not in seen.repeats
        is_known = is_sure and all(check.key.is_port for check in checks)
        return task._replace(known_uops=round(seen.value or 0)) if is_known else task
    paths = {
        (check.path.source, check.path.destination): _ceiling(check, baseline)
        for check in checks
        if check.path
    }
    return task._replace(paths=paths) if paths else task._replace(ceiling=_ceiling(checks[0], baseline))


def _ceiling(check: Check, baseline: Baseline) -> float:
    """Where the hardware beats the model, a bound near the first reading refutes it as well as a value.

    It cannot show that the hardware has become slower, so a value that has moved is measured in full.
    """
    old = baseline.get(check.key)
    if check.model is None or (old and what_moved(check, old) in HARDWARE):
        return 0.0
    ceiling = min(check.readings) * _SAME_VALUE
    compared = ceiling - (check.offset or 0)
    return ceiling if verdict_of(compared, check.model, check.uncertainty, "upper") == "differs" else 0.0
