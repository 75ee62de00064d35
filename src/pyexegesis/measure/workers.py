"""Pinned child processes that run tasks, and are replaced when a snippet kills one."""

import contextlib
import gc
import mmap
import os
import pickle
import select
import signal
from collections import deque
from collections.abc import Generator, Sequence
from typing import BinaryIO, NoReturn

from pyexegesis.errors import MeasurementError, PyexegesisError
from pyexegesis.measure import sandbox
from pyexegesis.measure.session import Session, Task
from pyexegesis.results.measurement import Measurement

_MOST_IN_BATCH = 48
# Results wait in memory for the earlier ones, so no worker runs further ahead than this.
_MOST_AHEAD = 4096


def run_tasks(tasks: Sequence[Task], workers: Sequence["Worker"]) -> Generator[Measurement, None, None]:
    """One record for each task, in order. The workers' processes live on, warm, until they are stopped."""
    size = max(1, min(_MOST_IN_BATCH, len(tasks) // (8 * len(workers))))
    batches = deque(list(range(first, min(first + size, len(tasks)))) for first in range(0, len(tasks), size))
    done: dict[int, Measurement] = {}
    crashed_once: set[int] = set()
    wanted = 0
    try:
        while wanted < len(tasks):
            for worker in workers:
                if batches and not worker.batch and batches[0][0] < wanted + _MOST_AHEAD:
                    worker.start(tasks, batches.popleft())
            while wanted in done:
                yield done.pop(wanted)
                wanted += 1
            busy = [worker for worker in workers if worker.batch]
            for worker in select.select(busy, [], [])[0] if busy else ():
                batch = worker.batch
                if (records := worker.collect()) is not None:
                    done.update(zip(batch, records, strict=True))
                    continue
                culprit, cause, timed_out = worker.post_mortem(batch)
                # An earlier snippet may have done the damage, so a fresh process gets the last word.
                if timed_out or culprit in crashed_once:
                    done[culprit] = worker.session.record(tasks[culprit], "failed", cause)
                    again = [[index for index in batch if index != culprit]]
                else:
                    crashed_once.add(culprit)
                    again = [[index for index in batch if index != culprit], [culprit]]
                batches.extendleft(filter(None, again))
    finally:
        for worker in workers:
            if worker.batch:
                worker.stop()


class Worker:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.batch: list[int] = []
        self._inherited: Sequence[Task] = ()
        self._pid = 0
        self._current = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared with the child
        self._requests: BinaryIO
        self._replies: BinaryIO

    def fileno(self) -> int:
        return self._replies.fileno()

    def start(self, tasks: Sequence[Task], batch: list[int]) -> None:
        if not self._pid:
            self._inherited = tasks
            try:
                self._fork()
            except OSError as error:
                raise MeasurementError(
                    f"cannot start a measuring process: {error.strerror}; see `ulimit -u` and `ulimit -n`"
                ) from error
        self.batch = batch
        self._current[0] = batch[0]
        request = [(index, None if tasks is self._inherited else tasks[index]) for index in batch]
        # If the child has been killed, reading its reply says so.
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(pickle.dumps(request))

    def collect(self) -> list[Measurement] | None:
        """None if the child has died."""
        self.batch = []
        try:
            reply: list[Measurement] | BaseException = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            return None
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def post_mortem(self, batch: list[int]) -> tuple[int, str, bool]:
        """The task that it died in, the cause, and whether that was the time limit."""
        code = self.stop()
        culprit = self._current[0] if self._current[0] in batch else batch[0]
        if code == -signal.SIGVTALRM:
            limit = self.session.settings.timeout
            return culprit, f"timed out after {limit:g} s: an endless loop, or raise --timeout", True
        if code == -signal.SIGSYS:
            # Not a snippet's call, which is caught. A systemd unit's filter kills, where Docker's refuses.
            if self.session.settings.source == "auto":
                self.session.settings = self.session.settings._replace(source="clock")
            return culprit, "a seccomp filter killed the measuring process; allow perf_event_open", False
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code or 'unknown'}"
        return culprit, f"the measuring process died ({cause})", False

    def stop(self) -> int:
        if not self._pid:
            return 0
        pid, self._pid, self.batch = self._pid, 0, []
        # A caller that ignores SIGCHLD, as daemons do, has its children reaped for it.
        with self._requests, self._replies, contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return 0

    def _fork(self) -> None:
        (child_reads, parent_writes), (parent_reads, child_writes) = os.pipe(), os.pipe()
        parent = os.getpid()
        # Ctrl-C must not fall between the fork and either side being ready for it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self._pid = os.fork()
            if not self._pid:
                os.close(parent_writes)
                os.close(parent_reads)
                self._serve(parent, os.fdopen(child_reads, "rb"), os.fdopen(child_writes, "wb"))
            os.close(child_reads)
            os.close(child_writes)
            self._requests = os.fdopen(parent_writes, "wb", buffering=0)
            self._replies = os.fdopen(parent_reads, "rb")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _serve(self, parent: int, requests: BinaryIO, replies: BinaryIO) -> NoReturn:
        try:
            sandbox.isolate(self.session.core, parent)
            # Measuring makes no cycles of garbage, and a collection would copy the parent's pages.
            gc.disable()
            while True:
                replies.write(pickle.dumps([self._run(*each) for each in pickle.load(requests)]))
                replies.flush()
        except BaseException as error:
            if not isinstance(error, PyexegesisError):
                import traceback

                error.add_note("In the measuring process:\n" + traceback.format_exc())
            replies.write(pickle.dumps(error))
            replies.flush()
        finally:
            os._exit(1)

    def _run(self, index: int, task: Task | None) -> Measurement:
        self._current[0] = index
        signal.setitimer(signal.ITIMER_VIRTUAL, self.session.settings.timeout)
        record = (task or self._inherited[index]).run(self.session)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        return record
