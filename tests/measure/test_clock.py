"""The clock meter on a simulated core, whose timer ticks once in a cycle at full speed."""

from collections import Counter
from itertools import pairwise

import pytest
from host.runs_code import check_ticks

from pyexegesis.arch.x86_64.assembly import op
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.clock import ClockMeter
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.runner import Loop, Progress, unpacked
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.sharing import SharingWatch
from pyexegesis.measure.windows import WindowLoop
from pyexegesis.model.processor import resolve
from rehearsal.runner import StandInRunner

CYCLES = {"NOOP": 0.25, "ADD64rr": 1, "IMUL32rr": 3, "VMULPSZrr": 4}
THROTTLED = {"NOOP": 1, "ADD64rr": 4, "IMUL32rr": 4, "VMULPSZrr": 4}


class Core(StandInRunner):
    def __init__(self):
        self.loops, self.throttled_runs, self.ticks_per_cycle = [], 0, 1

    def load(self, snippet, repeats, keep=False):
        self.loops.append(Counter(line.instruction.opcode.name for line in snippet.lines * repeats))
        return Loop(len(self.loops) - 1, 0, 0, repeats, snippet)

    progress = Progress

    def run(self, windows, probe):
        self.throttled_runs -= 1
        cycles = THROTTLED if self.throttled_runs >= 0 else CYCLES
        readings = []
        for entry, iterations in windows:
            trip = self.cycles_of(dict(self.loops[entry]), cycles)
            readings += [0, round((60 + trip * iterations) * self.ticks_per_cycle)]
        return readings

    def cycles_of(self, counts, cycles):
        return sum(cycles[name] * count for name, count in counts.items())


@pytest.fixture(scope="module")
def generator():
    return Generator(resolve("skylake-avx512"))


def multiply(meter, generator):
    snippet = generator.repeat(op("VMULPSZrr", "ZMM0", "ZMM0", "ZMM1"))
    return Sampler(meter).cycles(snippet, 60, latency_bound=True).value


def test_a_throttled_core_is_waited_for(generator):
    core = Core()
    meter = ClockMeter(core, generator)
    core.throttled_runs = 12
    assert multiply(meter, generator) == pytest.approx(4, rel=0.01)


def test_a_clock_rate_that_stays_low_is_accepted(generator):
    core = Core()
    meter = ClockMeter(core, generator)
    core.ticks_per_cycle = 4
    assert multiply(meter, generator) == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize(
    ("seconds", "running", "switches", "is_preempted"),
    [
        (30e-6, 29e-6, 0, False),
        (30e-6, 29e-6, 1, True),  # a process that only wakes
        (0.050, 0.025, 6, True),  # a busy one
        (0.050, 0.025, 0, True),  # the hypervisor's own scheduler
        (0.500, 0.4999, 5, False),  # the kernel's housekeeping
        (0.001, 0, 0, False),  # processor time in whole ticks
    ],
)
def test_a_run_that_lost_time_gives_no_samples(generator, seconds, running, switches, is_preempted):
    core = Core()
    meter = ClockMeter(core, generator)
    core.progress = iter([Progress(), Progress(seconds, running, switches)]).__next__
    samples = meter.sample(generator.repeat(generator.target.check_chain), 6000, 3)
    assert (bool(samples.preempted), bool(samples.cycles)) == (is_preempted, not is_preempted)


def watch_of(generator, width):
    target = generator.target
    return SharingWatch(Core(), generator.repeat(target.nop), generator.repeat(target.check_chain), width)


def is_steadily_quiet(watch, cycles, mean=None, nops_a_cycle=12, scatter=0):
    """`mean` is what a window takes over a long look."""

    def read(windows):
        nops = [510 * trips / nops_a_cycle for _, trips in unpacked(windows)[::3]]
        return [time for n, each in enumerate(nops) for time in (each * (1 + scatter * n), 0, mean or cycles)]

    return watch.is_quiet(cycles, read)


