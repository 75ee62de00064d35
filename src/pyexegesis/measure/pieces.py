"""From a user's files and text to the pieces of code to measure, and a task for each."""

from collections import Counter
from collections.abc import Sequence

from pyexegesis.code.regions import Region
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.code.user.snippet import read_snippet
from pyexegesis.code.user.variants import read_variants, regions_of
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import Mode
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import ArchName
from pyexegesis.measure.code import Code, CodeTask, Piece
from pyexegesis.measure.snippets import StraightCode
from pyexegesis.model.processor import Processor


def code_tasks(
    processor: Processor,
    scope: Scope,
    modes: Sequence[Mode],
    inputs: Inputs,
    events: tuple[str, ...],
    warn: Warn,
) -> list[CodeTask]:
    are_variants = False
    if scope.code is not None:
        raise InputError("--code is not supported yet")
    if scope.blocks is not None:
        pieces = _block_pieces(scope.blocks, processor.arch, inputs, warn)
    else:
        variants = read_variants(scope)
        regions = regions_of(variants, processor.arch)
        pieces = [Piece(each.name, _text_code(each, processor, inputs)) for each in regions]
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


def _block_pieces(given: StrPath | Sequence[str], arch: ArchName, inputs: Inputs, warn: Warn) -> list[Piece]:
    """All in one process, where each is still timed at several addresses."""
    from pyexegesis.code.user.blocks import block_lines, read_blocks
    from pyexegesis.measure.blocks.code import BlockCode, block_data

    if inputs.working_set:
        raise InputError(
            "blocks are timed in the first-level cache; --working-set is for --asm, --snippet and --code"
        )
    blocks, data = read_blocks(given, warn), block_data(inputs)
    return [
        Piece(block.name, BlockCode(lines, data), is_repeated=False)
        for block, lines in zip(blocks, block_lines(blocks, arch), strict=True)
    ]


def _text_code(region: Region, processor: Processor, inputs: Inputs) -> Code:
    return StraightCode(read_snippet(region, processor))
