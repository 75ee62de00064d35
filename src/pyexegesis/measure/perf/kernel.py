"""The system calls behind perf events, for the calling thread and user level only."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.counters.events import RAW, SOFTWARE, Encoding
from pyexegesis.host import ARCH
from pyexegesis.host.code import syscall
from pyexegesis.measure.perf.pmu import Pmu, kernel_setting

# perf_event_attr, in its first published size: type, size, config, read_format, flags and config1.
_ATTR = struct.Struct("IIQ16xQQ8xQ")
_DISABLED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 0, 1 << 5, 1 << 6
_TIMES_AND_GROUP = 1 << 0 | 1 << 1 | 1 << 3
_CLOSE_ON_EXEC = 1 << 3
_ENABLE, _DISABLE = 0x2400, 0x2401
# perf_event_mmap_page: its lock; and its index, capabilities and pmc_width.
_LOCK, _PAGE = slice(8, 12), struct.Struct("12xI24xQH")
_CAP_USER_RDPMC = 1 << 2

HEADER_WORDS = 3
"""A group's reading is the number of events, the time enabled, the time running, and then each count."""


class Placement(NamedTuple):
    """Where user code can read an event for itself."""

    counter: int
    bits: int


class Kernel:
    def __init__(self, pmu: Pmu | None) -> None:
        self.pmu = pmu
        self._pages: dict[int, mmap.mmap] = {}
        self._access = load_arch(ARCH).counter_access_bit if kernel_setting("perf_user_access") == 1 else 0

    def open(self, encoding: Encoding, leader: int = -1) -> int:
        """A descriptor, or OSError. A new leader is switched off."""
        access = self._access if encoding.type == RAW else 0
        kind, config, config1, _ = self.pmu.address(encoding) if self.pmu else encoding
        flags = _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR | (_DISABLED if leader < 0 else 0)
        fields = _ATTR.pack(kind, _ATTR.size, config, _TIMES_AND_GROUP, flags, config1 | access)
        attr = ctypes.create_string_buffer(fields)
        descriptor = syscall("perf_event_open", ctypes.addressof(attr), 0, -1, leader, _CLOSE_ON_EXEC)
        if kind != SOFTWARE:
            # Mapping the page is also what makes Linux allow rdpmc. Without it, read(2) still works.
            with contextlib.suppress(OSError):
                self._pages[descriptor] = mmap.mmap(descriptor, mmap.PAGESIZE, prot=mmap.PROT_READ)
        return descriptor

    def close(self, descriptor: int) -> None:
        if page := self._pages.pop(descriptor, None):
            page.close()
        os.close(descriptor)

    def switch(self, leader: int, on: bool) -> None:
        fcntl.ioctl(leader, _ENABLE if on else _DISABLE, 0)

    def read(self, leader: int, events: int) -> tuple[int, ...]:
        words = HEADER_WORDS + events
        return struct.unpack(f"{words}Q", os.read(leader, 8 * words))

    def placement(self, descriptor: int) -> Placement | None:
        """None where rdpmc is forbidden, and while the event is on no counter."""
        page = self._pages.get(descriptor)
        return None if page is None else placement_in(page[: _PAGE.size])

    def generations(self, descriptors: Iterable[int]) -> object:
        """A value that changes whenever the kernel moves or reloads one of their counters."""
        return [page[_LOCK] for page in map(self._pages.get, descriptors) if page is not None]


def placement_in(page: bytes) -> Placement | None:
    index, capabilities, bits = _PAGE.unpack_from(page)
    return Placement(index - 1, bits) if index and capabilities & _CAP_USER_RDPMC else None
