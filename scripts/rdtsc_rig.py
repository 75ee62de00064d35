"""The real x86 `rdpmc` path on a host with no PMU.

Each event opens as a software event, with its real descriptor, page and ioctls. The
driver is the product's own, but for each `rdpmc`, which becomes a call of a few instructions round `rdtsc`.
"""

import errno
import mmap
import os
import re
import time
from collections import Counter
from collections.abc import Sequence

from pyexegesis.arch import layout
from pyexegesis.arch.target import Harness, Probe
from pyexegesis.arch.x86_64.assembly import absolute, at, op
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.snippet import Snippet
from pyexegesis.codec import load_codec
from pyexegesis.counters.events import RAW, Encoding, builtin_encoding
from pyexegesis.counters.tables import CpuCounters, bundled_tables
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.perf.kernel import HEADER_WORDS, Kernel, Placement
from pyexegesis.measure.perf.pmu import Pmu
from pyexegesis.measure.perf.validation import INSTRUCTIONS
from pyexegesis.measure.runner import Loop, Runner, Window, unpacked, window
from pyexegesis.model.processor import resolve

READ_COUNTER = re.compile(rb"\xb9(....)\x0f\x33", re.DOTALL)  # mov ecx, NUMBER; rdpmc
# As on Intel's cores with two threads: fixed counters for these two, and four for any event.
INSTRUCTION_COUNTER, CYCLE_COUNTER = 1 << 30, 1 << 30 | 1
_GENERAL_COUNTERS = 4
_BITS = 48
_FRACTION_BITS = 64 - _BITS  # of the rate, so that the product wraps where a counter does
_STUBS, _STUB_BYTES = layout.DRIVERS.end - 4096, 128
_RATE, _TRIP_INSTRUCTIONS = layout.FAULT_PC + 512, layout.FAULT_PC + 520  # spare words of the state
_CALIBRATION_SECONDS = 0.005  # the core's clock moves, and the time stamp counter's does not
_UNIT_REPEATS, _UNIT_TRIPS = 100, (2, 2, 102, 102)

_encode = load_codec("x86_64").encode_all
_CYCLES = _encode(
    op("RDTSC"),
    op("SHL64ri", "RDX", "RDX", 32),
    op("OR64rr", "RAX", "RAX", "RDX"),
    op("IMUL64rm", "RAX", "RAX", *absolute(_RATE)),
    op("SHR64ri", "RAX", "RAX", _FRACTION_BITS),
)
_NOTHING = _encode(op("RDTSC"), op("MOV32ri", "EAX", 0))
_WINDOW_INSTRUCTIONS = _encode(
    op("RDTSC"),
    op("MOV64rm", "RAX", *absolute(layout.NEXT_WINDOW)),
    op("MOV64rm", "RAX", *at("RAX", -8)),
    op("IMUL64rm", "RAX", "RAX", *absolute(_TRIP_INSTRUCTIONS)),
)
_RETURN = _encode(op("MOV64rr", "RDX", "RAX"), op("SHR64ri", "RDX", "RDX", 32), op("RET64"))
_STUB_CODE = (_CYCLES, _NOTHING, _WINDOW_INSTRUCTIONS)


class RigKernel(Kernel):
    def __init__(self, table: CpuCounters) -> None:
        super().__init__(Pmu("cpu", RAW))
        fixed = {table.cycles: CYCLE_COUNTER, table.validation[INSTRUCTIONS]: INSTRUCTION_COUNTER}
        self._fixed = {table.encodings[event]: counter for event, counter in fixed.items()}
        self._software = Kernel(None)
        self.groups: dict[int, dict[int, int]] = {}  # by leader, each descriptor's counter
        self._counters: dict[int, int] = {}
        self.calls: Counter[str] = Counter()

    def open(self, encoding: Encoding, leader: int = -1) -> int:
        taken = self.groups.get(leader, {}).values()
        allowed = [self._fixed[encoding]] if encoding in self._fixed else range(_GENERAL_COUNTERS)
        counter = next((each for each in allowed if each not in taken), None)
        if counter is None:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        descriptor = self._software.open(builtin_encoding("task-clock"), leader)
        self._pages[descriptor] = mmap.mmap(descriptor, mmap.PAGESIZE, prot=mmap.PROT_READ)
        self._counters[descriptor] = counter
        self.groups.setdefault(descriptor if leader < 0 else leader, {})[descriptor] = counter
        return descriptor

    def close(self, descriptor: int) -> None:
        super().close(descriptor)
        self.groups.pop(descriptor, None)
        for group in self.groups.values():
            group.pop(descriptor, None)

    def switch(self, leader: int, on: bool) -> None:
        self.calls["ioctl"] += 1
        super().switch(leader, on)

    def placement(self, descriptor: int) -> Placement:
        """A software event is on no counter, but its page's lock does change at each context switch."""
        return Placement(self._counters[descriptor], _BITS)


