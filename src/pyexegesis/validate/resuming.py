"""Starting a run in the history, or taking up one that was cut short."""

import os
from collections.abc import Mapping
from typing import Any

from pyexegesis.core.files import StrPath
from pyexegesis.core.findings import RecordKey
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import Warn
from pyexegesis.measure.session import Settings, Task
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.journal import Journal, plan_digest
from pyexegesis.validate.history.runs import Run, count_records, find_run, list_runs, now
from pyexegesis.validate.history.stored import load_records
from pyexegesis.validate.lab import Lab
from pyexegesis.validate.options import Policy, Scope

# Less than the time between two nights, so that no night passes on the values of the one before.
_MOST_HOURS_TO_RESUME = 12


def _is_recent(run: Run) -> bool:
    return abs(run.age_in_days) * 24 < _MOST_HOURS_TO_RESUME


def interrupted_scope(database: Database) -> Scope:
    """A bare --resume carries on with whatever the last run was doing."""
    runs = list_runs(database)
    if runs and runs[-1].state == "interrupted" and _is_recent(runs[-1]):
        scope = Scope._make(runs[-1].options[name] for name in Scope._fields)
        if "-" not in (scope.snippet, scope.opcodes_file):
            return scope
    return Scope()


def open_journal(
    database: Database,
    lab: Lab,
    scope: Scope,
    tasks: Mapping[RecordKey, Task],
    settings: Settings,
    model: StrPath | None,
    policy: Policy,
    warn: Warn,
) -> Journal:
    files = {
        "opcodes_file": scope.opcodes_file,
        "snippet": scope.snippet,
        "model": model,
        "tables": settings.tables,
        "accepted": policy.accepted,
    }
    options: dict[str, Any] = scope._asdict() | {"source": settings.source, "fail_on": policy.failing}
    options |= {
        name: path if path in (None, "-") else os.path.abspath(path or "") for name, path in files.items()
    }
    plan = plan_of(lab, tasks, settings)
    journal = Journal(database)
    run = _resumable(database, plan, warn) if policy.resume else None
    if run and journal.resume(run, options | {"resumed": now()}):
        done = count_records(database, run.id)
        warn(f"resuming run {run.id} of {run.started}, which has {done:,} of its {len(tasks):,} records")
    else:
        journal.start(plan, len(tasks), settings.seed, options)
    journal.add_machines(lab.machines)
    return journal


def _resumable(database: Database, plan: str, warn: Warn) -> Run | None:
    """The latest run with this plan, if it was cut short not long ago."""
    runs = list_runs(database)
    run: Run | None = next((each for each in reversed(runs) if each.plan == plan), None)
    if run and run.state == "interrupted":
        if _is_recent(run):
            return run
        warn(f"run {run.id} is over {_MOST_HOURS_TO_RESUME} hours old, so a new run starts")
    elif runs and runs[-1].state == "interrupted":
        warn(f"run {runs[-1].id} had other opcodes, modes, CPU, model, seed or source, so a new run starts")
    return None


def start_afresh(database: Database, journal: Journal, lab: Lab, warn: Warn) -> None:
    """In place of a resumed run that got nowhere, whose old values must not pass for new ones."""
    journal.commit()
    run = find_run(database, str(journal.run))
    warn(f"no machine measures what run {run.id} lacks, so a new run starts")
    del run.options["resumed"]
    journal.start(run.plan, run.planned, run.seed, run.options)
    journal.add_machines(lab.machines)


def plan_of(lab: Lab, tasks: Mapping[RecordKey, Task], settings: Settings) -> str:
    tables = settings.tables if settings.tables in (None, "-") else os.path.abspath(settings.tables or "")
    conditions = {"seed": str(settings.seed), "source": settings.source, "tables": tables}
    if any(key.opcode is None for key in tasks):
        # A file's text may have changed since, and there is little to save.
        conditions["snippet"] = os.urandom(8).hex()
    return plan_digest({each.id: each.model_id for each in lab.processors}, conditions, tasks)


def trusted_records(database: Database, journal: Journal, lab: Lab) -> dict[RecordKey, Measurement]:
    """What the run has so far. Those that the lab no longer stands by are deleted from it."""
    records = load_records(database, journal.run)
    if cpus := lab.discredited(records.values()):
        records = {key: record for key, record in records.items() if record.cpu not in cpus}
        journal.keep_only(records.values())
    return records
