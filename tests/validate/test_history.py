import json
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from validate.scripted import ScriptedMeasurer, night, states

from pyexegesis import host
from pyexegesis.api.history import list_runs, prune
from pyexegesis.api.report import load_results
from pyexegesis.api.validate import Scope
from pyexegesis.errors import InputError
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.report.summary import summary_text
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.packing import Packer
from pyexegesis.validate.history.runs import list_runs as stored_runs
from pyexegesis.validate.history.schema import create_tables
from pyexegesis.validate.plan import interrupted_scope

HARDWARE = {(name, "latency"): 2 for name in ("ADD64rr", "SUB64rr", "AND64rr", "OR64rr")}
SWEEP = ["validate", "--mode=latency", "--opcode", "ADD*,SUB*,AND*,OR*,MUL*"]


def query(db, sql):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_a_run_reads_back_as_it_was(db):
    night(db, {("ADD64rr", "latency"): 1})
    written = night(db, HARDWARE | {("ADD64rr", "inverse_throughput"): 0.25})
    read = load_results(db=db)
    assert list(read.review.as_records()) == list(written.review.as_records())
    assert (read.review.exit_code, read.trends) == (1, {("znver3", "ADD64rr", "latency"): [1, 2]})
    assert query(db, "SELECT samples FROM records WHERE samples NOT NULL") == [("[0.25,0.25]",)]


@pytest.mark.parametrize("done", [2, 6], ids=["while measuring", "while confirming"])
def test_resume_measures_only_what_is_missing(db, done):
    with pytest.raises(KeyboardInterrupt):
        ScriptedMeasurer(HARDWARE, stop_after=done).night(db)
    assert [(run["state"], run["records"]) for run in list_runs(db)] == [("interrupted", min(done, 4))]
    assert query(db, "SELECT * FROM baselines") == []
    measurer = ScriptedMeasurer(HARDWARE)
    results = measurer.night(db, Scope(), resume=True)
    assert (len(measurer.measured), results.run.id, len(states(results))) == (8 - done, 1, 4)


def test_resume_never_mixes_two_models(db, models):
    with pytest.raises(KeyboardInterrupt):
        ScriptedMeasurer(HARDWARE, ["planted"], models["planted"], stop_after=2).night(db)
    measurer = ScriptedMeasurer(HARDWARE, ["planted"], models["corrected"])
    assert measurer.night(db, resume=True).run.id == 2
    assert "a new run starts" in measurer.warnings[0]


def test_records_that_never_come_exit_3_and_are_left_for_resume(db):
    measurer = ScriptedMeasurer(HARDWARE, ["znver3", "znver2"])
    measure = measurer.measure
    measurer.measure = lambda work, seed: measure({"znver3": work.get("znver3", ())}, seed)
    assert measurer.night(db).review.errors == ["no machine measured 4 records for znver2; --resume will"]
    measurer = ScriptedMeasurer(HARDWARE, ["znver3", "znver2"])
    assert (measurer.night(db, resume=True).review.exit_code, len(measurer.measured)) == (0, 8)


def night_without_znver2(db):
    measurer = ScriptedMeasurer(HARDWARE, ["znver3", "znver2"])
    measure = measurer.measure
    measurer.measure = lambda work, seed: measure({"znver3": work.get("znver3", ())}, seed)
    return measurer, measurer.night(db, resume=True)


def test_a_cpu_that_is_up_is_measured_each_night_while_another_is_down(db):
    for number in (1, 2, 3):
        measurer, results = night_without_znver2(db)
        assert (results.run.id, sum(seed == 0 for _, seed in measurer.measured)) == (number, 4)
        assert "resumed" not in results.name


@pytest.mark.parametrize(("hours", "is_resumed"), [(11, True), (23, False), (90 * 24, False)])
def test_only_a_recent_run_is_resumed_and_it_says_so(db, hours, is_resumed):
    with pytest.raises(KeyboardInterrupt):
        ScriptedMeasurer(HARDWARE, stop_after=6).night(db)
    query(db, f"UPDATE runs SET started = strftime('%Y-%m-%dT%H:%M:%S+00:00', 'now', '-{hours} hours')")
    with Database(db) as database:
        assert (interrupted_scope(stored_runs(database)) != Scope()) == is_resumed
    measurer = ScriptedMeasurer(HARDWARE)
    first_line = summary_text(measurer.night(db, resume=True)).partition("\n")[0]
    assert (len(measurer.measured), "resumed" in first_line) == (2 if is_resumed else 8, is_resumed)
    assert ("resuming run 1" if is_resumed else "a new run starts") in measurer.warnings[0]


def test_runs_at_once_share_a_new_database(db):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: night(db, HARDWARE).run.id, range(4)))
    assert sorted(runs) == [1, 2, 3, 4]
    assert query(db, "SELECT count(*) FROM records") == [(16,)]


