"""Which workers there are, and the calls to them."""

import asyncio
import pickle
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any, NamedTuple, TypeVar

from pyexegesis.errors import Warn
from pyexegesis.fleet import bench
from pyexegesis.fleet.absences import type_of
from pyexegesis.fleet.bench import Announcement
from pyexegesis.fleet.clusters import Connection
from pyexegesis.fleet.release import release
from pyexegesis.fleet.worker import ANNOUNCEMENT

Label = TypeVar("Label", bound=Hashable)
POLL_SECONDS = 0.5
_ANSWER_SECONDS = 30


class SchedulerLost(Exception):
    pass


class Call(NamedTuple):
    future: "Future[bytes | None]"  # cancelling it withdraws the task
    workers: Collection[str]  # the addresses that may take it


async def _outcome(task: Any) -> bytes | None:
    """Fetched in Dask's own thread, so that nothing blocks on a worker that dies with its answer."""
    from distributed import KilledWorker

    try:
        answer: bytes = await task
    except (KilledWorker, CancelledError, OSError):
        return None
    finally:
        task.release()
    return answer


class Roster:
    def __init__(self, connection: Connection, warn: Warn) -> None:
        self.workers: dict[str, Announcement] = {}  # by address; only those of this release
        self.types: dict[str, set[str]] = {}  # the CPUs that have come from each origin, even if refused
        self.connection = connection
        self._warn = warn
        self._release = release()
        self._boots: dict[str, list[str]] = {}  # of the hosts that go by each name
        self._refused: set[str] = set()
        self._tickets_seen: set[str] = set()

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
            self._enrol(address, present["workers"][address].get(ANNOUNCEMENT))

    def _enrol(self, address: str, fields: list[Any] | None) -> None:
        if not fields:
            self._refused.add(address)
            self._warn(f"the worker at {address} is left alone: `pyexegesis fleet worker` did not start it")
            return
        theirs, name, ticket, target = fields[:4]
        self._tickets_seen.add(ticket)
        self.types.setdefault(self.origin(ticket), set()).add(type_of(target))
        if theirs != self._release:
            self._refused.add(address)
            self._warn(
                f"{name} is refused: it has pyexegesis {theirs}, and this is {self._release}; "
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
        # Two hosts of one name must be compared with each other like any twins.
        boots = self._boots.setdefault(name, [])
        if new.boot not in boots:
            boots.append(new.boot)
        number = boots.index(new.boot)
        self.workers[address] = new._replace(name=f"{name}#{number + 1}") if number else new

    def origin(self, ticket: str) -> str:
        origins = self.connection.origins
        return origins.get(ticket) or origins[""]

    def release_all(self) -> None:
        """Of a queue's hosts, those that are here."""
        self.connection.release({each.ticket for each in self.workers.values()})
        self._refused.update(self.workers)
        self.workers.clear()

    @property
    def awaited(self) -> int | None:
        """How many hosts were started and may yet come, if that is known."""
        tickets = self.connection.tickets()
        return None if tickets is None else len(tickets - self._tickets_seen)

    def submit(self, workers: Collection[str], function: Callable[..., Any], *arguments: Any) -> Call:
        """Dask chooses among `workers`, and chooses again if that one dies."""
        client = self.connection.client
        if client.status != "running":
            raise SchedulerLost
        task = client.submit(
            bench.call, bench.request(function, *arguments), workers=list(workers), pure=False
        )
        loop: Any = client.loop
        return Call(asyncio.run_coroutine_threadsafe(_outcome(task), loop.asyncio_loop), workers)

    def finished(self, calls: dict[Label, Call]) -> dict[Label, Any]:
        """Wait a while, and take out the calls that have ended or cannot end.

        Each gives its result, the PyexegesisError that it raised, or None if it was lost.
        """
        done = wait([call.future for call in calls.values()], POLL_SECONDS, FIRST_COMPLETED).done
        results: dict[Label, Any] = {}
        for label, (future, workers) in list(calls.items()):
            if future in done or self.workers.keys().isdisjoint(workers):
                del calls[label]
                answer = None if future.cancel() else future.result()
                results[label] = answer and pickle.loads(answer)
        return results

    def gather(self, calls: Mapping[Label, Call]) -> dict[Label, Any]:
        """All of them, as `finished` gives them."""
        left = dict(calls)
        results: dict[Label, Any] = {}
        while left:
            if not (ended := self.finished(left)):
                self.refresh()
            results |= ended
        return {label: results[label] for label in calls}
