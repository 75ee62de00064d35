"""Uop counts on simulated cores, with counters and without."""

from functools import cache
from unittest.mock import Mock

import pytest
from judging import judge_record
from uops.simulated_core import Cost, Design, Machine

from pyexegesis.core.scope import Scope
from pyexegesis.measure.meter import UOPS, Failed
from pyexegesis.measure.sampling import SHARED_CORE
from pyexegesis.measure.tasks import make_tasks

ALU = frozenset({"SKLPort0", "SKLPort1", "SKLPort5", "SKLPort6"})
# None of these is what LLVM's model says.
PLANTED = (
    ("NEG64r", Cost(2, (ALU,) * 2, 1)),
    ("NOT64r", Cost(3, (ALU,) * 3, 1)),
    ("BSWAP64r", Cost(11, (ALU,) * 11, 6)),
    ("DIV32r", Cost(10, (ALU,) * 10, 20)),
    ("XADD64rr", Cost(1, (ALU,), 1)),
)
SKYLAKE = Design(costs=PLANTED)
machine = cache(Machine)


def counted(design, opcode):
    record = machine(design).measure(opcode)
    return record.status, record.value, record.bound


@pytest.mark.parametrize("events", [(), (UOPS,)], ids=["clock", "counters"])
@pytest.mark.parametrize(("opcode", "cost"), PLANTED)
def test_the_count_is_the_cores_and_not_the_models(opcode, cost, events):
    design = SKYLAKE._replace(events=events)
    assert counted(design, opcode) == ("ok", cost.slots, "exact")
    record = judge_record(machine(design).measure(opcode), machine(design).processor)
    assert record.details["count_verdict"] == "differs"
    assert record.details["uop_kind"] == "dispatched"


def test_helpers_are_subtracted():
    record = machine(SKYLAKE).measure("DIV32r")
    assert record.helpers
    assert record.value == 10


def test_the_record_names_the_methods_that_agreed():
    def methods(opcode):
        return machine(SKYLAKE).measure(opcode).details["uop_methods"]

    assert methods("NOT64r") == ["reorder buffer", "padding"]
    # Padding also counts the slots that go to waste round microcode.
    assert methods("BSWAP64r") == ["reorder buffer"]


def test_a_return_is_bounded_by_the_call_that_it_needs():
    assert machine(SKYLAKE._replace(events=(UOPS,))).measure("RET64").bound == "upper"


def test_fused_nops_do_not_change_the_count():
    design = Design("znver3", 6, 160, nops_fuse=True)
    assert counted(design, "VADDPSrr") == ("ok", 1, "exact")
    assert counted(design, "BTC64rr") == ("ok", 2, "exact")


def test_methods_that_disagree_give_a_bound():
    record = machine(Design("znver3", 6, 160, packs_pairs=True)).measure("BTC64rr")
    assert (record.value, record.bound) == (2, "upper")
    assert "2 dispatch slots, but the reorder buffer counts 1" in record.notes[0]


def test_an_instruction_too_slow_for_either_method_is_never_exact():
    design = SKYLAKE._replace(costs=(("NEG64r", Cost(3, (frozenset({"SKLPort1"}),) * 900, 1)),))
    record = machine(design).measure("NEG64r")
    assert record.bound == "upper"
    assert record.value >= 3
    assert record.ports is None


def test_a_buffer_that_halves_is_measured_again():
    changing = Machine(SKYLAKE)
    assert changing.measure("BSWAP64r").value == 11
    changing.core.design = SKYLAKE._replace(buffer=112)
    assert [changing.measure(opcode).value for opcode in ("NOT64r", "ADD64rr")] == [3, 1]


def test_executed_uops_are_not_compared_with_dispatched_ones():
    load, alu = frozenset({"Zn3Load"}), frozenset({"Zn3ALU1"})
    design = Design("znver3", 6, 160, (("ADD64rm", Cost(1, (load, alu))),), (UOPS,), counts_executed=True)
    record = judge_record(machine(design).measure("ADD64rm"), machine(design).processor)
    assert (record.value, record.details["uop_kind"]) == (2, "executed")
    assert record.details["count_verdict"] == "inconclusive"


def test_fused_uops_are_not_compared_with_a_model_of_unfused_ones():
    record = judge_record(machine(SKYLAKE).measure("ADD64rm"), machine(SKYLAKE).processor)
    assert (record.value, record.details["count_verdict"]) == (1, "inconclusive")


def test_a_fault_is_a_failed_record():
    faulty = Machine(SKYLAKE)
    faulty.core.sample = Mock(side_effect=Failed("illegal instruction"))
    assert faulty.measure("ADD64rr")[4:6] == ("failed", "illegal instruction")


def test_a_busy_sibling_makes_a_record_unstable_and_leaves_no_trace(impatient):
    shared = Machine(SKYLAKE)
    shared.core.is_shared = True
    assert shared.measure("NOT64r")[4:6] == ("unstable", SHARED_CORE)
    shared.core.is_shared = False
    record = shared.measure("NOT64r")
    assert (record.status, record.value, record.bound) == ("ok", 3, "exact")


def test_aarch64_needs_no_code_of_its_own():
    arm = machine(Design("neoverse-v2", 8, 160))
    record = judge_record(arm.measure("FADDv2f64"), arm.processor)
    assert (record.value, record.bound, record.ports) == (1, "exact", {"V2UnitV": 1})


@pytest.mark.parametrize(
    ("asm", "uops", "bound"),
    [
        ("neg %rax; not %rbx; imul %rcx, %rdx", 6, "exact"),
        (".rept 400; neg %rax; not %rbx; .endr", 2000, "upper"),
    ],
)
def test_a_snippet_is_counted_by_the_iteration(asm, uops, bound):
    [task], _ = make_tasks(machine(SKYLAKE).processor, Scope(["uops"], asm=asm))
    record = machine(SKYLAKE).session.run(task)
    assert (record.value, record.bound) == (uops, bound)
