"""Learning from the disassembler which words it names as an opcode."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from generators.codec.encodings import Encoding
from generators.codec.probing import Probing, disassemble, encode
from generators.codec.target import LearningTarget
from pyexegesis.arch.framing import Unencodable
from pyexegesis.isa import Opcode

# Some operands turn an opcode into another, as EAX turns XCHG into NOP, so one example is not enough.
_EXAMPLES = 4


class Pattern(NamedTuple):
    generality: int  # where patterns overlap, the opcode with more fixed bits is the disassembler's
    name: str
    mask: int
    bits: int


def learn_patterns(target: LearningTarget, opcode: Opcode, encoding: Encoding) -> Probing[list[Pattern]]:
    """None for an opcode whose bytes the disassembler gives another name."""
    code = yield from _recognised_example(target, opcode)
    if not code or "prefix" in opcode.traits:
        return []
    word, start = target.word(code)
    ignored, joint, single = target.leeway(word, encoding.size)
    mask = target.word_mask(encoding.size) & ~encoding.operand_bits & ~ignored
    joint &= mask
    contexts = [bits for bits in subsets(joint) if target.is_possible(bits)]
    flips = _single_bits(single & mask)
    size = len(code) - start
    in_context = yield from disassemble(_emit(target, word & ~joint | bits, size) for bits in contexts)
    expected, *flipped = yield from disassemble(_emit(target, word ^ bit, size) for bit in [0, *flips])
    generality = -(mask & ~joint).bit_count()
    mask &= ~sum(bit for bit, text in zip(flips, flipped, strict=True) if text == expected)
    wanted = frozenset(
        bits for bits, text in zip(contexts, in_context, strict=True) if text.partition(" ")[0] == opcode.name
    )
    return [
        Pattern(generality, opcode.name, mask & ~free, encoding.fixed & mask & ~joint | bits)
        for free, bits in _cover(joint, wanted, frozenset(contexts) - wanted)
    ]


def _recognised_example(target: LearningTarget, opcode: Opcode) -> Probing[bytes]:
    for skip in range(1, _EXAMPLES + 1):
        [code] = yield from encode([target.distinct_instruction(opcode, skip)])
        [text] = yield from disassemble([code])
        if text.partition(" ")[0] == opcode.name:
            return code
    return b""


def _emit(target: LearningTarget, word: int, size: int) -> bytes:
    try:
        return target.framing.emit(word | target.harmless_bits, size)
    except Unencodable:
        return b""


def _single_bits(mask: int) -> list[int]:
    return [1 << place for place in range(mask.bit_length()) if mask >> place & 1]


def subsets(mask: int) -> Iterator[int]:
    """Every number whose bits are among those of `mask`, in ascending order."""
    bits = 0
    yield bits
    while bits := bits - mask & mask:
        yield bits


@cache
def _cover(joint: int, wanted: frozenset[int], unwanted: frozenset[int]) -> list[tuple[int, int]]:
    """A few pairs of (free bits, the value of the others) that match all wanted and no unwanted values."""
    cubes: list[tuple[int, int]] = []
    for value in sorted(wanted):
        if all(value & ~free != bits for free, bits in cubes):
            free = 0
            for bit in _single_bits(joint):
                if all((other ^ value) & ~(free | bit) for other in unwanted):
                    free |= bit
            cubes.append((free, value & ~free))
    return cubes
