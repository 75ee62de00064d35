#!/usr/bin/env python3
"""Compare every bundled model with llvm-mca-22 and with LLVM's own arithmetic, and time look-ups.

llvm-mca answers for what text can reach, and the exporter for all. Exits 1 on a mismatch.
"""

import os
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from json import loads
from random import Random

import click

from generators import BUNDLED_LLVM_CONFIG
from pyexegesis.arch import linux_triple
from pyexegesis.arch.example import example_instruction
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.formats.writing import table
from pyexegesis.isa import ARCHES, ArchName, Instruction
from pyexegesis.model.block import run_once
from pyexegesis.model.llvm.importer import SOURCES
from pyexegesis.model.llvm.space import Space
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.models import load_models
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.model.sequence import steady_state
from pyexegesis.model.types import Variant
from pyexegesis.tables import load_isa
from pyexegesis.tables.exporter import Exporter

MCA = [
    "llvm-mca-22",
    "--instruction-tables=full",
    "--resource-pressure=false",
    "--skip-unsupported-instructions=any",
]
MCA_TARGETS = {"x86_64": ["-mtriple=x86_64"], "aarch64": ["-mtriple=aarch64", "-mattr=+all"]}
MCA_ROW = re.compile(r" (\d+) +(\d+) +([\d.]+)[ *U]+(-?\d+) +(?:(\S+) +)??([A-Z]\w*) +([^A-Z ].*)")
OPERAND_CHOICES = 12  # for each opcode with variants, beside distinct and equal registers
COLD_LOOK_UP = """
import time
from pyexegesis.tables import load_isa
instruction = load_isa("x86_64").parse_instruction("XOR32rr EAX EAX ECX")
start = time.process_time()
from pyexegesis.model.models import load_models
load_models("x86_64").model("znver4").predict(instruction)
print(time.process_time() - start)
"""


def cpus_of(arch: ArchName) -> dict[str, Model]:
    """One CPU for each model that has classes."""
    models = load_models(arch)
    by_model = {
        models.model(cpu): cpu for cpu in sorted(models.cpus, key=lambda c: not models.cpus[c].borrows_from)
    }
    return {cpu: model for model, cpu in by_model.items() if not model.is_default}


def instructions_to_try(arch: ArchName, sample: int | None, seed: int) -> list[Instruction]:
    isa, models, random = load_isa(arch), cpus_of(arch).values(), Random(seed)
    instructions = []
    for name in random.sample(isa.opcode_names, sample) if sample else isa.opcode_names:
        opcode = isa.opcode(name)
        instructions.append(example_instruction(opcode, isa))
        if any(isinstance(model.rules[name].tree, Variant) for model in models):
            space = Space(opcode, isa.register_classes, isa.registers)
            space.random = random
            points = space.seeds() + [space.random_point() for _ in range(OPERAND_CHOICES)]
            instructions += (_with_legal_immediates(space.instruction(point), random) for point in points)
    return list(dict.fromkeys(instructions))


def _with_legal_immediates(instruction: Instruction, random: Random) -> Instruction:
    values = [
        random.choice(operand.values[:4096] or (0,))
        if isinstance(value, int) and value not in operand.values
        else value
        for operand, value in zip(instruction.opcode.operands, instruction.operands, strict=True)
    ]
    return instruction._replace(operands=tuple(values))


def texts_of(arch: ArchName, instructions: Sequence[Instruction]) -> dict[tuple[str, str], Instruction]:
    """Those that encode as they are, by opcode and text."""
    codec, found = load_codec(arch), {}
    for instruction in instructions:
        try:
            decoded = codec.can_encode(instruction.opcode) and codec.decode(codec.encode(instruction))
        except EncodingError:
            continue
        is_lossy = (
            decoded
            and decoded.instruction.opcode is instruction.opcode
            and decoded.instruction != instruction
        )
        if decoded and not is_lossy and "prefix" not in instruction.opcode.traits:
            found[instruction.opcode.name, " ".join(codec.text(instruction).split())] = instruction
    return found


def run_mca(arch: ArchName, cpu: str, texts: Sequence[str], fatal: set[str]) -> str:
    """Its output for the texts on which it does not crash. Those on which it does are added to `fatal`."""
    texts = [text for text in texts if text not in fatal]
    command = [*MCA, *MCA_TARGETS[arch], f"-mcpu={cpu}"]
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    done = subprocess.run(command, input="\n".join(texts), capture_output=True, text=True, env=environment)
    if done.returncode >= 0:
        return done.stdout
    if len(texts) == 1:
        fatal.update(texts)
        return ""
    half = len(texts) // 2
    return run_mca(arch, cpu, texts[:half], fatal) + run_mca(arch, cpu, texts[half:], fatal)


def rows_of(
    output: str, texts: dict[tuple[str, str], Instruction], model: Model
) -> Iterator[tuple[Instruction, tuple[object, ...]]]:
    """Each row with the instruction that it is about. llvm-mca respells text, and drops x86's comments."""
    in_order, by_opcode = list(texts.values()), {name: each for (name, _), each in texts.items()}
    for row in filter(None, map(MCA_ROW.fullmatch, output.splitlines())):
        uops, latency, throughput, bypassed, uses, opcode, printed = row.groups("")
        text, _, number = printed.partition("// line ")
        if not isinstance(model.rules[opcode].tree, Variant):
            instruction = by_opcode.get(opcode)
        elif number:
            instruction = in_order[int(number.split()[0])]
        else:
            instruction = texts.get((opcode, " ".join(text.partition("# ")[0].split())))
        if instruction and instruction.opcode.name == opcode:
            prefixes = ("lock",) if text.startswith("lock") else ()
            yield (
                with_prefixes(instruction, prefixes),
                (int(uops), int(latency), float(throughput), int(bypassed), uses),
            )


