#!/usr/bin/env python3
"""Whole-ISA validation on one core: its cost, what it finds, quiet nights, and the fit of a draft model."""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from bench_sweep import busy
from sweeps import PYEXEGESIS, TIMED_MODES, published, run_pinned

from pyexegesis.api.history import list_runs
from pyexegesis.api.report import load_results, write_tablegen
from pyexegesis.results.measurement import headline
from pyexegesis.tablegen.records import load_records
from pyexegesis.tables import load_isa

SWEEP = ["--mode", ",".join(TIMED_MODES), "--all"]
CONTRADICTS = 0.3
BEARS_OUT = 0.1
SKELETON = """include "llvm/Target/Target.td"
def Instructions : InstrInfo;
def {target} : Target {{ let InstructionSet = Instructions; }}
class Op : Instruction {{
  let Namespace = "{target}"; let OutOperandList = (outs); let InOperandList = (ins);
}}"""


def report_findings(results, path):
    """A published latency is an opcode's longest, so it is set against the record's main path."""
    (cpu,) = results.review.counts
    expected = {mode: published(path, cpu, mode) for mode in TIMED_MODES}
    tally, mistakes = Counter(), []
    for record, checks in results.review.checked:
        value = expected[record.mode].get(record.opcode)
        if value is None or record.model is None:
            continue
        main = headline(record.paths or ())
        is_flagged = any(check.verdict == "differs" and check.path == main for check in checks)
        distance = abs(value - record.model)
        if distance > CONTRADICTS * min(value, record.model) or distance <= BEARS_OUT * record.model:
            is_wrong = distance > BEARS_OUT * record.model
            tally[is_wrong, is_flagged] += 1
            tally["other path"] += (
                not is_wrong and not is_flagged and any(c.verdict == "differs" for c in checks)
            )
            if is_wrong != is_flagged:
                figures = (
                    f"published {value}, model {record.model:.2f}, measured {record.value} ({record.bound})"
                )
                mistakes.append(
                    f"{'missed' if is_wrong else 'flagged'} {record.opcode} {record.mode}: {figures}"
                )
    wrong, right = (tally[side, True] + tally[side, False] for side in (True, False))
    if not wrong or not right:
        print(f"no published values for {cpu}")
        return
    print(f"found: {tally[True, True] / wrong:.1%} of {wrong} where published values contradict the model")
    print(f"flagged: {tally[False, True] / right:.1%} of {right} where they bear it out")
    print(f"  {tally['other path']} more of those have a finding on a path that is not published")
    print(*(f"  {line}" for line in mistakes), sep="\n")


def report_draft(results, folder):
    """Draft a model from the measurements, import it on a skeleton of the target, and judge them again."""
    (cpu,) = results.review.counts
    isa = load_isa(results.review.records[0].arch)
    source, model = Path(folder, "target.td"), Path(folder, "draft.model")
    write_tablegen(results, source, like=cpu)
    draft = source.read_text()
    name = re.search(r"def (\w+) : SchedMachineModel", draft)[1]
    source.write_text('include "llvm/Target/Target.td"\n')
    generic = load_records(source)
    lines = [f"def {register} : Register<{json.dumps(register)}>;" for register in isa.registers]
    lines += [f"def {opcode} : Op;" for opcode in isa.opcode_names if opcode not in generic]
    target = SKELETON.format(target={"x86_64": "X86", "aarch64": "AArch64"}[isa.arch])
    source.write_text("\n".join([target, *lines, draft, f'def : ProcessorModel<"{cpu}", {name}, []>;']))
    subprocess.run([*PYEXEGESIS, "model", "import", source, "-o", model], check=True, capture_output=True)
    after = load_results(db=Path(folder, "history.db"), model=model).review
    before, left = (review.counts[cpu]["differs"] for review in (results.review, after))
    print(f"draft: {left} of {before} findings are left ({left / before:.2%})")
    print(f"  {Counter(check.key[2] for check in after.checks if check.verdict == 'differs').most_common()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--nights", type=int, default=5, help="after the baseline; the second has busy cores")
    parser.add_argument("--published", help="CSV of cpu,opcode,metric,value")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db, output = Path(folder, "history.db"), Path(folder, "output")
        validate = [*PYEXEGESIS, "validate", *SWEEP, "--db", db, "-o", output]
        measuring = run_pinned([*PYEXEGESIS, "measure", *SWEEP, "--format=jsonl", "-o", output], options.core)
        first = run_pinned(validate, options.core)
        print(
            f"measure: {measuring.seconds:.1f} s; validate: {first.seconds:.1f} s, {first.megabytes:.0f} MB"
        )
        print(f"  {first.seconds / measuring.seconds:.2f} times; database {db.stat().st_size / 1e6:.0f} MB")
        report_findings(load_results(db=db), options.published)
        for night in range(1, options.nights + 1):
            is_busy = night == 2
            with busy(os.sched_getaffinity(0) - {options.core}) if is_busy else nullcontext():
                cost = run_pinned(validate, options.core)
            run = list_runs(db)[-1]
            outcome = json.dumps({name: run[name] for name in ("exit_code", "findings", "new", "fixed")})
            print(f"night {night}{', other cores busy' * is_busy}: {cost.seconds:.1f} s, {outcome}")
            if run["exit_code"]:
                print(output.read_text().partition("Classes")[0], *run["errors"])
        for option in ("--html", "--junit", "--tablegen"):
            report = [option, "-o"] if option == "--tablegen" else ["-o", os.devnull, option]
            cost = run_pinned([*PYEXEGESIS, "report", "--db", db, *report, output], options.core)
            print(f"report {option}: {cost.seconds:.1f} s, {output.stat().st_size / 1e6:.1f} MB")
        cost = run_pinned([*PYEXEGESIS, "compare", "1", "latest", "--db", db, "-o", output], options.core)
        print(f"compare: {cost.seconds:.1f} s")
        report_draft(load_results(db=db), folder)


if __name__ == "__main__":
    main()
