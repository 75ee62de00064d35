"""A core like Zen 4: 512-bit uops hold a 256-bit pipe twice, and its scheduler picks pipes early."""

from functools import cache

import pytest
from uops.simulated_core import Cost, Design, Machine

from pyexegesis.core.ports import parse_map
from pyexegesis.measure.uops.blocking import Blocker, Confined
from pyexegesis.measure.uops.placement import Placement, UopLimits

PIPES = {
    "0123": "VPADDD{}rr VPAND{}rr",
    "01": "VPADDSW{}rr VMULPS{}rr VPMULLW{}rr VFMADD231PS{}r",
    "23": "VADDPS{}rr VMAXPS{}rr VPSLLD{}ri VCVTDQ2PS{}rr",
    "12": "VPACKSSWB{}rr VPALIGNR{}rri",
    "123": "VPSHUFD{}ri VUNPCKLPS{}rr",
}


def units(kind, digits):
    return frozenset(f"Zn4{kind}{digit}" for digit in digits)


COSTS = [
    (name.format(suffix).replace("VPANDZ", "VPANDDZ"), Cost(1, (units("FP", pipes),) * halves))
    for pipes, names in PIPES.items()
    for name in names.split()
    for suffix, halves in (("", 1), ("Z", 2))
]
COSTS += [
    ("VMOV64toPQIrr", Cost(1, (units("ALU", "0"), units("FP", "3")))),
    ("CMOV64rr", Cost(1, (units("ALU", "03"),))),
]


@cache
def machine():
    return Machine(Design("znver4", 6, 320, tuple(COSTS)))


def ports_by_opcode(opcode):
    sets = parse_map(machine().measure(opcode).details["port_map"])
    return {member: each.ports for each in sets for member in each.members}


def test_a_move_that_takes_a_port_in_each_file_does_not_join_the_two():
    ports = ports_by_opcode("VADDPSrr")
    assert [len(ports[each]) for each in ("ANDN64rr", "VPADDDrr")] == [4, 4]
    assert ports["ANDN64rr"].isdisjoint(ports["VPADDDrr"])


@pytest.mark.parametrize("name", ["VPADDD{}rr", "VFMADD231PS{}r", "VADDPS{}rr", "VPACKSSWB{}rr"])
def test_a_wide_uop_holds_the_narrow_ones_pipes_twice(name):
    [(pipes, uops)] = machine().measure(name.format("")).port_usage.items()
    assert uops == 1
    assert machine().measure(name.format("Z")).port_usage == {pipes: 2}


def blocker(name, *inside, holds_others=False):
    return Blocker(name, len(name) - 1, 6, False, True, inside=inside, holds_others=holds_others, name=name)


BLOCKERS = (
    blocker("p01", "p0123"),
    blocker("p23", "p123", "p0123"),
    blocker("p123", "p0123", holds_others=True),
    blocker("p0123"),
)


@pytest.mark.parametrize(
    ("cycles", "is_wide", "read", "expected"),
    [
        pytest.param(0.5, False, (0, 0, 1, 1), {"p0123": 1}, id="an addition whose load sets the pace"),
        pytest.param(0.33, False, (0, 0, 1, 1), {"p123": 1}, id="a shuffle"),
        pytest.param(0.5, False, (0, 1, 1, 1), {"p23": 1}, id="a float addition"),
        pytest.param(0.5, True, (0, 0, 1, 2), {"p0123": 2}, id="a wide addition"),
        pytest.param(0.6, True, (1, 0, 1, 2), {"p0123": 2}, id="a wide merge"),
        pytest.param(0.67, True, (0, 1, 2, 2), {"p123": 2}, id="a wide shuffle"),
        pytest.param(1, True, (2, 0, 0, 2), {"p01": 2}, id="a wide multiplication"),
    ],
)
def test_a_uop_that_was_dealt_to_a_full_pipe_is_not_confined_there(cycles, is_wide, read, expected):
    """The readings are written after a real Zen 4's."""
    readings = {each.opcode: Confined(uops, True) for each, uops in zip(BLOCKERS, read, strict=True)}
    limits = UopLimits(1, 0, cycles, True, False, 1, 1, runs_in_halves=is_wide)
    assert Placement(BLOCKERS, readings, limits).usage().uops == expected


@pytest.mark.parametrize(
    ("kind", "is_scalar", "among_vector_loads"), [("load", False, 2), ("load", True, 1), ("store", False, 1)]
)
def test_an_access_is_not_confined_by_what_only_delays_vector_loads(kind, is_scalar, among_vector_loads):
    """A set confines no more than the one round it, and other accesses have ports of their own."""
    blockers = [each._replace(accesses_memory=True) for each in (blocker("p01", "p012"), blocker("p012"))]
    readings = {"p01": Confined(among_vector_loads, True), "p012": Confined(1, True)}
    limits = UopLimits(1, 1, 1, False, is_scalar, 0, 1, False, frozenset([kind]))
    assert Placement(blockers, readings, limits).usage().uops == {"p012": 1}
