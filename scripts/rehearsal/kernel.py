"""Linux's perf events on a simulated PMU."""

import errno
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from pyexegesis.counters.events import RAW, Encoding
from pyexegesis.measure.perf.kernel import Kernel, Placement
from pyexegesis.measure.perf.pmu import Pmu
from rehearsal.core import PORTS, Core
from rehearsal.events import HARDWARE

_FIXED = 1 << 30  # rdpmc's number for the first fixed counter
_LOW_COUNTERS = 4
# What an interpreter runs between two system calls.
_PYTHON = {"cycles": 9000, "instructions": 20000, "slots": 22000, "loads": 6000, "stores": 3000}
_PYTHON |= {"branches": 4000, "mispredictions": 20, "vector_slots": 500, **dict.fromkeys(PORTS, 1500)}


@dataclass
class Event:
    config: int
    terms: list[tuple[str, int]]  # what it counts, with signs
    total: int = 0
    counter: int | None = None  # None while it is on none

    def of(self, counts: Mapping[str, float]) -> float:
        return sum([sign * counts.get(name, 0) for name, sign in self.terms])


@dataclass
class Group:
    events: dict[int, Event] = field(default_factory=dict)
    is_for_this_core: bool = True  # otherwise it opens, and never runs
    is_enabled: bool = False
    is_running: bool = False
    enabled_time: int = 0
    running_time: int = 0


class SimulatedKernel(Kernel):
    """Groups get counters in turn. Where some get none, the order moves on at each tick."""

    def __init__(self, core: Core, pmu: Pmu | None, has_watchdog: bool, own_type: int = RAW) -> None:
        """`pmu` is the one that the product chose, and `own_type` that of the core on which it runs."""
        self.pmu = pmu
        self._own_type = own_type
        self._design = core.pmu
        self._has_watchdog = has_watchdog
        self._descriptors = count(3)
        self._generation = 0
        self._is_rivals_turn = False
        self.groups: dict[int, Group] = {}
        self.calls: Counter[str] = Counter()
        self._schedule()

    def open(self, encoding: Encoding, leader: int = -1) -> int:
        kind, config, *_ = self.pmu.address(encoding) if self.pmu else encoding
        # A generic event that names no PMU goes to the large cores'.
        is_own = (kind if encoding.type == RAW else config >> 32 or RAW) == self._own_type
        if encoding.type != RAW:
            config = self._design.generic.get((kind, config & 0xFFFF_FFFF))
        if config is None:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        terms = self._design.events.get(config, "").split()
        event = Event(config, [(term.lstrip("-"), -1 if term[0] == "-" else 1) for term in terms])
        group = self.groups.get(leader, Group())
        # The kernel tries a group on an empty PMU, whoever else holds counters.
        if self._assign([*group.events.values(), event]) is None:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        descriptor = next(self._descriptors)
        group.events[descriptor] = event
        group.is_for_this_core &= is_own
        self.groups[descriptor if leader < 0 else leader] = group
        self._schedule()
        return descriptor

    def close(self, descriptor: int) -> None:
        self.groups.pop(descriptor, None)
        for group in self.groups.values():
            group.events.pop(descriptor, None)
        self._schedule()

    def switch(self, leader: int, on: bool) -> None:
        self.calls["ioctl"] += 1
        self.groups[leader].is_enabled = on
        self._schedule()

    def read(self, leader: int, events: int) -> tuple[int, ...]:
        self.calls["read"] += 1
        self.count(_PYTHON)
        return self.reading(leader)

    def placement(self, descriptor: int) -> Placement | None:
        event = next(group.events[descriptor] for group in self.groups.values() if descriptor in group.events)
        if event.counter is None or not self._design.allows_rdpmc:
            return None
        return Placement(event.counter, self._design.bits)

    def generations(self, descriptors: object) -> int:
        return self._generation

    def reading(self, leader: int) -> tuple[int, ...]:
        group = self.groups[leader]
        totals = [event.total for event in group.events.values()]
        return (len(totals), group.enabled_time, group.running_time, *totals)

    def rdpmc(self, counters: tuple[int, ...]) -> list[int]:
        """A counter starts just short of its overflow. One that is not ours shows another's count."""
        totals = {event.counter: event.total for event in self._running}
        return [(totals.get(each, 0) - 1_000_000) % (1 << self._design.bits) for each in counters]

    def count(self, counts: Mapping[str, float]) -> None:
        time = int(counts["cycles"]) + 1
        for group in self._enabled:
            group.enabled_time += time
            group.running_time += time * group.is_running
        for event in self._running:
            event.total += round(event.of(counts))

    def tick(self, has_rival: bool) -> None:
        is_short = any(not group.is_running for group in self._enabled)
        if is_short and not self._is_rivals_turn:
            first = next(leader for leader, group in self.groups.items() if group.is_enabled)
            self.groups[first] = self.groups.pop(first)
        if is_short or has_rival:
            self._is_rivals_turn = has_rival and not self._is_rivals_turn
            self._schedule()

    def _schedule(self) -> None:
        self._generation += 1
        self._enabled = [group for group in self.groups.values() if group.is_enabled]
        cycles = self._design.generic[HARDWARE, 0]
        held = [Event(cycles, [])] * self._has_watchdog
        self._running: list[Event] = []
        is_full = self._is_rivals_turn
        for group in self.groups.values():
            group.is_running = False
            for event in group.events.values():
                event.counter = None
            if group.is_enabled and group.is_for_this_core and not is_full:
                events = [*self._running, *group.events.values()]
                counters = self._assign([*held, *events])
                # After one group that does not fit, the kernel tries no more.
                is_full = counters is None
                if not is_full:
                    group.is_running, self._running = True, events
                    for event, counter in zip(events, counters[len(held) :], strict=True):
                        event.counter = counter

    def _assign(self, events: list[Event]) -> list[int] | None:
        """A counter for each, the most restricted first."""
        design = self._design
        counters: dict[int, int] = {}
        is_low = [event.config & 0xFF in design.low_only for event in events]
        for at in sorted(range(len(events)), key=lambda at: not is_low[at]):
            fixed = [_FIXED + place for place, each in enumerate(design.fixed) if each == events[at].config]
            allowed = [*fixed, *range(_LOW_COUNTERS if is_low[at] else design.counters)]
            free = [counter for counter in allowed if counter not in counters.values()]
            if not free:
                return None
            counters[at] = free[0]
        return [counters[at] for at in range(len(events))]
