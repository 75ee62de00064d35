"""Writing the rows behind the views `records` and `findings`, as schema.sql lays them out."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import msgspec

_SCALE = 1e4  # values are measured to four places
_LARGEST = 1e11  # SQLite prints 15 digits
_BY_KEY = itemgetter(1)  # rows that come in order fill their pages
_FIND_OUTCOME = "SELECT id FROM outcomes WHERE (status, bound, model, verdict, moved) IS (?,?,?,?,?)"
_FIND_KEYS = (
    "SELECT id, base FROM (VALUES {}) LEFT JOIN keys"
    " ON (cpu, opcode, mode, path) = (column2, column3, column4, column5) ORDER BY column1"
)
_KEYS_IN_QUERY = 200  # an old SQLite takes 999 parameters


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

    def _keys(self, names: Sequence[tuple[str, ...]]) -> list[tuple[int, int | None]]:
        """The ID and the base for each CPU, opcode, mode and path. Those that are new are added."""
        found: list[Any] = []
        for start in range(0, len(names), _KEYS_IN_QUERY):
            some = names[start : start + _KEYS_IN_QUERY]
            wanted = ",".join([f"({at},?,?,?,?)" for at in range(len(some))])
            found += self._connection.execute(_FIND_KEYS.format(wanted), list(chain.from_iterable(some)))
        (last,) = self._connection.execute("SELECT coalesce(max(id), 0) FROM keys").fetchone()
        missing = dict.fromkeys([name for name, key in zip(names, found, strict=True) if key[0] is None])
        added = {name: number for number, name in enumerate(missing, last + 1)}
        rows = [(number, *name) for name, number in added.items()]
        self._connection.executemany("INSERT INTO keys VALUES (?,?,?,?,?,NULL)", rows)
        return [(added[name], None) if name in added else key for name, key in zip(names, found, strict=True)]

    def add_records(self, rows: Sequence[Sequence[Any]]) -> list[tuple[int, int | None]]:
        """Rows of the view, with the samples as numbers. Returns each one's key, and that key's base."""
        keys, packed = self._keys([(*row[1:4], "") for row in rows]), []
        for key, (run, _, _, _, status, value, bound, model, verdict, samples) in zip(
            keys, rows, strict=True
        ):
            value = _packed(value)
            samples = _packed_samples(samples, value) if samples else None
            packed.append((run, key[0], self._outcome(status, bound, model, verdict, None), value, samples))
        packed.sort(key=_BY_KEY)
        self._connection.executemany("INSERT OR REPLACE INTO packed_records VALUES (?,?,?,?,?)", packed)
        return keys

    def add_findings(self, rows: Iterable[Sequence[Any]]) -> None:
        packed = []
        remaining = iter(rows)
        while some := list(islice(remaining, _KEYS_IN_QUERY)):
            for (key, _), row in zip(self._keys([tuple(row[1:5]) for row in some]), some, strict=True):
                value, model, state, moved, *old = row[5:]
                packed.append(
                    (row[0], key, self._outcome(state, None, model, None, moved), _packed(value), *old)
                )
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
