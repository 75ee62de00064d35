"""The real meters on simulated machines: their counters' limits, their events and their noise."""

from statistics import median

import pytest

from pyexegesis.counters.events import RAW, Encoding
from pyexegesis.measure.perf.group import NEVER_SCHEDULED
from pyexegesis.measure.tasks import OpcodeTask
from rehearsal import MACHINES, QUIET, SimulatedMachine
from rehearsal.noise import CROWDED


def snippet_of(session, opcode):
    """One copy of it."""
    generator = session.generator
    [instruction] = OpcodeTask(opcode, "inverse_throughput").run(session).instructions
    return generator.repeat(generator.isa.parse_instruction(instruction))


@pytest.mark.parametrize(("machine", "fitting"), [("skylake-sp", 4), ("zen3", 6), ("neoverse-v2", 6)])
def test_a_group_with_more_events_than_counters_is_refused(machine, fitting):
    kernel = SimulatedMachine(MACHINES[machine], QUIET).kernel(0)
    leader = kernel.open(event := Encoding(RAW, 0xC4))
    for _ in range(fitting - 1):
        kernel.open(event, leader)
    with pytest.raises(OSError, match="Invalid argument"):
        kernel.open(event, leader)


def test_groups_that_do_not_fit_together_take_turns():
    kernel = SimulatedMachine(MACHINES["skylake-sp"], QUIET).kernel(0)
    leaders = [kernel.open(Encoding(RAW, 0xC4)) for _ in range(2)]
    for leader in leaders:
        for _ in range(2):
            kernel.open(Encoding(RAW, 0xC4), leader)
        kernel.switch(leader, on=True)
    for _ in range(4):
        kernel.count({"cycles": 999})
        kernel.tick(has_rival=False)
    assert [kernel.reading(leader)[1:3] for leader in leaders] == [(4000, 2000)] * 2


@pytest.mark.parametrize(
    ("machine", "counts"),
    [
        ("skylake-sp", {"r010e": 2, "r01b1": 4, "r10a1": 1, "r81d0": 1}),
        ("golden-cove", {"r01ae": 2, "r04b2": 1, "r10b2": 1, "r80b2": 1}),
        ("zen3", {"rc1": 1, "r88ab": 1, "r0129": 0, "r0229": 0, "r0429": 1}),
    ],
)
def test_an_addition_to_memory_counts_as_the_vendor_defines(machine, counts):
    session = SimulatedMachine(MACHINES[machine], QUIET).session("counters")
    counted = session.count_events(snippet_of(session, "ADD64mr"), list(counts))
    assert counted == pytest.approx(counts, abs=0.01)


@pytest.mark.parametrize("source", ["counters", "clock"])
def test_on_a_crowded_host_the_meter_sets_disturbed_samples_aside(source):
    session = SimulatedMachine(MACHINES["golden-cove"], CROWDED).session(source)
    snippet = snippet_of(session, "CMP64rr")
    runs = [session.sampler.meter.sample(snippet, 480, 3) for _ in range(200)]
    assert max(cycles for run in runs for cycles in run.shared) > 0.3
    assert (NEVER_SCHEDULED if source == "counters" else "the core's clock rate kept changing") in {
        run.rejected for run in runs
    }
    assert median(cycles for run in runs for cycles in run.cycles) == pytest.approx(0.2, rel=0.02)
