"""The rules of MCSchedModel on made-up classes, and the ideal spread of pressure."""

from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.model import arithmetic
from pyexegesis.model.pressure import declared_cycles, spread
from pyexegesis.model.types import (
    Itinerary,
    Machine,
    ReadAdvance,
    Resource,
    ResourceUse,
    SchedClass,
    Stage,
    WriteLatency,
)

RESOURCES = {
    each.name: each
    for each in (
        Resource("P0"),
        Resource("P1"),
        Resource("Load", 2, super_resource="Memory"),
        Resource("Memory", 3),
        Resource("P01", 2, ("P0", "P1")),
        Resource("Alu", 2, ("P0", "P1")),
        Resource("Any", 5, ("P0", "P1", "Memory")),
    )
}


def entry(writes=(), uses=(), advances=(), uops=1, **more):
    return SchedClass(
        "C",
        uops,
        tuple(WriteLatency(*each) for each in writes),
        tuple(ResourceUse(*each) for each in uses),
        tuple(ReadAdvance(*each) for each in advances),
        **more,
    )


@pytest.mark.parametrize(("cycles", "expected"), [([], 0), ([1, 4, 2], 4), ([5, -1, -3, 9], -1)])
def test_latency_is_the_longest_write_unless_one_is_unknown(cycles, expected):
    assert arithmetic.latency(entry([(each,) for each in cycles])) == expected


@pytest.mark.parametrize(
    ("uses", "expected"),
    [
        ([("P0", 1), ("P01", 5)], 2.5),
        ([("P0", 7, 4), ("P01", 1)], 3),
        ([("P0", 0), ("P1", 2, 2)], 0.75),
        ([], 0.75),
    ],
)
def test_throughput_is_the_busiest_resource_or_else_the_issue_width(uses, expected):
    assert arithmetic.reciprocal_throughput(entry(uses=uses, uops=3), RESOURCES, issue_width=4) == expected


def test_forwarding_delay_is_the_most_negative_advance_of_one_write():
    delayed = entry(advances=[(0, 0, -2), (1, 0, -6), (1, 7, -9), (2, 0, 4)])
    assert arithmetic.forwarding_delay(delayed) == 6
    assert arithmetic.forwarding_delay(delayed, 7) == 9
    assert arithmetic.forwarding_delay(entry(advances=[(0, 0, 4)])) == 0


def test_bypass_delay_follows_the_first_longest_write():
    advances = [(0, 0, 1), (1, 7, 3), (2, 8, 2)]
    assert arithmetic.bypass_delay(entry([(2, 8), (4, 7), (4, 8)], advances=advances)) == 3
    assert arithmetic.bypass_delay(entry([(-1, 7), (0, 8)], advances=advances)) == 1
    assert arithmetic.bypass_delay(entry([(4, 9)], advances=advances)) == 0


def test_itineraries():
    stages = (Stage(3, ("A", "B"), 1), Stage(0, ("C",)), Stage(4, ("A", "B", "C", "D")))
    assert arithmetic.itinerary_throughput(Itinerary(stages=stages)) == 1.5
    assert arithmetic.itinerary_throughput(Itinerary()) == 1
    assert arithmetic.itinerary_latency(Itinerary(stages=stages)) == 5
    assert arithmetic.default_throughput(Machine(issue_width=4, has_itineraries=True)) == 1
    timed = Itinerary(stages=stages, operand_cycles=(6, 1, 3), bypasses=(1, 0, 1))
    assert arithmetic.itinerary_latency(timed) == 6
    as_class = arithmetic.itinerary_as_class(timed, defs=1)
    cycles, write_id = as_class.writes[0]
    assert [cycles - arithmetic.read_advance(as_class, use, write_id) for use in (0, 1)] == [6, 3]


def test_declared_cycles_leave_out_what_groups_only_inherit():
    uses = [("P0", 2), ("P01", 5), ("Alu", 5), ("Any", 6), ("Load", 4), ("Memory", 4)]
    assert declared_cycles(entry(uses=uses), RESOURCES) == {
        "P0": 2,
        "P01": 3,
        "Any": 1,
        "Load": 4,
        "Memory": 4,
    }
    assert declared_cycles(entry(uses=uses, declared=("Alu",)), RESOURCES)["Alu"] == 3
    late = entry(uses=[("P0", 5, 2), ("P01", 5, 2), ("Alu", 5, 2), ("Any", 5, 2)])
    assert declared_cycles(late, RESOURCES) == {"P0": 3}


def test_haswell_division_spreads_evenly_in_every_order():
    demands = [("0", 4), ("1", 2), ("5", 4), ("6", 8), ("06", 14), ("0156", 34)]
    for order in permutations(demands):
        pressure = spread({frozenset(units): cycles for units, cycles in order}, dict.fromkeys("0156", 1))
        assert pressure == dict.fromkeys("0156", 16.5)


@given(
    st.dictionaries(st.frozensets(st.sampled_from("abcdef"), min_size=1), st.integers(1, 40), max_size=8),
    st.fixed_dictionaries(dict.fromkeys("abcdef", st.integers(1, 3))),
)
def test_the_spread_is_possible_and_cannot_be_evener(demands, capacity):
    pressure = spread(demands, capacity)

    def confined(units):
        return sum(cycles for choices, cycles in demands.items() if choices <= set(units))

    assert sum(pressure.values()) == pytest.approx(sum(demands.values()))
    for size in range(1, len(pressure) + 1):
        for units in combinations(pressure, size):
            assert sum(pressure[unit] for unit in units) >= confined(units) - 1e-9
    # The units at or above any level hold only cycles that could go nowhere else.
    levels = {unit: cycles / capacity[unit] for unit, cycles in pressure.items()}
    for level in levels.values():
        busy = [unit for unit in levels if levels[unit] >= level - 1e-9]
        assert sum(pressure[unit] for unit in busy) == pytest.approx(confined(busy))