class RigRunner(Runner):
    def __init__(self, harness: Harness, kernel: RigKernel) -> None:
        super().__init__(harness)
        self._kernel = kernel
        for place, code in enumerate(_STUB_CODE):
            self.write(_STUBS + place * _STUB_BYTES, code + _RETURN)
        generator = Generator(resolve())
        unit = self.load(generator.repeat(generator.target.one_cycle_chain), _UNIT_REPEATS, keep=True)
        self._unit_windows = b"".join([window(unit.entry, trips) for trips in _UNIT_TRIPS])
        self._rates, self._calibrated = [], 0.0
        self._first = super().count(self._unit_windows, Probe())[-1], time.monotonic()
        time.sleep(_CALIBRATION_SECONDS)

    def load(self, snippet: Snippet, repeats: int, keep: bool = False) -> Loop:
        loop = super().load(snippet, repeats, keep)
        self._trip_instructions = loop.instructions + 2
        self.write(_TRIP_INSTRUCTIONS, self._trip_instructions.to_bytes(8, "little"))
        return loop

    def count(self, windows: bytes, probe: Probe) -> list[int]:
        self._kernel.calls[probe.kind] += 1
        if probe.kind != "clock" and time.monotonic() > self._calibrated + _CALIBRATION_SECONDS:
            self._calibrate()
        words = super().count(windows, probe)
        return self._as_counted(words, unpacked(windows), probe) if probe.kind == "read" else words

    def _calibrate(self) -> None:
        ticks, self._calibrated = super().count(self._unit_windows, Probe()), time.monotonic()
        self._ticks_a_nanosecond = (ticks[-1] - self._first[0]) / (self._calibrated - self._first[1]) / 1e9
        _, short, *longs = [end - start for start, end in zip(ticks[::2], ticks[1::2], strict=True)]
        cycles = (_UNIT_TRIPS[-1] - _UNIT_TRIPS[0]) * _UNIT_REPEATS
        self._rates = [*self._rates[-2:], cycles / max(min(longs) - short, 1)]
        self._rate = sorted(self._rates)[len(self._rates) // 2]
        self.write(_RATE, round(self._rate * (1 << _FRACTION_BITS)).to_bytes(8, "little"))

    def _as_counted(self, words: list[int], windows: Sequence[Window], probe: Probe) -> list[int]:
        """After a context switch the meter asks the kernel, whose events all count nanoseconds."""
        counters = self._kernel.groups[probe.descriptor].values()
        for number, (_, trips) in enumerate(windows):
            for place, counter in enumerate(counters):
                before = 2 * number * probe.words + HEADER_WORDS + place
                nanoseconds = words[before + probe.words] - words[before]
                counts = {
                    CYCLE_COUNTER: round(nanoseconds * self._ticks_a_nanosecond * self._rate),
                    INSTRUCTION_COUNTER: trips * self._trip_instructions,
                }
                words[before + probe.words] = words[before] + counts.get(counter, 0)
        return words

    def _add_driver_code(self, code: bytes) -> int:
        """A driver reads every counter before a window, and then every one after it."""
        reads, patched = list(READ_COUNTER.finditer(code)), bytearray(code)
        for place, read in enumerate(reads):
            counter, is_after = int.from_bytes(read[1], "little"), place >= len(reads) // 2
            stub = _CYCLES if counter == CYCLE_COUNTER else _NOTHING
            if counter == INSTRUCTION_COUNTER and is_after:
                stub = _WINDOW_INSTRUCTIONS
            distance = _STUBS + _STUB_CODE.index(stub) * _STUB_BYTES - self._next_driver - read.end()
            patched[read.start() : read.end()] = _encode(
                op("NOOP"), op("NOOP"), op("CALL64pcrel32", distance)
            )
        return super()._add_driver_code(bytes(patched))


class Rig(Hardware):
    """This host, with Skylake's counters for cycles and validation, which take two groups."""

    def __init__(self) -> None:
        self._kernel = RigKernel(self.table(0, None))

    def table(self, core: int, tables: object) -> CpuCounters:
        table = bundled_tables("x86_64").counters("skylake")
        return table._replace(uops=None, issue={})

    def runner(self, harness: Harness) -> RigRunner:
        return RigRunner(harness, self._kernel)

    def kernel(self, core: int) -> RigKernel:
        return self._kernel

    def counters_refusal(self, core: int) -> None:
        return None
