"""Which workers a scheduler has, calls to them, and which types of CPU it should have had."""

import asyncio
import pickle
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import CancelledError, Future, wait
from typing import Any

from pyexegesis.errors import PyexegesisError, Warn
from pyexegesis.fleet import supervisor
from pyexegesis.fleet.clusters import Connection
from pyexegesis.fleet.supervisor import Announcement
from pyexegesis.fleet.worker import ANNOUNCEMENT
from pyexegesis.validate.history.runs import StoredRun

ORIGIN = "origin"  # in a machine's metadata: the ssh host, kind of Slurm job or scheduler that brought it
# How soon a worker that comes or goes is noticed. Each look makes the scheduler describe every worker.
POLL_SECONDS = 0.5
# A scheduler that is silent for this long is lost, as a worker would be.
_ANSWER_SECONDS = 30

Call = Future[bytes | None]
Types = Mapping[str, set[str]]
"""Names of CPUs, by origin."""


class SchedulerLost(Exception):
    pass


class Membership:
    def __init__(self, connection: Connection, warn: Warn) -> None:
        self.workers: dict[str, Announcement] = {}  # by address; only those that run this code
        self.types: dict[str, set[str]] = {}  # the CPUs that have come from each origin, even if refused
        self.connection = connection
        self._warn = warn
        self._version = supervisor.code_version()
        self._boots: dict[str, list[str]] = {}  # of the hosts that go by each name
        self._refused: set[str] = set()
        self._launches_seen: set[str] = set()
        self._calls: dict[Call, Collection[str]] = {}  # with the addresses that may run each

    def refresh(self) -> None:
        client = self.connection.client
        try:
            if client.status != "running" or not client.scheduler:
                raise SchedulerLost
            present = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=_ANSWER_SECONDS)
        except OSError as error:
            raise SchedulerLost from error
        for address in self.workers.keys() - present["workers"].keys():
            lost = self.workers.pop(address)
            self._warn(f"lost the worker on core {lost.core} of {lost.name}")
        for address in present["workers"].keys() - self.workers.keys() - self._refused:
            self._add(address, present["workers"][address].get(ANNOUNCEMENT))
        for call, addresses in list(self._calls.items()):
            # Dask would keep it waiting for addresses that never come back.
            if call.done() or self.workers.keys().isdisjoint(addresses):
                call.cancel()
                del self._calls[call]

    def _add(self, address: str, fields: list[Any] | None) -> None:
        if not fields:
            self._refused.add(address)
            self._warn(f"the worker at {address} is left alone: `pyexegesis fleet worker` did not start it")
            return
        version, name, launch, target = fields[:4]
        self._launches_seen.add(launch)
        self.types.setdefault(self.origin(launch), set()).add(type_of(target))
        if version != self._version:
            self._refused.add(address)
            self._warn(
                f"{name} is refused: it has pyexegesis {version}, and this is {self._version}; "
                "install the same commit on both"
            )
            return
        new = Announcement(*fields)
        for other in self.workers.values():
            if (other.boot, other.physical_core) == (new.boot, new.physical_core):
                self._warn(
                    f"a worker of {name} stands by, as one of {other.name} has the same core of the same "
                    f"host ({new.core}); give each container its own cores, by --core or a cpuset"
                )
                return
        # Two hosts of one name must be compared with each other like any two of one type.
        boots = self._boots.setdefault(name, [])
        if new.boot not in boots:
            boots.append(new.boot)
        number = boots.index(new.boot)
        self.workers[address] = new._replace(name=f"{name}#{number + 1}") if number else new

    def origin(self, launch: str) -> str:
        origins = self.connection.origins
        return origins.get(launch) or origins[""]

    def release_all(self) -> None:
        """Give the hosts that are here back to their queue."""
        self.connection.release({each.launch for each in self.workers.values()})
        self._refused.update(self.workers)
        self.workers.clear()

    @property
    def awaited(self) -> int | None:
        """How many hosts were started and may yet come, if that is known."""
        launches = self.connection.launches()
        return None if launches is None else len(launches - self._launches_seen)

    def submit(
        self, addresses: Collection[str], function: Callable[..., Any], *arguments: Any, priority: int = 0
    ) -> Call:
        """Dask runs it on one of these workers, and on another if that one is slow or dies."""
        client = self.connection.client
        if client.status != "running":
            raise SchedulerLost
        # As bytes, since Dask would search every task and record for futures at each hop.
        request = pickle.dumps((function, arguments))
        task = client.submit(supervisor.call, request, workers=list(addresses), priority=priority, pure=False)
        loop: Any = client.loop
        call = asyncio.run_coroutine_threadsafe(_fetch(task), loop.asyncio_loop)
        self._calls[call] = addresses
        return call

    def answer(self, call: Call) -> Any:
        """Waits for the call's result, the PyexegesisError that it raised, or None if it was lost."""
        while not call.done():
            if wait([call], POLL_SECONDS).not_done:
                self.refresh()
        try:
            pickled = call.result()
        except CancelledError:
            return None
        except PyexegesisError as error:
            return error
        return pickled and pickle.loads(pickled)


async def _fetch(task: Any) -> bytes | None:
    """Dask's `as_completed` and executor wait for ever on a task that fails while its result is fetched."""
    from distributed import KilledWorker

    try:
        pickled: bytes = await task
    except (KilledWorker, OSError):
        return None
    finally:
        task.release()
    return pickled


def type_of(target: str) -> str:
    return target.partition(":")[0]


def remembered_types(runs: Iterable[StoredRun]) -> Types:
    """Each machine counts as what it was last, since hardware is replaced."""
    latest = {
        (each.metadata.get(ORIGIN, each.name), each.name): type_of(each.metadata.get("host_id", each.cpu))
        for run in runs
        for each in run.machines
    }
    types: dict[str, set[str]] = {}
    for (origin, _), cpu in latest.items():
        types.setdefault(origin, set()).add(cpu)
    return types


def absences(expected: Types, validated: Collection[str]) -> list[str]:
    """An origin with no types has never brought a worker, so it may be the only one of its type."""
    missing: dict[str, list[str]] = {}
    for origin, types in sorted(expected.items()):
        for cpu in sorted(types.difference(validated)) if types else ["an unknown type of CPU"]:
            missing.setdefault(cpu, []).append(origin)
    return [
        f"{cpu} was not validated, for want of a usable worker from {', '.join(origins)}; "
        "--cpu names the types that a run needs"
        for cpu, origins in missing.items()
    ]
