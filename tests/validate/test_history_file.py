"""The history as a file: shared, read-only, damaged, on a full disk, and as 0.1.0 left it."""

import os
import signal
import sqlite3
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from validate.scripted import ScriptedMeasurer, night
from validate.test_history import HARDWARE, query

from pyexegesis.api.history import list_runs, prune
from pyexegesis.api.report import load_results
from pyexegesis.core.keys import Key
from pyexegesis.errors import InputError
from pyexegesis.validate.history import database
from pyexegesis.validate.history.stored import load_baseline

NOBODY = 65534


@contextmanager
def in_child(action):
    """The child calls `action` with a function that waits. It is killed there when the block ends."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            action(lambda: (os.write(writer, b"waits"), time.sleep(60)))
        except BaseException as error:
            os.write(writer, repr(error).encode())
        finally:
            os._exit(1)
    os.close(writer)
    try:
        assert os.read(reader, 1000) == b"waits"
        yield
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def kill_after(db, script):
    def write(wait):
        connection = sqlite3.connect(db)
        connection.executescript(script)
        wait()

    with in_child(write):
        pass


def files(db):
    return {path.name: path.read_bytes() for path in db.parent.iterdir()}


WITH_LOG = "PRAGMA journal_mode = WAL; UPDATE runs SET seed = 7"
LEFT_BY = {
    "a run": lambda db: query(db, "UPDATE runs SET seed = 7"),
    "a run killed in a commit": lambda db: kill_after(
        db,
        "UPDATE runs SET seed = 7; PRAGMA cache_size = 1; BEGIN; UPDATE runs SET seed = 8;"
        "INSERT INTO batches VALUES (NULL, 1, zeroblob(200000))",
    ),
    "0.1.0": lambda db: (query(db, "UPDATE runs SET seed = 7"), query(db, "PRAGMA journal_mode = WAL")),
    "0.1.0, killed": lambda db: kill_after(db, WITH_LOG),
    "0.1.0, killed, and copied without its index": lambda db: (
        kill_after(db, WITH_LOG),
        os.unlink(f"{db}-shm"),
    ),
}


@pytest.mark.parametrize("writer", LEFT_BY)
def test_reading_changes_nothing_and_the_next_night_leaves_one_whole_file(db, writer):
    records = list(night(db, HARDWARE).review.as_records())
    LEFT_BY[writer](db)
    before = files(db)
    assert (
        [run["seed"] for run in list_runs(db)]
        == [7]
        == [run["seed"] for run in prune(db, keep=0, dry_run=True)]
    )
    assert list(load_results(db=db).review.as_records()) == records
    assert files(db) == before

    night(db, HARDWARE)
    assert [run["seed"] for run in list_runs(db)] == [7, 0]
    assert list(load_results(["1"], db=db).review.as_records()) == records
    assert (list(files(db)), query(db, "PRAGMA journal_mode")) == ([db.name], [("delete",)])


@pytest.mark.parametrize("writer", LEFT_BY)
def test_a_user_who_cannot_write_can_read(db, writer):
    night(db, HARDWARE)
    LEFT_BY[writer](db)

    def read(wait):
        os.seteuid(os.geteuid() or NOBODY)
        assert [run["seed"] for run in list_runs(path)] == [7]
        wait()

    # pytest's own directories are closed to other users.
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files(db).items():
            Path(folder, name).write_bytes(content)
            Path(folder, name).chmod(0o444)
        path = Path(folder, db.name)
        os.chmod(folder, 0o555)
        with in_child(read):
            pass


def test_a_live_run_is_left_alone_wherever_it_runs_and_resumed_once_killed(db):
    def run(wait):
        measurer = ScriptedMeasurer(HARDWARE)
        measurer.measure = lambda *_: wait()
        measurer.night(db)

    with in_child(run):
        query(db, """UPDATE runs SET owner = '["another host", 1, 0]'""")
        assert (prune(db, keep=0), list_runs(db)[0]["state"]) == ([], "running")
        assert night(db, HARDWARE, resume=True).run.id == 2
        assert [run["run"] for run in prune(db, names=["1", "2"])] == [2]
    assert night(db, HARDWARE, resume=True).run.id == 1


def test_a_live_run_of_0_1_0_is_left_alone(db):
    with pytest.raises(KeyboardInterrupt):
        ScriptedMeasurer(HARDWARE, stop_after=2).night(db)

    def run(wait):
        connection = sqlite3.connect(db)
        connection.executescript(WITH_LOG)
        wait()

    with in_child(run):
        assert (prune(db, keep=0), night(db, HARDWARE, resume=True).run.id) == ([], 2)
    assert len(prune(db, keep=0)) == 2


def test_the_history_never_takes_the_place_of_a_closed_standard_error(db):
    night(db, HARDWARE)

    def run(wait):
        os.close(2)
        with database.Database(db, write=True), suppress(OSError):
            os.write(2, b"a library's complaint")
        wait()

    with in_child(run):
        assert len(list_runs(db)) == 1


def test_a_run_that_is_deleted_under_it_says_so(db):
    hardware = {("ADD64rr", "latency"): lambda _: query(db, "DELETE FROM runs") or 1}
    with pytest.raises(InputError, match="deleted or taken over run 1"):
        night(db, hardware)


def test_measuring_goes_on_behind_a_slow_reader(db):
    night(db, HARDWARE)
    with closing(sqlite3.connect(db)) as reader:
        hardware = {
            ("ADD64rr", "latency"): lambda _: reader.executescript("BEGIN; SELECT * FROM runs") and 1,
            ("SUB64rr", "latency"): lambda _: reader.rollback() or 1,
        }
        assert len(night(db, hardware).review.records) == len(load_results(db=db).review.records) == 2


def test_pruning_frees_space_when_no_journal_can_be_written(db):
    for _ in range(2):
        night(db, HARDWARE)
    query(db, "INSERT INTO batches VALUES (NULL, 1, zeroblob(1000000))")
    size = db.stat().st_size
    # Only root can mount a small disk. SQLite follows no link, so this one denies it a journal too.
    os.symlink("nowhere", f"{db}-journal")
    assert [run["run"] for run in prune(db, keep=1)] == [1]
    assert db.stat().st_size < size - 900_000 and len(load_results(db=db).review.records) == 4


@pytest.mark.parametrize("checked_whole", [True, False], ids=["small", "large"])
def test_zeroed_bytes_anywhere_are_an_error_or_change_nothing(db, monkeypatch, checked_whole):
    if not checked_whole:
        monkeypatch.setattr(database, "_MOST_CHECKED_WHOLE", 0)

    def read():
        with database.Database(db) as opened:
            baseline = load_baseline(opened, [Key("znver3", *each) for each in HARDWARE])
        return list(load_results(db=db).review.as_records()), list_runs(db), baseline

    night(db, HARDWARE)
    whole, expected, refusals = db.read_bytes(), read(), 0
    for offset in range(0, len(whole), 256):
        if any(whole[offset : offset + 512]):
            db.write_bytes((whole[:offset] + bytes(512) + whole[offset + 512 :])[: len(whole)])
            try:
                assert read() == expected, offset
            except InputError as error:
                assert "damaged" in str(error), offset
                refusals += 1
    assert refusals > 20
