"""From measurements to a checked patch of LLVM 22's source: for this machine, and for two simulated cores.

It exits with 1 if a figure falls short. With --results and measured --blocks it times nothing.
"""

import argparse
import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from bench_rehearsal import covered, sample
from tabulate import tabulate

from pyexegesis.api.model import import_model
from pyexegesis.api.patch import patch
from pyexegesis.api.report import load_results
from pyexegesis.arch import linux_triple, load_arch
from pyexegesis.core.measurement import MODES
from pyexegesis.core.scope import Scope
from pyexegesis.mca.build import build_mca
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.validate.measurer import LocalMeasurer
from pyexegesis.validate.run import Policy, run_validation
from rehearsal import MACHINES, SimulatedMachine
from rehearsal.noise import NOISES

PYEXEGESIS = [sys.executable, "-m", "pyexegesis"]
ITERATIONS = 100, 300  # the difference of two runs leaves out the cycles that fill the pipeline
HANG_SECONDS = 300  # for one file of regions, which takes a few
MIXES = 3000
CRASHES_MCA = re.compile(r"(push|pop). %[fg]s")  # llvm-mca 22, with any model
# For each simulated core: its meter, its model's file, and patterns with what replaces them.
PLANTED = {
    "skylake-sp": (
        "counters",
        "X86SchedSkylakeServer.td",
        [
            (r"(<WriteIMul64Reg, +\[SKXPort1\], +)3", r"\g<1>5"),
            (r"(<WriteFMAY, +)\[SKXPort01\]", r"\1[SKXPort5]"),
            (r"(<WriteVecALUY, +\[SKXPort01\], +1, +)\[1\]", r"\1[3]"),
            (r"(<WritePOPCNT, +\[SKXPort1\], +3)", r"\1, [1], 3"),
            (r"(<ReadAfterVecYLd, )7", r"\g<1>3"),
            (r"(def SKXPort06 +: ProcResGroup<\[SKXPort0), SKXPort6", r"\1"),
        ],
    ),
    "neoverse-v2": (
        "clock",
        "AArch64SchedNeoverseV2.td",
        [
            (r"(<WriteF, +)V2Write_2c_1V>", r"\1V2Write_5c_1V>"),
            (r"(<WriteVq, +)V2Write_2c_1V>", r"\1V2Write_2c_1V0>"),
            (r"(<WriteImm, +)V2Write_1c_1I>", r"\1V2Write_1c_1M0>"),
            (r"(def V2Wr_FMA +: SchedWriteRes<\[V2UnitV\]> +\{ let Latency = )4", r"\g<1>7"),
            (r"(def V2UnitV02 +: ProcResGroup<\[V2UnitV0), V2UnitV2", r"\1"),
        ],
    ),
}


def copied(source, folder):
    """What llvm-tblgen reads of the tree."""
    for part in ("llvm/include", "llvm/lib/Target"):
        shutil.copytree(Path(source, part), folder / part, ignore=shutil.ignore_patterns("*.cpp"))
    return folder


def applied(diff, tree):
    subprocess.run(["patch", "-s", "-p1", "-d", tree, "-i", diff], check=True)
    return tree


def text_of(observation):
    """Bytes that only their encoding tells apart come with the instruction in a comment."""
    return [line.partition("# ")[2] if line.startswith(".byte") else line for line in observation.asm]


