"""The perf meter on a simulated PMU."""

from itertools import cycle

import pytest
from counters.fake_pmu import FakePmu

from pyexegesis.code.snippet import Snippet
from pyexegesis.counters.events import RAW, Encoding
from pyexegesis.counters.tables import CpuCounters
from pyexegesis.errors import MeasurementError
from pyexegesis.isa import Instruction, Line
from pyexegesis.measure.meter import UOPS, Failed
from pyexegesis.measure.perf.meter import PerfMeter
from pyexegesis.measure.perf.plan import Planner
from pyexegesis.measure.runner import Progress
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.tables import load_isa

EVENTS = ["cycles", "uops", "p0", "p1", "p2", "p3", "instructions", "l1d", "itlb", "branch", "absent"]
CODE = {event: code for code, event in enumerate(EVENTS)}
RATES = {"cycles": 3, "uops": 2, "p0": 0.25, "p1": 1, "p2": 0.5, "p3": 0.25, "instructions": 1}
RATES |= {"l1d": 0, "itlb": 0, "branch": 0}
TABLE = CpuCounters(
    "toy",
    "Toy",
    False,
    "cycles",
    "uops",
    {"P0": "p0", "P1": "p1", "P23": "p2 + p3", "Gone": "p0 + absent"},
    {
        "instructions-retired": "instructions",
        "l1d-cache-load-misses": "l1d",
        "l1d-cache-store-misses": "absent",
        "instruction-tlb-load-misses": "itlb",
        "branch-prediction-misses": "branch",
    },
    {event: Encoding(RAW, code) for event, code in CODE.items()},
    "",
    "",
    {},
)
SECOND_LONG_WINDOW = 5


def snippet_of(opcode):
    return Snippet((Line(b"1234", opcode, Instruction(load_isa("x86_64").opcode(opcode))),), {}, "R15")


NOP, MULTIPLY = snippet_of("NOOP"), snippet_of("IMUL64rr")


def machine(rates=(), **options):
    loop = {CODE["uops"]: 1, CODE["p0"]: 1, CODE["instructions"]: 2}
    return FakePmu({CODE[event]: rate for event, rate in (RATES | dict(rates)).items()}, loop, **options)


def meter_on(pmu, table=TABLE):
    return PerfMeter(pmu, Planner(pmu, table), NOP)


@pytest.mark.parametrize("rdpmc", [False, True])
@pytest.mark.parametrize(("counters", "taken"), [(8, 0), (4, 0), (4, 1), (2, 0)])
def test_events_are_split_over_runs_that_fit(counters, taken, rdpmc):
    pmu = machine(counters=counters, taken=taken, rdpmc=rdpmc)
    meter = meter_on(pmu)
    assert meter.events == [UOPS, "P0", "P1", "P23"]
    samples = meter.sample(snippet_of("IMUL64rr"), 10, 3, meter.events)
    assert samples.cycles == pytest.approx([3] * 3)
    # The loop's own uop and its two instructions are not the snippet's.
    for name, expected in {UOPS: 2, "P0": 0.25, "P1": 1, "P23": 0.75}.items():
        assert samples.events[name] == pytest.approx([expected] * 3, abs=0.001)
    assert samples.validation == {
        "instructions-retired": 1,
        "l1d-cache-load-misses": 0,
        "instruction-tlb-load-misses": 0,
        "branch-prediction-misses": 0,
    }
    assert max(map(len, pmu.groups.values())) <= counters - taken
    assert set(pmu.probes) == {"rdpmc" if rdpmc else "read"}


def test_cycles_may_be_a_sum():
    samples = meter_on(machine(), TABLE._replace(cycles="cycles + p1")).sample(snippet_of("IMUL64rr"), 10, 2)
    assert samples.cycles == pytest.approx([4, 4])


def test_rdpmc_readings_are_dropped_when_the_kernel_moved_a_counter():
    pmu = machine(rdpmc=True)
    meter = meter_on(pmu)
    pmu.reschedules = True
    assert meter.sample(snippet_of("IMUL64rr"), 10, 3).cycles == pytest.approx([3] * 3)
    assert pmu.probes[-2:] == ["rdpmc", "read"]


