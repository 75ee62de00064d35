"""A user's text as a snippet, with exactly the bytes that it assembles to."""

import resource
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.assemble import listing
from pyexegesis.assemble.operands import is_repeated
from pyexegesis.assemble.snippet import Memory, Snippet
from pyexegesis.assemble.source import Source
from pyexegesis.assemble.text import assemble_code
from pyexegesis.generate.user.annotations import Annotations
from pyexegesis.generate.user.needs import find_needs
from pyexegesis.generate.user.spelling import spelled_lines
from pyexegesis.generate.user.state import State
from pyexegesis.tables import load_isa
from pyexegesis.targets.processor import Processor

_SHOWN_BYTES = 8


class UserSnippet(NamedTuple):
    snippet: Snippet
    initial_values: Mapping[str, str]
    notes: Sequence[str]


def read_snippet(source: Source, processor: Processor) -> UserSnippet:
    arch = processor.arch
    annotations = Annotations(source, arch, resource.getpagesize())
    code = assemble_code(annotations.code, arch)
    if arch == "aarch64" and len(code) % 4:
        raise source.error(None, f"its {len(code)} bytes are not a whole number of instructions")
    decoded = listing.disassemble(code, arch)
    needs = find_needs(decoded, load_isa(arch).registers)
    state = State(source, annotations, needs, processor)
    lines = spelled_lines(decoded, arch)
    instructions = {(line.instruction, line.prefixes) for line in decoded if line.instruction}
    repeats = any(is_repeated(*each) for each in instructions)

    notes = list(state.notes)
    notes += sorted(
        {f"{each.opcode.name} {why}" for each, _ in instructions if (why := processor.missing(each.opcode))}
    )
    if repeats and "RCX" in needs.inputs and state.registers.get("RCX"):
        notes.append("a rep prefix counts RCX down, so only the first pass repeats; set RCX in the snippet")
    is_opaque = any(line.instruction is None for line in decoded)
    if is_opaque:
        notes.append("some bytes are no known instruction, so the registers that they read are not known")
    snippet = Snippet(
        lines,
        state.registers,
        None if is_opaque and not annotations.loop_register else state.counter,
        tuple(state.memory),
        needs.reads_flags or is_opaque,
        tuple(state.rewound),
        tuple(annotations.mappings),
        annotations.address,
    )
    values = {name: hex(value) for name, value in state.registers.items()}
    for memory in [*(Memory(each.address, each.content) for each in snippet.mappings), *snippet.memory]:
        values[f"[{memory.address:#x}]"] = hex(int.from_bytes(memory.content[:_SHOWN_BYTES], "little"))
    return UserSnippet(snippet, values, notes)
