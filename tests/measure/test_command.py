import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

from pyexegesis import host
from pyexegesis.api.measure import measure

KEYS = {
    *(
        "opcode",
        "mode",
        "cpu",
        "host",
        "status",
        "reason",
        "source",
        "value",
        "uncertainty",
        "bound",
        "model",
    ),
    *("verdict", "paths", "ports", "asm", "seed", "helpers", "initial_values", "validation", "model_id"),
}
PLAN = ("measure", "--dry-run", "--cpu=znver3", "--mode=latency")


@pytest.mark.timing
def test_every_format_has_the_value(cli, add):
    command = ("measure", "--mode=latency", "--source=clock", "--opcode", add)
    [as_lines] = cli(*command, "--format=jsonl").records
    [as_json] = json.loads(cli(*command, "--format=json").stdout)
    [as_csv] = csv.DictReader(io.StringIO(cli(*command, "--format=csv").stdout))
    for record in (as_lines, as_json, as_csv):
        assert record.keys() >= KEYS
        assert (record["opcode"], record["status"], record["source"]) == (add, "ok", "clock")
        assert float(record["value"]) == pytest.approx(as_lines["value"], rel=0.05)
    assert {"from", "to", "value", "bound", "model"} <= json.loads(as_csv["paths"])[0].keys()
    table = cli(*command).stdout
    assert all(word in table for word in ("measured", "uncertainty", "model", "verdict", "clock", add))


@pytest.mark.timing
def test_a_host_that_llvm_does_not_know_is_measured_without_a_verdict(monkeypatch, add):
    unknown = host.detect()._replace(name=None)
    monkeypatch.setattr(host, "detect", lambda core=None: unknown)
    warnings = []
    [record] = measure("latency", opcodes=add, warn=warnings.append)
    assert (record.status, record.model, record.verdict) == ("ok", None, None)
    assert record.value > 0.9
    assert "no scheduling model" in warnings[0]


def test_a_dry_run_plans_for_any_cpu(cli):
    [record] = cli(*PLAN, "--opcode=IMUL64rr", "--format=jsonl").records
    assert (record["status"], record["value"], record["cpu"], record["model"]) == (
        "planned",
        None,
        "znver3",
        3,
    )
    assert "imulq" in cli(*PLAN, "--opcode=IMUL64rr").stdout


def test_only_an_opcode_named_by_itself_must_be_measurable(cli, tmp_path):
    done = cli(*PLAN, "--opcode=VADDPSZrr,ADD64rr", "--format=jsonl", expect=3)
    assert [record["status"] for record in done.records] == ["unsupported", "planned"]
    assert "avx512f" in done.stderr
    cli(*PLAN, "--opcode=VADDPSZr[r]")
    (tmp_path / "list").write_text("VADDPSZrr\n")
    cli(*PLAN, "--opcodes-file", tmp_path / "list")


def test_a_target_id_limits_the_instructions(cli):
    assert (
        "avx2"
        in cli(
            "measure", "--dry-run", "--cpu=znver3:avx2-", "--mode=all", "--opcode=VPADDDYrr", expect=3
        ).stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--opcode=ADD64r"], "ADD64rr"),
        (["--opcode=NOPE*"], "no opcode matches"),
        (["--opcode="], "names no opcode"),
        ([], "nothing to work on"),
        (["--all", "--opcode=ADD64rr"], "cannot be used together"),
        (["--all", "--cpu=zenver3"], "znver3"),
        (["--all", "--mode=latncy"], "did you mean latency"),
        (["--all", "--timeout=nan"], "--timeout"),
        (["--all", "--core=9999"], "core 9999"),
        (["--opcodes-file=missing.txt"], "missing.txt"),
        (["--opcode=ADD64rr", "--output=/dev/full"], "No space left"),
        (["--opcode=ADD64rr", "--output=/no/such/folder/x"], "cannot write"),
    ],
)
def test_bad_input_exits_2_with_the_cause(cli, arguments, message):
    assert message in cli(*PLAN, *arguments, expect=2).stderr


def test_another_architecture_can_only_be_planned(cli):
    other = "neoverse-n1" if host.ARCH == "x86_64" else "znver3"
    assert "--dry-run" in cli("measure", "--mode=latency", "--all", "--cpu", other, expect=2).stderr


def test_a_closed_pipe_ends_it_quietly():
    command = [sys.executable, "-m", "pyexegesis", *PLAN, "--all", "--format=jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["opcode"]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "pyexegesis", *PLAN, "--opcode=ADD64rr"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        2,
        "Error: cannot write standard output: No space left on device\n",
    )


def test_a_terminal_gets_a_progress_bar_with_the_time_left():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "pyexegesis", *PLAN, "--opcode=ADD*"]
    sized = os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=sized, check=True)
    assert b"00:00<" in os.read(screen, 4096)
