"""From a user's files and text to the pieces of code to measure, and a task for each."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyexegesis.code.listing import branches_back
from pyexegesis.code.regions import Region
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.code.user.snippet import read_snippet
from pyexegesis.code.user.variants import read_variants, regions_of
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Mode
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError, Warn
from pyexegesis.measure.code import CodeTask, Piece
from pyexegesis.measure.snippets import StraightCode
from pyexegesis.model.processor import Processor

if TYPE_CHECKING:
    from pyexegesis.code.compiled import CompiledFile


def code_tasks(
    processor: Processor,
    scope: Scope,
    modes: Sequence[Mode],
    inputs: Inputs,
    events: tuple[str, ...],
    warn: Warn,
) -> list[CodeTask]:
    are_variants = False
    if scope.blocks is not None:
        pieces = _block_pieces(scope, processor, inputs, warn)
    elif scope.code is not None:
        pieces = _file_pieces(scope.code, scope.function, processor, inputs, warn)
    else:
        variants = read_variants(scope)
        regions = regions_of(variants, processor.arch)
        pieces = [piece for region in regions for piece in _text_pieces(region, processor, inputs)]
        are_variants = len(variants) > 1
    tasks: list[CodeTask] = []
    seen: Counter[tuple[str, ...]] = Counter()
    for piece in pieces:
        asm = piece.code.asm
        for position, mode in enumerate(modes):
            reference = tasks[position] if are_variants and tasks[position:] and mode != "uops" else None
            tasks.append(CodeTask(piece, mode, seen[asm], events, reference))
        seen[asm] += 1
    return tasks


def _block_pieces(scope: Scope, processor: Processor, inputs: Inputs, warn: Warn) -> list[Piece]:
    """All in one process, where each is still timed at several addresses."""
    from pyexegesis.code.corpus import chosen_blocks, compiled_source
    from pyexegesis.code.user.blocks import block_lines
    from pyexegesis.measure.blocks.code import BlockCode, block_data

    if inputs.working_set:
        raise InputError(
            "blocks are timed in the first-level cache; --working-set is for --asm, --snippet and --code"
        )
    if file := compiled_source(scope):
        _check_arch(file, processor)
    blocks, data = chosen_blocks(scope, file, processor.arch, warn), block_data(inputs)
    return [
        Piece(block.name, BlockCode(lines, data), block.function, is_repeated=False)
        for block, lines in zip(blocks, block_lines(blocks, processor.arch), strict=True)
    ]


def _file_pieces(
    path: StrPath, globs: Sequence[str], processor: Processor, inputs: Inputs, warn: Warn
) -> list[Piece]:
    from pyexegesis.code.compiled import CompiledFile
    from pyexegesis.code.loops.inner import file_loops
    from pyexegesis.code.loops.listed import listed
    from pyexegesis.measure.loops import LoopCode

    file = CompiledFile(path)
    _check_arch(file, processor)
    if marked := file.marked(processor.arch, globs):
        return [
            piece._replace(function=function)
            for region, function, _ in marked
            for piece in _text_pieces(region, processor, inputs)
        ]
    with collector_paused():
        return [
            Piece(loop.name, LoopCode(listed(loop, processor, {}), inputs), loop.function)
            for loop in file_loops(file, processor.arch, globs, warn)
        ]


def _check_arch(file: "CompiledFile", processor: Processor) -> None:
    if file.arch not in (None, processor.arch):
        raise InputError(
            f"{file.name} is {file.arch} code, but {processor.id} is {processor.arch}; "
            "measure it on such a host, or use `predict`"
        )


def _text_pieces(region: Region, processor: Processor, inputs: Inputs) -> list[Piece]:
    notes = []
    if branches_back(region.code, region.arch):
        from pyexegesis.code.loops.pasted import WHOLE_LOOP, pasted_loops
        from pyexegesis.measure.loops import LoopCode

        if loops := pasted_loops(region, processor):
            return [Piece(name, LoopCode(each, inputs), function) for name, function, each in loops]
        notes.append(WHOLE_LOOP)
    user = read_snippet(region, processor, inputs.data)
    return [Piece(region.name, StraightCode(user._replace(notes=[*user.notes, *notes]), inputs))]
