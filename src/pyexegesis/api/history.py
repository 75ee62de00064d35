"""Listing and pruning the runs in a history."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError
from pyexegesis.validate.history import runs
from pyexegesis.validate.history.database import Database


def list_runs(db: StrPath | None = None) -> list[dict[str, Any]]:
    """A record for each run, the oldest first."""
    with Database(db) as database:
        return [_record(database, run) for run in runs.list_runs(database)]


def prune(
    db: StrPath | None = None,
    *,
    names: Iterable[str] = (),
    keep: int | None = None,
    older_than_days: float | None = None,
    dry_run: bool = False,
) -> list[dict[str, Any]]:
    """Delete the runs named, or those that are neither among the `keep` latest nor young enough.

    Returns their records. Baselines stay, and so does a run that is still going.
    """
    names = list(names)
    if bool(names) == (keep is not None or older_than_days is not None):
        raise InputError("name the runs to delete, or else give --keep N, --older-than DAYS or both")
    if (keep or 0) < 0 or not (older_than_days or 0) >= 0:
        raise InputError("--keep and --older-than take numbers that are not negative")
    with Database(db, write=not dry_run) as database:
        chosen = [runs.find_run(database, name) for name in names] or [
            run
            for run in runs.list_runs(database)[::-1][keep:][::-1]
            if older_than_days is None or run.age_in_days >= older_than_days
        ]
        records = {run.id: _record(database, run) for run in chosen if run.state != "running"}
        return [record for run, record in records.items() if dry_run or runs.delete_run(database, run)]


def _record(database: Database, run: runs.StoredRun) -> dict[str, Any]:
    counts = sum(map(Counter, run.counts.values()), Counter[str]())
    return {
        "run": run.id,
        "started": run.started,
        "finished": run.finished,
        "state": run.state,
        "cpu": ",".join(dict.fromkeys(machine.cpu for machine in run.machines)),
        "model_id": ",".join(dict.fromkeys(machine.model_id for machine in run.machines if machine.model_id))
        or None,
        "seed": run.seed,
        "records": run.planned if run.finished else runs.count_records(database, run.id),
        "planned": run.planned,
        "findings": counts["differs"] if run.is_judged else None,
        "new": counts["new"] + counts["worse"] if run.is_judged else None,
        "fixed": counts["fixed"] if run.is_judged else None,
        "exit_code": run.exit_code,
        "errors": run.errors,
        "version": run.version,
        "options": run.options,
        "hosts": [machine._asdict() for machine in run.machines],
    }
