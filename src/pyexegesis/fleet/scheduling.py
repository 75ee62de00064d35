"""A validation's machines, when they are a Dask cluster. Dask places, moves and retries the tasks."""

import math
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import contextmanager
from uuid import uuid4

from pyexegesis.analysis.checks import Result
from pyexegesis.core.files import StrPath
from pyexegesis.core.observation import Observation
from pyexegesis.core.target_ids import TargetId
from pyexegesis.errors import InputError, MeasurementError, PyexegesisError, Warn
from pyexegesis.fleet import supervisor
from pyexegesis.fleet.clusters import Connection
from pyexegesis.fleet.membership import (
    POLL_SECONDS,
    Call,
    Membership,
    SchedulerLost,
    Types,
    absences,
    type_of,
)
from pyexegesis.fleet.pools import Addresses, WorkerPool
from pyexegesis.fleet.supervisor import RunConfig
from pyexegesis.measure.session import Task
from pyexegesis.model.processor import Processor
from pyexegesis.validate.history.runs import MachineInfo
from pyexegesis.validate.measurer import Measurer, Work

# Dask takes all batches to cost the same, but slow opcodes come together. So batches take slices in turn.
_TASKS_IN_SLICE = 12
# In a batch. Each costs the client some milliseconds, and a lost one is measured again.
_LEAST_SLICES, _MOST_SLICES = 8, 250
# A batch is at most this part of what is left for a worker, so that a slow one has others to give up.
_BATCH_SHARE = 1 / 4
# Local workers come within a second and Slurm's within an hour, so the pause between looks grows.
_FIRST_PAUSE_SECONDS, _PAUSE_GROWTH = 0.02, 1.05
# A host's workers start together, but one may die on the way.
_STRAGGLER_SECONDS = 3


def _batches(tasks: list[Task], workers: int) -> Iterator[list[Task]]:
    """One for each worker at a time. They shrink towards the end, so that the workers finish together."""
    step = min(_TASKS_IN_SLICE, math.ceil(len(tasks) / workers))
    slices = [tasks[start : start + step] for start in range(0, len(tasks), step)]
    while slices:
        size = min(max(int(_BATCH_SHARE * len(slices) / workers), _LEAST_SLICES), _MOST_SLICES)
        taken, slices = slices[: size * workers], slices[size * workers :]
        for first in range(min(workers, len(taken))):
            yield [task for each in taken[first::workers] for task in each]


