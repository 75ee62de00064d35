"""Runs `machine` on this host and on the simulated machines, and sets it against their known sizes.

It exits with 1 if a figure falls short, and with 3 if a busy sibling thread spoilt one of this host's.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time

from sweeps import PYEXEGESIS
from tabulate import tabulate

from pyexegesis.analysis.checks import Result, apart
from pyexegesis.core.facts import Fact
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.machine.tasks import fact_tasks, measure_facts
from pyexegesis.measure.session import Settings
from rehearsal import MACHINES, TYPICAL, SimulatedMachine
from rehearsal.facts import wrong_facts

NEEDED = {"dispatch_width": 0.0, "reorder_buffer": 0.04, "store_queue": 0.08}  # the greatest error
MOST_SECONDS = 20
# From the vendors' optimization guides, in the order of NEEDED.
KNOWN = {
    "haswell": (4, 192, 42),
    "skylake": (4, 224, 56),
    "skylake-avx512": (4, 224, 56),
    "cascadelake": (4, 224, 56),
    "icelake-server": (5, 352, 72),
    "sapphirerapids": (6, 512, 112),
    "emeraldrapids": (6, 512, 112),
    "znver2": (6, 224, 48),
    "znver3": (6, 256, 64),
    "znver4": (6, 320, 64),
    "znver5": (8, 448, 104),
}


def on_this_host(seed, wait):
    """As a user first runs it, with no survey of the ports in the cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = [*PYEXEGESIS, "machine", "--all", f"--seed={seed}", f"--wait={wait}", "--format=jsonl"]
        done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | {"XDG_CACHE_HOME": cache})
    records = map(json.loads, done.stdout.splitlines())
    return [Fact._make(record[key] for key in Fact._fields) for record in records]


def on_simulated(core, source, seed):
    settings = Settings(
        source, seed=seed, timeout=MOST_SECONDS, hardware=SimulatedMachine(core, TYPICAL, seed)
    )
    with Executor(settings, cpu=core.cpu, warn=lambda _: None) as executor:
        seen = measure_facts(executor, fact_tasks(executor.processor), math.inf)
    return [Fact.of(measurement_of(Result(each))) for each in seen if each.status != "unsupported"]


def timed(clock, measure, *arguments):
    start = clock()
    facts = measure(*arguments)
    return {(fact.kind, fact.name): fact for fact in facts}, clock() - start


def processor_seconds():
    """A simulation waits for nothing, so other work on the host is left out of its time."""
    return sum(os.times()[:4])


def changes(runs):
    """The facts that two runs read a whole tolerance apart, which would be a false alarm."""
    for key in dict.fromkeys(key for facts, _ in runs for key in facts):
        read = [facts[key] for facts, _ in runs if key in facts and facts[key].value is not None]
        values = [float(fact.value) for fact in read]
        if read and apart(min(values), max(values), max(fact.uncertainty for fact in read)):
            yield f"{' '.join(key)} read as {', '.join(f'{value:g}' for value in values)}"


def summary(name, runs, known):
    """A row of the table, whether it falls short, and whether a figure has no value."""
    cells, is_short, lacks = [], False, False
    for (parameter, error), truth in zip(NEEDED.items(), known, strict=True):
        read = [facts.get(("parameter", parameter)) for facts, _ in runs]
        values = sorted({fact.value for fact in read if fact and fact.bound == "exact" and fact.value})
        lacks |= not values
        is_short |= bool(truth) and any(abs(value / truth - 1) > error for value in values)
        cells.append(f"{' to '.join(map(str, sorted({*values[:1], *values[-1:]}))) or '-'} of {truth or '?'}")
    unmeasured = max(
        sum(fact.status in ("unstable", "failed") for fact in facts.values()) for facts, _ in runs
    )
    seconds = [seconds for _, seconds in runs]
    row = [name, *cells, len(runs[0][0]), unmeasured, f"{min(seconds):.1f} to {max(seconds):.1f}"]
    return row, is_short or max(seconds) > MOST_SECONDS, lacks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machine", nargs="+", choices=["host", *MACHINES], default=["host", *MACHINES])
    parser.add_argument("--source", nargs="+", choices=("counters", "clock"), default=["counters", "clock"])
    parser.add_argument("--runs", type=int, default=3, help="each with another seed")
    parser.add_argument("--wait", type=float, default=15, help="`machine --wait`, on this host")
    options = parser.parse_args()

    rows, faults, is_short, is_busy = [], [], False, False
    for name in options.machine:
        core = MACHINES.get(name)
        for source in options.source if core else ["auto"]:
            if core:
                runs = [
                    timed(processor_seconds, on_simulated, core, source, seed) for seed in range(options.runs)
                ]
                label, known = f"{name}, {source}", [getattr(core, parameter) for parameter in NEEDED]
                wrong = [text for facts, _ in runs for text in wrong_facts(core, facts.values())]
            else:
                runs = [
                    timed(time.perf_counter, on_this_host, seed, options.wait) for seed in range(options.runs)
                ]
                cpu = next((fact.cpu for facts, _ in runs for fact in facts.values()), "unknown")
                label, known, wrong = f"this host ({cpu})", KNOWN.get(cpu, [None] * len(NEEDED)), []
            row, falls_short, lacks = summary(label, runs, known)
            wrong = list(dict.fromkeys([*wrong, *changes(runs)]))
            rows.append([*row, len(wrong)])
            faults += [f"{label}: {text}" for text in wrong]
            is_short |= falls_short or (lacks and core is not None)
            is_busy |= lacks
    print(tabulate(rows, ["machine", *NEEDED, "facts", "most unmeasured", "seconds", "wrong or unsteady"]))
    print(*faults, sep="\n")
    return 1 if is_short or faults else 3 * is_busy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        sys.exit(main())
