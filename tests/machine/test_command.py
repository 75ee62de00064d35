"""The command, and its facts in a validation."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from validate.scripted import PLANTED, ScriptedMeasurer, import_model, states

from pyexegesis.api import report
from pyexegesis.api.compare import compare
from pyexegesis.api.machine import machine
from pyexegesis.core.facts import Fact
from pyexegesis.core.measurement import Measurement
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records
from pyexegesis.measure.session import Settings
from pyexegesis.model.processor import resolve
from pyexegesis.report.machine import facts_text
from pyexegesis.report.summary import summary_text
from pyexegesis.validate.plan import make_plan

FACTS = Scope(modes=["machine"])


def record(value, bound="exact", *instructions):
    return Measurement(None, "parameter", "", "", "ok", value=value, bound=bound, instructions=instructions)


CORE = {
    ("dispatch_width", "parameter"): 8,
    ("reorder_buffer", "parameter"): 256,
    ("load_queue", "parameter"): record(400, "lower"),
    ("store_forwarding", "parameter"): 7,
    ("XOR32rr", "zero_idiom"): record(1, "exact", "XOR32rr EAX EAX EAX"),
    ("XOR8rr", "zero_idiom"): record(0, "exact", "XOR8rr AL AL AL"),
    ("ADD64rr+JCC_1(b)", "fusion"): 1,
    ("ADD64rr", "inverse_throughput"): 0.25,
}
FINDINGS = ["dispatch_width parameter", "load_queue parameter", "ADD64rr+JCC_1(b) fusion"]


def night(db, changes=(), scope=FACTS, **policy):
    return ScriptedMeasurer(CORE | dict(changes)).night(db, scope, **policy)


@pytest.mark.parametrize(
    ("scope", "has_facts", "has_opcodes"),
    [
        (Scope(), True, True),
        (Scope(modes=["Machine"]), True, False),
        (Scope(modes=["machine,uops"], opcodes=["ADD64rr"]), True, True),
        (Scope(opcodes=["ADD64rr"]), False, True),
        (Scope(modes=["uops"]), False, True),
    ],
)
def test_a_whole_validation_has_the_facts(scope, has_facts, has_opcodes):
    modes = {
        key.mode
        for key in make_plan(
            scope, [resolve("neoverse-n1" if scope.is_empty else "znver3")], Settings(), print
        ).tasks
    }
    assert ("parameter" in modes, "uops" in modes) == (has_facts, has_opcodes)


def test_facts_are_known_on_the_second_night_and_a_change_is_new(tmp_path):
    db = tmp_path / "lab.db"
    assert states(night(db)) == dict.fromkeys(FINDINGS, "first")
    second = night(db, {("reorder_buffer", "parameter"): 251})
    assert states(second) == dict.fromkeys(FINDINGS, "known") and second.review.exit_code == 0

    lost = record(0, "exact", "XOR32rr EAX EAX EAX")
    third = night(db, {("XOR32rr", "zero_idiom"): lost, ("store_forwarding", "parameter"): 9})
    assert states(third).items() >= {("XOR32rr zero_idiom", "new"), ("store_forwarding parameter", "changed")}
    text = summary_text(third)
    assert third.review.exit_code == 1 and "hardware moved: yes -> no" in text and ">=400" in text

    changes = compare("2", "3", db=db, fail_on="never").changes
    assert {(each["opcode"], each["change"]) for each in changes} == {
        ("XOR32rr", "new"),
        ("store_forwarding", "changed"),
    }


def test_one_process_that_reads_another_size_raises_no_alarm(tmp_path):
    night(tmp_path / "lab.db")
    halved_once = {("reorder_buffer", "parameter"): lambda seed: 256 if seed else 128}
    assert night(tmp_path / "lab.db", halved_once).review.exit_code == 0


def test_facts_are_accepted_and_a_mistyped_one_is_a_warning(tmp_path):
    accepted = tmp_path / "accepted.txt"
    report.write_accepted(night(tmp_path / "a.db", fail_on="never"), accepted)
    assert night(tmp_path / "b.db", fail_on="any", accepted=accepted).review.exit_code == 0
    accepted.write_text(accepted.read_text().replace("dispatch_width", "dispatch_widht"))
    measurer = ScriptedMeasurer(CORE)
    assert measurer.night(tmp_path / "c.db", FACTS, fail_on="any", accepted=accepted).review.exit_code == 1
    assert ["dispatch_width" in warning for warning in measurer.warnings] == [True]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_reports_are_made_from_a_validations_file_and_from_the_commands(tmp_path, form):
    results = night(tmp_path / "lab.db", scope=Scope(["machine", "inverse_throughput"], ["ADD64r[r]"]))
    facts = [each.fact for each in results.review.facts]
    for records in (results.review.as_records(), map(Fact.as_record, facts)):
        write_records(records, form, tmp_path / "saved")
        again = report.load_results([tmp_path / "saved"], cpu="znver4", warn=pytest.fail)
        read = {each.fact.name: each.fact[2:6] for each in again.review.facts}
        assert read["reorder_buffer"] == (256, "exact", 320, "differs")
        assert read["XOR32rr"] == (True, "exact", True, "agrees") and "XOR8rr" not in read
    for write in (report.write_html, report.write_junit, report.write_tablegen):
        write(again, tmp_path / write.__name__)
    assert "<td>load_queue<td>≥ 400<td>72" in (tmp_path / "write_html").read_text()
    assert "differs, the model lacks (1): ADD64rr+JCC_1(b)" in facts_text(facts)


def test_a_patch_to_a_models_width_and_tuning_is_judged_by_the_facts(tmp_path):
    night(tmp_path / "lab.db")
    feature = 'def Fusion : SubtargetFeature<"macrofusion", "Fuses", "true", "">;\n'
    narrow = PLANTED.replace("IssueWidth = 8", "IssueWidth = 4")
    fusing = PLANTED.replace("def : ProcessorModel", feature + "def : ProcessorModel").replace(
        "PlantedModel, []>", "PlantedModel, [], [Fusion]>"
    )
    old, new = (import_model(text, tmp_path / name) for text, name in ((narrow, "old"), (fusing, "new")))
    changes = compare(old, new, against=tmp_path / "lab.db", cpu="planted").changes
    fixed = [each["opcode"] for each in changes if each["change"] == "fixes"]
    assert fixed == ["dispatch_width", "ADD64rr+JCC_1(b)"]
    assert "issue_width" not in [each["path"] for each in changes]


def test_a_bound_that_another_night_may_make_exact_is_accepted(tmp_path):
    accepted = tmp_path / "accepted.txt"
    bounded = {("retire_width", "parameter"): record(6, "lower")}
    report.write_accepted(night(tmp_path / "a.db", bounded, fail_on="never"), accepted)
    exact = {("retire_width", "parameter"): 6}
    assert night(tmp_path / "b.db", exact, fail_on="any", accepted=accepted).review.exit_code == 0


def test_a_name_that_is_no_fact_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="reorder_buffer"):
        machine("reorder_bufer")


def test_every_program_runs_on_this_host():
    script = Path(__file__).parents[2] / "scripts/check_machine_programs.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0 and " 0 faults" in done.stdout, done.stdout + done.stderr


@pytest.mark.timing
def test_the_command_gives_whole_latencies_or_says_why_not(cli):
    done = cli("machine", "load_latency", "--wait=2", "--format=json", expect=None)
    [fact] = json.loads(done.stdout)
    assert (fact["kind"], done.returncode) == ("parameter", 3 * (fact["value"] is None))
    assert fact["reason"] if fact["value"] is None else 2 <= fact["value"] <= 7
