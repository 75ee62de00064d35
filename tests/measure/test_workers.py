"""A snippet may do anything to its process, and costs one record."""

import errno
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.code.snippet import Snippet
from pyexegesis.errors import MeasurementError
from pyexegesis.host import topology
from pyexegesis.isa import Line
from pyexegesis.measure import workers
from pyexegesis.measure.cores import claim_cores
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask

pytestmark = pytest.mark.timing


def ignore(_):
    pass


class Bytes(NamedTuple):
    code: str
    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        snippet = Snippet((Line(bytes.fromhex(self.code), "the line"),), {"RAX": 0, "RDX": 0}, "R15")
        try:
            session.sampler.cycles(snippet, 8, latency_bound=True)
        except Failed as error:
            return self.describe(session)._replace(status="failed", reason=str(error))
        return self.describe(session)._replace(status="failed", reason="it ran")


class Killer(NamedTuple):
    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        os.kill(os.getpid(), signal.SIGKILL)


class Whereabouts(NamedTuple):
    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        time.sleep(0.002)
        return self.describe(session)._replace(
            status="unsupported", samples=(os.getpid(), *os.sched_getaffinity(0))
        )


def run(tasks, jobs=1, **settings):
    with Executor(Settings(**settings), jobs=jobs, warn=ignore) as executor:
        return list(executor.run(tasks))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("0f0b", "illegal instruction in `the line`"),
        ("488b4010", "segmentation fault at address 0x10 in `the line`"),
        ("48f7f0", "division by zero"),
        ("f4", "privileged"),
        ("cc", "breakpoint trap in `the line`"),
        ("0f05", "system call"),
        ("ebfe", "timed out after 0.3 s"),
        ("4831e450", "segmentation fault"),  # with no stack left for the handler
        ("ffe0", "outside the snippet"),
        ("fd", "it ran"),  # leaves the direction flag set
        ("9c810c24000004009d", "it ran"),  # leaves alignment checks on
    ],
)
def test_the_cause_is_a_record_and_the_next_is_right(x86, code, cause):
    damaged, after = run([Bytes(code), OpcodeTask("IMUL32rr", "latency")], timeout=0.3)
    assert cause in damaged.reason
    assert after.value == pytest.approx(3, rel=0.05)


def test_a_dead_worker_costs_one_record_and_the_order_holds(add):
    tasks = [OpcodeTask(add, "latency")] * 20
    records = run([*tasks, Killer(), *tasks])
    assert [record.status for record in records] == ["ok"] * 20 + ["failed"] + ["ok"] * 20
    assert "died (Killed)" in records[20].reason


class Stopper(NamedTuple):
    """Stops its process the first `times` that it runs. The file keeps the count."""

    file: Path
    times: int
    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        self.file.write_text(self.file.read_text() + "x")
        if len(self.file.read_text()) <= self.times:
            os.kill(os.getpid(), signal.SIGSTOP)
        return self.describe(session)._replace(status="unsupported", reason="it ran")


class Bulky(NamedTuple):
    """More than a pipe holds, there and back."""

    load: str = "x" * 300_000
    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        return self.describe(session)._replace(status="unsupported", reason=self.load)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(workers, "_LEAST_BLOCKED_SECONDS", 0.2)


@pytest.mark.parametrize(("times", "reason"), [(1, "it ran"), (2, "timed out after 0.2 s")])
def test_a_stopped_child_is_replaced_and_costs_a_record_only_if_it_recurs(impatient, tmp_path, times, reason):
    (count := tmp_path / "count").touch()
    stopped, after = run([Stopper(count, times), Whereabouts()], timeout=0.2)
    assert reason in stopped.reason
    assert after.samples


def test_a_child_that_stops_with_a_pipe_full_is_replaced(impatient):
    with Executor(Settings(timeout=0.2), warn=ignore) as executor, executor.workers() as pool:
        [first] = workers.run_tasks([Whereabouts()], pool)
        os.kill(first.samples[0], signal.SIGSTOP)
        assert [record.reason for record in workers.run_tasks([Bulky()], pool)] == [Bulky().load]

        records = workers.run_tasks([Whereabouts(), Bulky()], pool)
        child = psutil.Process(next(records).samples[0])
        while child.status() != psutil.STATUS_SLEEPING:
            time.sleep(0.01)
        child.suspend()
        assert next(records).reason == Bulky().load


