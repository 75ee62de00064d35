"""The clock meter against the timers of Arm machines, on a simulated 3 GHz core."""

import random

import pytest

from pyexegesis.arch.aarch64.assembly import op
from pyexegesis.code.generate.generator import Generator
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.clock import ClockMeter
from pyexegesis.measure.runner import Loop, Progress
from pyexegesis.measure.sampling import Sampler
from pyexegesis.model.processor import resolve
from rehearsal.runner import StandInRunner

CORE_MEGAHERTZ = 3000
CYCLES = {"NOP": 1 / 12, "ADDXrs": 1, "MADDWrrr": 2, "RBITXr": 1 / 6, "FNEGDr": 2, "FSQRTDr": 16}
# Megahertz, and the ticks in a step. Some gigahertz timers are slower ones that count in strides.
TIMERS = [(24, 1), (25, 1), (50, 1), (121.875, 1), (1000, 1), (1050, 1), (1000, 20), (1000, 32), (1000, 40)]


class Core(StandInRunner):
    def __init__(self, megahertz, step):
        self.steps_per_cycle, self.step = megahertz / step / CORE_MEGAHERTZ, step
        self.loops, self.cycles, self.chance = [], 0, random.Random(0)

    def load(self, snippet, repeats, keep=False):
        self.loops.append(CYCLES[snippet.lines[0].instruction.opcode.name] * repeats)
        return Loop(len(self.loops) - 1, 0, 0, repeats, snippet)

    progress = Progress

    def run(self, windows, probe):
        readings = []
        for entry, iterations in windows:
            for cycles in (self.chance.randrange(60, 200), 70 + self.loops[entry] * iterations):
                self.cycles += cycles
                readings.append(int(self.cycles * self.steps_per_cycle) * self.step)
        return readings


@pytest.fixture(scope="module")
def generator():
    return Generator(resolve("neoverse-v2"))


@pytest.mark.parametrize(("megahertz", "step"), TIMERS)
@pytest.mark.parametrize("name", ["RBITXr", "FNEGDr", "FSQRTDr"])
def test_values_are_within_one_percent_and_within_their_uncertainty(generator, megahertz, step, name):
    sampler = Sampler(ClockMeter(Core(megahertz, step), generator))
    register = name[-2] + "0"
    for _ in range(20):
        estimate = best_cycles(sampler, generator.repeat(op(name, register, register)))
        assert not estimate.unstable
        assert abs(estimate.value - CYCLES[name]) <= min(0.01 * CYCLES[name], 3 * estimate.uncertainty)


@pytest.mark.parametrize(("megahertz", "step"), TIMERS)
def test_windows_are_as_long_as_the_timer_needs_and_no_longer(generator, megahertz, step):
    core = Core(megahertz, step)
    meter = ClockMeter(core, generator)
    samples = meter.sample(generator.repeat(op("FSQRTDr", "D0", "D0")), 60, 3)
    needed = max(10_000, 250 / core.steps_per_cycle)
    before = core.cycles
    meter.sample(generator.repeat(op("FSQRTDr", "D0", "D0")), 60, 3)
    # Three long windows, and one of the unit's, which also serves the next run.
    assert 3.5 * needed < core.cycles - before < 8 * needed
    assert samples.cycles and not samples.shared
