"""The job script, and runs through stand-ins for Slurm's commands, which answer as Slurm 22.05's do."""

import os
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet.rig import (
    FEW,
    LAST,
    NOISY,
    SWEEP,
    Rig,
    after,
    judged,
    machines_of,
    records_in,
    start_command,
    until,
)
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.errors import InputError
from pyexegesis.fleet.access import VARIABLE, Access
from pyexegesis.fleet.slurm import Slurm

# A job is a file, CLUSTER/NUMBER, that holds its access. Each cluster counts from 1.
PROGRAMS = {
    "sbatch": f"""
        echo "$@" > arguments
        for script; do :; done
        cp "$script" script
        if grep -q nowhere script; then echo invalid partition >&2; exit 1; fi
        cluster=$(sed -n 's/^#SBATCH -M //p' script)
        queue=${{cluster:-local}}
        echo >> $queue.count
        number=$(wc -l < $queue.count)
        printenv {VARIABLE} > new; mv new $queue/$number
        [ ! -e hook ] || . ./hook
        echo $number${{cluster:+;$cluster}}""",
    "squeue": """
        case $1 in --clusters=*) echo CLUSTER: ${1#*=}; ls ${1#*=};; *) ls local;; esac""",
    "scancel": """
        echo "$@" >> cancelled
        case $1 in --clusters=*) cd ${1#*=}; shift;; --name=*) exit;; *) cd local;; esac
        rm -f $@""",
}
COMMAND = "validate", "--slurm", "--listen", "127.0.0.1"


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """All three commands are replaced, so that no test reaches a real Slurm."""
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}{text}\n")
        (tmp_path / name).chmod(0o755)
    for cluster in ("local", "other"):
        (tmp_path / cluster).mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    rig = Queue(None, None, tmp_path)
    yield rig
    rig.stop()


class Queue(Rig):
    def jobs(self):
        return sorted(f"{each.parent.name}/{each.name}" for each in self.folder.glob("*/[0-9]"))

    def run_job(self, job, name, **pretence):
        until(lambda: job in self.jobs())
        self.start(name, Access.from_line((self.folder / job).read_text()), **pretence)

    def submit(self, scope, *kinds, copies=1, **options):
        """A validation in the background."""
        cluster = Slurm(copies, kinds, listen="127.0.0.1")
        return ThreadPoolExecutor(1).submit(self.validate, scope, cluster=cluster, **{"wait": 100} | options)


def test_the_job_script(cli):
    kinds = "--sbatch", "--constraint=zen4 --time=20", "--sbatch", "-p arm"
    text = cli("fleet", "validate", "--slurm", 3, *kinds, "--jobs", 4, "--print-script").stdout
    zen, arm = (script.splitlines() for script in text.split("#!/usr/bin/env bash")[1:])
    directives = [line.removeprefix("#SBATCH ") for line in zen if line.startswith("#SBATCH")]
    assert {"-n 1", "--cpus-per-task=4", "--mem=4096M", "--exclusive"} < set(directives)
    assert directives[-1] == "--constraint=zen4 --time=20" and "#SBATCH -p arm" in arm
    assert arm[-1] == f"exec {sys.executable} -P -m pyexegesis fleet worker env --jobs 4"


@pytest.mark.timing
def test_the_script_starts_a_worker_holds_no_secret_and_is_cancelled(cli, add, slurm, tmp_path):
    (tmp_path / "hook").write_text("bash script > log 2>&1 &")
    done = judged(cli, *COMMAND, "--opcode", add, "--mode", "latency", "--db", tmp_path / "db")
    [record] = done.records
    assert NOISY in done.stderr or round(record["value"]) == 1
    assert (tmp_path / "arguments").read_text().startswith("--export=ALL ")
    assert not [name for name in ("arguments", "script", "log") if "BEGIN" in (tmp_path / name).read_text()]
    assert (tmp_path / "cancelled").read_text() == "1\n"


