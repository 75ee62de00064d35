"""An Alder Lake, with four Golden Cove cores of two threads and eight Gracemont cores.

It is simulated below the product's detection: CPUID, the files under /sys, and the scheduler's affinity.
So the product itself chooses the core, its name, its PMU and its counter table, and code runs on
whichever core the process was moved to.
"""

import ctypes
import os
import struct
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest import mock

from pyexegesis import host
from pyexegesis.arch.target import Harness
from pyexegesis.counters.events import RAW
from pyexegesis.host import code
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.perf.pmu import find_pmu
from rehearsal.core import Core
from rehearsal.cores import GOLDEN_COVE, GRACEMONT
from rehearsal.kernel import SimulatedKernel
from rehearsal.noise import TYPICAL, Noise
from rehearsal.pipeline import simulator
from rehearsal.runner import SimulatedRunner

LARGE, SMALL = range(8), range(8, 16)
_LARGE_CORE = replace(GOLDEN_COVE, cpu="alderlake")
_SMALL_PMU = 10  # the kernel numbers it as it registers it
_CPUID, _AVX_STATE = bytes.fromhex("0fa2"), 0x7
_BRAND = struct.unpack("12I", b"Simulated hybrid CPU".ljust(48, b"\0"))
_LEAVES = {
    0: (0x20, *struct.unpack("3I", b"GenuntelineI")),
    1: (0x90672, 0, 0x7FFAFBFF, 0xBFEBFBFF),
    7: (0, 0x239CA7EB, 0x98C007AC, 0xFC1CC410),
    0x8000_0000: (0x8000_0008, 0, 0, 0),
    0x8000_0001: (0, 0, 0x121, 0x2C10_0800),
    **{0x8000_0002 + part: _BRAND[4 * part : 4 * part + 4] for part in range(3)},
}
_KIND_LEAF, _LARGE_KIND, _SMALL_KIND = 0x1A, 0x4000_0001, 0x2000_0001


class HybridMachine(Hardware):
    """While it is entered, it is this process's host. A kernel that is older than it has only one PMU."""

    def __init__(
        self,
        allowed: Iterable[int] = (*LARGE, *SMALL),
        starts_on: int = SMALL[1],
        is_kernel_older: bool = False,
        noise: Noise = TYPICAL,
    ) -> None:
        super().__init__()
        simulator()  # once, and not in each worker
        self._patches = ExitStack()
        self._allowed, self._current = {*allowed}, starts_on
        self._is_kernel_older, self._noise = is_kernel_older, noise
        self._kernel: SimulatedKernel | None = None

    def __enter__(self) -> "HybridMachine":
        root = Path(self._patches.enter_context(tempfile.TemporaryDirectory()))
        for name, text in self._files().items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        libc = mock.Mock(wraps=code.libc, sched_getcpu=lambda: self._current, getauxval=lambda _: 0)
        for patch in (
            mock.patch.dict(os.environ, SYSFS_PATH=str(root)),
            mock.patch.multiple(
                os, sched_getaffinity=lambda _: {*self._allowed}, sched_setaffinity=self._move
            ),
            mock.patch.multiple(code, function=self._function, libc=libc, _MACHINE="x86_64"),
            mock.patch.object(host, "ARCH", "x86_64"),
            # Its cores are not the real host's, for which other runs may hold claims.
            mock.patch("pyexegesis.measure.cores._SHARED_FILES", (str(root),)),
        ):
            self._patches.enter_context(patch)
        _forget_the_host()
        return self

    def __exit__(self, *_: object) -> None:
        self._patches.close()
        _forget_the_host()

    def disabled_speculation(self) -> list:
        return []

    def runner(self, harness: Harness) -> SimulatedRunner:
        self._kernel = self._new_kernel(self._current)
        return SimulatedRunner(core_at(self._current), harness, self._kernel, self._noise, 0)

    def power_watch(self, *_: object) -> None:
        return None

    def kernel(self, core: int) -> SimulatedKernel:
        return self._kernel or self._new_kernel(core)

    def _new_kernel(self, core: int) -> SimulatedKernel:
        own_type = RAW if self._is_kernel_older or core in LARGE else _SMALL_PMU
        return SimulatedKernel(core_at(core), find_pmu(core), self._noise.watchdog, own_type)

    def _files(self) -> dict[str, object]:
        pmus = {
            "cpu_core/type": RAW,
            "cpu_core/cpus": "0-7",
            "cpu_atom/type": _SMALL_PMU,
            "cpu_atom/cpus": "8-15",
        }
        pmus = {"cpu/type": RAW} if self._is_kernel_older else pmus
        files = {f"bus/event_source/devices/{name}": text for name, text in pmus.items()}
        for core in (*LARGE, *SMALL):
            threads = f"{core & ~1}-{core | 1}" if core in LARGE else core
            files[f"devices/system/cpu/cpu{core}/topology/thread_siblings_list"] = threads
        return files

    def _move(self, _: int, cores: Iterable[int]) -> None:
        self._allowed = {*cores}
        if self._current not in self._allowed:
            self._current = min(self._allowed)

    def _function(self, machine_code: bytes, arguments: int = 0) -> Callable[..., int]:
        """Detection runs only CPUID and XGETBV."""
        return self._cpuid if _CPUID in machine_code else lambda: _AVX_STATE

    def _cpuid(self, leaf: int, subleaf: int, address: int) -> int:
        kind = (_LARGE_KIND if self._current in LARGE else _SMALL_KIND, 0, 0, 0)
        registers = kind if leaf == _KIND_LEAF else _LEAVES.get(leaf, (0, 0, 0, 0))
        ctypes.memmove(address, struct.pack("4I", *registers), 16)
        return 0


def core_at(number: int) -> Core:
    return _LARGE_CORE if number in LARGE else GRACEMONT


def _forget_the_host() -> None:
    for module in (host, host.topology):
        for each in vars(module).values():
            getattr(each, "cache_clear", lambda: None)()
