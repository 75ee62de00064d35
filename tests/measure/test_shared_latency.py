"""Which latencies stand beside a busy sibling thread, on a core whose true costs are known."""

import pytest
from measure.simulated import PORT_0, PORT_1, Cost, latency, records
from measure.test_simulated_latency import MICROCODED, PLAIN, ROTATE, path, summary
from measure.test_simulated_paths import full_scheduler

from pyexegesis.measure.chain_timer import CHAIN_BODY
from pyexegesis.measure.meter import Failed, Samples
from pyexegesis.measure.tasks import OpcodeTask


def beside(cycles):
    return Samples((), shared=[cycles] * 3)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("PYEXEGESIS_WAIT", "0")


@pytest.mark.parametrize(
    ("cost", "slowdown", "status"),
    [
        (PLAIN, 1, "ok"),
        (PLAIN, 1.15, "unstable"),
        (MICROCODED, 2, "unstable"),
    ],
)
def test_beside_a_busy_sibling_only_a_plain_chain_of_whole_cycles_is_trusted(
    impatient, cost, slowdown, status
):
    record = latency(ROTATE, lambda _, ideal: beside(ideal * slowdown), RORX64ri=cost)
    assert record.status == status


def test_beside_a_busy_sibling_no_bound_is_trusted(impatient):
    costs = {"MOV64toPQIrr": Cost(1, (PORT_0,), 3), "MOVPQIto64rr": Cost(1, (PORT_1,), 2)}
    record = latency("MOV64toPQIrr", lambda _, ideal: beside(ideal), **costs)
    assert summary(record) == ("unstable", "upper", 4)


def test_a_helpers_cost_from_a_shared_core_is_not_kept(impatient):
    def shared_at_first(loop, ideal):
        is_shared = set(loop.names) == {"XOR64rr"} and loop.earlier < 3
        return beside(2 * ideal) if is_shared else ideal

    tasks = [OpcodeTask("POPCNT64rm", "latency")] * 2
    record = records(tasks, shared_at_first, POPCNT64rm=Cost(1, (PORT_1,), 8))[1]
    assert summary(path(record, "op1.base")) == ("ok", "exact", 8)


def test_a_helper_is_not_timed_again_for_each_chain_while_the_core_stays_shared(impatient):
    def shared(loop, ideal):
        is_too_often = set(loop.names) == {"XOR64rr"} and loop.earlier > 10
        return Failed("timed again") if is_too_often else beside(ideal)

    tasks = [OpcodeTask("POPCNT64rm", "latency")] * 4
    record = records(tasks, shared, POPCNT64rm=Cost(1, (PORT_1,), 8))[-1]
    assert summary(path(record, "op1.base")) == ("unstable", "exact", 8)


@pytest.mark.parametrize(
    ("opcode", "source", "destination", "status"),
    [
        ("IMUL64rr", "op1", "op0", "ok"),
        ("IMUL64rr", "op1", "EFLAGS.CF", "unstable"),  # helpers
        ("MOV64rm", "op1.base", "op0", "unstable"),  # a load
        ("VFMADD231PSr", "op1", "op0", "ok"),
        ("VFMADD231PSr", "op2", "op0", "unstable"),  # a third input
        ("ADD64rr", "op1", "EFLAGS.CF", "ok"),  # it could be no quicker
    ],
)
def test_a_chain_that_a_sibling_can_hold_up_by_whole_cycles_is_not_trusted(
    impatient, opcode, source, destination, status
):
    record = latency(opcode, lambda _, ideal: beside(ideal))
    assert path(record, source, destination).status == status


def test_a_record_has_a_trusted_path_where_one_is_as_long(impatient):
    record = latency("IMUL64rr", lambda loop, ideal: beside(ideal * (1.005 if len(loop.names) > 1 else 1)))
    assert summary(record) == ("ok", "exact", 3)


def test_whole_cycles_above_another_loops_are_the_siblings(impatient):
    def late(loop, ideal):
        return beside(
            ideal * (1 if loop.names[ROTATE] == 1 else 1.12 if loop.length == CHAIN_BODY else 4 / 3)
        )

    assert latency(ROTATE, late, RORX64ri=PLAIN).status == "unstable"


def hiding_short_chains(is_shared):
    def quirk(loop, ideal):
        cycles = full_scheduler(loop, ideal)
        return beside(2 * cycles) if loop.names["LFENCE"] and is_shared(loop) else cycles

    return quirk


def test_two_cycles_whose_short_chain_a_sibling_may_have_hidden_are_not_trusted(impatient):
    record = latency("PADDDrr", hiding_short_chains(lambda loop: loop.names["PADDDrr"]))
    assert (summary(record), record.verdict) == (("unstable", "exact", 2), "inconclusive")


def test_a_core_is_probed_for_short_chains_again_once_its_sibling_has_gone(impatient):
    seen = set()

    def is_shared(_):
        return "PSUBDrr" not in seen

    def quirk(loop, ideal):
        seen.update(loop.names)
        return hiding_short_chains(is_shared)(loop, ideal)

    tasks = [OpcodeTask(each, "latency") for each in ("PADDDrr", "PSUBDrr", "PADDWrr")]
    assert path(records(tasks, quirk)[-1], "op1").short_chain == 1
