"""Uops by timing, on simulated Neoverse cores, whose NOPs fuse."""

import pytest
from uops.simulated_core import Cost, Design, Machine

ZEROES_IN_THE_RENAMER = (("MOVZXi", Cost(1, (), 0)),)
CORES = [
    Design("neoverse-n1", width=4, buffer=128, nops_fuse=True),
    Design("neoverse-v2", width=8, buffer=320, costs=ZEROES_IN_THE_RENAMER, nops_fuse=True),
]


@pytest.mark.parametrize("design", CORES, ids=lambda design: design.cpu)
def test_counts_are_those_of_the_core(design):
    machine = Machine(design)
    records = [machine.measure(name) for name in ("ADDXrs", "FMLAv4f32", "FCVTZSv4f32", "LDPXpost")]
    assert [(record.value, record.bound) for record in records] == [(n, "exact") for n in (1, 1, 2, 3)]
