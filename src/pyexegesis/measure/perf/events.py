"""Any perf event, counted for an iteration of a snippet in runs of its own, beside either meter."""

from contextlib import suppress
from functools import partial
from math import ceil
from statistics import median

from pyexegesis.code.snippet import Snippet
from pyexegesis.counters.names import NamedEvents
from pyexegesis.errors import MeasurementError
from pyexegesis.measure.meter import RejectedRun
from pyexegesis.measure.perf.group import Group, Switch, fill
from pyexegesis.measure.perf.kernel import Kernel
from pyexegesis.measure.perf.loop_costs import LoopCosts
from pyexegesis.measure.perf.pmu import refusal
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.windows import differences, sample_windows, window_trips

# A system call at each edge of a window scatters its count by some hundreds of cycles.
_WINDOW_CYCLES = 100_000
_SAMPLES = 5  # their median survives two interrupts
_MOST_RUNS = 50  # enough to outlast another program's turn on the counters


class EventCounter:
    def __init__(self, switch: Switch, runner: Runner, events: NamedEvents) -> None:
        self._runner, self._times = runner, events.times
        self.names = {*events.encodings}
        self._loop_costs = LoopCosts(runner)
        self._groups: list[Group] = []
        self.refused: dict[str, str] = {}  # the events that this host cannot count, and why
        for event in events.encodings:
            try:
                fill(self._groups, event, partial(Group, switch, events.encodings))
            except RejectedRun as error:
                self.refused[event] = str(error)

    def count(self, snippet: Snippet, repeats: int, cycles: float, iterations: int = 1) -> dict[str, float]:
        """Each event that is not `refused`, for an iteration that takes about `cycles`, or raise Failed.

        A sample has at least so many `iterations`.
        """
        trips = window_trips(ceil(max(_WINDOW_CYCLES / max(cycles * repeats, 1), iterations / repeats)))
        counts: dict[str, float] = {}
        for group in self._groups:
            run = partial(self._count, group, snippet, repeats, *trips)
            for _ in range(_MOST_RUNS - 1):
                with suppress(RejectedRun):
                    counts |= run()
                    break
            else:
                counts |= run()
        return counts

    def close(self) -> None:
        for group in self._groups:
            group.close()

    def _count(self, group: Group, snippet: Snippet, repeats: int, short: int, long: int) -> dict[str, float]:
        costs = self._loop_costs.of(snippet, group)
        windows = sample_windows(self._runner.load(snippet, repeats), short, long, _SAMPLES)
        counts = {}
        for event, values in differences(group.count(self._runner, windows), _SAMPLES).items():
            own = 0 if event in self._times else costs[event]
            counts[event] = max(median(values) / (long - short) - own, 0.0) / repeats
        return counts


def refuse_unopenable(kernel: Kernel, events: NamedEvents) -> None:
    for name, encoding in events.encodings.items():
        try:
            kernel.close(kernel.open(encoding))
        except OSError as error:
            # The usual remedy is the clock, which counts no events.
            cause = refusal(error, kernel.pmu).replace(
                "--source clock, ", "a software event such as task-clock, "
            )
            raise MeasurementError(f"cannot count {name}: {cause}") from error
