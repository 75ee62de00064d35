"""A model's predictions for users' code: texts, the loops of a file, and blocks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyexegesis.code.listing import Disassembler, region_lines, with_any_text
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import Scope
from pyexegesis.errors import Warn
from pyexegesis.model.predictions import Record, loop_records, sequence_records
from pyexegesis.model.processor import Processor

if TYPE_CHECKING:
    from pyexegesis.code.compiled import CompiledFile
    from pyexegesis.code.user.blocks import Block

MOST_INSTRUCTIONS = 200_000  # of assembly text, each of which becomes a record


def text_records(cpus: Sequence[Processor], scope: Scope, warn: Warn) -> list[Record]:
    from pyexegesis.code.user.variants import read_variants, regions_of

    records, count = [], 0
    for region in regions_of(read_variants(scope), cpus[0].arch):
        lines = region_lines(region)
        if (count := count + len(lines)) > MOST_INSTRUCTIONS:
            limit = f"more than the limit of {MOST_INSTRUCTIONS:,} instructions"
            raise region.source.error(None, f"{limit}; try --code, or `stats`")
        records += sequence_records(cpus, region.name, lines, warn)
    return records


def file_records(
    cpus: Sequence[Processor], file: "CompiledFile", globs: Sequence[str], warn: Warn
) -> list[Record]:
    from pyexegesis.code.loops.inner import file_loops
    from pyexegesis.code.loops.predicted import caveats

    arch, records = cpus[0].arch, []
    with collector_paused():
        for region, function, member in file.marked(arch, globs):
            lines = [with_any_text(line, arch) for line in Disassembler(arch).lines(region.code)]
            names = {"name": region.name, "function": function, "member": member}
            records += loop_records(cpus, names, lines, (), warn)
        for loop in () if records else file_loops(file, arch, globs, warn):
            names = {"name": loop.name, "function": loop.function, "member": loop.member}
            records += loop_records(cpus, names, loop.lines(), caveats(loop), warn)
    return records


def block_records(cpus: Sequence[Processor], blocks: Sequence["Block"], warn: Warn) -> list[Record]:
    arch, records = cpus[0].arch, []
    disassemble = Disassembler(arch).lines
    with collector_paused():
        for name, code, function, member in blocks:
            lines = [with_any_text(line, arch) for line in disassemble(code)]
            names = {"name": name, "function": function, "member": member}
            records += loop_records(cpus, names, lines, (), warn)
    return records
