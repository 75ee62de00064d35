"""The lab that `validate` measures in, when it is a Dask cluster."""

import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from itertools import count

from pyexegesis.api.validation.lab import Lab, Work
from pyexegesis.errors import MeasurementError, PyexegesisError, Warn
from pyexegesis.files import StrPath
from pyexegesis.fleet import bench
from pyexegesis.fleet.bench import Order
from pyexegesis.fleet.clusters import Connection
from pyexegesis.fleet.crews import Crew, report_refusals
from pyexegesis.fleet.roster import POLL_SECONDS, Call, Roster, SchedulerLost
from pyexegesis.measure.session import Task
from pyexegesis.results.findings import Machine
from pyexegesis.results.measurement import Measurement
from pyexegesis.targets.ids import TargetId, parse
from pyexegesis.targets.processor import Processor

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


class FleetLab(Lab):
    """With no `targets`, it validates each type of CPU that is there at the start."""

    processors: Sequence[Processor] = ()

    def __init__(
        self,
        connection: Connection,
        targets: Sequence[TargetId],
        order: Order,
        model: StrPath | None,
        wait: float,
        warn: Warn,
    ) -> None:
        self.roster = Roster(connection, warn)
        self._wait, self._warn = wait, warn
        self._is_lost = False
        self._polled = 0.0
        self._seen: set[str] = set()
        self._given_up: dict[Crew, float] = {}  # when a crew that has nobody is waited for no longer
        self._crews = [Crew(each, order._replace(cpu=str(each)), model, warn) for each in targets]
        try:
            self._await_workers()
            self._given_up = dict.fromkeys(self._crews, 0.0)
            if not targets:
                names = {parse(each.target).processor for each in self.roster.workers.values()}
                self._crews = [Crew(TargetId(name), order, model, warn) for name in sorted(names)]
            self._poll()
        except SchedulerLost:
            raise MeasurementError("lost the scheduler before anything was measured") from None
        self.processors = [crew.processor for crew in self._crews if crew.processor]
        self._crews = [crew for crew in self._crews if crew.processor]
        if not self.processors:
            raise MeasurementError("no worker came that this run could use, so nothing was measured")

    @property
    def machines(self) -> list[Machine]:
        return [machine for crew in self._crews for machine in crew.machines.values()]

    def _await_workers(self) -> None:
        roster, deadline = self.roster, time.monotonic() + self._wait
        pause = _START_POLL_SECONDS
        while True:
            roster.refresh()
            workers, awaited = roster.workers.values(), roster.awaited
            is_staffed = all(any(map(crew.accepts, workers)) for crew in self._crews)
            if awaited == 0 or (workers and is_staffed and (awaited is None or self._crews)):
                # A host's workers start together, but one may die on the way.
                deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
                come = Counter(each.ticket for each in workers)
                if not awaited and all(come[each.ticket] == len(each.cores) for each in workers):
                    return
            if time.monotonic() >= deadline:
                if awaited:
                    self._warn(f"starting without {awaited} of the hosts, which can still join; see --wait")
                return
            time.sleep(pause)
            pause = min(1.05 * pause, POLL_SECONDS)

    def _poll(self) -> None:
        self.roster.refresh()
        for crew in self._crews:
            crew.admit(self.roster)
            if crew.members(self.roster):
                self._given_up.pop(crew, None)
        report_refusals(self._crews, self._warn)
        for address in self.roster.workers.keys() - self._seen:
            self._seen.add(address)
            worker = self.roster.workers[address]
            if not any(crew.accepts(worker) for crew in self._crews):
                cpu = parse(worker.target).processor
                self._warn(f"{worker.name} ({cpu}) gets no work, as it matches no target ID of this run")
        self._polled = time.monotonic()

    def measure(self, work: Work, seed: int) -> Generator[Measurement, None, None]:
        calls: dict[int, Call] = {}
        try:
            if not self._is_lost:
                self._poll()
                yield from self._measure(work, seed, calls)
        except SchedulerLost:
            self._is_lost = True
            self._warn("lost the scheduler")
        finally:
            # A user's scheduler outlives this run.
            for call in calls.values():
                call.future.cancel()

    def _measure(self, work: Work, seed: int, calls: dict[int, Call]) -> Generator[Measurement, None, None]:
        backlogs = [
            _Backlog(crew, features, tasks)
            for crew, processor in zip(self._crews, self.processors, strict=True)
            for features, tasks in crew.route(work.get(processor.id, ())).items()
        ]
        shares: dict[int, tuple[_Backlog, list[Task]]] = {}
        numbers, series = count(), bench.new_name()
        records: list[Measurement] = []
        while records or calls or any(backlog.tasks for backlog in backlogs):
            if time.monotonic() > self._polled + POLL_SECONDS:
                self._poll()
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
                time.sleep(POLL_SECONDS if backlogs else 0)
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
        assert crew.processor
        now = time.monotonic()
        if crew.members(self.roster) or self.roster.awaited == 0:
            self._given_up[crew] = now
        if now < self._given_up.setdefault(crew, now + self._wait):
            return False
        self._warn(f"no worker can measure for {crew.processor.id}")
        return True
