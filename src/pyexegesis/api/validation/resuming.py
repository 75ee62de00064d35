"""Starting a run in the history, or taking up one that was cut short."""

import os
from collections.abc import Mapping
from typing import Any

from pyexegesis.api.validation.lab import Lab
from pyexegesis.api.validation.options import Policy, Scope
from pyexegesis.errors import Warn
from pyexegesis.files import StrPath
from pyexegesis.measure.session import Settings, Task
from pyexegesis.results.findings import RecordKey
from pyexegesis.results.history.database import Database
from pyexegesis.results.history.journal import Journal, plan_digest
from pyexegesis.results.history.runs import list_runs
from pyexegesis.results.history.stored import load_records
from pyexegesis.results.measurement import Measurement


def interrupted_scope(database: Database) -> Scope:
    """A bare --resume carries on with whatever the last run was doing."""
    runs = list_runs(database)
    if runs and runs[-1].state == "interrupted" and runs[-1].options["snippet"] != "-":
        return Scope._make(runs[-1].options[name] for name in Scope._fields)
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
    journal = Journal.resume(database, plan) if policy.resume else None
    if journal is None:
        if policy.resume and (runs := list_runs(database)) and runs[-1].state == "interrupted":
            warn(
                f"run {runs[-1].id} had other opcodes, modes, CPU, model, seed or source, so a new run starts"
            )
        journal = Journal.start(database, plan, len(tasks), settings.seed, options)
    journal.add_machines(lab.machines)
    return journal


def plan_of(lab: Lab, tasks: Mapping[RecordKey, Task], settings: Settings) -> str:
    tables = settings.tables if settings.tables in (None, "-") else os.path.abspath(settings.tables or "")
    conditions = {"seed": str(settings.seed), "source": settings.source, "tables": tables}
    if any(opcode is None for _, opcode, _ in tasks):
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
