"""The width of the window that shows the output being written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

_NARROWEST = 20  # columns, below which nothing can be laid out
_width: ContextVar[int | None] = ContextVar("width", default=None)


def window_width() -> int | None:
    """None for a file or a pipe, where a row is one line however long."""
    return _width.get()


@contextmanager
def shown_on(stream: TextIO) -> Iterator[None]:
    """COLUMNS is not asked: readline exports it, and would wrap the rows that a program reads from a pipe."""
    width = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
    token = _width.set(max(width, _NARROWEST) if width else None)
    try:
        yield
    finally:
        _width.reset(token)
