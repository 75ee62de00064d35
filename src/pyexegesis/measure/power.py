"""Getting a core's full pace from a power manager that rations it.

Where a package is short of current, each core is allowed about what it has lately drawn, and is held back
when it asks for more. A brief run of busy code then reads slow, in every sample alike, though the same code
would soon be granted its full pace. Plain chains draw too little to show that. So a loop that draws more
than nearly any other is timed now and then, and is kept running until it reaches its known pace.
"""

import math
from functools import cached_property
from time import monotonic

from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Generator
from pyexegesis.measure.runner import Runner, window

_TRIP_CYCLES = 100  # about, in either loop
_LOOK_TRIPS = 30  # a step of the timer is then about 1%
_BURST_TRIPS = 1500  # between two looks, while waiting: some 50 µs
_SLOWDOWN = 1.04  # more than a look's scatter
_GRANT_SECONDS = 0.001  # for so long an allowance holds
_ASKING_SECONDS = 2 * _GRANT_SECONDS  # which hold one whole period, by which the next is granted
_LONGEST_WAIT_SECONDS = 5 * _GRANT_SECONDS
_LONGEST_PAUSE_SECONDS = 1.0  # after waits in vain, each twice the last


class PowerWatch:
    def __init__(self, runner: Runner, generator: Generator, name: str, cycles: float) -> None:
        """Copies of the opcode of that `name` take `cycles` each."""
        self._runner, self._generator, self._name, self._cycles = runner, generator, name, cycles
        self._due = -math.inf  # the next look, by `monotonic`
        self.is_short = False  # the full pace has been reached before, and now is not granted
        self._was_reached, self._paused_until, self._pause = False, -math.inf, _LONGEST_WAIT_SECONDS

    def claim_if_due(self) -> None:
        if monotonic() > self._due:
            self.claim()

    def claim(self) -> None:
        """Return once the core has its full pace, or has been refused it."""
        slowdown, now = self.slowdown(), monotonic()
        # A new process follows a pause, so what it finds is about to be cut, however it looks.
        at_least = now + _ASKING_SECONDS if self._due == -math.inf else -math.inf
        if now < at_least or (slowdown > 1 and now > self._paused_until):
            deadline = now + _LONGEST_WAIT_SECONDS
            while now < at_least or (slowdown > 1 and now < deadline):
                now, slowdown = monotonic(), self.slowdown(_BURST_TRIPS)
            if slowdown > 1:
                self._paused_until = now + self._pause
                self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        if slowdown == 1:
            self._was_reached, self._paused_until, self._pause = True, -math.inf, _LONGEST_WAIT_SECONDS
        self.is_short, self._due = slowdown > 1 and self._was_reached, now + _GRANT_SECONDS

    def slowdown(self, after_trips: int = 0) -> float:
        """How many times too long the busy loop takes, or 1."""
        entry, look, full_pace = self._loops
        windows = window(entry, after_trips) + look if after_trips else look
        _, unit_short, unit_long, _, short, long = self._runner.time(windows)[-6:]
        ratio = (long - short) / max(unit_long - unit_short, 1) / full_pace
        return ratio if ratio > _SLOWDOWN else 1.0

    @cached_property
    def _loops(self) -> tuple[int, bytes, float]:
        """The busy loop's entry, the windows of a look, and its time against the unit's at full pace."""
        generator, load = self._generator, self._runner.load
        opcode = generator.isa.opcode(self._name)
        busy = generator.build(generator.copies(generator.usages(opcode)[0], Cut.NEEDED), opcode).snippet
        loop = load(busy, round(_TRIP_CYCLES / self._cycles / len(busy.lines)), keep=True)
        unit = load(generator.repeat(generator.target.one_cycle_chain), _TRIP_CYCLES, keep=True)
        look = b"".join(
            window(each.entry, 2) * 2 + window(each.entry, 2 + _LOOK_TRIPS) for each in (unit, loop)
        )
        return loop.entry, look, loop.instructions * self._cycles / _TRIP_CYCLES
