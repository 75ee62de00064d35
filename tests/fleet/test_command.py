"""The commands, with real measuring."""

import json
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner
from fleet.rig import CORE_WAIT, NOISY, is_gone, judged, records_in, sockets_of, start_command, until

from pyexegesis import host
from pyexegesis.cli import fleet, main, validate
from pyexegesis.fleet.access import Credentials
from pyexegesis.fleet.clusters import Local
from pyexegesis.fleet.worker import ANNOUNCEMENT, spare_cores
from pyexegesis.host import topology
from pyexegesis.validate.doubts import _MOST_DOUBTFUL_SHARE

SWEEP = "--opcode", {"x86_64": "[A-P]*rr", "aarch64": "[A-U]*v4i32*,*Xr*"}[host.ARCH], "--mode", "throughput"


def test_it_takes_every_option_of_validate():
    def spellings(command):
        return {spelling for parameter in command.params for spelling in parameter.opts}

    assert spellings(validate.validate_command) < spellings(fleet.validate)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give one of --local"),
        ("--local 1 --slurm", "give one of --local"),
        ("--local 2 --jobs 2", "--jobs goes with --ssh or --slurm, not with --local"),
        ("--local 1 --tls-cert x", "--tls-cert goes with --scheduler"),
        ("--local 1 --print-script", "goes with --slurm"),
        ("--local 1 --wait nan", "--wait is nan"),
        ("--local 1 --cpu znver33", "did you mean znver3"),
        ("--local 1 --mode speed", "unknown mode"),
        ("--local 1 --model nowhere", "cannot read nowhere"),
        ("--local 1 --core 9999", "core 9999 is not one"),
    ],
)
def test_bad_usage(arguments, message):
    result = CliRunner().invoke(main, ["fleet", "validate", *arguments.split()])
    assert result.exit_code == 2 and message in result.output


def test_without_dask_it_says_what_to_install_and_the_rest_works(tmp_path):
    def run(*arguments):
        program = (
            "import sys; sys.modules.update(dask=None, distributed=None, dask_jobqueue=None)\n"
            "from pyexegesis.cli import main; main()"
        )
        return subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)

    refused = run("fleet", "validate", "--local", "1")
    assert refused.returncode == 2 and "pip install '.[fleet]'" in refused.stderr
    assert "--scheduler" in run("fleet", "validate", "--help").stdout


@pytest.mark.timing
def test_a_worker_owns_its_core_and_dasks_threads_keep_off_it():
    with Local(1).connect(print) as connection:
        client = connection.client
        [facts] = until(lambda: client.scheduler_info(n_workers=-1)["workers"], CORE_WAIT).values()
        [pid] = client.run(lambda: __import__("os").getpid()).values()
        core, worker = facts[ANNOUNCEMENT][5], psutil.Process(pid)
        [supervisor] = worker.children()
        assert (supervisor.num_threads(), supervisor.cpu_affinity()) == (1, [core])
        for thread in worker.threads():
            assert set(psutil.Process(thread.id).cpu_affinity()) == (spare_cores([core]) or {core})
    until(lambda: is_gone(worker) and is_gone(supervisor))


def test_sibling_threads_are_not_spare(monkeypatch):
    monkeypatch.setattr(topology, "allowed_cores", lambda: [0, 1, 2, 3])
    monkeypatch.setattr(topology, "siblings", lambda core: [core ^ 2])
    assert (spare_cores([0]), spare_cores([0, 1])) == ({1, 3}, set())


@pytest.mark.timing
def test_a_killed_client_leaves_nothing_and_resumes_to_the_values_of_one_process(cli, tmp_path):
    db, page = tmp_path / "history.db", tmp_path / "page.html"
    arguments = "validate", "--local", min(2, len(topology.physical_cores())), *SWEEP, "--db", db
    client = start_command(*arguments)
    until(lambda: records_in(db), CORE_WAIT)
    family = client.children(recursive=True)
    client.kill()
    client.communicate()
    until(lambda: all(map(is_gone, family)))

    resumed = judged(cli, *arguments, "--resume", "--html", page)
    records = resumed.records
    [run] = cli("history", "list", "--db", db, "--format", "jsonl").records
    assert run["state"] == "finished" and records_in(db) == len(records)
    assert 'id="matrix"' in page.read_text()
    alone = cli("measure", *SWEEP, "--format", "jsonl").records
    assert [each["opcode"] for each in records] == [each["opcode"] for each in alone]
    unsettled = [each for each in alone if each["status"] == "unstable"]
    if NOISY in resumed.stderr or len(unsettled) > _MOST_DOUBTFUL_SHARE * sum(
        bool(each["value"]) for each in alone
    ):
        pytest.skip("the host is too noisy for the values of two runs to be compared")
    pairs = [
        (one["value"], other["value"]) for one, other in zip(records, alone, strict=True) if other["value"]
    ]
    close = [value for value, expected in pairs if value == pytest.approx(expected, rel=0.05)]
    assert len(close) > 0.9 * len(pairs) > 100


@pytest.mark.timing
def test_your_own_scheduler_can_be_lost_and_the_run_resumed_on_another(cli, tmp_path):
    tls = []
    for option, text in zip(("--tls-ca-file", "--tls-cert", "--tls-key"), Credentials.fresh(), strict=True):
        (tmp_path / option[2:]).write_text(text)
        tls += option, str(tmp_path / option[2:])
    started = []

    def start_cluster():
        file = tmp_path / f"scheduler-{len(started)}.json"
        places = "--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        command = sys.executable, "-m", "distributed.cli.dask_scheduler", *places, "--scheduler-file", file
        started.append(psutil.Popen([*command, *tls], stderr=subprocess.DEVNULL))
        until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        started.append(start_command("worker", address, "--name", f"lent{len(started)}", *tls))
        return "validate", "--scheduler", address, *tls, *SWEEP, "--db", tmp_path / "history.db"

    try:
        client = start_command(*start_cluster(), "--wait", CORE_WAIT)
        scheduler, worker = started
        started.append(client)
        until(lambda: records_in(tmp_path / "history.db"), CORE_WAIT)
        assert len(sockets_of(worker.children(recursive=True))) == 1
        scheduler.kill()
        errors = client.communicate(timeout=60)[1]
        assert client.returncode == 3 and "lost the scheduler" in errors and "Traceback" not in errors
        assert "Traceback" not in worker.communicate(timeout=60)[1]

        records = judged(cli, *start_cluster(), "--resume").records
        assert {each["details"]["machine"] for each in records} == {"lent1", "lent4"}
    finally:
        for process in started:
            if process.poll() is None:
                process.terminate()
            process.communicate()
