#!/usr/bin/env python3
"""Latency and throughput sweeps beside llvm-exegesis on one core: accuracy, reach, speed, repeatability."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sweeps import TIMED_MODES, published, run_pinned, sweep, values

from pyexegesis import host
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import resolve


def peer_sweep(peer, mode, core):
    """The number of opcodes whose snippets it ran without an error, and the cost."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "sweep.yaml")
        flags = ["--use-dummy-perf-counters", "--repetition-mode=loop", "--opcode-index=-1"]
        cost = run_pinned([peer, f"--mode={mode}", *flags, f"--benchmarks-file={output}"], core)
        errors = [line.split(":", 1)[1].strip() for line in output.open() if line.startswith("error:")]
    return errors.count("''"), cost


@contextmanager
def busy(cores):
    spinners = [
        subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-c", "while 1: pass"])
        for core in cores
    ]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def report_accuracy(records, expected):
    if not expected:
        print("  accuracy: --published gives no values for this CPU")
        return
    measured = {opcode: records.get(opcode, {}).get("value") for opcode in expected}
    misses = [
        name for name, value in measured.items() if value is None or abs(value / expected[name] - 1) > 0.1
    ]
    print(f"  accuracy: {1 - len(misses) / len(expected):.2%} of {len(expected)} published values within 10%")
    for name in misses:
        print(f"    {name}: measured {measured[name]}, published {expected[name]}")


def report_agreement(label, first, second):
    both = first.keys() | second.keys()
    close = sum(
        key in first
        and key in second
        and abs(first[key] - second[key]) <= 0.05 * max(first[key], second[key])
        for key in both
    )
    print(f"  {label}: {close / len(both):.2%} of {len(both)} values within 5%")


def speed(count, cost):
    seconds, megabytes = cost.seconds, cost.megabytes
    return f"{count} values in {seconds:.1f} s, {count / seconds:.0f} a second, {megabytes:.0f} MB"


def seconds_in_snippets(mode, core):
    """Of a sweep in this process, the time that the timed code itself takes."""
    os.sched_setaffinity(0, {core})
    session = Session(resolve(core=core), Settings("clock"), core)
    run, total = session.runner.time, 0.0

    def timed_run(windows):
        nonlocal total
        start = time.perf_counter()
        ticks = run(windows)
        total += time.perf_counter() - start
        return ticks

    session.runner.time = timed_run
    for name in session.generator.isa.opcode_names:
        session.run(OpcodeTask(name, mode, is_in_sweep=True))
    return total


def report_one_opcode(core):
    """The same addition in separate processes."""
    opcode = {"x86_64": "ADD64rr", "aarch64": "ADDXrs"}[host.ARCH]
    readings = [sweep("latency", core, "--opcode", opcode)[0][opcode]["value"] for _ in range(30)]
    print(f"{opcode} latency in {len(readings)} processes: {min(readings):.3f} to {max(readings):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--mode", choices=TIMED_MODES, action="append")
    parser.add_argument("--published", help="CSV of cpu,opcode,metric,value")
    parser.add_argument("--peer", default="llvm-exegesis-22")
    parser.add_argument("--quick", action="store_true", help="one sweep of ours, and no peer")
    options = parser.parse_args()
    if not options.quick:
        report_one_opcode(options.core)
    for mode in options.mode or TIMED_MODES:
        records, cost = sweep(mode, options.core)
        first = values(records)
        cpu = next(iter(records.values()))["cpu"].partition(":")[0]
        statuses = Counter(record["status"] for record in records.values())
        run = len(records) - statuses["unsupported"]
        print(f"{mode} on {cpu}")
        print(f"  reach: {run} opcodes, {statuses['failed']} failed, {statuses['unstable']} unstable")
        rate = len(first) / cost.seconds
        print(f"  ours: {speed(len(first), cost)}")
        report_accuracy(records, published(options.published, cpu, mode))
        if options.quick:
            continue
        with ProcessPoolExecutor(1) as disposable:
            running = disposable.submit(seconds_in_snippets, mode, options.core).result()
        print(f"  running snippets: {running:.1f} s, {running / cost.seconds:.0%} of the sweep")
        count, peer = peer_sweep(options.peer, mode, options.core)
        peer_rate = count / peer.seconds
        print(f"  peer: {speed(count, peer)}")
        print(
            f"  against the peer: {rate / peer_rate:.1f} times the speed, {run / count:.2f} times the opcodes"
        )
        report_agreement("second sweep", first, values(sweep(mode, options.core)[0]))
        with busy(os.sched_getaffinity(0) - {options.core}):
            report_agreement("other cores busy", first, values(sweep(mode, options.core)[0]))


if __name__ == "__main__":
    main()
