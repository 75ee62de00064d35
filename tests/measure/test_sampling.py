"""Statistics, against meters that give scripted samples."""

from itertools import cycle, islice

import pytest

from pyexegesis.api.measure import measure
from pyexegesis.code.snippet import Snippet
from pyexegesis.errors import InputError
from pyexegesis.isa import Line
from pyexegesis.measure import sampling
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed, Samples
from pyexegesis.measure.sampling import PREEMPTED, SHARED_CORE, Sampler

SNIPPET = Snippet((Line(b"\x90", "nop"),), {}, None)


class Scripted:
    source, events = "clock", ()

    def __init__(self, answer):
        self.answer, self.runs = answer, 0

    def sample(self, snippet, repeats, count, events=(), expected=0):
        self.runs += 1
        return self.answer(repeats, count)


def repeating(*values):
    stream = cycle(values)
    return Scripted(lambda _, count: Samples(list(islice(stream, count))))


def test_samples_that_agree_end_the_sampling():
    meter = repeating(3.0, 3.01, 2.99)
    estimate = Sampler(meter).cycles(SNIPPET, 100)
    assert (meter.runs, estimate.unstable, estimate.samples) == (1, None, [3.0, 3.01, 2.99])
    assert estimate.value == pytest.approx(3.0)


@pytest.mark.parametrize("outlier", [9.0, 2.0, -1.0])
def test_an_outlier_is_kept_and_does_not_count(outlier):
    estimate = Sampler(repeating(3.0, outlier, 3.0, 3.0, 3.0, 3.0)).cycles(SNIPPET, 100)
    assert (estimate.value, estimate.unstable) == (3.0, None)
    assert outlier in estimate.samples


def test_scatter_is_unstable():
    estimate = Sampler(repeating(*(1.07**power for power in range(36)))).cycles(SNIPPET, 100)
    assert "spans" in estimate.unstable
    assert estimate.uncertainty > 1


def test_a_long_snippet_is_not_sampled_until_its_timeout(monkeypatch):
    monkeypatch.setattr(sampling, "_LONGEST_SECONDS", -1)
    meter = repeating(9.0e6, 9.2e6, 9.4e6)
    estimate = Sampler(meter).cycles(SNIPPET, 1)
    assert (meter.runs, estimate.value, estimate.uncertainty) == (1, 9.2e6, 0.2e6)


def test_a_burst_on_the_sibling_thread_is_waited_out():
    meter = Scripted(lambda *_: Samples((), shared=[2.0] * 3) if meter.runs < 500 else Samples([1.0] * 3))
    estimate = Sampler(meter).cycles(SNIPPET, 100)
    assert (estimate.value, estimate.unstable) == (1.0, None)


def test_a_core_that_stays_shared_gives_latency_but_no_trusted_throughput(monkeypatch):
    monkeypatch.setenv("PYEXEGESIS_WAIT", "0.01")
    sampler = Sampler(Scripted(lambda *_: Samples((), shared=[2.0] * 3)))
    assert sampler.cycles(SNIPPET, 100).unstable == SHARED_CORE
    assert sampler.cycles(SNIPPET, 100, latency_bound=True).unstable is None


def test_runs_that_a_busy_sibling_gets_rejected_do_not_end_the_wait_for_it(monkeypatch):
    monkeypatch.setattr(sampling, "_REJECTED_SECONDS", -1)
    answers = [Samples((), rejected="drift"), Samples((), shared=[2.0] * 3)]
    meter = Scripted(lambda *_: answers[meter.runs % 2] if meter.runs < 900 else Samples([1.0] * 3))
    estimate = Sampler(meter).cycles(SNIPPET, 100)
    assert (estimate.value, estimate.unstable) == (1.0, None)


def test_samples_that_agree_because_all_were_preempted_are_unstable():
    sampler = Sampler(Scripted(lambda _, count: Samples((), preempted=[26e6] * count)))
    assert sampler.cycles(SNIPPET, 1, latency_bound=True).unstable == PREEMPTED
    assert best_cycles(sampler, SNIPPET).unstable == PREEMPTED


def test_one_preemption_costs_no_record_however_long_it_lasts(monkeypatch):
    monkeypatch.setattr(sampling, "_PREEMPTED_SECONDS", -1)
    meter = Scripted(lambda *_: Samples((), preempted=[1e9] * 3) if meter.runs == 1 else Samples([1.0] * 3))
    estimate = Sampler(meter).cycles(SNIPPET, 100)
    assert (estimate.value, estimate.unstable) == (1.0, None)


def test_a_slow_instruction_is_timed_in_runs_that_fit_between_preemptions():
    def cycles(repeats, count):
        return Samples((), preempted=[338] * count) if repeats * count > 20 else Samples([175] * count)

    estimate = best_cycles(Sampler(Scripted(cycles)), SNIPPET)
    assert (estimate.value, estimate.unstable) == (175, None)


def test_a_burst_of_rejected_runs_is_waited_out():
    meter = Scripted(lambda *_: Samples((), rejected="drift") if meter.runs < 900 else Samples([1.0] * 3))
    assert Sampler(meter).cycles(SNIPPET, 100).value == 1.0


def test_a_meter_that_rejects_everything_gives_no_value():
    with pytest.raises(Failed, match=r"^drift$"):
        Sampler(Scripted(lambda *_: Samples((), rejected="drift"))).cycles(SNIPPET, 100)


