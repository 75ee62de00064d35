"""All that is needed to run one loop, taken out of its file so that it can be sent to a worker."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.arithmetic import Atom, Machine, Sum
from pyexegesis.arch.detection import SHORTEST_VECTOR_BYTES
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.binary.names import demangled
from pyexegesis.code.loops.entry import Entry, Setup
from pyexegesis.code.loops.inner import InnerLoop, Path
from pyexegesis.code.loops.linking import ONE_ARRAY, SYMBOL, Linker, file_data
from pyexegesis.code.loops.registers import loop_rules, registers_of, roots_of
from pyexegesis.isa import ArchName, Line
from pyexegesis.model.processor import Processor
from pyexegesis.tables import load_isa

EXIT, AVOIDED = -1, -2
"""Where control may go besides an instruction of the body: out of the loop, or to a part that cannot run."""
_MOST_INSTRUCTIONS = 20_000  # ten times an unrolled hash function


class Step(NamedTuple):
    """An instruction. It is known by its position in the body."""

    line: Line
    place: str  # in its function
    reference: Sum | None  # the address that it names
    starts_block: bool
    following: int | None  # None after a jump
    target: int | None  # of a branch or a jump


class Body(NamedTuple):
    arch: ArchName
    steps: Sequence[Step]  # by address
    paths: Sequence[Sequence[int]]  # the steps of each way round, from the header; the likeliest first
    avoided: Sequence[str]  # what the parts that are left out do
    read: Mapping[str, str]  # by root register, the widest part
    entry: Mapping[Atom, Sum]  # what the code before the loop puts in each general register that it reads
    constants: Mapping[str, int]  # the registers that hold a known value all through the loop
    setup: Sequence[Setup]
    set_up: Sequence[str]  # the registers that `setup` gives their values
    linker: Linker
    vector_bytes: int
    alignment: int | None  # all that a linker must keep of its address; None once it is linked

    @property
    def divides(self) -> bool:
        """Or takes roots. Only such instructions take a time that depends on ordinary values."""
        return any(re.search("div|(?<!r)sqrt", step.line.text) for step in self.steps)

    def moved(self, shift: int) -> "Body":
        """To where it is known to lie."""
        steps = [
            each._replace(line=each.line._replace(address=each.line.address + shift)) for each in self.steps
        ]
        return self._replace(steps=steps, alignment=None)


def body_of(
    loop: InnerLoop,
    processor: Processor,
    vector_bytes: int,
    declared: Mapping[str, int],
    *,
    only_to_read: bool = False,
) -> Body:
    """`declared` has a user's values for registers.

    Raises Unsupported if the loop cannot run by itself, unless it is `only_to_read`.
    """
    image, arch = loop.image, load_arch(processor.arch)
    if (size := len(loop.indexes(loop.blocks))) > _MOST_INSTRUCTIONS and not only_to_read:
        raise Unsupported(f"its {size} instructions exceed the limit of {_MOST_INSTRUCTIONS}")
    refused = {
        block: why for block in loop.blocks if not only_to_read and (why := _refusal(loop, block, processor))
    }
    paths = [path for path in loop.paths if refused.keys().isdisjoint(path)]
    # A path that only skips the loop's real work would give a number for something else.
    is_switch = any(loop.code.actions[each].flow == "indirect_jump" for each in loop.indexes(loop.paths[0]))
    if (
        not paths
        or (is_switch and refused)
        or loop.taken_branches(paths[0]) > loop.taken_branches(loop.paths[0])
    ):
        raise Unsupported(next(refused[block] for block in loop.paths[0] if block in refused))
    linker = Linker(file_data(image))
    steps, spans = _steps(loop, sorted(set(loop.blocks) - refused.keys()), linker)

    known = load_isa(arch.name).registers
    read: dict[str, str] = {}
    for name in sorted({name for step in steps for name in registers_of(step.line, arch.name)[0]}):
        root = known[name].root
        read[root] = max(read.get(root, name), name, key=lambda each: known[each].bits)
    written = {root for step in steps for root in roots_of(step.line, arch.name)[1]}
    general = arch.user_code().general
    before = Entry(loop, linker, loop_rules(arch.name), vector_bytes)
    given: dict[Atom, Sum] = {root: Sum(value) for root, value in declared.items() if root in general}
    entry = {root: before.value(root).replacing(given) for root in read if root in general}
    constants = {
        root: each.constant for root, each in entry.items() if not each.factors and root not in written
    }
    constants |= {name: value for name, value in declared.items() if name not in general}
    others = [
        root
        for root in read
        if root not in general and image.abi.bit_of(root) and root != arch.user_code().flags
    ]
    section = image.section_at(steps[0].line.address)
    body = Body(
        arch.name,
        steps,
        [_positions(loop, path, spans) for path in paths],
        list(dict.fromkeys(refused.values())),
        read,
        dict(entry.items()),
        constants,
        *before.setup(others),
        linker,
        vector_bytes,
        None if image.elf.is_linked or section is None else section.alignment,
    )
    shifts = [image.listed[at] - at for step in steps if (at := step.line.address) in image.listed]
    return body.moved(shifts[0]) if shifts else body


def _refusal(loop: InnerLoop, block: int, processor: Processor) -> str | None:
    for index in loop.graph.blocks[block]:
        line, flow = loop.code.lines[index], loop.code.actions[index].flow
        where = f"at {loop.place(index)}"
        if line.instruction is None:
            return f"it holds bytes that are no known instruction, {where}"
        opcode, referent = line.instruction.opcode, loop.code.referents.get(index)
        if flow == "call":
            callee = "" if referent is None else demangled(loop.image.name_of(referent))
            return f"it calls {callee or 'a function'} {where}"
        if flow == "indirect_jump":
            return f"it jumps through a register or a table {where}"
        if opcode.name in load_arch(processor.arch).user_code().system_calls:
            return f"it makes a system call {where}"
        if missing := processor.missing(opcode):
            return f"{opcode.name}, {where}, {missing}"
    return None


def _steps(loop: InnerLoop, blocks: Sequence[int], linker: Linker) -> tuple[list[Step], dict[int, range]]:
    """And the positions of each block's steps, the NOPs after it included."""
    code, graph = loop.code, loop.graph
    blocks = [block for block in blocks if graph.blocks[block]]
    padding = {
        block: loop.padding_after(block)
        if block + 1 in blocks and code.actions[graph.blocks[block][-1]].flow != "jump"
        else []
        for block in blocks
    }
    spans, start = {}, 0
    for block in blocks:
        spans[block] = range(start, start := start + len(graph.blocks[block]) + len(padding[block]))
    ways = {graph.blocks[block].start: AVOIDED for block in loop.blocks if graph.blocks[block]}
    ways |= {graph.blocks[block].start: spans[block].start for block in blocks}
    steps: list[Step] = []
    for block in blocks:
        indexes = graph.blocks[block]
        for index in indexes:
            flow, target = code.actions[index].flow, code.target(index)
            is_last = index == indexes[-1] and not padding[block]
            following = ways.get(index + 1, EXIT) if is_last else len(steps) + 1
            steps.append(
                Step(
                    loop.with_text(code.lines[index]),
                    loop.place(index),
                    linker.reference(loop.image, code, index, is_before_loop=False)
                    or _far_offset(loop, index),
                    index == indexes[0],
                    None if flow == "jump" else following,
                    None
                    if flow not in ("branch", "jump")
                    else EXIT
                    if target is None
                    else ways.get(target, EXIT),
                )
            )
        for line in padding[block]:
            steps.append(Step(loop.with_text(line), steps[-1].place, None, False, len(steps) + 1, None))
    return steps, spans


def _far_offset(loop: InnerLoop, index: int) -> Sum | None:
    """One that leads to another part of a huge array becomes an input, so that the parts can lie close."""
    line, arch = loop.code.lines[index], loop.image.elf.arch
    operands = line.instruction.operands if line.instruction else ()
    if not any(isinstance(each, int) and abs(each) >= ONE_ARRAY for each in operands):
        return None
    machine = Machine(load_isa(arch).registers)
    loop_rules(arch).execute(line, machine, None, SHORTEST_VECTOR_BYTES)
    for access in machine.accesses:
        if part := round(access.address.constant / ONE_ARRAY) * ONE_ARRAY:
            return Sum.of(f"{SYMBOL}{part:+}") + (access.address.constant - part)
    return None


def _positions(loop: InnerLoop, path: Path, spans: Mapping[int, range]) -> list[int]:
    positions: list[int] = []
    for block, following in zip(path, (*path[1:], path[0]), strict=True):
        positions += spans.get(block, range(0))[
            : len(loop.graph.blocks[block]) if loop.is_taken(block, following) else None
        ]
    return positions
