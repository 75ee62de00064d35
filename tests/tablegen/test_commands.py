import pytest
from tablegen.oracle import INCLUDES, TARGETS

from pyexegesis import host

SLIM = "-I", INCLUDES[0]


@pytest.fixture(scope="module")
def mini(cli, tmp_path_factory):
    """Imported with LLVM's real headers, found by default."""
    path = tmp_path_factory.mktemp("models") / "mini.model"
    cli("model", "import", TARGETS / "mini_x86.td", "--output", path)
    return path


def test_predict_lists_the_targets_opcodes_even_one_that_llvm_lacks(cli, mini):
    records = cli("predict", "--model", mini, "--cpu", "mini", "--all", "--format", "jsonl").records
    assert {each["opcode"]: each["latency"] for each in records if each["opcode"] != "LEA64r"} == {
        **dict.fromkeys(["ADD64rr", "CMOV64rr", "COPY", "XOR32rr"], 1),
        "ADD64rm": 5,
        "IMUL64rr": 3,
        "FUTURE64rr": 3,
    }


def test_show_gives_the_line_of_a_latency(cli, mini):
    lines = (TARGETS / "mini_x86.td").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "Latency = 9" in text)
    shown = cli("model", "show", "--model", mini, "--cpu", "mini-slow", "--opcode", "IMUL64rr").stdout
    assert f"latency 9, uops 1  (mini_x86.td:{line})" in shown


def test_the_model_file_carries_the_counters(cli, mini):
    (table,) = cli("counters", "mini", "--model", mini, "--format", "jsonl").records
    assert (table["cycles"], table["issue"]) == (
        "unhalted_core_cycles",
        {"MiniP0": "uops_dispatched_port:port_0"},
    )


@pytest.mark.timing
@pytest.mark.skipif(host.ARCH != "x86_64", reason="runs x86 code")
def test_a_measurement_refutes_the_wrong_model(cli, mini):
    what = "--mode", "latency", "--opcode", "IMUL64rr", "--format", "jsonl"
    (record,) = cli("measure", *what, "--model", mini, "--cpu", "mini-slow").records
    assert (record["model"], record["verdict"]) == (9, "differs")


def test_check_exits_0_for_a_sound_model_1_for_faults_and_2_for_a_syntax_error(cli, tmp_path):
    cli("model", "check", *SLIM, TARGETS / "constructs.td")
    faults = cli("model", "check", *SLIM, TARGETS / "faulty.td", "--format", "jsonl", expect=1).records
    lines = [int(each["location"].removeprefix("faulty.td:")) for each in faults]
    assert len(lines) > 20 and lines == sorted(lines)
    (tmp_path / "typo.td").write_text("def A;\ndef B\n")
    assert "typo.td:" in cli("model", "check", tmp_path / "typo.td", expect=2).stderr


def test_includes_come_from_beside_the_file_and_not_from_the_current_directory(cli, tmp_path):
    source = (TARGETS / "mini_x86.td").read_text()
    for name, latency in ("original", 9), ("edited", 11):
        (tmp_path / name).mkdir()
        (tmp_path / name / "top.td").write_text('include "model.td"')
        (tmp_path / name / "model.td").write_text(source.replace("Latency = 9", f"Latency = {latency}"))
    cli("model", "import", "../edited/top.td", "--output", "../edited.model", cwd=tmp_path / "original")
    what = "--cpu", "mini-slow", "--opcode", "IMUL64rr", "--format", "jsonl"
    assert cli("predict", "--model", tmp_path / "edited.model", *what).records[0]["latency"] == 11


def test_an_import_does_not_replace_an_included_file(cli, tmp_path):
    (tmp_path / "top.td").write_text('include "model.td"')
    (tmp_path / "model.td").write_text(source := (TARGETS / "mini_x86.td").read_text())
    cli("model", "import", "top.td", "--output", "model.td", cwd=tmp_path, expect=2)
    assert (tmp_path / "model.td").read_text() == source