def test_a_sibling_that_only_pauses_is_still_there(generator):
    watch = watch_of(generator, 4)
    assert all(is_steadily_quiet(watch, 2000) for _ in range(6))
    looks = [(4000, None), (2000, 4000), (2000, 2000), (2000, 4000), (4000, None), (2000, 4000), (2000, 2000)]
    quiet = [is_steadily_quiet(watch, *each) for each in looks]
    assert quiet == [False, False, True, True, False, False, True]
    assert not is_steadily_quiet(watch, 4000) and not watch.looks_quiet(2000)


@pytest.mark.parametrize(
    ("cpu", "width"),
    [("znver4", 11), ("nehalem", 4), ("x86-64-v3", 4), ("sierraforest", 6), ("thunderx2t99", 4)],
)
def test_a_sibling_that_is_busy_from_the_start_is_seen(cpu, width):
    generator = Generator(resolve(cpu))
    watch = watch_of(generator, generator.target.nop_width)
    assert not any(is_steadily_quiet(watch, 3000, nops_a_cycle=width / 2) for _ in range(6))
    assert is_steadily_quiet(watch, 2000, nops_a_cycle=width) and not watch.looks_quiet(3000)


def test_a_sibling_that_dispatches_little_from_the_start_sets_no_standard(generator):
    watch = watch_of(generator, 12)
    assert not any(is_steadily_quiet(watch, 2500, scatter=0.002) for _ in range(6))
    assert is_steadily_quiet(watch, 2000) and not is_steadily_quiet(watch, 2500)


@pytest.mark.parametrize(
    ("cpu", "width", "entries"),
    [
        ("skylake", 4, 224),
        ("sapphirerapids", 6, 512),
        ("znver3", 6, 256),
        ("znver4", 12, 1264),
        ("znver5", 8, 448),
    ],
)
def test_a_sibling_that_only_holds_half_of_the_reorder_buffer_is_seen(cpu, width, entries):
    """It dispatches next to nothing, so NOPs alone keep their pace. Zen 4 keeps four NOPs in an entry."""

    class Partitioned(Core):
        room = entries

        def cycles_of(self, counts, cycles):
            chain, nops = counts.pop("IMUL32rr", 0), counts.pop("NOOP", 0)
            dispatched = max(nops / width, 3 * chain + max(chain + nops - self.room, 0) / width)
            return dispatched + super().cycles_of(counts, cycles)

    generator = Generator(resolve(cpu))
    meter, snippet = (
        ClockMeter(core := Partitioned(), generator),
        generator.repeat(generator.target.check_chain),
    )
    assert all(meter.sample(snippet, 60, 3).cycles for _ in range(6))
    core.room = entries // 2
    assert all(meter.sample(snippet, 60, 3).shared for _ in range(6))
    core.room = entries
    assert meter.sample(snippet, 60, 3).cycles


def test_nops_that_a_long_window_left_cold_are_not_taken_for_a_sibling(generator):
    class Forgetful(Core):
        def run(self, windows, probe):
            readings = super().run(windows, probe)
            for index, (earlier, later) in enumerate(pairwise(windows), 1):
                readings[2 * index + 1] += 3000 * (earlier[0] != later[0])
            return readings

    meter = ClockMeter(Forgetful(), generator)
    assert meter.sample(generator.repeat(generator.target.check_chain), 60, 3).cycles


def test_an_iteration_that_outlasts_a_steady_clock_has_the_drift_as_its_uncertainty(generator, monkeypatch):
    monkeypatch.setitem(CYCLES, "VMULPSZrr", 9e6)
    snippet = generator.repeat(op("VMULPSZrr", "ZMM0", "ZMM0", "ZMM1"))
    estimate = Sampler(ClockMeter(Core(), generator)).cycles(snippet, 1)
    assert (estimate.value, estimate.uncertainty) == pytest.approx((9e6, 0.012 * 9e6), rel=0.01)


