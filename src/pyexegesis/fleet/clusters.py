"""The ways to get workers, but for Slurm: on this host, over ssh, or from a user's own scheduler."""

import ipaddress
import math
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlsplit

from pyexegesis.core.files import MIB, read_text
from pyexegesis.errors import InputError, MeasurementError, Warn, printable
from pyexegesis.fleet.access import (
    FROM_STDIN,
    LOOPBACK,
    Access,
    Credentials,
    is_loopback,
    join_address,
    own_address_towards,
    split_place,
)
from pyexegesis.host import topology

if TYPE_CHECKING:
    from distributed import Client

PLAIN_TCP = "with plain TCP, any user of this host can run code as the workers' user; prefer tls://"
# Each host takes a process, a thread and two pipes of the client.
_MOST_HOSTS = 1000
# For a login, and for Python to start from a cold disk.
_SSH_WAIT_SECONDS = 60
# For a dismissed host to remove its scratch directory.
_EXIT_SECONDS = 1
# Brackets only round an IPv6 address, so that an inventory's [group] or node[1-4] is no host.
_HOST = re.compile(r"\w[\w.@:%-]*|(?:\w[\w.@-]*@)?\[[\dA-Fa-f]*:[\dA-Fa-f]*:[\w.:%]*\]")
# They follow the user's own options, which therefore outrank them.
_SSH_OPTIONS = ("BatchMode=yes", "StrictHostKeyChecking=yes", "ConnectTimeout=20", "ServerAliveInterval=30")


class Connection:
    """To a scheduler. As it stands, to one whose workers the user starts."""

    is_queued = False  # whether hosts come far apart, and for a limited time
    wait: float = 20  # seconds for a worker, unless the user says; these should be there already

    def __init__(self, client: "Client", origins: dict[str, str]) -> None:
        self.client = client
        self.origins = origins  # what brings workers, by their launch; "" for any that the user starts

    def launches(self) -> set[str] | None:
        """Of the hosts that were started and have not ended. None where the user starts them."""
        return None

    def release(self, launches: Collection[str]) -> None:
        """Give these hosts back to their queue."""

    def replace(self, launches: Collection[str]) -> None:
        """Ask the queue for others like these hosts, whose workers have gone."""


class Cluster(Protocol):
    def connect(self, warn: Warn) -> AbstractContextManager[Connection]: ...


class Local(NamedTuple):
    workers: int  # 0 for one on every physical core
    core: int | None = None

    def connect(self, warn: Warn) -> AbstractContextManager[Connection]:
        if self.core is not None:
            topology.check_core(self.core)
        command = worker_command(sys.executable, FROM_STDIN, self.workers, self.core)
        # Like `validate`, it waits for as long as another run holds the cores.
        return _started([("", command)], LOOPBACK, math.inf, warn)


class Ssh(NamedTuple):
    hosts: Sequence[str]  # each may be a list with commas, or @FILE
    jobs: int = 1
    core: int | None = None
    python: str | None = None
    listen: str | None = None
    command: str = "ssh"

    def connect(self, warn: Warn) -> AbstractContextManager[Connection]:
        hosts = read_hosts(self.hosts)
        commands = []
        for host in hosts:
            worker = worker_command(self.python or sys.executable, FROM_STDIN, self.jobs, self.core)
            name = host.rpartition("@")[2]
            remote = shell_line([*worker, "--name", name])
            commands.append((name, [*self._ssh(), "--", host, remote]))
        return _started(commands, self.listen or self._own_address(hosts), _SSH_WAIT_SECONDS, warn)

    def _ssh(self) -> list[str]:
        try:
            command = shlex.split(self.command) or ["ssh"]
        except ValueError as error:
            raise InputError(f"--ssh-command is not a command line: {error}") from error
        return [*command, "-T", "-a", "-x", *(f"-o{option}" for option in _SSH_OPTIONS)]

    def _own_address(self, hosts: Sequence[str]) -> str:
        """The one that leads to the first other host, or loopback if there is none."""
        for host in hosts:
            with _running([*self._ssh(), "-G", "--", host]) as settings:
                name = re.search(rb"^hostname (.+)$", settings.communicate()[0], re.MULTILINE)
            with suppress(OSError, UnicodeError):
                if name and not is_loopback(own := own_address_towards(name[1].decode())):
                    return own
        return LOOPBACK


class Existing(NamedTuple):
    """A scheduler that the user runs."""

    access: Access

    @contextmanager
    def connect(self, warn: Warn) -> Iterator[Connection]:
        from pyexegesis.fleet.nodes import quiet_dask

        if not self.access.credentials:
            warn(PLAIN_TCP)
        with quiet_dask(), _client(self.access) as client:
            yield Connection(client, {"": f"the scheduler on {urlsplit(self.access.address).hostname}"})


