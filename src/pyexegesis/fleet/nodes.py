"""Dask's scheduler and worker, with no HTTP server and few timers."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.config
import distributed
from distributed.versions import VersionMismatchWarning

_SETTINGS = {
    # Left alone, the profiler and the tick wake a worker every 10 and 20 ms.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.limit": "2h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A worker that has run out of batches idles for up to this long.
    "distributed.scheduler.work-stealing-interval": "100ms",
    # A host that loses power closes no connection. Dask looks this often, so it may take twice as long.
    "distributed.scheduler.worker-ttl": "30s",
    # A wrong address or a lost scheduler is reported after this long.
    "distributed.comm.timeouts.connect": "10s",
}


class _Private:
    """Lets nobody in by HTTP, nor by a module left in the scratch directory."""

    local_directory: str

    def __init__(self, *arguments: Any, directory: str, **options: Any) -> None:
        # By default all users' scratch directories are in one, whose owner can swap them.
        with dask.config.set({"temporary-directory": directory}):
            super().__init__(*arguments, **options)
        # Dask puts it first, for uploaded modules, and may leave it there once it is deleted.
        sys.path.remove(self.local_directory)

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Even with no dashboard Dask serves plain HTTP, which has no login and cannot be turned off.

        A scheduler's includes logs, task details and a proxy to its workers.
        """


class Scheduler(_Private, distributed.Scheduler):
    pass


class Worker(_Private, distributed.Worker):
    pass


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs each lost worker with tracebacks. What a user can act on is reported in our own words."""
    names = list(logging.root.manager.loggerDict)
    loggers = [
        logging.getLogger(name) for name in names if name.startswith(("distributed", "tornado", "asyncio"))
    ]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with dask.config.set(_SETTINGS), warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def first_cause(error: BaseException) -> str:
    """Dask wraps a refused connection or a bad certificate in a time-out."""
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    return str(error) or type(error).__name__
