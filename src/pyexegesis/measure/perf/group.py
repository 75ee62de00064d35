"""Events that the PMU counts together, and their counts over the windows of a run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import sub

from pyexegesis.arch.target import Probe
from pyexegesis.counters.events import Encoding
from pyexegesis.measure.meter import RejectedRun
from pyexegesis.measure.perf.kernel import HEADER_WORDS, Kernel
from pyexegesis.measure.perf.pmu import refusal
from pyexegesis.measure.runner import Runner, Window
from pyexegesis.measure.windows import Counts

NO_ENCODING = "no encoding is known; write it as a raw number such as r01c2, or install a libpfm4 that has it"
NEVER_SCHEDULED = (
    "the counters open but never run: other programs hold them all, or they belong to another kind of core"
)
MULTIPLEXED = "the counters were multiplexed with another program's, so the counts are only estimates"
# Another program's events take turns with ours at each tick, so one bad trial proves little.
_TRIALS = 3
_TRIAL_WORK = 2000  # multiplications in Python, which use every kind of unit a little


class Group:
    def __init__(self, kernel: Kernel, encodings: Mapping[str, Encoding]) -> None:
        self._kernel = kernel
        self._encodings = encodings
        self._descriptors: dict[str, int] = {}
        self._leader = -1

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

    def remove(self, event: str) -> None:
        self._kernel.close(self._descriptors.pop(event))

    def close(self) -> None:
        for event in reversed(self.events):
            self.remove(event)

    def __enter__(self) -> None:
        self._kernel.switch(self._leader, on=True)

    def __exit__(self, *_: object) -> None:
        self._kernel.switch(self._leader, on=False)

    def read(self) -> tuple[int, ...]:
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
        with self:
            before = self.read()
            sum(number * 0.5 for number in range(_TRIAL_WORK))
            return self._from_reads([*before, *self.read()])

    def reads_directly(self) -> bool:
        """Whether rdpmc is allowed. The group must be switched on."""
        return all(map(self._kernel.placement, self._descriptors.values()))

    def count(self, runner: Runner, windows: Sequence[Window]) -> Counts:
        """The group must be switched on."""
        placements = list(map(self._kernel.placement, self._descriptors.values()))
        placed = [each for each in placements if each is not None]
        size = len(placements)
        if len(placed) == size:
            words = runner.run(windows, Probe("rdpmc", size, tuple([each.counter for each in placed])))
            # If the kernel touched a counter meanwhile, only it knows the true count: ask it instead.
            if placements == list(map(self._kernel.placement, self._descriptors.values())):
                return {
                    event: [change % (1 << each.bits) for change in changes]
                    for event, each, changes in zip(self.events, placed, _changes(words, size), strict=True)
                }
        probe = Probe("read", HEADER_WORDS + size, descriptor=self._leader)
        return self._from_reads(runner.run(windows, probe))

    def _from_reads(self, words: Sequence[int]) -> Counts:
        _, enabled, running, *counts = _changes(words, HEADER_WORDS + len(self._descriptors))
        if running != enabled:
            raise RejectedRun(MULTIPLEXED if any(running) else NEVER_SCHEDULED)
        return dict(zip(self._descriptors, counts, strict=True))


def _changes(words: Sequence[int], size: int) -> list[list[int]]:
    """For each of a reading's `size` words, how much it grew in each window."""
    return [list(map(sub, words[size + at :: 2 * size], words[at :: 2 * size])) for at in range(size)]
