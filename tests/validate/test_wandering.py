"""Steady values raise the alarm at the tolerance. Only those seen to wander get a wider band."""

import itertools

import pytest
from validate.scripted import ScriptedMeasurer, night, states

from pyexegesis.api.compare import compare
from pyexegesis.api.report import load_results, write_accepted
from pyexegesis.core.measurement import Measurement, Path
from pyexegesis.core.scope import Scope
from pyexegesis.formats.writing import write_records
from pyexegesis.measure.session import Settings
from pyexegesis.report.summary import summary_text
from pyexegesis.validate.run import Policy, run_validation

RATE = "inverse_throughput"
# znver3's model has 1, 1 and 0.25 for these.
IMUL, PEER, ADD = ("IMUL64rr", RATE), ("IMUL32rr", RATE), ("ADD64rr", RATE)
QUIET = {(f"{name}{bits}rr", "latency"): 1 for name in ("AND", "OR", "XOR") for bits in (16, 32, 64)}
COMPARES = [
    (f"VPCMP{test}{size}Z256rm{mask}", RATE) for test in ("EQ", "GT") for size in "BWDQ" for mask in ("", "k")
]
LOADING_ADD = ("VPADDDZ256rm", RATE)


def exit_codes(db, nights):
    return [night(db, hardware | QUIET).review.exit_code for hardware in nights]


def in_turn(*values):
    return lambda seed: values[seed % len(values)]


def reading(value, uncertainty=0.003, samples=()):
    return Measurement(
        None, RATE, "", "", "ok", value=value, uncertainty=uncertainty, bound="exact", samples=samples
    )


def saved(folder, name, hardware, cpu="znver3"):
    review = ScriptedMeasurer(hardware, [cpu]).night(folder / f"{name}.db").review
    write_records(review.as_records(), "jsonl", folder / name)
    return folder / name


@pytest.mark.parametrize("factor", [1.15, 1.28, 0.85])
def test_a_steady_throughput_that_moves_by_15_percent_is_new(db, factor):
    assert exit_codes(db, [{IMUL: 1}, {IMUL: 1.04}, {IMUL: factor}]) == [0, 0, 1]
    assert compare("1", "3", db=db, fail_on="new").fails


@pytest.mark.parametrize(
    ("key", "old", "state"), [(ADD, 0.25, "changed"), (IMUL, 0.33, "known")], ids=["agrees", "differs"]
)
def test_a_move_that_makes_no_new_finding_is_listed_too(db, key, old, state):
    night(db, {key: old})
    results = night(db, {key: old * 1.15})
    assert (results.review.exit_code, list(states(results).values())) == (0, [state])
    assert f"hardware moved: {old:.2f} -> {old * 1.15:.2f}" in summary_text(results)
    assert summary_text(results).endswith("1 value changed, with no new finding.")
    assert compare("previous", "latest", db=db).fails


def test_a_slower_value_is_confirmed_by_values_and_not_by_bounds(db):
    night(db, {IMUL: 0.33})
    measurer = ScriptedMeasurer({IMUL: 0.4})
    measurer.night(db)
    assert [task.ceiling for task, _ in measurer.measured] == [0] * 8


def test_repeats_that_go_both_ways_widen_that_value_on_that_cpu_alone(db):
    def states_on(hardware):
        review = (
            ScriptedMeasurer({IMUL: 1, PEER: 1} | QUIET | hardware, ["znver3", "znver2"]).night(db).review
        )
        return {
            (key.cpu, key.subject) for key, standing in review.standings.items() if standing.state == "new"
        }

    assert states_on({}) == states_on({("znver3", *IMUL): in_turn(1.25, 1.25, 1)}) == set()
    assert states_on({IMUL: 1.25, PEER: 1.25}) == {
        ("znver3", "IMUL32rr"),
        ("znver2", "IMUL32rr"),
        ("znver2", "IMUL64rr"),
    }
    assert ("znver3", "IMUL64rr") in states_on({IMUL: 1.5})


def test_one_disturbed_reading_widens_nothing(db):
    assert exit_codes(db, [{IMUL: 1}, {IMUL: lambda seed: 1 if seed else 1.3}, {IMUL: 1.25}]) == [0, 0, 1]


def test_a_value_that_has_gone_and_come_back_twice_wanders(db):
    values = [1, 1.25, 1.25, 1, 1.25, 1, 1.25, 1, 1.5]
    assert exit_codes(db, [{IMUL: value} for value in values]) == [0, 1, 1, 0, 1, 0, 0, 0, 1]
    assert compare("6", "7", db=db).changes == []
    assert compare("8", "9", db=db).fails


def test_a_value_that_follows_the_microcode_does_not_wander(db):
    def with_microcode(version):
        measurer = ScriptedMeasurer({IMUL: {"0x1": 1, "0x2": 1.25}[version]})
        measurer.machines[0].metadata["microcode"] = version
        return measurer.night(db)

    nights = [with_microcode(version) for version in ["0x1", "0x2"] * 4]
    assert [each.review.exit_code for each in nights] == [0, 1] * 4
    assert "Changed since run 7: microcode 0x1 -> 0x2" in summary_text(nights[-1])


