"""Time `analyze` beside llvm-exegesis-22's analysis, on whole throughput sweeps.

The goals: twice as fast on a whole sweep, `compat` too, and no slower on 3,000 records.
The sweeps take about a minute to make, and are kept in --directory for the next run.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from sweeps import cost
from tabulate import tabulate

OURS = [sys.executable, "-m", "pyexegesis"]
FEW = 3000
MODE = "inverse_throughput"


def make_their_sweep(path: Path) -> None:
    """Its own snippets. It cannot measure without counters, so the values are made up."""
    flags = [f"--mode={MODE}", "--opcode-index=-1", "--benchmark-phase=prepare-and-assemble-snippet"]
    text = subprocess.run(["llvm-exegesis-22", *flags], capture_output=True, text=True, check=True).stdout
    chance = random.Random(0)

    def reading(_: re.Match[str]) -> str:
        value = chance.choice([0.25, 0.33, 0.5, 0.5, 0.5, 1, 1, 2, 4, 8]) * chance.gauss(1, 0.01)
        fields = f"key: {MODE}, value: {value:.4f}, per_snippet_value: {value:.4f}, validation_counters: {{}}"
        return f"measurements:\n  - {{ {fields} }}\nerror:           ''"

    documents = re.sub(r"measurements: +\[\]\nerror: .*", reading, text).split("...\n")
    # It cannot read its own negative immediates.
    path.write_text("...\n".join(document for document in documents if "i_0xffff" not in document))


def small_files(theirs: Path, ours: Path) -> dict[str, Path]:
    """Random records need nearly as many of our tables as the whole sweep. The others have little code."""
    documents = [f"{each}...\n" for each in theirs.read_text().split("...\n")[:-1]]
    drawn, first, measured = (theirs.with_name(f"{name}.yaml") for name in ("drawn", "first", "measured"))
    drawn.write_text("".join(random.Random(0).sample(documents, FEW)))
    first.write_text("".join(documents[:FEW]))
    if not measured.exists():
        records = map(json.loads, ours.read_text().splitlines())
        # llvm-exegesis cannot read a negative immediate.
        names = [
            each["opcode"]
            for each in records
            if each["status"] == "ok" and "i_0x-" not in str(each["instructions"])
        ]
        what = ["--opcode", ",".join(names[:FEW]), "--mode", MODE]
        subprocess.run([*OURS, "measure", *what, "--format=yaml", "-o", measured], check=True)
    return {f"{FEW:,} at random": drawn, f"the first {FEW:,}": first, f"{FEW:,} from measure": measured}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, default=None)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    directory = options.directory or Path(tempfile.mkdtemp(prefix="bench-analyze-"))
    directory.mkdir(exist_ok=True)
    theirs, ours = directory / "sweep.yaml", directory / "sweep.jsonl"
    if not theirs.exists():
        make_their_sweep(theirs)
    if not ours.exists():
        subprocess.run([*OURS, "measure", "--all", "--mode", MODE, "--format=jsonl", "-o", ours], check=True)

    analysis = [
        "--mode=analysis",
        f"--benchmarks-file={theirs}",
        "--analysis-clusters-output-file=-",
        "--analysis-inconsistencies-output-file=-",
    ]
    commands = {"llvm-exegesis-22, YAML": ["llvm-exegesis-22", *analysis]}
    for name, path in (("YAML", theirs), ("JSON lines", ours)):
        for output in ("table", "jsonl"):
            commands[f"analyze, {name} to {output}"] = [*OURS, "analyze", str(path), "--format", output]
    commands["compat, YAML"] = [*OURS, "compat", *analysis]
    for name, few in small_files(theirs, ours).items():
        on_few = [each.replace(str(theirs), str(few)) for each in analysis]
        theirs_on_few, ours_on_few = (
            min(cost(command).cpu_seconds for _ in range(options.runs))
            for command in (["llvm-exegesis-22", *on_few], [*OURS, "analyze", str(few)])
        )
        print(f"{name}: analyze {ours_on_few:.2f} s of CPU, llvm-exegesis-22 {theirs_on_few:.2f} s")
    costs = {name: min(cost(command) for _ in range(options.runs)) for name, command in commands.items()}
    peer = costs["llvm-exegesis-22, YAML"][1]
    rows = [(name, *figures, peer / figures[1]) for name, figures in costs.items()]
    print(tabulate(rows, ["", "wall s", "CPU s", "MB", "speed-up (CPU)"], floatfmt=".2f"))
    for path, marker in ((theirs, "\n...\n"), (ours, "\n")):
        print(f"{path}: {path.read_text().count(marker)} records, {path.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
