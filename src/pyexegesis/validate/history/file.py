"""A history below SQLite: locks on its bytes, and the write-ahead log that release 0.1.0 gave it.

The locks hold across containers and over NFS, and end with their process. A write-ahead log does not work
over NFS, and even a reader must create files beside it, so the first writer replaces it by a journal.
"""

import fcntl
import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

# Spans of bytes, as a start and a length. SQLite's connections share these while they read, and with a
# write-ahead log while they are open.
_CONNECTIONS = 0x4000_0002, 510
_FIRST_RUN = 1 << 48  # each run has a byte, far past those and past the end of any history
_PAST_STANDARD_STREAMS = 3
_FLOCK = struct.Struct("hhqqi4x")
# Two bytes of the file's header: the versions needed to write it and to read it.
_VERSIONS_OFFSET = 18
_WITH_JOURNAL, _WITH_LOG = b"\1\1", b"\2\2"
_PAGE_BYTES = 4096
_open_files: set["HistoryFile"] = set()


class HistoryFile:
    """Its locks belong to the descriptor, so they last when SQLite closes its own."""

    def __init__(self, path: Path, flags: int) -> None:
        self.path = Path(os.path.realpath(path))
        opened = os.open(self.path, flags, 0o644)
        # After `2>&-` it would be standard error, and a library's message would land in the history.
        self._descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _PAST_STANDARD_STREAMS)
        os.close(opened)
        _open_files.add(self)

    def _lock(self, command: int, kind: int, span: tuple[int, int]) -> int:
        reply = fcntl.fcntl(self._descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, *span, 0))
        return int(_FLOCK.unpack(reply)[0])

    def claim(self, run: int) -> None:
        """Shows that this process has the run in hand, until the file is closed."""
        self._lock(fcntl.F_OFD_SETLK, fcntl.F_WRLCK, (_FIRST_RUN + run, 1))

    def is_claimed(self, run: int, has_owner: bool = False) -> bool:
        """By another. A run of 0.1.0 claims nothing, but it keeps a connection with a write-ahead log."""
        spans = [(_FIRST_RUN + run, 1), *[_CONNECTIONS] * (has_owner and self.uses_log())]
        # Asking takes no lock, and needs no right to write.
        return any(self._lock(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, span) != fcntl.F_UNLCK for span in spans)

    @contextmanager
    def locked(self, command: int = fcntl.F_OFD_SETLKW, kind: int = fcntl.F_RDLCK) -> Iterator[None]:
        """By default as a reader, which keeps others from committing, and from removing the log."""
        self._lock(command, kind, _CONNECTIONS)
        try:
            yield
        finally:
            self._lock(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, _CONNECTIONS)

    def uses_log(self) -> bool:
        return os.pread(self._descriptor, len(_WITH_LOG), _VERSIONS_OFFSET) == _WITH_LOG

    def has_logged_pages(self) -> bool:
        with suppress(FileNotFoundError):
            return os.path.getsize(f"{self.path}-wal") > 0
        return False

    def remove_log(self) -> None:
        """Changes to a rollback journal, unless a connection is open.

        `PRAGMA journal_mode` would need free space, and the right to write files that another user left.
        """
        with suppress(BlockingIOError), self.locked(fcntl.F_OFD_SETLK, fcntl.F_WRLCK):
            if self.has_logged_pages():
                self._empty_log()
            os.pwrite(self._descriptor, _WITH_JOURNAL, _VERSIONS_OFFSET)
            os.fsync(self._descriptor)
            for suffix in ("-wal", "-shm"):
                with suppress(OSError):  # SQLite ignores a log that is empty
                    os.unlink(f"{self.path}{suffix}")

    def _empty_log(self) -> None:
        # The lock is ours already, and in this mode the log's index is in memory.
        with closing(sqlite3.connect(f"{self.path.as_uri()}?vfs=unix-none", uri=True)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            try:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                    raise
            image = memoryview(connection.serialize())
        # The disk is full, so the pages that lengthen the file take the room of the log that held them.
        with open(self._descriptor, "r+b", closefd=False) as stream:
            size = stream.seek(0, os.SEEK_END)
            # First a trial, with the index, that room which is freed comes to us and not to root's reserve.
            Path(f"{self.path}-shm").unlink(missing_ok=True)
            os.posix_fallocate(self._descriptor, size, _PAGE_BYTES)
            stream.seek(0)
            stream.write(image[:size])
            stream.flush()
            os.fsync(self._descriptor)
            os.truncate(f"{self.path}-wal", 0)
            stream.write(image[size:])

    def close(self) -> None:
        if self in _open_files:
            _open_files.remove(self)
            os.close(self._descriptor)


def _close_all() -> None:
    for file in list(_open_files):
        file.close()


# A child shares its parent's locks, and would make a run that was killed look alive.
os.register_at_fork(after_in_child=_close_all)