def test_only_a_rate_of_nops_that_recurs_condemns_slower_ones(generator):
    watch = watch_of(generator, None)
    for cycles in (3000, 3000, 1500, 3000, 3000, 3000):
        assert is_steadily_quiet(watch, cycles)
    assert not is_steadily_quiet(watch, 6000)
    for _ in range(5):
        is_steadily_quiet(watch, 1500)
    assert not is_steadily_quiet(watch, 3000)


def test_an_interrupted_pilot_does_not_give_a_slow_loop_long_windows():
    trips = []

    def read(packed):
        windows = unpacked(packed)
        trips.extend(count for _, count in windows)
        interrupt = 5_000_000 * (len(trips) == 3)
        return [1_000_000 * count + interrupt * (count == 1) for _, count in windows]

    windows, loop = WindowLoop(Core(), 10_000, is_timer=False), Loop(0, 0, 0, 1, Snippet((), {}, None))
    windows.run(read, loop, windows.pilot(read, loop), 3, b"", b"")
    assert max(trips) <= 3


def test_a_rough_reading_is_near_and_is_withheld_beside_a_busy_sibling(generator):
    core = Core()
    meter, snippet = ClockMeter(core, generator), generator.repeat(op("IMUL32rr", "EAX", "EAX", "EBX"))
    assert meter.rough_cycles(snippet, 10) == pytest.approx(3, rel=0.01)
    core.throttled_runs = 2
    assert meter.rough_cycles(snippet, 10) is None


def test_the_driver_subtracts_each_window_s_readings():
    check_ticks()


def test_a_unit_serves_two_runs_unless_they_lie_far_apart(generator):
    class Idle(Core):
        gap = lengths = 0

        def time(self, windows):
            ticks, self.lengths = super().time(windows), len(unpacked(windows))
            self.now = self.gap = self.gap and self.gap + 600_000
            return ticks

    core = Idle()
    meter, snippet = ClockMeter(core, generator), generator.repeat(generator.target.check_chain)
    assert meter.sample(snippet, 60, 3).cycles == pytest.approx([3] * 3, rel=0.01)
    shared, core.gap = core.lengths, 1
    assert meter.sample(snippet, 60, 3).cycles == pytest.approx([3] * 3, rel=0.01)
    assert core.lengths > shared


def test_a_clock_that_changed_between_two_runs_spoils_only_one(generator):
    core = Core()
    meter, snippet = ClockMeter(core, generator), generator.repeat(generator.target.check_chain)
    core.ticks_per_cycle = 1.1
    assert "clock rate" in meter.sample(snippet, 60, 3).rejected
    assert meter.sample(snippet, 60, 3).cycles == pytest.approx([3] * 3, rel=0.01)


def test_a_short_body_s_pilot_outlasts_the_readings_that_hide_it():
    def read(windows):
        return [max(200, 20 * trips) for _, trips in unpacked(windows)]

    loop = Loop(0, 0, 0, 15, Snippet((), {}, None, is_straight=True))
    assert 500 <= WindowLoop(Core(), 10_000, is_timer=False).pilot(read, loop) < 1000


@pytest.mark.parametrize("share", [1 / 3, 1])
def test_a_brief_reading_is_calibrated_and_is_withheld_when_in_doubt(generator, share):
    core = Core()
    meter, snippet = ClockMeter(core, generator), generator.repeat(op("IMUL32rr", "EAX", "EAX", "EBX"))
    assert meter.brief_cycles(snippet, 10, 2.5, share) == pytest.approx(3, rel=0.01)
    # Its windows would be too short to read, or long enough to be pre-empted.
    assert [meter.brief_cycles(snippet, 10, expected, share) for expected in (12, 0.2)] == [None, None]
    core.throttled_runs = 1
    assert meter.brief_cycles(snippet, 10, 3, share) is None
    core.ticks_per_cycle = 0.95
    assert meter.brief_cycles(snippet, 10, 3, 1) is None


