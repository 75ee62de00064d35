"""Readings as a noisy core gives them: a set is clear only at a number that would come again."""

import random
from itertools import count, cycle, islice

import pytest
from measure.simulated import QuirkyCore
from simulated_hardware import SimulatedHardware
from uops.simulated_core import Cost, Design, Machine

from pyexegesis.core.ports import ports_of
from pyexegesis.measure.sampling import SHARED_CORE
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.measure.uops.blocking import Blocker, Confined, Trial
from pyexegesis.measure.uops.counting import TimedCounter
from pyexegesis.measure.uops.occupancy import Occupancy, ReorderBuffer
from pyexegesis.measure.uops.survey import Surveyor
from pyexegesis.model.processor import resolve


def settled(readings, blockers=12, inside=0):
    return Trial(islice(readings, 16), blockers, most=30).settle(inside)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        pytest.param([1.29, 0.46, 1.82, 1.28, 1.05], Confined(1, True), id="the timer slips once"),
        pytest.param([3.1, 2.1], Confined(2, True), id="every other mix packs badly"),
        pytest.param(
            [1.5, 1.6, 1.4, 1.4, 1.4, 1.1, 1.4, 1.1], Confined(1, True), id="short mixes pack badly"
        ),
        pytest.param([1.9, 1.85, 1.8, 1.9, 1.0, 1.05], Confined(1, True), id="short mixes add a whole uop"),
        pytest.param([1.5, 1.45], Confined(1, False), id="no whole number"),
    ],
)
def test_neither_a_bad_mix_nor_a_slip_decides(readings, expected):
    assert settled(cycle(readings)) == expected


def test_long_mixes_scatter_and_still_give_one_number():
    draw = random.Random(0)
    found = [settled((draw.gauss(2.1, 0.25) for _ in count()), blockers=60) for _ in range(2000)]
    assert {each.uops for each in found if each.is_clear} == {2}
    assert sum(each.is_clear for each in found) > 0.95 * len(found)


def test_one_short_mix_shows_that_a_set_has_only_its_subsets_uops():
    assert settled(iter([1.05]), inside=1) == Confined(1, True)
    assert settled(iter([1.05])) == Confined(1, False)
    assert settled(iter([2.05]), inside=1) == Confined(2, False)


def test_a_count_that_stops_growing_with_the_copies_is_only_a_bound(monkeypatch):
    def occupancy(self, subject, cycles, share=1.0):
        copies = int(7 * share + 0.3)
        return Occupancy(min(3 * copies, 13) / copies, 1.5 / copies, copies)

    machine = Machine(Design(costs=(("NEG64r", Cost(1, (frozenset({"SKLPort0"}),) * 30)),)))
    monkeypatch.setattr(ReorderBuffer, "occupancy", occupancy)
    monkeypatch.setattr(TimedCounter, "_recalibrated", lambda _: False)
    record = machine.measure("NEG64r")
    assert record.bound == "upper" and record.value >= 3


def test_ports_that_a_neighbour_disturbed_leave_the_record_unstable(impatient):
    machine = Machine(Design(buffer=128))
    assert machine.measure("VADDPSrr").ports
    sample = machine.core.sample

    def shared_among_blockers(snippet, *arguments):
        machine.core.is_shared = any(line.text.startswith("vpaddsw") for line in snippet.lines)
        return sample(snippet, *arguments)

    machine.core.sample = shared_among_blockers
    record = machine.measure("VMULPSrr")
    assert (record.status, record.reason, record.ports) == ("unstable", SHARED_CORE, None)


def test_an_even_mix_that_is_dealt_badly_does_not_hide_a_port():
    def badly_dealt(loop, ideal):
        return ideal * 1.25 if loop.names["IMUL64rri8"] == loop.names["RORX64ri"] > 0 else ideal

    sets = {"IMUL64rri8": "abc", "RORX64ri": "cde"}
    design = Design("znver3", 8, costs=tuple((name, Cost(1, (frozenset(sets[name]),))) for name in sets))
    hardware = SimulatedHardware(lambda _: QuirkyCore(design, badly_dealt), design.cpu)
    hardware.brand = "one that shares no survey with other tests"
    session = Session(resolve(design.cpu), Settings(hardware=hardware), 0)
    multiplies, shifts = [session.run(OpcodeTask(name, "uops")).port_usage for name in sets]
    assert len(ports_of(*multiplies) | ports_of(*shifts)) == 5


@pytest.mark.parametrize(
    ("brief", "uops"),
    [([1.05, 0.95], 1), ([-0.3], 0), ([1.05, 1.4], 3), ([0.5], 3), ([2.0, 2.0], 3), ([-0.9], 3)],
)
def test_brief_readings_count_only_if_they_leave_no_doubt(brief, uops):
    assert Trial(iter([3.0] * 16), 12, 30, iter(brief)).settle() == Confined(uops, True)


@pytest.mark.parametrize(("brief", "uops"), [([2.0, 2.05], 2), ([2.0, 1.0], 1), ([2.0, 2.5], 1)])
def test_brief_readings_of_a_held_port_count_if_its_rate_bears_them_out(brief, uops):
    assert Trial(iter([1.0] * 16), 6, 2, iter(brief), is_held=True).settle() == Confined(uops, True)


def test_a_guess_that_padding_does_not_bear_out_is_not_the_count(monkeypatch):
    monkeypatch.setattr(ReorderBuffer, "guess", lambda *_: Occupancy(2, 0.1, 16))
    record = Machine(Design()).measure("ADD64rr")
    assert (record.value, record.bound) == (1, "exact")


def test_a_repeat_of_the_ports_alone_has_the_same_ports_and_no_count():
    machine = Machine(Design())
    first = machine.session.run(OpcodeTask("IMUL64rr", "uops"))
    again = machine.session.run(OpcodeTask("IMUL64rr", "uops", known_uops=1))
    assert (first.value, again.value, again.status) == (1, None, "ok")
    assert again.port_usage == first.port_usage and again.ports.confined == first.ports.confined


def test_arithmetic_that_delays_loads_does_not_take_their_set_out_of_a_larger_one():
    class Delayed(Surveyor):
        def _occupies(self, candidate, blocker):
            return candidate.accesses_memory or blocker is vector_load

    vector_load, load, add = (
        Blocker(name, size, 6, name != "add", False, (name,))
        for name, size in (("vector load", 2), ("load", 3), ("add", 2))
    )
    blockers = [vector_load, add, load]
    assert Delayed(None, None, None, {})._with_outer_sets(vector_load, blockers, blockers).inside == ("load",)
