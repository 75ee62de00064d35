"""Reading what runs have stored."""

import zlib
from collections.abc import Iterable, Sequence

from pyexegesis.analysis.checks import Result
from pyexegesis.core.changes import Standing
from pyexegesis.core.findings import Key, RecordKey, Remembered
from pyexegesis.errors import InputError
from pyexegesis.formats.measurements import result_of
from pyexegesis.formats.records import Damaged, NewerFormat, read_json
from pyexegesis.validate.history.database import Database


def load_records(database: Database, run: int) -> dict[RecordKey, Result]:
    """With their repeats, in the order in which they came."""
    with database.reading("repeats") as connection:
        if not connection.execute("SELECT 1 FROM runs WHERE id = ?", (run,)).fetchone():
            raise InputError(f"{database.path}: run {run} has just been pruned")
        batches = connection.execute("SELECT jsonl FROM batches WHERE run = ? ORDER BY id", (run,)).fetchall()
        repeats = connection.execute("SELECT * FROM repeats WHERE run = ?", (run,)).fetchall()
        (count,) = connection.execute("SELECT count(*) FROM records WHERE run = ?", (run,)).fetchone()
    records = {}
    later = {RecordKey(cpu, opcode or None, mode): text for _, cpu, opcode, mode, text in repeats}
    with database.parsing():
        for (batch,) in batches:
            try:
                for _, record in read_json(zlib.decompress(batch).decode()):
                    if isinstance(record, Damaged):
                        raise InputError(f"{database.path}: run {run} has a damaged record: {record.reason}")
                    key = RecordKey(record.cpu, record.opcode, record.mode)
                    records[key] = result_of(record, later.get(key))
            except NewerFormat as error:
                raise InputError(f"{database.path}: run {run}: {error}") from error
        if len(records) != count:
            raise database.damaged(f"run {run} has {len(records)} of its {count} records")
    return records


def load_standings(database: Database, run: int) -> dict[Key, Standing]:
    query = "SELECT cpu, opcode, mode, path, state, moved, old_value, old_model FROM findings WHERE run = ?"
    with database.reading("findings") as connection:
        return {Key._make(row[:4]): Standing._make(row[4:]) for row in connection.execute(query, (run,))}


def load_baseline(database: Database, keys: Iterable[Key]) -> dict[Key, Remembered]:
    """The entries of these keys' subjects on their CPUs, in every mode."""
    subjects = dict.fromkeys((key.cpu, key.subject) for key in keys)
    query = "SELECT * FROM baselines WHERE cpu = ? AND opcode = ?"
    with database.reading("baselines") as connection:
        return {
            Key._make(row[:4]): Remembered._make(row[4:11])
            for subject in subjects
            for row in connection.execute(query, subject)
        }


def load_trend(database: Database, runs: Sequence[int], key: RecordKey) -> list[float | None]:
    """One record's value in each of these runs."""
    query = (
        "SELECT value FROM records WHERE run = ? AND cpu = ? AND opcode = ? AND mode = ? AND status = 'ok'"
    )
    with database.reading() as connection:
        return [(connection.execute(query, (run, *key)).fetchone() or [None])[0] for run in runs]
