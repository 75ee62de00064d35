"""Pinned child processes that run tasks, and are replaced when a snippet kills one."""

import contextlib
import mmap
import os
import pickle
import select
import signal
import struct
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import BinaryIO

from pyexegesis.core.observation import Observation
from pyexegesis.core.processes import Child, collector_paused
from pyexegesis.errors import MeasurementError, PyexegesisError
from pyexegesis.measure import sandbox
from pyexegesis.measure.session import Session, Task

# A batch saves the cost of messages, but each worker needs several, so that all finish together.
_MOST_IN_BATCH, _BATCHES_FOR_EACH = 256, 8
# Results wait in memory for the earlier ones, so no worker runs further ahead than this.
_MOST_AHEAD = 4096
# How often a silent child is looked at. One look counts for no longer than this, so that the time that
# the whole run spends suspended, or waiting for its caller, is not held against the child.
_POLL_SECONDS = 0.1
# However short the timeout, a child may wait this long for a disk, or to be continued after its parent.
_LEAST_BLOCKED_SECONDS = 1.0
_TIMER_SLACK_SECONDS = 0.004  # a tick of the kernel's timer, in which dozens of tasks may start
_LENGTH = struct.Struct("Q")  # before each reply
_PIPE_BYTES = 1 << 16  # what a pipe holds


