"""Writing the rows behind the views `records` and `findings`, as schema.sql lays them out."""

import sqlite3
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import msgspec

_SCALE = 1e4  # values are measured to four places
_LARGEST = 1e11  # SQLite prints 15 digits
_BY_KEY = itemgetter(1)  # rows that come in order fill their pages
_FIND_OUTCOME = "SELECT id FROM outcomes WHERE (status, bound, model, verdict, moved) IS (?,?,?,?,?)"
_FIND_KEY = "SELECT id, base FROM keys WHERE cpu = ? AND opcode = ? AND mode = ? AND path = ?"


class Packer:
    """For one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._outcomes: dict[tuple[object, ...], int] = {}

    def _outcome(self, *values: object) -> int:
        if values not in self._outcomes:
            execute = self._connection.execute
            found = execute(_FIND_OUTCOME, values).fetchone()
            insert = "INSERT INTO outcomes VALUES (NULL,?,?,?,?,?)"
            self._outcomes[values] = found[0] if found else execute(insert, values).lastrowid or 0
        return self._outcomes[values]

    def _key(self, *names: str) -> tuple[int, int | None]:
        execute = self._connection.execute
        found: tuple[int, int | None] | None = execute(_FIND_KEY, names).fetchone()
        return found or (execute("INSERT INTO keys VALUES (NULL,?,?,?,?,NULL)", names).lastrowid or 0, None)

    def add_records(self, rows: Iterable[Sequence[Any]]) -> list[tuple[int, int | None]]:
        """Rows of the view, with the samples as numbers. Returns each one's key, and that key's base."""
        keys, packed = [], []
        for run, cpu, opcode, mode, status, value, bound, model, verdict, samples in rows:
            keys.append(key := self._key(cpu, opcode, mode, ""))
            value = _packed(value)
            samples = _packed_samples(samples, value) if samples else None
            packed.append((run, key[0], self._outcome(status, bound, model, verdict, None), value, samples))
        packed.sort(key=_BY_KEY)
        self._connection.executemany("INSERT OR REPLACE INTO packed_records VALUES (?,?,?,?,?)", packed)
        return keys

    def add_findings(self, rows: Iterable[Sequence[Any]]) -> None:
        packed = [
            (
                run,
                self._key(cpu, opcode, mode, path)[0],
                self._outcome(state, None, model, None, moved),
                _packed(value),
                *old,
            )
            for run, cpu, opcode, mode, path, value, model, state, moved, *old in rows
        ]
        packed.sort(key=_BY_KEY)
        self._connection.executemany("INSERT INTO packed_findings VALUES (?,?,?,?,?,?)", packed)


def _packed(value: float | None) -> float | None:
    if value is None:
        return None
    return (
        count
        if abs(value) < _LARGEST and (count := round(value * _SCALE)) / _SCALE == value
        else float(value)
    )


def _packed_samples(samples: Sequence[float], value: float | None) -> bytes | str:
    if isinstance(value, int) and max(map(abs, samples)) < _LARGEST:
        steps = [round(each * _SCALE) - value for each in samples]
        if [(value + step) / _SCALE for step in steps] == list(samples):
            return msgspec.json.encode(steps)[1:-1]
    return msgspec.json.encode(samples).decode()
