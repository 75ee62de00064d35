import json

import pytest
from validate.scripted import PLANTED, ScriptedMeasurer, import_model, night

from pyexegesis.api.compare import compare
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records

ADD, IMUL, RATE = ("ADD64rr", "latency"), ("IMUL64rr", "latency"), ("IMUL64rr", "inverse_throughput")


@pytest.fixture
def saved(tmp_path):
    def save(name, hardware, cpu="znver3", model=None):
        review = ScriptedMeasurer(hardware, [cpu], model).night(tmp_path / f"{name}.db").review
        write_records(review.as_records(), name.partition(".")[2], tmp_path / name)
        return tmp_path / name

    return save


def outcome(*arguments, **options):
    comparison = compare(*arguments, **options)
    return comparison.fails, [(each["opcode"], each["change"], each["moved"]) for each in comparison.changes]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (3, 3.1, (False, [])),
        (3.28, 3.33, (False, [])),
        (3, 4, (True, [("IMUL64rr", "new", "hardware")])),
        (4, 3, (True, [("IMUL64rr", "fixed", "hardware")])),
        (6, 5, (True, [("IMUL64rr", "changed", "hardware")])),
        (("upper", 4), ("upper", 6), (False, [("IMUL64rr", "changed", "hardware")])),
        (4, 12, (True, [("IMUL64rr", "worse", "hardware")])),
    ],
)
def test_two_files(saved, old, new, expected):
    assert outcome(saved("old.csv", {IMUL: old}), saved("new.json", {IMUL: new})) == expected


@pytest.mark.parametrize(("count", "fails"), [(1, False), (9, True)])
def test_a_uop_count_within_the_other_sides_bound_fails_nothing(saved, count, fails):
    uops = ("IMUL64rr", "uops")
    bound, exact = saved("bound.jsonl", {uops: ("upper", 4)}), saved("exact.jsonl", {uops: count})
    assert [compare(*pair).fails for pair in ((bound, exact), (exact, bound))] == [fails, fails]


def test_what_fails_can_be_chosen(saved):
    old, new = saved("old.jsonl", {IMUL: 6, ADD: 1}), saved("new.jsonl", {IMUL: 5, RATE: 1})
    fails = {choice: compare(old, new, fail_on=choice).fails for choice in ("change", "new", "any", "never")}
    assert fails == {"change": True, "new": False, "any": True, "never": False}
    assert [each["change"] for each in compare(old, new).changes] == ["changed", "added", "removed"]


def test_files_judged_by_two_models(saved, models):
    old, new = (
        saved(f"{name}.jsonl", {IMUL: 3}, "planted", models[name]) for name in ("planted", "corrected")
    )
    assert outcome(old, new) == (False, [("IMUL64rr", "fixed", "model")])
    assert outcome(new, old) == (True, [("IMUL64rr", "new", "model")])
    assert outcome(new, old, model=models["corrected"]) == (False, [])


def test_two_machines(saved):
    key = ("PDEP64rr", "latency")
    old, new = saved("old.jsonl", {key: 3}, "znver3"), saved("new.jsonl", {key: 18}, "znver2")
    (change,) = compare(old, new).changes
    assert (change["old_cpu"], change["cpu"], change["old_value"], change["new_value"]) == (
        "znver3",
        "znver2",
        3,
        18,
    )


def test_a_value_edited_by_hand_counts(saved, tmp_path):
    old = saved("old.jsonl", {IMUL: 3})
    (tmp_path / "new.jsonl").write_text(json.dumps(json.loads(old.read_text()) | {"value": 7}))
    assert outcome(old, tmp_path / "new.jsonl") == (True, [("IMUL64rr", "new", "hardware")])
    (tmp_path / "new.jsonl").write_text(json.dumps(json.loads(old.read_text()) | {"details": {"repeats": 3}}))
    with pytest.raises(InputError), pytest.warns(match=r"new.jsonl:1: .*details are damaged.*repeats"):
        compare(old, tmp_path / "new.jsonl")


def test_runs(cli, db, saved):
    for value in (3, 3, 4):
        night(db, {IMUL: value})
    assert cli("compare", 1, 2, "--db", db).stdout == "No changes.\n"
    assert "3.00 -> 4.00" in cli("compare", "previous", "latest", "--db", db, expect=1).stdout
    assert outcome(f"{db}:1", db)[0]
    assert outcome(saved("old.jsonl", {IMUL: 4}), db) == (False, [])
    assert "no run '9'" in cli("compare", 1, 9, "--db", db, expect=2).stderr


def test_a_patch_is_reviewed_on_every_cpu_that_it_touches(cli, saved, models):
    results = saved("results.jsonl", {IMUL: 3, ADD: 1, RATE: 1}, "planted", models["planted"])
    arguments = "compare", models["shared"], models["patched"], "--against", results
    changes = cli(*arguments, "--format=jsonl", expect=1).records
    assert {each["mode"] for each in changes} == {"latency"}
    assert {(each["cpu"], each["opcode"]): each["change"] for each in changes} == {
        ("planted", "ADD64rr"): "breaks",
        ("planted", "IMUL64rr"): "fixes",
        **{("planted", name): "unmeasured" for name in ("SUB64rr", "IMUL32rr")},
        **{("sibling", name): "unmeasured" for name in ("ADD64rr", "SUB64rr", "IMUL32rr", "IMUL64rr")},
    }
    assert "Breaks (1)" in cli(*arguments, expect=1).stdout
    assert not compare(models["planted"], models["corrected"], against=results).fails
    assert compare(models["planted"], models["worse"], against=results).changes[0]["change"] == "worsens"
    assert compare(models["planted"], models["planted"], against=results).changes == []


def test_a_renamed_resource_is_no_change_but_another_predicate_is(models, tmp_path):
    renamed = import_model(PLANTED.replace("PlLoad", "PlMemory"), tmp_path / "renamed.model")
    assert compare(models["planted"], renamed).changes == []
    edited = import_model(PLANTED.replace("Operand<1, 2>", "Operand<0, 1>"), tmp_path / "edited.model")
    assert {each["opcode"] for each in compare(models["planted"], edited).changes} == {"XOR64rr"}


def test_stats_files(cli, tmp_path):
    record = {"name": "f", "binary_hash": "0", "instructions": 3, "blocks": [], "static_cycles": 2}
    (tmp_path / "old").write_text(json.dumps(record))
    (tmp_path / "new").write_text(json.dumps(record | {"static_cycles": 5}))
    cli("compare", tmp_path / "old", tmp_path / "old")
    assert "static_cycles" in cli("compare", tmp_path / "old", tmp_path / "new", expect=1).stdout


def test_things_that_cannot_be_compared(saved, models):
    one, other = saved("one.jsonl", {IMUL: 3}), saved("other.jsonl", {ADD: 1})
    for arguments, options, cause in [
        ((one, models["planted"]), {}, "two of a kind"),
        ((one, other), {}, "no measured value in common"),
        ((one, one), {"against": other}, "--against is for"),
        ((models["planted"], "missing.model"), {}, "cannot read missing.model"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(*arguments, **options)
