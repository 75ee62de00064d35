"""A user's text as a snippet, with exactly the bytes that it assembles to."""

import resource
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.user_code import TrialRun
from pyexegesis.code.linking import link
from pyexegesis.code.listing import Disassembler, with_exact_text
from pyexegesis.code.regions import Region
from pyexegesis.code.snippet import Memory, Snippet
from pyexegesis.code.user.annotations import Annotations
from pyexegesis.code.user.state import State
from pyexegesis.codec import load_codec
from pyexegesis.isa import Line
from pyexegesis.model.processor import Processor

_SHOWN_BYTES = 8  # of each piece of memory, among the initial values


class UserSnippet(NamedTuple):
    snippet: Snippet
    initial_values: Mapping[str, str]
    notes: Sequence[str]
    walks_on: bool = False  # an address moves, and the loop cannot set it back
    trial: TrialRun | None = None  # to run before the snippet is timed
    system_call: Line | None = None  # the first
    declared_walks: tuple[str, ...] = ()  # registers that walk the user's memory, and could be set back


def read_snippet(region: Region, processor: Processor, data: str | None = None) -> UserSnippet:
    source = region.source
    arch, encode = load_arch(processor.arch), load_codec(processor.arch).encode
    rules, disassemble = arch.user_code(), Disassembler(arch.name).lines
    annotations = Annotations(source, arch.name, resource.getpagesize())
    linked = link(region)
    code = linked.code
    if len(code) % arch.instruction_alignment:
        raise source.error(None, f"its {len(code)} bytes are not a whole number of instructions")
    lines = disassemble(code)
    state = State(source, annotations, lines, processor, data)
    opcodes = {line.instruction.opcode for line in lines if line.instruction}
    notes = state.notes + sorted(f"{each.name} {why}" for each in opcodes if (why := processor.missing(each)))

    declared = {value.register.root for value in annotations.values}
    reloads, reload_notes = rules.reload(lines, state.registers, declared)
    lines[:0] = disassemble(b"".join(map(encode, reloads)))
    notes += reload_notes
    if state.walks_on:
        notes.append(
            "an address that moves in memory or in a vector is not set back, and may leave the cache"
        )
    is_opaque = any(line.instruction is None for line in lines)
    if is_opaque:
        notes.append("some bytes are no known instruction, so the registers that they read are not known")
    snippet = Snippet(
        with_exact_text(lines, arch.name),
        state.registers,
        None if is_opaque and not annotations.loop_register else state.counter,
        tuple(state.memory),
        state.reads_flags or is_opaque,
        tuple(state.rewound),
        tuple(annotations.mappings),
        annotations.address,
    )
    snippet, notes = linked.completed(snippet), [*notes, *linked.notes]
    values = {name: hex(value) for name, value in state.registers.items()}
    for memory in [*(Memory(each.address, each.content) for each in snippet.mappings), *snippet.memory]:
        values[f"[{memory.address:#x}]"] = hex(int.from_bytes(memory.content[:_SHOWN_BYTES], "little"))
    calls = (
        each
        for each in snippet.lines
        if each.instruction and each.instruction.opcode.name in rules.system_calls
    )
    trial = rules.trial_run(lines)
    return UserSnippet(
        snippet, values, notes, state.walks_on, trial, next(calls, None), tuple(state.declared_walks)
    )
