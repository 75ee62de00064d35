"""A user's text as a snippet, with exactly the bytes that it assembles to."""

import resource
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.x86_64 import user_code as x86_64
from pyexegesis.code import listing
from pyexegesis.code.snippet import Memory, Snippet
from pyexegesis.code.source import Source
from pyexegesis.code.text import assemble_code
from pyexegesis.code.user.annotations import Annotations
from pyexegesis.code.user.needs import find_needs
from pyexegesis.code.user.spelling import spelled_lines
from pyexegesis.code.user.state import State
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

_SHOWN_BYTES = 8


class UserSnippet(NamedTuple):
    snippet: Snippet
    initial_values: Mapping[str, str]
    notes: Sequence[str]
    walks_on: bool = False  # an address moves, and the loop cannot set it back


def read_snippet(source: Source, processor: Processor) -> UserSnippet:
    arch = processor.arch
    annotations = Annotations(source, arch, resource.getpagesize())
    code = assemble_code(annotations.code, arch)
    if arch == "aarch64" and len(code) % 4:
        raise source.error(None, f"its {len(code)} bytes are not a whole number of instructions")
    decoded = listing.disassemble(code, arch)
    needs = find_needs(decoded, load_isa(arch).registers, load_arch(arch))
    state = State(source, annotations, needs, processor)
    instructions = {(line.instruction, line.prefixes) for line in decoded if line.instruction}

    notes = list(state.notes)
    notes += sorted(
        {f"{each.opcode.name} {why}" for each, _ in instructions if (why := processor.missing(each.opcode))}
    )
    if count := x86_64.count_for_each_pass(decoded, state.registers):
        if any(value.register.root == "RCX" for value in annotations.values):
            decoded = listing.disassemble(count + code, arch)
            notes.append("a rep prefix counts RCX down, so an added first instruction sets it in each pass")
        else:
            notes.append("a rep prefix counts RCX down, so this is the cost of a count of 0; declare RCX")
    if state.walks_on:
        notes.append(
            "an address that moves in memory or in a vector is not set back, and may leave the cache"
        )
    is_opaque = any(line.instruction is None for line in decoded)
    if is_opaque:
        notes.append("some bytes are no known instruction, so the registers that they read are not known")
    snippet = Snippet(
        spelled_lines(decoded, arch),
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
    return UserSnippet(snippet, values, notes, state.walks_on)