@pytest.mark.parametrize(("share", "cause"), [(0.6, "multiplexed"), (0, "never run")])
def test_multiplexed_and_unscheduled_samples_are_discarded(share, cause, monkeypatch):
    monkeypatch.setattr("pyexegesis.measure.sampling._REJECTED_SECONDS", 0)
    pmu = machine()
    meter = meter_on(pmu)
    pmu.running_share = share
    samples = meter.sample(snippet_of("IMUL64rr"), 10, 3)
    assert not samples.cycles and cause in samples.rejected
    with pytest.raises(Failed, match=cause):
        Sampler(meter).cycles(snippet_of("IMUL64rr"), 10)
    pmu.running_share = 1
    assert Sampler(meter).cycles(snippet_of("IMUL64rr"), 10).value == pytest.approx(3)


@pytest.mark.parametrize(
    ("pmu", "table", "cause"),
    [
        (machine(counters=1, taken=1), TABLE, "never run"),
        (machine({"cycles": 0}), TABLE, "counts nothing"),
        (machine(), TABLE._replace(cycles="absent"), "cpu PMU does not have"),
        (machine(), TABLE._replace(cycles="mistyped"), "no encoding"),
        (machine(), TABLE._replace(cycles=None), "no cycle counter"),
    ],
)
def test_a_useless_cycle_counter_is_an_error(pmu, table, cause):
    with pytest.raises(MeasurementError, match=cause):
        meter_on(pmu, table)
    assert not pmu.configs


def test_an_unimplemented_uops_event_is_not_offered():
    assert UOPS not in meter_on(machine({"uops": 0})).events


@pytest.mark.parametrize(
    ("event", "misses", "kept"),
    [
        ("l1d", 500, 2),
        ("itlb", 100, 2),
        ("branch", 200, 2),
        ("instructions", 900, 2),
        ("l1d", 9, 3),
        ("branch", 2, 3),
        ("instructions", 2, 3),
    ],
)
def test_a_disturbed_sample_is_rejected_only_if_it_matters(event, misses, kept):
    pmu = machine()
    meter = meter_on(pmu)
    meter.sample(snippet_of("IMUL64rr"), 10, 3)
    pmu.extra = lambda config, window: misses * (config == CODE[event] and window == SECOND_LONG_WINDOW)
    samples = meter.sample(snippet_of("IMUL64rr"), 10, 3)
    assert len(samples.cycles) == kept
    assert bool(samples.rejected) == (kept < 3)


@pytest.mark.parametrize("counters", [8, 2])
@pytest.mark.parametrize(
    ("opcode", "rates", "cause"),
    [
        ("IMUL64rr", {"l1d": 0.5}, "l1d-cache-load-misses"),
        ("MOV64rm", {"branch": 0.5}, "branch-prediction-misses"),
        ("IMUL64rr", {"instructions": 1.1}, "instructions-retired counted 1.10"),
        ("CLFLUSH", {"l1d": 0.5}, None),
        ("JCC_1", {"branch": 0.5, "instructions": 7}, None),
    ],
)
def test_steady_misses_are_allowed_only_to_code_that_can_cause_them(opcode, rates, cause, counters):
    samples = meter_on(machine(rates, counters=counters)).sample(snippet_of(opcode), 10, 3)
    assert len(samples.cycles) == (0 if cause else 3)
    assert cause in samples.rejected if cause else samples.rejected is None


@pytest.mark.parametrize("overhead", [57, 6000])
@pytest.mark.parametrize("alone", [True, False])
def test_samples_beside_a_busy_sibling_are_set_apart(alone, overhead):
    """The larger overhead is that of a hypervisor, which traps each rdpmc."""
    pmu = machine(rdpmc=True)
    pmu.overhead, pmu.nop_slowdown = overhead, 1 if alone else 2
    meter = PerfMeter(pmu, Planner(pmu, TABLE), NOP, SharingWatch(pmu, NOP, MULTIPLY, 4))
    samples = meter.sample(snippet_of("IMUL64rr"), 10, 3)
    assert (samples.cycles if alone else samples.shared) == pytest.approx([3] * 3)
    assert not (samples.shared if alone else samples.cycles)


