"""Listing and pruning runs."""

import json
import os
import sqlite3
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pyexegesis.errors import InputError
from pyexegesis.validate.history.database import Database

_FROM_THE_END = {"latest": 1, "previous": 2}
_SECONDS_IN_DAY = 86400


class MachineInfo(NamedTuple):
    name: str
    cpu: str  # the target ID that it measures for
    model_id: str | None
    metadata: dict[str, Any]


class StoredRun(NamedTuple):
    id: int
    started: str
    finished: str | None
    state: Literal["running", "interrupted", "finished"]
    version: str
    seed: int
    options: dict[str, Any]
    plan: str
    planned: int
    exit_code: int | None
    errors: list[str]
    counts: dict[str, dict[str, int]]  # by target ID, as in Review.counts
    machines: list[MachineInfo]

    @property
    def is_judged(self) -> bool:
        """It came to its end, though perhaps without the records of machines that were lost."""
        return self.exit_code is not None

    @property
    def setup(self) -> dict[str, str]:
        """What can move a measured value, of all that is recorded."""
        return {"pyexegesis": self.version} | {
            name: ", ".join(sorted({str(machine.metadata.get(name)) for machine in self.machines}))
            for name in ("signature", "microcode", "platform")
        }

    @property
    def age_in_days(self) -> float:
        return (datetime.now(UTC) - datetime.fromisoformat(self.started)).total_seconds() / _SECONDS_IN_DAY


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def this_process() -> str:
    import psutil

    return json.dumps([os.uname().nodename, os.getpid(), psutil.Process().create_time()])


def list_runs(database: Database) -> list[StoredRun]:
    """The oldest first."""
    with database.reading("hosts", "runs") as connection:
        hosts = connection.execute("SELECT * FROM hosts").fetchall()
        rows = connection.execute("SELECT * FROM runs ORDER BY id").fetchall()
    with database.explained(), database.parsing():
        machines: dict[int, list[MachineInfo]] = {}
        for run, name, cpu, model_id, metadata in hosts:
            machines.setdefault(run, []).append(MachineInfo(name, cpu, model_id, json.loads(metadata)))
        return [_run(database, row, machines.get(row[0], [])) for row in rows]


def _run(database: Database, row: tuple[Any, ...], machines: list[MachineInfo]) -> StoredRun:
    number, started, finished, version, seed, options, plan, planned, owner, exit_code, errors, counts = row
    return StoredRun(
        number,
        started,
        finished,
        "finished"
        if finished
        else "running"
        if database.file.is_claimed(number, bool(owner))
        else "interrupted",
        version,
        int(seed),
        json.loads(options),
        plan,
        planned,
        exit_code,
        json.loads(errors),
        json.loads(counts),
        machines,
    )


def is_run_name(name: str) -> bool:
    return (name.isascii() and name.isdigit()) or name.lower() in _FROM_THE_END


def find_run(database: Database, name: str) -> StoredRun:
    """By its number, or `latest` or `previous` of those that came to an exit code, whole or not."""
    runs = list_runs(database)
    if back := _FROM_THE_END.get(name.lower()):
        found = [run for run in runs if run.is_judged][::-1][back - 1 :]
    else:
        found = [run for run in runs if str(run.id) == name.lstrip("0")]
    if not found:
        raise InputError(
            f"{database.path} has no run {name[:40]!r}; `pyexegesis history list` shows its runs"
        )
    return found[0]


def count_records(database: Database, run: int) -> int:
    with database.reading() as connection:
        count: int = connection.execute("SELECT count(*) FROM records WHERE run = ?", (run,)).fetchone()[0]
    return count


def delete_run(database: Database, run: int) -> bool:
    """False if a process has it in hand."""
    from pyexegesis.validate.history.batches import delete_records

    def delete(connection: sqlite3.Connection) -> bool:
        # No other process can claim it during the transaction.
        if database.file.is_claimed(run):
            return False
        delete_records(connection, run)
        connection.execute("DELETE FROM hosts WHERE run = ?", (run,))
        connection.execute("DELETE FROM runs WHERE id = ?", (run,))
        return True

    return database.make_room(delete)
