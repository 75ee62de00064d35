"""Shares a table's events out among groups that each fit the PMU."""

import timeit
from collections.abc import Iterable
from contextlib import closing

from pyexegesis.counters.events import SOFTWARE, terms
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.perf.group import Counts, Group, Rejected
from pyexegesis.measure.perf.kernel import Kernel
from pyexegesis.measure.perf.pmu import refusal

NO_ENCODING = "no encoding is known; write it as a raw number such as r01c2, or install a libpfm4 that has it"
# Another program's events take turns with ours at each tick, so one bad trial proves little.
_TRIALS = 3
_SLOWEST_READ_SECONDS = 200e-6


class Planner:
    """Every group starts with the cycle counter, against which its other counts are judged."""

    def __init__(self, kernel: Kernel, counters: CpuCounters) -> None:
        self._kernel = kernel
        self.counters = counters
        if counters.cycles is None:
            raise MeasurementError(f"the counter table {counters.table} has no cycle counter; give it one")
        self.cycles = terms(counters.cycles)
        with closing(self._new_group()) as group:
            counts = _best_trial(group)
            with group:
                self.reads_directly = group.reads_directly()
                self._read_seconds = min(timeit.repeat(group.read, number=1))
        if isinstance(counts, Rejected):
            raise MeasurementError(f"cannot count {counters.cycles}: {counts.reason}")
        if not any(counts[event][0] for event in self.cycles):
            raise MeasurementError(
                f"{counters.cycles} opens but counts nothing, as when a hypervisor only pretends to have "
                "a PMU; use --source clock"
            )
        self.counts_hardware = counters.encodings[self.cycles[0]].type != SOFTWARE

    def refuse_slow_reads(self) -> None:
        """Under nested virtualization each read may trap for longer than a whole sample takes."""
        if self._read_seconds > _SLOWEST_READ_SECONDS:
            raise MeasurementError(
                f"reading a counter takes {self._read_seconds * 1e6:.0f} us here; "
                "--source counters uses them even so"
            )

    def counts_something(self, counter: str) -> bool:
        """A PMU accepts any raw number, and counts nothing for an event that it does not implement."""
        counts = [try_event(self._kernel, self.counters, event) for event in terms(counter)]
        return not any(isinstance(count, Rejected) for count in counts) and any(counts)

    def split(self, counters: Iterable[str]) -> list[Group]:
        """At least one group. An event that does not run even beside the cycles alone is in none."""
        groups = [self._new_group()]
        for event in dict.fromkeys(event for counter in counters for event in terms(counter)):
            if event in self.cycles or any(self._add(group, event) for group in groups):
                continue
            groups.append(self._new_group())
            if not self._add(groups[-1], event):
                groups.pop().close()
        return groups

    def _new_group(self) -> Group:
        group = Group(self._kernel)
        for event in dict.fromkeys(self.cycles):
            if cause := _open_into(group, self._kernel, self.counters, event):
                group.close()
                raise MeasurementError(f"cannot count {event}: {cause}")
        return group

    def _add(self, group: Group, event: str) -> bool:
        if _open_into(group, self._kernel, self.counters, event):
            return False
        if isinstance(_best_trial(group), Rejected):
            group.remove(event)
            return False
        return True


def try_event(kernel: Kernel, counters: CpuCounters, event: str) -> int | Rejected:
    """What one event counts, by itself, over a little Python."""
    group = Group(kernel)
    if cause := _open_into(group, kernel, counters, event):
        return Rejected(cause)
    counts = _best_trial(group)
    group.close()
    return counts if isinstance(counts, Rejected) else counts[event][0]


def _open_into(group: Group, kernel: Kernel, counters: CpuCounters, event: str) -> str | None:
    """Why the event cannot join the group."""
    if event not in counters.encodings:
        return NO_ENCODING
    try:
        group.add(event, counters.encodings[event])
    except OSError as error:
        return refusal(error, kernel.pmu)
    return None


def _best_trial(group: Group) -> Counts | Rejected:
    for _ in range(_TRIALS):
        counts = group.trial()
        if not isinstance(counts, Rejected):
            break
    return counts
