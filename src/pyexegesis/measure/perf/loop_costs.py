"""What the loop round a snippet counts by itself."""

from collections.abc import Mapping

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.perf.group import Group
from pyexegesis.measure.runner import Runner
from pyexegesis.measure.windows import differences, sample_windows

# Over the thousand trips between these, the few events that an interrupt adds do not show.
_SHORT, _LONG, _SAMPLES = 200, 1200, 3


def loop_shape(snippet: Snippet) -> object:
    return snippet.counter is None, snippet.keeps_flags, len(snippet.rewound)


class LoopCosts:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._known: dict[object, dict[str, float]] = {}

    def of(self, snippet: Snippet, group: Group) -> Mapping[str, float]:
        """The counts of a trip with no body, which all loops of one shape share. It may load a loop."""
        key = (group, loop_shape(snippet))
        if key not in self._known:
            loop = self._runner.load(snippet._replace(lines=()), 1)
            counts = group.count(self._runner, sample_windows(loop, _SHORT, _LONG, _SAMPLES))
            self._known[key] = {
                event: max(min(values), 0) / (_LONG - _SHORT)
                for event, values in differences(counts, _SAMPLES).items()
            }
        return self._known[key]
