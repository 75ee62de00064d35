"""What a fleet gains and what it costs. Run it on a quiet machine with at least two physical cores.

scaling   a whole sweep by one process, one worker and two, and how far their values agree
overhead  with a simulated meter: the client's processor time for a record, and the fleet that it can feed
"""

import argparse
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sweeps import PYEXEGESIS, values

from pyexegesis.core.scope import Scope
from pyexegesis.fleet.clusters import Local
from pyexegesis.fleet.scheduling import Fleet
from pyexegesis.fleet.supervisor import PACKAGE, RunConfig
from pyexegesis.measure.session import Settings
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.journal import Journal
from pyexegesis.validate.run import Policy, run_validation

RUNS = {
    "one process": ["validate"],
    "one process again": ["validate"],
    "one worker": ["fleet", "validate", "--local", "1"],
    "two workers": ["fleet", "validate", "--local", "2"],
}


def whole_run(command, modes):
    """Its wall time, its values and its number of records. Writing the records out is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        db = ["--db", Path(folder, "history.db")]
        start = time.perf_counter()
        subprocess.run([*PYEXEGESIS, *command, "--mode", modes, *db], stdout=subprocess.DEVNULL, check=True)
        seconds = time.perf_counter() - start
        lines = subprocess.check_output([*PYEXEGESIS, "report", "latest", *db, "--format", "jsonl"])
    records = [json.loads(line) for line in lines.splitlines()]
    return seconds, values({(each["opcode"], each["mode"]): each for each in records}), len(records)


def agreement(found, reference):
    """A value that only the reference has counts against it."""
    keys = [key for key, value in reference.items() if value is not None]
    close = sum(
        found.get(key) is not None and abs(found[key] - reference[key]) <= 0.05 * abs(reference[key])
        for key in keys
    )
    return f"{close / len(keys):.2%} of {len(keys):,} values within 5%"


def scaling(modes, repeats):
    """Returns one worker's seconds for a record."""
    seconds = {name: [] for name in RUNS}
    for _ in range(repeats):
        reference = None
        for name, command in RUNS.items():
            taken, found, records = whole_run(command, modes)
            load = os.getloadavg()[0]
            seconds[name].append(taken)
            agreed = agreement(found, reference) if reference else ""
            print(f"{name:18} {taken:6.1f} s  load {load:.1f}  {agreed}", flush=True)
            reference = reference or found
    alone, one, two = (
        statistics.median(seconds[name]) for name in ("one process", "one worker", "two workers")
    )
    print(f"two workers are {one / two:.2f} times as fast as one, and {alone / two:.2f} times one process")
    return one / records


class TimedFleet(Fleet):
    """Keeps one copy of each record, and the main thread's time for getting them."""

    seconds = copying = 0.0
    first_round = None

    def measure(self, work, seed):
        start = time.thread_time()
        records = list(super().measure(work, seed))
        self.seconds += time.thread_time() - start
        start = time.thread_time()
        self.first_round = self.first_round or pickle.dumps(records)
        self.copying += time.thread_time() - start
        yield from records


def overhead(modes, seconds_a_record):
    """Costs are for a record of the run, with its share of the repeats that confirm findings."""
    from fleet.meter import Meter
    from simulated_hardware import SimulatedHardware

    settings = Settings(hardware=SimulatedHardware(Meter))
    with tempfile.TemporaryDirectory() as folder, Local(2).connect(print) as connection:
        fleet = TimedFleet(connection, [], RunConfig(settings), None, 60, print)
        process, thread = time.process_time(), time.thread_time()
        results = run_validation(fleet, Scope([modes]), Policy(Path(folder, "run.db")), settings)
        process = time.process_time() - process - fleet.copying
        thread = time.thread_time() - thread - fleet.copying
        records = pickle.loads(fleet.first_round)
        with Database(Path(folder, "again.db"), create=True) as database:
            start = time.thread_time()
            with Journal(database) as journal:
                journal.start("", len(records), 0, {})
                for record in records:
                    journal.add(record)
                journal.commit()
            storing = time.thread_time() - start
    count = len(results.review.records)
    costs = {
        "Dask's scheduler and TLS": process - thread,
        "sending tasks, unpacking records": fleet.seconds,
        "the database": storing,
        "findings and the rest": thread - fleet.seconds - storing,
        "the whole client": process,
    }
    print(f"{count:,} simulated records; a real one takes a worker {seconds_a_record * 1e6:.0f} us")
    for name, seconds in costs.items():
        limit = seconds_a_record * count / seconds
        print(
            f"{name:34} {seconds / count * 1e6:6.1f} us a record, which limits a run at {limit:.0f} workers"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mode", default="all")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--overhead-only", type=float, metavar="US", help="with this time for a real record")
    options = parser.parse_args()
    # The workers import the simulated meter.
    tests = str(Path(__file__).resolve().parents[1] / "tests")
    os.environ["PYTHONPATH"] = os.pathsep.join([tests, str(PACKAGE.parent)])
    sys.path.append(tests)
    given = options.overhead_only
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        overhead(options.mode, given / 1e6 if given else scaling(options.mode, options.repeats))


if __name__ == "__main__":
    main()
