"""The short form of scripts/bench_rehearsal.py: `validate` against a model that equals the truth."""

from dataclasses import replace

import pytest

from rehearsal import MACHINES, SimulatedMachine
from rehearsal.score import rehearse

# The groups of the conversion share a unit on Zen 3, which a right model must not be blamed for.
X86 = ("IMUL64rm", "ADD32mr", "POPCNT64rr", "VMULPSYrr", "VCVTDQ2PDYrm", "VDIVPSrr")
ARM = ("MADDXrrr", "LDRXpost", "FMLAv4f32", "FDIVDrr", "SHLv4i32_shift")


@pytest.mark.parametrize(
    ("machine", "source", "opcodes"),
    [
        ("skylake-sp", "clock", X86[2:4]),
        # Alone, the last leaves one of its ports idle, which is in its set all the same.
        ("golden-cove", "counters", (*X86[:4], "VCVTPS2PHrr")),
        ("zen3", "counters", X86[2:]),
        ("neoverse-v2", "clock", ARM),
    ],
)
def test_every_value_is_the_truth_and_none_is_a_finding(machine, source, opcodes):
    score = rehearse(SimulatedMachine(MACHINES[machine]), source, opcodes)
    assert score.findings == []
    for name in ("latency", "inverse_throughput", "uops", "visible sets"):
        assert (name, score.tallies[name].misses) == (name, [])
        assert score.tallies[name].right >= len(opcodes)


def test_a_core_that_is_not_as_believed_gives_misses_and_findings():
    core = MACHINES["neoverse-v2"]
    machine = SimulatedMachine(replace(core, load_latency=core.load_latency + 1))
    score = rehearse(machine, "counters", ["LDRXui"], ["latency"], believed=core)
    assert [miss.partition(":")[0] for miss in score.tallies["latency"].misses] == ["LDRXui op1.base->op0"]
    assert score.findings[0].startswith("LDRXui latency op1.base->op0: ")
