"""The lab that `validate` measures in, when it is a Dask cluster."""

import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from pyexegesis.core.files import StrPath
from pyexegesis.core.findings import Machine
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.target_ids import TargetId
from pyexegesis.errors import MeasurementError, PyexegesisError, Warn
from pyexegesis.fleet import bench
from pyexegesis.fleet.absences import Types, absences, type_of
from pyexegesis.fleet.bench import Order
from pyexegesis.fleet.clusters import Connection
from pyexegesis.fleet.crews import Addresses, Crew, report_refusals
from pyexegesis.fleet.roster import POLL_SECONDS, Call, Roster, SchedulerLost
from pyexegesis.measure.session import Task
from pyexegesis.model.processor import Processor
from pyexegesis.validate.doubts import machine_of
from pyexegesis.validate.measurer import Measurer, Work

# Each share costs the client some milliseconds, and the last ones decide how long other workers idle.
_LEAST_IN_SHARE, _MOST_IN_SHARE = 100, 3000
# One to measure, and one to start on while the client is busy.
_SHARES_A_WORKER = 2
_START_POLL_SECONDS = 0.02
_STRAGGLER_SECONDS = 3


class _Backlog:
    """Tasks that the same workers can take, and that Dask has not been given yet."""

    def __init__(self, crew: Crew, features: frozenset[str], tasks: Iterable[Task]) -> None:
        self.crew, self.features, self.tasks = crew, features, deque(tasks)
        self._total = len(self.tasks)

    def take(self, workers: int) -> list[Task]:
        """Shares shrink towards the end, so that the workers finish together."""
        least = min(_LEAST_IN_SHARE, math.ceil(self._total / workers))
        size = min(max(len(self.tasks) // (2 * _SHARES_A_WORKER * workers), least), _MOST_IN_SHARE)
        return [self.tasks.popleft() for _ in range(min(size, len(self.tasks)))]


class FleetLab(Measurer):
    """With no `targets`, it validates each type of CPU that comes, and misses those that are `remembered`."""

    processors: Sequence[Processor] = ()

    def __init__(
        self,
        connection: Connection,
        targets: Sequence[TargetId],
        order: Order,
        model: StrPath | None,
        wait: float,
        warn: Warn,
        remembered: Types | None = None,
    ) -> None:
        self.roster = Roster(connection, warn)
        self.takes_new_types = not targets
        self._order, self._model, self._wait, self._warn = order, model, wait, warn
        self._remembered = None if targets else remembered or {}
        self._deadline = time.monotonic() + wait  # for types that have not come at all
        self._is_lost = False
        self._polled = 0.0
        self._seen: set[str] = set()
        self._given_up: dict[Crew, float] = {}  # when a crew that has lost everyone is waited for no longer
        self._unfinished: dict[Crew, Addresses] = {}  # with the members that could not take its work
        self._crews = [Crew(each, order._replace(cpu=str(each)), model, warn) for each in targets]
        try:
            self._await_workers()
            self._poll()
        except SchedulerLost:
            raise MeasurementError("lost the scheduler before anything was measured") from None
        self.processors = list(self._by_processor())
        if not self.processors:
            raise MeasurementError("no worker came that this run could use, so nothing was measured")

    @property
    def machines(self) -> list[Machine]:
        return [machine for crew in self._crews for machine in crew.machines.values()]

    def _by_processor(self) -> dict[Processor, Crew]:
        """In the same order whichever came first, so that a run can be resumed."""
        crews = sorted(self._crews, key=lambda crew: str(crew.target))
        return {crew.processor: crew for crew in crews if crew.processor}

    def _await_workers(self) -> None:
        """A queue's first host is put to work at once, since its time is running."""
        roster, deadline, is_queued = self.roster, self._deadline, self.roster.connection.is_queued
        pause = _START_POLL_SECONDS
        while True:
            roster.refresh()
            workers, awaited = roster.workers.values(), roster.awaited
            is_staffed = all(any(map(crew.accepts, workers)) for crew in self._crews)
            is_enough = is_queued or (is_staffed and (awaited is None or self._crews))
            if awaited == 0 or (workers and is_enough):
                # A host's workers start together, but one may die on the way.
                deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
                come = Counter(each.ticket for each in workers)
                is_whole = all(come[each.ticket] == len(each.cores) for each in workers)
                if is_whole and (is_queued or not awaited):
                    return
            if time.monotonic() >= deadline:
                if awaited and workers and not is_queued:
                    self._warn(f"starting without {awaited} of the hosts, which can still join; see --wait")
                return
            time.sleep(pause)
            pause = min(1.05 * pause, POLL_SECONDS)

    def _poll(self) -> None:
        self.roster.refresh()
        if self.takes_new_types:
            types = {type_of(each.target) for each in self.roster.workers.values()}
            for name in sorted(types - {crew.target.processor for crew in self._crews}):
                self._crews.append(Crew(TargetId(name), self._order, self._model, self._warn))
        for crew in self._crews:
            crew.admit(self.roster)
            if crew.members(self.roster):
                self._given_up.pop(crew, None)
        report_refusals(self._crews, bool(self.roster.awaited), self._warn)
        for address in self.roster.workers.keys() - self._seen:
            self._seen.add(address)
            worker = self.roster.workers[address]
            if not any(crew.accepts(worker) for crew in self._crews):
                cpu = type_of(worker.target)
                self._warn(f"{worker.name} ({cpu}) gets no work, as it matches no target ID of this run")
        self._polled = time.monotonic()

    @contextmanager
    def _until_lost(self) -> Iterator[None]:
        try:
            yield
        except SchedulerLost:
            self._is_lost = True
            self._warn("lost the scheduler")

    def await_more(self) -> bool:
        with self._until_lost():
            while not self._is_lost:
                self._poll()
                may_come = self.roster.awaited != 0 and time.monotonic() < self._deadline
                if self._has_more() or not (may_come and (self._unfinished or self.absences())):
                    break
                if self.roster.connection.is_queued:
                    # The jobs that are awaited may be waiting for these idle ones.
                    self.roster.release_all()
                time.sleep(POLL_SECONDS)
        if not self._has_more():
            for crew in self._unfinished:
                self._warn(f"no worker can measure for {crew.target}")
            return False
        self.processors = list(self._by_processor())
        self._unfinished.clear()
        return True

    def _has_more(self) -> bool:
        return (
            len(self._by_processor()) > len(self.processors)
            or any(crew.is_discredited for crew in self._crews)
            or any(set(crew.members(self.roster)) - set(had) for crew, had in self._unfinished.items())
        )

    def discredited(self, records: Iterable[Measurement]) -> set[str]:
        """All of a type's records go, since the machine may have given the repeats of others'."""
        measurers = {(record.cpu, machine_of(record)) for record in records}
        found = set()
        for processor, crew in self._by_processor().items():
            names = [name for cpu, name in measurers if cpu == processor.id]
            if names and (crew.is_discredited or any(map(crew.has_set_aside, names))):
                self._warn(f"{processor.id} is measured afresh, without the machines that are set aside")
                found.add(processor.id)
            crew.is_discredited = False
        return found

    def absences(self) -> list[str]:
        if self._remembered is None:
            return []
        expected = {}
        for ticket, origin in self.roster.connection.origins.items():
            come, before = self.roster.types.get(origin, set()), self._remembered.get(origin, set())
            # A host or job that has come has shown what it is now. A scheduler may have lost some.
            expected[origin] = come if come and ticket else come | before
        return absences(expected, {crew.target.processor for crew in self._by_processor().values()})

    def measure(self, work: Work, seed: int) -> Generator[Measurement, None, None]:
        calls: dict[int, Call] = {}
        try:
            with self._until_lost():
                if not self._is_lost:
                    self._poll()
                    yield from self._measure(work, seed, calls)
        finally:
            # A user's scheduler outlives this run.
            for call in calls.values():
                call.future.cancel()

    def _measure(self, work: Work, seed: int, calls: dict[int, Call]) -> Generator[Measurement, None, None]:
        """A type that has had no worker yet holds up no other. `await_more` waits for it."""
        unrouted = {crew: work[each.id] for each, crew in self._by_processor().items() if each.id in work}
        backlogs: list[_Backlog] = []
        shares: dict[int, tuple[_Backlog, list[Task]]] = {}
        numbers, series = count(), bench.new_name()
        records: list[Measurement] = []
        while True:
            if time.monotonic() > self._polled + POLL_SECONDS:
                self._poll()
            # Which features a task needs of a worker depends on how the workers differ.
            for crew in [crew for crew in unrouted if crew.tickets]:
                backlogs += [_Backlog(crew, *each) for each in crew.route(unrouted.pop(crew)).items()]
            backlogs = [each for each in backlogs if not each.crew.is_discredited]
            # Dask gives out restricted tasks at once, so a whole sweep would be split before it was known
            # who is fast, or who joins.
            for backlog in filter(lambda each: each.tasks, backlogs):
                workers = backlog.crew.having(backlog.features, self.roster)
                busy = sum(each is backlog for each, _ in shares.values())
                for _ in range(_SHARES_A_WORKER * len(workers) - busy):
                    if tasks := backlog.take(len(workers)):
                        shares[number := next(numbers)] = backlog, tasks
                        key = backlog.crew.order.key
                        calls[number] = self.roster.submit(
                            workers, bench.measure, key, tasks, seed, key + series
                        )
            yield from records
            records = []
            if not calls:
                backlogs = [each for each in backlogs if each.tasks and not self._is_hopeless(each.crew)]
                if not backlogs:
                    self._unfinished |= dict.fromkeys(unrouted, ())
                    return
                time.sleep(POLL_SECONDS)
            for number, answer in self.roster.finished(calls).items():
                backlog, tasks = shares.pop(number)
                if isinstance(answer, PyexegesisError):
                    raise answer
                if answer is None:
                    backlog.tasks.extend(tasks)
                    self._polled = 0.0
                else:
                    records += answer

    def _is_hopeless(self, crew: Crew) -> bool:
        """Whether to stop waiting for a worker that can take this crew's work."""
        members, now = crew.members(self.roster), time.monotonic()
        self.roster.connection.replace(set(crew.tickets.values()) - {crew.tickets[each] for each in members})
        if members or self.roster.awaited == 0:
            self._given_up[crew] = now
        if now < self._given_up.setdefault(crew, now + self._wait):
            return False
        self._unfinished.setdefault(crew, members)
        return True
