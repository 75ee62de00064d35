"""Choosing cores, so that two runs at once do not measure on the same one."""

import fcntl
import os
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from pyexegesis.errors import InputError
from pyexegesis.host import topology

_POLL_SECONDS = 0.2  # too seldom to disturb the run that is waited for
# Files that every user can open and nobody has to create. Byte N of each stands for core N. The kernel
# mounts another sysfs for each network namespace, but two containers that are in one user or time
# namespace open the same inode for it.
_SHARED_FILES = ("/sys/devices/system/cpu", "/proc/self/ns/user", "/proc/self/ns/time")
_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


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
    files = _open_shared_files(claims)
    announced = False
    while True:
        cores: list[int] = []
        for candidate in candidates:
            if len(cores) < (jobs or len(candidates)) and _claim(files, first_thread(candidate)):
                cores.append(candidate)
            elif candidate == core:
                break
        if cores or not wait:
            return cores or candidates[:1]
        if not announced:
            warn("another run is measuring on every core that this one may use; waiting for it")
            announced = True
        time.sleep(_POLL_SECONDS)


def first_thread(core: int) -> int:
    """The same for all hardware threads of a physical core."""
    return min([core, *topology.siblings(core)])


def _open_shared_files(claims: ExitStack) -> list[int]:
    files = []
    for path in _SHARED_FILES:
        # A sandbox may hide the file, or have no locks for it.
        with suppress(OSError):
            file = os.open(path, os.O_RDONLY)
            claims.callback(os.close, file)
            _lock(file, fcntl.F_OFD_GETLK, fcntl.F_WRLCK)
            # A forked child shares the locks, and may outlive this run.
            claims.callback(_lock, file, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
            files.append(file)
    return files


def _claim(files: Sequence[int], core: int) -> bool:
    """A read-only file takes only shared locks, so this takes one and then looks for another run's."""
    for file in files:
        _lock(file, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, core, 1)
    if all(_lock(file, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, core, 1) == fcntl.F_UNLCK for file in files):
        return True
    for file in files:
        _lock(file, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, core, 1)
    return False


def _lock(file: int, command: int, kind: int, start: int = 0, length: int = 0) -> int:
    """For F_OFD_GETLK, the kind of lock that is in the way. A length of 0 is the whole file."""
    answer = fcntl.fcntl(file, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))
    return int(_FLOCK.unpack(answer)[0])