def test_nops_that_seem_quick_beside_a_sibling_set_no_standard(generator):
    watch = watch_of(generator, None)
    assert all(is_steadily_quiet(watch, 3000) for _ in range(6)) and not is_steadily_quiet(watch, 6000)
    assert not any(is_steadily_quiet(watch, 2400, mean=5000) for _ in range(6))
    assert is_steadily_quiet(watch, 3000)


@pytest.mark.parametrize("look", ["sample", "rough", "brief"])
def test_a_short_window_that_an_interrupt_left_cold_shortens_no_reading(generator, look):
    class Interrupted(Core):
        is_due = False

        def run(self, windows, probe):
            readings, ours = super().run(windows, probe), len(self.loops) - 1
            own = [at for at, (entry, _) in enumerate(windows) if entry == ours]
            if self.is_due and len(own) > 3:
                fewest = min(windows[at][1] for at in own)
                *_, first, second = [at for at in own if windows[at][1] == fewest]
                readings[2 * first + 1] += 300_000
                readings[2 * second + 1] += 1200
                self.is_due = False
            return readings

    sampler, snippet = Sampler(ClockMeter(core := Interrupted(), generator)), generator.target.check_chain
    core.is_due, snippet = True, generator.repeat(snippet)
    looks = {
        "sample": lambda: sampler.cycles(snippet, 60).value,
        "rough": lambda: sampler.rough_cycles(snippet, 60) or 3,
        "brief": lambda: sampler.brief_cycles(snippet, 60, 3, 24),
    }
    with sampler.in_sweep():
        cycles = looks[look]()
    assert (cycles, core.is_due) == (pytest.approx(3, rel=0.01), False)


def three_loops(generator, slowdown=1):
    """Of 1, 3 and 4 cycles. The second is `slowdown` times slower than it is said to be."""
    chains = generator.target.one_cycle_chain, generator.target.check_chain, op("VMULPSZrr", *["ZMM0"] * 3)
    paces = zip(chains, (1, 3 / slowdown, 4), strict=True)
    return [(generator.repeat(chain), 60, cycles) for chain, cycles in paces]


def values_of_each(sampler, loops):
    return [each and round(each.value, 2) for each in sampler.cycles_of_each(loops)]


def test_loops_in_one_run_each_get_their_own_value(generator):
    sampler = Sampler(ClockMeter(Core(), generator))
    assert values_of_each(sampler, three_loops(generator)) == [1, 3, 4]
    assert values_of_each(sampler, three_loops(generator, slowdown=3)) == [1, None, 4]


def test_a_sibling_beside_one_loop_of_a_run_spoils_those_on_both_sides_of_it(generator):
    class Shared(Core):
        is_due = False

        def run(self, windows, probe):
            readings = super().run(windows, probe)
            if self.is_due:
                last = max(at for at, (entry, _) in enumerate(windows) if entry == len(self.loops) - 2)
                readings[2 * (last + 2) + 1] *= 2
                self.is_due = False
            return readings

    sampler = Sampler(ClockMeter(core := Shared(), generator))
    core.is_due = True
    assert values_of_each(sampler, three_loops(generator)) == [1, None, None]


def test_long_windows_of_a_coarse_timer_share_a_run_unless_it_is_preempted(generator):
    class Coarse(Core):
        def run(self, windows, probe):
            return [each // 160 * 160 for each in super().run(windows, probe)]

    sampler = Sampler(ClockMeter(core := Coarse(), generator))
    assert values_of_each(sampler, three_loops(generator)) == pytest.approx([1, 3, 4], rel=0.01)
    core.progress = iter([Progress(), Progress(0.050, 0.025, 6)]).__next__
    with pytest.raises(Failed, match="another process"):
        sampler.cycles_of_each(three_loops(generator))
