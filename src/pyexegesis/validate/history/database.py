"""Opening the database, and turning SQLite's errors into advice.

It has a rollback journal, and each transaction has its own connection. So nothing lies beside the file
between two writes, and a reader creates nothing.
"""

import os
import shutil
import signal
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from pyexegesis.core.files import MIB, SQLITE_SIDE_FILES, StrPath, declare_history, default_history
from pyexegesis.errors import InputError
from pyexegesis.validate.history.file import HistoryFile
from pyexegesis.validate.history.schema import APPLICATION_ID, SCHEMA_VERSION, create_tables, migrate

_PATIENCE_SECONDS = 120  # far longer than the largest commit or prune takes
# SQLite checks this much in a tenth of a second. Of a larger file, the tables in use are checked.
_MOST_CHECKED_WHOLE = 8 * MIB
_BEHIND_VIEWS = {"findings": ["packed_findings", "keys", "outcomes"]}
_NOT_A_HISTORY = "--db takes a history that `validate` made, or a new file's name"
_DAMAGED = "restore it from a backup, or start another with --db"
_UNWRITABLE = "give --db a file that you can write to, in a directory that you can write to"
# Closing any descriptor of a file drops the locks that SQLite holds on it for the process's other threads.
_one_thread = threading.RLock()


class Busy(InputError):
    """Another program holds the database."""


class NoRoom(InputError):
    """A write failed. SQLite calls it an I/O error when the limit is a quota."""


_ERRORS = {
    "SQLITE_FULL": (NoRoom, "free some space, as `history prune` does; then `validate --resume` carries on"),
    "SQLITE_IOERR": (NoRoom, "check the disk and its free space; then `validate --resume` carries on"),
    "SQLITE_CANTOPEN": (NoRoom, _UNWRITABLE),  # as when the disk has no inode left for the journal
    "SQLITE_READONLY": (InputError, _UNWRITABLE),
    "SQLITE_BUSY": (Busy, f"another program has held it for {_PATIENCE_SECONDS} s"),
    "SQLITE_NOTADB": (InputError, f"{_NOT_A_HISTORY}. If it was a history, it is damaged: {_DAMAGED}"),
}


