"""Runs loops in this process, which must be a disposable child, and survives their faults."""

import ctypes
import resource
import signal
import struct
from collections.abc import Sequence
from itertools import starmap
from time import monotonic, thread_time

from pyexegesis.arch import layout
from pyexegesis.arch.target import Harness, Probe
from pyexegesis.code.program import Assembler
from pyexegesis.code.snippet import Snippet
from pyexegesis.core.value import Value
from pyexegesis.host.code import instruction_cache_flush
from pyexegesis.measure import sandbox
from pyexegesis.measure.meter import Failed

Window = tuple[int, int]
"""A loop's entry, and how many trips round it to make between two readings."""
_WINDOW = struct.Struct("2Q")
WINDOW_BYTES = _WINDOW.size
# The meters keep their windows packed, as the driver takes them, and join them with + and *.
window = _WINDOW.pack

MOST_LOOPS = 8
_LINE = 64  # bytes in a cache line
# Writing over code that is still in the instruction caches clears the pipeline, so new loops take
# fresh addresses in a ring larger than those caches and smaller than the second-level one.
_RING_BYTES = 256 * layout.KIB
_KEPT_BYTES = 64 * layout.KIB  # ample for the meters' own loops
_RING = layout.CODE.start + _KEPT_BYTES
_RING_END, _CODE_END, _BASE = _RING + _RING_BYTES, layout.CODE.end, layout.RESERVED.start
_NO_MORE_WINDOWS = window(0, 0)
_TIMER = Probe("clock")
_SEGV_UNMAPPED_OR_FORBIDDEN = (1, 2)
_FAULTS = {
    signal.SIGILL: "illegal instruction",
    signal.SIGFPE: "arithmetic fault (division by zero or overflow)",
    signal.SIGSEGV: "segmentation fault",
    signal.SIGBUS: "bus error (misaligned or invalid access)",
    signal.SIGTRAP: "breakpoint trap",
    signal.SIGSYS: "system call, which snippets may not make,",
}


def unpacked(windows: bytes) -> list[Window]:
    return [*_WINDOW.iter_unpack(windows)]


class Loop(Value, frozen=True):
    entry: int
    top: int
    end: int  # of the body
    instructions: int  # in the body
    snippet: Snippet


class Progress(Value, frozen=True):
    """This thread's account with the scheduler."""

    seconds: float = 0.0
    processor_seconds: float = 0.0  # without what a hypervisor reports as stolen
    switches: int = 0