def run_tasks(
    tasks: Sequence[Task], workers: Sequence["WorkerProcess"]
) -> Generator[Observation, None, None]:
    """An observation for each task, in order. The workers live on, warm, until they are stopped."""
    size = max(1, min(_MOST_IN_BATCH, len(tasks) // (_BATCHES_FOR_EACH * len(workers))))
    batches = deque(list(range(first, min(first + size, len(tasks)))) for first in range(0, len(tasks), size))
    done: dict[int, Observation] = {}
    crashed_once: set[int] = set()
    wanted = 0
    # With no core of its own, the caller would break into a worker's samples and take its caches.
    takes_turns = len(workers) == 1 and os.sched_getaffinity(0) == {workers[0].session.core}
    try:
        while wanted < len(tasks):
            for worker in () if takes_turns and wanted in done else workers:
                if batches and not worker.batch and batches[0][0] < wanted + _MOST_AHEAD:
                    worker.start(tasks, batches.popleft())
            while wanted in done:
                yield done.pop(wanted)
                wanted += 1
            busy = [worker for worker in workers if worker.batch]
            for worker in _finished(busy) if busy else ():
                batch = worker.batch
                if (observations := worker.collect()) is not None:
                    done.update(zip(batch, observations, strict=True))
                    continue
                culprit, cause, timed_out = worker.post_mortem(batch)
                # An earlier snippet may have done the damage, so a fresh process gets the last word.
                if timed_out or culprit in crashed_once:
                    done[culprit] = (
                        tasks[culprit].describe(worker.session)._replace(status="failed", reason=cause)
                    )
                    again = [[index for index in batch if index != culprit]]
                else:
                    crashed_once.add(culprit)
                    again = [[index for index in batch if index != culprit], [culprit]]
                batches.extendleft(filter(None, again))
    finally:
        for worker in workers:
            if worker.batch:
                worker.stop()


def _finished(busy: Sequence["WorkerProcess"]) -> list["WorkerProcess"]:
    """Those that have replied, died or been blocked for too long, after a short wait for any of them."""
    sending = [worker.requests for worker in busy if worker.unsent]
    readable = select.select(busy, sending, [], _POLL_SECONDS)[0]
    return [worker for worker in busy if worker.exchange(worker in readable) or worker.is_stuck()]


class WorkerProcess:
    """The parent never blocks on a pipe, since the child at its other end may stop at any moment."""

    def __init__(self, session: Session, is_fresh: bool = False) -> None:
        """With `is_fresh` it is a new interpreter, which is slower to start, but has none of our memory."""
        self.session, self._is_fresh = session, is_fresh
        self.batch: list[int] = []
        self._inherited: Sequence[Task] = ()
        self._child = Child()
        self._current = _shared_index(-1)
        self.requests: BinaryIO
        self._replies: BinaryIO
        self.unsent = memoryview(b"")
        self._received = bytearray()
        self._looked_at, self._watched_task, self._blocked_seconds = 0.0, -1, 0.0

    def fileno(self) -> int:
        return self._replies.fileno()

    def start(self, tasks: Sequence[Task], batch: list[int]) -> None:
        if not self._child.pid:
            is_fresh = self._is_fresh or (
                not self.session.settings.dry_run and sandbox.needs_fresh_interpreter()
            )
            self._inherited = () if is_fresh else tasks
            try:
                self._fork(is_fresh)
            except OSError as error:
                raise MeasurementError(
                    f"cannot start a measuring process: {error.strerror}; see `ulimit -u` and `ulimit -n`"
                ) from error
        # One mode's code then stays in the caches, and in the branch predictor.
        self.batch = batch = sorted(batch, key=lambda index: tasks[index].mode)
        self._current[0] = batch[0]
        request = [(index, None if tasks is self._inherited else tasks[index]) for index in batch]
        self.unsent, self._received = memoryview(pickle.dumps(request)), bytearray()
        self._looked_at, self._watched_task, self._blocked_seconds = time.monotonic(), -1, 0.0
        self.exchange(is_readable=False)

    def exchange(self, is_readable: bool) -> bool:
        """Move what the pipes have room or bytes for. True once the reply is whole, or the child is dead."""
        if self.unsent:
            # If the child has been killed, reading its reply says so.
            with contextlib.suppress(BrokenPipeError):
                self.unsent = self.unsent[self.requests.write(self.unsent) or 0 :]
        if not is_readable:
            return False
        self._received += (chunk := self._replies.read(_PIPE_BYTES))
        return not chunk or self._has_replied()

    def _has_replied(self) -> bool:
        size = len(self._received) - _LENGTH.size
        return size > 0 and (size,) == _LENGTH.unpack_from(self._received)

    def is_stuck(self) -> bool:
        """Whether one task has been stopped or asleep for the timeout. Waiting for a busy core is neither."""
        now = time.monotonic()
        if now - self._looked_at >= _POLL_SECONDS:
            self._looked_at = now
            if self._watched_task != self._current[0]:
                self._watched_task, self._blocked_seconds = self._current[0], 0.0
            elif _is_blocked(self._child.pid):
                self._blocked_seconds += _POLL_SECONDS
        return self._blocked_seconds >= max(self.session.settings.timeout, _LEAST_BLOCKED_SECONDS)

    def collect(self) -> list[Observation] | None:
        """None if the child has died or is stuck."""
        self.batch = []
        if not self._has_replied():
            return None
        reply: list[Observation] | BaseException = pickle.loads(self._received[_LENGTH.size :])
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def post_mortem(self, batch: list[int]) -> tuple[int, str, bool]:
        """The task that it died in, the cause, and whether that was the limit on processor time."""
        was_stuck, limit = self.is_stuck(), self.session.settings.timeout
        code = self.stop()
        culprit = self._current[0] if self._current[0] in batch else batch[0]
        if was_stuck:
            return (
                culprit,
                f"timed out after {limit:g} s: the measuring process was stopped or blocked",
                False,
            )
        if code == -signal.SIGPROF:
            return culprit, f"timed out after {limit:g} s: an endless loop, or raise --timeout", True
        if code == -signal.SIGSYS:
            # Not a snippet's call, which is caught. A systemd unit's filter kills, where Docker's refuses.
            if self.session.settings.source == "auto":
                self.session.settings = self.session.settings._replace(source="clock")
            return culprit, "a seccomp filter killed the measuring process; allow perf_event_open", False
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code or 'unknown'}"
        return culprit, f"the measuring process died ({cause})", False

    def stop(self) -> int:
        if not self._child.pid:
            return 0
        self.batch = []
        with self.requests, self._replies:
            return self._child.stop()

    def _fork(self, is_fresh: bool) -> None:
        (child_reads, parent_writes), (parent_reads, child_writes) = os.pipe(), os.pipe()
        parent = os.getpid()
        os.set_blocking(parent_writes, False)
        self.requests = os.fdopen(parent_writes, "wb", buffering=0)
        self._replies = os.fdopen(parent_reads, "rb", buffering=0)
        with open(child_reads, "rb") as requests, open(child_writes, "wb") as replies:
            if is_fresh:
                self._start_interpreter(parent, requests, replies)
            else:
                self._child.start(
                    lambda: self._serve(parent, requests, replies, self.requests, self._replies)
                )

    def _start_interpreter(self, parent: int, requests: BinaryIO, replies: BinaryIO) -> None:
        """It inherits only the pipes, and memory that holds the current task's index and the settings."""
        session = self.session
        with open(os.memfd_create("worker"), "w+b") as shared:
            shared.write(
                bytes(_LENGTH.size) + pickle.dumps((session.processor, session.settings, session.core))
            )
            shared.flush()
            self._current = _shared_index(shared.fileno())
            files = [file.fileno() for file in (requests, replies, shared)]
            paths = [os.fspath(path) for path in sys.path]
            program = (
                f"import sys; sys.path[:] = {paths!a}; import {__name__} as w; w.serve({parent}, *{files})"
            )
            # It is through its tunables that libc turns a shadow stack on.
            environment = {name: value for name, value in os.environ.items() if name != "GLIBC_TUNABLES"}

            def execute() -> None:
                for file in files:
                    os.set_inheritable(file, True)
                try:
                    os.execve(sys.executable, [sys.executable, "-c", program], environment)
                except (OSError, ValueError) as error:
                    cause = "this process's heap or shadow stack calls for a new interpreter to measure in"
                    _reply(replies, MeasurementError(f"{cause}, and sys.executable does not start: {error}"))

            self._child.start(execute)

    def _serve(self, parent: int, requests: BinaryIO, replies: BinaryIO, *parents_ends: BinaryIO) -> None:
        try:
            for end in parents_ends:
                end.close()
            sandbox.isolate(self.session.core, parent)
            while True:
                self._timer_is_stale = 0.0
                batch = [self._run(*each) for each in pickle.load(requests)]
                signal.setitimer(signal.ITIMER_PROF, 0)
                _reply(replies, batch)
        except BaseException as error:
            if not isinstance(error, PyexegesisError):
                import traceback

                error.add_note("In the measuring process:\n" + traceback.format_exc())
            _reply(replies, error)
            raise

    def _run(self, index: int, task: Task | None) -> Observation:
        self._current[0] = index
        if (now := time.monotonic()) > self._timer_is_stale:
            # The kernel's time counts too: it emulates some instructions.
            signal.setitimer(signal.ITIMER_PROF, self.session.settings.timeout + _TIMER_SLACK_SECONDS)
            self._timer_is_stale = now + _TIMER_SLACK_SECONDS
        return self.session.run(task or self._inherited[index])


def serve(parent: int, requests: int, replies: int, shared: int) -> None:
    """All that a new interpreter does, given its inherited files."""
    with open(shared, "rb") as file:
        file.seek(_LENGTH.size)
        worker = WorkerProcess(Session(*pickle.load(file)))
        worker._current = _shared_index(shared)
    # The parent has been sent any error, and reports it.
    with collector_paused(), contextlib.suppress(Exception):
        worker._serve(parent, os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))


def _shared_index(file: int) -> memoryview:
    """A number that a parent and its child both see."""
    return memoryview(mmap.mmap(file, _LENGTH.size)).cast("q")


def _reply(replies: BinaryIO, reply: list[Observation] | BaseException) -> None:
    content = pickle.dumps(reply)
    replies.write(_LENGTH.pack(len(content)) + content)
    replies.flush()


def _is_blocked(pid: int) -> bool:
    # Not through psutil, whose import would take the core from a child that shares it.
    with contextlib.suppress(OSError):
        return b"State:\tR" not in Path(f"/proc/{pid}/status").read_bytes()
    return False
