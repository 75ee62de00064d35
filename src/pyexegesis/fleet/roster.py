"""Which workers there are, and the calls to them."""

import asyncio
import pickle
from collections.abc import Callable, Collection, Hashable, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

from pyexegesis.errors import Warn
from pyexegesis.fleet import bench
from pyexegesis.fleet.bench import Announcement
from pyexegesis.fleet.clusters import Connection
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
        self._connection = connection
        self._warn = warn
        self._refused: set[str] = set()
        self._tickets_seen: set[str] = set()

    def refresh(self) -> None:
        client = self._connection.client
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
        ours = version("pyexegesis")
        if not fields:
            self._refused.add(address)
            self._warn(f"the worker at {address} is left alone: `pyexegesis fleet worker` did not start it")
            return
        theirs, name, ticket = fields[:3]
        self._tickets_seen.add(ticket)
        if theirs == ours:
            self.workers[address] = Announcement(*fields)
        else:
            self._refused.add(address)
            self._warn(f"{name} is refused: it has pyexegesis {theirs}, and this is {ours}")

    @property
    def awaited(self) -> int | None:
        """How many hosts were started and may yet come, if that is known."""
        tickets = self._connection.tickets()
        return None if tickets is None else len(tickets - self._tickets_seen)

    def submit(self, workers: Collection[str], function: Callable[..., Any], *arguments: Any) -> Call:
        """Dask chooses among `workers`, and chooses again if that one dies."""
        client = self._connection.client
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
