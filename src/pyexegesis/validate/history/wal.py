"""Histories that have a write-ahead log, as those of 0.1.0 do.

Such a log does not work over NFS, and even a reader must create files beside it.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from pyexegesis.validate.history.locks import CONNECTIONS, LockedFile

# Two bytes of the file's header: the versions needed to write it and to read it.
_VERSIONS_OFFSET = 18
_WITH_JOURNAL, _WITH_LOG = b"\1\1", b"\2\2"
_PAGE_BYTES = 4096


def uses_log(file: LockedFile) -> bool:
    return os.pread(file.descriptor, len(_WITH_LOG), _VERSIONS_OFFSET) == _WITH_LOG


def has_logged_pages(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.getsize(f"{path}-wal") > 0
    return False


def migrate(path: Path, file: LockedFile) -> None:
    """To a rollback journal, unless a connection is open.

    `PRAGMA journal_mode` would need free space, and the right to write side files that another user left.
    """
    try:
        file.take(CONNECTIONS)
    except BlockingIOError:
        return
    try:
        if has_logged_pages(path):
            _empty_log(path, file)
        os.pwrite(file.descriptor, _WITH_JOURNAL, _VERSIONS_OFFSET)
        os.fsync(file.descriptor)
        for suffix in ("-wal", "-shm"):
            with suppress(OSError):  # SQLite ignores a log that is empty
                os.unlink(f"{path}{suffix}")
    finally:
        file.release(CONNECTIONS)


def _empty_log(path: Path, file: LockedFile) -> None:
    # The lock is ours already, and in this mode the log's index is in memory.
    with closing(sqlite3.connect(f"{path.as_uri()}?vfs=unix-none", uri=True)) as connection:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise
        image = memoryview(connection.serialize())
    # The disk is full, so the pages that lengthen the file take the room of the log that held them.
    with open(file.descriptor, "r+b", closefd=False) as stream:
        size = stream.seek(0, os.SEEK_END)
        # First a trial, with the index, that room which is freed comes to us and not to root's reserve.
        Path(f"{path}-shm").unlink(missing_ok=True)
        os.posix_fallocate(file.descriptor, size, _PAGE_BYTES)
        stream.seek(0)
        stream.write(image[:size])
        stream.flush()
        os.fsync(file.descriptor)
        os.truncate(f"{path}-wal", 0)
        stream.write(image[size:])
