"""From an ELF file to a record for each of its functions."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

from pyexegesis.arch.aarch64.abi import AArch64
from pyexegesis.arch.x86_64.abi import X86_64
from pyexegesis.code.elf import Elf
from pyexegesis.model.processor import Processor
from pyexegesis.stats.changes import Record
from pyexegesis.stats.code import Code, CodeReader
from pyexegesis.stats.effects import Flow, Machine
from pyexegesis.stats.figures import FunctionFigures
from pyexegesis.stats.flow import FlowFinder
from pyexegesis.stats.functions import Span, find_spans, labels_of, with_parts
from pyexegesis.stats.hashing import code_hash
from pyexegesis.stats.image import Image
from pyexegesis.stats.linking import Links
from pyexegesis.stats.unwinding import Unwound, call_sites, unwound_code


def function_records(elf: Elf, processor: Processor, *, has_padding: bool, verbose: bool) -> list[Record]:
    """In the order of their code. `has_padding` says that an assembler put in NOPs to align it."""
    machine: Machine = X86_64() if elf.arch == "x86_64" else AArch64()
    image = Image(elf)
    links = Links(image, machine)
    unwound = unwound_code(image)
    functions = _functions(elf, CodeReader(image, machine, links, has_padding), unwound)
    graphs = FlowFinder(image, machine, links, call_sites(image, unwound)).graphs(functions)
    labels = labels_of(elf)
    hash_of = partial(code_hash, image=image, links=links)
    records: dict[int, Record] = {}
    for code, graph in zip(functions, graphs, strict=True):
        records.update(FunctionFigures(code, graph, machine, processor).records(labels, hash_of, verbose))
    return [records[address] for address in sorted(records)]


def _functions(elf: Elf, reader: CodeReader, unwound: Sequence[Unwound]) -> list[Code]:
    spans = find_spans(elf, unwound, reader.entries_among)
    named = {symbol.address for symbol in elf.symbols if symbol.name and symbol.kind == "function"}
    nameless = [each for each in unwound if each.starts_in_frame and each.start not in named]
    functions = []
    cold_starts: set[int] = set()
    for parts in with_parts(spans):
        code = reader.read(parts)
        if cold := _stripped_cold_parts(code, nameless):
            code = reader.read([*parts, *cold])
            cold_starts.update(span.start for span in cold)
        functions.append(code)
    functions = [code for code in functions if code.lines and code.spans[0].start not in cold_starts]
    if any(span.is_declared for span in spans):
        # NOPs between functions are padding, or room for a patch.
        return [code for code in functions if code.spans[0].is_declared or not code.is_only_nops]
    return functions


def _stripped_cold_parts(code: Code, nameless: Sequence[Unwound]) -> list[Span]:
    """Without its symbol, a jump to one would pass for a tail call."""
    reached = set()
    for index, goal in code.referents.items() if nameless else ():
        is_jump = code.effects[index].flow in (Flow.BRANCH, Flow.JUMP)
        if is_jump and isinstance(goal, int) and goal not in code.index_at:
            below = bisect_right(nameless, goal, key=lambda each: each.start)
            if below and goal < nameless[below - 1].end:
                reached.add(nameless[below - 1][:2])
    return [Span(f"{code.spans[0].name}.cold", start, end) for start, end in sorted(reached)]
