"""Machine code and system calls, through ctypes."""

import ctypes
import functools
import mmap
import os
from collections.abc import Callable
from typing import cast

from pyexegesis.arch import Arch, load_arch
from pyexegesis.errors import MeasurementError
from pyexegesis.isa import ArchName

# Not `host.ARCH`, since that module imports this one.
_MACHINE = cast(ArchName, os.uname().machine)
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
libc.getauxval.restype = ctypes.c_ulong


def arch() -> Arch:
    return load_arch(_MACHINE)


def syscall(name: str, *arguments: int) -> int:
    result: int = libc.syscall(*map(ctypes.c_long, (arch().syscalls[name], *arguments)))
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def map_code(code: bytes) -> int:
    """The address of an executable copy of `code`, which lasts as long as the process.

    Linux makes the instruction cache coherent when a fresh page first becomes executable.
    """
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    try:
        address = syscall("mmap", 0, len(code), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
        ctypes.memmove(address, code, len(code))
        syscall("mprotect", address, len(code), mmap.PROT_READ | mmap.PROT_EXEC)
    except OSError as error:
        raise MeasurementError(
            f"cannot map executable memory: {error.strerror}; a security policy such as SELinux's "
            "execmem or systemd's MemoryDenyWriteExecute may forbid it"
        ) from error
    return address


def function(code: bytes, arguments: int = 0) -> Callable[..., int]:
    """`code` as a function of 64-bit integers."""
    return ctypes.CFUNCTYPE(ctypes.c_uint64, *[ctypes.c_uint64] * arguments)(map_code(code))


@functools.cache
def instruction_cache_flush() -> Callable[..., int] | None:
    """To call with the start and end of code that was rewritten in place. None where that needs nothing."""
    code = arch().cache_flush()
    return function(code, 2) if code else None
