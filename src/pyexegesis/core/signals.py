"""Signals that would end the process at once, made to unwind it instead."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class Stopped(KeyboardInterrupt):
    """By the signal in `args`. It unwinds as Ctrl-C does, so that records are stored and workers end."""


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that has a handler, or that `nohup` ignores, stays as it is."""
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in _STOP_SIGNALS:
            if is_main and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _stop)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _stop(number: int, _: object) -> NoReturn:
    raise Stopped(number)


def _restore_signals() -> None:
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is _stop:
            signal.signal(number, signal.SIG_DFL)


# A child runs generated code, during which no handler in Python would be called.
os.register_at_fork(after_in_child=_restore_signals)
