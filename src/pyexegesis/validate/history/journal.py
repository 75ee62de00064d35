"""Writing one run as it goes."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, Self

import msgspec

from pyexegesis.analysis.checks import Check, Result
from pyexegesis.core.changes import BaselineEntry, Standing
from pyexegesis.core.keys import Key
from pyexegesis.core.observation import Observation
from pyexegesis.errors import InputError
from pyexegesis.formats.measurements import measurement_of, stored_repeats
from pyexegesis.validate.history.batches import add_batches, delete_records
from pyexegesis.validate.history.database import Busy, Database
from pyexegesis.validate.history.packing import Packer
from pyexegesis.validate.history.runs import MachineInfo, StoredRun, now, this_process

# A commit for each record would take longer than measuring it. This much work is at risk.
_COMMIT_SECONDS = 1.0
# Where a commit is slow, as over NFS, there are fewer, so that they take a twentieth of the run.
_WORK_FOR_COMMIT = 20
_MOST_COMMIT_SECONDS = 10  # even there, no more work than this is at risk
_MOST_WAITING = 1536  # records, which take several times their memory while they are written
# Another run's commit takes less. Behind a longer reader, the records wait and measuring goes on.
_BRIEF_WAIT = "PRAGMA busy_timeout = 250"
_encoder = msgspec.json.Encoder(enc_hook=dict)


class Journal:
    """Leaving its `with` block commits what has come. The run is this process's until the database closes."""

    def __init__(self, database: Database) -> None:
        self.run = 0
        self.is_only_resumed = False  # it was taken up, and no record has come since
        self._database = database
        self._owner = this_process()
        self._records: list[Result] = []
        self._repeated: list[Result] = []
        self._due = 0.0

    def start(self, plan: str, planned: int, seed: int, options: Mapping[str, Any]) -> None:
        with self._database.writing() as connection:
            cursor = connection.execute(
                "INSERT INTO runs (started, version, seed, options, plan, planned, owner)"
                " VALUES (?,?,?,?,?,?,?)",
                (now(), version("pyexegesis"), str(seed), json.dumps(options), plan, planned, self._owner),
            )
            self.run, self.is_only_resumed = cursor.lastrowid or 0, False
            self._database.file.claim(self.run)

    def resume(self, run: StoredRun, options: Mapping[str, Any]) -> bool:
        """False if another process has taken the run up, or deleted it, in the meantime."""
        with self._database.writing() as connection:
            query = "UPDATE runs SET owner = ?, options = ? WHERE id = ? AND finished IS NULL"
            if (
                self._database.file.is_claimed(run.id)
                or not connection.execute(query, (self._owner, json.dumps(options), run.id)).rowcount
            ):
                return False
            self.run, self.is_only_resumed = run.id, True
            self._database.file.claim(self.run)
        return True

    @contextmanager
    def _writing(self, *pragmas: str) -> Iterator[sqlite3.Connection]:
        with self._database.writing(*pragmas) as connection:
            if connection.execute("SELECT owner FROM runs WHERE id = ?", (self.run,)).fetchone() != (
                self._owner,
            ):
                raise InputError(
                    f"{self._database.path}: another program has deleted or taken over run {self.run}; "
                    "if hosts share the file, mount it with locks that they all see"
                )
            yield connection

    def add_machines(self, machines: Iterable[MachineInfo]) -> None:
        rows = [(self.run, *machine[:3], json.dumps(machine.metadata)) for machine in machines]
        with self._writing() as connection:
            connection.executemany("INSERT OR REPLACE INTO hosts VALUES (?,?,?,?,?)", rows)

    def add(self, record: Result) -> None:
        self.is_only_resumed = False
        self._records.append(record)
        self._commit_if_due()

    def add_repeats(self, record: Result) -> None:
        """Of a record that has been added already."""
        self._repeated.append(record)
        self._commit_if_due()

    def replan(self, plan: str, planned: int) -> None:
        with self._writing() as connection:
            connection.execute(
                "UPDATE runs SET plan = ?, planned = ? WHERE id = ?", (plan, planned, self.run)
            )

    def keep_only(self, records: Iterable[Result]) -> None:
        """Delete the run's other records. One batch holds many, so all are written again."""
        with self._writing() as connection:
            delete_records(connection, self.run)
        self._records = list(records)
        self._repeated = [each for each in self._records if each.observation.repeats]
        self.commit()

    def _commit_if_due(self) -> None:
        if (started := time.monotonic()) > self._due or len(self._records) + len(
            self._repeated
        ) == _MOST_WAITING:
            with suppress(Busy):
                self.commit(_BRIEF_WAIT)
            ended = time.monotonic()
            pause = min(_WORK_FOR_COMMIT * (ended - started), _MOST_COMMIT_SECONDS)
            self._due = ended + max(pause, _COMMIT_SECONDS)

    def commit(self, *pragmas: str) -> None:
        # The first reading's verdicts are stored, since more repeats may follow.
        records = [measurement_of(each, is_final=False) for each in self._records]
        rows = [
            (
                *self._key(result.observation),
                each.status,
                each.value,
                each.bound,
                each.model,
                each.verdict,
                each.samples,
            )
            for result, each in zip(self._records, records, strict=True)
        ]
        repeats = [(*self._key(each.observation), _json(stored_repeats(each))) for each in self._repeated]
        lines = [_encoder.encode(record.as_record()) for record in records]
        with self._writing(*pragmas) as connection:
            add_batches(connection, self.run, Packer(connection).add_records(rows), lines)
            connection.executemany("INSERT OR REPLACE INTO repeats VALUES (?,?,?,?,?)", repeats)
        self._records, self._repeated = [], []

    def _key(self, record: Observation) -> tuple[int, str, str, str]:
        return self.run, record.cpu, record.subject, record.mode

    def finish(
        self,
        findings: Iterable[tuple[Check, Standing]],
        baseline_updates: Iterable[tuple[Key, BaselineEntry]],
        counts: Mapping[str, Mapping[str, int]],
        errors: Sequence[str],
        exit_code: int,
        is_whole: bool,
    ) -> None:
        """In one transaction, so that a baseline never holds a part of a run."""
        self.commit()
        run = self.run
        with self._writing() as connection:
            connection.execute("DELETE FROM packed_findings WHERE run = ?", (run,))
            Packer(connection).add_findings(
                (run, *each.key, each.value, each.model, *standing) for each, standing in findings
            )
            connection.executemany(
                "INSERT OR REPLACE INTO baselines VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
                ((*key, *remembered, run) for key, remembered in baseline_updates),
            )
            connection.execute(
                "UPDATE runs SET (owner, finished, exit_code, errors, counts) = (NULL,?,?,?,?) WHERE id=?",
                (now() if is_whole else None, exit_code, json.dumps(errors), json.dumps(counts), run),
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            # On a full disk this fails too, and the first error is the one to show.
            with suppress(InputError):
                self.commit(_BRIEF_WAIT)


def _json(value: Any) -> str | None:
    return _encoder.encode(value).decode() if value else None