def read_hosts(lists: Sequence[str]) -> list[str]:
    hosts: list[str] = []
    for text in lists:
        is_file = text.startswith("@")
        for number, line in enumerate(read_text(text[1:], MIB).split("\n") if is_file else [text], 1):
            for host in filter(None, re.split(r"[\s,;]+", line.partition("#")[0])):
                if not _HOST.fullmatch(host):
                    place = f"{text[1:]}:{number}" if is_file else "--ssh"
                    raise InputError(f"{place}: {host[:80]!r} is not HOST or USER@HOST; list each host")
                hosts.append(host)
    hosts = list(dict.fromkeys(hosts))
    if not 0 < len(hosts) <= _MOST_HOSTS:
        raise InputError(f"--ssh names {len(hosts)} hosts; give from 1 to {_MOST_HOSTS}")
    return hosts


def worker_command(python: str, access: str, jobs: int, core: int | None) -> list[str]:
    # -P keeps modules in the current directory, which others may own, from being imported.
    command = [python, "-P", "-m", "pyexegesis", "fleet", "worker", access, "--jobs", str(jobs)]
    return command if core is None else [*command, "--core", str(core)]


def shell_line(command: Sequence[str]) -> str:
    """The program may be in the remote user's home, as `~/...`."""
    line = shlex.join([command[0].removeprefix("~/"), *command[1:]])
    return f"exec ~/{line}" if command[0].startswith("~/") else f"exec {line}"


@contextmanager
def own_scheduler(listen: str) -> Iterator[tuple["Client", Access]]:
    """One in this process, which admits only those who are given the Access."""
    from distributed import SpecCluster

    from pyexegesis.fleet.nodes import Scheduler, first_cause, quiet_dask

    host, port = split_place(listen, "--listen")
    credentials = Credentials.fresh()
    security = credentials.security()
    with quiet_dask(), tempfile.TemporaryDirectory(prefix="pyexegesis-") as directory:
        try:
            host = host if ":" in host else socket.gethostbyname(host)
            if ipaddress.ip_address(host).is_unspecified:
                raise ValueError("give the one address by which workers reach this host")
            options = {"host": join_address("tls", host, port), "security": security, "dashboard": False}
            options["directory"] = directory
            cluster = SpecCluster(scheduler={"cls": Scheduler, "options": options}, security=security)
        except (OSError, RuntimeError, ValueError) as error:
            raise InputError(f"cannot listen on {listen}: {first_cause(error)}; see --listen") from error
        access = Access(cluster.scheduler_address, credentials)
        with cluster, _client(access) as client:
            yield client, access


@contextmanager
def _client(access: Access) -> Iterator["Client"]:
    from distributed import Client

    from pyexegesis.fleet.nodes import first_cause

    try:
        client = Client(
            access.address, security=access.security(), set_as_default=False, direct_to_workers=False
        )
    except (OSError, RuntimeError, ImportError) as error:
        raise MeasurementError(
            f"cannot reach the scheduler at {access.address}, or it refuses these credentials: "
            f"{first_cause(error)}"
        ) from error
    with client:
        yield client


def _running(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error


class _Launch:
    """A `fleet worker` that gets its access on standard input, and stops when that closes."""

    def __init__(self, name: str, command: Sequence[str], warn: Warn) -> None:
        self.name = name
        # Ctrl-C is for the client, which then stops its hosts.
        self.process = _running(command, stdin=subprocess.PIPE, start_new_session=True)
        self.relay = threading.Thread(target=self._relay, args=(name, warn), daemon=True)
        self.relay.start()

    def _relay(self, name: str, warn: Warn) -> None:
        assert self.process.stdin and self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                text = printable(line.decode(errors="replace").strip())
                if text and not self.process.stdin.closed:
                    warn(f"{name}: " * bool(name) + text.removeprefix("Warning: ").removeprefix("Error: "))

    def invite(self, access: Access) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(access.as_line().encode())

    def dismiss(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def stop(self) -> None:
        self.dismiss()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)
        self.process.kill()
        self.process.wait()


class _Launches(Connection):
    def __init__(self, client: "Client", hosts: Sequence[_Launch], wait: float) -> None:
        super().__init__(client, {str(number): host.name or "this host" for number, host in enumerate(hosts)})
        self.hosts, self.wait = hosts, wait

    def launches(self) -> set[str]:
        """A host counts until all of its messages have been shown."""
        return {str(number) for number, host in enumerate(self.hosts) if host.relay.is_alive()}


@contextmanager
def _started(
    commands: Sequence[tuple[str, Sequence[str]]], listen: str, wait: float, warn: Warn
) -> Iterator[Connection]:
    with ExitStack() as stack:
        # Before Dask is imported, so that they import it meanwhile.
        hosts = []
        for name, command in commands:
            hosts.append(_Launch(name, command, warn))
            stack.callback(hosts[-1].stop)
        client, access = stack.enter_context(own_scheduler(listen))
        for number, host in enumerate(hosts):
            stack.callback(host.dismiss)
            host.invite(access._replace(launch=str(number)))
        yield _Launches(client, hosts, wait)
