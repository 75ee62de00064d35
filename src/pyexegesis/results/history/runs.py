"""Listing and pruning runs."""

import json
import os
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pyexegesis.errors import InputError
from pyexegesis.results.findings import Machine
from pyexegesis.results.history.database import Database

_FROM_THE_END = {"latest": 1, "previous": 2}
# The start time that the kernel gives for a process moves when the clock is set.
_CLOCK_SLACK_SECONDS = 60


class Run(NamedTuple):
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
    machines: list[Machine]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def this_process() -> str:
    import psutil

    return json.dumps([os.uname().nodename, os.getpid(), psutil.Process().create_time()])


def is_alive(owner: str | None) -> bool:
    if owner is None:
        return False
    import psutil

    host, pid, started = json.loads(owner)
    try:
        process = psutil.Process(pid)
        is_same = host == os.uname().nodename and abs(process.create_time() - started) < _CLOCK_SLACK_SECONDS
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def list_runs(database: Database) -> list[Run]:
    """The oldest first."""
    with database.reading() as connection:
        machines: dict[int, list[Machine]] = {}
        for run, name, cpu, model_id, metadata in connection.execute("SELECT * FROM hosts"):
            machines.setdefault(run, []).append(Machine(name, cpu, model_id, json.loads(metadata)))
        rows = connection.execute("SELECT * FROM runs ORDER BY id").fetchall()
    return [_run(row, machines.get(row[0], [])) for row in rows]


def _run(row: tuple[Any, ...], machines: list[Machine]) -> Run:
    number, started, finished, version, seed, options, plan, planned, owner, exit_code, errors, counts = row
    return Run(
        number,
        started,
        finished,
        "finished" if finished else "running" if is_alive(owner) else "interrupted",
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


def find_run(database: Database, name: str) -> Run:
    """By its number, or `latest` or `previous` of those that finished."""
    runs = list_runs(database)
    if back := _FROM_THE_END.get(name.lower()):
        found = [run for run in runs if run.finished][::-1][back - 1 :]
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


def delete_runs(database: Database, runs: Collection[int]) -> None:
    """One at a time, so that the log stays small on a disk that is nearly full."""
    for run in runs:
        with database.writing() as connection:
            for table in ("hosts", "batches", "records", "repeats", "findings"):
                connection.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
            connection.execute("DELETE FROM runs WHERE id = ?", (run,))
        database.shrink()
