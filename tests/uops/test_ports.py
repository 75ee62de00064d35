"""Port sets on simulated cores, and the verdicts on them."""

import random
from collections import Counter
from functools import cache

import pytest
from judging import judge_record
from uops.simulated_core import Cost, Design, Machine, cost_of

from pyexegesis.measure.meter import UOPS


def ports(*sets):
    return tuple(frozenset(f"ICXPort{digit}" for digit in digits) for digits in sets)


PLANTED = (
    # Alone, these two put the same counts on every port.
    ("VPMINSBrr", Cost(2, ports("0", "1"))),
    ("VPMAXSBrr", Cost(2, ports("01", "01"))),
    ("VPXORrr", Cost(1, ports("5"))),
    ("VPORrr", Cost(2, ports("015", "5"))),
    ("VPSUBBrm", Cost(1, ports("015", "23"))),
    ("VPSUBWrr", Cost(1, ())),
    ("VPSUBDrr", Cost(1, ports("05"))),
    ("MOV64mr", Cost(1, ports("49", "78"))),
)
COUNTERS = (UOPS, *(f"ICXPort{digits}" for digits in ("0", "1", "23", "49", "5", "6", "78")))
CLOCK = Design("icelake-server", 5, 160, PLANTED)
COUNTED = CLOCK._replace(events=COUNTERS)
both_meters = pytest.mark.parametrize("design", [CLOCK, COUNTED], ids=["clock", "counters"])
machine = cache(Machine)


def judged(design, opcode):
    return judge_record(machine(design).measure(opcode), machine(design).processor)


def sets_of(design, opcode):
    return {
        name.removeprefix("ICXPort"): uops
        for name, uops in judged(design, opcode).details["port_sets"].items()
    }


@both_meters
@pytest.mark.parametrize(
    ("opcode", "expected"),
    [
        ("VPMINSBrr", {"0": 1, "1": 1}),
        ("VPMAXSBrr", {"01": 2}),
        ("VPXORrr", {"5": 1}),
        ("VPORrr", {"5": 1, "015": 1}),
        ("VPSUBBrm", {"015": 1, "23": 1}),
        ("VPSUBWrr", {}),
        ("ADD64rr", {"0156": 1}),
    ],
)
def test_blockers_find_the_planted_sets(design, opcode, expected):
    assert sets_of(design, opcode) == expected


@both_meters
def test_opcodes_that_match_the_model_never_differ(design):
    """A set with no blocker, such as ports 0 and 5, shows as the next larger one, and that is no finding."""
    generator, model = machine(design).session.generator, machine(design).processor.model
    names = [name for name in generator.isa.opcode_names if name.endswith("rr") and "Z" not in name]
    verdicts = Counter()
    for name in random.Random(0).sample(sorted(set(names) - dict(PLANTED).keys()), 120):
        record = judged(design, name)
        if record.status == "ok":
            instruction = generator.isa.parse_instruction(record.instructions[0])
            if cost_of(design, instruction).slots == model.predict(instruction).uops:
                assert record.verdict != "differs", record
                verdicts[record.verdict] += 1
    assert verdicts["agrees"] >= 60


def test_counters_are_reported_as_they_read():
    record = judged(COUNTED, "VPSUBBrm")
    third = pytest.approx(1 / 3, abs=0.01)
    used = {name: value for name, value in record.ports.items() if value}
    assert used == {
        "ICXPort0": third,
        "ICXPort1": third,
        "ICXPort5": third,
        "ICXPort23": pytest.approx(1, abs=0.01),
    }
    assert record.ports.keys() == {*COUNTERS} - {UOPS}
    assert "port sets: 1*ICXPort23 + 1*ICXPort015" in record.notes
    assert {*record.details["port_verdicts"].values()} == {"agrees"}


def test_the_helpers_share_of_each_counter_is_removed():
    design = COUNTED._replace(costs=(("DIV32r", Cost(4, ports("1", "1", "1", "1"), 12)),))
    record = machine(design).measure("DIV32r")
    assert record.helpers
    assert record.ports == pytest.approx(dict.fromkeys(COUNTERS[1:], 0) | {"ICXPort1": 4}, abs=0.05)


def test_counters_show_both_uops_of_a_store():
    assert sets_of(COUNTED, "MOV64mr") == {"49": 1, "78": 1}


def test_a_set_that_two_resources_fit_has_a_neutral_name():
    record = judged(CLOCK, "MOV64mr")
    assert record.ports == {"ports(MOV64mr)": 1}
    assert record.details["port_verdicts"] == {"ports(MOV64mr)": "inconclusive"}


def test_a_set_that_the_model_lacks_has_a_neutral_name():
    wider = Design("icelake-server", 5, 160, (("IMUL64rri8", Cost(1, ports("16"), 3)),))
    assert judged(wider, "IMUL64rri8").ports == {"ports(IMUL64rri8)": 1}


@both_meters
def test_a_wrong_port_differs_though_the_count_agrees(design):
    record = judged(design, "VPXORrr")
    assert (record.verdict, record.details["count_verdict"]) == ("differs", "agrees")
    assert "model: the set ICXPort5 has 0, and 1 was measured" in record.notes


def test_a_port_that_only_the_model_uses_differs():
    record = judged(CLOCK, "VPSUBWrr")
    assert (record.ports, record.verdict) == ({}, "differs")
    assert record.details["port_model"] == {"ICXPort015": 1}


def test_a_set_as_wide_as_dispatch_is_inferred_but_not_judged():
    narrow = CLOCK._replace(width=4)
    record = judged(narrow, "SUB64rr")
    assert record.ports == {"ICXPort0156": 1}
    assert record.details["port_verdicts"] == {"ICXPort0156": "inconclusive"}
    assert judged(narrow, "MOV64rr").ports is None


def test_names_and_sets_do_not_depend_on_the_seed():
    other = Machine(CLOCK, seed=7)
    assert [other.measure(opcode).ports for opcode, _ in PLANTED] == [
        machine(CLOCK).measure(opcode).ports for opcode, _ in PLANTED
    ]
