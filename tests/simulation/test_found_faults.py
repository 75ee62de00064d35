"""Faults that the simulated machines showed. Each opcode stands for a kind."""

import pytest

from rehearsal import MACHINES, QUIET, SimulatedMachine
from rehearsal.score import rehearse


@pytest.mark.parametrize(
    ("machine", "mode", "opcode"),
    [
        pytest.param("golden-cove", "inverse_throughput", "VPMULLQZ128rm", id="false-dependency"),
        pytest.param("zen3", "inverse_throughput", "ADC16i16", id="helpers-take-most-slots"),
        pytest.param("golden-cove", "inverse_throughput", "RCL32ri", id="one-helper-costs-as-much-as-two"),
        pytest.param("skylake-sp", "inverse_throughput", "PMULLDrr", id="barely-enough-chains"),
        pytest.param("zen3", "inverse_throughput", "VCVTDQ2PDYrm", id="groups-share-a-unit"),
        pytest.param("skylake-sp", "latency", "SAR16rCL", id="other-uops-hold-the-chains-ports"),
    ],
)
def test_the_value_is_the_truth_and_no_finding(machine, mode, opcode):
    score = rehearse(SimulatedMachine(MACHINES[machine], QUIET), "clock", [opcode], [mode])
    assert score.tallies[mode].right
    assert (score.tallies[mode].misses, score.findings) == ([], [])
