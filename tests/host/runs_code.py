"""A task in a module that a new interpreter can import."""

import os
import signal
from typing import NamedTuple

from pyexegesis.arch.target import Probe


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
