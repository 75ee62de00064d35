"""A host that runs no code, and whose meter is a simulation."""

import uuid

from pyexegesis.arch.detection import Host
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.perf.kernel import Kernel
from pyexegesis.measure.runner import Loop
from pyexegesis.model.processor import resolve


class IdleRunner:
    unconfined_because = None

    def load(self, snippet, repeats):
        return Loop(0, 0, 0, 0, snippet)

    def run(self, windows, probe):
        return []

    def read(self, address, size):
        return bytes(size)

    def clear(self):
        pass

    def touch(self, address, size):
        pass


class SimulatedHardware(Hardware):
    """`make_meter` takes a generator. With no `cpu`, the host is what detection finds.

    Each has a brand of its own, so that none is given another's survey.
    """

    def __init__(self, make_meter, cpu=None):
        self.make_meter, self.cpu, self.brand = make_meter, cpu, uuid.uuid4().hex

    def describe(self, core):
        if self.cpu is None:
            return super().describe(core)._replace(brand=self.brand)
        cpu = resolve(self.cpu)
        return Host(cpu.arch, cpu.name, "Simulated-0-0", self.brand, None, cpu.features, frozenset())

    def disabled_speculation(self):
        return []

    def runner(self, harness):
        return IdleRunner()

    def power_watch(self, runner, generator):
        return None

    def kernel(self, core):
        return Kernel(None)

    def meter(self, runner, generator, core, source, tables):
        return self.make_meter(generator)
