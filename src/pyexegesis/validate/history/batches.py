"""Whole records, compressed against those of an earlier night, from which only their readings differ."""

import sqlite3
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_Parameter = zstd.CompressionParameter
_ALONE: dict[int, int] = {_Parameter.compression_level: 4, _Parameter.checksum_flag: 1}
# Long matches find the same record in the base.
_AGAINST_BASE = _ALONE | {_Parameter.compression_level: 9, _Parameter.enable_long_distance_matching: 1}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_MOST_RECORDS = 512  # a base is read whole for each batch that uses it
# A base that saves less than a third has gone stale, so the batch becomes the base.
_WORTH_A_BASE = 2 / 3

Batch = tuple[bytes, bytes | None]
"""As it is stored, with its base."""


def add_batches(
    connection: sqlite3.Connection, run: int, keys: Sequence[tuple[int, int | None]], lines: Sequence[bytes]
) -> None:
    """Each line comes with its key, and that key's base."""
    by_base: dict[int | None, dict[int, bytes]] = {}
    for (key, base), line in zip(keys, lines, strict=True):
        by_base.setdefault(base, {})[key] = line
    for base, records in by_base.items():
        numbers = list(records)
        for start in range(0, len(numbers), _MOST_RECORDS):
            some = numbers[start : start + _MOST_RECORDS]
            _add_batch(connection, run, base, some, b"\n".join([records[key] for key in some]))


def _add_batch(
    connection: sqlite3.Connection, run: int, base: int | None, keys: list[int], text: bytes
) -> None:
    insert = "INSERT INTO batches VALUES (NULL,?,?)"
    whole = zstd.compress(text, options=_ALONE)
    if prefix := _base_text(connection, base):
        change = zstd.compress(text, options=_AGAINST_BASE, zstd_dict=_as_prefix(prefix))
        if len(change) < _WORTH_A_BASE * len(whole):
            batch = connection.execute(insert, (run, change)).lastrowid
            connection.execute("INSERT INTO bases VALUES (?,?)", (batch, base))
            return
    batch = connection.execute(insert, (run, whole)).lastrowid
    connection.executemany("UPDATE keys SET base = ? WHERE id = ?", [(batch, key) for key in keys])


def _base_text(connection: sqlite3.Connection, base: int | None) -> bytes | None:
    """None if it is gone or damaged. A pruned batch's ID may have passed to one that has a base."""
    query = "SELECT jsonl FROM batches WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM bases WHERE batch = ?1)"
    row = connection.execute(query, (base,)).fetchone()
    try:
        return row and _text(row[0])
    except (ValueError, TypeError):
        return None


def _as_prefix(text: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(text, is_raw=True).as_prefix


def _text(stored: bytes, prefix: bytes | None = None) -> bytes:
    try:
        if stored[: len(_ZSTANDARD)] != _ZSTANDARD:
            return zlib.decompress(stored)
        return zstd.decompress(stored, _as_prefix(prefix) if prefix else None)
    except (zlib.error, zstd.ZstdError) as error:
        raise ValueError(error) from error


def _has_bases(connection: sqlite3.Connection) -> bool:
    """Schema 1 has none. Only `validate` migrates it, since a reader cannot, and `prune` may have no room."""
    return bool(connection.execute("PRAGMA user_version").fetchone()[0] > 1)


def fetch_batches(connection: sqlite3.Connection, run: int) -> list[Batch]:
    base = "(SELECT jsonl FROM bases JOIN batches ON id = base WHERE batch = own.id)"
    query = f"SELECT jsonl, {base if _has_bases(connection) else 'NULL'} FROM batches AS own"
    return connection.execute(f"{query} WHERE run = ? ORDER BY id", (run,)).fetchall()


def texts_of(batches: Iterable[Batch]) -> Iterator[str]:
    """ValueError if one is damaged."""
    for stored, base in batches:
        yield _text(stored, base and _text(base)).decode()


def delete_records(connection: sqlite3.Connection, run: int) -> None:
    """With their repeats and findings. A batch stays for as long as it is the base of another run's."""
    if _has_bases(connection):
        connection.execute("DELETE FROM bases WHERE batch IN (SELECT id FROM batches WHERE run = ?)", (run,))
        unused = "run IN (0, ?) AND NOT EXISTS (SELECT 1 FROM bases WHERE base = id)"
        connection.execute(f"DELETE FROM batches WHERE {unused}", (run,))
        connection.execute("UPDATE batches SET run = 0 WHERE run = ?", (run,))
        tables = ["packed_records", "packed_findings", "repeats"]
    else:
        tables = ["batches", "records", "findings", "repeats"]
    for table in tables:
        connection.execute(f"DELETE FROM {table} WHERE run = ?", (run,))
