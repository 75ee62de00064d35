#!/usr/bin/env python3
"""A fitted model's predictions beside llvm-mca's: for real blocks, compiled loops and simulated cores.

The blocks come from a CSV of hex and program. Those of the programs on which the predictor was tuned are
shown apart. It exits 1 if the others, or the cost of fitting or predicting, miss their targets.
"""

import argparse
import csv
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from sweeps import PYEXEGESIS, cost
from tabulate import tabulate

from pyexegesis.api.measure import measure
from pyexegesis.api.predict import predict
from pyexegesis.code.listing import Disassembler
from pyexegesis.model.processor import resolve

TUNED = ("embree", "openblas-dgemm", "sqlite")
MEAN_ERROR, WITHIN_TEN, FIT_SECONDS, FIT_MEGABYTES = 0.05, 0.88, 180, 1000
KERNELS = Path(__file__).parent / "kernels"
LEVELS, NATIVE = ("-O2", "-O3"), "-O3 -march=native"
TITLES = ["code", "count", "predictor", "mean error", "median", "within 10%"]
_ITERATIONS = 100  # llvm-mca's default
_SPEED_RUNS = 5


def quietly(_):
    pass


def errors_of(predicted, measured):
    """What has no prediction counts as wholly wrong."""
    return [abs((predicted.get(name) or 0) / value - 1) for name, value in measured.items()]


def row(code, predictor, predicted, measured):
    errors = errors_of(predicted, measured)
    near = sum(each <= 0.1 for each in errors) / len(errors)
    return [code, len(errors), predictor, statistics.mean(errors), statistics.median(errors), near]


def mca_command(options, cpu, path):
    views = [f"-{view}=false" for view in ("instruction-info", "resource-pressure")]
    triple = f"-mtriple={resolve(cpu).arch}"
    return [options.mca, triple, f"-mcpu={cpu}", *views, "-skip-unsupported-instructions=any", str(path)]


def mca_cycles(options, cpu, texts, folder):
    """By name, for the lines of each piece of code."""
    path = folder / "regions.s"
    mark = "#" if resolve(cpu).arch == "x86_64" else "//"
    regions = [
        "\n".join([f"{mark} LLVM-MCA-BEGIN r{number}", *lines, f"{mark} LLVM-MCA-END\n"])
        for number, lines in enumerate(texts.values())
    ]
    path.write_text("".join(regions))
    output = subprocess.run(mca_command(options, cpu, path), capture_output=True, text=True).stdout
    found = re.findall(r"Code Region - r(\d+)\s.*?Total Cycles:\s+(\d+)", output, re.S)
    names = list(texts)
    return {names[int(number)]: int(cycles) / _ITERATIONS for number, cycles in found}


def compared(options, label, cpu, records, measured, folder):
    """`records` are those of `predict`, by name."""
    ours = {name: record["cycles"] for name, record in records.items()}
    theirs = mca_cycles(
        options, cpu, {name: records[name]["asm"] for name in measured if name in records}, folder
    )
    return [row(label, "fitted", ours, measured), row(label, "llvm-mca", theirs, measured)]


def by_name(records):
    return {record["name"]: record for record in records}


def host_blocks(options, model, programs, folder):
    readings, reasons = {}, {}
    for _ in range(options.readings):
        for record in measure(blocks=list(programs), core=options.core, warn=quietly):
            if record.value and "hypervisor" not in (record.reason or ""):
                readings.setdefault(record.name, []).append(record.value)
            else:
                reasons[record.name] = (record.reason or "").partition(",")[0]
    for reason, count in Counter(why for name, why in reasons.items() if name not in readings).items():
        print(f"{count} of {len(programs):,} blocks have no cycles: {reason}")
    records, rows = by_name(predict(blocks=list(programs), model=model, warn=quietly)), []
    held_out = sorted(set(programs.values()) - set(options.tuned))
    groups = {"blocks, held out": held_out, **{f"  {name}": [name] for name in held_out}}
    for label, names in (groups | {"blocks, tuned on": options.tuned}).items():
        if measured := {n: statistics.median(each) for n, each in readings.items() if programs[n] in names}:
            rows += compared(options, label, resolve().name, records, measured, folder)
    return rows


def compiled(folder, compilers, levels, *flags):
    for source in sorted(KERNELS.glob("*.c")):
        for compiler in filter(shutil.which, compilers) if source.stem != "driver" else ():
            for level in levels:
                target = folder / f"{source.stem}.{Path(compiler).name}{level.replace(' ', '')}.o"
                subprocess.run([compiler, *level.split(), *flags, "-c", source, "-o", target], check=True)
                yield target


