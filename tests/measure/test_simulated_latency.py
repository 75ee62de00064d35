"""Each decision of the latency experiment, on a core whose true costs are known."""

import pytest
from measure.simulated import ALUS, ELIMINATED, PORT_0, PORT_1, Cost, latency

from pyexegesis.measure.meter import Failed, Samples

# One input and one output, so one path. Its chain has two copies, and its unchained loop has one.
ROTATE = "RORX64ri"
PLAIN = Cost(1, (PORT_1,), 3)
MICROCODED = Cost(6, (PORT_1,), 10)


def summary(found):
    return found.status, found.bound, pytest.approx(found.value, abs=0.1)


def path(record, source, destination="op0"):
    [found] = [each for each in record.paths if (each.source, each.destination) == (source, destination)]
    return found


def in_chain(factor):
    """A quirk that slows the chain of ROTATE by what `factor` says of the loop."""
    return lambda loop, ideal: ideal * (factor(loop) if loop.names[ROTATE] > 1 else 1)


@pytest.mark.parametrize(
    ("cpu", "opcode", "cycles"),
    [("skylake", "IMUL64rr", 3), ("skylake", "VMULPSYrr", 4), ("neoverse-v2", "FMULDrr", 3)],
)
def test_a_chain_gives_the_latency(cpu, opcode, cycles):
    record = latency(opcode, cpu=cpu)
    assert (summary(record), record.verdict) == (("ok", "exact", cycles), "agrees")


def test_helpers_are_taken_off_and_a_trip_through_memory_is_a_bound():
    record = latency("POPCNT64rm", POPCNT64rm=Cost(1, (PORT_1,), 8))
    assert summary(path(record, "op1.base")) == ("ok", "exact", 8)
    assert summary(path(record, "op1.base", "EFLAGS.SPAZO")) == ("ok", "exact", 8)
    assert path(record, "memory").bound == "upper"


def test_a_path_between_register_files_is_a_bound():
    record = latency("MOV64toPQIrr", MOV64toPQIrr=Cost(1, (PORT_0,), 3), MOVPQIto64rr=Cost(1, (PORT_1,), 2))
    assert summary(record) == ("ok", "upper", 4)


def test_a_helper_that_takes_no_whole_cycles_gives_a_bound():
    record = latency("POPCNT64rm", lambda loop, ideal: ideal + 0.4 * (set(loop.names) == {"XOR64rr"}))
    assert path(record, "op1.base").bound == "upper"


def test_a_loop_that_keeps_the_flags_is_long_enough_to_hide_that():
    def keeping_flags(loop, ideal):
        return ideal * (1 + 4 * loop.snippet.keeps_flags / loop.length)

    assert latency("CMC", keeping_flags).value == pytest.approx(1, abs=0.02)


def test_contention_in_most_loop_lengths_is_got_round():
    record = latency(ROTATE, in_chain(lambda loop: 1 if loop.length > 100 else 1.1), RORX64ri=PLAIN)
    assert summary(record) == ("ok", "exact", 3)
    assert record.uncertainty < 0.02


def test_a_fraction_that_stays_is_the_uncertainty():
    record = latency(ROTATE, in_chain(lambda _: 1.1), RORX64ri=PLAIN)
    assert (record.value, record.uncertainty) == pytest.approx((3.3, 0.3), abs=0.02)


def test_a_value_a_little_off_whole_cycles_is_the_median_of_three_loops():
    record = latency(ROTATE, in_chain(lambda loop: [1.02, 0.976, 1][min(loop.earlier, 2)]), RORX64ri=PLAIN)
    assert record.value == pytest.approx(3, abs=0.02)
    assert record.uncertainty == pytest.approx(0.065, abs=0.015)


@pytest.mark.parametrize("slow_loops", [1, 2, 3, 4])
def test_microcode_with_two_speeds_gives_the_faster_and_is_unstable(slow_loops):
    quirk = in_chain(lambda loop: 2 if loop.earlier < slow_loops else 1)
    record = latency(ROTATE, quirk, RORX64ri=MICROCODED)
    assert (summary(record), record.verdict) == (("unstable", "exact", 10), "inconclusive")
    assert record.uncertainty == pytest.approx(5, abs=0.1)


def test_microcode_with_one_speed_is_exact():
    assert summary(latency(ROTATE, RORX64ri=MICROCODED)) == ("ok", "exact", 10)


