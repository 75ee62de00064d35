#!/usr/bin/env python3
"""Sweeps through the `rdpmc` path beside the same sweeps by the clock, on any x86-64 host (see rdtsc_rig.py).

The two take turns on batches of opcodes, so that a busy neighbour slows both alike.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

from rdtsc_rig import Rig
from sweeps import TIMED_MODES

from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.measure.workers import run_tasks
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa

_SOURCES = ("clock", "counters")
_BATCH = 200  # opcodes: some tenths of a second
_RUNS = 5000
_GOAL = 1.5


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


def sweeps(mode, opcodes, core):
    """By source: the seconds for each batch, and the records."""
    seconds, records = {source: [] for source in _SOURCES}, {source: [] for source in _SOURCES}
    with ExitStack() as stack:
        workers = {}
        for source in _SOURCES:
            executor = stack.enter_context(Executor(Settings(source, hardware=Rig()), core=core))
            workers[source] = stack.enter_context(executor.workers())
        for turn, first in enumerate(range(0, len(opcodes), _BATCH)):
            tasks = [OpcodeTask(name, mode) for name in opcodes[first : first + _BATCH]]
            for source in _SOURCES[:: -1 if turn % 2 else 1]:
                start = time.perf_counter()
                seen = list(run_tasks(tasks, workers[source]))
                seconds[source].append(time.perf_counter() - start)
                records[source] += seen
    return seconds, records


def report(mode, seconds, records):
    print(mode)
    for source in _SOURCES:
        statuses = Counter(record.status for record in records[source])
        counts = ", ".join(f"{statuses[status]} {status}" for status in ("ok", "unstable", "failed"))
        print(f"  {source}: {sum(seconds[source]):.1f} s; {counts}")
    ratio = sum(seconds["counters"]) / sum(seconds["clock"])
    middle = statistics.median(ours / clock for clock, ours in zip(*seconds.values(), strict=True))
    print(f"  counters take {ratio:.2f} times the clock (at most {_GOAL}); in the median batch {middle:.2f}")
    pairs = [
        (clock.value, ours.value)
        for clock, ours in zip(*records.values(), strict=True)
        if clock.status == ours.status == "ok"
    ]
    close = sum(abs(ours - clock) <= 0.1 * clock for clock, ours in pairs)
    print(f"  {close / max(len(pairs), 1):.1%} of {len(pairs)} values are within 10% of the clock's")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--mode", choices=TIMED_MODES, action="append")
    parser.add_argument("--every", type=int, default=1, help="take every Nth opcode")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for source in _SOURCES:
            with ProcessPoolExecutor(1) as disposable:
                microseconds, ioctls = disposable.submit(one_run, source, options.core).result()
            print(f"a run by {source}: {microseconds:.0f} us, {ioctls:.2f} ioctls")
        opcodes = list(load_isa("x86_64").opcode_names)[:: options.every]
        for mode in options.mode or TIMED_MODES:
            report(mode, *sweeps(mode, opcodes, options.core))


if __name__ == "__main__":
    main()
