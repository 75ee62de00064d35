"""The cores that this process may use."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from pyexegesis.arch.detection import CoreType
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.host import sysfs

PMUS = "bus/event_source/devices"
_TYPE_BY_PMU: dict[str, CoreType] = {
    "cpu_core": "performance",
    "cpu_atom": "efficiency",
    "cpu_lowpower": "efficiency",
}


def allowed_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def check_core(core: int) -> None:
    allowed = allowed_cores()
    if core not in allowed:
        raise InputError(f"core {core} is not one that this process may use; choose from {spans(allowed)}")


def spans(cores: list[int]) -> str:
    """Sorted cores as the kernel lists them: `0-3,8`."""
    members = set(cores)
    firsts = [core for core in cores if core - 1 not in members]
    lasts = [core for core in cores if core + 1 not in members]
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def siblings(core: int) -> list[int]:
    """The other hardware threads of the same physical core."""
    threads = sysfs.read(f"devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return [thread for thread in sysfs.number_list(threads) if thread != core]


def core_type(core: int) -> CoreType | None:
    """None when all cores are alike."""
    return _core_types(sysfs.path("")).get(core)


def core_pmus() -> dict[str, list[int]]:
    """The PMUs that serve only some cores, with those cores. A hybrid CPU has one for each kind."""
    # As perf tells them: a PMU outside the cores has a `cpumask` instead.
    return {
        name: cores
        for name in sysfs.entries(PMUS)
        if (cores := sysfs.number_list(sysfs.read(f"{PMUS}/{name}/cpus")))
    }


@functools.cache
def _core_types(_root: str) -> dict[int, CoreType]:
    """By the PMU's name where that tells, else by the cores' capacity."""
    pmus = core_pmus()
    if len(pmus) < 2:
        return {}
    capacity = {
        name: int(sysfs.read(f"devices/system/cpu/cpu{cores[0]}/cpu_capacity") or 0)
        for name, cores in pmus.items()
    }
    largest = max(capacity.values())
    return {
        core: _TYPE_BY_PMU.get(name, "performance" if capacity[name] == largest else "efficiency")
        for name, cores in pmus.items()
        for core in cores
    }


def default_core() -> int:
    """A core of the fastest kind: if possible the one that the kernel gave us, as it picks idle ones."""
    allowed, current = allowed_cores(), _first_core()
    cores = [core for core in allowed if core_type(core) != "efficiency"] or allowed
    return current if current in cores else cores[-1]


@functools.cache
def _first_core() -> int:
    from pyexegesis.host.code import libc

    return int(libc.sched_getcpu())


def physical_cores(first: int | None = None) -> list[int]:
    """One thread of each physical core of the same kind as `first`, which leads the list."""
    first = default_core() if first is None else first
    chosen: list[int] = []
    taken: set[int] = set()
    for core in (first, *allowed_cores()):
        if core not in taken and core_type(core) == core_type(first):
            chosen.append(core)
            taken.update((core, *siblings(core)))
    return chosen


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Run the calling thread on one core for a while."""
    check_core(core)
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {core})
    except PermissionError as error:
        raise MeasurementError(
            f"cannot move to core {core}: a seccomp filter or a security module forbids sched_setaffinity; "
            "allow that call"
        ) from error
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
