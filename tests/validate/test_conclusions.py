"""A run passes only if it judged something and found nothing, and it says first what failed."""

import re

import pytest
from validate.scripted import PLANTED, ScriptedMeasurer, import_model, night

from pyexegesis import host
from pyexegesis.api.compare import compare
from pyexegesis.api.report import load_results, write_accepted, write_html
from pyexegesis.api.validate import Scope
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.report.comparison import comparison_text
from pyexegesis.report.summary import summary_text

ADD, IMUL = ("ADD64rr", "latency"), ("IMUL64rr", "latency")
LOGIC = [(f"{name}{bits}rr", "latency") for name in ("AND", "OR", "XOR") for bits in (16, 32, 64)]


def banner(results, folder):
    write_html(results, folder / "page.html")
    return re.search(r'id="conclusion" class="(\w*)">(.*)</p>', (folder / "page.html").read_text()).groups()


@pytest.fixture(scope="module")
def modelless(tmp_path_factory):
    text = PLANTED + 'def : ProcessorModel<"bare", NoSchedModel, []>;\n'
    return import_model(text, tmp_path_factory.mktemp("bare") / "bare.model")


@pytest.mark.parametrize(("fail_on", "code"), [("new", 2), ("any", 2), ("never", 0)])
def test_a_cpu_without_a_model_is_measured_but_does_not_pass(db, tmp_path, modelless, fail_on, code):
    results = ScriptedMeasurer({IMUL: 3}, ["bare"], modelless).night(db, fail_on=fail_on)
    assert (results.review.exit_code, load_results(db=db).review.records[0].value) == (code, 3)
    assert summary_text(results).endswith("No value could be judged.")
    assert banner(results, tmp_path)[0] != "good"


def test_one_cpu_without_a_model_is_not_hidden_by_the_others(db, modelless):
    review = ScriptedMeasurer({ADD: 1}, ["planted", "bare"], modelless).night(db).review
    assert review.exit_code == 2
    assert "nothing was judged on bare" in review.errors[0]


@pytest.mark.timing
def test_a_model_file_that_lacks_this_host_fails_the_command(cli, db, tmp_path):
    model = import_model(PLANTED.replace("X86", "Other"), tmp_path / "other.model")
    opcode = {"x86_64": "ADD64rr", "aarch64": "ADDXrs"}[host.ARCH]
    options = "--mode=latency", "--opcode", opcode, "--db", db, "--model", model, "--fail-on=any"
    done = cli("validate", *options, expect=2)
    assert "Nothing new" not in done.stdout
    assert "Error: nothing was judged" in done.stderr


def test_a_run_with_nothing_measurable_is_an_error(db, tmp_path):
    results = ScriptedMeasurer({}).night(db, Scope(["latency"], ["ADD64r?"]), fail_on="any")
    assert results.review.exit_code == 3
    assert results.review.errors == [
        "nothing could be measured on znver3, so nothing was judged (not in the script)"
    ]
    with pytest.raises(InputError, match="left as it was"):
        write_accepted(results, tmp_path / "accepted.txt")


def test_a_sweep_that_mostly_fails_is_an_error(db):
    failed = Measurement(None, "latency", "", "", "failed", "the clock kept changing")
    review = night(db, {ADD: 1, **dict.fromkeys(LOGIC, failed)}).review
    assert (review.exit_code, review.errors) == (
        3,
        ["9 of 10 records failed on znver3 (the clock kept changing)"],
    )


@pytest.mark.parametrize("policy", [{"fail_on": "never"}, {"update_baseline": True}])
def test_new_findings_are_counted_even_if_they_do_not_fail(db, tmp_path, policy):
    night(db, dict.fromkeys(LOGIC, 1))
    for results in (night(db, dict.fromkeys(LOGIC, 2), **policy), load_results(db=db)):
        assert results.review.exit_code == 0
        assert banner(results, tmp_path) == ("", "9 findings new or worse. This run does not fail for them.")


