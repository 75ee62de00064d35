"""Locks on bytes of a history. They hold across containers and over NFS, and end with their process."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Span = tuple[int, int]  # a start and a length
# SQLite's own. A connection shares them while it reads, and with a write-ahead log while it is open.
CONNECTIONS: Span = (0x4000_0002, 510)
# Far past those, and past the end of any history.
_FIRST_RUN = 1 << 48
_PAST_STANDARD_STREAMS = 3
_FLOCK = struct.Struct("hhqqi4x")
_open_files: set["LockedFile"] = set()


def span_of(run: int) -> Span:
    return _FIRST_RUN + run, 1


class LockedFile:
    """Its locks belong to the descriptor, so they last when SQLite closes its own."""

    def __init__(self, path: Path, flags: int) -> None:
        opened = os.open(path, flags, 0o644)
        # After `2>&-` it would be standard error, and a library's message would land in the history.
        self.descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _PAST_STANDARD_STREAMS)
        os.close(opened)
        _open_files.add(self)

    def _request(self, command: int, kind: int, span: Span) -> int:
        reply = fcntl.fcntl(self.descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, *span, 0))
        return int(_FLOCK.unpack(reply)[0])

    def take(self, span: Span) -> None:
        """Alone, until the file is closed. Raises BlockingIOError if another holds it."""
        self._request(fcntl.F_OFD_SETLK, fcntl.F_WRLCK, span)

    def release(self, span: Span) -> None:
        self._request(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, span)

    @contextmanager
    def sharing(self, span: Span) -> Iterator[None]:
        self._request(fcntl.F_OFD_SETLKW, fcntl.F_RDLCK, span)
        try:
            yield
        finally:
            self.release(span)

    def is_held(self, span: Span) -> bool:
        """By another. Asking takes no lock, and needs no right to write."""
        return self._request(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, span) != fcntl.F_UNLCK

    def close(self) -> None:
        if self in _open_files:
            _open_files.remove(self)
            os.close(self.descriptor)


def _close_all() -> None:
    for file in list(_open_files):
        file.close()


# A child shares its parent's locks, and would make a run that was killed look alive.
os.register_at_fork(after_in_child=_close_all)
