"""From an ELF file to a record for each of its functions."""

from pyexegesis.assemble.elf import Elf
from pyexegesis.stats.aarch64 import AArch64
from pyexegesis.stats.changes import Record
from pyexegesis.stats.code import CodeReader, Referent
from pyexegesis.stats.compiler_text import as_written
from pyexegesis.stats.effects import Machine
from pyexegesis.stats.figures import FunctionFigures
from pyexegesis.stats.flow import FlowFinder
from pyexegesis.stats.functions import find_spans, labels_of, with_cold_parts
from pyexegesis.stats.image import Image
from pyexegesis.stats.x86_64 import X86_64
from pyexegesis.targets.processor import Processor


def function_records(elf: Elf, processor: Processor, *, has_padding: bool, verbose: bool) -> list[Record]:
    """In the order of their code. `has_padding` says that an assembler put in NOPs to align it."""
    machine: Machine = X86_64() if elf.arch == "x86_64" else AArch64()
    image = Image(elf)
    reader = CodeReader(image, machine, has_padding)
    spans = find_spans(elf, reader.entries_among)
    functions = [code for parts in with_cold_parts(spans) if (code := reader.read(parts)).lines]
    if any(span.is_declared for span in spans):
        # NOPs between functions are padding, or room for a patch.
        functions = [code for code in functions if code.spans[0].is_declared or not code.is_only_nops]
    flow = FlowFinder(image, machine, functions)
    labels = labels_of(elf)
    # Constants are numbered through a file, so their labels say nothing about one function.
    names = {
        symbol.address: symbol.name
        for symbol in elf.symbols
        if symbol.kind in ("function", "object") and not as_written(symbol.name).startswith(".L")
    }

    def name_of(referent: Referent) -> str:
        return referent if isinstance(referent, str) else names.get(referent, "")

    records: dict[int, Record] = {}
    for code in functions:
        figures = FunctionFigures(code, flow.graph(code), machine, processor)
        records.update(figures.records(labels, name_of, verbose))
    return [records[address] for address in sorted(records)]