class Fleet(Measurer):
    """With no `targets`, it validates each type of CPU that comes, and misses those that are `remembered`."""

    processors: Sequence[Processor] = ()
    shares_values = True

    def __init__(
        self,
        connection: Connection,
        targets: Sequence[TargetId],
        config: RunConfig,
        model: StrPath | None,
        wait: float,
        warn: Warn,
        remembered: Types | None = None,
    ) -> None:
        self.cluster = Membership(connection, warn)
        self.takes_new_types = not targets
        self._config, self._model, self._wait, self._warn = config, model, wait, warn
        self._remembered = None if targets else remembered or {}
        self._deadline = time.monotonic() + wait  # for types that have not come at all
        self._is_lost = False
        self._polled = 0.0
        self._seen: set[str] = set()
        self._batches: dict[Call, tuple[WorkerPool, list[Task]]] = {}  # those that Dask has
        self._deadlines: dict[WorkerPool, float] = {}  # for the pools that have lost every worker
        self._unfinished: dict[WorkerPool, Addresses] = {}  # with the members that could not take its work
        self._pools = [
            WorkerPool(each, config._replace(cpu=str(each)), model, self.cluster, warn) for each in targets
        ]
        try:
            self._await_workers()
            self._poll()
        except SchedulerLost:
            raise MeasurementError("lost the scheduler before anything was measured") from None
        self.processors = list(self._by_processor())
        if not self.processors:
            raise MeasurementError("no worker came that this run could use, so nothing was measured")

    @property
    def machines(self) -> list[MachineInfo]:
        return [machine for pool in self._pools for machine in pool.machines.values()]

    def _by_processor(self) -> dict[Processor, WorkerPool]:
        """In the same order whichever came first, so that a run can be resumed."""
        pools = sorted(self._pools, key=lambda pool: str(pool.target))
        return {pool.processor: pool for pool in pools if pool.processor}

    def _await_workers(self) -> None:
        """A queue's first host is put to work at once, since its time is running."""
        cluster, deadline, is_queued = self.cluster, self._deadline, self.cluster.connection.is_queued
        pause = _FIRST_PAUSE_SECONDS
        while True:
            cluster.refresh()
            workers, awaited = cluster.workers.values(), cluster.awaited
            has_every_type = all(any(map(pool.accepts, workers)) for pool in self._pools)
            is_enough = is_queued or (has_every_type and (awaited is None or self._pools))
            if awaited == 0 or (workers and is_enough):
                deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
                come = Counter(each.launch for each in workers)
                is_whole = all(come[each.launch] == len(each.cores) for each in workers)
                if is_whole and (is_queued or not awaited):
                    return
            if time.monotonic() >= deadline:
                if awaited and workers and not is_queued:
                    self._warn(f"starting without {awaited} of the hosts, which can still join; see --wait")
                return
            time.sleep(pause)
            pause = min(_PAUSE_GROWTH * pause, POLL_SECONDS)

    def _poll(self) -> None:
        self.cluster.refresh()
        new = {address: each for address, each in self.cluster.workers.items() if address not in self._seen}
        self._seen.update(new)
        if self.takes_new_types:
            types = {type_of(each.target) for each in new.values()}
            for name in sorted(types - {pool.target.processor for pool in self._pools}):
                self._pools.append(
                    WorkerPool(TargetId(name), self._config, self._model, self.cluster, self._warn)
                )
        changed = [pool for pool in self._pools if pool.admit(new)]
        # A task may run only on the workers that it names, so what is left is divided afresh.
        for call, (pool, _) in self._batches.items():
            if pool in changed:
                call.cancel()
        self._deadlines = {pool: when for pool, when in self._deadlines.items() if not pool.present}
        self._report_refusals()
        for worker in new.values():
            if not any(pool.accepts(worker) for pool in self._pools):
                cpu = type_of(worker.target)
                self._warn(f"{worker.name} ({cpu}) gets no work, as it matches no target ID of this run")
        self._polled = time.monotonic()

    def _report_refusals(self) -> None:
        """What every worker refuses is the run's error, as it would be on one machine."""
        for pool in self._pools:
            while pool.refusals:
                name, refusal = pool.refusals.popitem()
                if not self.machines and (isinstance(refusal, InputError) or not self.cluster.awaited):
                    raise refusal
                self._warn(f"{name} is set aside: {refusal}")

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
                may_come = self.cluster.awaited != 0 and time.monotonic() < self._deadline
                if self._has_more() or not (may_come and (self._unfinished or self.absences())):
                    break
                if self.cluster.connection.is_queued:
                    # The jobs that are awaited may be waiting for these idle ones.
                    self.cluster.release_all()
                time.sleep(POLL_SECONDS)
        if not self._has_more():
            for pool in self._unfinished:
                self._warn(f"no worker can measure for {pool.target}")
            return False
        self.processors = list(self._by_processor())
        self._unfinished.clear()
        return True

    def _has_more(self) -> bool:
        return (
            len(self._by_processor()) > len(self.processors)
            or any(pool.is_discredited for pool in self._pools)
            or any(pool.present - had for pool, had in self._unfinished.items())
        )

    def discredited(self, records: Iterable[Observation]) -> set[str]:
        """All of a type's records go, since the machine may have given the repeats of others'."""
        measurers = {(record.cpu, record.machine or "") for record in records}
        found = set()
        for processor, pool in self._by_processor().items():
            names = [name for cpu, name in measurers if cpu == processor.id]
            if names and (pool.is_discredited or any(map(pool.has_set_aside, names))):
                self._warn(f"{processor.id} is measured afresh, without the machines that are set aside")
                found.add(processor.id)
            pool.is_discredited = False
        return found

    def absences(self) -> list[str]:
        if self._remembered is None:
            return []
        expected = {}
        for launch, origin in self.cluster.connection.origins.items():
            come, before = self.cluster.types.get(origin, set()), self._remembered.get(origin, set())
            # A host or job that has come has shown what it is now. A scheduler may have lost some.
            expected[origin] = come if come and launch else come | before
        return absences(expected, {pool.target.processor for pool in self._by_processor().values()})

    def measure(self, work: Work, seed: int) -> Generator[Result, None, None]:
        try:
            with self._until_lost():
                if not self._is_lost:
                    self._poll()
                    yield from self._measure(work, seed)
        finally:
            # A user's scheduler outlives this run.
            while self._batches:
                self._batches.popitem()[0].cancel()

    def _measure(self, work: Work, seed: int) -> Iterator[Result]:
        unsent = {pool: list(work.get(each.id, ())) for each, pool in self._by_processor().items()}
        round_id = uuid4().hex
        while True:
            for pool, tasks in unsent.items():
                unsent[pool] = [] if pool.is_discredited else self._submit(pool, tasks, round_id, seed)
            if self._batches:
                wait(self._batches, POLL_SECONDS, FIRST_COMPLETED)
            elif [pool for pool, tasks in unsent.items() if tasks and self._waits_for(pool)]:
                time.sleep(POLL_SECONDS)
            else:
                return
            for call in [call for call in self._batches if call.done()]:
                pool, tasks = self._batches.pop(call)
                if isinstance(records := self.cluster.answer(call), PyexegesisError):
                    raise records
                if records is None:
                    unsent[pool] += tasks
                yield from records or ()
            if time.monotonic() > self._polled + POLL_SECONDS:
                self._poll()

    def _submit(self, pool: WorkerPool, tasks: list[Task], round_id: str, seed: int) -> list[Task]:
        """Gives Dask all that a worker present can run, and returns the rest."""
        routed = pool.route(tasks) if tasks else {}
        rest = routed.pop(frozenset(), [])
        for addresses, runnable in routed.items():
            # In this order, and behind the calls that admit a worker.
            for rank, batch in enumerate(_batches(runnable, len(addresses)), 1):
                arguments = pool.run_id, pool.run_id + round_id, batch, seed
                call = self.cluster.submit(addresses, supervisor.measure, *arguments, priority=-rank)
                self._batches[call] = pool, batch
        return rest

    def _waits_for(self, pool: WorkerPool) -> bool:
        """Whether the round waits for a worker that can take what is left of this pool's work.

        A type that has had no worker yet holds up no other. `await_more` waits for it.
        """
        present, now = pool.present, time.monotonic()
        self.cluster.connection.replace(pool.lost_launches)
        may_come = pool.lost_launches and not present and self.cluster.awaited != 0
        if may_come and now < self._deadlines.setdefault(pool, now + self._wait):
            return True
        self._unfinished.setdefault(pool, present)
        return False