def mca_cycles(program, cpu, arch, regions, iterations, folder):
    """Total cycles by region, without those that it cannot read or has no values for. None if it hangs."""
    file = folder / "regions.s"
    marked = [[f"# LLVM-MCA-BEGIN {at}", *lines, "# LLVM-MCA-END"] for at, lines in enumerate(regions)]
    file.write_text("".join(f"{line}\n" for lines in marked for line in lines))
    options = [f"-mtriple={linux_triple(arch)}", f"-mcpu={cpu}", f"-iterations={iterations}", "-all-views=0"]
    command = [program, *options, "-summary-view", "-skip-unsupported-instructions=any", file]
    try:
        output = subprocess.run(
            command, capture_output=True, text=True, timeout=HANG_SECONDS, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        return None
    found = re.findall(
        r"Code Region - (\d+)\s+Iterations: +\d+\s+Instructions: +(\d+)\s+Total Cycles: +(\d+)", output
    )
    return {
        int(at): int(cycles)
        for at, count, cycles in found
        if int(count) >= iterations * len(regions[int(at)])
    }


def mca_errors(program, cpu, blocks, folder):
    texts, arch = list(map(text_of, blocks)), blocks[0].arch
    short, long = (mca_cycles(program, cpu, arch, texts, each, folder) for each in ITERATIONS)
    extra = ITERATIONS[1] - ITERATIONS[0]
    return {at: abs((long[at] - short[at]) / extra / blocks[at].value - 1) for at in short}


def mixes_run(program, cpu, results, folder):
    """Every measured opcode alone, and random mixes of them: how many llvm-mca finishes, or 0 if it hangs."""
    seen = [each.observation for each in results if each.observation.mode == "inverse_throughput"]
    lines = [text[0] for each in seen if each.opcode and each.value and (text := text_of(each))]
    lines = [line for line in lines if not CRASHES_MCA.match(line)]
    draw = random.Random(0)
    regions = [[line] for line in lines] + [draw.choices(lines, k=draw.randint(2, 6)) for _ in range(MIXES)]
    return len(mca_cycles(program, cpu, seen[0].arch, regions, 10, folder) or ())


def on_this_machine(options, folder):
    results, blocks, diff = options.results, options.blocks, folder / "host.patch"
    if results is None:
        results = folder / "host.db"
        subprocess.run([*PYEXEGESIS, "validate", "--all", "--db", results, "--fail-on=never"], check=True)
    if blocks and not blocks.endswith(".jsonl"):
        command = [
            "measure",
            "--blocks",
            blocks,
            "--format=jsonl",
            "--output",
            blocks := folder / "blocks.jsonl",
        ]
        subprocess.run([*PYEXEGESIS, *command], check=True)
    like = ["--like", options.like] if options.like else []
    command = ["model", "patch", results, "--llvm", options.llvm, *like, "--output", diff, "--format=jsonl"]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    made = json.loads(subprocess.run([*PYEXEGESIS, *command], check=True, stdout=subprocess.PIPE).stdout)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    busy = usage.ru_utime + usage.ru_stime - before.ru_utime - before.ru_stime
    gone = 1 - made["findings_after"] / made["findings_before"]
    yield "lines", made["lines"], "at most 3,000", made["lines"] <= 3000
    yield "InstRW", made["instrws"], "at most 200", made["instrws"] <= 200
    yield "resources", made["resources"], "at most 64", made["resources"] <= 64
    counts = "{findings_before:,} to {findings_after:,}, {broken:,} of them new".format_map(made)
    yield "findings gone", f"{gone:.1%}: {counts}", "at least 80%", gone >= 0.8
    yield "seconds", f"{seconds:.0f}, {busy:.0f} of them on a core", "under 120", seconds < 120
    # llvm-tblgen and we are never both at our largest.
    yield "GB", f"{usage.ru_maxrss / 2**20:.1f}", "under 4", usage.ru_maxrss < 4 * 2**20
    checked = load_results([results]).review.checked
    tree = applied(diff, copied(options.llvm, folder / "host"))
    program = build_mca(tree, checked[0].observation.arch, folder / "mca")
    finished = mixes_run(program, made["cpu"], checked, folder)
    yield "opcodes and mixes that llvm-mca finishes", f"{finished:,}", "no hang", finished > 0
    if blocks:
        measured = [each.observation for each in load_results([blocks]).review.checked if each.checks]
        held_out = Path(options.held_out).read_text().replace(",", " ").split() if options.held_out else ()
        for name, mca in (("unpatched", shutil.which("llvm-mca-22")), ("patched", program)):
            errors = mca_errors(mca, made["cpu"], measured, folder)
            apart = [error for at, error in errors.items() if measured[at].name in held_out]
            for which, own in (("", list(errors.values())), (", held out", apart))[: 1 + bool(apart)]:
                figure = f"{fmean(own):.1%}, median {median(own):.1%}, on {len(own):,} blocks"
                target = ("at most 10%", fmean(own) <= 0.1) if mca is program else ("", True)
                yield f"{name} llvm-mca's mean error{which}", figure, *target


def findings_by(model, history):
    review = load_results([history], model=model).review
    return {check.key for check in review.checks if check.verdict == "differs"}


def on_simulated(name, options, folder):
    core, (meter, file, edits) = MACHINES[name], PLANTED[name]
    settings = Settings(meter, hardware=SimulatedMachine(core, NOISES["typical"], 0))
    scope = Scope.of(modes=[*MODES, "machine"], opcodes=sample(covered(core, None)[0], options.every, 0))
    history = folder / f"{name}.db"
    with Executor(settings, warn=print) as executor:
        policy = Policy(history, fail_on="any")
        checked = run_validation(LocalMeasurer(executor), scope, policy, settings, None, print).review.checked
    tree, target = copied(options.llvm, folder / name), load_arch(core.arch).llvm_target
    path = tree / "llvm/lib/Target" / target / file
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, path.read_text())
        assert count == 1, f"{pattern} is not once in {file}"
        path.write_text(text)
    planted, patched, diff = (folder / f"{name}.{ending}" for ending in ("planted", "patched", "patch"))
    import_model(planted, path.with_name(f"{target}.td"))
    made = patch(history, llvm=tree, output=diff, model_output=patched, warn=lambda _: None)
    caused = findings_by(planted, history) - findings_by(None, history)
    left = caused & findings_by(patched, history)
    gone = 1 - made["findings_after"] / made["findings_before"]
    yield (
        f"{name}: planted findings gone",
        f"{len(caused - left):,} of {len(caused):,}",
        "at least 80%",
        len(left) <= len(caused) / 5,
    )
    counts = "{findings_before:,} to {findings_after:,}, {broken:,} of them new".format_map(made)
    yield f"{name}: all findings gone", f"{gone:.1%}: {counts}", "at least 80%", gone >= 0.8
    finished = mixes_run(build_mca(applied(diff, tree), core.arch, folder / "mca"), core.cpu, checked, folder)
    yield f"{name}: opcodes and mixes that llvm-mca finishes", f"{finished:,}", "no hang", finished > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llvm", help="LLVM 22's source [default: fetch_llvm_source.sh's]")
    parser.add_argument("--results", help="a whole validation of this machine [default: run one]")
    parser.add_argument("--blocks", help="real blocks for `measure --blocks`, or its .jsonl of them")
    parser.add_argument("--held-out", help="a file with some of the blocks, whose error is given apart too")
    parser.add_argument("--like", help="the CPU whose model is copied [default: edit this CPU's own]")
    parser.add_argument("--machine", nargs="+", choices=["host", *PLANTED], default=["host", *PLANTED])
    parser.add_argument("--every", type=int, default=4, help="simulate one opcode in so many")
    parser.add_argument("--keep", help="a new directory for the patches and models")
    options = parser.parse_args()
    fetch = Path(__file__).with_name("fetch_llvm_source.sh")
    options.llvm = options.llvm or subprocess.check_output([fetch], text=True).strip()
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(options.keep or scratch).absolute(), []
        folder.mkdir(exist_ok=not options.keep)
        for name in options.machine:
            if name != "host":
                os.environ["XDG_CACHE_HOME"] = scratch  # a simulated core's surveys are not this one's
            rows += (
                on_this_machine(options, folder) if name == "host" else on_simulated(name, options, folder)
            )
    print(
        tabulate(
            [(*row[:3], "" if row[3] else "short") for row in rows], ["figure", "measured", "target", ""]
        )
    )
    return not all(row[3] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
