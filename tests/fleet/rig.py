"""A real scheduler and real workers on loopback, whose hardware is simulated.

A simulated machine has one worker. It claims no core, so any host can run several.
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path

import psutil
from fleet.meter import Meter, machine
from simulated_hardware import SimulatedHardware

from pyexegesis import host
from pyexegesis.analysis.judge import judge
from pyexegesis.api.validate import Policy, Scope
from pyexegesis.arch.detection import Host
from pyexegesis.fleet import supervisor
from pyexegesis.fleet.access import Access
from pyexegesis.fleet.agreement import sample_tasks
from pyexegesis.fleet.clusters import Existing, own_scheduler
from pyexegesis.fleet.supervisor import PACKAGE
from pyexegesis.fleet.validate import validate_fleet
from pyexegesis.fleet.worker import ANNOUNCEMENT, serve_on
from pyexegesis.host import topology
from pyexegesis.measure.session import Session, Settings
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa

TESTS = Path(__file__).resolve().parents[1]
SWEEP = Scope(["inverse_throughput"], ["VP[A-M]*rr"])
LAST = "vpmuludq"  # the last mnemonic of SWEEP
# A real worker waits for as long as other runs hold every core.
CORE_WAIT = 240
NOISY = "too noisy to judge"
FEW = Scope(["inverse_throughput"], ["ADD64rr", "IMUL64rr"])


class Launcher:
    """A process that has loaded what a worker needs, which takes a second, and forks machines."""

    process = None

    def ask(self, *request):
        if not self.process:
            paths = os.pathsep.join([str(TESTS), str(PACKAGE.parent)])
            self.process = subprocess.Popen(
                [sys.executable, "-c", "import fleet.rig; fleet.rig.launch_machines()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
            )
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def stop(self):
        if self.process:
            self.process.communicate()
            self.process = None


LAUNCHER = Launcher()


class Rig:
    def __init__(self, client, access, folder):
        self.client, self.access, self.folder = client, access, folder
        self.machines = {}
        self.warnings = []

    def start(self, name, access=None, **pretence):
        """`cpu`, `lacks`, `version`, `meter`, the `cycles` of an instruction, the mnemonic it `stalls_at`.

        A machine has a `boot` ID of its own, and is `called` by its name, unless those are given.
        """
        line = (access or self.access).as_line()
        self.machines[name] = psutil.Process(LAUNCHER.ask("start", name, line, str(self.folder), pretence))

    def exit_code(self, name):
        process = self.machines.pop(name)
        until(lambda: is_gone(process))
        return LAUNCHER.ask("wait", process.pid)

    def stop(self):
        for process in self.machines.values():
            process.terminate()
        for name in list(self.machines):
            self.exit_code(name)

    def add(self, **machines):
        expected = len(self.present()) + len(machines)
        for name, pretence in machines.items():
            self.start(name, **pretence)
        until(
            lambda: len(self.present()) == expected or any(is_gone(self.machines[name]) for name in machines)
        )
        assert len(self.present()) == expected

    def present(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return [each[ANNOUNCEMENT][1] for each in workers if ANNOUNCEMENT in each]

    def kill(self, name, generation=1, number=signal.SIGKILL):
        """Generation 1 is the Dask worker, and 2 is its supervisor."""
        process = self.machines[name]
        for _ in range(generation):
            [process] = process.children()
        process.send_signal(number)

    def validate(self, scope=SWEEP, db="history.db", resume=False, settings=None, cluster=None, **options):
        self.warnings.clear()
        return validate_fleet(
            cluster or Existing(self.access),
            scope,
            Policy(self.folder / db, resume),
            settings or Settings(hardware=SimulatedHardware(Meter)),
            warn=self.warnings.append,
            **{"wait": 0} | options,
        )


@contextmanager
def running_rig(folder):
    with own_scheduler("127.0.0.1") as (client, access):
        rig = Rig(client, access, folder)
        try:
            yield rig
        finally:
            rig.stop()


def after(count, action):
    """A `progress` that does something once, when so many records have come."""
    pending = [action]

    def progress(records, total, label):
        for number, record in enumerate(records, 1):
            if number == count and pending:
                pending.pop()()
            yield record

    return progress


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def machines_of(results):
    return {record.details["machine"] for record in results.review.records}


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def start_command(*arguments, **options):
    command = [sys.executable, "-m", "pyexegesis", "fleet", *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def judged(cli, *arguments, errors=0):
    """Runs `fleet` on the real CPU. It may say that the host is too noisy, besides so many other errors."""
    done = cli("fleet", *arguments, "--wait", CORE_WAIT, "--format", "jsonl", expect=None)
    said = [line for line in done.stderr.splitlines() if line.startswith("Error:")]
    assert sum(NOISY not in line for line in said) == errors, done.stderr
    assert done.returncode == (3 if said else 0), done.stderr
    return done


def records_in(db):
    """So far, in a history that a run may be writing."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
        return connection.execute("SELECT count(*) FROM records").fetchone()[0]
    return 0


def sockets_of(processes, status=psutil.CONN_LISTEN):
    found = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found |= {each.laddr for each in process.net_connections("inet") if each.status == status}
    return found


def launch_machines():
    """The launcher's process. Its machines stop when it does."""
    import_module("pyexegesis.fleet.nodes")
    processor = resolve("znver3")
    session = Session(processor, Settings(hardware=SimulatedHardware(Meter, "znver3")), 0)
    for task in sample_tasks(processor.arch)[:2]:
        judge(session.run(task), processor)
    lifeline, held = os.pipe()
    for line in sys.stdin:
        verb, *arguments = json.loads(line)
        if verb == "wait":
            answer = os.waitstatus_to_exitcode(os.waitpid(*arguments, 0)[1])
        elif not (answer := os.fork()):
            os.close(held)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
            sys.exit(run_machine(lifeline, *arguments))
        print(answer, flush=True)


def run_machine(lifeline, name, access, folder, pretence):
    os.chdir(folder)
    tempfile.tempdir = folder
    machine.update(pretence)
    cpu, lacks = machine.get("cpu", "znver3"), frozenset(machine.get("lacks", ()))
    features = load_isa("x86_64").cpus[cpu].features - lacks
    pretended = Host("x86_64", cpu, "Simulated-0-0", "Simulated", None, features, lacks)
    # There is no seam for CPUID, and no code is run.
    host.ARCH, host.detect = "x86_64", lambda core=None: pretended
    supervisor.Settings = lambda: Settings(hardware=SimulatedHardware(Meter))
    supervisor.boot_id = lambda: machine.get("boot", name)
    if "version" in machine:
        supervisor.code_version = lambda: machine["version"]
    cores = topology.allowed_cores()
    core = cores[0 if "boot" in machine else os.getpid() % len(cores)]
    return serve_on([core], lambda: Access.from_line(access), machine.get("called", name), print, lifeline)
