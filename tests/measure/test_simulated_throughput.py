"""Each decision of the throughput experiment, on a core whose true costs are known."""

import pytest
from measure.simulated import ALUS, ELIMINATED, PORT_0, PORT_1, Cost, records, throughput

from pyexegesis.measure.meter import Failed, Samples
from pyexegesis.measure.tasks import OpcodeTask

SLOW_MOVE = Cost(1, (PORT_0,) * 8)


def summary(record):
    return record.status, record.bound, pytest.approx(record.value, rel=0.03)


@pytest.mark.parametrize(
    ("cpu", "opcode", "cycles"),
    [("skylake", "IMUL64rr", 1), ("skylake", "VMULPSYrr", 0.5), ("neoverse-v2", "FMULDrr", 0.25)],
)
def test_independent_copies_fill_the_ports(cpu, opcode, cycles):
    assert summary(throughput(opcode, cpu=cpu)) == ("ok", "exact", cycles)


@pytest.mark.parametrize(("cycles", "verdict"), [(1.0, "agrees"), (1.15, "differs"), (1.2, "differs")])
def test_a_steady_fraction_is_judged_as_it_stands(cycles, verdict):
    record = throughput("IMUL64rr", lambda loop, ideal: ideal * cycles)
    assert (summary(record), record.model, record.verdict) == (("ok", "exact", cycles), 1, verdict)
    assert record.uncertainty < 0.01


def test_a_state_that_few_runs_reach_is_the_value_and_the_rest_are_its_uncertainty():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * (1 if loop.earlier % 5 == 2 else 1.3))
    assert summary(record) == ("ok", "exact", 1)
    assert record.uncertainty == pytest.approx(0.15, abs=0.01)


def test_one_disturbed_run_is_no_scatter():
    assert (
        throughput("IMUL64rri8", lambda loop, ideal: ideal * (1 if loop.earlier else 1.3)).uncertainty < 0.01
    )


def test_bodies_that_outgrow_the_uop_cache_are_no_scatter():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * (1.6 if loop.length > 400 else 1))
    assert (summary(record), record.uncertainty < 0.01) == (("ok", "exact", 1), True)


def test_near_the_front_ends_limit_every_body_is_tried():
    record = throughput("NOOP", lambda loop, _: 1 / 6 if loop.length > 900 else 1 / 5)
    assert summary(record) == ("ok", "exact", 1 / 6)


def test_a_faster_run_is_given_the_chance_to_be_confirmed():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * (2 if loop.earlier % 6 else 1))
    assert summary(record) == ("ok", "exact", 1)


def test_runs_that_never_agree_are_unstable():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * 1.05**loop.earlier)
    assert (record.status, record.verdict) == ("unstable", "inconclusive")


def test_chains_too_long_for_the_registers_are_cut():
    record = throughput("IMUL64rr", IMUL64rr=Cost(1, (PORT_1,), 40), MOV64rr=ELIMINATED)
    assert (summary(record), record.helpers) == (("ok", "exact", 1), ("MOV64rr",))


def test_chains_that_cannot_be_cut_for_less_give_a_bound():
    record = throughput("IMUL64rr", IMUL64rr=Cost(1, (PORT_1,), 40), MOV64rr=SLOW_MOVE)
    assert (record.bound, record.helpers) == ("upper", ())
    assert "too few registers" in record.notes[0]


def test_fewer_copies_are_used_where_more_are_slower():
    record = throughput("IMUL64rr", lambda loop, ideal: ideal * (2 if loop.names["IMUL64rr"] > 8 else 1))
    assert summary(record) == ("ok", "exact", 1)


def test_a_flag_that_all_copies_share_is_cut_and_free_helpers_leave_it_exact():
    record = throughput("ADC64rr", ADC64rr=Cost(1, (PORT_0,), 3))
    assert (summary(record), record.helpers) == (("ok", "exact", 1), ("XOR32rr",))


def test_helpers_that_take_time_give_a_close_bound():
    record = throughput("ADC64rr", ADC64rr=Cost(1, (ALUS,), 1))
    assert (record.status, record.bound) == ("ok", "upper")
    assert 0.25 < record.value < 0.28
    assert "cut its dependencies" in record.notes[0]


