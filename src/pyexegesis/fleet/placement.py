"""Keeping Dask's threads away from the cores that measure."""

import os
from collections.abc import Collection
from contextlib import suppress

from pyexegesis.host import topology


def spare_cores(measuring: Collection[int]) -> set[int]:
    """Not even their sibling threads, where work would slow every sample and not just interrupt a few."""
    return set(topology.allowed_cores()).difference(measuring, *map(topology.siblings, measuring))


def move_process(cores: Collection[int]) -> None:
    """Every thread, and so those that they start later."""
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)
