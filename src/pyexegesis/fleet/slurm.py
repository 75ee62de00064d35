"""Workers as Slurm jobs, through dask-jobqueue."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from dask_jobqueue.slurm import SLURMJob
from distributed import Client

from pyexegesis.errors import InputError, Warn
from pyexegesis.fleet.access import FROM_ENVIRONMENT, VARIABLE, Access, is_loopback
from pyexegesis.fleet.clusters import Connection, own_scheduler, shell_line, worker_command

_MEGABYTES_A_CORE = 1024
_QUEUE_SECONDS = 15


class Slurm(NamedTuple):
    copies: int = 1  # of each kind of job
    kinds: Sequence[str] = ()  # each is the sbatch options of one kind of job
    jobs: int = 1
    core: int | None = None
    python: str | None = None
    listen: str | None = None

    @property
    def wait(self) -> float:
        """Jobs sit in a queue."""
        return 3600

    @contextmanager
    def connect(self, warn: Warn) -> Iterator[Connection]:
        jobs = self._jobs()
        with own_scheduler(self.listen or _own_address()) as (client, access), ExitStack() as stack:
            for number, job in enumerate(jobs):
                job.access = access._replace(ticket=str(number))
                try:
                    client.sync(job.start)
                except FileNotFoundError as error:
                    raise InputError("--slurm needs sbatch; run it on a host that submits jobs") from error
                except (RuntimeError, ValueError) as error:
                    cause = str(error).rpartition("stderr:\n")[2].strip()
                    raise InputError(f"sbatch did not take the job: {cause}") from error
                stack.callback(_cancel, client, job)
            yield _Queue(client, jobs)

    def scripts(self) -> list[str]:
        return list(dict.fromkeys(SLURMJob.job_script(job) for job in self._jobs()))

    def _jobs(self) -> list["_Job"]:
        if not all(kind.isprintable() for kind in self.kinds):
            raise InputError("--sbatch takes options on one line, such as '--constraint=zen4 --time=20'")
        command = worker_command(self.python or sys.executable, FROM_ENVIRONMENT, self.jobs, self.core)
        return [_Job(command, self.jobs, kind) for kind in self.kinds or [""] for _ in range(self.copies)]


class _Job(SLURMJob):
    """dask-jobqueue would write the key to a shared directory. In the environment, it needs none."""

    access: Access
    job_header: Any

    def __init__(self, command: Sequence[str], cores: int, options: str) -> None:
        # To Slurm, no memory means all of it.
        sizes = {
            "cores": cores or 1,
            "processes": 1,
            "memory": "1GB",
            "job_mem": f"{cores * _MEGABYTES_A_CORE}M",
        }
        SLURMJob.__init__(self, job_name="pyexegesis", **sizes)
        # Another job on the node would disturb the measurements.
        self.job_header += "\n#SBATCH --exclusive" + f"\n#SBATCH {options}" * bool(options)
        self._command_template = shell_line(command)

    async def _submit_job(self, script_filename: str) -> Any:
        environment = os.environ | {VARIABLE: self.access.as_line()}
        return await SLURMJob._call([self.submit_command, "--export=ALL", script_filename], env=environment)


class _Queue:
    def __init__(self, client: Client, jobs: Sequence[_Job]) -> None:
        self.client = client
        self._tickets = {job.job_id: job.access.ticket for job in jobs}
        self._due = 0.0

    def tickets(self) -> set[str]:
        """A job that fails before it has a worker must not be waited for. A busy squeue says nothing."""
        if time.monotonic() > self._due:
            command = ["squeue", "--noheader", "--all", "--format=%A", f"--user={os.getuid()}"]
            with suppress(OSError, subprocess.SubprocessError):
                listed = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=10)
                self._tickets = {job: self._tickets[job] for job in self._tickets.keys() & listed.split()}
            self._due = time.monotonic() + _QUEUE_SECONDS
        return set(self._tickets.values())


def _cancel(client: Client, job: _Job) -> None:
    """If that fails, the job ends when it finds its scheduler gone."""
    with suppress(OSError):
        client.sync(job.close)


def _own_address() -> str:
    name = socket.gethostname()
    with suppress(OSError):
        if not is_loopback(address := socket.gethostbyname(name)):
            return address
    raise InputError(f"the name {name} gives no address that other nodes could reach; give one with --listen")
