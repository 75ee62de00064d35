import csv
import re
import shlex
from xml.etree import ElementTree

import pytest
from browser import in_page
from results.saved import foreign
from validate.scripted import night

from pyexegesis import host
from pyexegesis.api.report import load_results, write_html, write_junit
from pyexegesis.formats.writing import write_records

ADD, IMUL, RATE = ("ADD64rr", "latency"), ("IMUL64rr", "latency"), ("IMUL64rr", "inverse_throughput")
HOSTILE = "</script><img src=x onerror=document.title='owned'>&amp;]]>\x1b[2J\x00<!--"


def in_browser(results, folder, script, **options):
    write_html(results, folder / "page.html")
    return in_page(folder / "page.html", script, **options)


@pytest.fixture
def second_night(db):
    night(db, {IMUL: 3, ADD: 2, RATE: 1})
    return night(db, {IMUL: 5, ADD: 2, RATE: 1, ("IMUL64rr", "uops"): {"": 1, "Zn3ALU1": 1}})


@pytest.fixture
def hostile_file(tmp_path):
    common = {
        "cpu": "znver3",
        "mode": "latency",
        "value": 9,
        "model": 1,
        "verdict": "differs",
        "asm": [HOSTILE],
    }
    records = [
        common | {"opcode": None, "notes": [HOSTILE], "details": {"sched_class": HOSTILE}, "host": "=1+1"},
        common | {"opcode": "ADD64rr", "status": "failed", "reason": HOSTILE, "value": None},
    ]
    write_records(records, "jsonl", tmp_path / "<b>.jsonl")
    return tmp_path / "<b>.jsonl"


def test_the_summary_leads_with_what_is_new(cli, db, second_night):
    text = cli("report", "--db", db).stdout
    assert "findings: 1 new, 1 known" in text
    assert re.search(r"IMUL64rr +latency +op1->op0 +5.00 +3.00 +new +hardware moved: 3.00 -> 5.00", text)
    assert "pyexegesis measure --mode latency --opcode IMUL64rr --cpu znver3" in text


def test_junit_fails_just_what_fails_the_run(second_night, tmp_path):
    write_junit(second_night, tmp_path / "junit.xml")
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["6", "1", "0", "3"]
    failure = root.find("testsuite[@name='znver3.latency']/testcase[@name='IMUL64rr']/failure")
    assert "hardware moved" in failure.get("message") and "pyexegesis measure" in failure.text
    assert root.find(".//testcase[@name='ADD64rr']/skipped").get("message").startswith("known finding")


def test_junit_shows_a_noisy_host_as_an_error(db, tmp_path):
    write_junit(night(db, {IMUL: None}), tmp_path / "junit.xml")
    assert "too noisy" in ElementTree.parse(tmp_path / "junit.xml").find(".//error").get("message")


def test_users_text_stays_text(cli, hostile_file, tmp_path):
    assert "\x1b" not in cli("report", hostile_file, "--junit", tmp_path / "junit.xml").stdout
    assert HOSTILE[:50] in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    rows = csv.DictReader(cli("report", hostile_file, "--format=csv").stdout.splitlines())
    assert next(rows)["host"] == "'=1+1"
    script = (
        "return [document.title, ...['img, b:not(.tiles b)', '.snippet', '#details .command'].map(texts)]"
    )
    title, injected, snippets, (command,) = in_browser(load_results([hostile_file]), tmp_path, script)
    assert (title, injected, snippets) == ("pyexegesis: znver3", [], [HOSTILE])
    assert shlex.split(command)[-2:] == ["--asm", HOSTILE]


def test_results_of_measure_or_llvm_exegesis_have_findings_too(cli, tmp_path):
    (tmp_path / "typed.csv").write_text(
        "cpu,opcode,mode,value\nznver3,IMUL64rr,latency,5\nznver3,ADD64rr,latency,1\n"
    )
    records = cli("report", tmp_path / "typed.csv", "--format=jsonl").records
    assert [[found["state"] for found in record["findings"]] for record in records] == [["found"], []]
    assert "let Latency = 5;" in cli("report", tmp_path / "typed.csv", "--tablegen").stdout
    (tmp_path / "theirs.yaml").write_text(foreign("ADD64rr RAX RAX RCX", latency=1.0012))
    outputs = "--junit", "-", "--html", tmp_path / "page.html"
    assert "<testcase" in cli("report", tmp_path / "theirs.yaml", *outputs).stdout


def test_a_bad_output_path_is_refused_before_measuring(cli, db, tmp_path):
    assert (
        "directory" in cli("validate", "--db", db, "--html", tmp_path / "no" / "page.html", expect=2).stderr
    )
    assert "the history" in cli("validate", "--db", db, "-o", db, expect=2).stderr
    assert not db.exists()


@pytest.mark.timing
@pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code")
def test_a_snippet_is_validated_and_its_command_measures_it_again(cli, db, models, tmp_path):
    options = "--mode=latency", "--asm", "imul %rbx, %rax # <b>", "--cpu=planted", "--db", db
    cli("validate", *options, "--model", models["corrected"])
    text = cli("validate", *options, "--model", models["planted"], expect=1).stdout
    assert "model moved: 4.00 -> 9.00" in text
    command = shlex.split(re.search("again: pyexegesis (.*)", text)[1])
    assert cli(*command, "--format=jsonl").records[0]["verdict"] == "differs"
