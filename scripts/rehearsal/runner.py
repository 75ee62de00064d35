"""Windows on a simulated core, and what the timer or the counters read at their edges."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from operator import sub
from typing import NoReturn

from pyexegesis.arch.target import Harness, Probe, Unsupported
from pyexegesis.code.program import Assembler
from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.runner import MOST_LOOPS, Loop, Progress, Window, unpacked
from rehearsal.core import Core
from rehearsal.kernel import SimulatedKernel
from rehearsal.loops import Loops
from rehearsal.noise import Noise
from rehearsal.pipeline import Pace

# What a window counts besides its loop: setting registers, fences, the loop's exit and the reading itself.
_OVERHEAD = {"clock": 90, "rdpmc": 160, "read": 420}
_OVERHEAD_COUNTS = {"instructions": 45, "slots": 110, "loads": 14, "stores": 6, "mispredictions": 1}
_INTERRUPT_CYCLES = (3000, 12000)
_USER_SHARE = (
    0.05  # of an interrupt's cycles: counters leave out the kernel's, but not the refilling after it
)
_TURBO_STEPS = (1.0, 0.967, 0.933, 1.033)
_TICK_CYCLES = 1e6
_BETWEEN_RUNS_CYCLES = 50_000


@cache
def _loops(core: Core, is_shared: bool) -> Loops:
    """Beside a busy thread, a core has half of its width and of its partitioned queues."""
    halved = ("dispatch_width", "retire_width", "decode_width", "reorder_buffer", "store_queue")
    return Loops(replace(core, **{name: getattr(core, name) // 2 for name in halved}) if is_shared else core)


class StandInRunner:
    """For a stand-in that has only `run`, and no driver to take packed windows and subtract readings."""

    def count(self, windows: bytes, probe: Probe) -> list[int]:
        return self.run(unpacked(windows), probe)

    def time(self, windows: bytes) -> list[int]:
        readings = self.run(unpacked(windows), Probe())
        self.now = readings[-1]
        return list(map(sub, readings[1::2], readings[::2]))


class SimulatedRunner(StandInRunner):
    unconfined_because = None
    placement = 0  # where code lies makes no difference here

    def __init__(
        self, core: Core, harness: Harness, kernel: SimulatedKernel, noise: Noise, seed: int
    ) -> None:
        self._core, self._kernel, self._noise = core, kernel, noise
        self._assembler = Assembler(harness)
        self._random = random.Random(seed)
        self._entries = count(0x1000, 0x1000)
        self._loaded: dict[int, tuple[Snippet, int, bytes]] = {}
        self._paces: dict[tuple[int, bool], Pace] = {}
        self._latest = (0,) * MOST_LOOPS
        self._cycles = self._nanoseconds = 0.0
        self._gigahertz = core.gigahertz
        self._gaps = {
            name: getattr(noise, f"{name}_gap") for name in ("interrupt", "turbo", "sibling", "profiler")
        }
        self._gaps["sibling"] *= core.threads > 1
        self._due = {name: self._after(gap) for name, gap in self._gaps.items()} | {"tick": _TICK_CYCLES}
        self._soonest = 0.0
        self._until = {"sibling": 0.0, "profiler": 0.0}

    def load(self, snippet: Snippet, repeats: int, keep: bool = False) -> Loop:
        entry = next(self._entries)
        if not keep:
            oldest, self._latest = self._latest[0], (*self._latest[1:], entry)
            self._loaded.pop(oldest, None)
            self._paces.pop((oldest, False), None)
            self._paces.pop((oldest, True), None)
        _, body, tail = self._assembler.assemble(snippet, repeats)
        self._loaded[entry] = snippet, repeats, tail
        return Loop(entry, entry, entry + len(body), len(snippet.lines) * repeats, snippet)

    def run(self, windows: Sequence[Window], probe: Probe) -> list[int]:
        words: list[int] = []
        self._pass(_BETWEEN_RUNS_CYCLES)
        for entry, trips in windows:
            words += self._read(probe)
            pace = self._pace(entry)
            cycles = pace.start + trips * pace.counts["cycles"]
            cycles += _OVERHEAD[probe.kind] + self._noise.jitter * self._random.random()
            away = self._pass(cycles)
            if probe.kind != "clock":
                counts = {name: trips * value for name, value in pace.counts.items() if value}
                for name, value in _OVERHEAD_COUNTS.items():
                    counts[name] = counts.get(name, 0) + value
                counts["cycles"] = cycles + _USER_SHARE * away
                counts["instructions"] += bool(away)
                self._kernel.count(counts)
            words += self._read(probe)
        return words

    def progress(self) -> Progress:
        return Progress(self._nanoseconds / 1e9, self._nanoseconds / 1e9)

    def read(self, address: int, size: int) -> bytes:
        return bytes(size)

    def clear(self) -> None:
        pass

    def touch(self, address: int, size: int) -> None:
        pass

    def write(self, *_: object) -> NoReturn:
        raise Unsupported("a simulated machine keeps no results, so it cannot trace what code touches")

    map = write

    def _pace(self, entry: int) -> Pace:
        key = entry, self._cycles < self._until["sibling"]
        if key not in self._paces:
            self._paces[key] = _loops(self._core, key[1]).pace(*self._loaded[entry])
        return self._paces[key]

    def _read(self, probe: Probe) -> Sequence[int]:
        if probe.kind == "clock":
            step = self._core.timer_step
            return [int(self._nanoseconds * self._core.timer_gigahertz) // step * step]
        return (
            self._kernel.rdpmc(probe.counters)
            if probe.kind == "rdpmc"
            else self._kernel.reading(probe.descriptor)
        )

    def _after(self, gap: float) -> float:
        return self._cycles + self._random.expovariate(1 / gap) if gap else math.inf

    def _pass(self, cycles: float) -> float:
        """Let them go by, with whatever happens meanwhile. Returns the cycles that interrupts add."""
        end, away = self._cycles + cycles, 0.0
        while self._soonest <= end:
            name = min(self._due, key=self._due.__getitem__)
            self._soonest = self._due[name]
            if self._soonest > end:
                break
            self._advance(self._soonest)
            self._due[name] = self._cycles + _TICK_CYCLES if name == "tick" else self._after(self._gaps[name])
            if name == "tick":
                self._kernel.tick(self._cycles < self._until["profiler"])
            elif name == "interrupt":
                away += self._random.uniform(*_INTERRUPT_CYCLES)
            elif name == "turbo":
                self._gigahertz = self._core.gigahertz * self._random.choice(_TURBO_STEPS)
            else:
                self._until[name] = self._after(self._noise.burst)
        self._advance(end)
        self._nanoseconds += away / self._gigahertz
        return away

    def _advance(self, to: float) -> None:
        self._nanoseconds += (to - self._cycles) / self._gigahertz
        self._cycles = to
