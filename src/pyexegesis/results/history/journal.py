"""Writing one run as it goes."""

import hashlib
import json
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Self

import msgspec

from pyexegesis.errors import InputError
from pyexegesis.results.findings import REPEATS, Key, Machine, RecordKey, Remembered, Standing
from pyexegesis.results.history.database import Database
from pyexegesis.results.history.runs import is_alive, now, this_process
from pyexegesis.results.measurement import Measurement

# A commit for each record would take longer than measuring it. This much work is at risk.
_COMMIT_SECONDS = 0.2
_encoder = msgspec.json.Encoder(enc_hook=dict)


def plan_digest(
    models: Mapping[str, str | None], conditions: Mapping[str, Any], keys: Iterable[RecordKey]
) -> str:
    """Equal for two runs whose records can stand for each other's."""
    return hashlib.sha256(
        _encoder.encode([version("pyexegesis"), models, conditions, list(keys)])
    ).hexdigest()


class Journal:
    """Leaving its `with` block commits what has come, and lets another process resume the run."""

    def __init__(self, database: Database, run: int) -> None:
        self.run = run
        self._database = database
        self._records: list[Measurement] = []
        self._repeated: list[Measurement] = []
        self._due = 0.0

    @classmethod
    def start(
        cls, database: Database, plan: str, planned: int, seed: int, options: Mapping[str, Any]
    ) -> Self:
        with database.writing() as connection:
            cursor = connection.execute(
                "INSERT INTO runs (started, version, seed, options, plan, planned, owner)"
                " VALUES (?,?,?,?,?,?,?)",
                (now(), version("pyexegesis"), str(seed), json.dumps(options), plan, planned, this_process()),
            )
        return cls(database, cursor.lastrowid or 0)

    @classmethod
    def resume(cls, database: Database, plan: str) -> Self | None:
        """The latest run with this plan, if it was cut short."""
        with database.writing() as connection:
            query = "SELECT id, finished, owner FROM runs WHERE plan = ? ORDER BY id DESC LIMIT 1"
            latest = connection.execute(query, (plan,)).fetchone()
            if latest is None or latest[1] or is_alive(latest[2]):
                return None
            connection.execute("UPDATE runs SET owner = ? WHERE id = ?", (this_process(), latest[0]))
        return cls(database, latest[0])

    def add_machines(self, machines: Iterable[Machine]) -> None:
        rows = [(self.run, *machine[:3], json.dumps(machine.metadata)) for machine in machines]
        with self._database.writing() as connection:
            connection.executemany("INSERT OR REPLACE INTO hosts VALUES (?,?,?,?,?)", rows)

    def add(self, record: Measurement) -> None:
        self._records.append(record)
        if time.monotonic() > self._due:
            self.commit()

    def add_repeats(self, record: Measurement) -> None:
        """Of a record that has been added already."""
        self._repeated.append(record)
        if time.monotonic() > self._due:
            self.commit()

    def replan(self, plan: str, planned: int) -> None:
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE runs SET plan = ?, planned = ? WHERE id = ?", (plan, planned, self.run)
            )

    def keep_only(self, records: Iterable[Measurement]) -> None:
        """Delete the run's other records. One batch holds many, so all are written again."""
        with self._database.writing() as connection:
            for table in ("batches", "records", "repeats"):
                connection.execute(f"DELETE FROM {table} WHERE run = ?", (self.run,))
        self._records = list(records)
        self._repeated = [each for each in self._records if REPEATS in each.details]
        self.commit()

    def commit(self) -> None:
        records, repeated, self._records, self._repeated = self._records, self._repeated, [], []
        rows = [
            (
                *self._key(each),
                each.status,
                each.value,
                each.bound,
                each.model,
                each.verdict,
                _json(each.samples),
            )
            for each in records
        ]
        repeats = [(*self._key(each), _json(each.details[REPEATS])) for each in repeated]
        lines = _encoder.encode_lines([record.as_record() for record in records])
        with self._database.writing() as connection:
            if records:
                connection.execute(
                    "INSERT INTO batches VALUES (NULL,?,?)", (self.run, zlib.compress(lines, 1))
                )
            connection.executemany("INSERT OR REPLACE INTO records VALUES (?,?,?,?,?,?,?,?,?,?)", rows)
            connection.executemany("INSERT OR REPLACE INTO repeats VALUES (?,?,?,?,?)", repeats)
        self._due = time.monotonic() + _COMMIT_SECONDS

    def _key(self, record: Measurement) -> tuple[int, str, str, str]:
        return self.run, record.cpu, record.opcode or "", record.mode

    def finish(
        self,
        findings: Iterable[tuple[Key, float, float | None, Standing]],
        baseline_updates: Mapping[Key, Remembered],
        counts: Mapping[str, Mapping[str, int]],
        errors: Sequence[str],
        exit_code: int,
        is_whole: bool,
    ) -> None:
        """In one transaction, so that a baseline never holds a part of a run."""
        self.commit()
        run = self.run
        with self._database.writing() as connection:
            connection.execute("DELETE FROM findings WHERE run = ?", (run,))
            connection.executemany(
                "INSERT INTO findings VALUES (?,?,?,?,?,?,?,?,?,?,?)",
                [(run, *key, value, model, *standing) for key, value, model, standing in findings],
            )
            connection.executemany(
                "INSERT OR REPLACE INTO baselines VALUES (?,?,?,?,?,?,?,?,?,?,?,?)",
                [(*key, *remembered, run) for key, remembered in baseline_updates.items()],
            )
            connection.execute(
                "UPDATE runs SET (owner, finished, exit_code, errors, counts) = (NULL,?,?,?,?) WHERE id=?",
                (now() if is_whole else None, exit_code, json.dumps(errors), json.dumps(counts), run),
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            # On a full disk these fail too, and the first error is the one to show.
            with suppress(InputError):
                self.commit()
            with suppress(InputError), self._database.writing() as connection:
                connection.execute("UPDATE runs SET owner = NULL WHERE id = ?", (self.run,))


def _json(value: Any) -> str | None:
    return _encoder.encode(value).decode() if value else None
