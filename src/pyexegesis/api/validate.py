"""Checking a scheduling model against the hardware, night after night."""

import gc
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from pyexegesis.core.files import StrPath
from pyexegesis.core.findings import RecordKey
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import Warn, unknown_name
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import DEFAULT_TIMEOUT, Settings, SourceChoice, Task
from pyexegesis.measure.tasks import make_tasks, parse_modes
from pyexegesis.tables import load_isa
from pyexegesis.tables.selection import check_one_kind, select_opcodes
from pyexegesis.validate.accepted import read_accepted
from pyexegesis.validate.baseline import baseline_updates, with_excursions
from pyexegesis.validate.doubts import widespread_failures
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.excursions import load_excursions
from pyexegesis.validate.history.stored import load_baseline
from pyexegesis.validate.lab import Lab, LocalLab
from pyexegesis.validate.options import Policy, Scope
from pyexegesis.validate.results import Results
from pyexegesis.validate.resuming import (
    interrupted_scope,
    open_journal,
    plan_of,
    start_afresh,
    trusted_records,
)
from pyexegesis.validate.review import Checked, FailOn, Review, standings_against, trusted
from pyexegesis.validate.rounds import Progress, Rounds
from pyexegesis.validate.saved import results_of_run

__all__ = ["Policy", "Scope", "validate", "validate_in"]


def validate(
    modes: str | Iterable[str] = (),
    *,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
    snippet: StrPath | None = None,
    asm: str | None = None,
    db: StrPath | None = None,
    resume: bool = False,
    update_baseline: bool = False,
    fail_on: FailOn = "new",
    accepted: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    source: SourceChoice = "auto",
    tables: StrPath | None = None,
    core: int | None = None,
    jobs: int = 1,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
) -> Results:
    """Measure on this machine, confirm what differs, and set it against the baseline in `db`.

    The options are the command's, and `.review.exit_code` of the result is its exit code.
    """
    scope = Scope(_listed(modes), _listed(opcodes), opcodes_file, all_opcodes, snippet, asm)
    policy = Policy(db, resume, update_baseline, fail_on, accepted)
    settings = Settings(source, tables, seed, timeout)
    with Executor(
        settings, cpu=cpu, arch=arch, model=model, core=core, jobs=jobs, wait_for_core=True, warn=warn
    ) as executor:
        return validate_in(LocalLab(executor), scope, policy, settings, model, warn, progress)


def validate_in(
    lab: Lab,
    scope: Scope,
    policy: Policy,
    settings: Settings,
    model: StrPath | None = None,
    warn: Warn = warnings.warn,
    progress: Progress | None = None,
) -> Results:
    """`settings` and `model` are those that the lab measures and judges with."""
    if policy.fail_on not in get_args(FailOn):
        raise unknown_name("--fail-on", policy.fail_on, get_args(FailOn))
    accepted = read_accepted(policy.accepted)
    accepted.check_names([processor.id for processor in lab.processors], warn)
    for processor in lab.processors:
        if processor.model and processor.model.is_default:
            warn(
                f"{processor.id} has no scheduling model to check; `report --tablegen --like CPU` drafts one"
            )
    with Database(policy.db, create=True) as database, _collector_paused():
        if policy.resume and scope == Scope():
            scope = interrupted_scope(database)
        tasks, literal = _plan(lab, scope)
        with open_journal(database, lab, scope, tasks, settings, model, policy, warn) as journal:
            while True:
                stored = trusted_records(database, journal, lab)
                rounds = Rounds(lab, tasks, settings.seed, journal, stored, progress)
                rounds.measure_all()
                subjects = {
                    (check.key.cpu, check.key.subject): None
                    for _, checks in rounds.checked
                    for check in checks[:1]
                }
                baseline = load_baseline(database, subjects)
                noise = rounds.confirm(
                    baseline, lambda check: policy.failing == "any" and not accepted.covers(check)
                )
                if lab.await_more():
                    if scope.snippet != "-" != scope.opcodes_file:  # standard input can be read only once
                        tasks, literal = _plan(lab, scope)
                        journal.replan(plan_of(lab, tasks, settings), len(tasks))
                elif rounds.lost and journal.is_only_resumed:
                    start_afresh(database, journal, lab, warn)
                else:
                    break

            checked = rounds.checked
            checks = trusted(checked, noise)
            standings = standings_against(baseline, checks)
            updates = with_excursions(baseline, checks, load_excursions(database, journal.run))
            updates |= baseline_updates(checks, standings, baseline | updates, policy.update_baseline)
            records = [record for record, _ in checked]
            errors = [
                *(f"{each}; the baseline is unchanged. `pyexegesis doctor` has advice" for each in noise),
                *_unmeasured(records, literal, bool(scope.modes)),
                *_unanswered(rounds.lost),
                *lab.absences(),
            ]
            errors = errors or [*widespread_failures(records), *_nothing_measured(checked)]
            review = Review(checked, standings, accepted, policy.failing, errors)
            findings = [
                (check.key, check.value, check.model, review.standings[check.key])
                for check in checks
                if check.key in standings
            ]
            # Some may have joined since the start.
            journal.add_machines(lab.machines)
            journal.finish(findings, updates, review.counts, errors, review.exit_code, not rounds.lost)
        return results_of_run(database, journal.run, review)


def _listed(words: str | Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A sweep keeps a million objects and makes no cycles, so scanning them would only cost seconds."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _plan(lab: Lab, scope: Scope) -> tuple[dict[RecordKey, Task], frozenset[str]]:
    """The tasks, and the opcodes that were named one by one."""
    modes = parse_modes(scope.modes or "all")
    if not (scope.opcodes or scope.all_opcodes) and scope.opcodes_file is scope.snippet is scope.asm is None:
        scope = scope._replace(all_opcodes=True)
    tasks: dict[RecordKey, Task] = {}
    literal: frozenset[str] = frozenset()
    check_one_kind(**{name: value for name, value in scope._asdict().items() if name != "modes"})
    for processor in lab.processors:
        names: Sequence[str] = ()
        if scope.snippet is None and scope.asm is None:
            names, named = select_opcodes(
                load_isa(processor.arch), scope.opcodes, scope.opcodes_file, scope.all_opcodes
            )
            literal |= named
        own = make_tasks(processor, modes, names, scope.snippet, scope.asm)
        tasks |= {RecordKey(processor.id, task.opcode, task.mode): task for task in own}
    return tasks, literal


def _unmeasured(records: Iterable[Measurement], literal: frozenset[str], modes_named: bool) -> list[str]:
    """A store has no latency, which is no error unless that mode was asked for."""
    named = [record for record in records if record.opcode is None or record.opcode in literal]
    measured = {(record.cpu, record.opcode) for record in named if record.status != "unsupported"}
    return [
        f"{record.opcode or 'the snippet'} ({record.mode}): {record.reason}"
        for record in named
        if record.status == "failed"
        or (record.status == "unsupported" and (modes_named or (record.cpu, record.opcode) not in measured))
    ]


def _nothing_measured(checked: Sequence[Checked]) -> Iterator[str]:
    with_values = {record.cpu for record, checks in checked if checks}
    for cpu in dict.fromkeys(record.cpu for record, _ in checked if record.cpu not in with_values):
        reasons = Counter(record.reason for record, _ in checked if record.cpu == cpu)
        yield f"nothing could be measured on {cpu}, so nothing was judged ({reasons.most_common(1)[0][0]})"


def _unanswered(lost: Iterable[RecordKey]) -> list[str]:
    counts = Counter(key.cpu for key in lost)
    return [f"no machine measured {count} records for {cpu}; --resume will" for cpu, count in counts.items()]
