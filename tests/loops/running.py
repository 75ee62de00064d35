"""Loops run for real, with a meter that times nothing."""

from pyexegesis.arch.target import Probe
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.core.scope import Scope
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.meter import Samples
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import make_tasks
from pyexegesis.measure.workers import run_tasks


class RunningMeter:
    """It runs what it is given, so that a pass that goes wrong still traps."""

    source, events, claims = "clock", (), {}

    def __init__(self, runner):
        self._runner = runner

    def sample(self, snippet, repeats, count, events=(), expected=0):
        self._runner.run([(self._runner.load(snippet, repeats).entry, 3)], Probe())
        return Samples([100.0] * count)


class Untimed(Hardware):
    def meter(self, runner, generator, core, source, tables):
        return RunningMeter(runner)


def observe(data=None, working_set=None, **what):
    """One reading of each piece, by its name."""
    with Executor(Settings(hardware=Untimed()), warn=lambda _: None) as executor:
        inputs = Inputs.of(data, working_set)
        tasks, _ = make_tasks(executor.processor, Scope.of(**what), lambda _: None, inputs)
        with executor.workers() as workers:
            return {seen.name: seen for seen in run_tasks(tasks, workers)}
