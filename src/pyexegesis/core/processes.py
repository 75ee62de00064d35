"""Forking, the garbage collector and the signals that stop a run. No other module does the first two."""

import atexit
import gc
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from multiprocessing.context import ForkContext

# Tables and results are millions of small values with no cycles among them. At Python's default of 700
# allocations between collections, they would be scanned again and again.
_RARE_COLLECTIONS = (200_000, 50, 100)
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


class Child:
    """A forked process that runs one function. It ignores Ctrl-C, so its parent must stop it.

    `multiprocessing` does not serve the API: its daemonic workers, in which a caller may be, cannot use it.
    """

    pid = 0  # while there is no process

    def start(self, work: Callable[[], object]) -> None:
        """The process exits with 0 if `work` returns, and with 1 if it raises."""
        # Ctrl-C must not fall between the fork and either side being ready for it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.pid = os.fork()
            if not self.pid:
                _run_and_exit(work)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def wait(self) -> int:
        """Its exit code, or minus the signal that ended it."""
        status = os.waitpid(self.pid, 0)[1]
        self.pid = 0
        return os.waitstatus_to_exitcode(status)

    def stop(self) -> int:
        """Kills it if it still runs, and returns what `wait` does, or 0 if that is unknown."""
        # A caller that ignores SIGCHLD, as daemons do, has its children reaped for it.
        with suppress(ProcessLookupError, ChildProcessError):
            if self.pid:
                os.kill(self.pid, signal.SIGKILL)
                return self.wait()
        self.pid = 0
        return 0


def _run_and_exit(work: Callable[[], object]) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        gc.disable()  # a collection would copy the parent's pages
        work()
        os._exit(0)
    finally:
        os._exit(1)


def fork_context() -> "ForkContext":
    """`multiprocessing`, for the long-lived children of a process that is ours."""
    import multiprocessing

    gc.freeze()  # so that their collections do not copy the parent's pages
    return multiprocessing.get_context("fork")


def tune_collector(*, enabled: bool) -> None:
    """For the rest of a process that is ours. The API uses `collector_paused`."""
    gc.set_threshold(*_RARE_COLLECTIONS)
    if not enabled:
        gc.disable()
    atexit.register(gc.freeze)  # or Python would scan everything once more as it exits


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that keeps a whole sweep. The caller's setting is put back."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def release_memory() -> None:
    """Give back what large tables have left free in the heap, which only glibc would keep."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Stopped(KeyboardInterrupt):
    """By the signal in `args`. It unwinds as Ctrl-C does, so that records are stored and workers end."""


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `Stopped`. One that is handled or ignored is left alone."""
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
