"""The cores that this process may use."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import get_args

from pyexegesis.arch.detection import CoreKind, CoreType
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.host import sysfs

PMUS = "bus/event_source/devices"
_TYPE_BY_PMU: dict[str, CoreType] = {
    "cpu_core": "performance",
    "cpu_atom": "efficiency",
    "cpu_lowpower": "low-power",
}
_CPUS = "devices/system/cpu"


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
    threads = sysfs.read(f"{_CPUS}/cpu{core}/topology/thread_siblings_list")
    return [thread for thread in sysfs.number_list(threads) if thread != core]


def core_kind(core: int) -> CoreKind | None:
    """None when all cores are alike.

    A kernel older than a hybrid CPU gives all its cores one PMU, and a virtual machine may have none.
    Only the cores themselves can then tell.
    """
    listed = _listed_kinds(sysfs.path(""))
    if listed is not None:
        return listed.get(core)
    return _reported_kind(None) and _reported_kind(core)


def core_pmus() -> dict[str, list[int]]:
    """The PMUs that serve only some cores, with those cores. A hybrid CPU has one for each kind."""
    # As perf tells them: a PMU outside the cores has a `cpumask` instead.
    return {
        name: cores
        for name in sysfs.entries(PMUS)
        if (cores := sysfs.number_list(sysfs.read(f"{PMUS}/{name}/cpus")))
    }


@functools.cache
def _listed_kinds(_root: str) -> dict[int, CoreKind] | None:
    """None if the kernel says nothing of it. The type is by the PMU's name, or else by the capacity."""
    designs = _cores_by_id() or core_pmus()
    if len(designs) < 2:
        return {} if designs else None
    capacity = {
        name: max(int(sysfs.read(f"{_CPUS}/cpu{core}/cpu_capacity") or 0) for core in cores)
        for name, cores in designs.items()
    }
    largest = max(capacity.values())
    return {
        core: CoreKind(
            _TYPE_BY_PMU.get(name, "performance" if capacity[name] == largest else "efficiency"), name
        )
        for name, cores in designs.items()
        for core in cores
    }


def _cores_by_id() -> dict[str, list[int]]:
    """Where the kernel shows each core's identification register. Cores that differ may share a PMU."""
    designs: dict[str, list[int]] = {}
    if sysfs.entries(f"{_CPUS}/cpu0/regs"):
        for core in sysfs.number_list(sysfs.read(f"{_CPUS}/online")):
            if identity := sysfs.read(f"{_CPUS}/cpu{core}/regs/identification/midr_el1"):
                designs.setdefault(identity, []).append(core)
    return designs


@functools.cache
def _reported_kind(core: int | None) -> CoreKind | None:
    """With None, of whichever core runs the caller."""
    from pyexegesis.host import code

    with nullcontext() if core is None else pinned(core):
        return code.arch().core_kind(code)


def default_core() -> int:
    """A core of the fastest kind: if possible the one that the kernel gave us, as it picks idle ones."""
    ranks = {
        core: get_args(CoreType).index(kind.type) if (kind := core_kind(core)) else 0
        for core in allowed_cores()
    }
    fastest = min(ranks.values())
    cores = [core for core, rank in ranks.items() if rank == fastest]
    return _first_core() if _first_core() in cores else cores[-1]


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
        if core not in taken and core_kind(core) == core_kind(first):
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
