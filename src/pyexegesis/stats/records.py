"""The record of each function."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from operator import or_

from pyexegesis.arch.abi import FILES
from pyexegesis.code.binary.flow import Graph
from pyexegesis.code.binary.functions import FunctionCode
from pyexegesis.code.binary.image import Image
from pyexegesis.code.binary.loops import find_loops
from pyexegesis.code.binary.spans import labels_of
from pyexegesis.code.compiled import Unit
from pyexegesis.code.loops.inner import InnerLoop, inner_loops
from pyexegesis.code.loops.predicted import caveats
from pyexegesis.errors import InputError
from pyexegesis.isa import Instruction
from pyexegesis.model.block import run_once
from pyexegesis.model.predicates import with_prefixes
from pyexegesis.model.processor import Processor
from pyexegesis.model.sequence import steady_state
from pyexegesis.stats.changes import FORMAT_VERSION, Record
from pyexegesis.stats.frame import find_frame
from pyexegesis.stats.liveness import find_liveness, live_range_values
from pyexegesis.stats.strides import stride_bytes
from pyexegesis.tables import load_isa

ITERATIONS_PER_LOOP = 16  # assumed of every loop, as in the vISA statistics that the records follow
MAX_LOOP_DEPTH = 200  # 16 to this power is still a finite float for a JSON reader
_MOST_NAMED = 5  # opcodes in a note, which should fit a line


def function_records(unit: Unit, processor: Processor, verbose: bool) -> list[Record]:
    """In the order of their code."""
    labels = labels_of(unit.image)
    records: dict[int, Record] = {}
    for code, graph in unit.functions:
        records.update(_FunctionStats(unit.image, code, graph, processor).records(labels, verbose))
    return [records[address] | {"member": unit.member} for address in sorted(records)]


class _FunctionStats:
    """A function is analysed with all its parts, and each cold one gets a record of its own."""

    def __init__(self, image: Image, code: FunctionCode, graph: Graph, processor: Processor) -> None:
        self._code = code
        self._graph = graph
        self._image = image
        self._processor = processor
        self._loops = find_loops(graph.successors)
        if max(self._loops.depths) > MAX_LOOP_DEPTH:
            raise InputError(
                f"{code.spans[0].name}: its loops nest deeper than the limit of {MAX_LOOP_DEPTH}"
            )
        has_cycles = self._loops.headers or self._loops.irreducible
        self._inner = inner_loops(image, code, graph) if has_cycles else []
        self._liveness = find_liveness(code, graph, image.abi)
        self._frame = find_frame(code, graph, image.abi, self._liveness.written_before)
        self._weights = [
            weight
            for block, depth in zip(graph.blocks, self._loops.depths, strict=True)
            for weight in [ITERATIONS_PER_LOOP**depth] * len(block)
        ]

    def records(self, labels: Mapping[int, str], verbose: bool) -> Iterator[tuple[int, Record]]:
        """With the address of each."""
        code = self._code
        heads = [
            (span, first) for span, first in zip(code.spans, code.firsts, strict=True) if span.has_record
        ]
        for (span, first), (_, end) in pairwise([*heads, (code.spans[0], len(code.lines))]):
            part = range(first, end)
            numbers = [
                number for number, block in enumerate(self._graph.blocks) if block and block[0] in part
            ]
            if not numbers:
                continue
            blocks, unmodelled = self._blocks(numbers, labels, span.name)
            yield (
                span.start,
                {
                    "name": span.name,
                    "binary_hash": _code_hash(code, part, self._image),
                    "instructions": sum(block["instructions"] for block in blocks),
                    "blocks": blocks,
                    **_cycle_totals(blocks),
                    **self._registers(part),
                    **self._stack(part),
                    "barriers": self._count("barrier", part),
                    "has_calls": any(
                        code.actions[n].flow == "call" or n in self._graph.tail_calls for n in part
                    ),
                    "memory_accesses": {
                        "loads": _by_width(code.actions[index].load_bytes for index in part),
                        "stores": _by_width(code.actions[index].store_bytes for index in part),
                    },
                    "verbose": self._verbose(part, numbers) if verbose else None,
                    "aliases": list(span.aliases),
                    "code_bytes": sum(len(code.lines[index].code) for index in part),
                    "loops": len(set(self._loops.headers).intersection(self._with_joins(numbers))),
                    "notes": [*span.notes, *self._notes(part, numbers, unmodelled)],
                    "cpu": self._processor.id,
                    "model_id": self._processor.model_id,
                    "format_version": FORMAT_VERSION,
                    "inner_loops": [
                        self._inner_loop(loop, first)
                        for loop in self._inner
                        if loop.indexes(sorted(loop.blocks))[0] in part
                    ],
                },
            )

    def _inner_loop(self, loop: InnerLoop, first: int) -> Record:
        code, model = self._code, self._processor.model
        indexes = loop.indexes(loop.paths[0])
        lines = [code.lines[index] for index in indexes]
        instructions = [with_prefixes(line.instruction, line.prefixes) for line in lines if line.instruction]
        steady = steady_state(model, instructions, load_isa(self._processor.arch)) if model else None
        stride = stride_bytes(
            [(code.lines[index], code.actions[index]) for index in indexes], self._image.abi
        )
        # Without its callee, the figure is no loop's: a build that inlines it would look slower.
        has_call = any(code.actions[index].flow == "call" for index in indexes)
        return {
            "name": loop.name,
            "offset": code.offset(min(indexes)) - code.offset(first),
            "instructions": len(instructions),
            "cycles": steady.cycles if steady else None,
            "bottleneck": steady.bottleneck if steady else None,
            "stride_bytes": stride,
            "cycles_per_byte": steady.cycles / stride if steady and stride and not has_call else None,
            "has_calls": has_call,
            "has_branches": len(loop.paths) > 1,
            "notes": [*caveats(loop), *(steady.hidden_chains if steady else ())],
        }

    def _with_joins(self, numbers: Sequence[int]) -> list[int]:
        """The function's own part also holds the blocks that join its indirect jumps."""
        joins = [number for number, block in enumerate(self._graph.blocks) if not block]
        return [*numbers, *joins] if numbers[0] == 0 else list(numbers)

    def _blocks(
        self, numbers: Sequence[int], labels: Mapping[int, str], name: str
    ) -> tuple[list[Record], int]:
        model, isa = self._processor.model, load_isa(self._processor.arch)
        blocks: list[Record] = []
        unmodelled = 0
        start = self._code.offset(self._graph.blocks[numbers[0]].start)
        for number in numbers:
            block = self._graph.blocks[number]
            lines = self._code.lines[block.start : block.stop]
            instructions = [
                with_prefixes(
                    line.instruction if action.flow == "next" else _without_target(line.instruction),
                    line.prefixes,
                )
                for line, action in zip(lines, self._code.actions[block.start : block.stop], strict=True)
                if line.instruction
            ]
            timing = run_once(model, instructions, isa) if model else None
            unmodelled += timing.unmodelled if timing else 0
            blocks.append(
                {
                    "id": len(blocks),
                    "label": labels.get(lines[0].address) if blocks else name,
                    "loop_depth": self._loops.depths[number],
                    "cycles": timing.cycles if timing else None,
                    "stall_cycles": timing.stall_cycles if timing else None,
                    "instructions": len(instructions),
                    "offset": self._code.offset(block.start) - start,
                }
            )
        return blocks, unmodelled

    def _registers(self, part: range) -> Record:
        span = slice(part.start, part.stop)
        states = {*self._liveness.before[span], *self._liveness.after[span]}
        used = reduce(or_, states.union([action.named for action in self._code.actions[span]]))
        return {
            "registers_used": {name: (used & file).bit_count() for name, file in FILES.items()},
            "registers_total": self._image.abi.register_totals(self._processor.features),
            "max_register_pressure": {
                name: max((state & file).bit_count() for state in states) for name, file in FILES.items()
            },
        }

    def _stack(self, part: range) -> Record:
        frame = self._frame
        spills, fills = ([index for index in each if index in part] for each in (frame.spills, frame.fills))
        return {
            "spills": len(spills),
            "fills": len(fills),
            "spill_fill_weighted": sum(self._weights[index] for index in spills + fills),
            "flag_spills": self._count("flag_spill", part)
            + sum(index in part for index in frame.mask_spills),
            "flag_fills": self._count("flag_fill", part) + sum(index in part for index in frame.mask_fills),
            "stack_bytes": frame.size,
            "saved_registers": frame.saved_registers,
        }

    def _count(self, tag: str, part: range) -> int:
        return sum([tag in action.tags for action in self._code.actions[part.start : part.stop]])

    def _verbose(self, part: range, numbers: Sequence[int]) -> Record:
        actions = self._code.actions
        back_to_back = after_load = 0
        for number in numbers:
            previous = loaded = 0
            for index in self._graph.blocks[number]:
                action = actions[index]
                back_to_back += bool(action.reads & previous)
                after_load += bool(action.reads & loaded)
                # The front end tracks the stack pointer, and a call's results are not its own.
                previous = 0 if action.flow == "call" else action.writes & ~self._image.abi.stack_pointer
                loaded = loaded & ~(action.reads | action.writes) | (previous if action.load_bytes else 0)
        lines = self._code.lines[part.start : part.stop]
        mnemonics = Counter(line.instruction.opcode.mnemonic for line in lines if line.instruction)
        return {
            "alu_instructions": self._count("alu", part),
            "partial_register_writes": self._count("partial_write", part),
            "byte_read_modify_writes": self._count("byte_update", part),
            "back_to_back_dependencies": back_to_back,
            "load_dependencies": after_load,
            **live_range_values(self._graph, self._liveness, numbers),
            "mnemonics": dict(mnemonics.most_common()),
        }

    def _notes(self, part: range, numbers: Sequence[int], unmodelled: int) -> list[str]:
        lines = self._code.lines[part.start : part.stop]
        unknown = sum(len(line.code) for line in lines if line.instruction is None)
        opcodes = {line.instruction.opcode for line in lines if line.instruction}
        lacking = sorted(opcode.name for opcode in opcodes if self._processor.missing(opcode))
        some_lacking = ", ".join(lacking[:_MOST_NAMED]) + ", ..." * (len(lacking) > _MOST_NAMED)
        notes = {
            f"{unknown} bytes are no instruction": unknown,
            f"{self._processor.id} cannot run {some_lacking}": lacking,
            f"the model has no values for {unmodelled} of its instructions": unmodelled,
            "an indirect jump has no table that could be found, so it is taken to reach every block "
            "that nothing else does": any(jump in part for jump in self._graph.guessed_jumps),
            "a cycle with several entries is no natural loop, and adds no depth": set(numbers)
            & set(self._loops.irreducible),
            "the frame also grows at run time, beyond stack_bytes": self._frame.is_dynamic,
        }
        return [note for note, applies in notes.items() if applies]


