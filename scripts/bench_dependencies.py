#!/usr/bin/env python3
"""Compare our dependencies with llvm-mca-22's on its own test inputs, for the CPUs of their RUN lines.

Ports and buffers are left out of it: from the cycles in which llvm-mca issued the earlier instructions, we
work out when each one's inputs are ready, and its timeline must say the same. Exits 1 on a difference that
has no known cause.
"""

import json
import os
import re
import resource
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import click

from pyexegesis.arch import load_arch
from pyexegesis.code.listing import read_listing
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import table
from pyexegesis.isa import ARCHES, ArchName, Instruction, Opcode
from pyexegesis.model.dataflow import Renamed, Renamer
from pyexegesis.model.model import Model
from pyexegesis.model.models import load_models
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.tables import load_isa

ITERATIONS = 3  # the second shows what a loop carries, and the third what an eliminated move hands on
MCA = [
    *("llvm-mca-22", "-json", "-all-views=false", "-instruction-info", "-timeline", "-timeline-max-cycles=0"),
    *(f"-iterations={ITERATIONS}", "-skip-unsupported-instructions=any", "-disable-im"),
]
MCA_SECONDS = 2  # of processor time: the longest input takes a fraction, but a few never finish
# What can come of an instruction. A code region counts as the last of these that it has.
KINDS = (
    AGREES := "agrees",
    IN_ORDER := "in-order core: never issued before we say",
    LATE_START := "llvm-mca counts a negative read advance from dispatch",
    STALE_ALIAS := "llvm-mca reads an eliminated move's source after it changed",
    ZERO_REGISTER := "llvm-mca reuses where an opcode's first use had the zero register",
    UNKNOWN_LATENCY := "llvm-mca takes a call or an unknown latency as 100 cycles",
    UNREADABLE := "we cannot read the text",
    REFUSED := "llvm-mca refuses the input, or never finishes",
    UNEXPLAINED := "unexplained",
)


class Result(NamedTuple):
    kind: str
    detail: str = ""


def inputs_of(tests: Path) -> list[tuple[Path, str, tuple[str, ...]]]:
    """Each input with a CPU and the features that a RUN line gives it."""
    found = set()
    for path in tests.rglob("*.s"):
        for line in re.findall(r"RUN:.*llvm-mca.*", path.read_text()):
            other = re.search(r"%p/(\S+)", line)
            source = (path.parent / other[1]).resolve() if other else path
            for cpu in re.findall(r"-mcpu=(\S+)", line):
                found.add((source, cpu, tuple(re.findall(r"-mattr=\S+", line))))
    return sorted(found)


def simulate(arch: ArchName, cpu: str, text: str, options: Sequence[str] = ()) -> list[Any]:
    """llvm-mca's code regions; none if it refuses the text or never finishes."""
    command = [*MCA, f"-mtriple={arch}", f"-mcpu={cpu}", *options]
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, env=environment, preexec_fn=_limit_time
    )
    return [] if done.returncode else list(json.loads(done.stdout)["CodeRegions"])


def _limit_time() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (MCA_SECONDS, MCA_SECONDS))


@cache
def assembled(arch: ArchName, lines: tuple[str, ...]) -> list[Instruction] | None:
    """The instructions as `predict` reads them, if it finds one on each line."""
    try:
        found = read_listing(Source.of(None, "\n".join(lines)), arch)
    except InputError:
        return None
    instructions = [with_prefixes(line.instruction, line.prefixes) for line in found if line.instruction]
    return instructions if len(instructions) == len(lines) else None


def compare(arch: ArchName, cpu: str, regions: Sequence[Any]) -> Iterator[list[Result]]:
    """For each region, what came of each instruction that was simulated."""
    model = load_models(arch).model(cpu)
    whole = assembled(arch, tuple(line for region in regions for line in region["Instructions"]))
    first = 0
    for region in regions:
        lines = tuple(region["Instructions"])
        if instructions := whole[first : first + len(lines)] if whole else assembled(arch, lines):
            yield list(_compare_region(arch, model, instructions * ITERATIONS, region))
        else:
            yield [Result(UNREADABLE)] * len(lines) * ITERATIONS
        first += len(lines)


