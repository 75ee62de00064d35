"""Time `model import` on a generated target of the size of LLVM's X86.

python scripts/bench_tablegen.py [--instructions 25000] [--models 20] [--keep DIRECTORY]

Writing the JSON takes llvm-tblgen itself several GB; the imports are measured apart from that.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

FORMS = [
    f"{width}{operands}"
    for width in ("", "Y", "Z128", "Z256", "Z")
    for operands in ("rr", "rm", "rrk", "rmk")
]
WRITES = 400
PORTS = 10
# An x86 instruction record is several kB of JSON, most of it encoding fields.
HEADER = f"""
include "llvm/Target/Target.td"
def BigInstrInfo : InstrInfo;
def Big : Target {{ let InstructionSet = BigInstrInfo; }}
foreach n = 0-31 in def R#n : Register<"r"#n> {{ let Namespace = "Big"; }}
def GPR : RegisterClass<"Big", [i32], 32, (sequence "R%u", 0, 31)>;
defm : RemapAllTargetPseudoPointerOperands<GPR>;
def memory : Operand<iPTR> {{ let MIOperandInfo = (ops GPR, i8imm, GPR, i32imm, GPR); }}
def ReadAfterLd : SchedRead;
def SameSources : CheckSameRegOperand<1, 2>;
class Op<dag inputs, list<SchedReadWrite> rw> : Instruction, Sched<rw> {{
  let Namespace = "Big";
  let OutOperandList = (outs GPR:$dst);
  let InOperandList = inputs;
  let Constraints = "$a = $dst";
  let AsmString = NAME # "\\t{{$b, $dst|$dst, $b}}";
  {" ".join(f"bits<16> Encoding{n} = {n};" for n in range(110))}
}}
"""


def instruction_lines(families: list[str], chance: random.Random) -> Iterator[str]:
    for number in range(WRITES):
        yield f"def Write{number} : SchedWrite; def Write{number}Ld : SchedWrite;"
    for family in families:
        for form in FORMS:
            write = f"Write{chance.randrange(WRITES)}"
            source, operands = ("memory", f"{write}Ld, ReadAfterLd") if "m" in form else ("GPR", write)
            yield f"def {family}{form} : Op<(ins GPR:$a, {source}:$b), [{operands}]>;"


def model_lines(name: str, families: list[str], chance: random.Random) -> Iterator[str]:
    ports = [f"{name}P{number}" for number in range(PORTS)]
    groups = {f"{name}G{number}": chance.sample(ports, chance.randint(2, 5)) for number in range(15)}
    groups[f"{name}Any"] = ports

    def figures() -> str:
        used = chance.sample([*ports, *groups], chance.randint(1, 4))
        cycles = [chance.randint(1, 4) for _ in used]
        latency = chance.randint(1, 20)
        return f"[{', '.join(used)}]> {{ let Latency = {latency}; let ReleaseAtCycles = {cycles}; }}"

    yield f"def {name} : SchedMachineModel {{ let IssueWidth = 6; }}"
    yield f'def : ProcessorModel<"{name.lower()}", {name}, []>;'
    yield f"let SchedModel = {name} in {{"
    yield from (f"def {port} : ProcResource<1>;" for port in ports)
    yield from (f"def {group} : ProcResGroup<[{', '.join(members)}]>;" for group, members in groups.items())
    yield "def : ReadAdvance<ReadAfterLd, 5>; def : InstRW<[Write0], (instrs COPY)>;"
    yield from (f"def : WriteRes<Write{n}{load}, {figures()}" for n in range(WRITES) for load in ("", "Ld"))
    overridden = chance.sample(families, len(families) // 2)
    for number, family in enumerate(overridden):
        write = f"{name}Own{number}"
        yield f"def {write} : SchedWriteRes<{figures()}"
        if number % 20 == 0:
            cases = f"SchedVar<MCSchedPredicate<SameSources>, [{write}]>, SchedVar<NoSchedPred, [Write0]>"
            yield f"def {write}Variant : SchedWriteVariant<[{cases}]>;"
            write += "Variant"
        # Half of the patterns have no literal start, so every name must be tried.
        stem = f"(V?){family.removeprefix('V')}" if number % 2 else family
        widths = "|".join(chance.sample(["Y", "Z128", "Z256", "Z"], 2))
        yield f'def : InstRW<[{write}], (instregex "{stem}({widths})?r(r|m)k?$")>;'
    yield "}"


def write_target(path: Path, instructions: int, models: int) -> None:
    chance = random.Random(0)
    families = [f"{'V' * (number % 3 > 0)}OP{number}P" for number in range(instructions // len(FORMS))]
    lines = [HEADER, *instruction_lines(families, chance)]
    for number in range(models):
        lines += model_lines(f"Core{number}x", families, chance)
    path.write_text("\n".join(lines))


def timed(title: str, *command: str | Path) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    print(
        f"{title:32} {time.perf_counter() - start:6.2f} s wall {usage.ru_utime + usage.ru_stime:6.2f} s CPU"
        f" {usage.ru_maxrss / 1024:6.0f} MiB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instructions", type=int, default=25_000)
    parser.add_argument("--models", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="write the files here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = options.keep or Path(scratch)
        source, dump, model = (directory / f"big.{suffix}" for suffix in ("td", "json", "model"))
        write_target(source, options.instructions, options.models)
        headers = subprocess.check_output(["llvm-config-22", "--includedir"], text=True).strip()
        timed("llvm-tblgen --dump-json", "llvm-tblgen-22", "--dump-json", "-I", headers, source, "-o", dump)
        ours = sys.executable, "-m", "pyexegesis"
        timed(
            f"import {dump.stat().st_size / 1e6:.0f} MB of JSON",
            *ours,
            "model",
            "import",
            dump,
            "--output",
            model,
        )
        timed("import the .td", *ours, "model", "import", source, "--output", model)
        timed(
            "predict one opcode", *ours, "predict", "--model", model, "--cpu", "core0x", "--opcode", "OP0Prr"
        )
        print(f"the model file is {model.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