def _without_target(instruction: Instruction) -> Instruction:
    """Where a branch goes changes no timing, and most blocks differ from another in nothing else."""
    kinds = instruction.opcode.operands
    if kinds and kinds[0].kind == "pcrel":
        return Instruction(instruction.opcode, (0, *instruction.operands[1:]))
    return instruction


def _code_hash(code: FunctionCode, part: range, image: Image) -> str:
    """An address counts by what it reaches, so padding and other functions' sizes change nothing."""
    pieces: list[object] = []
    for index in part:
        line, action, referent = code.lines[index], code.actions[index], code.referents.get(index)
        if line.instruction is None:
            pieces.append(line.code)
            continue
        opcode, operands = line.instruction.opcode, line.instruction.operands
        goal: object = None
        if referent is not None:
            operands = tuple(
                0
                if each.kind == "pcrel"
                or (each.role == "displacement" and "relative" in action.tags)
                or (each.kind == "immediate" and (action.offset_from or value == referent))
                else value
                for each, value in zip(opcode.operands, operands, strict=False)
            )
            # Many things share a page, so the instruction that adds the offset names the one that is meant.
            if "page" not in action.tags and (goal := code.target(index)) is None:
                goal = image.name_of(referent) or image.constant(referent, action.load_bytes)
        if "commutes" in action.tags:
            operands = (operands[0], *sorted(operands[1:3], key=str), *operands[3:])
        # A branch's opcode also says how far it can reach.
        kind = (
            opcode.name.removesuffix(image.abi.encoding_suffix) if action.flow == "next" else opcode.mnemonic
        )
        pieces.append((line.prefixes, kind, operands, goal))
    return hashlib.blake2b(repr(pieces).encode(), digest_size=8).hexdigest()


def _cycle_totals(blocks: Sequence[Record]) -> Record:
    def total(key: str, iterations: int) -> float | None:
        if blocks[0][key] is None:
            return None
        cycles: float = sum(block[key] * iterations ** block["loop_depth"] for block in blocks)
        return cycles

    return {
        "static_cycles": total("cycles", 1),
        "stall_cycles": total("stall_cycles", 1),
        "loop_weighted_cycles": total("cycles", ITERATIONS_PER_LOOP),
        "loop_weighted_stall_cycles": total("stall_cycles", ITERATIONS_PER_LOOP),
    }


def _by_width(widths: Iterable[int]) -> dict[str, int]:
    counts = Counter(widths)
    return {str(width) if width > 0 else "other": counts[width] for width in sorted(counts) if width}