def test_pruning(db, cli):
    for _ in range(5):
        night(db, HARDWARE)
    query(db, "UPDATE runs SET started = '2020-01-01T00:00:00+00:00' WHERE id <= 2")

    def numbers(records):
        return [record["run"] for record in records]

    assert numbers(prune(db, older_than_days=30, dry_run=True)) == [1, 2]
    assert numbers(prune(db, older_than_days=30, keep=4)) == [1]
    cli("history", "prune", "latest", "--db", db)
    cli("history", "prune", "--keep", 2, "--db", db)
    assert numbers(cli("history", "list", "--db", db, "--format=jsonl").records) == [3, 4]
    assert query(db, "SELECT DISTINCT run FROM records UNION SELECT run FROM batches WHERE run") == [
        (3,),
        (4,),
    ]
    assert "--keep" in cli("history", "prune", "--db", db, expect=2).stderr
    assert night(db, HARDWARE).run.id == 6


@pytest.mark.parametrize("order", list(permutations("123")), ids="".join)
def test_pruning_any_run_loses_nothing_of_another(db, order):
    records = {name: list(night(db, HARDWARE).review.as_records()) for name in "123"}
    assert query(db, "SELECT DISTINCT run FROM bases JOIN batches ON id = batch") == [(2,), (3,)]
    for name in order:
        prune(db, names=[name])
        del records[name]
        assert {run: list(load_results([run], db=db).review.as_records()) for run in records} == records
    assert query(db, "SELECT id FROM batches UNION SELECT batch FROM bases") == []
    for _ in range(2):  # the IDs of the batches that were bases are given out again
        written = night(db, dict(reversed(HARDWARE.items())))
        assert load_results(db=db).review.records == written.review.records


NUMBERS = st.floats(-1, 1e12) | st.integers(-9999, 10**16).map(lambda count: count / 1e4)


@given(st.none() | NUMBERS, st.lists(NUMBERS, min_size=1, max_size=3))
def test_the_view_of_records_gives_each_number_as_it_was(value, samples):
    with closing(sqlite3.connect(":memory:")) as connection:
        create_tables(connection)
        Packer(connection).add_records([(1, "cpu", "NOOP", "uops", "ok", value, None, None, None, samples)])
        [(read, text)] = connection.execute("SELECT value, samples FROM records")
    assert (read, json.loads(text)) == (value, samples)


def test_files_that_are_no_history_are_refused_and_left_alone(tmp_path):
    night(tmp_path / "newer", HARDWARE)
    query(tmp_path / "newer", "PRAGMA user_version = 99")
    query(tmp_path / "foreign", "CREATE TABLE mine (x)")
    (tmp_path / "text").write_text("notes\n" * 200)
    night(tmp_path / "cut", HARDWARE)
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:9000])
    causes = {"newer": "version 99", "foreign": "not a pyexegesis", "text": "not a database", "cut": "backup"}
    for name, cause in causes.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            night(tmp_path / name, HARDWARE)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(InputError, match="no history at"):
        list_runs(tmp_path / "missing")
    with pytest.raises(InputError, match="can write to"):
        night(tmp_path / "text" / "db", HARDWARE)


def finish_and_check(cli, db, *arguments):
    assert query(db, "PRAGMA integrity_check") == [("ok",)]
    (run,) = list_runs(db)
    assert run["state"] == "interrupted" and 0 < run["records"] < run["planned"]
    kept = set(query(db, "SELECT opcode, samples FROM records WHERE status = 'ok'"))
    cli(*arguments, "--db", db, "--resume", expect=None)
    assert [(each["state"], each["records"]) for each in list_runs(db)] == [("finished", run["planned"])]
    assert kept <= set(query(db, "SELECT opcode, samples FROM records"))


@pytest.mark.timing
def test_a_killed_run_leaves_a_whole_database(cli, db):
    night_run = subprocess.Popen([sys.executable, "-m", "pyexegesis", *SWEEP, "--db", db])
    try:
        while night_run.poll() is None and not (db.exists() and stored_any(db)):
            time.sleep(0.01)
    finally:
        night_run.kill()
    assert night_run.wait() == -signal.SIGKILL
    finish_and_check(cli, db, *SWEEP)


def stored_any(db):
    return query(db, "SELECT 1 FROM sqlite_schema WHERE name = 'records'") and query(
        db, "SELECT 1 FROM records"
    )


@pytest.mark.timing
def test_a_full_disk_leaves_a_whole_database(cli, db):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    assert "--resume" in cli(*SWEEP, "--db", db, expect=2, preexec_fn=fill_the_disk).stderr
    finish_and_check(cli, db, *SWEEP)


@pytest.mark.timing
def test_two_runs_on_one_core_take_turns(cli, db):
    core = host.topology.default_core()
    arguments = ["validate", "--mode=latency", "--opcode=ADD[6X]*rr", "--core", str(core), "--db", db]
    with Executor(Settings(), core=core, wait_for_core=True, warn=lambda message: None):
        second = subprocess.Popen([sys.executable, "-m", "pyexegesis", *arguments], stderr=subprocess.PIPE)
        assert b"waiting" in second.stderr.readline()
        assert not db.exists()
    second.communicate()
    (run,) = list_runs(db)
    metadata = run["hosts"][0]["metadata"]
    assert (run["state"], metadata["cores_used"]) == ("finished", [core])
    assert {"perf_version", "platform", "memory_bytes", "host_id"} <= metadata.keys()
