"""The job script, and a run through an sbatch that starts its script here. No real Slurm is involved."""

import os
import sys

import pytest

SBATCH = """#!/bin/sh
echo "$@" > {folder}/arguments
for script; do :; done
cp "$script" {folder}/script
bash {folder}/script > {folder}/log 2>&1 < /dev/null &
echo Submitted batch job 4711
"""


def with_programs(folder, **programs):
    """All three are replaced, so that no test reaches a real Slurm."""
    for name, text in ({"squeue": "#!/bin/sh\necho 4711", "scancel": "#!/bin/sh\n"} | programs).items():
        (folder / name).write_text(text.format(folder=folder))
        (folder / name).chmod(0o755)
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_the_job_script(cli):
    kinds = "--sbatch", "--constraint=zen4 --time=20", "--sbatch", "-p arm"
    text = cli("fleet", "validate", "--slurm", 3, *kinds, "--jobs", 4, "--print-script").stdout
    zen, arm = (script.splitlines() for script in text.split("#!/usr/bin/env bash")[1:])
    directives = [line.removeprefix("#SBATCH ") for line in zen if line.startswith("#SBATCH")]
    assert {"-n 1", "--cpus-per-task=4", "--mem=4096M", "--exclusive"} < set(directives)
    assert directives[-1] == "--constraint=zen4 --time=20" and "#SBATCH -p arm" in arm
    assert arm[-1] == f"exec {sys.executable} -P -m pyexegesis fleet worker env --jobs 4"


@pytest.mark.timing
def test_the_script_starts_a_worker_holds_no_secret_and_is_cancelled(cli, add, tmp_path):
    environment = with_programs(tmp_path, sbatch=SBATCH, scancel='#!/bin/sh\necho "$@" > {folder}/cancelled')
    done = cli(
        *("fleet", "validate", "--slurm", "--listen", "127.0.0.1", "--wait", 60, "--opcode", add),
        *("--mode", "latency", "--db", tmp_path / "history.db", "--format", "jsonl"),
        env=environment,
    )
    assert [round(record["value"]) for record in done.records] == [1]
    assert (tmp_path / "arguments").read_text().startswith("--export=ALL ")
    assert not [name for name in ("arguments", "script", "log") if "BEGIN" in (tmp_path / name).read_text()]
    assert (tmp_path / "cancelled").read_text() == "4711\n"


def test_a_job_that_sbatch_refuses(cli, tmp_path):
    environment = with_programs(tmp_path, sbatch="#!/bin/sh\necho invalid partition >&2; exit 1")
    done = cli("fleet", "validate", "--slurm", "--listen", "127.0.0.1", env=environment, expect=2)
    assert "sbatch did not take the job: invalid partition" in done.stderr


def test_a_job_that_has_left_the_queue_is_not_waited_for(cli, tmp_path):
    environment = with_programs(tmp_path, sbatch="#!/bin/sh\necho Submitted batch job 12")
    done = cli("fleet", "validate", "--slurm", "--listen", "127.0.0.1", env=environment, expect=3)
    assert "no worker came" in done.stderr
