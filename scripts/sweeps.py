"""What the benchmarks share: timing commands as a user runs them, and the published values."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

PYEXEGESIS = [sys.executable, "-m", "pyexegesis"]
TIMED_MODES = ("latency", "inverse_throughput")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the whole process tree, with shared pages counted once
    exit_code: int


class ProcessCost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of the largest process


# A child inherits its parent's peak memory, so a small process starts the command and times it.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def cost(command, folder=None, exits=(0,)):
    done = subprocess.run([sys.executable, "-Sc", _LAUNCHER, *command], cwd=folder, stdout=subprocess.PIPE)
    if done.returncode not in exits:
        sys.exit(f"exit {done.returncode}: {' '.join(map(str, command))}")
    return ProcessCost(*map(float, done.stdout.split()))


def run_pinned(command, core):
    """Run a command and its children on one core, and watch them from another."""
    others = os.sched_getaffinity(0) - {core}
    start = time.perf_counter()
    process = psutil.Popen(["taskset", "-c", str(core), *command], stderr=subprocess.DEVNULL)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, others or allowed)
    peak = 0
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_full_info().pss for each in (process, *process.children(True))))
            process.wait(0.25)
        except psutil.Error:
            continue
    seconds = time.perf_counter() - start
    os.sched_setaffinity(0, allowed)
    return Cost(seconds, peak / 1e6, process.returncode)


def sweep(mode, core, *options):
    """The records of `measure`, by opcode, and what making them cost."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "sweep.jsonl")
        what = options or ["--all"]
        spent = run_pinned(
            [*PYEXEGESIS, "measure", "--mode", mode, *what, "--format=jsonl", "-o", output], core
        )
        with output.open() as lines:
            return {record["opcode"]: record for record in map(json.loads, lines)}, spent


def values(records):
    """Every measured value of a sweep. In a latency sweep, each path is one."""
    found = {}
    for opcode, record in records.items():
        for path in record["paths"] or ():
            found[opcode, path["from"], path["to"], path["case"]] = path["value"]
        if not record["paths"] and record["value"] is not None:
            found[opcode,] = record["value"]
    return found


def published(path, cpu, metric):
    """Values by opcode from the CSV of --published. Without one there are none."""
    if path is None:
        return {}
    with open(path, newline="") as file:
        rows = csv.DictReader(file)
        return {
            row["opcode"]: float(row["value"]) for row in rows if (row["cpu"], row["metric"]) == (cpu, metric)
        }