def _compare_region(
    arch: ArchName, model: Model, instructions: list[Instruction], region: Any
) -> Iterator[Result]:
    timeline, lines = region["TimelineView"]["TimelineInfo"], region["Instructions"] * ITERATIONS
    facts = region["InstructionInfoView"]["InstructionList"] * ITERATIONS
    steps = list(map(Renamer(model, load_isa(arch)).step, instructions))
    stale, misread = _stale_aliases(arch, instructions, steps), _zero_register_moved(arch, instructions)
    has_barrier = any(each["hasUnmodeledSideEffects"] and each["mayLoad"] for each in facts)
    memory_done = 0
    for position, (step, times, fact) in enumerate(zip(steps, timeline, facts, strict=True)):
        waits = [timeline[producer]["CycleIssued"] + cycles for producer, _, cycles, *_ in step.waits]
        ours = latest = max([times["CycleDispatched"], *waits])
        # llvm-mca also keeps stores, and loads around a barrier, in order with earlier accesses.
        if fact["mayStore"] or (fact["mayLoad"] and has_barrier):
            latest = max(ours, memory_done)
        if fact["mayStore"] or fact["mayLoad"]:
            memory_done = max(memory_done, times["CycleExecuted"])
        theirs, producers = times["CycleReady"], [wait.producer for wait in step.waits]
        if ours <= theirs <= latest:
            # In order, an instruction is dispatched only as it issues, so a wait that we miss does not show.
            yield Result(IN_ORDER if model.machine.uop_buffer_size <= 1 else AGREES)
            continue
        causes = {
            LATE_START: ours
            < theirs
            <= times["CycleDispatched"]
            + getattr(model.predict(instructions[position]), "forwarding_delay", 0),
            STALE_ALIAS: position in stale,
            ZERO_REGISTER: not misread.isdisjoint([position, *producers]),
            UNKNOWN_LATENCY: any(
                not steps[each].operation.is_modelled or "call" in instructions[each].opcode.traits
                for each in producers
            ),
        }
        detail = f"#{position} `{' '.join(lines[position].split())}` is ready in cycle {theirs}, not {ours}"
        yield Result(next(filter(causes.get, causes), UNEXPLAINED), detail)


def _stale_aliases(arch: ArchName, instructions: Sequence[Instruction], steps: Sequence[Renamed]) -> set[int]:
    """The positions of those that use an eliminated move's result after its source was written again."""
    registers = load_isa(arch).registers
    aliases: dict[str, str] = {}
    stale: set[str] = set()
    found = set()
    for position, ((opcode, operands), step) in enumerate(zip(instructions, steps, strict=True)):
        named = load_arch(arch).effects(opcode)._replace(is_idiom=False).registers(operands)
        reads, writes = ([registers[name].root for name in names] for names in named)
        if not stale.isdisjoint(reads + writes):
            found.add(position)
        stale = stale.difference(writes) | {name for name in aliases if aliases[name] in writes}
        aliases = {name: source for name, source in aliases.items() if name not in writes}
        if step.is_eliminated:
            aliases |= {name: aliases.get(old, old) for name, old in zip(writes, reads[::-1], strict=True)}
            stale.update(writes if position in found or len(writes) > 1 else ())
    return found


def _zero_register_moved(arch: ArchName, instructions: Sequence[Instruction]) -> set[int]:
    """The positions of those whose opcode came before with constant registers in other operands."""
    constants = load_arch(arch).constant_registers
    patterns: defaultdict[Opcode, set[tuple[bool, ...]]] = defaultdict(set)
    found = set()
    for position, (opcode, operands) in enumerate(instructions):
        patterns[opcode].add(tuple(value in constants for value in operands))
        if len(patterns[opcode]) > 1:
            found.add(position)
    return found


@click.command(help=__doc__)
@click.option("--source", type=click.Path(exists=True, path_type=Path), help="[default: fetch LLVM's]")
@click.option("--only", default="", help="Only the inputs whose paths contain this.")
def main(source: Path | None, only: str) -> None:
    fetch = Path(__file__).with_name("fetch_llvm_source.sh")
    source = source or Path(subprocess.check_output([fetch], text=True).strip())
    rows: list[dict[str, Any]] = []
    for arch in ARCHES:
        tests = source.resolve() / "llvm/test/tools/llvm-mca" / load_arch(arch).llvm_target
        regions, instructions = Counter[str](), Counter[str]()
        for path, cpu, options in inputs_of(tests):
            if only in str(path) and cpu in load_models(arch).cpus:
                simulated = simulate(arch, cpu, path.read_text(), options)
                for results in compare(arch, cpu, simulated) if simulated else [[Result(REFUSED)]]:
                    worst = max(results, key=lambda result: KINDS.index(result.kind))
                    regions[worst.kind] += 1
                    instructions.update(result.kind for result in results if simulated)
                    if worst.kind not in (AGREES, IN_ORDER):
                        click.echo(f"{path.relative_to(tests)}, {cpu}: {': '.join(filter(None, worst))}")
        rows += [
            {"arch": arch, "result": kind, "regions": regions[kind], "instructions": instructions[kind]}
            for kind in KINDS
            if regions[kind] or instructions[kind]
        ]
    click.echo(table(rows))
    sys.exit(not rows or any(row["result"] == UNEXPLAINED for row in rows))


if __name__ == "__main__":
    main()
