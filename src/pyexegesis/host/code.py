"""Machine code and system calls, through ctypes."""

import ctypes
import functools
import mmap
import os
import struct
from collections.abc import Callable

from pyexegesis.errors import MeasurementError
from pyexegesis.host import ARCH

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
libc.getauxval.restype = ctypes.c_ulong

SYSCALLS = {
    "x86_64": {"mmap": 9, "mprotect": 10, "arch_prctl": 158, "perf_event_open": 298, "seccomp": 317},
    "aarch64": {"mmap": 222, "mprotect": 226, "perf_event_open": 241, "seccomp": 277},
}

# Cleans the data cache over [x0, x1), then invalidates the instruction cache, by CTR_EL0's line sizes.
_AARCH64_FLUSH = (
    0xD53B0023,  # mrs  x3, ctr_el0
    0xD2800085,  # mov  x5, #4
    0xD3504C64,  # ubfx x4, x3, #16, #4
    0x9AC420A4,  # lsl  x4, x5, x4
    0xCB0403E2,  # neg  x2, x4
    0x8A020002,  # and  x2, x0, x2
    0xD50B7B22,  # 1: dc cvau, x2
    0x8B040042,  # add  x2, x2, x4
    0xEB01005F,  # cmp  x2, x1
    0x54FFFFA3,  # b.lo 1b
    0xD5033B9F,  # dsb  ish
    0x92400C64,  # and  x4, x3, #15
    0x9AC420A4,  # lsl  x4, x5, x4
    0xCB0403E2,  # neg  x2, x4
    0x8A020002,  # and  x2, x0, x2
    0xD50B7522,  # 2: ic ivau, x2
    0x8B040042,  # add  x2, x2, x4
    0xEB01005F,  # cmp  x2, x1
    0x54FFFFA3,  # b.lo 2b
    0xD5033B9F,  # dsb  ish
    0xD5033FDF,  # isb
    0xD65F03C0,  # ret
)


def syscall(name: str, *arguments: int) -> int:
    result: int = libc.syscall(*map(ctypes.c_long, (SYSCALLS[ARCH][name], *arguments)))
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


def aarch64_words(*words: int) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def flush_instruction_cache(address: int, size: int) -> None:
    """Call after rewriting code in place. x86 keeps its caches coherent by itself.

    Only the first call makes system calls.
    """
    if ARCH == "aarch64":
        _aarch64_flush()(address, address + size)


@functools.cache
def _aarch64_flush() -> Callable[..., int]:
    return function(aarch64_words(*_AARCH64_FLUSH), 2)