def host_loops(options, model, folder):
    """Those whose every trip runs the same instructions, each once."""
    files = [("loops, tuned on", path) for path in compiled(folder, options.compilers, (*LEVELS, NATIVE))]
    files += [(f"loops, held out: {group[0].name}", path) for group in options.code for path in group]
    groups, left_out = {}, Counter()
    for label, path in files:
        records, measured = groups.setdefault(label, ({}, {}))
        predicted = by_name(predict(code=path, model=model, warn=quietly))
        for record in measure(code=path, core=options.core, warn=quietly):
            if record.status != "ok" or not record.details.get("loop", {}).get("is_steady"):
                left_out[
                    label, "take several paths" if record.status == "ok" else f"are {record.status}"
                ] += 1
            else:
                measured[record.asm], records[record.asm] = record.value, predicted[record.name]
    for (label, why), count in sorted(left_out.items()):
        print(f"{label}: {count} {why}")
    cpu = resolve().name
    return [
        each for label in sorted(groups) for each in compared(options, label, cpu, *groups[label], folder)
    ]


def simulated(options, name, held_out, folder):
    from rehearsal import MACHINES, SimulatedMachine
    from rehearsal.fitting import fit_simulated
    from rehearsal.loops import Loops

    core = MACHINES[name]
    blocks = held_out
    if core.arch != "x86_64":
        objects = compiled(
            folder, options.compilers[-1:], LEVELS, f"--target={core.arch}-linux-gnu", "-ffreestanding"
        )
        blocks = {each["name"]: None for path in objects for each in predict(blocks=path, cpu=core.cpu)}
    processor, disassemble, opcodes = resolve(core.cpu), Disassembler(core.arch).lines, {}
    for block in blocks:
        own = [line.instruction and line.instruction.opcode for line in disassemble(bytes.fromhex(block))]
        if all(each and not processor.missing(each) for each in own):
            opcodes[block] = [each.name for each in own]
    model = folder / f"{name}.model"
    fit_simulated(SimulatedMachine(core), {each for own in opcodes.values() for each in own}, model)
    loops = Loops(core)
    truth = {block: loops.block_cycles(bytes.fromhex(block)) for block in opcodes}
    records = by_name(predict(blocks=list(truth), model=model, warn=quietly))
    if options.keep:
        shutil.copy(model, options.keep)
        (options.keep / f"{name}.json").write_text(json.dumps(truth))
    return compared(options, f"simulated {name}", core.cpu, records, truth, folder)


def speeds(options, model, folder):
    """Blocks a second, each tool as one process."""
    records = predict(blocks=options.blocks, model=model, warn=quietly)
    mca_cycles(options, resolve().name, dict(enumerate(each["asm"] for each in records)), folder)
    commands = [
        [*PYEXEGESIS, "predict", "--blocks", str(options.blocks), "--model", str(model), "--format=jsonl"],
        mca_command(options, resolve().name, folder / "regions.s"),
    ]
    return [len(records) / min(cost(each).seconds for _ in range(_SPEED_RUNS)) for each in commands]


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="blocks, loops, speed, or simulated machines [default: all]")
    parser.add_argument("--blocks", type=Path, required=True, help="a CSV of hex and program")
    parser.add_argument("--tuned", nargs="*", default=TUNED, help="its programs that were used in tuning")
    parser.add_argument("--model", type=Path, help="this host's; without it, `model fit` is run and timed")
    parser.add_argument("--code", type=Path, nargs="+", action="append", default=[], help="held-out loops")
    parser.add_argument(
        "--compilers", nargs="+", default=["gcc", "clang-22"], help="the last must be a clang"
    )
    parser.add_argument("--mca", default="llvm-mca-22")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--readings", type=int, default=3, help="of each block, whose median stands")
    parser.add_argument("--keep", type=Path, help="a folder for the models, and the simulations' cycles")
    options = parser.parse_args()
    on_host = ("blocks", "loops", "speed")
    parts = options.parts or [*on_host, "skylake-sp", "golden-cove", "zen3", "neoverse-v2"]
    with options.blocks.open(newline="") as file:
        programs = {row[0]: row[1] for row in reversed(list(csv.reader(file)))}

    model, rows, is_short = options.model, [], False
    if model is None and set(parts) & set(on_host):
        model = (options.keep or folder) / "host.model"
        spent = cost([*PYEXEGESIS, "model", "fit", "-o", str(model), "--core", str(options.core)])
        print(f"model fit, on one core: {spent.seconds:.0f} s, {spent.megabytes:.0f} MB", flush=True)
        is_short = spent.seconds > FIT_SECONDS or spent.megabytes > FIT_MEGABYTES
    for part in parts:
        if part == "blocks":
            rows += host_blocks(options, model, programs, folder)
        elif part == "loops":
            rows += host_loops(options, model, folder)
        elif part == "speed":
            ours, theirs = speeds(options, model, folder)
            print(f"blocks a second: {ours:,.0f}, and llvm-mca {theirs:,.0f}")
            is_short |= ours < theirs
        else:
            held_out = [block for block, program in programs.items() if program not in options.tuned]
            rows += simulated(options, part, held_out, folder)
    print(tabulate(rows, TITLES, floatfmt=".1%"))
    judged = [each for each in rows if each[2] == "fitted" and not re.search("^ |tuned", each[0])]
    return is_short or any(mean > MEAN_ERROR or near < WITHIN_TEN for *_, mean, _, near in judged)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_CACHE_HOME"] = temporary
        sys.exit(main(Path(temporary)))