@pytest.mark.parametrize(("uops", "cycles"), [(4, 2), (14, 13)])
def test_a_chain_that_throughput_limits_is_timed_again_with_delays(uops, cycles):
    record = latency(ROTATE, RORX64ri=Cost(1, (PORT_1,) * uops, cycles), NOT64r=Cost(1, (PORT_0,)))
    assert summary(record) == ("ok", "exact", cycles)


def test_a_chain_that_no_delay_can_lengthen_is_a_bound():
    assert summary(latency("CHS_F", CHS_F=Cost(1, (PORT_0,) * 4, 1))) == ("ok", "upper", 4)


def test_a_delayed_chain_that_does_not_settle_leaves_a_bound():
    def doubted_with_delays(loop, ideal):
        return Samples(
            [ideal] * 3, doubt="unsettled" if loop.names["NOT64r"] and loop.names[ROTATE] else None
        )

    record = latency(ROTATE, doubted_with_delays, RORX64ri=Cost(1, (PORT_1,) * 4, 2))
    assert summary(record) == ("ok", "upper", 4)


def test_helpers_that_queue_behind_microcode_do_not_hide_that_throughput_limits_it():
    def queueing(loop, ideal):
        return max(ideal, 10 * loop.names["POPCNT64rm"] + loop.names["XOR64rr"])

    record = latency("POPCNT64rm", queueing, POPCNT64rm=Cost(1, (PORT_1,), 6))
    assert summary(path(record, "op1.base")) == ("ok", "exact", 6)


@pytest.mark.parametrize(("delayed", "found"), [(0, ("ok", "exact", 0)), (1, ("ok", "upper", 0.5))])
def test_a_chain_of_under_a_cycle_is_a_bound_unless_delays_show_that_it_takes_no_time(delayed, found):
    def half_a_cycle(loop, ideal):
        copies, delays = loop.names[ROTATE], loop.names["NOT64r"]
        return delays + delayed * copies if delays else 0.5 * copies if copies > 1 else 0.25

    assert summary(latency(ROTATE, half_a_cycle)) == found


def test_flags_that_come_in_no_time_did_not_wait():
    def only_the_helpers(loop, ideal):
        """The conditional move keeps its own chain going, and the delays are on it."""
        return ideal - 1 if loop.names["BT64ri8"] and loop.names["CMOV64rr"] else ideal

    assert "does not wait" in latency("BT64ri8", only_the_helpers).reason


def test_a_path_through_renamed_memory_takes_no_time():
    record = latency("MOV64mr", lambda loop, ideal: 0.05 if loop.names["MOV64mr"] else ideal)
    assert [(each.bound, each.value < 0.1) for each in record.paths] == [("upper", True)]


def test_a_bound_is_never_below_zero():
    record = latency("POPCNT64rm", lambda loop, ideal: 0.5 if loop.names["MOV64mr"] else ideal)
    assert path(record, "memory", "EFLAGS.SPAZO").value == 0


@pytest.mark.parametrize("move", [ELIMINATED, Cost(1, (ALUS,), 1)], ids=["eliminated", "executed"])
def test_a_move_on_the_chain_costs_what_it_takes_alone(move):
    found = path(latency("BLENDVPSrr0", BLENDVPSrr0=Cost(1, (PORT_1,), 4), MOVAPSrr=move), "XMM0")
    assert (found.helpers, summary(found)) == (("MOVAPSrr",), ("ok", "exact", 4))


def test_a_helper_that_cannot_be_timed_gives_a_bound():
    record = latency(
        "POPCNT64rm", lambda loop, ideal: Failed("") if set(loop.names) == {"XOR64rr"} else ideal
    )
    assert path(record, "op1.base").bound == "upper"


def test_an_eliminated_move_takes_no_time():
    record = latency("MOV64rr", MOV64rr=ELIMINATED)
    assert (record.value, record.bound) == (0, "exact")


@pytest.mark.parametrize("slots", [1, 12], ids=["simple", "microcoded"])
def test_an_output_that_does_not_wait_has_no_path(slots):
    def queueing(loop, ideal):
        """Behind microcode, delays add some of their time though nothing waits for them."""
        return 5 * loop.names[ROTATE] + 0.6 * loop.names["NOT64r"] if loop.names[ROTATE] else ideal

    record = latency(ROTATE, *[queueing] * (slots > 1), RORX64ri=Cost(slots, (ALUS,), 1, waits=False))
    assert (record.status, record.reason) == ("unsupported", "no latency: op0 does not wait for op1")


def test_helpers_that_make_a_loop_of_their_own_are_no_path():
    def one_cycle_a_pass(loop, ideal):
        return 1 if loop.names["MOV64toPQIrr"] else ideal

    assert "does not wait" in latency("MOV64toPQIrr", one_cycle_a_pass).reason


