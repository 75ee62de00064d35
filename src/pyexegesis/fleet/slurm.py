"""Workers as Slurm jobs. dask-jobqueue writes the scripts, from the user's configuration."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from distributed import Client

from pyexegesis.errors import InputError, Warn
from pyexegesis.fleet.access import FROM_ENVIRONMENT, VARIABLE, Access, is_loopback
from pyexegesis.fleet.clusters import Connection, own_scheduler, shell_line, worker_command

# Importing dask-jobqueue installs a handler that turns Ctrl-C into exit 0, which reads as a run that passed.
_on_interrupt = signal.getsignal(signal.SIGINT)
from dask_jobqueue.slurm import SLURMJob  # noqa: E402

signal.signal(signal.SIGINT, _on_interrupt)

# Several times what a worker, its supervisor and its measuring process take.
_MEGABYTES_A_CORE = 1024
# Slurm's manual asks programs to spare its controller.
_QUEUE_SECONDS = 15
# sbatch tries a busy controller again for two minutes. The others give up after 10 s by default.
_SUBMIT_SECONDS, _ANSWER_SECONDS = 180, 30
# A job whose time limit is too short for any work would otherwise be submitted for ever.
_MOST_REPLACEMENTS = 5
# With and without --parsable, which a site's wrapper may drop. The cluster is named only after -M.
_SUBMITTED = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?$", re.MULTILINE)


class Slurm(NamedTuple):
    copies: int = 1  # of each kind of job
    kinds: Sequence[str] = ()  # each is the sbatch options of one kind of job
    jobs: int = 1
    core: int | None = None
    python: str | None = None
    listen: str | None = None

    @contextmanager
    def connect(self, warn: Warn) -> Iterator[Connection]:
        # Jobs can be found by it when sbatch fails to give their numbers.
        name = f"pyexegesis-{os.urandom(4).hex()}"
        scripts = self._scripts(name)
        with (
            own_scheduler(self.listen or _own_address()) as (client, access),
            closing(_Queue(client, access, name, warn)) as queue,
        ):
            for _ in range(self.copies):
                for kind in self.kinds or [""]:
                    queue.submit(f"the Slurm job with {kind!r}" if kind else "the Slurm job", scripts[kind])
            yield queue

    def scripts(self) -> list[str]:
        return list(self._scripts("pyexegesis").values())

    def _scripts(self, name: str) -> dict[str, str]:
        if not all(kind.isprintable() for kind in self.kinds):
            raise InputError("--sbatch takes options on one line, such as '--constraint=zen4 --time=20'")
        command = worker_command(self.python or sys.executable, FROM_ENVIRONMENT, self.jobs, self.core)
        return {kind: _script(name, command, self.jobs, kind) for kind in self.kinds or [""]}


def _script(name: str, command: Sequence[str], cores: int, options: str) -> str:
    # To Slurm, no memory means all of it.
    memory = f"{cores * _MEGABYTES_A_CORE}M"
    job: Any = SLURMJob(job_name=name, cores=cores or 1, processes=1, memory="1GB", job_mem=memory)
    # Another job on the node would disturb the measurements.
    job.job_header += "\n#SBATCH --exclusive" + f"\n#SBATCH {options}" * bool(options)
    job._command_template = shell_line(command)
    return str(job.job_script())


class _Job(NamedTuple):
    number: str
    cluster: tuple[str, ...]  # the option that names it, if any, as each cluster numbers its own jobs
    script: str
    replacements: int  # how many jobs it follows


class _Queue(Connection):
    is_queued = True
    wait = 3600  # jobs sit in a queue

    def __init__(self, client: Client, access: Access, name: str, warn: Warn) -> None:
        super().__init__(client, {})
        self._access, self._name, self._warn = access, name, warn
        self._jobs: dict[str, _Job] = {}  # by launch
        self._cancelled: set[str] = set()
        self._ended: set[str] = set()
        self._replaced: set[str] = set()
        self._due = 0.0
        self._may_have_strays = False
        # A signal interrupts only the main thread. In this one, sbatch's answer is always noted, and
        # the last cancelling comes after it.
        self._thread = ThreadPoolExecutor(1)

    def submit(self, origin: str, script: str, replacements: int = 0) -> None:
        launch = str(len(self.origins))
        self.origins[launch] = origin
        self._thread.submit(self._submit, launch, script, replacements).result()

    def _submit(self, launch: str, script: str, replacements: int) -> None:
        # In the environment, the key needs no shared directory.
        secret = {VARIABLE: self._access._replace(launch=launch).as_line()}
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
            print(script, end="", file=file, flush=True)
            answer = _run(["sbatch", "--export=ALL", "--parsable", file.name], _SUBMIT_SECONDS, **secret)
        if not (found := _SUBMITTED.search(answer.stdout)):
            self._may_have_strays = True
            raise InputError(f"sbatch did not take the job: {(answer.stderr or answer.stdout).strip()}")
        cluster = (f"--clusters={found[2]}",) if found[2] else ()
        self._jobs[launch] = _Job(found[1], cluster, script, replacements)

    def launches(self) -> set[str]:
        """A job that fails before it has a worker must not be waited for. A busy squeue says nothing."""
        if time.monotonic() > self._due:
            for cluster, numbers in self._by_cluster(self._jobs.keys() - self._ended).items():
                options = "--noheader", "--all", "--format=%A", f"--user={os.getuid()}"
                if not (answer := _run(["squeue", *cluster, *options])).returncode:
                    self._ended.update(numbers[each] for each in numbers.keys() - answer.stdout.split())
            self._due = time.monotonic() + _QUEUE_SECONDS
        return self._jobs.keys() - self._ended - self._cancelled

    def replace(self, launches: Collection[str]) -> None:
        for launch in sorted(set(launches) - self._replaced):
            self._replaced.add(launch)
            job = self._jobs[launch]
            if job.replacements < _MOST_REPLACEMENTS:
                self.release([launch])
                self._warn(f"Slurm job {job.number} has ended with work left, so another is submitted")
                try:
                    self.submit(self.origins[launch], job.script, job.replacements + 1)
                except InputError as error:
                    self._warn(str(error))

    def release(self, launches: Collection[str]) -> None:
        self._thread.submit(self._cancel, launches).result()

    def close(self) -> None:
        with self._thread:
            self._thread.submit(self._cancel_all).result()

    def _cancel_all(self) -> None:
        self._cancel(self._jobs)
        # An sbatch that fails may have left a job, as when the controller's answer came too late.
        if self._may_have_strays:
            _run(["scancel", f"--name={self._name}", f"--user={os.getuid()}"])

    def _cancel(self, launches: Collection[str]) -> None:
        left = set(launches) - self._cancelled
        self._cancelled |= left
        for cluster, numbers in self._by_cluster(left).items():
            command = ["scancel", *cluster, *numbers]
            if (answer := _run(command)).returncode and not self._ended.issuperset(numbers.values()):
                self._warn(f"jobs may be left, as `{shlex.join(command)}` failed: {answer.stderr.strip()}")

    def _by_cluster(self, launches: Collection[str]) -> dict[tuple[str, ...], dict[str, str]]:
        """Launches by their jobs' numbers."""
        clusters: dict[tuple[str, ...], dict[str, str]] = {}
        for launch, job in self._jobs.items():
            if launch in launches:
                clusters.setdefault(job.cluster, {})[job.number] = launch
        return clusters


def _run(
    command: Sequence[str], seconds: float = _ANSWER_SECONDS, **variables: str
) -> "subprocess.CompletedProcess[str]":
    """In a session of its own, which Ctrl-C does not reach. A user's filters would hide jobs from it."""
    kept = {name: text for name, text in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=kept | variables,
            timeout=seconds,
            start_new_session=True,
        )
    except FileNotFoundError:
        cause = f"there is no {command[0]} here; run --slurm on a host that submits jobs"
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    return subprocess.CompletedProcess(command, 1, "", cause)


def _own_address() -> str:
    name = socket.gethostname()
    with suppress(OSError):
        if not is_loopback(address := socket.gethostbyname(name)):
            return address
    raise InputError(f"the name {name} gives no address that other nodes could reach; give one with --listen")
