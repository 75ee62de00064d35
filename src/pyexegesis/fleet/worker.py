"""A host's workers: for each physical core that it claims, a Dask worker and its supervisor."""

import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from typing import Any, NoReturn
from urllib.parse import urlsplit
from uuid import uuid4

from pyexegesis.core.processes import fork_context
from pyexegesis.errors import MeasurementError, PyexegesisError, Warn
from pyexegesis.fleet import supervisor
from pyexegesis.fleet.access import Access, own_address_towards
from pyexegesis.host import topology
from pyexegesis.measure import sandbox
from pyexegesis.measure.cores import claim_cores

ANNOUNCEMENT = "pyexegesis"  # its key in the scheduler's facts of a worker
# For a scheduler that is still starting. A job whose client has been killed ends after this long.
_PATIENCE_SECONDS = 60


def serve(
    access: Callable[[], Access],
    warn: Warn,
    *,
    name: str | None = None,
    core: int | None = None,
    jobs: int = 1,
    lifeline: int | None = None,
) -> int:
    """Work until the scheduler goes or the descriptor `lifeline` closes, and return an exit code.

    `access` is called late, so that a host can get ready while its scheduler does.
    """
    with ExitStack() as claims:
        cores = claim_cores(claims, core, jobs, True, warn)
        there = len(topology.physical_cores(core))
        if len(cores) < min(jobs or there, there):
            warn(f"other runs hold some cores, so only {len(cores)} of the workers start")
        return serve_on(cores, access, name or os.uname().nodename, warn, lifeline)


def serve_on(
    cores: Sequence[int], access: Callable[[], Access], name: str, warn: Warn, lifeline: int | None = None
) -> int:
    """The caller must have only one thread, as this forks."""
    # Dask imports NumPy if there is one, and that would start a thread for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from pyexegesis.fleet.nodes import quiet_dask

    with quiet_dask(), tempfile.TemporaryDirectory(prefix="pyexegesis-") as directory:
        granted, parent = access(), os.getpid()
        launch, spare = granted.launch or uuid4().hex, spare_cores(cores)

        def work(core: int) -> NoReturn:
            """Dask's threads, and the pool that holds the supervisor, would hold up an ordinary exit."""
            sandbox.isolate(core, parent)
            try:
                announcement = supervisor.start(name, launch, core, cores)
                move_process(spare or {core})
                asyncio.run(_run_dask(granted, announcement, directory))
            except PyexegesisError as error:
                warn(f"the worker for core {core} stops: {error}")
                sys.stderr.flush()
                os._exit(error.exit_code)
            os._exit(0)

        workers = [fork_context().Process(target=work, args=[core]) for core in cores]
        try:
            for worker in workers:
                worker.start()
            # As Slurm and systemd stop it. The directory is still to be removed.
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
            while alive := [worker.sentinel for worker in workers if worker.is_alive()]:
                if lifeline in wait(alive if lifeline is None else [*alive, lifeline]):
                    return 0
            return MeasurementError.exit_code if any(worker.exitcode for worker in workers) else 0
        finally:
            for worker in filter(lambda each: each.is_alive(), workers):
                worker.kill()
                worker.join()


async def _run_dask(access: Access, announcement: supervisor.Announcement, directory: str) -> None:
    from distributed.comm.core import connect

    from pyexegesis.fleet.nodes import Worker, first_cause

    place, security = urlsplit(access.address), access.security()
    options: dict[str, Any] = {
        "nthreads": 1,
        "memory_limit": 0,
        "data": {},
        "directory": directory,
        "death_timeout": _PATIENCE_SECONDS,
        "startup_information": {ANNOUNCEMENT: lambda _: list(announcement)},
    }
    try:
        # A Worker takes a bad certificate for a scheduler that is not up yet, and tries again in silence.
        trial = await connect(access.address, _PATIENCE_SECONDS, **security.get_connection_args("worker"))
        await trial.close()
        # It listens only where its scheduler will look for it.
        own = own_address_towards(place.hostname or "")
        worker = await Worker(access.address, security=security, protocol=place.scheme, host=own, **options)
    except (OSError, RuntimeError) as error:
        raise MeasurementError(f"cannot join {access.address}: {first_cause(error)}") from error
    await worker.finished()


def spare_cores(measuring: Collection[int]) -> set[int]:
    """Not even their sibling threads, where work would slow every sample and not just interrupt a few."""
    return set(topology.allowed_cores()).difference(measuring, *map(topology.siblings, measuring))


def move_process(cores: Collection[int]) -> None:
    """Moves every thread, and so those that they start later."""
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