def test_work_starts_with_the_first_job_and_one_that_expires_is_replaced(slurm):
    run = slurm.submit(SWEEP, copies=2, progress=after(1, lambda: slurm.kill("first", 0, signal.SIGTERM)))
    slurm.run_job("local/1", "first", stalls_at=LAST)
    slurm.run_job("local/3", "replacement")
    results = run.result(60)
    assert results.review.exit_code == 0 and machines_of(results) == {"first", "replacement"}
    assert not slurm.jobs()


def test_a_job_is_compared_with_one_of_its_type_that_starts_after_it_has_ended(slurm):
    run = slurm.submit(SWEEP, progress=after(1, lambda: slurm.kill("slow")))
    slurm.run_job("local/1", "slow", cycles=1.5, stalls_at=LAST)
    slurm.run_job("local/2", "sound")
    results = run.result(60)
    assert results.review.exit_code == 0 and machines_of(results) == {"sound"}


@pytest.mark.parametrize("cpus", ["", "skylake,znver3"])
def test_a_type_that_comes_late_is_validated_and_no_job_idles_meanwhile(slurm, cpus):
    run = slurm.submit(FEW, "-C zen", "-M other", cpus=cpus)
    slurm.run_job("local/1", "zen")
    until(lambda: slurm.jobs() == ["other/1"] and records_in(slurm.folder / "history.db") == 2)
    slurm.run_job("other/1", "intel", cpu="skylake")
    results = run.result(60)
    assert results.review.exit_code == 0 and machines_of(results) == {"zen", "intel"}
    assert results.run.planned == len(results.review.records) == 4
    assert not slurm.warnings


def test_a_kind_of_job_that_never_starts_is_an_error(slurm, monkeypatch):
    monkeypatch.setattr("pyexegesis.fleet.slurm._QUEUE_SECONDS", 0)
    run = slurm.submit(FEW, "-C zen", "-p arm")
    slurm.run_job("local/1", "zen")
    until(lambda: slurm.jobs() == ["local/2"])
    (slurm.folder / "local/2").unlink()
    review = run.result(60).review
    assert review.exit_code == 3 and "'-p arm'" in review.errors[0] and len(review.records) == 2


@pytest.mark.parametrize(
    ("number", "is_submitting"), [(signal.SIGTERM, False), (signal.SIGHUP, True), (signal.SIGINT, True)]
)
def test_a_signal_cancels_its_own_jobs_and_no_others(slurm, tmp_path, number, is_submitting):
    (tmp_path / "local/1").write_text("another's")
    if is_submitting:
        (tmp_path / "hook").write_text("until [ -e signalled ]; do sleep 0.05; done")
    # Whatever started the tests may have left the signal ignored.
    client = start_command(
        *COMMAND,
        "--sbatch",
        "-M other",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    until(lambda: "other/1" in slurm.jobs())
    os.killpg(client.pid, number)
    (tmp_path / "signalled").touch()
    errors = client.communicate(timeout=60)[1]
    assert client.returncode == 128 + number and "Traceback" not in errors, errors
    assert slurm.jobs() == ["local/1"]


def test_a_job_that_sbatch_refuses_cancels_those_before_it(slurm):
    with pytest.raises(InputError, match="sbatch did not take the job: invalid partition"):
        slurm.submit(FEW, "-C zen", "-p nowhere").result(60)
    assert not slurm.jobs()
    assert (slurm.folder / "cancelled").read_text().startswith("1\n--name=pyexegesis-")


def test_a_job_that_has_left_the_queue_is_not_waited_for(cli, slurm, tmp_path):
    (tmp_path / "hook").write_text("rm local/1")
    assert "no worker came" in cli("fleet", *COMMAND, expect=3).stderr


WORDS = st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1, max_size=30)


@given(python=WORDS, options=WORDS)
def test_what_a_user_types_stays_one_word_or_one_directive_of_the_script(python, options):
    [script] = Slurm(kinds=[options], python=f"/{python}").scripts()
    lines = [line for line in script.split("\n") if line]
    [command] = [line for line in lines if not line.startswith("#")]
    assert shlex.split(command)[:3] == ["exec", f"/{python}", "-P"]
    assert f"#SBATCH {options}" in lines
