"""Chains through memory, on a core whose predictor renames only a loop of few loads, as Zen 3's does."""

import pytest
from measure.simulated import latency
from measure.test_sampling import Scripted

from pyexegesis.analysis.measured.latencies import LatencyFitter
from pyexegesis.analysis.measured.timings import TimingFitter
from pyexegesis.code.snippet import Snippet
from pyexegesis.formats.measurements import result_of
from pyexegesis.isa import Line
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Samples
from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.walks import with_few_reloads
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa

MOST_RENAMED = 24


def traits(loop, trait):
    return sum(trait in line.instruction.opcode.traits for line in loop.snippet.lines)


@pytest.mark.parametrize("forwarded", [7, 7.6], ids=["whole", "fractional"])
def test_a_chain_and_its_plain_trip_are_both_renamed(forwarded):
    def small_predictor(loop, ideal):
        if not (traits(loop, "load") and traits(loop, "store")):
            return ideal
        loads = traits(loop, "load") * loop.length / len(loop.snippet.lines)
        return 1 if loads <= MOST_RENAMED else forwarded

    [found] = [each for each in latency("RORX64mi", small_predictor).paths if each.source == "memory"]
    assert (found.value, found.reference_value) == (1, 1)


def user_cycles(lines, cycles):
    sampler = Sampler(Scripted(lambda repeats, count: Samples([cycles(repeats)] * count)))
    snippet = Snippet((Line(b"\x90", "nop"),) * lines, {}, None)
    return with_few_reloads(sampler, snippet, best_cycles(sampler, snippet))


def test_users_code_is_renamed_as_it_would_be_in_a_loop_of_its_own():
    found = user_cycles(3, lambda repeats: 3 if repeats < 8 else 9)
    assert (found.value, found.uncertainty) == pytest.approx((3, 0), abs=0.02)


def test_the_branch_of_a_short_loop_is_in_the_uncertainty_and_never_makes_the_value_too_low():
    found = user_cycles(10, lambda repeats: 2 + 1 / repeats if repeats < 4 else 9)
    assert found.value - found.uncertainty == pytest.approx(2)


def test_a_short_loop_that_is_no_quicker_changes_nothing():
    assert user_cycles(2, lambda repeats: 6 + (repeats < 20)).value == 6


@pytest.mark.parametrize(("opcode", "cycles", "renames"), [("SUB8mi", 7, False), ("SUB32mi", 1, True)])
def test_a_measured_model_renames_only_the_updates_that_the_core_does(opcode, cycles, renames):
    def reloading(loop, ideal):
        return cycles if traits(loop, "load") and traits(loop, "store") else ideal

    seen, cpu = result_of(latency(opcode, reloading)).observation, resolve("skylake")
    isa = load_isa(cpu.arch)
    fitter = TimingFitter(cpu.model, isa, LatencyFitter([seen], cpu.model, isa, 5, 6), 4)
    assert fitter.fit(isa.opcode(opcode), {"latency": seen}).renames == renames


def test_a_load_that_is_replayed_only_in_a_tight_chain_is_not_the_latency():
    def replayed(loop, ideal):
        updates = loop.names["XADD8rm"]
        return ideal + 7 * updates if updates > 1 and not loop.names["NOT64r"] else ideal

    plain, found = (
        {each.source: each.value for each in latency("XADD8rm", *quirk).paths if each.destination == "op0"}
        for quirk in ([], [replayed])
    )
    assert found["op2.base"] == pytest.approx(plain["op2.base"], abs=0.1)
