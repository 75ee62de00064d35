"""Opening the database, and turning SQLite's errors into advice."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pyexegesis.errors import InputError
from pyexegesis.files import StrPath, user_directory

SCHEMA_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"pyEx")
_PATIENCE_SECONDS = 120
_REMEDIES = {
    "SQLITE_FULL": "free some space, or use `pyexegesis history prune`; then `validate --resume` carries on",
    "SQLITE_IOERR": "check the disk and its free space; then `validate --resume` carries on",
    "SQLITE_BUSY": f"another program has held it for {_PATIENCE_SECONDS} s",
    "SQLITE_NOTADB": "--db takes a history that `validate` made, or a new file's name",
    "SQLITE_CORRUPT": "restore it from a backup, or start another with --db",
}
_OTHER_REMEDY = "give --db a file in a local directory that you can write to"


def default_path() -> Path:
    return Path(user_directory("XDG_DATA_HOME", "~/.local/share"), "history.db")


class Database:
    def __init__(self, path: StrPath | None = None, create: bool = False) -> None:
        self.path = default_path() if path is None else Path(path)
        if not create and not self.path.exists():
            raise InputError(f"there is no history at {self.path}; `validate` makes one, and --db names it")
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self.path.absolute(), _PATIENCE_SECONDS, isolation_level=None)
        try:
            self._prepare(create)
        except BaseException:
            self.close()
            raise

    def _prepare(self, create: bool) -> None:
        with self.reading() as connection:
            is_empty = _is_empty(connection)
        if is_empty and create:
            with self._explained():
                self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                _use_write_ahead_log(self._connection)
            with self.writing() as connection:
                # Another run may have made the tables while this one waited for the lock.
                if _is_empty(connection):
                    for statement in Path(__file__).with_name("schema.sql").read_text().split(";\n"):
                        connection.execute(statement)
                    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        with self._explained():
            # With a write-ahead log this survives a killed process, and stays whole if the power fails.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            version = self._connection.execute("PRAGMA user_version").fetchone()[0]
            if self._connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{self.path} is not a pyexegesis history; {_REMEDIES['SQLITE_NOTADB']}")
        if version != SCHEMA_VERSION:
            raise InputError(
                f"{self.path} has schema version {version}, and this release reads {SCHEMA_VERSION}; "
                "upgrade pyexegesis"
            )

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A view that other runs' commits do not change."""
        with self._explained(), self._connection:
            self._connection.execute("BEGIN")
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction: all of it is stored, or none."""
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def shrink(self) -> None:
        """Give free pages back. Unlike VACUUM, this needs no room for a copy."""
        with self._explained():
            self._connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            kind = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            raise InputError(f"{self.path}: {error}; {_REMEDIES.get(kind, _OTHER_REMEDY)}") from error
        except zlib.error as error:
            raise InputError(f"{self.path}: damaged records; {_REMEDIES['SQLITE_CORRUPT']}") from error
        except OSError as error:
            raise InputError(f"cannot use {self.path}: {error.strerror}; {_OTHER_REMEDY}") from error

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_empty(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_schema LIMIT 1").fetchone() is None


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this takes, which a second new run may hold."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
