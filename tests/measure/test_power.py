"""A scripted core whose power manager grants the full pace only to code that keeps asking for it."""

import math

import pytest
from measure.test_clock import CYCLES, Core

from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Generator
from pyexegesis.measure import power, sampling
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.clock import ClockMeter
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.sampling import Sampler
from pyexegesis.model.processor import resolve

MILLISECOND = 3e6  # cycles
FULL_PACE = {**CYCLES, "NOOP": 0.2, "VFMADD231PSYm": 0.5, "CMP32mi": 1 / 3}
HELD_BACK = {**FULL_PACE, "VFMADD231PSYm": 0.9, "CMP32mi": 0.5}


class Rationed(Core):
    def __init__(self, grants_after=2 * MILLISECOND):
        super().__init__()
        self.grants_after, self.asked, self.cycles = grants_after, 0, 0

    def load(self, snippet, repeats, keep=False):
        return super().load(snippet, repeats)._replace(instructions=len(snippet.lines) * repeats)

    def run(self, windows, probe):
        readings = []
        for entry, trips in windows:
            pace = FULL_PACE if self.asked >= self.grants_after else HELD_BACK
            cycles = 60 + trips * self.cycles_of(self.loops[entry], pace)
            self.asked += cycles * ("VFMADD231PSYm" in self.loops[entry])
            readings += [round(self.cycles), round(self.cycles + cycles)]
            self.cycles += cycles
        return readings

    def idle(self):
        self.asked, self.cycles = 0, self.cycles + 100 * MILLISECOND


@pytest.fixture(scope="module")
def generator():
    return Generator(resolve("znver3"))


@pytest.fixture
def on(generator, monkeypatch):
    def sampler_on(core):
        monkeypatch.setattr(power, "monotonic", lambda: core.cycles / MILLISECOND / 1000)
        monkeypatch.setattr(sampling.time, "monotonic", power.monotonic)
        return Sampler(ClockMeter(core, generator), Hardware().power_watch(core, generator))

    return sampler_on


def throughput(sampler, generator, name):
    opcode = generator.isa.opcode(name)
    built = generator.build(generator.copies(generator.usages(opcode)[0], Cut.NEEDED), opcode)
    return best_cycles(sampler, built.snippet, built.plan.copies).per(built.plan.copies)


@pytest.mark.parametrize("name", ["VFMADD231PSYm", "CMP32mi"])
def test_a_throughput_is_that_of_a_core_at_its_full_pace(on, generator, name):
    sampler = on(core := Rationed())
    assert throughput(sampler, generator, name).value == pytest.approx(FULL_PACE[name], rel=0.01)
    core.idle()
    assert throughput(sampler, generator, name).value == pytest.approx(FULL_PACE[name], rel=0.01)


def test_a_new_process_asks_even_if_its_first_look_is_quick(on, generator):
    sampler = on(core := Rationed(grants_after=0))
    sampler.power.claim()
    first = core.asked
    sampler.power.claim()
    assert first > 1.8 * MILLISECOND > 100 * (core.asked - first)


def test_the_scripted_core_misleads_a_sampler_that_does_not_ask(generator):
    sampler = Sampler(ClockMeter(Rationed(), generator))
    assert throughput(sampler, generator, "CMP32mi").value == pytest.approx(0.5, rel=0.01)


def test_a_pace_that_is_refused_becomes_the_uncertainty(on, generator):
    sampler = on(core := Rationed())
    assert throughput(sampler, generator, "VFMADD231PSYm").uncertainty < 0.01
    core.grants_after = math.inf
    core.idle()
    estimate = throughput(sampler, generator, "VFMADD231PSYm")
    assert (estimate.value, estimate.uncertainty) == pytest.approx((0.9, 0.4), rel=0.02)


def test_a_core_that_never_reaches_the_pace_is_seldom_asked_again(on, generator):
    sampler = on(core := Rationed(math.inf))
    while core.cycles < 2000 * MILLISECOND:
        core.cycles += MILLISECOND
        sampler.power.claim()
    assert core.asked < 0.03 * core.cycles
    assert not sampler.power.is_short


def test_a_chain_asks_for_nothing(on, generator):
    sampler = on(core := Rationed())
    chain = generator.repeat(generator.target.check_chain)
    assert sampler.cycles(chain, latency_bound=True).value == pytest.approx(3, rel=0.01)
    assert core.asked == 0


@pytest.mark.parametrize(
    ("cpu", "is_watched"),
    [
        ("znver1", False),
        ("znver2", True),
        ("znver5", True),
        ("sapphirerapids", False),
        ("neoverse-v2", False),
    ],
)
def test_the_watch_runs_only_where_its_pace_is_known_and_it_leaves_the_clock_alone(cpu, is_watched):
    assert bool(Generator(resolve(cpu)).target.most_power) == is_watched
