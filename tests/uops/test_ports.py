"""Port sets on simulated cores, and the verdicts on them."""

import random
import re
from collections import Counter
from functools import cache
from itertools import product

import pytest
from judging import judge_record
from uops.simulated_core import Cost, Design, Machine, cost_of

from pyexegesis.api.predict import predict
from pyexegesis.core.ports import parse_map, ports_of
from pyexegesis.formats.measurements import result_of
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
    """By the model's resources, whose names have the real numbers. Timing finds numbers of its own."""
    record = judged(design, opcode)
    sets = {name.removeprefix("ICXPort"): uops for name, uops in record.details["port_sets"].items()}
    if design.events:
        assert record.port_usage == {f"p{name}": uops for name, uops in sets.items()}
    return sets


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
    used = {name: value for name, value in record.ports.items() if value}
    shares = [used.pop(f"ICXPort{port}") for port in "015"]
    assert max(shares) > 1.1 * min(shares)
    assert (sum(shares), used) == (pytest.approx(1, abs=0.01), {"ICXPort23": pytest.approx(1, abs=0.01)})
    assert record.ports.keys() == {*COUNTERS} - {UOPS}
    assert "port sets: 1*p015 + 1*p23" in record.notes
    assert record.details["port_verdicts"]["ICXPort23"] == "agrees"
    assert "differs" not in record.details["port_verdicts"].values()


def test_the_helpers_share_of_each_counter_is_removed():
    design = COUNTED._replace(costs=(("DIV32r", Cost(4, ports("1", "1", "1", "1"), 12)),))
    record = machine(design).measure("DIV32r")
    assert record.helpers
    assert record.ports == pytest.approx(dict.fromkeys(COUNTERS[1:], 0) | {"ICXPort1": 4}, abs=0.05)


def test_counters_show_both_uops_of_a_store():
    assert sets_of(COUNTED, "MOV64mr") == {"49": 1, "78": 1}


def test_timing_gives_the_true_map_but_for_the_numbers_of_its_ports():
    found, true = (
        {each.members[0]: each.ports for each in parse_map(judged(design, "VPXORrr").details["port_map"])}
        for design in (CLOCK, COUNTED)
    )
    assert true["ANDN64rr"] == {*"15"} and true["RORX64ri"] == {*"06"}
    assert found.keys() == true.keys()
    for one, other in product(found, repeat=2):
        assert len(found[one] & found[other]) == len(true[one] & true[other]), (one, other)


@both_meters
def test_the_widest_vectors_have_the_same_numbers(design):
    assert judged(design, "VPACKSSWBZrr").port_usage == judged(design, "VPACKSSWBrr").port_usage
    wide, narrow = (ports_of(*judged(design, name).port_usage) for name in ("VPANDDZrr", "VPANDrr"))
    assert len(wide) == 2 and wide < narrow


def test_a_set_that_two_resources_fit_keeps_its_numbers_and_agrees_with_both():
    record = judged(CLOCK, "MOV64mr")
    assert record.ports == record.port_usage
    assert record.details["port_verdicts"] == {"ICXPort49": "agrees", "ICXPort78": "agrees"}


def test_a_uop_on_more_ports_than_the_model_has_differs():
    wider = Design("icelake-server", 5, 160, (("IMUL64rri8", Cost(1, ports("16"), 3)),))
    record = judged(wider, "IMUL64rri8")
    assert (record.verdict, record.details["port_verdicts"]) == ("differs", {"ICXPort1": "differs"})
    assert [len(ports_of(name)) for name in record.port_usage] == [2]


@both_meters
def test_a_wrong_port_differs_though_the_count_agrees(design):
    record = judged(design, "VPXORrr")
    assert (record.verdict, record.details["count_verdict"]) == ("differs", "agrees")
    assert re.fullmatch(
        r"model: ports differ: the class lists 1\*ICXPort015 \(p...\), and it runs 1\*p. \(ICXPort5\)",
        next(note for note in record.notes if note.startswith("model")),
    )


@both_meters
def test_a_finding_names_a_resource_that_the_class_lists(design):
    found = [check for name, _ in PLANTED for check in result_of(judged(design, name)).checks]
    found = [check for check in found if check.key.is_port and check.verdict == "differs"]
    assert len(found) >= 5
    for check in found:
        (prediction,) = predict(opcodes=check.key.subject, cpu=design.cpu)
        assert check.model_key.path.removeprefix("port:") in prediction["resources"]


def test_a_port_that_only_the_model_uses_differs():
    record = judged(CLOCK, "VPSUBWrr")
    assert (record.ports, record.port_usage, record.verdict) == ({}, {}, "differs")
    assert record.details["port_model"] == {"ICXPort015": 1}


def test_a_set_as_wide_as_dispatch_is_inferred_but_not_judged():
    narrow = CLOCK._replace(width=4)
    record = judged(narrow, "SUB64rr")
    assert record.ports == {"ICXPort0156": 1}
    assert record.details["port_verdicts"] == {"ICXPort0156": None}
    assert judged(narrow, "MOV64rr").port_usage is None


def test_names_and_sets_do_not_depend_on_the_seed():
    other = Machine(CLOCK, seed=7)
    assert [other.measure(opcode).ports for opcode, _ in PLANTED] == [
        machine(CLOCK).measure(opcode).ports for opcode, _ in PLANTED
    ]
