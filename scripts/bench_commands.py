#!/usr/bin/env python3
"""Every command and its Python API, on a usual input and on one ten times the size, beside the peers.

A look-up may take 4 times `python -c "import click"`, and ten times the input 12 times the time and
memory. Inputs are drawn at random from --seed. It exits 1 if a goal is missed.
"""

import argparse
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from sweeps import PYEXEGESIS, cost
from tabulate import tabulate

from pyexegesis.api.measure import measure

MOST_TIMES_CLICK = 4
MOST_GROWTH = 12
LOOK_UPS = [
    "--help",
    "measure --help",
    "--version",
    "opcodes ADD64rr",
    "opcodes imul",
    "opcodes 'add rax, [rbx]' --cpu znver3",
    "predict --opcode IMUL64rr --cpu znver3",
    "predict --asm 'imul %rbx, %rax; add %rax, %rbx' --cpu znver3",
    "model show --cpu neoverse-v2",
    "model show --cpu znver4 --opcode XOR32rr",
    "counters meteorlake",
    "counters --list",
    "target canonical gfx908:xnack+",
    "target compatible skx skylake-avx512:avx2-",
    "history list",
    "measure --mode latency --opcode {one}",
    "measure --mode inverse_throughput --opcode {one}",
]
OTHERS = [
    "machine reorder_buffer",
    "doctor",
    "model check --cpu znver4",
    "measure --mode uops --opcode {one}",
]
PEER = "llvm-exegesis-22"
PEER_RUN = f"{PEER} --use-dummy-perf-counters --repetition-mode=loop --opcode-name=$(paste -sd, opcodes)"
CLUSTER = "--mode=analysis --benchmarks-file=results.yaml --analysis-clusters-output-file=-"
# The command, the same through `api.MODULE`, and the peer. Each reads the files that `write_inputs` makes.
SCALING = [
    *[
        (
            f"measure --mode {mode} --opcodes-file opcodes --format jsonl",
            f"measure: list(measure({mode!r}, opcodes_file='opcodes'))",
            peer,
        )
        for mode, peer in [
            ("latency", f"{PEER_RUN} --mode=latency"),
            ("inverse_throughput", f"{PEER_RUN} --mode=inverse_throughput"),
            ("uops", None),
        ]
    ],
    (
        "measure --mode latency --snippet block.s",
        "measure: list(measure('latency', snippet='block.s'))",
        None,
    ),
    ("measure --blocks blocks", "measure: list(measure(blocks='blocks'))", None),
    ("predict --opcodes-file opcodes", "predict: predict(opcodes_file='opcodes')", None),
    ("predict --snippet block.s", "predict: predict(snippet='block.s')", "llvm-mca-22 block.s"),
    ("stats functions.s", "stats: stats('functions.s')", None),
    ("analyze results.jsonl", "analyze: analyze(['results.jsonl'])", None),
    ("analyze results.yaml", "analyze: analyze(['results.yaml'])", f"{PEER} {CLUSTER}"),
    (f"compat {CLUSTER}", None, f"{PEER} {CLUSTER}"),
    ("compare results.jsonl results.yaml", "compare: compare('results.jsonl', 'results.yaml')", None),
    ("report results.jsonl --html page", "report: write_html(load_results(['results.jsonl']), 'page')", None),
    ("report results.jsonl", "report: load_results(['results.jsonl']).review.causes", None),
    ("table results.jsonl --html page", "table: write_html(table('results.jsonl'), 'page')", None),
    ("model fit results.jsonl -o fitted.model", "fit: fit('results.jsonl', 'fitted.model')", None),
    ("predict --snippet block.s --model fitted.model", None, "llvm-mca-22 block.s"),
    (
        "validate --mode latency,inverse_throughput --opcodes-file opcodes",
        "validate: validate('latency,inverse_throughput', opcodes_file='opcodes')",
        None,
    ),
    ("fleet validate --local 1 --mode latency --opcodes-file opcodes", None, None),
    ("counters --list --tables counters.toml", "counters: list(list_counters(tables='counters.toml'))", None),
    (
        "model import target.td --output target.model",
        "model: import_model('target.model', source='target.td')",
        "llvm-tblgen-22 -gen-subtarget -I$(llvm-config-22 --includedir) target.td",
    ),
]
PATCH = (
    "model patch results.jsonl --llvm {llvm} -o fixes.patch",
    "patch: patch('results.jsonl', llvm={llvm!r}, output='fixes.patch')",
)


def target_text(size):
    lines = [
        'include "llvm/Target/Target.td"',
        'def R0 : Register<"r0">;',
        'def GPR : RegisterClass<"Toy", [i32], 32, (add R0)>;',
        "def Instructions : InstrInfo;",
        "def Toy : Target { let InstructionSet = Instructions; }",
        "def Model : SchedMachineModel { let IssueWidth = 4; let CompleteModel = 0; }",
        'def : ProcessorModel<"toy", Model, []>;',
        "let SchedModel = Model in def Pipe : ProcResource<2>;",
    ]
    for number in range(size):
        lines += [
            f"def W{number} : SchedWrite;",
            f"let SchedModel = Model, Latency = {number % 9} in def : WriteRes<W{number}, [Pipe]>;",
            f"def I{number} : Instruction, Sched<[W{number}]> "
            '{ let Namespace = "Toy"; let OutOperandList = (outs); let InOperandList = (ins); }',
        ]
    return "\n".join(lines)


