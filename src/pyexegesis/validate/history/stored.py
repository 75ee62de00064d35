"""Reading what runs have stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from pyexegesis.analysis.checks import Result, checks_of
from pyexegesis.core.changes import BaselineEntry, Standing
from pyexegesis.core.keys import PORT, Key, RecordKey
from pyexegesis.core.memo import Memo
from pyexegesis.core.observation import subject_of
from pyexegesis.errors import InputError
from pyexegesis.formats.measurements import result_of
from pyexegesis.formats.records import Damaged, NewerFormat, read_json
from pyexegesis.validate.history.batches import fetch_batches, texts_of
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.runs import list_runs

_new = tuple.__new__  # as `_make`, in a third of the time
RECENT_RUNS = 30  # a month of nights; each has tens of thousands of findings to look through
_VALUE = "SELECT value FROM records WHERE run = ? AND cpu = ? AND opcode = ? AND mode = ? AND status = 'ok'"


def load_records(database: Database, run: int) -> dict[RecordKey, Result]:
    """With their repeats."""
    with database.reading("repeats") as connection:
        if not connection.execute("SELECT 1 FROM runs WHERE id = ?", (run,)).fetchone():
            raise InputError(f"{database.path}: run {run} has just been pruned")
        batches = fetch_batches(connection, run)
        repeats = connection.execute("SELECT * FROM repeats WHERE run = ?", (run,)).fetchall()
        (count,) = connection.execute("SELECT count(*) FROM records WHERE run = ?", (run,)).fetchone()
    records = {}
    later = {row[1:4]: row[4] for row in repeats}
    with database.parsing():
        for text in texts_of(batches):
            try:
                for _, record in read_json(text):
                    if isinstance(record, Damaged):
                        raise InputError(f"{database.path}: run {run} has a damaged record: {record.reason}")
                    subject = record.opcode or subject_of(record.asm, record.details.get("occurrence", 0))
                    key = RecordKey(record.cpu, subject, record.mode)
                    # Release 0.1.0 had one snippet a run, under no name.
                    records[key] = result_of(record, later.get(key) or later.get((key.cpu, "", key.mode)))
            except NewerFormat as error:
                raise InputError(f"{database.path}: run {run}: {error}") from error
        if len(records) != count:
            raise database.damaged(f"run {run} has {len(records)} of its {count} records")
    return records


def load_standings(database: Database, run: int, records: Iterable[Result]) -> dict[Key, Standing]:
    """Release 0.1.0 had a finding for each set of ports. That of the worst stands for them all."""
    query = "SELECT cpu, opcode, mode, path, state, moved, old_value, old_model FROM findings WHERE run = ?"
    with database.reading("findings") as connection:
        stored = {_new(Key, row[:4]): _new(Standing, row[4:]) for row in connection.execute(query, (run,))}
    if not any(key.is_port and not key.is_port_usage for key in stored):
        return stored
    checks = checks_of(each for each in records if each.assessment.resources)
    usages = {check.key: check.name for check in checks if check.key.is_port_usage}
    standings = {
        key: each for key, each in stored.items() if not key.is_port or key._replace(path=PORT) not in usages
    }
    for key, name in usages.items():
        if standing := stored.get(key) or stored.get(key._replace(path=name)):
            standings[key] = standing
    return standings


def load_baseline(database: Database, keys: Iterable[Key]) -> dict[Key, BaselineEntry]:
    """The entries of these keys' subjects on their CPUs, in every mode."""
    subjects = dict.fromkeys((key.cpu, key.subject) for key in keys)
    query = "SELECT * FROM baselines WHERE cpu = ? AND opcode = ?"
    with database.reading("baselines") as connection:
        connection.text_factory = cache(bytes.decode)  # a sweep's names, each made once
        numbers = Memo[object, object](lambda value: value).__getitem__  # and its few thousand readings
        entries = {
            _new(Key, row[:4]): _new(BaselineEntry, (*map(numbers, row[4:9]), row[9], row[10]))
            for subject in subjects
            for row in connection.execute(query, subject)
        }
    # Release 0.1.0 had an entry for each set of ports, and judged fewer of them. So its findings stay known,
    # but its values cannot be compared with ours.
    known = {
        key._replace(path=PORT): entry._replace(model=None)
        for key, entry in entries.items()
        if entry.is_finding and key.is_port and not key.is_port_usage
    }
    return known | entries if known else entries


def load_trend(database: Database, runs: Sequence[int], key: RecordKey) -> list[float | None]:
    """One record's value in each of these runs."""
    with database.reading() as connection:
        return [(connection.execute(_VALUE, (run, *key)).fetchone() or [None])[0] for run in runs]


def load_excursions(database: Database, run: int) -> dict[Key, list[float]]:
    """What was read of each value that has gone twice, on hosts that were set up as this run's are.

    One that went once and came back may have been a real change, which was then undone.
    """
    runs = list_runs(database)
    setup = next(each.setup for each in runs if each.id == run)
    alike = [each.id for each in runs if each.finished and not each.errors and each.setup == setup]
    alike = alike[-RECENT_RUNS:]
    moves = (
        "SELECT cpu, opcode, mode, path, findings.value FROM findings JOIN baselines"
        " USING (cpu, opcode, mode, path)"
        " WHERE findings.run = ? AND moved = 'hardware' AND findings.run > baselines.run"
    )
    away: dict[Key, dict[int, float]] = defaultdict(dict)
    with database.reading() as connection:
        for number in alike:
            for row in connection.execute(moves, (number,)):
                away[Key._make(row[:4])][number] = row[4]
        return {
            key: list(values.values())
            for key, values in away.items()
            if any(
                connection.execute(_VALUE, (number, key.cpu, key.subject, key.mode)).fetchone()
                for number in alike
                if min(values) < number < max(values) and number not in values
            )
        }
