"""False dependencies, bounded paths and short chains, on a core whose true costs are known."""

import re

import pytest
from measure.simulated import PORT_0, PORT_1, Cost, latency

from pyexegesis.analysis.judge import judge
from pyexegesis.analysis.tolerance import path_verdict
from pyexegesis.formats.measurements import measurement_of, result_of
from pyexegesis.measure.links import QUICK_BODY
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import resolve
from pyexegesis.report.wording import path_note
from rehearsal import MACHINES, QUIET, SimulatedMachine


def path(record, source, destination="op0"):
    [found] = [each for each in record.paths if (each.source, each.destination) == (source, destination)]
    return found


@pytest.fixture(scope="module")
def skylake():
    session = SimulatedMachine(MACHINES["skylake-sp"], QUIET).session("clock")
    return lambda opcode, cpu: measurement_of(judge(session.run(OpcodeTask(opcode, "latency")), resolve(cpu)))


def test_a_false_dependency_differs_unless_llvm_knows_of_it_on_that_cpu(skylake):
    known, unknown = (path(skylake("POPCNT64rr", cpu), "op0") for cpu in ("skylake", "icelake-server"))
    assert (known.kind, known.value) == ("false_dependency", pytest.approx(3, abs=0.1))
    assert (known.verdict, unknown.verdict, unknown.model) == ("agrees", "differs", 0)


def test_an_output_that_is_only_written_has_no_path_to_itself(skylake):
    for opcode in ("IMUL64rri8", "VMULPSYrr", "MOV64rm"):
        assert all(each.source != each.destination for each in skylake(opcode, "skylake").paths)


def test_a_false_dependency_does_not_stand_for_the_opcode(skylake):
    record = skylake("CVTSI2SDrr", "skylake")
    assert path(record, "op0").bound == "exact"
    assert (record.value, record.bound) == (path(record, "op1").value, "upper")


def test_an_instruction_that_waits_for_everything_has_no_false_dependency():
    def serialising(loop, ideal):
        return ideal + loop.names["NOT64r"] if loop.names["RORX64ri"] else ideal

    assert [each.source for each in latency("RORX64ri", serialising).paths] == ["op1"]


# LLVM gives these a cycle each on Skylake, so every bound through them lies above the model.
SLOW_WAY_BACK = {"MOVPQIto64rr": Cost(1, (PORT_0,), 5)}


@pytest.mark.parametrize(("cycles", "verdict"), [(6, "agrees"), (8, "differs"), (4, "inconclusive")])
def test_a_bound_is_judged_by_its_difference_from_a_plain_move(cycles, verdict):
    modelled = resolve("skylake").model.rule("CVTSI2SDrr").tree.writes[0].cycles
    truth = Cost(1, (PORT_1,), modelled + cycles - 6)
    found = path(latency("CVTSI2SDrr", CVTSI2SDrr=truth, **SLOW_WAY_BACK), "op1")
    assert (found.bound, found.kind, found.reference) == ("upper", "difference", ("MOV64toPQIrr",))
    assert found.value > found.model
    assert (found.compared, found.verdict) == (pytest.approx(truth.latency, abs=0.1), verdict)


def test_a_quicker_difference_counts_where_the_plain_round_trip_agrees():
    found = path(latency("CVTSI2SDrr", CVTSI2SDrr=Cost(1, (PORT_1,), 3)), "op1")
    assert (found.way_back, found.verdict) == (("MOVPQIto64rr",), "differs")


@pytest.mark.parametrize(
    ("opcode", "source", "plain"),
    [("PMOVZXBQrm", "op1.base", "MOVDI2PDIrm"), ("MMX_PADDBrm", "op2.base", "MMX_MOVQ64rm")],
)
def test_a_load_is_set_against_one_into_the_same_file(opcode, source, plain):
    assert path(latency(opcode), source).reference == (plain,)


def test_noise_does_not_decide_a_whole_latency_on_the_edge_of_the_tolerance():
    verdicts = [path_verdict(value, None, None, 10, 0.01, "exact") for value in (10.97, 11.05, 11.5, 12)]
    assert verdicts == ["agrees", "agrees", "differs", "differs"]


def test_a_plain_move_is_judged_by_its_round_trip():
    record = latency("MOV64toPQIrr", **SLOW_WAY_BACK)
    found = path(record, "op1")
    assert (found.kind, found.verdict, record.verdict) == ("round_trip", "differs", "differs")
    assert path_note(found) == "6.0 there and back with MOVPQIto64rr (model: 3.0)"
    assert path(latency("MOV64toPQIrr"), "op1").verdict == "agrees"