@pytest.mark.parametrize(("ceiling", "bound"), [(3.5, "upper"), (2.5, "exact")])
def test_a_second_reading_takes_only_the_paths_asked_for_and_a_bound_will_do(ceiling, bound):
    [found] = latency("IMUL64rr", paths={("op2", "op0"): ceiling}).paths
    assert (found.source, summary(found)) == ("op2", ("ok", bound, 3))


def test_one_disturbed_timing_of_a_helper_does_not_count():
    def disturbed_once(loop, ideal):
        return ideal * (2 if set(loop.names) == {"XOR64rr"} and not loop.earlier else 1)

    record = latency("POPCNT64rm", disturbed_once, POPCNT64rm=Cost(1, (PORT_1,), 8))
    assert summary(path(record, "op1.base")) == ("ok", "exact", 8)


def test_a_fault_is_a_failed_record():
    record = latency("IMUL64rr", lambda *_: Failed("illegal instruction"))
    assert (record.status, record.reason, record.value) == ("failed", "illegal instruction", None)


@pytest.mark.parametrize("opcode", ["LDRQpost", "LD1Onev4s_POST"])
def test_a_load_that_writes_its_address_back_has_the_latency_of_its_data(opcode):
    record = latency(opcode, cpu="neoverse-v2")
    (write_back,) = [path for path in record.paths if path[:2] == ("op2.base", "op0")]
    assert write_back.bound == "exact"
    assert (record.bound, record.model) == ("upper", 6)
    assert record.value == max(path.value for path in record.paths if path.destination == "op1")


@pytest.mark.parametrize(
    ("is_merged_late", "ceiling", "cycles"), [(False, 0, 1), (False, 2.1, 1), (True, 0, 2)]
)
def test_a_one_cycle_operation_that_issues_late_in_some_rings_takes_one_cycle(
    is_merged_late, ceiling, cycles
):
    merge = "VPADDDZ128rrk"

    def late(loop, ideal):
        copies = loop.names[merge]
        return 2 * ideal if copies == 3 or (is_merged_late and copies == 1) else ideal

    record = latency(merge, late, cpu="skylake-avx512", paths={("op3", "op0"): ceiling})
    assert summary(path(record, "op3")) == ("ok", "exact", cycles)


def test_a_quarter_of_a_cycle_in_a_plain_trip_is_contention():
    def contended(loop, ideal):
        return ideal + 0.255 * ("MOVDI2PDIrm" in loop.names)

    steady, disturbed = (
        path(latency("PMOVZXBQrm", quirk), "op1.base") for quirk in (lambda _, ideal: ideal, contended)
    )
    assert steady.reference and disturbed.reference_value == steady.reference_value
    assert disturbed.uncertainty < 0.1


def test_a_fraction_of_a_loop_with_delays_is_no_finding_against_one_cycle():
    def contended(loop, ideal):
        copies, is_delayed = loop.names[ROTATE], len(loop.names) > 1
        return ideal + 0.09 * copies if is_delayed else 1.4 * copies or ideal

    record = latency(ROTATE, contended, RORX64ri=Cost(1, (PORT_1,), 1))
    assert (record.value, record.verdict) == (pytest.approx(1.11, abs=0.01), "agrees")


@pytest.mark.parametrize("contended_with_delays", [0, 1, 2])
def test_a_fraction_that_delays_drain_gives_way_to_whole_cycles(contended_with_delays):
    def contended(loop, ideal):
        copies, is_delayed = loop.names[ROTATE], len(loop.names) > 1
        if is_delayed:
            return ideal + 0.23 * copies * (loop.earlier < contended_with_delays)
        return 1.14 * copies or ideal

    record = latency(ROTATE, contended, RORX64ri=Cost(1, (PORT_1,), 1))
    assert (record.value, record.uncertainty) == pytest.approx((1, 0), abs=0.03)


@pytest.mark.parametrize(("plain", "delayed", "cycles"), [(5, 12, 5), (6, 6, 5)], ids=["stalls", "drains"])
def test_microcode_that_is_slower_behind_few_delays_than_many_still_waits(plain, delayed, cycles):
    """Zen 3's `lock xadd` and `mul` of 16 bits."""

    def uneven(loop, ideal):
        copies, delays = loop.names[ROTATE], loop.names["NOT64r"]
        if not copies:
            return ideal
        return delays + copies * (plain if not delays else delayed if delays < 12 * copies else cycles)

    found = path(latency(ROTATE, uneven), "op1")
    assert summary(found) == ("ok", "exact", cycles)