def test_a_clock_that_cannot_be_calibrated_is_never_trusted():
    assert (
        Sampler(Scripted(lambda *_: Samples([1.0] * 3, doubt="emulated"))).cycles(SNIPPET, 9).unstable
        == "emulated"
    )


def test_the_loop_and_the_front_end_do_not_show():
    def cycles(repeats, count):
        return Samples([(0.25 if repeats > 1500 else 0.125) + 0.5 / repeats] * count)

    assert best_cycles(Sampler(Scripted(cycles)), SNIPPET).value == pytest.approx(0.125, rel=0.015)


def test_a_fluke_that_no_second_run_confirms_is_dropped():
    meter = Scripted(lambda _, count: Samples([0.4 if meter.runs == 2 else 0.5] * count))
    assert best_cycles(Sampler(meter), SNIPPET).value == 0.5


def test_a_rare_state_without_stalls_is_found():
    assert best_cycles(Sampler(repeating(*[0.59] * 7, 0.5)), SNIPPET).value == 0.5


@pytest.mark.parametrize("cycles", [0.187, 0.4, 5 / 6, 1.0, 1.15, 1.2, 1.28, 2.26, 7.4])
def test_a_steady_value_has_a_small_uncertainty_whatever_its_fraction(cycles):
    estimate = best_cycles(Sampler(repeating(cycles)), SNIPPET)
    assert estimate.value == pytest.approx(cycles)
    assert estimate.uncertainty < 0.005 * cycles


@pytest.mark.parametrize("fast", [1.0, 1.15, 6.0])
def test_a_value_that_half_the_runs_reach_has_an_uncertainty_that_covers_the_others(fast):
    meter = Scripted(lambda _, count: Samples([fast * (1 if meter.runs % 2 else 1.3)] * count))
    estimate = best_cycles(Sampler(meter), SNIPPET)
    assert (estimate.value, estimate.uncertainty) == pytest.approx((fast, 0.15 * fast))


def test_a_run_that_is_no_quicker_is_not_settled_and_leaves_the_value_stable():
    meter = Scripted(lambda _, count: Samples([1.0, 1.0, 1.0] if meter.runs == 1 else [1.2, 1.0, 1.1]))
    estimate = best_cycles(Sampler(meter), SNIPPET)
    assert (meter.runs, estimate.value, estimate.unstable) == (2, 1.0, None)


def test_a_quicker_run_is_settled_before_it_counts():
    meter = Scripted(lambda _, count: Samples([0.8, 1.0, 1.0] if meter.runs == 2 else [1.0] * count))
    estimate = best_cycles(Sampler(meter), SNIPPET)
    assert (meter.runs, estimate.value, estimate.unstable) == (3, 1.0, None)


@pytest.mark.parametrize(("second", "runs"), [(0.7, 2), (0.8, 5)])
def test_a_loop_that_loses_to_its_rival_gets_two_runs_if_they_agree_and_else_one_round(second, runs):
    meter = repeating(*[0.7] * 3, *[second] * 3)
    assert (best_cycles(Sampler(meter), SNIPPET, rival=0.5).value, meter.runs) == (pytest.approx(0.7), runs)


def test_bodies_that_outgrow_the_uop_cache_are_no_scatter():
    meter = Scripted(lambda repeats, count: Samples([1.6 if repeats > 400 else 1.0] * count))
    estimate = best_cycles(Sampler(meter), SNIPPET)
    assert (estimate.value, estimate.uncertainty) == (1.0, pytest.approx(0, abs=0.01))


@pytest.mark.parametrize("text", ["soon", "-1", "nan", "1e9"])
def test_a_wait_that_is_no_number_of_seconds_is_refused(monkeypatch, text):
    monkeypatch.setenv("PYEXEGESIS_WAIT", text)
    with pytest.raises(InputError, match="PYEXEGESIS_WAIT"):
        measure("latency", opcodes="*", dry_run=True)


def test_a_sweep_settles_on_two_samples_and_a_second_loop_needs_no_pilot():
    asked = []

    class Meter:
        def sample(self, snippet, repeats, count, events=(), expected=0):
            asked.append((count, expected))
            return Samples([3.0] * count)

    sampler, generated = Sampler(Meter()), SNIPPET._replace(is_straight=True)
    for number, snippet in enumerate((generated, generated, SNIPPET, SNIPPET)):
        with sampler.in_sweep(), sampler.in_sweep(number == 1):
            assert sampler.cycles(snippet).value == 3
    assert asked == [(3, 0), (2, 3), (3, 0), (3, 0)]


@pytest.mark.parametrize(("quiet_seconds", "waits"), [(0.001, 0.02), (0.2, 2)])
def test_a_moment_of_quiet_restores_only_a_little_patience(monkeypatch, quiet_seconds, waits):
    now, pause = [0.0], (10, 10 + quiet_seconds)

    def answer(_, count):
        now[0] += 0.0005
        return Samples([3.0] * count) if pause[0] < now[0] <= pause[1] else Samples((), shared=[6.0] * count)

    monkeypatch.setattr(sampling.time, "monotonic", lambda: now[0])
    sampler = Sampler(Scripted(answer))
    while now[0] < pause[1]:
        last = sampler.cycles(SNIPPET)
    last = last if last.unstable else sampler.cycles(SNIPPET)
    assert (last.unstable, now[0] - pause[1]) == (SHARED_CORE, pytest.approx(waits, abs=0.015))
