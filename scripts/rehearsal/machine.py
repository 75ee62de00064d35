"""A simulated machine behind the `Hardware` seam. The meters on it are the real ones."""

import uuid

from pyexegesis.arch.detection import Host
from pyexegesis.arch.target import Harness
from pyexegesis.counters.events import RAW
from pyexegesis.isa import Instruction
from pyexegesis.measure.hardware import Hardware, SourceChoice
from pyexegesis.measure.perf.pmu import Pmu
from pyexegesis.measure.session import Session, Settings
from pyexegesis.model.processor import resolve
from rehearsal.core import Core
from rehearsal.kernel import SimulatedKernel
from rehearsal.noise import TYPICAL, Noise
from rehearsal.pipeline import simulator
from rehearsal.runner import SimulatedRunner
from rehearsal.truth import Truth


class SimulatedMachine(Hardware):
    """Each has a brand of its own, so that none is given another's survey."""

    def __init__(self, core: Core, noise: Noise = TYPICAL, seed: int = 0) -> None:
        super().__init__()
        simulator()  # once, and not in each worker
        self.core, self.noise, self.seed = core, noise, seed
        self.brand = uuid.uuid4().hex
        self._kernel = self._new_kernel()

    def describe(self, core: int) -> Host:
        cpu = resolve(self.core.cpu)
        return Host(cpu.arch, cpu.name, "Simulated-0-0", self.brand, None, cpu.features, frozenset())

    def has_sibling(self, core: int) -> bool:
        return self.core.threads > 1

    def disabled_speculation(self) -> list:
        return []

    def runner(self, harness: Harness) -> SimulatedRunner:
        """A runner stands for a new process, which has no events open."""
        self._kernel = self._new_kernel()
        return SimulatedRunner(self.core, harness, self._kernel, self.noise, self.seed)

    def power_watch(self, *_: object) -> None:
        return None

    def kernel(self, core: int) -> SimulatedKernel:
        return self._kernel

    def session(self, source: SourceChoice = "auto", seed: int = 0) -> Session:
        """One that measures in this process."""
        return Session(resolve(self.core.cpu), Settings(source, seed=seed, hardware=self), 0)

    def truth(self, instruction: Instruction) -> Truth:
        return Truth(self.core, instruction)

    def _new_kernel(self) -> SimulatedKernel:
        return SimulatedKernel(self.core, Pmu("cpu", RAW), self.noise.watchdog)
