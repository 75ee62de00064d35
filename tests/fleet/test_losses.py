"""Workers, clients and schedulers that die in the middle of a run."""

import signal
import sqlite3
from contextlib import closing

import dask.config
import pytest
from fleet.rig import LAST, after, is_gone, machines_of, running_rig, until

from pyexegesis.fleet import nodes
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.stored import load_records

# Workers do not wait for the client, so one that is to die with work left must not get to the end.
UNFINISHING = {"stalls_at": LAST}
STUCK = {"stalls_at": "vp"}  # in its first batch


def assert_whole(results, db):
    """One run, in which each record is stored once."""
    assert results.review.exit_code == 0, results.review.errors
    with closing(sqlite3.connect(db)) as connection:
        [(planned, finished)] = connection.execute("SELECT planned, finished FROM runs")
        [(rows, opcodes)] = connection.execute("SELECT count(*), count(DISTINCT opcode) FROM records")
    assert finished and planned == rows == opcodes == len(results.review.records) > 300
    assert {record.status for record in results.review.records} == {"ok", "unsupported"}


def stored(db):
    with Database(db) as database:
        return {key: measurement_of(each) for key, each in load_records(database, 1).items()}


def test_the_batches_of_killed_workers_are_measured_elsewhere(rig):
    rig.add(first=STUCK, second=STUCK, survivor={})
    family = [child for name in ("first", "second") for child in rig.machines[name].children(recursive=True)]

    def kill():
        rig.kill("first")
        rig.kill("second", generation=2)
        until(lambda: "first" not in rig.present())

    results = rig.validate(progress=after(1, kill))
    assert_whole(results, rig.folder / "history.db")
    assert "survivor" in machines_of(results)
    assert any(each.startswith("lost the worker") and "first" in each for each in rig.warnings)
    until(lambda: all(map(is_gone, family)))


def test_losing_every_worker_exits_3_and_a_resumed_run_measures_only_the_rest(rig):
    db = rig.folder / "history.db"
    rig.add(first=UNFINISHING)
    results = rig.validate(progress=after(1, lambda: rig.kill("first")))
    assert results.review.exit_code == 3
    assert any("--resume" in error for error in results.review.errors)
    before = stored(db).keys()

    rig.add(second={})
    assert_whole(rig.validate(resume=True), db)
    assert before == {key for key, record in stored(db).items() if record.details["machine"] == "first"}


def test_a_worker_that_comes_late_takes_over(rig):
    rig.add(first=UNFINISHING)
    results = rig.validate(wait=60, progress=after(1, lambda: (rig.kill("first"), rig.start("late"))))
    assert_whole(results, rig.folder / "history.db")
    assert machines_of(results) == {each.name for each in results.run.machines} == {"first", "late"}


def test_batches_that_dask_gives_up_on_are_submitted_again(tmp_path):
    """It blames a task for the deaths of the workers that had it, as when a whole host goes."""
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), running_rig(tmp_path) as rig:
        rig.add(first=STUCK, survivor={})
        results = rig.validate(progress=after(1, lambda: rig.kill("first")))
    assert_whole(results, tmp_path / "history.db")


def test_a_worker_that_joins_shares_the_round_that_is_under_way(rig):
    def progress(records, total, label):
        for record in records:
            if "late" not in rig.machines:
                rig.add(late={})
            if record.observation.machine == "late" and not lost_before:
                lost_before.append(any("lost" in each for each in rig.warnings))
                rig.kill("first")
                rig.kill("second")
            yield record

    lost_before = []
    rig.add(first={"stalls_at": "vpm"}, second={"stalls_at": "vpm"})
    assert_whole(rig.validate(progress=progress), rig.folder / "history.db")
    assert lost_before == [False]


def test_a_worker_that_falls_silent_is_dropped(tmp_path, monkeypatch):
    """As when its host loses power, no connection closes."""
    monkeypatch.setitem(nodes._SETTINGS, "distributed.scheduler.worker-ttl", "1s")
    with running_rig(tmp_path) as rig:
        rig.add(silent=STUCK, survivor={})
        try:
            results = rig.validate(progress=after(1, lambda: rig.kill("silent", number=signal.SIGSTOP)))
        finally:
            rig.kill("silent")
    assert_whole(results, tmp_path / "history.db")
    assert any(each.startswith("lost the worker") and "silent" in each for each in rig.warnings)


def test_what_an_early_machine_measured_is_replaced_when_it_is_outvoted(rig):
    db = rig.folder / "history.db"
    rig.add(early={"cycles": 1.5})
    results = rig.validate(progress=after(1, lambda: rig.add(late={})))
    assert_whole(results, db)
    assert machines_of(results) == {each.details["machine"] for each in stored(db).values()} == {"late"}
    assert {value for check in results.review.checks for value in check.readings} == {1.0}
    assert any("measured afresh" in each for each in rig.warnings)


def test_a_lost_client_is_resumed(rig):
    def interrupt():
        raise KeyboardInterrupt

    rig.add(only={})
    with pytest.raises(KeyboardInterrupt):
        rig.validate(progress=after(100, interrupt))
    assert len(stored(rig.folder / "history.db")) == 99
    assert_whole(rig.validate(resume=True), rig.folder / "history.db")