class Database:
    def __init__(self, path: StrPath | None = None, create: bool = False, write: bool = False) -> None:
        """`create` implies `write`. Without either, no file is changed or made."""
        self.path = Path(default_history() if path is None else path)
        declare_history(self.path)
        self._may_write = create or write
        self._checked: set[str] = set()
        self._copy: Path | None = None
        with _one_thread, ExitStack() as self._resources, self.explained():
            self.file = self._resources.enter_context(closing(self._open(create)))
            self._prepare(create)
            self._resources = self._resources.pop_all()

    def _open(self, create: bool) -> HistoryFile:
        flags = os.O_RDWR if self._may_write else os.O_RDONLY
        if not self.path.exists():
            if not create:
                raise InputError(
                    f"there is no history at {self.path}; `validate` makes one, and --db names it"
                )
            self.path.parent.mkdir(parents=True, exist_ok=True)
            flags |= os.O_CREAT
        elif not self.path.is_file():
            raise InputError(f"{self.path} is not a file; {_NOT_A_HISTORY}")
        return HistoryFile(self.path, flags)

    def _prepare(self, create: bool) -> None:
        with self.reading() as connection:
            is_empty = _is_empty(connection)
        if is_empty and create:
            with self.writing("PRAGMA auto_vacuum = INCREMENTAL") as connection:
                # Another run may have made the tables while this one waited for the lock.
                if _is_empty(connection):
                    create_tables(connection)
        with self.reading() as connection:
            if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise InputError(f"{self.path} is not a pyexegesis history; {_NOT_A_HISTORY}")
            if (version := _version(connection)) not in (1, SCHEMA_VERSION):
                raise InputError(
                    f"{self.path} has schema version {version}, and this release reads {SCHEMA_VERSION}; "
                    "upgrade pyexegesis"
                )
            if self.path.stat().st_size <= _MOST_CHECKED_WHOLE:
                self._check(connection, "PRAGMA integrity_check")
        if create and version == 1:
            with self.parsing(), self.writing() as connection:
                if _version(connection) == 1:
                    migrate(connection)

    def _check(self, connection: sqlite3.Connection, pragma: str) -> None:
        """A query alone would take a damaged page for one with fewer rows."""
        if connection.execute(pragma).fetchone()[0] != "ok":
            raise self.damaged("a page fails SQLite's integrity check")

    def damaged(self, sign: object) -> InputError:
        return InputError(f"{self.path} is damaged ({str(sign)[:100]!r}); {_DAMAGED}")

    @contextmanager
    def reading(self, *tables: str) -> Iterator[sqlite3.Connection]:
        """A view that other runs' commits do not change. They wait for it, so parse its rows afterwards.

        `tables` are checked for damage first.
        """
        with _one_thread, self.explained(), ExitStack() as stack:
            connection = self._connect_to_read(stack)
            for table in set(tables) - self._checked:
                for each in _BEHIND_VIEWS.get(table, [table]) if _version(connection) > 1 else [table]:
                    self._check(connection, f"PRAGMA integrity_check({each})")
                self._checked.add(table)
            yield connection

    def _connect_to_read(self, stack: ExitStack) -> sqlite3.Connection:
        def begin(path: Path, options: str) -> sqlite3.Connection:
            connection = stack.enter_context(closing(_connect(path, options)))
            connection.execute("BEGIN")
            _is_empty(connection)  # the first read takes the lock
            return connection

        if self._copy is None:
            options = "mode=rw" if self._may_write else "mode=ro"
            if self.file.uses_log():
                stack.enter_context(self.file.locked())
                options = "mode=ro&readonly_shm=1" if self.file.has_logged_pages() else "immutable=1"
            try:
                return begin(self.file.path, options)
            except sqlite3.OperationalError as error:
                if _kind(error) not in ("SQLITE_READONLY", "SQLITE_CANTOPEN"):
                    raise
            # A writer was killed, and what it left takes writing to recover from.
            self._copy = self._private_copy()
        return begin(self._copy, "mode=rw")

    def _private_copy(self) -> Path:
        copy = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="pyexegesis-")), "copy")
        with self.file.locked():
            for suffix in ("", *SQLITE_SIDE_FILES):
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{self.file.path}{suffix}", f"{copy}{suffix}")
        return copy

    @contextmanager
    def _connected(self, *pragmas: str) -> Iterator[sqlite3.Connection]:
        with _one_thread, self.explained():
            self._copy = None
            if self.file.uses_log():
                self.file.remove_log()
            with closing(_connect(self.file.path, "mode=rw")) as connection:
                # Debian's SQLite would wipe deleted pages, and so copy them all to the journal.
                for pragma in (*pragmas, "PRAGMA secure_delete = OFF"):
                    connection.execute(pragma)
                yield connection

    @contextmanager
    def writing(self, *pragmas: str) -> Iterator[sqlite3.Connection]:
        """A transaction: all of it is stored, or none."""
        with self._connected(*pragmas) as connection, connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield connection

    def make_room(self, delete: Callable[[sqlite3.Connection], bool]) -> bool:
        """Run `delete` in a transaction, and give the free pages back. VACUUM would need room for a copy."""

        def attempt(*pragmas: str) -> bool:
            with self.writing(*pragmas) as connection:
                is_deleted = delete(connection)
            with self._connected(*pragmas) as connection:
                connection.executescript("PRAGMA incremental_vacuum")
            return is_deleted

        try:
            return attempt()
        except NoRoom:
            if not os.access(self.file.path.parent, os.W_OK):
                raise
            # There is no room for a journal. Without one a commit must not be cut short.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                return attempt(
                    "PRAGMA journal_mode = MEMORY", "PRAGMA temp_store = MEMORY", "PRAGMA cache_spill = OFF"
                )
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if _kind(error) not in _ERRORS:
                raise self.damaged(error) from error
            failure, remedy = _ERRORS[_kind(error)]
            raise failure(f"{self.path}: {error}; {remedy}") from error
        except OSError as error:
            remedy = f"; {_UNWRITABLE}" if self._may_write else ""
            raise InputError(f"cannot use {self.path}: {error.strerror}{remedy}") from error

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """For what SQLite cannot check: the content of its rows."""
        try:
            yield
        except (ValueError, TypeError, KeyError) as error:
            raise self.damaged(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _one_thread:
            self._resources.close()


def _connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{options}", _PATIENCE_SECONDS, isolation_level=None, uri=True)


def _kind(error: sqlite3.DatabaseError) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _is_empty(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_schema LIMIT 1").fetchone() is None
