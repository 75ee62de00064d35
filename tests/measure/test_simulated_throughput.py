"""Each decision of the throughput experiment, on a core whose true costs are known."""

import pytest
from measure.simulated import ALUS, ELIMINATED, PORT_0, PORT_1, Cost, throughput

from pyexegesis.measure.meter import Failed

SLOW_MOVE = Cost(1, (PORT_0,) * 8)


def figure(record):
    return record.status, record.bound, pytest.approx(record.value, rel=0.03)


@pytest.mark.parametrize(
    ("cpu", "opcode", "cycles"),
    [("skylake", "IMUL64rr", 1), ("skylake", "VMULPSYrr", 0.5), ("neoverse-v2", "FMULDrr", 0.25)],
)
def test_independent_copies_fill_the_ports(cpu, opcode, cycles):
    assert figure(throughput(opcode, cpu=cpu)) == ("ok", "exact", cycles)


@pytest.mark.parametrize(("cycles", "verdict"), [(1.0, "agrees"), (1.15, "differs"), (1.2, "differs")])
def test_a_steady_fraction_is_judged_as_it_stands(cycles, verdict):
    record = throughput("IMUL64rr", lambda loop, ideal: ideal * cycles)
    assert (figure(record), record.model, record.verdict) == (("ok", "exact", cycles), 1, verdict)
    assert record.uncertainty < 0.01


def test_a_state_that_few_runs_reach_is_the_value_and_the_rest_are_its_uncertainty():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * (1 if loop.earlier % 5 == 2 else 1.3))
    assert figure(record) == ("ok", "exact", 1)
    assert record.uncertainty == pytest.approx(0.15, abs=0.01)


def test_one_disturbed_run_is_no_scatter():
    assert (
        throughput("IMUL64rri8", lambda loop, ideal: ideal * (1 if loop.earlier else 1.3)).uncertainty < 0.01
    )


def test_runs_that_never_agree_are_unstable():
    record = throughput("IMUL64rri8", lambda loop, ideal: ideal * 1.05**loop.earlier)
    assert (record.status, record.verdict) == ("unstable", "inconclusive")


def test_chains_too_long_for_the_registers_are_cut():
    record = throughput("IMUL64rr", IMUL64rr=Cost(1, (PORT_1,), 40), MOV64rr=ELIMINATED)
    assert (figure(record), record.helpers) == (("ok", "exact", 1), ("MOV64rr",))


def test_chains_that_cannot_be_cut_for_less_give_a_bound():
    record = throughput("IMUL64rr", IMUL64rr=Cost(1, (PORT_1,), 40), MOV64rr=SLOW_MOVE)
    assert (record.bound, record.helpers) == ("upper", ())
    assert "too few registers" in record.notes[0]


def test_fewer_copies_are_used_where_more_are_slower():
    record = throughput("IMUL64rr", lambda loop, ideal: ideal * (2 if loop.names["IMUL64rr"] > 8 else 1))
    assert figure(record) == ("ok", "exact", 1)


def test_a_flag_that_all_copies_share_is_cut_and_free_helpers_leave_it_exact():
    record = throughput("ADC64rr", ADC64rr=Cost(1, (PORT_0,), 3))
    assert (figure(record), record.helpers) == (("ok", "exact", 1), ("XOR32rr",))


def test_helpers_that_take_time_give_a_bound():
    record = throughput("ADC64rr", ADC64rr=Cost(1, (ALUS,), 1))
    assert figure(record) == ("ok", "upper", 0.5)
    assert "cut its dependencies" in record.notes[0]


def test_a_cut_that_gains_nothing_is_not_made():
    record = throughput("ADC64rr", ADC64rr=Cost(1, (PORT_0,) * 2, 1))
    assert (figure(record), record.helpers) == (("ok", "exact", 2), ())


@pytest.mark.parametrize(
    ("opcode", "note"),
    [("RET64", "keep it valid"), ("MOVNTImr", "outside the core"), ("RDSEED32r", "outside the core")],
)
def test_what_cannot_be_timed_alone_is_a_bound(opcode, note):
    record = throughput(opcode)
    assert record.bound == "upper"
    assert note in record.notes[0]


@pytest.mark.parametrize("is_spaced_faster", [False, True])
def test_a_jump_takes_its_best_layout_and_padding_that_it_skips_is_free(is_spaced_faster):
    record = throughput("JMP_1", lambda loop, _: 1 if (len(loop.names) > 1) == is_spaced_faster else 3)
    assert (figure(record), bool(record.helpers)) == (("ok", "exact", 1), is_spaced_faster)


@pytest.mark.parametrize("opcode", ["PDEP64rr", "PEXT32rr"])
def test_the_value_is_that_of_the_slow_operands_and_both_are_kept(opcode):
    def by_bits_set(loop, ideal):
        return ideal * (1 + max(value.bit_count() for value in loop.snippet.registers.values()) // 8)

    record = throughput(opcode, by_bits_set)
    assert figure(record) == ("ok", "exact", 9)
    assert record.details["cases"] == pytest.approx({"slow": 9, "fast": 1}, rel=0.03)


def test_an_instruction_with_no_one_cost_is_not_judged():
    record = throughput("FSIN")
    assert (record.status, record.verdict) == ("unstable", "inconclusive")
    assert "depends on its operands" in record.reason


@pytest.mark.parametrize(("ceiling", "bound"), [(1.5, "upper"), (0.5, "exact")])
def test_a_second_reading_under_its_ceiling_is_only_a_bound(ceiling, bound):
    assert figure(throughput("IMUL64rr", ceiling=ceiling)) == ("ok", bound, 1)


def test_a_fault_is_a_failed_record():
    record = throughput("IMUL64rr", lambda *_: Failed("illegal instruction"))
    assert (record.status, record.reason, record.value) == ("failed", "illegal instruction", None)
