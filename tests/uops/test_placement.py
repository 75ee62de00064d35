"""Readings that a real Zen 3 gives, in which an instruction delays blockers whose ports it does not use."""

from uops.test_half_width_pipes import blocker

from pyexegesis.measure.uops.blocking import Confined
from pyexegesis.measure.uops.placement import Placement, UopLimits

BLOCKERS = (
    *[each._replace(is_scalar=True) for each in (blocker("p0", "p01"), blocker("p1", "p01"), blocker("p01"))],
    blocker("p0123")._replace(is_scalar=True),
    blocker("p45"),
    blocker("p67"),
    blocker("p89A")._replace(accesses_memory=True),
)


def usage(limits, **read):
    readings = {each.opcode: Confined(read.get(each.opcode, 0), True) for each in BLOCKERS}
    return Placement(BLOCKERS, readings, limits).usage()


def test_a_multiplication_from_memory_that_takes_turns_with_loads_has_one_load():
    limits = UopLimits(1, 1, 1, False, True, 1, 1, False, frozenset(["load"]))
    found = usage(limits, p0=1, p01=1, p0123=1, p89A=3)
    assert (found.uops, found.unclear) == ({"p0": 1, "p89A": 1}, ("p89A",))


def test_a_comparison_into_the_flags_does_not_fill_every_scalar_port():
    assert usage(UopLimits(2, 0, 1, False, False, 2, 1, False), p67=1, p0123=4).uops == {"p0123": 1, "p67": 1}


def test_a_conversion_to_a_general_register_keeps_its_vector_uop():
    found = usage(UopLimits(2, 0, 1.5, False, False, 2, 1, False), p1=1, p01=2, p0123=2, p67=1)
    assert (found.uops, found.delayed) == ({"p1": 1, "p67": 1}, ("p01", "p0123"))


def test_a_uop_may_hold_one_of_two_pipes_for_two_cycles():
    assert usage(UopLimits(1, 0, 1, True, False, 1, 1, False), p45=2).uops == {"p45": 2}