def test_what_is_learned_outlasts_an_update_of_the_baseline(db):
    exit_codes(db, [{IMUL: 1}, {IMUL: in_turn(1.25, 1.25, 1)}])
    night(db, {IMUL: 1}, update_baseline=True)
    assert exit_codes(db, [{IMUL: 1.25}]) == [0]
    night(db, {IMUL: 2}, update_baseline=True)
    assert states(night(db, {IMUL: 1.25})) == {"IMUL64rr inverse_throughput": "known"}
    assert "hardware moved: 2.00 -> 1.25" in summary_text(night(db, {IMUL: 1.25}))


def two_speeds(value, caught):
    """A sweep in which `caught` mask compares show both speeds, and all else stays at `value`."""
    both = reading(0.5, 0.045, (0.5, 0.5, 0.5, 0.59, 0.59, 0.59))
    hardware = dict.fromkeys([*COMPARES, LOADING_ADD], reading(value))
    return hardware | dict.fromkeys(COMPARES[:caught], both)


@pytest.mark.parametrize("caught", [(8, 0), (0, 8), (2, 2)], ids=["before", "after", "too few"])
def test_opcodes_of_a_form_that_is_seen_at_two_speeds_may_have_either(tmp_path, caught):
    old, new = (
        saved(tmp_path, name, two_speeds(value, count), "znver4")
        for name, value, count in zip(("old", "new"), (0.5, 0.59), caught, strict=True)
    )
    moved = {each["opcode"] for each in compare(old, new).changes}
    others = COMPARES[2:] if caught == (2, 2) else []
    assert moved == {name for name, _ in [LOADING_ADD, *others]}


def test_a_third_speed_of_such_a_form_is_a_change(tmp_path):
    old, new = (saved(tmp_path, f"{value}", two_speeds(value, 8), "znver4") for value in (0.5, 0.75))
    assert len(compare(old, new).changes) == len(COMPARES) - 8 + 1


def test_the_ci_recipe_accepts_both_speeds(tmp_path):
    file = tmp_path / "accepted.txt"
    write_accepted(ScriptedMeasurer(two_speeds(0.5, 8), ["znver4"]).night(tmp_path / "1.db"), file)
    results = ScriptedMeasurer(two_speeds(0.59, 0), ["znver4"]).night(
        tmp_path / "2.db", accepted=file, fail_on="any"
    )
    assert [name for name, state in states(results).items() if state != "accepted"] == [" ".join(LOADING_ADD)]


def test_a_finding_that_would_fail_ci_must_hold_in_eight_processes(tmp_path):
    databases = (tmp_path / f"{number}.db" for number in itertools.count())
    for script, code in [(in_turn(*[1.3] * 7, 1), 0), (1.3, 1)]:
        assert night(next(databases), {IMUL: script} | QUIET, fail_on="any").review.exit_code == code


def test_a_scattered_reading_is_repeated_before_it_becomes_the_baseline(db):
    nights = [{IMUL: lambda seed: 1.5 if seed else reading(1.1, 0.1)}, {IMUL: 1.5}]
    assert exit_codes(db, nights) == [0, 0]


@pytest.mark.parametrize(
    ("samples", "change"), [((1, 1, 1), "new"), ((1, 1, 1, 1.6), "new"), ((1, 1, 1, 1.25), "changed")]
)
def test_a_lone_reading_is_no_alarm_at_a_speed_that_its_own_samples_show(tmp_path, samples, change):
    old, new = (
        saved(tmp_path, name, {IMUL: record})
        for name, record in [("old", reading(1, samples=samples)), ("new", reading(1.25))]
    )
    assert [each["change"] for each in compare(old, new).changes] == [change]


@pytest.mark.parametrize(("uncertainty", "change"), [(0.01, "new"), (0.15, "new"), (0.3, "changed")])
def test_a_lone_latency_is_no_alarm_if_another_path_of_its_opcode_scatters(tmp_path, uncertainty, change):
    def latencies(value):
        paths = Path("op1", "op0", value), Path("op2", "op0", 3, uncertainty=uncertainty)
        return {("IMUL64rr", "latency"): reading(value)._replace(paths=paths)}

    old, new = (saved(tmp_path, str(value), latencies(value)) for value in (3, 4))
    assert [each["change"] for each in compare(old, new).changes] == [change]


def test_a_record_that_gets_a_second_speed_keeps_its_snippet_in_the_history(db):
    hardware = {key: each._replace(asm=("one", "two")) for key, each in two_speeds(0.5, 8).items()}
    scope = Scope(["inverse_throughput"], [name for name, _ in hardware])
    run_validation(ScriptedMeasurer(hardware, ["znver4"]), scope, Policy(db), Settings(), keep_snippets=False)
    records = load_results(db=db).review.records
    assert any("related" in each.details for each in records)
    assert {each.asm for each in records} == {("one", "two")}
    assert sum(bool(each.samples) for each in records) == 8
