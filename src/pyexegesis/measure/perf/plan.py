"""Shares a table's events out among groups that each fit the PMU."""

import timeit
from collections.abc import Iterable
from contextlib import closing, suppress

from pyexegesis.counters.events import SOFTWARE, terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.meter import RejectedRun
from pyexegesis.measure.perf.group import Group, Switch, fill
from pyexegesis.measure.perf.kernel import Kernel

_SLOWEST_READ_SECONDS = 200e-6  # several times what a whole run takes by the clock


class Planner:
    """Every group starts with the cycle counter, against which its other counts are judged."""

    def __init__(self, kernel: Kernel, counters: CpuCounters) -> None:
        self.switch = Switch(kernel)
        self.counters = counters
        self.groups: list[Group] = []  # all that it has handed out
        if counters.cycles is None:
            raise MeasurementError(f"the counter table {counters.table} has no cycle counter; give it one")
        self.cycles = terms(counters.cycles)
        with closing(self._new_group()) as group:
            try:
                counts = group.trial()
            except RejectedRun as error:
                raise MeasurementError(f"cannot count {counters.cycles}: {error}") from error
            self.reads_directly = group.reads_directly()
            self._read_seconds = min(timeit.repeat(group.read, number=1))
        if not any(counts[event][0] for event in self.cycles):
            raise MeasurementError(
                f"{counters.cycles} opens but counts nothing, as when a hypervisor only pretends to have "
                "a PMU; use --source clock"
            )

    def refuse_slow_reads(self) -> None:
        """Under nested virtualization each read may trap for longer than a whole sample takes."""
        if self._read_seconds > _SLOWEST_READ_SECONDS:
            raise MeasurementError(
                f"reading a counter takes {self._read_seconds * 1e6:.0f} us here; "
                "--source counters uses them even so"
            )

    def counts_something(self, counter: str) -> bool:
        """A PMU accepts any raw number, and counts nothing for an event that it does not implement."""
        self.switch.to(None)
        try:
            counts = [try_event(self.switch.kernel, self.counters, event) for event in terms(counter)]
        except RejectedRun:
            return False
        return any(counts)

    def split(self, counters: Iterable[str]) -> list[Group]:
        """At least one group. An event that does not run even beside the cycles alone is in none."""
        groups = [self._new_group()]
        for event in dict.fromkeys(event for counter in counters for event in terms(counter)):
            if event not in self.cycles:
                with suppress(RejectedRun):
                    fill(groups, event, self._new_group)
        self.groups += groups
        return groups

    def _new_group(self) -> Group:
        group = Group(self.switch, self.counters.encodings)
        for event in dict.fromkeys(self.cycles):
            try:
                group.add(event)
            except RejectedRun as error:
                group.close()
                raise MeasurementError(f"cannot count {event}: {error}") from error
        return group


def counts_hardware(kernel: Kernel, counters: CpuCounters) -> bool:
    """False if a software event stands in for the cycles."""
    encodings = filter(None, map(counters.encodings.get, terms(counters.cycles or "")))
    return all((kernel.pmu.address(each) if kernel.pmu else each).type != SOFTWARE for each in encodings)


def try_event(kernel: Kernel, counters: CpuCounters, event: str) -> int:
    """What one event counts, by itself, over a little Python. Raises RejectedRun if it cannot be counted."""
    with closing(Group(Switch(kernel), counters.encodings)) as group:
        group.add(event)
        return int(group.trial()[event][0])