def test_a_cut_that_gains_nothing_is_not_made():
    record = throughput("ADC64rr", ADC64rr=Cost(1, (PORT_0,) * 2, 1))
    assert (summary(record), record.helpers) == (("ok", "exact", 2), ())


@pytest.mark.parametrize(
    ("opcode", "note"),
    [("RET64", "keep it valid"), ("MOVNTImr", "outside the core"), ("RDSEED32r", "outside the core")],
)
def test_what_cannot_be_timed_alone_is_a_bound(opcode, note):
    record = throughput(opcode)
    assert record.bound == "upper"
    assert note in record.notes[0]


def test_helpers_whose_cost_cannot_be_measured_give_a_bound():
    def faults_when_doubled(loop, ideal):
        return Failed("fault") if loop.names["XOR32rr"] > loop.names["ADC64rr"] else ideal

    assert throughput("ADC64rr", faults_when_doubled, ADC64rr=Cost(1, (PORT_0,), 3)).bound == "upper"


def test_a_condition_that_exists_only_for_its_latency_is_not_timed():
    def carry_is_faster(loop, ideal):
        return 0.1 if loop.snippet.asm[0].startswith("setb") else ideal

    assert summary(throughput("SETCCr", carry_is_faster)) == ("ok", "exact", 0.5)


@pytest.mark.parametrize("is_spaced_faster", [False, True])
def test_a_jump_takes_its_best_layout_and_padding_that_it_skips_is_free(is_spaced_faster):
    record = throughput("JMP_1", lambda loop, _: 1 if (len(loop.names) > 1) == is_spaced_faster else 3)
    assert (summary(record), bool(record.helpers)) == (("ok", "exact", 1), is_spaced_faster)


@pytest.mark.parametrize("opcode", ["PDEP64rr", "PEXT32rr"])
def test_the_value_is_that_of_the_slow_operands_and_both_are_kept(opcode):
    def by_bits_set(loop, ideal):
        return ideal * (1 + max(value.bit_count() for value in loop.snippet.registers.values()) // 8)

    record = throughput(opcode, by_bits_set)
    assert summary(record) == ("ok", "exact", 9)
    assert record.details["cases"] == pytest.approx({"slow": 9, "fast": 1}, rel=0.03)


def test_an_instruction_with_no_one_cost_is_not_judged():
    record = throughput("FSIN")
    assert (record.status, record.verdict) == ("unstable", "inconclusive")
    assert "depends on its operands" in record.reason


@pytest.mark.parametrize(("ceiling", "bound"), [(1.5, "upper"), (0.5, "exact")])
def test_a_second_reading_under_its_ceiling_is_only_a_bound(ceiling, bound):
    assert summary(throughput("IMUL64rr", ceiling=ceiling)) == ("ok", bound, 1)


def test_a_second_reading_that_did_not_settle_is_taken_in_full():
    def doubted_at_first(loop, ideal):
        return ideal if loop.earlier else Samples([ideal] * 3, doubt="unsettled")

    assert summary(throughput("IMUL64rr", doubted_at_first, ceiling=1.5)) == ("ok", "exact", 1)


def test_a_fault_is_a_failed_record():
    record = throughput("IMUL64rr", lambda *_: Failed("illegal instruction"))
    assert (record.status, record.reason, record.value) == ("failed", "illegal instruction", None)


def test_a_slow_speed_that_is_whole_cycles_does_not_end_the_search():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * (2 if loop.earlier < 4 else 1))
    assert summary(record) == ("ok", "exact", 1)


def test_a_sweep_searches_on_where_the_same_mnemonic_has_shown_two_speeds():
    def two_speeds(loop, ideal):
        is_slow = loop.earlier % 2 if "IMUL64rri8" in loop.names else loop.earlier < 4
        return ideal * (2 if is_slow else 1)

    tasks = [
        OpcodeTask(name, "inverse_throughput", is_in_sweep=True) for name in ("IMUL64rri8", "IMUL64rri32")
    ]
    assert [summary(each) for each in records(tasks, two_speeds)] == [("ok", "exact", 1)] * 2
