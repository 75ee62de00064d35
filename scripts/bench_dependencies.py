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
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import click

from pyexegesis.arch import load_arch
from pyexegesis.code.listing import instructions_of
from pyexegesis.code.source import Source
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import table
from pyexegesis.isa import ARCHES, ArchName, Instruction
from pyexegesis.model.dataflow import Renamer, Step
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
AGREES, UNREADABLE, UNEXPLAINED = "agree", "unreadable", "unexplained"
REFUSED = "llvm-mca fails or hangs"
IN_ORDER = "in order, never too early"
STALE_ALIAS = "llvm-mca's stale alias"
UNKNOWN_LATENCY = "no latency in the model"


class Result(NamedTuple):
    kind: str
    instructions: int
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
        found = instructions_of(Source.of(None, "\n".join(lines)), arch)
    except InputError:
        return None
    return [with_prefixes(*each) for each in found] if len(found) == len(lines) else None


def compare(arch: ArchName, cpu: str, regions: Sequence[Any]) -> Iterator[Result]:
    model = load_models(arch).model(cpu)
    whole = assembled(arch, tuple(line for region in regions for line in region["Instructions"]))
    first = 0
    for region in regions:
        lines = tuple(region["Instructions"])
        if instructions := whole[first : first + len(lines)] if whole else assembled(arch, lines):
            yield _compare_region(arch, model, instructions, region)
        else:
            yield Result(UNREADABLE, len(lines))
        first += len(lines)


def _compare_region(arch: ArchName, model: Model, instructions: list[Instruction], region: Any) -> Result:
    timeline = region["TimelineView"]["TimelineInfo"]
    facts = region["InstructionInfoView"]["InstructionList"] * ITERATIONS
    steps = list(map(Renamer(model, load_isa(arch)).step, instructions * ITERATIONS))
    is_in_order = model.machine.uop_buffer_size <= 1
    has_barrier = any(each["hasUnmodeledSideEffects"] and each["mayLoad"] for each in facts)
    memory_done = 0
    for position, (step, times, fact) in enumerate(zip(steps, timeline, facts, strict=True)):
        waits = [timeline[producer]["CycleIssued"] + cycles for producer, cycles, _ in step.waits]
        ours = latest = max([times["CycleDispatched"], *waits])
        # llvm-mca also keeps stores, and loads around a barrier, in order with earlier accesses.
        if fact["mayStore"] or (fact["mayLoad"] and has_barrier):
            latest = max(ours, memory_done)
        if fact["mayStore"] or fact["mayLoad"]:
            memory_done = max(memory_done, times["CycleExecuted"])
        # In order, an instruction is dispatched only when it issues, so a wait that we miss does not show.
        if not ours <= times["CycleReady"] <= latest:
            line = " ".join(region["Instructions"][position % len(instructions)].split())
            detail = f"#{position} `{line}` is ready in cycle {times['CycleReady']}, and we say {ours}"
            cause = _cause(arch, instructions * ITERATIONS, steps, position)
            return Result(cause, len(instructions), detail)
    return Result(IN_ORDER if is_in_order else AGREES, len(instructions))


def _cause(arch: ArchName, instructions: Sequence[Instruction], steps: Sequence[Step], position: int) -> str:
    if not all(steps[producer].is_modelled for producer, _, _ in steps[position].waits):
        return UNKNOWN_LATENCY
    # After an eliminated move, llvm-mca reads the move's source instead, even if that has changed since.
    registers = load_isa(arch).registers
    aliases: dict[str, str] = {}
    stale: set[str] = set()
    for instruction, step in zip(instructions[: position + 1], steps, strict=False):
        named = load_arch(arch).effects(instruction.opcode).registers(instruction.operands)
        reads, writes = ([registers[name].root for name in names] for names in named)
        is_affected = not stale.isdisjoint(reads + writes)
        stale = stale.difference(writes) | {name for name in aliases if aliases[name] in writes}
        aliases = {name: source for name, source in aliases.items() if name not in writes}
        if step.is_eliminated:
            aliases |= {
                name: aliases.get(source, source) for name, source in zip(writes, reads[::-1], strict=True)
            }
            stale.update(writes if is_affected or len(writes) > 1 else ())
    return STALE_ALIAS if is_affected else UNEXPLAINED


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
                for result in compare(arch, cpu, simulated) if simulated else [Result(REFUSED, 0)]:
                    regions[result.kind] += 1
                    instructions[result.kind] += result.instructions
                    if result.kind not in (AGREES, IN_ORDER):
                        click.echo(f"{path.relative_to(tests)}, {cpu}: {result.kind}: {result.detail}")
        rows += [
            {"arch": arch, "result": kind, "regions": count, "instructions": instructions[kind]}
            for kind, count in regions.most_common()
        ]
    click.echo(table(rows))
    sys.exit(not rows or any(row["result"] == UNEXPLAINED for row in rows))


if __name__ == "__main__":
    main()