class Runner:
    def __init__(self, harness: Harness) -> None:
        self.placement = 0  # bytes by which loops are moved, in whole cache lines
        self._harness = harness
        self._assembler = Assembler(harness)
        self._memory = sandbox.map_layout()
        state = self._memory[: layout.STATE.size]
        self._plan = state[layout.WINDOWS.start - layout.STATE.start :]
        self._readings = state[layout.READINGS.start - layout.STATE.start :].cast("Q")
        self._ticks = state[layout.TICKS.start - layout.STATE.start :].cast("q")
        self.now = 0  # the timer's last reading in `time`
        self._constants_written = 0
        self._next_driver = layout.DRIVERS.start
        self._next_kept = layout.CODE.start
        self._next_code = _RING
        self._flush = instruction_cache_flush()
        self._drivers: dict[Probe, ctypes._CFunctionType] = {}
        self._timer_driver: ctypes._CFunctionType | None = None
        self._latest: Loop | None = None
        self._handler = self._add_driver_code(harness.fault_handler())
        sandbox.catch_faults(self._handler, _FAULTS)
        # Generated code makes no system call, so it may run where there are no filters, as in an emulator.
        self.unconfined_because: str | None = None
        try:
            sandbox.forbid_system_calls(layout.CODE, harness.audit_arch)
        except OSError as error:
            self.unconfined_because = f"this kernel refuses a seccomp filter ({error.strerror})"
        self._user_memory = sandbox.UserMemory(harness.audit_arch, is_confined=not self.unconfined_because)

    def load(self, snippet: Snippet, repeats: int, keep: bool = False) -> Loop:
        """A loop of the snippet `repeats` times. It outlasts the next load, or with `keep` lasts for good.

        Loops of some hundred instructions last while they are among the latest MOST_LOOPS.
        """
        setup, body, tail = self._assembler.assemble(snippet, repeats)
        code = setup + body + tail
        constants = self._assembler.constants
        if len(constants) > self._constants_written:
            self.write(layout.CONSTANTS.start, constants)
            self._constants_written = len(constants)
        try:
            if snippet.mappings:
                self._user_memory.write_data(snippet.mappings)
            if snippet.address is not None:
                entry = snippet.address
                self._user_memory.write_code(entry, code)
            else:
                size, top = len(code), snippet.top
                entry = self._place(len(setup), size, keep) if top is None else top - len(setup)
                self._memory[entry - _BASE : entry - _BASE + size] = code
        except OSError as error:
            raise Failed(str(error.strerror)) from error
        top = entry + len(setup)
        if snippet.references:
            self.write(top, snippet.linked(top, repeats))
        if self._flush:
            self._flush(entry, entry + len(code))
        loop = Loop(entry, top, top + len(body), len(snippet.lines) * repeats, snippet)
        if not keep:
            self._latest = loop
        return loop

    def run(self, windows: Sequence[Window], probe: Probe) -> list[int]:
        """`count`, for windows that are not packed."""
        return self.count(b"".join(starmap(window, windows)), probe)

    def count(self, windows: bytes, probe: Probe) -> list[int]:
        """For each window, the probe's words before it and then after it."""
        self._call(self._drivers.get(probe) or self._add_driver(probe), windows)
        return self._readings[: 2 * probe.words * len(windows) // WINDOW_BYTES].tolist()

    def time(self, windows: bytes) -> list[int]:
        """The timer's ticks in each window."""
        if self._timer_driver is None:
            self._timer_driver = self._add_driver(_TIMER)
        self._call(self._timer_driver, windows)
        ticks = self._ticks[: len(windows) // WINDOW_BYTES + 1].tolist()
        self.now = ticks.pop()
        return ticks

    def _call(self, driver: "ctypes._CFunctionType", windows: bytes) -> None:
        if self._latest is not None:
            for address, content in self._latest.snippet.memory:
                self.write(address, content)
        self._plan[: len(windows) + WINDOW_BYTES] = windows + _NO_MORE_WINDOWS
        if driver():
            sandbox.catch_faults(self._handler, _FAULTS)
            raise self._fault()

    def clear(self) -> None:
        """Leave nothing in memory of the code that ran before."""
        self._latest = None
        self.unmap()
        for region in (layout.STACK, layout.SCRATCH):
            sandbox.discard(region)

    def map(self, region: layout.Region) -> memoryview:
        """Zeros outside the reserved memory. Raises OSError, as where the process has memory of its own."""
        return self._user_memory.map(region)

    def unmap(self) -> None:
        self._user_memory.unmap()

    def discard(self, region: layout.Region) -> None:
        """It then holds zeros."""
        sandbox.discard(region)

    def progress(self) -> Progress:
        usage = resource.getrusage(resource.RUSAGE_THREAD)
        return Progress(monotonic(), thread_time(), usage.ru_nvcsw + usage.ru_nivcsw)

    def read(self, address: int, size: int) -> bytes:
        """What the last run left in the reserved memory."""
        offset = address - layout.RESERVED.start
        return bytes(self._memory[offset : offset + size])

    def touch(self, address: int, size: int) -> None:
        """Fault reserved memory in. A masked access does not, and pays for an assist each time."""
        self.write(address, ctypes.string_at(address, size))

    def write(self, address: int, content: bytes | bytearray) -> None:
        """To reserved memory, or to what has been mapped."""
        offset = address - _BASE
        if 0 <= offset < len(self._memory):
            self._memory[offset : offset + len(content)] = content
        else:
            ctypes.memmove(address, bytes(content), len(content))

    def _place(self, setup_size: int, size: int, keep: bool) -> int:
        """An entry address that puts the top of the loop at the start of a cache line."""
        start = self._next_kept if keep else self._next_code if self._next_code < _RING_END else _RING
        moved = 0 if keep else self.placement
        entry = start + moved + -(start + setup_size) % _LINE
        if entry + size > (_RING if keep else _CODE_END):
            raise OSError(0, f"{size} bytes of code do not fit in the space for loops")
        if keep:
            self._next_kept = entry + size + _LINE
        else:
            self._next_code = entry - moved + size + _LINE
        return entry

    def _add_driver(self, probe: Probe) -> "ctypes._CFunctionType":
        address = self._add_driver_code(self._harness.driver(probe))
        driver = self._drivers[probe] = ctypes.PYFUNCTYPE(ctypes.c_int)(address)
        return driver

    def _add_driver_code(self, code: bytes) -> int:
        address = self._next_driver
        self.write(address, code)
        if self._flush:
            self._flush(address, address + len(code))
        self._next_driver += len(code) + -len(code) % _LINE
        return address

    def _fault(self) -> Failed:
        number, code, address, pc = struct.unpack("4Q", self.read(layout.FAULT_SIGNAL, 32))
        reason = _FAULTS[signal.Signals(number)]
        if number == signal.SIGSEGV:
            explained = code in _SEGV_UNMAPPED_OR_FORBIDDEN
            reason += (
                f" at address {address:#x}" if explained else " (privileged, misaligned or non-canonical)"
            )
        # A trap reports the instruction after it.
        is_after = number == signal.SIGSYS or (number == signal.SIGTRAP and self._harness.traps_after)
        pc -= is_after
        loop, start = self._latest, None
        if loop is not None and loop.top <= pc < loop.end:
            line = loop.snippet.line_at(pc - loop.top)
            reason += f" in `{line.text}`"
            start = pc + 1 - len(line.code) if is_after else pc
        elif loop is not None and loop.entry <= pc < loop.top:
            reason += " while the registers were being set"
        else:
            reason += f" outside the snippet, at {pc:#x}"
        return Failed(f"{reason} ({signal.Signals(number).name})", number, start)
