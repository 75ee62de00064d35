"""A worker's bench: a process with one thread, on the worker's core, that forks to measure and judges.

A fork from Dask's own process would inherit its sockets and whatever locks its threads held, and would
be killed when the thread that forked it ended.
"""

import os
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

from pyexegesis import host
from pyexegesis.analysis.judge import judge
from pyexegesis.core.findings import MACHINE, Machine
from pyexegesis.core.measurement import Measurement, Mode, Source
from pyexegesis.core.processes import fork_context
from pyexegesis.errors import InputError, MeasurementError, PyexegesisError
from pyexegesis.fleet.release import release
from pyexegesis.isa import ArchName
from pyexegesis.measure import sandbox
from pyexegesis.measure.cores import first_thread
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Session, Settings, Task
from pyexegesis.measure.workers import Worker, run_tasks
from pyexegesis.model.processor import host_id, is_unmodelled_core, resolve
from pyexegesis.validate.measurer import this_machine

# Of runs on a shared scheduler, whose clients may have died, a worker remembers this many.
_MOST_ORDERS = 32


class Announcement(NamedTuple):
    """What a worker tells the scheduler. Every release must be able to read the first four fields."""

    release: str
    name: str  # of the machine
    ticket: str  # the same for the workers that were started together
    target: str  # with every feature explicit
    meter: Source
    core: int
    cores: Sequence[int]  # of all the workers with its ticket
    boot: str  # tells one host from another of the same name, and is the same in all of a host's containers
    physical_core: int


class Order(NamedTuple):
    """What a run measures with. It names no file, as a worker may share none with the client."""

    key: str
    settings: Settings
    cpu: str | None  # None for the worker's own
    arch: str | None
    model: bytes | None


class Readiness(NamedTuple):
    """A worker's answer to an order."""

    machine: Machine
    arch: ArchName
    features: frozenset[str]
    meter: Source
    is_efficiency_core: bool
    warnings: list[str]


class _MeterTask(NamedTuple):
    """Only a measuring process may open a meter."""

    opcode: None = None
    mode: Mode = "latency"

    def run(self, session: Session) -> Measurement:
        return session.record(self, "planned")._replace(source=session.sampler.meter.source)


class Station(NamedTuple):
    name: str
    ticket: str
    core: int
    cores: Sequence[int]


class _Prepared(NamedTuple):
    bench: Executor
    machine: str
    stack: ExitStack


class _Series(NamedTuple):
    name: str
    workers: list[Worker]
    stack: ExitStack


# Dask calls plain functions, so what lasts from one call to the next is the module's.
_station: Station
_process: ProcessPoolExecutor
_benches: dict[str, _Prepared] = {}
_series: _Series | None = None


def start(station: Station) -> Announcement:
    """Call it from the main thread, before there is any other."""
    global _station, _process
    _station = station
    _process = ProcessPoolExecutor(1, fork_context(), sandbox.isolate, (station.core, os.getpid()))
    return _process.submit(_announce).result()


def new_name() -> str:
    """For a ticket, an order or a series."""
    return os.urandom(16).hex()


def request(function: Callable[..., Any], *arguments: Any) -> bytes:
    """As bytes, since Dask would search every record and task for futures at each hop."""
    return pickle.dumps((function, arguments))


def call(requested: bytes) -> bytes:
    """The one task that Dask runs. It returns the pickled result of a `request`, or its error."""
    try:
        return _process.submit(_answer, requested).result()
    except BrokenProcessPool:
        # Dask gives a dead worker's tasks to others.
        os._exit(1)


def _answer(requested: bytes) -> bytes:
    function, arguments = pickle.loads(requested)
    try:
        return pickle.dumps(function(*arguments))
    except PyexegesisError as error:
        return pickle.dumps(error)
    except OSError as error:
        # It would pass for a broken connection.
        return pickle.dumps(MeasurementError(f"{_station.name} cannot measure: {error}"))


@lru_cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def _announce() -> Announcement:
    name, ticket, core, cores = _station
    with Executor(Settings(), core=core, warn=lambda _: None) as bench:
        meter = _meter_of(bench)
    place = core, cores, boot_id(), first_thread(core)
    return Announcement(release(), name, ticket, host_id(core), meter, *place)


def _meter_of(bench: Executor) -> Source:
    [record] = bench.run([_MeterTask()])
    return record.source or "clock"


def prepare(order: Order, announced: str, name: str) -> Readiness:
    """`announced` is this worker's release, and `name` is its machine's in this run."""
    # Modules and tables are loaded on first use, which may be days after the announcement.
    if release() != announced:
        raise MeasurementError("its pyexegesis has changed on disk since its worker started; restart that")
    warnings: list[str] = []
    with ExitStack() as stack:
        model = None
        if order.model is not None:
            # A file that has no name is never left behind.
            file = stack.enter_context(open(os.memfd_create("model"), "wb"))
            file.write(order.model)
            file.flush()
            model = f"/proc/self/fd/{file.fileno()}"
        if order.settings.catalogue:
            order.settings.catalogue.model = model
        try:
            bench = Executor(
                order.settings,
                cpu=order.cpu,
                arch=order.arch,
                model=model,
                core=_station.core,
                warn=warnings.append,
            )
        except InputError as error:
            raise InputError(str(error).replace(model, "the model") if model else str(error)) from None
        stack.enter_context(bench)
        meter = _meter_of(bench)
        _benches[order.key] = _Prepared(bench, name, stack.pop_all())
    if len(_benches) > _MOST_ORDERS:
        _benches.pop(next(iter(_benches))).stack.close()
    found, processor = host.detect(_station.core), bench.processor
    machine = this_machine(processor, bench.cores)._replace(name=name)
    machine.metadata.update(meter=meter, cores_used=list(_station.cores))
    is_efficiency_core = is_unmodelled_core(found)
    features = resolve(core=_station.core).features
    return Readiness(machine, processor.arch, features, meter, is_efficiency_core, warnings)


def measure(key: str, tasks: Sequence[Task], seed: int, series: str) -> list[Measurement]:
    """The calls of one `series` share a measuring process, and so its warm-up."""
    global _series
    bench, name, _ = _benches[key] = _benches.pop(key)
    if _series is None or _series.name != series:
        if _series:
            _series.stack.close()
        stack = ExitStack()
        _series = _Series(series, stack.enter_context(bench.workers(seed)), stack)
    records = [judge(record, bench.processor) for record in run_tasks(tasks, _series.workers)]
    return [record._replace(details={**record.details, MACHINE: name}) for record in records]
