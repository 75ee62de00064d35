"""Events that the PMU counts together, and their counts over the windows of a run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from operator import sub

from pyexegesis.arch.target import Probe
from pyexegesis.counters.events import Encoding
from pyexegesis.measure.meter import RejectedRun
from pyexegesis.measure.perf.kernel import HEADER_WORDS, Kernel
from pyexegesis.measure.perf.pmu import refusal
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.windows import Counts

NO_ENCODING = "no encoding is known; write it as a raw number such as r01c2, or install a libpfm4 that has it"
NEVER_SCHEDULED = (
    "the counters open but never run: other programs hold them all, or they belong to another kind of core"
)
MULTIPLEXED = "the counters were multiplexed with another program's, so the counts are only estimates"
# Another program's events take turns with ours at each tick, so one bad trial proves little.
_TRIALS = 3
_TRIAL_WORK = 2000  # multiplications in Python, which use every kind of unit a little


class Switch:
    """Keeps one of a thread's groups on, as two would take turns on the counters.

    It stays on until another is needed, since a change costs more than a whole run.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.leader: int | None = None

    def to(self, leader: int | None) -> None:
        if leader != self.leader:
            if self.leader is not None:
                self.kernel.switch(self.leader, on=False)
            if leader is not None:
                self.kernel.switch(leader, on=True)
            self.leader = leader


class Group:
    def __init__(self, switch: Switch, encodings: Mapping[str, Encoding]) -> None:
        self._switch, self._kernel = switch, switch.kernel
        self._encodings = encodings
        self._descriptors: dict[str, int] = {}
        self._leader = -1
        # As last seen: the counters for rdpmc, if it can read them all, and where each wraps.
        self._generations: object = None
        self._counters: tuple[int, ...] = ()
        self._wraps: list[int] = []

    @property
    def events(self) -> list[str]:
        return list(self._descriptors)

    def add(self, event: str) -> None:
        """Raises RejectedRun if the kernel lacks the event, or knows that there is no room for it."""
        if event not in self._encodings:
            raise RejectedRun(NO_ENCODING)
        try:
            descriptor = self._descriptors[event] = self._kernel.open(self._encodings[event], self._leader)
        except OSError as error:
            raise RejectedRun(refusal(error, self._kernel.pmu)) from error
        if self._leader < 0:
            self._leader = descriptor

    def join(self, event: str) -> None:
        """Add the event if the group still runs with it, and else raise RejectedRun."""
        self.add(event)
        try:
            self.trial()
        except RejectedRun:
            self._kernel.close(self._descriptors.pop(event))
            raise

    def close(self) -> None:
        if self._switch.leader == self._leader:
            self._switch.to(None)
        while self._descriptors:
            self._kernel.close(self._descriptors.popitem()[1])

    def read(self) -> tuple[int, ...]:
        self._switch.to(self._leader)
        return self._kernel.read(self._leader, len(self._descriptors))

    def trial(self) -> Counts:
        """Count a little Python, or raise RejectedRun.

        The kernel accepts a group that would fit an empty PMU, though its watchdog may hold a counter.
        """
        for _ in range(_TRIALS - 1):
            with suppress(RejectedRun):
                return self._count_python()
        return self._count_python()

    def _count_python(self) -> Counts:
        before = self.read()
        sum(number * 0.5 for number in range(_TRIAL_WORK))
        after = self.read()
        self._switch.to(None)
        return self._from_reads([*before, *after])

    def reads_directly(self) -> bool:
        """Whether rdpmc is allowed."""
        self._switch.to(self._leader)
        descriptors = self._descriptors.values()
        # First, so that a change while the places are being read shows later.
        self._generations = self._kernel.generations(descriptors)
        placed = list(filter(None, map(self._kernel.placement, descriptors)))
        self._counters = tuple([each.counter for each in placed]) if len(placed) == len(descriptors) else ()
        self._wraps = [1 << each.bits for each in placed]
        return bool(self._counters)

    def count(self, runner: Runner, windows: bytes, first: int | None = None) -> Counts:
        """It may leave out all but the `first` so many events, as a hypervisor traps each reading."""
        descriptors = self._descriptors.values()
        if self._switch.leader != self._leader or self._kernel.generations(descriptors) != self._generations:
            self.reads_directly()
        if self._counters:
            counters = self._counters[:first]
            words = runner.count(windows, _rdpmc(counters))
            # If the kernel touched a counter meanwhile, only it knows the true count: ask it instead.
            if self._kernel.generations(descriptors) == self._generations:
                counts: Counts = {}
                size = len(counters)
                for at, event in enumerate(islice(self._descriptors, size)):
                    steps = [*map(sub, words[size + at :: 2 * size], words[at :: 2 * size])]
                    counts[event] = steps if min(steps) >= 0 else [step % self._wraps[at] for step in steps]
                return counts
        words = runner.count(windows, Probe("read", HEADER_WORDS + len(descriptors), descriptor=self._leader))
        try:
            return self._from_reads(words)
        except RejectedRun:
            # Switching it on again makes the kernel look for free counters at once, not at the next tick.
            self._switch.to(None)
            raise

    def _from_reads(self, words: Sequence[int]) -> Counts:
        size = HEADER_WORDS + len(self._descriptors)
        steps = _steps(words, size)
        _, enabled, running, *counts = [steps[at :: 2 * size] for at in range(size)]
        if running != enabled:
            raise RejectedRun(MULTIPLEXED if any(running) else NEVER_SCHEDULED)
        return dict(zip(self._descriptors, counts, strict=True))


@cache
def _rdpmc(counters: tuple[int, ...]) -> Probe:
    return Probe("rdpmc", len(counters), counters)


def _steps(words: Sequence[int], size: int) -> list[int]:
    """How much each of a reading's `size` words grew by the next reading. Every other step is a window."""
    return list(map(sub, words[size:], words))


def fill(groups: list[Group], event: str, new_group: Callable[[], Group]) -> None:
    """Put the event in the first group that runs with it, or in a new one, or raise RejectedRun."""
    for group in groups:
        with suppress(RejectedRun):
            return group.join(event)
    group = new_group()
    try:
        group.join(event)
    except RejectedRun:
        group.close()
        raise
    return groups.append(group)
