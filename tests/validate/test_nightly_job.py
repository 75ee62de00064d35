"""The manual's systemd unit and cron lines, run as those programs would run them."""

import configparser
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from validate.scripted import night

from pyexegesis.api.history import list_runs

PAGE = (Path(__file__).parents[2] / "docs/validation.md").read_text()
SECTION = PAGE.partition("## Every night")[2].partition("\n## ")[0]


def service():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(re.findall(r"```ini\n(.*?)```", SECTION, re.S)[0])
    return unit["Service"]


def shell(line, folder, scope="--mode latency --opcode 'ADD*rr,ADD?r[ir]'"):
    """With a short night, and a short history, in place of the manual's."""
    line = re.sub(r"(/opt/pyexegesis/bin/)?pyexegesis ", f"{sys.executable} -m pyexegesis ", line)
    line = line.replace("--all", scope).replace("--keep 30", "--keep 1")
    environment = os.environ | {"XDG_DATA_HOME": str(folder)}
    return subprocess.run(["sh", "-c", line], cwd=folder, env=environment, capture_output=True, umask=0o022)


@pytest.mark.timing
def test_the_unit_leaves_a_readable_report_and_prunes_after_any_night(tmp_path):
    unit = service()
    # systemd skips ExecStartPost after a failure, and hides a dynamic user's files under /var/lib/private.
    assert "ExecStartPost" not in unit and "DynamicUser" not in unit and unit["Type"] == "oneshot"
    night(tmp_path / "history.db", {("ADD64rr", "latency"): 1})
    assert shell(unit["ExecStart"], tmp_path).returncode in (0, 3)  # 3 on a noisy host
    assert all((tmp_path / name).stat().st_mode & 0o004 for name in ("report.html", "history.db"))
    assert shell(unit["ExecStopPost"], tmp_path).returncode == 0
    assert [run["run"] for run in list_runs(tmp_path / "history.db")] == [2]


def test_cron_mails_the_cause_of_a_failure_and_prunes_in_silence(tmp_path):
    validating, pruning = re.findall(r"^\d+ \d+ \* \* \* (.*)", SECTION, re.M)
    history = tmp_path / "pyexegesis/history.db"
    for _ in range(2):
        night(history, {("ADD64rr", "latency"): 1})
    assert b"unknown opcode" in shell(validating, tmp_path, "--opcode MISTYPED").stdout
    done = shell(pruning, tmp_path)
    assert (done.stdout + done.stderr, len(list_runs(history))) == (b"", 1)