@pytest.mark.parametrize(("switches", "is_preempted"), [(3, False), (100, True)])
def test_only_frequent_switches_spoil_the_cycles_and_none_the_uops(switches, is_preempted):
    """Counters stop while the thread is away, so a busy process costs little more than its switches."""
    pmu = machine({"cycles": 3000}, rdpmc=True)
    meter = meter_on(pmu)
    pmu.progress = cycle([Progress(), Progress(0.02, 0.01, switches)]).__next__
    samples = meter.sample(snippet_of("IMUL64rr"), 10, 3, [UOPS])
    assert (bool(samples.preempted), bool(samples.cycles)) == (is_preempted, not is_preempted)
    assert samples.events[UOPS] == pytest.approx([2] * 3, abs=0.001)


def test_the_scatter_of_trapped_readings_does_not_show():
    pmu = machine(rdpmc=True)
    pmu.overhead = 6000
    pmu.extra = lambda config, window: window * 7 % 5 * {CODE["cycles"]: 200, CODE["l1d"]: 20}.get(config, 0)
    assert meter_on(pmu).sample(snippet_of("IMUL64rr"), 10, 3).cycles == pytest.approx([3] * 3, rel=0.005)


def test_windows_are_lengthened_after_a_disturbed_pilot():
    pmu = machine(rdpmc=True)
    meter = meter_on(pmu)
    # The pilot's last window, and in a run one short window and one long one.
    pmu.extra = lambda config, window: {2: 5000, 5: 20}.get(window, 0) * (config == CODE["cycles"])
    assert meter.sample(snippet_of("IMUL64rr"), 10, 3).cycles == pytest.approx([3] * 3, rel=0.005)


@pytest.mark.parametrize(
    "rates", [{"cycles": 0.8}, {"cycles": 1, "instructions": 0}, {"cycles": 1, "l1d": 1}]
)
def test_counters_that_cannot_time_an_addition_are_refused(rates):
    meter_on(machine({"cycles": 1})).refuse_miscounts(snippet_of("ADD64rr"))
    with pytest.raises(MeasurementError, match="do not find one cycle"):
        meter_on(machine(rates)).refuse_miscounts(snippet_of("ADD64rr"))


def trusting_meter(pmu, **options):
    """Its first group has no room for the instruction TLB, and it has seen many clean runs."""
    meter = PerfMeter(pmu, Planner(pmu, TABLE), NOP, **options)
    for _ in range(500):
        assert len(meter.sample(MULTIPLY, 100, 3).validation) == 4
    return meter


def test_a_clean_sweep_leaves_one_group_on_and_reads_the_others_now_and_then():
    pmu = machine(counters=4, rdpmc=True)
    meter = trusting_meter(pmu)
    pmu.switches = 0
    kinds = [len(meter.sample(snippet_of("IMUL64rr"), 100, 3).validation) for _ in range(200)]
    assert (kinds.count(3), kinds.count(4)) == (198, 2) and pmu.switches <= 10


def test_every_group_is_always_read_if_the_caller_asks():
    meter = trusting_meter(machine(counters=4), validates_all=True)
    assert len(meter.sample(MULTIPLY, 100, 3).validation) == 4


def test_samples_that_disagree_have_the_other_groups_read():
    pmu = machine(counters=4, rdpmc=True)
    meter = trusting_meter(pmu)
    pmu.rates[CODE["itlb"]] = 0.1
    pmu.extra = lambda config, window: 900 * (config == CODE["cycles"] and window == SECOND_LONG_WINDOW)
    samples = meter.sample(snippet_of("IMUL64rr"), 100, 3)
    assert not samples.cycles and "instruction-tlb" in samples.rejected


def test_a_steady_disturbance_is_found_soon_and_then_watched_in_every_run():
    pmu = machine(counters=4, rdpmc=True)
    meter = trusting_meter(pmu)
    pmu.rates[CODE["itlb"]] = 0.1
    kept = [bool(meter.sample(MULTIPLY, 100, 3).cycles) for _ in range(150)]
    assert not any(kept[99:])


def test_one_switch_does_not_spoil_a_brief_run():
    """It can reach only one of the samples."""
    pmu = machine(rdpmc=True)
    meter = meter_on(pmu)
    pmu.progress = cycle([Progress(), Progress(0.002, 0.0001, 1)]).__next__
    assert meter.sample(MULTIPLY, 10, 3).cycles == pytest.approx([3] * 3)


def test_a_group_that_lost_its_counters_is_switched_on_afresh():
    pmu = machine(rdpmc=True)
    meter = meter_on(pmu)
    pmu.running_share = 0
    assert meter.sample(MULTIPLY, 10, 3).rejected and pmu.active is None
