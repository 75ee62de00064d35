"""Choosing cores, so that two runs at once do not measure on the same one."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from pyexegesis.errors import InputError
from pyexegesis.host import topology

_POLL_SECONDS = 0.2


def claim_cores(
    claims: ExitStack, core: int | None, jobs: int, wait: bool, warn: Callable[[str], None]
) -> list[int]:
    """Up to `jobs` physical cores that no other run holds, held until `claims` closes. 0 asks for all.

    When none is free it waits for one if `wait`, and otherwise takes turns with the other run.
    """
    if core is not None:
        topology.check_core(core)
    candidates = topology.physical_cores(core)
    if jobs > len(candidates):
        warn(f"only {len(candidates)} physical cores are available, so --jobs is {len(candidates)}")
    if jobs < 0:
        raise InputError(f"--jobs is {jobs}; give a number of cores, or 0 for all")
    announced = False
    while True:
        cores: list[int] = []
        for candidate in candidates:
            if len(cores) < (jobs or len(candidates)) and _claim(claims, candidate):
                cores.append(candidate)
            elif candidate == core:
                break
        if cores or not wait:
            return cores or candidates[:1]
        if not announced:
            warn("another run is measuring on every core that this one may use; waiting for it")
            announced = True
        time.sleep(_POLL_SECONDS)


def _claim(claims: ExitStack, core: int) -> bool:
    """The lock is on the core's own directory, which every user sees and nobody has to create."""
    first_thread = min([core, *topology.siblings(core)])
    with suppress(FileNotFoundError, PermissionError):
        directory = os.open(f"/sys/devices/system/cpu/cpu{first_thread}", os.O_RDONLY)
        try:
            fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(directory)
            return False
        claims.callback(os.close, directory)
        # A forked child shares the lock, and may outlive this run.
        claims.callback(fcntl.flock, directory, fcntl.LOCK_UN)
    return True