class Suspender(NamedTuple):
    """Stops the whole run as Ctrl-Z does. A second try would stop it again."""

    opcode: None = None
    mode: str = "latency"
    describe = OpcodeTask.describe

    def run(self, session):
        os.killpg(0, signal.SIGSTOP)
        return self.describe(session)._replace(status="unsupported")


def test_a_run_that_was_suspended_for_longer_than_the_timeout_loses_nothing(impatient):
    if not (pid := os.fork()):
        try:
            os.setpgid(0, 0)
            os._exit(run([Suspender()], timeout=0.2)[0].status != "unsupported")
        finally:
            os._exit(2)
    os.waitpid(pid, os.WUNTRACED)
    time.sleep(0.5)
    os.killpg(pid, signal.SIGCONT)
    status = os.waitpid(pid, os.WUNTRACED)[1]
    if os.WIFSTOPPED(status):
        os.killpg(pid, signal.SIGKILL)
    assert status == 0


def test_each_job_is_a_child_pinned_to_a_core_of_its_own():
    places = {record.samples for record in run([Whereabouts()] * 64, jobs=0)}
    assert all(len(place) == 2 and place[0] != os.getpid() for place in places)
    assert len({core for _, core in places}) == len(places)


# The command, under a seccomp filter that gives one system call an action.
FILTERED = """
import ctypes, struct, sys
from pyexegesis.cli import main
from pyexegesis.host.code import libc
number, action = map(int, sys.argv[1:3])
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (6, 0, 0, action), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc.prctl(38, 1, 0, 0, 0)
assert libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0) == 0
main(sys.argv[3:])
"""
KILL, REFUSE = 0x8000_0000, 0x5_0000 | errno.EPERM
PERF_EVENT_OPEN, SCHED_SETAFFINITY = {"x86_64": (298, 203), "aarch64": (241, 122)}[host.ARCH]


@pytest.mark.parametrize(
    ("call", "action", "source", "code", "said"),
    [
        (PERF_EVENT_OPEN, KILL, "auto", 0, "clock"),
        (PERF_EVENT_OPEN, REFUSE, "auto", 0, "clock"),
        (PERF_EVENT_OPEN, KILL, "counters", 3, "seccomp"),
        (PERF_EVENT_OPEN, REFUSE, "counters", 3, "seccomp"),
        (SCHED_SETAFFINITY, REFUSE, "auto", 3, "sched_setaffinity"),
    ],
)
def test_a_seccomp_filter_is_worked_round_or_named(add, call, action, source, code, said):
    options = ["measure", "--mode=latency", f"--opcode={add}", f"--source={source}"]
    command = [sys.executable, "-c", FILTERED, str(call), str(action), *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert said in (done.stderr if code else done.stdout)


def test_a_caller_may_ignore_its_childrens_ends(add):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        killed, measured = run([Killer(), OpcodeTask(add, "latency")])
    finally:
        signal.signal(signal.SIGCHLD, before)
    assert "died" in killed.reason
    assert measured.value > 0


def test_no_process_to_spare_is_an_error_with_a_remedy(add, monkeypatch):
    def fork():
        raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    monkeypatch.setattr(os, "fork", fork)
    with pytest.raises(MeasurementError, match="ulimit -u"):
        run([OpcodeTask(add, "latency")])


def test_two_runs_take_different_cores():
    if len(topology.physical_cores()) < 2:
        pytest.skip("this host has one physical core")
    with ExitStack() as claims:
        first, second = (claim_cores(claims, None, 1, True, ignore) for _ in range(2))
    assert first != second


def test_a_dropped_run_leaves_no_child():
    before = set(psutil.Process().children())
    records = measure("latency", all_opcodes=True, warn=ignore)
    next(records)
    assert set(psutil.Process().children()) > before
    del records
    assert set(psutil.Process().children()) == before


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_command_leaves_no_child_and_the_old_output(tmp_path, number, code):
    output = tmp_path / "results.jsonl"
    output.write_text("last night's\n")
    command = [
        sys.executable,
        "-m",
        "pyexegesis",
        "measure",
        "--mode=all",
        "--all",
        "--format=jsonl",
        "-o",
        output,
    ]
    process = psutil.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (children := process.children()):
        time.sleep(0.01)
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == code
    _, alive = psutil.wait_procs(children, timeout=3)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert output.read_text() == "last night's\n"