def write_inputs(folder, records, size):
    """Files with `size` opcodes, instructions, tables or records, and ten times as many lines for `stats`."""
    folder.mkdir()
    records = records[:size]
    plain = [record.asm[0] for record in records if "(" not in record.asm[0] and "[" not in record.asm[0]]
    block = (plain * 10)[:size]
    (folder / "opcodes").write_text("".join(f"{record.opcode}\n" for record in records))
    (folder / "block.s").write_text("\n".join(block))
    (folder / "blocks").write_text("".join(f"{record.code.hex()}\n" for record in records))
    functions = [
        f".type f{n},%function\nf{n}:\n" + "\n".join(block[n : n + 20]) + "\nret\n" for n in range(size // 2)
    ]
    (folder / "functions.s").write_text("".join(functions))
    tables = [f'[counters.T{n}]\ncpus = ["cpu{n}"]\ncycles = "r{n + 1:x}"\n' for n in range(size)]
    (folder / "counters.toml").write_text('target = "Toy"\n' + "".join(tables))
    (folder / "target.td").write_text(target_text(size))
    for kind in ("jsonl", "yaml"):
        what = ["--mode=inverse_throughput", "--opcodes-file=opcodes", f"--format={kind}"]
        subprocess.run([*PYEXEGESIS, "measure", *what, f"--output=results.{kind}"], cwd=folder, check=True)
    fit = [*PYEXEGESIS, "model", "fit", "results.jsonl", "--output=fitted.model"]
    subprocess.run(fit, cwd=folder, check=True, capture_output=True)


def best(command, runs, folder=None):
    # 1 is an answer: findings, or changed results.
    costs = [cost(command, folder, exits=(0, 1) if command[1] == "-m" else (0,)) for _ in range(runs)]
    return min(each.seconds for each in costs), max(each.megabytes for each in costs)


def look_ups(one, only):
    cost([*PYEXEGESIS, "validate", "--mode=latency", f"--opcode={one}"], exits=(0, 1))  # for `history list`
    floor, _ = best([sys.executable, "-c", "import click"], 20)
    rows, met = [("python -c 'import click'", 1000 * floor, 1.0, None)], True
    for line in filter(re.compile(only).search, LOOK_UPS + OTHERS):
        arguments = shlex.split(line.format(one=one))
        seconds, megabytes = best([*PYEXEGESIS, *arguments], 10)
        rows.append((shlex.join(arguments), 1000 * seconds, seconds / floor, megabytes))
        met &= line in OTHERS or seconds <= MOST_TIMES_CLICK * floor
    print(tabulate(rows, ["command", "ms", "times click", "MB"], floatfmt=".1f"))
    return met


def scaling(folders, cases):
    rows, met = [], True
    for line, call, peer in cases:
        commands = {line[:60]: [*PYEXEGESIS, *shlex.split(line)]}
        if call:
            module, expression = call.split(": ")
            commands["... API"] = [
                sys.executable,
                "-c",
                f"from pyexegesis.api.{module} import *; {expression}",
            ]
        if peer:
            commands[f"... {peer.split()[0]}"] = ["sh", "-c", f"exec {peer}"]
        for name, command in commands.items():
            usual, large = (best(command, 2, folder) for folder in folders)
            growth = [after / before for before, after in zip(usual, large, strict=True)]
            rows.append((name, usual[0], large[0], growth[0], usual[1], large[1], growth[1]))
            met &= command[0] == "sh" or max(growth) <= MOST_GROWTH
    print(tabulate(rows, ["command", "s", "s at 10x", "growth", "MB", "MB at 10x", "growth"], floatfmt=".2f"))
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10_000))
    parser.add_argument("--size", type=int, default=300, help="of the usual input")
    parser.add_argument("--llvm", type=os.path.abspath, help="LLVM's source, to time `model patch` too")
    parser.add_argument("--only", metavar="REGEX", default="", help="only the commands that match")
    options = parser.parse_args()
    cases = list(SCALING)
    if options.llvm:
        cases.append(
            (PATCH[0].format(llvm=shlex.quote(options.llvm)), PATCH[1].format(llvm=options.llvm), None)
        )
    cases = [case for case in cases if re.search(options.only, case[0])]
    print(f"seed {options.seed}, sizes {options.size} and {10 * options.size}")
    planned = measure("inverse_throughput", all_opcodes=True, dry_run=True, keep_code=True)
    records = [record for record in planned if len(record.asm) > 8 and not record.helpers]
    random.Random(options.seed).shuffle(records)
    with tempfile.TemporaryDirectory() as directory:
        os.environ["XDG_DATA_HOME"] = directory
        folders = [Path(directory, name) for name in ("usual", "large")]
        for folder, size in zip(folders, (options.size, 10 * options.size), strict=True):
            write_inputs(folder, records, size)
        one = {"x86_64": "ADD64rr", "aarch64": "ADDXrs"}[planned.processor.arch]
        return not all([scaling(folders, cases), look_ups(one, options.only)])


if __name__ == "__main__":
    sys.exit(main())
