"""Night after night. znver3's model gives ADD64rr a latency of 1, and IMUL64rr 3."""

import random

import pytest
from validate.scripted import PLANTED, ScriptedMeasurer, import_model, night, states

from pyexegesis.api.history import prune
from pyexegesis.report.summary import summary_text

ADD, IMUL = ("ADD64rr", "latency"), ("IMUL64rr", "latency")
NAME = "IMUL64rr latency op1->op0"
PEERS = [(f"{name}{bits}rr", "latency") for name in ("AND", "OR", "XOR") for bits in (16, 32, 64)]


def outcome(*arguments, **policy):
    results = night(*arguments, **policy)
    return results.review.exit_code, states(results).get(NAME)


def test_a_first_finding_is_recorded_and_then_known(db):
    assert [outcome(db, {IMUL: 5}) for _ in range(2)] == [(0, "first"), (0, "known")]
    assert outcome(db, {IMUL: 5}, fail_on="any") == (1, "known")


def test_a_known_finding_is_measured_again_only_if_it_moved(db):
    night(db, {IMUL: 5, ADD: 3})
    measurer = ScriptedMeasurer({IMUL: 5, ADD: 2})
    measurer.night(db)
    assert [task.opcode for task, _ in measurer.measured] == ["IMUL64rr", *["ADD64rr"] * 8]


def test_a_new_finding_fails_every_night_until_it_is_accepted(db):
    night(db, {IMUL: 3})
    assert [outcome(db, {IMUL: 4}) for _ in range(3)] == [(1, "new")] * 3
    assert "hardware moved: 3.00 -> 4.00" in summary_text(night(db, {IMUL: 4}))
    assert outcome(db, {IMUL: 4}, update_baseline=True) == (0, "new")
    assert outcome(db, {IMUL: 4}) == (0, "known")


def test_a_models_edit_is_told_from_a_change_of_hardware(db, models):
    night(db, {IMUL: 3}, models["corrected"])
    assert "model moved: 3.00 -> 9.00" in summary_text(night(db, {IMUL: 3}, models["planted"]))
    assert outcome(db, {IMUL: 3}, models["planted"]) == (1, "new")
    (standing,) = night(db, {IMUL: 5}, models["planted"]).review.standings.values()
    assert standing == ("new", "both", 3, 3)
    assert outcome(db, {IMUL: 3}, models["corrected"]) == (0, None)


def test_a_model_that_moves_past_a_bound_is_new(db, models):
    nights = [outcome(db, {IMUL: ("upper", 7)}, models[name]) for name in ("corrected", "planted")]
    assert nights == [(0, None), (1, "new")]


def test_a_looser_bound_fixes_nothing(db):
    assert [outcome(db, {IMUL: value})[1] for value in (2, ("upper", 9))] == ["first", "changed"]


def test_a_port_that_the_model_starts_to_use_is_new(db, models, tmp_path):
    hardware = {("IMUL64rr", "uops"): {"": 3, "PlP0": 4, "confined": {"PlP0": 4, "PlP1": 0}}}
    assert states(night(db, hardware, models["planted"])) == {}
    text = PLANTED.replace("<WriteIMul, [PlP0]>", "<WriteIMul, [PlP0, PlP1]>").replace("= [4]", "= [4, 1]")
    results = night(db, hardware, import_model(text, tmp_path / "edited.model"))
    assert states(results) == {"IMUL64rr uops port:PlP1": "new"}


def test_a_port_that_was_too_vague_to_judge_has_no_baseline(db, models):
    for uops, confined, expected in [(1, {}, []), (2, {"PlP0": 2}, ["first"]), (3, {"PlP0": 3}, ["known"])]:
        hardware = {("IMUL64rr", "uops"): {"": 3, "PlP0": uops, "confined": {"PlP1": 0} | confined}}
        assert list(states(night(db, hardware, models["planted"])).values()) == expected


def test_an_error_that_was_corrected_is_new_when_it_returns(db, models):
    nights = [
        outcome(db, {IMUL: 3}, models[name])
        for name in ("planted", "worse", "corrected", "corrected", "planted")
    ]
    assert nights == [(0, "first"), (1, "worse"), (0, "fixed"), (0, None), (1, "new")]


def test_a_known_finding_fails_again_when_hardware_takes_it_further_from_the_model(db):
    assert [outcome(db, {IMUL: value})[1] for value in (5, 6, 4, 10, 3, 5)] == [
        *("first", "worse", "known", "worse", "fixed", "known")
    ]


def test_a_partial_run_replaces_nothing_else(db):
    night(db, {IMUL: 3, ADD: 1, ("IMUL64rr", "inverse_throughput"): 1})
    night(db, {ADD: 2, ("IMUL64rr", "inverse_throughput"): 2}, update_baseline=True)
    assert states(night(db, {IMUL: 4, ADD: 2})) == {NAME: "new", "ADD64rr latency op1->op0": "known"}


def test_each_target_id_has_its_own_baseline(db):
    night(db, {IMUL: 3})
    measurer = ScriptedMeasurer({IMUL: 4}, ["znver3", "znver3:avx2-"])
    standings = measurer.night(db).review.standings
    assert {key.cpu: each.state for key, each in standings.items()} == {
        "znver3": "new",
        "znver3:avx2-": "first",
    }


def test_pruning_keeps_the_baseline(db):
    night(db, {IMUL: 3})
    prune(db, keep=0)
    assert outcome(db, {IMUL: 4}) == (1, "new")


def test_a_value_on_the_edge_of_the_tolerance_wakes_nobody(db):
    assert [outcome(db, {IMUL: value})[0] for value in (3.28, 3.33, 3.29, 3.35, 3.31)] == [0] * 5


def test_a_slow_drift_is_seen(db):
    assert [outcome(db, {IMUL: value})[0] for value in (3, 3.2, 3.3, 3.9)] == [0, 0, 0, 1]


def test_a_value_with_two_speeds_wakes_nobody(db):
    steady = dict.fromkeys(PEERS, 1)
    night(db, {IMUL: 3, **steady})
    coin = random.Random(0)
    assert [outcome(db, {IMUL: lambda seed: coin.choice([3, 4]), **steady})[0] for _ in range(10)] == [0] * 10


def test_a_fluke_that_passes_on_the_first_night_is_checked_against_its_class(db):
    wrong = dict.fromkeys(PEERS, 2)
    night(db, wrong | {PEERS[-1]: lambda seed: 2 if seed else 1})
    assert night(db, wrong).review.exit_code == 0


def test_what_was_unstable_has_no_baseline(db):
    steady = dict.fromkeys(PEERS, 1)
    night(db, {IMUL: None, **steady})
    assert outcome(db, {IMUL: 5, **steady}) == (0, "first")


@pytest.mark.parametrize("noise", [None, lambda seed: 2 + 3 * seed], ids=["unstable", "unrepeatable"])
def test_a_noisy_host_exits_3_and_never_becomes_a_baseline(db, noise):
    results = night(db, {IMUL: 5, **dict.fromkeys(PEERS, noise)}, update_baseline=True)
    assert (results.review.exit_code, states(results)) == (3, {})
    assert "too noisy to judge: 9 of 10 records" in results.review.errors[0]
    assert outcome(db, {IMUL: 5}) == (0, "first")


def test_one_noisy_machine_does_not_spoil_the_others(db):
    hardware = {IMUL: 5, ("znver2", *IMUL): None}
    review = ScriptedMeasurer(hardware, ["znver3", "znver2"]).night(db).review
    assert [error.split()[0] for error in review.errors] == ["znver2-host"]
    assert outcome(db, {IMUL: 5}) == (0, "known")
