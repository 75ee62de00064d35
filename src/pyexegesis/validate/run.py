"""One run of a validation: plan, measure, confirm what differs, set it against the baseline, and store."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.core.changes import FailOn, check_fail_on, fails
from pyexegesis.core.files import StrPath
from pyexegesis.core.keys import RecordKey
from pyexegesis.core.observation import Observation
from pyexegesis.core.processes import collector_paused, release_memory
from pyexegesis.core.scope import Scope, absolute
from pyexegesis.errors import Warn
from pyexegesis.measure.session import Settings
from pyexegesis.validate.accepted import Accepted, read_accepted
from pyexegesis.validate.baseline import Baseline, baseline_updates, standing_of, with_excursions
from pyexegesis.validate.doubts import Noise, widespread_failures, without_noisy
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.journal import Journal
from pyexegesis.validate.history.runs import count_records, list_runs, now
from pyexegesis.validate.history.stored import load_baseline, load_excursions, load_records
from pyexegesis.validate.measurer import Measurer
from pyexegesis.validate.plan import interrupted_scope, make_plan, resumable_run
from pyexegesis.validate.results import Results, results_of_run
from pyexegesis.validate.review import Review
from pyexegesis.validate.rounds import Progress, Rounds


class Policy(NamedTuple):
    """Where a run is kept, and what makes it fail."""

    db: StrPath | None = None
    resume: bool = False
    update_baseline: bool = False
    fail_on: FailOn = "new"
    accepted: StrPath | None = None


def run_validation(
    measurer: Measurer,
    scope: Scope,
    policy: Policy,
    settings: Settings,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
    keep_snippets: bool = True,
) -> Results:
    """`settings` and `model` are those that the measurer was given. `keep_snippets` is as for `validate`."""
    check_fail_on(policy.fail_on, ("new", "any", "never"))
    if policy.update_baseline and policy.fail_on == "new":
        policy = policy._replace(fail_on="never")  # what has just been made the baseline is not new
    accepted = read_accepted(policy.accepted)
    accepted.check_names([processor.id for processor in measurer.processors], warn)
    for processor in measurer.processors:
        if processor.model and processor.model.is_default:
            warn(
                f"{processor.id} has no scheduling model to check; `report --tablegen --like CPU` drafts one"
            )
    with Database(policy.db, create=True) as database, collector_paused():
        if policy.resume and scope == Scope():
            scope = interrupted_scope(list_runs(database))
        run = _RunInProgress(measurer, scope, policy, settings, model, accepted, database, warn)
        with run.start_or_resume() as journal:
            review = run.conclude(*run.measure(progress, keep_snippets))
        del run  # with its plan
        release_memory()
        return results_of_run(database, journal.run, review)


class _RunInProgress:
    def __init__(
        self,
        measurer: Measurer,
        scope: Scope,
        policy: Policy,
        settings: Settings,
        model: StrPath | None,
        accepted: Accepted,
        database: Database,
        warn: Warn,
    ) -> None:
        self._measurer, self._scope, self._policy, self._settings = measurer, scope, policy, settings
        self._accepted, self._database, self._warn = accepted, database, warn
        self._plan = make_plan(scope, measurer.processors, settings, warn)
        self._journal = Journal(database)
        self._options: dict[str, Any] = scope.as_options() | {
            "source": settings.source,
            "fail_on": policy.fail_on,
            "model": absolute(model),
            "tables": absolute(settings.tables),
            "accepted": absolute(policy.accepted),
        }

    def start_or_resume(self) -> Journal:
        run = self._policy.resume and resumable_run(list_runs(self._database), self._plan, self._warn)
        if run and self._journal.resume(run, self._options | {"resumed": now()}):
            done, total = count_records(self._database, run.id), len(self._plan.tasks)
            self._warn(f"resuming run {run.id} of {run.started}, which has {done:,} of its {total:,} records")
            self._journal.add_machines(self._measurer.machines)
        else:
            self._start()
        return self._journal

    def _start(self) -> None:
        self._journal.start(self._plan.digest, len(self._plan.tasks), self._settings.seed, self._options)
        self._journal.add_machines(self._measurer.machines)

    def measure(self, progress: Progress | None, keep_snippets: bool) -> tuple[Rounds, Baseline, list[Noise]]:
        """Measures and confirms what the run lacks, again for as long as more machines come."""
        measurer, journal, seed = self._measurer, self._journal, self._settings.seed
        while True:
            rounds = Rounds(measurer, self._plan.tasks, seed, journal, self._kept(), progress, keep_snippets)
            rounds.measure_all()
            baseline = load_baseline(
                self._database, (each.checks[0].key for each in rounds.checked if each.checks)
            )
            noise = rounds.confirm(baseline, self._fails_even_if_known)
            if measurer.await_more():
                if not self._scope.reads_stdin:
                    self._plan = make_plan(self._scope, measurer.processors, self._settings, self._warn)
                    journal.replan(self._plan.digest, len(self._plan.tasks))
            elif rounds.lost and journal.is_only_resumed:
                # A resumed run that got nowhere: its old values must not pass for new ones.
                journal.commit()
                self._warn(f"no machine measures what run {journal.run} lacks, so a new run starts")
                self._start()
            else:
                if self._scope.is_corpus and not noise:
                    rounds.reduce_worst()
                return rounds, baseline, noise

    def _fails_even_if_known(self, finding: Check) -> bool:
        return fails(self._policy.fail_on, "known") and not self._accepted.covers(finding)

    def _kept(self) -> dict[RecordKey, Result]:
        """The records that the run has so far. Those that the measurer has discredited are deleted."""
        records = load_records(self._database, self._journal.run)
        if cpus := self._measurer.discredited(each.observation for each in records.values()):
            records = {key: record for key, record in records.items() if key.cpu not in cpus}
            self._journal.keep_only(records.values())
        return records

    def conclude(self, rounds: Rounds, baseline: Baseline, noise: Sequence[Noise]) -> Review:
        """Sets the values against the baseline, and stores the findings and the new baseline."""
        checked, journal = rounds.checked, self._journal
        checks = checks_of(without_noisy(checked, noise))
        standings = {
            each.key: found for each in checks if (found := standing_of(each, baseline.get(each.key)))
        }
        widened = with_excursions(baseline, checks, load_excursions(self._database, journal.run))
        baseline = {**baseline, **widened} if widened else baseline
        updates = chain(
            widened.items(), baseline_updates(checks, standings, baseline, self._policy.update_baseline)
        )
        records = [each.observation for each in checked]
        errors = [
            *(f"{each}; the baseline is unchanged. `pyexegesis doctor` has advice" for each in noise),
            *_unmeasured(records, self._plan.named, bool(self._scope.modes)),
            *(
                f"no machine measured {count} records for {cpu}; --resume will"
                for cpu, count in Counter(key.cpu for key in rounds.lost).items()
            ),
            *self._measurer.absences(),
        ]
        errors = errors or [*widespread_failures(records), *_nothing_measured(checked)]
        review = Review(
            checked, standings, self._accepted, self._policy.fail_on, errors, self._options["model"]
        )
        journal.add_machines(self._measurer.machines)  # some may have joined since the start
        journal.finish(review.findings, updates, review.counts, errors, review.exit_code, not rounds.lost)
        return review


def _unmeasured(records: Iterable[Observation], literal: frozenset[str], modes_named: bool) -> list[str]:
    """A store has no latency, which is no error unless that mode was asked for."""
    named = [record for record in records if record.subject in literal]
    measured = {(record.cpu, record.subject) for record in named if record.status != "unsupported"}
    return [
        f"{record.opcode or record.name} ({record.mode}): {record.reason}"
        for record in named
        if record.status == "failed"
        or (record.status == "unsupported" and (modes_named or (record.cpu, record.subject) not in measured))
    ]


def _nothing_measured(checked: Sequence[Result]) -> Iterator[str]:
    with_values = {each.observation.cpu for each in checked if each.checks}
    records = [each.observation for each in checked]
    for cpu in dict.fromkeys(record.cpu for record in records if record.cpu not in with_values):
        reasons = Counter(record.reason for record in records if record.cpu == cpu)
        yield f"nothing could be measured on {cpu}, so nothing was judged ({reasons.most_common(1)[0][0]})"
