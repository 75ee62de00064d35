"""Faults that the simulated machines showed. Each opcode stands for a kind."""

import pytest

from pyexegesis.measure.tasks import OpcodeTask
from rehearsal import MACHINES, QUIET, SimulatedMachine
from rehearsal.score import rehearse, score_records

THROUGHPUT = "inverse_throughput"


@pytest.mark.parametrize(
    ("machine", "mode", "opcode"),
    [
        pytest.param("golden-cove", THROUGHPUT, "VPMULLQZ128rm", id="false-dependency"),
        pytest.param("zen3", THROUGHPUT, "ADC16i16", id="helpers-take-most-slots"),
        pytest.param("zen3", THROUGHPUT, "ADC64ri8", id="long-chains-pack-badly"),
        pytest.param("golden-cove", THROUGHPUT, "RCL32ri", id="one-helper-costs-as-much-as-two"),
        pytest.param("skylake-sp", THROUGHPUT, "PMULLDrr", id="barely-enough-chains"),
        pytest.param("skylake-sp", "latency", "SAR16rCL", id="other-uops-hold-the-chains-ports"),
    ],
)
def test_the_value_is_the_truth(machine, mode, opcode):
    seen = SimulatedMachine(MACHINES[machine], QUIET).session("clock").run(OpcodeTask(opcode, mode))
    tally = score_records(MACHINES[machine], [seen]).tallies[mode]
    assert tally.right and tally.misses == []


@pytest.mark.parametrize(
    ("machine", "mode", "opcode"),
    [
        pytest.param("skylake-sp", THROUGHPUT, "MOV8rr_NOREX", id="three-chains-that-meet-on-ports"),
        pytest.param("neoverse-v2", "latency", "LD1Fourv4s_POST", id="contention-adds-most-of-a-cycle"),
        pytest.param("golden-cove", "uops", "JCC_4", id="a-branch-fuses-with-a-blocker"),
    ],
)
def test_a_true_model_has_no_finding(machine, mode, opcode):
    score = rehearse(SimulatedMachine(MACHINES[machine], QUIET), "clock", [opcode], [mode])
    assert score.findings == [] and any(tally.total for tally in score.tallies.values())
