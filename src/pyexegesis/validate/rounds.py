"""Measuring a run: every task once, then round after round of whatever is in doubt."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.analysis.redundancy import repeated_findings
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.core.changes import HARDWARE
from pyexegesis.core.keys import Key, RecordKey, record_key
from pyexegesis.core.observation import Observation
from pyexegesis.core.processes import release_memory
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
_FEW_RECORDS = 4096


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
        self._keep_snippets, self._shared = keep_snippets, Sharing(keep_snippets)
        self._listings: dict[RecordKey, str] = {}  # the snippets of the records that may be stored again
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
                asm = widened.observation.asm or tuple(self._listings.get(key, "").splitlines())
                self._keep(key, Result(widened.observation._replace(asm=asm), widened.assessment))
        self._listings.clear()

    def confirm(self, baseline: Baseline, fails_run: Callable[[Check], bool]) -> list[Noise]:
        """Returns the machines that are too noisy, on which no more time is spent."""
        noise = noisy_machines(self._checked.values())
        keys, seed, in_doubt, explained = self._first_doubts(noise, baseline, fails_run)
        while True:
            # Only the paths are kept, since a check would keep alive the result that a repeat replaces.
            tasks, paths, borne_out = {}, {}, []
            for key in keys:
                if doubts := list(filter(in_doubt, self._checked[key].checks)):
                    if len(doubts) == 1 and doubts[0].key in explained and self._has_rate_finding(key):
                        borne_out.append(key)
                        continue
                    tasks[key] = _narrowed(self._tasks[key], doubts, baseline)
                    paths[key] = self._shared.same(tuple([check.key.path for check in doubts]))
            if not tasks:
                break
            if len(tasks) > _FEW_RECORDS:
                # Many would be made again in any case, and meanwhile the repeats can have their memory.
                for result in self._checked.values():
                    result.forget_checks()
                release_memory()
            for key, again in self._measure(tasks, seed, "confirming"):
                repeated = self._checked[key] = self._checked[key].with_repeat(again, paths.pop(key))
                if repeated.assessment.port_repeats:
                    repeated.assessment = self._shared.assessment(repeated.assessment)
                self._journal.add_repeats(repeated)
            for key in self.lost.intersection(tasks):
                self._checked[key] = _Unconfirmed(
                    self._checked[key].observation, self._checked[key].assessment
                )
            keys = [*tasks, *borne_out]
            seed += 1
        noisy = {each.machine for each in noise}
        return noise + [each for each in noisy_machines(self._checked.values()) if each.machine not in noisy]

    def _has_rate_finding(self, key: RecordKey) -> bool:
        rate = self._checked[RecordKey(key.cpu, key.subject, "inverse_throughput")]
        return any(check.verdict == "differs" for check in rate.checks)

    def _first_doubts(
        self, noise: Sequence[Noise], baseline: Baseline, fails_run: Callable[[Check], bool]
    ) -> tuple[list[RecordKey], int, Callable[[Check], bool], set[Key]]:
        """The records that may be repeated, the next seed, the test of whether a value needs a repeat, and
        the port findings that need none for as long as the throughput findings that they explain hold."""
        trusted = [each for each in without_noisy(self._checked.values(), noise) if each.checks]
        checks = checks_of(trusted)
        odd = odd_ones_out(checks, baseline)
        failing = {check.key for check in checks if check.verdict == "differs" and fails_run(check)}
        # They are not reported, and another experiment bears them out.
        plain = {each.key for each in checks if each.key.is_port_usage and _has_sure_count(each.observation)}
        explained = {port for port, _ in repeated_findings(checks) if port in plain and port not in baseline}
        explained -= failing
        if len(failing) > _MOST_FAILURES_IN_DOUBT:
            failing.clear()

        def in_doubt(check: Check) -> bool:
            return needs_repeat(check, baseline, check.key in failing) or (
                check.attempts == 1 and check.key in odd
            )

        # A resumed run goes on from the last seed that it used.
        seed = self._seed + max([check.attempts for check in checks], default=1)
        kept = set(map(id, trusted))
        return [key for key, each in self._checked.items() if id(each) in kept], seed, in_doubt, explained

    def reduce_worst(self) -> None:
        from pyexegesis.validate.reduction import reduce_worst

        for record in reduce_worst(self.checked, self._measurer, self._seed):
            self._keep(record_key(record.observation), record)

    def _is_unsettled(self, key: RecordKey) -> bool:
        """Not an unsteady bound, which is slow to get and seldom refutes; nor a user's faulty snippet."""
        record = self._checked[key].observation
        if record.status == "unstable":
            return record.bound != "upper" or record.reason == SHARED_CORE
        if record.status == "failed":
            return record.opcode is not None
        # A sibling thread takes dispatch slots, so padding then counts more than the reorder buffer.
        return record.uop_methods == BOTH and record.bound == "upper"

    def _keep(self, key: RecordKey, record: Result) -> None:
        self._journal.add(record)
        if not self._keep_snippets and key.mode == "inverse_throughput" and record.observation.asm:
            self._listings[key] = "\n".join(record.observation.asm)
        self._checked[key] = record if self._measurer.shares_values else self._shared(record)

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


def _has_sure_count(seen: Observation) -> bool:
    """Two methods gave its uops, and they have not been in doubt."""
    return seen.uop_methods == BOTH and seen.bound == "exact" and "" not in seen.repeats


def _narrowed(task: Task, checks: Sequence[Check], baseline: Baseline) -> Task:
    """No more than it takes to settle these checks."""
    if not isinstance(task, OpcodeTask):
        return task
    if task.mode == "uops":
        seen = checks[0].observation
        is_known = _has_sure_count(seen) and all(check.key.is_port for check in checks)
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
