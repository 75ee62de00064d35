"""A task in a module that a new interpreter can import."""

import os
import signal
from operator import sub
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import Probe
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.runner import window
from pyexegesis.measure.session import Settings


class RunsCode(NamedTuple):
    """Runs a loop of NOPs, and notes its process's tunables. Or else it dies."""

    dies: bool = False
    opcode: None = None
    subject: str = "nops"
    mode: str = "latency"

    def describe(self, session):
        return session.blank(None, self.mode)

    def run(self, session):
        if self.dies:
            os.kill(os.getpid(), signal.SIGKILL)
        loop = session.runner.load(session.generator.repeat(session.generator.target.nop), 1)
        session.runner.run([(loop.entry, 1)], Probe())
        return self.describe(session)._replace(status="ok", notes=(os.environ.get("GLIBC_TUNABLES"),))


class TimesWindows(RunsCode):
    """Its samples are the ticks of some windows and the last reading: from the driver, and then by hand."""

    def run(self, session):
        runner = session.runner
        loop = runner.load(session.generator.repeat(session.generator.target.check_chain), 10)
        ticks = runner.time(b"".join([window(loop.entry, trips) for trips in (1, 100_000, 5)]))
        words = memoryview(runner.read(layout.READINGS.start, 6 * 8)).cast("Q")
        by_hand = *map(sub, words[1::2], words[::2]), words[-1]
        return self.describe(session)._replace(samples=((*ticks, runner.now), by_hand))


def check_ticks():
    with Executor(Settings("clock"), warn=lambda _: None) as executor:
        [seen] = executor.run([TimesWindows()])
    noted, by_hand = seen.samples
    assert noted == by_hand and noted[1] > 0