def test_only_a_night_with_nothing_to_report_is_green(db, tmp_path):
    assert [banner(night(db, {IMUL: value}), tmp_path) for value in (5, 5, 9)] == [
        ("", "1 finding recorded for the first time, as the baseline."),
        ("good", "Nothing new to report."),
        ("bad", "1 finding new or worse. Fix the model, or accept with --update-baseline."),
    ]


def test_findings_outrank_an_opcode_that_cannot_be_measured(db):
    scope = Scope(["latency"], ["IMUL64rr", "ADD64rr"])
    codes = [
        ScriptedMeasurer({IMUL: value}).night(db, scope, fail_on="any").review.exit_code for value in (3, 5)
    ]
    assert codes == [3, 1]


def test_what_fails_a_run_is_listed_first(db, tmp_path):
    file = tmp_path / "accepted.txt"
    file.write_text("znver3 ADD64rr latency\n")
    hardware = {ADD: 9, ("PDEP64rr", "latency"): 4}
    text = summary_text(night(db, hardware, accepted=file, fail_on="any"))
    first_table = text.split("\n\n")[1]
    assert first_table.startswith("Findings that fail this run:")
    assert ("PDEP64rr" in first_table, "ADD64rr" in first_table) == (True, False)

    night(db, hardware | {ADD: 20})
    comparison = compare("1", "2", db=db, fail_on="any", accepted=file)
    assert [(each["opcode"], each["change"], each["fails"]) for each in comparison.changes] == [
        ("PDEP64rr", "known", True),
        ("ADD64rr", "worse", False),
    ]
    assert comparison_text(*comparison[:2], 0).startswith(
        "Findings on both sides (1), failing the comparison"
    )


def test_a_comparison_that_could_find_nothing_does_not_pass(db, modelless):
    for hardware in (dict.fromkeys([ADD, *LOGIC], 1), {ADD: 1, **dict.fromkeys(LOGIC)}):
        night(db, hardware)
    with pytest.raises(MeasurementError, match=r"2 cannot show that nothing changed: .*too noisy"):
        compare("1", "2", db=db, fail_on="new")
    with pytest.raises(InputError, match="nothing was judged on bare"):
        compare("1", "1", db=db, fail_on="any", cpu="bare", model=modelless)


def test_a_night_that_lost_a_cpu_keeps_its_new_findings_and_says_what_it_lacks(cli, db):
    for value in (3, 5):
        measurer = ScriptedMeasurer({IMUL: value}, ["znver3", "znver2"])
        measure = measurer.measure
        measurer.measure = lambda work, seed, measure=measure: measure(
            {"znver3": work.get("znver3", ())}, seed
        )
        measurer.night(db)
    done = cli("report", "--db", db)
    assert "1 finding new or worse" in done.stdout
    assert "no machine measured 1 records for znver2" in done.stderr
    assert [run["new"] for run in cli("history", "list", "--db", db, "--format=jsonl").records] == [0, 1]


def test_a_move_that_no_machine_is_left_to_confirm_raises_no_alarm(db):
    night(db, {IMUL: 3})
    measurer = ScriptedMeasurer({IMUL: 5})
    measure = measurer.measure
    measurer.measure = lambda work, seed: measure(work if seed < 2 else {}, seed)
    review = measurer.night(db).review
    assert (review.exit_code, review.standings) == (3, {})


def test_a_report_on_opcodes_that_agree_fits_no_model(db, monkeypatch):
    hardware = {("IMUL64rr", "latency"): 5, ("ADD64rr", "latency"): 1}
    ScriptedMeasurer(hardware).night(db, Scope(["latency"], ["IMUL64rr", "ADD64rr"]))
    assert load_results(db=db, opcodes="IMUL64rr").review.causes
    monkeypatch.delattr("pyexegesis.analysis.causes.find_causes")
    assert load_results(db=db, opcodes="ADD64rr").review.causes == []
