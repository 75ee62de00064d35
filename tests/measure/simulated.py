"""Records from a measuring process whose meter is a simulated core."""

from collections import Counter

from simulated_hardware import SimulatedHardware
from uops.simulated_core import Cost, Design, SimulatedCore

from pyexegesis.analysis.judge import judge
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.meter import Failed, Samples
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask

PORT_0, PORT_1 = frozenset({"SKLPort0"}), frozenset({"SKLPort1"})
ALUS = frozenset({"SKLPort0", "SKLPort1", "SKLPort5", "SKLPort6"})
ELIMINATED = Cost(1, (), 0)


class Loop:
    """What a quirk may ask about the loop that is being timed."""

    def __init__(self, snippet, repeats, earlier):
        self.snippet = snippet
        self.names = Counter(line.instruction.opcode.name for line in (*snippet.lines, *snippet.last))
        self.length = repeats * len(snippet.lines)
        self.earlier = earlier  # runs of the same snippet


class QuirkyCore(SimulatedCore):
    """`quirk` turns a loop and its ideal cycles into the cycles that it shows, or into a meter's answer."""

    def __init__(self, design, quirk):
        super().__init__(design)
        self._quirk, self._runs = quirk, Counter()

    def sample(self, snippet, repeats, count, events=(), expected=0):
        ideal = super().sample(snippet, repeats, count).cycles[0]
        shown = self._quirk(Loop(snippet, repeats, self._runs[tuple(snippet.lines)]), ideal)
        self._runs[tuple(snippet.lines)] += 1
        if isinstance(shown, Failed):
            raise shown
        return shown if isinstance(shown, Samples) else Samples([shown] * count)


def records(tasks, quirk=lambda loop, cycles: cycles, cpu="skylake", **costs):
    design = Design(cpu, costs=tuple(costs.items()), noise=0)
    with Executor(
        Settings(hardware=SimulatedHardware(lambda _: QuirkyCore(design, quirk), cpu)),
        cpu=cpu,
        warn=lambda _: None,
    ) as executor:
        return [measurement_of(judge(seen, executor.processor)) for seen in executor.run(tasks)]


def latency(opcode, *quirk, paths=None, **design):
    return records([OpcodeTask(opcode, "latency", paths)], *quirk, **design)[0]


def throughput(opcode, *quirk, ceiling=0.0, **design):
    return records([OpcodeTask(opcode, "inverse_throughput", ceiling=ceiling)], *quirk, **design)[0]
