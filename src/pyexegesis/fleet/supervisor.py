"""A worker's supervisor: a process with one thread, on the worker's core, that forks to measure and judges.

A fork from Dask's own process would inherit its sockets and whatever locks its threads held, and would
be killed when the thread that forked it ended.
"""

import hashlib
import os
import pickle
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from pyexegesis import host
from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.judge import judge
from pyexegesis.core.measurement import Source
from pyexegesis.core.processes import fork_context
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.isa import ArchName
from pyexegesis.measure import sandbox
from pyexegesis.measure.cores import first_thread
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.readings import read_tasks
from pyexegesis.measure.session import Settings, Task
from pyexegesis.measure.tasks import SourceTask
from pyexegesis.measure.workers import WorkerProcess
from pyexegesis.model.processor import host_id, is_unmodelled_core, resolve
from pyexegesis.validate.history.runs import MachineInfo
from pyexegesis.validate.measurer import this_machine
from pyexegesis.validate.sharing import Sharing

PACKAGE = Path(__file__).parents[1]
# Code and bundled tables. Bytecode and an editor's backups differ between installs of one commit.
SUFFIXES = (".py", ".json", ".pack")
# Of runs on a shared scheduler, whose clients may have died, a worker remembers this many.
_MOST_RUNS = 32


class Announcement(NamedTuple):
    """What a worker tells the scheduler. Every release must be able to read the first four fields."""

    version: str
    name: str  # of the machine
    launch: str  # the same for the workers that were started together
    target: str  # with every feature explicit
    meter: Source
    core: int
    cores: Sequence[int]  # of all the workers of its launch
    boot: str  # tells one host from another of the same name, and is the same in all of a host's containers
    physical_core: int


class RunConfig(NamedTuple):
    """What a run measures with. It names no file, as a worker may share none with the client."""

    settings: Settings
    arch: str | None = None
    model: bytes | None = None
    cpu: str | None = None  # None for the worker's own


class Prepared(NamedTuple):
    """What a worker that has taken a RunConfig will measure on."""

    machine: MachineInfo
    launch: str
    arch: ArchName
    features: frozenset[str]
    meter: Source
    is_efficiency_core: bool
    warnings: list[str]


# Dask calls plain functions, so what lasts from one call to the next is the module's.
_process: ProcessPoolExecutor
_announced: Announcement
_runs: dict[str, tuple[Executor, str, ExitStack]] = {}  # with this machine's name in each, and its files
_measuring: dict[str, list[WorkerProcess]] = {}  # the process of the latest round
_measuring_stack = ExitStack()


def code_version(package: Path = PACKAGE) -> str:
    """The version, which all commits between two releases share, and a digest of the files."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        name = path.relative_to(package)
        if name.suffix in SUFFIXES and not any(part.startswith(".") for part in name.parts):
            digest.update(bytes(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return f"{version('pyexegesis')}+{digest.hexdigest()[:12]}"


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def start(name: str, launch: str, core: int, cores: Sequence[int]) -> Announcement:
    """Call it from the main thread, before there is any other."""
    global _process
    _process = ProcessPoolExecutor(1, fork_context(), sandbox.isolate, (core, os.getpid()))
    return _process.submit(_announce, name, launch, core, cores).result()


def call(request: bytes) -> bytes:
    """The one task that Dask runs: from a pickled function and its arguments to its pickled result."""
    try:
        return _process.submit(_call, request).result()
    except BrokenProcessPool:
        # Dask gives a dead worker's tasks to others.
        os._exit(1)


def _call(request: bytes) -> bytes:
    function, arguments = pickle.loads(request)
    try:
        return pickle.dumps(function(*arguments))
    except OSError as error:
        # The client would take it for a broken connection.
        raise MeasurementError(f"{_announced.name} cannot measure: {error}") from None


def _announce(name: str, launch: str, core: int, cores: Sequence[int]) -> Announcement:
    global _announced
    with Executor(Settings(), core=core, warn=lambda _: None) as executor:
        meter = _meter_of(executor)
    place = core, cores, boot_id(), first_thread(core)
    _announced = Announcement(code_version(), name, launch, host_id(core), meter, *place)
    return _announced


def _meter_of(executor: Executor) -> Source:
    [record] = executor.run([SourceTask()])
    return record.source or "clock"


def prepare(run_id: str, config: RunConfig, name: str) -> Prepared:
    """`name` is this machine's in the run."""
    # Modules and tables are loaded on first use, which may be days after the announcement.
    if code_version() != _announced.version:
        raise MeasurementError("its pyexegesis has changed on disk since its worker started; restart that")
    settings, core = config.settings, _announced.core
    warnings: list[str] = []
    with ExitStack() as stack:
        model = None
        if config.model is not None:
            # A file that has no name is never left behind.
            file = stack.enter_context(open(os.memfd_create("model"), "wb"))
            file.write(config.model)
            file.flush()
            model = f"/proc/self/fd/{file.fileno()}"
        if settings.catalogue:
            settings.catalogue.model = model
        try:
            executor = Executor(
                settings, cpu=config.cpu, arch=config.arch, model=model, core=core, warn=warnings.append
            )
        except InputError as error:
            raise InputError(str(error).replace(model, "the model") if model else str(error)) from None
        meter = _meter_of(stack.enter_context(executor))
        _runs[run_id] = executor, name, stack.pop_all()
    if len(_runs) > _MOST_RUNS:
        *_, oldest = _runs.pop(next(iter(_runs)))
        oldest.close()
    machine = this_machine(executor.processor, executor.cores)._replace(name=name)
    machine.metadata.update(meter=meter, cores_used=list(_announced.cores))
    cpu, is_efficiency_core = resolve(core=core), is_unmodelled_core(host.detect(core))
    return Prepared(machine, _announced.launch, cpu.arch, cpu.features, meter, is_efficiency_core, warnings)


def measure(run_id: str, round_id: str, tasks: Sequence[Task], seed: int) -> list[Result]:
    """The calls of one round share a measuring process, and so its warm-up."""
    executor, name, _ = _runs[run_id] = _runs.pop(run_id)
    if round_id not in _measuring:
        _measuring_stack.close()
        _measuring.clear()
        _measuring[round_id] = _measuring_stack.enter_context(executor.workers(seed))
    records = read_tasks(tasks, _measuring[round_id])
    shared = Sharing()  # a pickle keeps what is shared, so the client has less to make
    return [shared(judge(each._replace(machine=name), executor.processor)) for each in records]