def test_a_trip_that_throughput_limits_stays_a_bound():
    found = path(latency("CVTSI2SDrr", CVTSI2SDrr=Cost(1, (PORT_1,) * 30, 5)), "op1")
    assert (found.kind, found.verdict) == (None, "inconclusive")
    assert "upper bound" in found.reason


def test_a_difference_from_memory_counts_only_if_the_address_shows_it_too():
    def no_forwarding(loop, ideal):
        return ideal + 10 * bool(loop.names["VMULPSYrm"] and loop.names["VMOVUPSYmr"])

    record = latency("VMULPSYrm", no_forwarding)
    assert path(record, "memory").verdict == "inconclusive"
    assert "store forwarding" in path(record, "memory").reason


def full_scheduler(loop, ideal):
    """Vector logic takes twice as long, except after a fence."""
    is_logic = any(name.startswith(("PAND", "POR", "PADD")) for name in loop.names)
    return ideal * 2 if is_logic and not loop.names["LFENCE"] else ideal


def test_a_model_may_have_the_latency_of_a_long_chain_or_of_a_short_one():
    record = latency("PADDDrr", full_scheduler)
    found = path(record, "op1")
    assert (found.value, found.short_chain, found.verdict) == (pytest.approx(2, abs=0.1), 1, "agrees")
    assert path(latency("PADDDrr"), "op1").short_chain is None
    for cpu, model, verdict in [("bdver2", 2, "agrees"), ("btver2", 1, "agrees")]:
        again = path(measurement_of(judge(result_of(record).observation, resolve(cpu))), "op1")
        assert (again.model, again.verdict) == (model, verdict)
    slow = path(latency("PADDDrr", full_scheduler, PADDDrr=Cost(1, (PORT_0,), 3)), "op1")
    assert (slow.short_chain, slow.verdict) == (3, "differs")


def test_a_mask_is_set_against_the_short_chain_of_a_one_cycle_operation():
    def two_paces(loop, ideal):
        slowed = sum(
            count for name, count in loop.names.items() if name.startswith(("VPMOVM2D", "VPAND", "VPOR"))
        )
        return ideal + slowed * (not loop.names["LFENCE"])

    found = path(latency("VPMULLWZrrkz", two_paces, cpu="skylake-avx512"), "op1")
    assert (found.reference, found.verdict) == (("VPMOVM2DZrk",), "agrees")
    assert found.compared == pytest.approx(found.model, abs=0.1)


def test_a_repeat_is_judged_by_its_own_reference():
    record = latency("CVTSI2SDrr", **SLOW_WAY_BACK)
    right = result_of(record)
    paths = tuple(
        each._replace(reference_value=each.reference_value - 2) if each.reference else each
        for each in right.observation.paths
    )
    spoilt = judge(right.observation._replace(paths=paths), resolve("skylake"))
    assert spoilt.first_readings()["op1->op0"].verdict == "differs"
    repeated = result_of(measurement_of(spoilt.with_repeat(right, ["op1->op0"]), is_final=False))
    assert [check.verdict for check in repeated.checks if check.name == "op1->op0"] == ["inconclusive"]


def test_the_stack_pointer_of_a_pop_is_no_finding():
    found = path(latency("POP64r", POP64r=Cost(1, (PORT_0,), 1)), "RSP", "RSP")
    assert found.verdict == "inconclusive" and "front end" in found.reason


def test_a_displacement_that_costs_a_cycle_beside_an_index_is_on_no_copy_of_its_chain():
    found = path(latency("ADD64mr"), "op2.index", "EFLAGS.CF")
    copies = {line for line in found.asm if line.startswith("addq")}
    assert len(copies) > 1 and not any(re.search(r"\d\(", line) for line in copies)


def test_a_fast_case_that_is_no_quicker_is_judged_as_the_slow_one_is():
    record = latency("DIVPSrr", DIVPSrr=Cost(1, (PORT_0,), 30))
    verdicts = {each.case: each.verdict for each in record.paths if each.source == "op2"}
    assert verdicts == {"slow": "differs", "fast": "differs"}


def test_a_false_dependency_shows_though_its_delays_fill_the_ports_off_the_chain():
    def crowded(loop, ideal):
        """Zen 3's `cvtsi2sd`: with its output set afresh, the loop takes nearly the delays' time."""
        copies, delays = loop.names["RORX64ri"], loop.names["NOT64r"]
        if copies != 1 or loop.length == QUICK_BODY:
            return ideal
        return delays - 0.2 if loop.names["MOV64rr"] else delays + 4

    kinds = {each.source: each.kind for each in latency("RORX64ri", crowded).paths}
    assert kinds == {"op1": None, "op0": "false_dependency"}
