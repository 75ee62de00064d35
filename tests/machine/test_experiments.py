"""The experiments of `machine`, on simulated cores whose truth is known."""

import math
import time
from dataclasses import replace

import pytest

from pyexegesis.analysis.checks import Result
from pyexegesis.core.facts import Fact
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.measure.machine.tasks import chosen_tasks
from pyexegesis.measure.sampling import SHARED_CORE
from rehearsal import MACHINES, QUIET, TYPICAL, Noise, SimulatedMachine
from rehearsal.facts import wrong_facts

SKYLAKE, ZEN3, V2 = (MACHINES[name] for name in ("skylake-sp", "zen3", "neoverse-v2"))
ALL_BUT_PORTS = "parameter,zero_idiom,dependency_breaker,eliminated_move,fusion,bypass"


def facts_of(core, names, noise=QUIET, waits_until=math.inf):
    session = SimulatedMachine(core, noise).session("clock")
    tasks = [task._replace(waits_until=waits_until) for task in chosen_tasks(session.processor, [names])]
    return {task.opcode: Fact.of(measurement_of(Result(session.run(task)))) for task in tasks}


@pytest.mark.parametrize("core", [SKYLAKE, V2], ids=lambda core: core.name)
def test_every_fact_is_the_truth_and_the_sizes_are_exact(core):
    facts = facts_of(core, ALL_BUT_PORTS, TYPICAL)
    assert not list(wrong_facts(core, facts.values()))
    assert not [fact for fact in facts.values() if fact.status in ("unstable", "failed")]
    for name in ("dispatch_width", "retire_width", "reorder_buffer", "load_queue", "store_queue"):
        assert facts[name].bound == "exact"
    assert {fact.kind for fact in facts.values() if fact.value} >= {"zero_idiom", "eliminated_move", "fusion"}
    assert facts["integer<->float_add"].value == 2


def test_a_register_file_is_only_bounded_and_slow_fillers_do_not_inflate_it():
    masks = facts_of(SKYLAKE, "mask_registers")["mask_registers"]
    assert masks.bound == "lower" and 0.97 * SKYLAKE.mask_registers <= masks.value <= SKYLAKE.mask_registers


def test_retirement_that_is_wider_than_dispatch_is_measured():
    assert facts_of(ZEN3, "retire_width")["retire_width"][2:4] == (8, "exact")


@pytest.mark.parametrize(("data", "share"), [("EF", 0), (ZEN3.sets["fma"], 1)])
def test_stores_that_take_turns_with_three_inputs_show_it(data, share):
    core = replace(ZEN3, sets={**ZEN3.sets, "vector_data": data})
    assert facts_of(core, "third_input_share")["third_input_share"].value == share


def test_a_queue_that_something_else_hides_is_a_bound_that_names_it():
    core = replace(ZEN3, load_queue=400, store_queue=400, integer_registers=100)
    facts = facts_of(core, "*_queue,retire_width")
    assert [fact.bound for fact in facts.values()] == ["lower"] * 3
    assert (
        "register file" in facts["load_queue"].notes[0] and "reorder buffer" in facts["store_queue"].notes[0]
    )
    assert not list(wrong_facts(core, facts.values()))


def test_a_core_that_runs_in_order_has_no_buffer():
    fact = facts_of(replace(V2, reorder_buffer=8), "reorder_buffer")["reorder_buffer"]
    assert (fact.value, fact.status) == (None, "unsupported") and "in order" in fact.reason


def test_a_busy_sibling_leaves_all_that_it_could_spoil_without_a_value():
    busy = Noise(sibling_gap=1e5, burst=1e18)
    facts = facts_of(SKYLAKE, "parameter,CMP64rr+*,MOV64rr,bypass", busy, time.monotonic())
    assert {(fact.value, fact.status, fact.reason) for fact in facts.values()} == {
        (None, "unstable", SHARED_CORE)
    }


def test_what_a_busy_sibling_cannot_spoil_is_still_measured():
    busy = Noise(sibling_gap=1e5, burst=1e18)
    facts = facts_of(SKYLAKE, "XOR32rr,SBB32rr,VPXORrr,VPSADBWrr", busy, time.monotonic())
    assert [fact.reason for fact in facts.values()] == [None] * 4
    assert not list(wrong_facts(SKYLAKE, facts.values()))


def test_a_sibling_that_is_awake_and_dispatches_nothing_does_not_halve_the_answer():
    halved = replace(
        SKYLAKE, reorder_buffer=SKYLAKE.reorder_buffer // 2, store_queue=SKYLAKE.store_queue // 2
    )
    facts = facts_of(halved, "reorder_buffer,store_queue")
    assert {(fact.value, fact.reason) for fact in facts.values()} == {(None, SHARED_CORE)}


def test_an_opcode_that_the_cpu_lacks_is_not_tried():
    facts = facts_of(ZEN3, "VPXOR*,mask_registers")
    assert sorted(facts) == ["VPXORYrr", "VPXORrr", "mask_registers"]
    assert facts["mask_registers"].status == "unsupported"