def as_mca_prints(prediction: Prediction | NoPrediction) -> tuple[object, ...] | None:
    if isinstance(prediction, NoPrediction):
        return None
    latency = prediction.latency + prediction.forwarding_delay
    uses = [
        use.resource
        + (f"[{use.acquire},{use.release}]" if use.acquire else f"[{use.release}]" * (use.release != 1))
        for use in prediction.entry.uses
        if use.release
    ]
    # It rounds halves up, and prints negative cycles as unsigned.
    throughput = int(prediction.rthroughput * 100 + 0.5) / 100
    return (
        prediction.uops,
        latency % 2**32,
        throughput,
        (latency - prediction.bypass_delay) % 2**32,
        ",".join(uses),
    )


def mismatches(arch: ArchName, sample: int | None, seed: int, counts: Counter[str]) -> Iterator[str]:
    instructions = instructions_to_try(arch, sample, seed)
    texts = texts_of(arch, instructions)
    lines = [f"{text} // line {number}" for number, (_, text) in enumerate(texts)]
    requests = [f"sched-costs {instruction}" for instruction in instructions]
    reached, fatal = set(), set[str]()
    with Exporter(linux_triple(arch), SOURCES, BUNDLED_LLVM_CONFIG) as exporter:
        for cpu, model in cpus_of(arch).items():
            counts["models"] += 1
            for instruction, theirs in rows_of(run_mca(arch, cpu, lines, fatal), texts, model):
                counts["against llvm-mca"] += 1
                reached.add(instruction.opcode.name)
                if (ours := as_mca_prints(model.predict(instruction))) != theirs:
                    yield f"{cpu}: {instruction}: {ours}, but llvm-mca has {theirs}"
            answers = exporter.ask([f"sched-select classes 0 {cpu}", *requests])[1:]
            for instruction, answer in zip(instructions, answers, strict=True):
                counts["against the exporter"] += 1
                if not _agrees(model.predict(instruction), answer):
                    yield f"{cpu}: {instruction}: {model.predict(instruction)[:4]}, but LLVM has {answer}"
    counts["opcodes"] = len({instruction.opcode for instruction in instructions})
    counts["reached by text"] = len(reached)
    counts["crash llvm-mca"] = len(fatal)


def _agrees(prediction: Prediction | NoPrediction, answer: str) -> bool:
    if isinstance(prediction, NoPrediction) or answer.startswith("!"):
        return isinstance(prediction, NoPrediction) and answer == "!invalid class"
    uops, latency, throughput = loads(answer)
    return (uops, latency) == prediction[1:3] and abs(throughput - prediction.rthroughput) < 1e-9


def cpu_seconds(action: Callable[[], object]) -> float:
    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = used()
    action()
    return used() - start


def timings() -> Iterator[tuple[str, str]]:
    for output_format in ("table", "jsonl"):
        command = [
            sys.executable,
            "-m",
            "pyexegesis",
            "predict",
            "--all",
            "--cpu=znver4",
            "--format",
            output_format,
        ]
        seconds = cpu_seconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))  # noqa: B023
        yield f"predict --all, {output_format} (goal: 2 s)", f"{seconds:.2f} s"
    cold = min(float(subprocess.check_output([sys.executable, "-c", COLD_LOOK_UP])) for _ in range(5))
    yield "first look-up, imports included", f"{cold * 1e3:.1f} ms"
    isa, model = load_isa("x86_64"), load_models("x86_64").model("znver4")
    opcodes = [
        isa.opcode(name) for name in isa.opcode_names if re.match("ADD|XOR|MOV|LEA|IMUL|CMP|VADD|VMUL", name)
    ]
    examples = [example_instruction(opcode, isa) for opcode in opcodes]
    code = Random(0).choices(examples, k=100_000)
    run_once(model, examples, isa)
    actions = {
        "predict": lambda: list(map(model.predict, code)),
        "run_once, blocks of 4": lambda: [
            run_once(model, code[i : i + 4], isa) for i in range(0, len(code), 4)
        ],
        "steady_state, one loop of 100,000": lambda: steady_state(model, code, isa),
    }
    for name, action in actions.items():
        yield name, f"{cpu_seconds(action) / len(code) * 1e6:.1f} us an instruction"


@click.command(help=__doc__)
@click.option(
    "--arch", "arches", multiple=True, type=click.Choice(ARCHES), default=ARCHES, help="[default: all]"
)
@click.option("--sample", type=int, help="Only so many random opcodes, and no timing.")
@click.option("--seed", default=0, show_default=True)
@click.option("--only-timing", is_flag=True)
def main(arches: tuple[ArchName, ...], sample: int | None, seed: int, only_timing: bool) -> None:
    rows = []
    for arch in () if only_timing else arches:
        counts: Counter[str] = Counter()
        found = list(mismatches(arch, sample, seed, counts))
        click.echo("".join(f"{line}\n" for line in found[:40]), nl=False)
        rows.append({"arch": arch, **counts, "mismatches": len(found)})
    click.echo(table(rows))
    if not sample:
        click.echo(table({"processor time": name, "measured": value} for name, value in timings()))
    sys.exit(any(row["mismatches"] or not row.get("against llvm-mca") for row in rows))


if __name__ == "__main__":
    main()
