#!/usr/bin/env python3
"""Whole-ISA validation on one core: its cost, its findings, false and planted alarms, and a draft model."""

import argparse
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path

from bench_sweep import busy, peer_sweep
from sweeps import PYEXEGESIS, TIMED_MODES, published, run_pinned

from pyexegesis.api.report import load_results, write_tablegen
from pyexegesis.core.observation import main_path
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.tablegen.records import load_records
from pyexegesis.tables import load_isa

SWEEP = ["--mode=all", "--all"]
PLANTED = 0.15
STEADY = 1.02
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
    for result in results.review.checked:
        record, checks = measurement_of(result), result.checks
        value = expected.get(record.mode, {}).get(record.opcode)
        if value is None or record.model is None:
            continue
        paths = result.observation.paths or ()
        main = None if (index := main_path(paths, record.value)) is None else paths[index]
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
    isa = load_isa(results.review.checked[0].observation.arch)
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
    print(
        f"  {Counter(check.key.mode for check in after.checks if check.verdict == 'differs').most_common()}"
    )


class Machine:
    """Runs commands on one core, with their files in one folder."""

    def __init__(self, core, folder):
        self.core, self.folder = core, Path(folder)

    def run(self, name, *arguments, is_busy=False):
        """Its output goes to a file of that name, and it surveys the ports afresh, as a CI job does."""
        command = ["env", f"XDG_CACHE_HOME={self.folder / f'{name}.cache'}", *PYEXEGESIS, *arguments]
        with busy(os.sched_getaffinity(0) - {self.core}) if is_busy else nullcontext():
            cost = run_pinned([*command, "-o", self.folder / name], self.core)
        label = name + ", other cores busy" * is_busy
        print(f"{label}: exit {cost.exit_code}, {cost.seconds:.1f} s, {cost.megabytes:.0f} MB", flush=True)
        return cost

    def judge(self, name, *arguments, is_busy=False):
        """For a command that must exit 0, and whose summary says why if it does not."""
        code = self.run(name, *arguments, is_busy=is_busy).exit_code
        summary = (self.folder / name).read_text()
        print(f"  {summary.partition('Causes')[0] if code else summary.splitlines()[-1]}", flush=True)
        return code


def report_cost(machine, peer):
    """A first night and a second as a plain `validate` runs them, beside the peer's throughput sweep."""
    db, size = machine.folder / "cost.db", 0
    _, theirs = peer_sweep(peer, "inverse_throughput", machine.core)
    print(f"{peer}, throughput alone: {theirs.seconds:.1f} s")
    for name in ("first", "second"):
        ours = machine.run(name, "validate", "--db", db)
        added, size = db.stat().st_size - size, db.stat().st_size
        print(
            f"  {ours.seconds / theirs.seconds:.2f} times the peer's; the history grew {added / 1e6:.1f} MB"
        )
    machine.run("report", "report", "--db", db)
    machine.run("compare", "compare", "previous", "latest", "--db", db)


def report_quiet(machine, runs):
    """On an unchanged machine, each of these must exit 0. The second of each kind has busy cores."""
    folder, passed = machine.folder, Counter()
    for number in range(1, runs + 1):
        is_busy = number == 2
        nightly = "validate", *SWEEP, "--db", folder / "history.db"
        passed["nights"] += not machine.judge(f"night{number}", *nightly, is_busy=is_busy)
        recipe = "--db", folder / f"ci{number}.db", "--fail-on=any", "--accepted", folder / "accepted.txt"
        passed["CI jobs"] += not machine.judge(f"ci{number}", "validate", *SWEEP, *recipe, is_busy=is_busy)
        machine.run(f"sweep{number}", "measure", *SWEEP, "--format=jsonl", is_busy=is_busy)
        for kind, pair in {
            "sweeps": (folder / f"sweep{number - 1}", folder / f"sweep{number}"),
            "validations": (f"{folder / 'history.db'}:1", folder / f"ci{number}.db"),
        }.items():
            passed[f"pairs of {kind}"] += not machine.judge(
                f"{kind}{number}", "compare", *pair, "--fail-on=new"
            )
    print("exit 0:", ", ".join(f"{count} of {runs} {kind}" for kind, count in passed.items()))


def report_planted(machine):
    """Every throughput in the baseline is put 15% off, up or down, and is measured again."""
    db = shutil.copy(machine.folder / "history.db", machine.folder / "planted.db")
    draw = random.Random(0)
    with closing(sqlite3.connect(db)) as connection, connection:
        rows = connection.execute(
            "SELECT opcode, high <= :steady * low AND uncertainty <= (:steady - 1) * low FROM baselines"
            " WHERE mode = 'inverse_throughput'",
            {"steady": STEADY},
        ).fetchall()
        connection.executemany(
            "UPDATE baselines SET value = value / ?1, low = low / ?1, high = high / ?1"
            " WHERE mode = 'inverse_throughput' AND opcode = ?2",
            [(draw.choice([1 + PLANTED, 1 - PLANTED]), opcode) for opcode, _ in rows],
        )
    machine.run("planted", "validate", "--mode=inverse_throughput", "--all", "--db", db)
    moved = {key.subject for key, standing in load_results(db=db).review.standings.items() if standing.moved}
    for label, opcodes in [
        ("steady throughputs", [opcode for opcode, is_steady in rows if is_steady]),
        ("others", [opcode for opcode, is_steady in rows if not is_steady]),
    ]:
        missed = sorted(set(opcodes) - moved)
        found = len(opcodes) - len(missed)
        print(f"  a change of {PLANTED:.0%} is reported for {found} of {len(opcodes)} {label}")
        print(f"    not for: {', '.join(missed[:10]) or 'none'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    parser.add_argument("--nights", type=int, default=5, help="after the first; as many CI jobs and sweeps")
    parser.add_argument("--published", help="CSV of cpu,opcode,metric,value")
    parser.add_argument("--keep", metavar="FOLDER", help="an empty one, in which to leave every run's files")
    parser.add_argument("--peer", default="llvm-exegesis-22")
    parser.add_argument("--cost-only", action="store_true", help="two nights, beside the peer")
    options = parser.parse_args()
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder:
        machine = Machine(options.core, folder)
        report_cost(machine, options.peer)
        if options.cost_only:
            return
        db, accepted = Path(folder, "history.db"), Path(folder, "accepted.txt")
        measuring = machine.run("sweep0", "measure", *SWEEP, "--format=jsonl")
        first = machine.run("night0", "validate", *SWEEP, "--db", db, "--write-accepted", accepted)
        print(f"  {first.seconds / measuring.seconds:.2f} times; database {db.stat().st_size / 1e6:.0f} MB")
        lines = accepted.read_text()
        print(f"  accepted: {lines.count('# measured')} lines, {lines.count('on the edge')} on the edge")
        report_findings(load_results(db=db), options.published)
        report_quiet(machine, options.nights)
        report_planted(machine)
        for option in ("--html", "--junit"):
            machine.run(f"report{option}", "report", "--db", db, option, Path(folder, option[2:]))
        machine.run("report--tablegen", "report", "--db", db, "--tablegen")
        report_draft(load_results(db=db), folder)


if __name__ == "__main__":
    main()
