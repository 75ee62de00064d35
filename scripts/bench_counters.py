#!/usr/bin/env python3
"""Sweeps through the `rdpmc` path beside the same sweeps by the clock, on any x86-64 host (see rdtsc_rig.py).

The two take turns on batches of opcodes. Beside a busy sibling thread both only wait, so each batch counts
with its quickest round, and is left out if every round was disturbed.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import NamedTuple

from rdtsc_rig import Rig
from sweeps import TIMED_MODES

from pyexegesis.measure.executor import Executor
from pyexegesis.measure.sampling import DISTURBANCES
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.measure.workers import run_tasks
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa

_SOURCES = ("clock", "counters")
_BATCH = 48  # opcodes: some hundredths of a second, which a neighbour often leaves alone
_RUNS = 5000
_GOAL = 1.5


class Batch(NamedTuple):
    seconds: float
    seen: list

    @property
    def is_quiet(self):
        return not any(each.reason in DISTURBANCES for each in self.seen)


def one_run(source, core):
    """Microseconds and ioctls for a run of three samples of a multiplication."""
    os.sched_setaffinity(0, {core})
    rig = Rig()
    session = Session(resolve(), Settings(source, hardware=rig), core)
    meter, calls = session.sampler.meter, rig.kernel(core).calls
    snippet = session.generator.repeat(session.generator.target.check_chain)
    for _ in range(2):  # the first round warms up
        calls.clear()
        seconds = []
        for _ in range(_RUNS):
            start = time.perf_counter()
            meter.sample(snippet, 480, 3)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6, calls["ioctl"] / _RUNS


def timed(tasks, workers):
    start = time.perf_counter()
    seen = list(run_tasks(tasks, workers))
    return Batch(time.perf_counter() - start, seen)


def sweeps(mode, opcodes, core):
    """For each batch of opcodes, how it went by the clock and by counters."""
    with ExitStack() as stack:
        workers = {}
        for source in _SOURCES:
            executor = stack.enter_context(Executor(Settings(source, hardware=Rig()), core=core))
            workers[source] = stack.enter_context(executor.workers())
        for turn, first in enumerate(range(0, len(opcodes), _BATCH)):
            tasks = [OpcodeTask(name, mode) for name in opcodes[first : first + _BATCH]]
            done = {source: timed(tasks, workers[source]) for source in _SOURCES[:: -1 if turn % 2 else 1]}
            yield done["clock"], done["counters"]


def best(batches):
    return min(batches, key=lambda batch: (not batch.is_quiet, batch.seconds))


def report(mode, pairs):
    quiet = [pair for pair in pairs if all(batch.is_quiet for batch in pair)]
    print(f"{mode}: {len(quiet)} of {len(pairs)} batches had a quiet core")
    if not quiet:
        return
    seconds = []
    for source, batches in zip(_SOURCES, zip(*quiet, strict=True), strict=True):
        statuses = Counter(each.status for batch in batches for each in batch.seen)
        seconds.append(sum(batch.seconds for batch in batches))
        counts = ", ".join(f"{statuses[status]} {status}" for status in ("ok", "unstable", "failed"))
        print(f"  {source}: {seconds[-1]:.1f} s; {counts}")
    middle = statistics.median(counted.seconds / clocked.seconds for clocked, counted in quiet)
    ratio = seconds[1] / seconds[0]
    print(f"  counters take {ratio:.2f} times the clock (at most {_GOAL}); in the median batch {middle:.2f}")
    close = [
        abs(ours.value - clock.value) <= 0.1 * clock.value
        for clocked, counted in quiet
        for clock, ours in zip(clocked.seen, counted.seen, strict=True)
        if clock.status == ours.status == "ok"
    ]
    print(f"  {statistics.mean(close):.1%} of {len(close)} values are within 10% of the clock's")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--mode", choices=TIMED_MODES, action="append")
    parser.add_argument("--every", type=int, default=1, help="take every Nth opcode")
    parser.add_argument("--rounds", type=int, default=3, help="of sweeps, each in fresh processes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for source in _SOURCES:
            with ProcessPoolExecutor(1) as disposable:
                microseconds, ioctls = disposable.submit(one_run, source, options.core).result()
            print(f"a run by {source}: {microseconds:.0f} us, {ioctls:.2f} ioctls")
        opcodes = list(load_isa("x86_64").opcode_names)[:: options.every]
        for mode in options.mode or TIMED_MODES:
            rounds = [list(sweeps(mode, opcodes, options.core)) for _ in range(options.rounds)]
            report(mode, [tuple(map(best, zip(*tries, strict=True))) for tries in zip(*rounds, strict=True)])


if __name__ == "__main__":
    main()
