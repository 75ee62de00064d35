"""A hash of a function's code that does not depend on where the function lies."""

import hashlib

from pyexegesis.stats.code import Code
from pyexegesis.stats.effects import Flow
from pyexegesis.stats.image import Image
from pyexegesis.stats.linking import Links


def code_hash(code: Code, part: range, image: Image, links: Links) -> str:
    """An address counts by what it reaches, so padding and other functions' sizes change nothing."""
    pieces: list[object] = []
    for index in part:
        line, effect, referent = code.lines[index], code.effects[index], code.referents.get(index)
        if line.instruction is None:
            pieces.append(line.code)
            continue
        opcode, operands = line.instruction
        goal: object = None
        if referent is not None:
            operands = tuple(
                0
                if each.kind == "pcrel"
                or (each.role == "displacement" and "relative" in effect.tags)
                or (each.kind == "immediate" and (effect.offset_from or value == referent))
                else value
                for each, value in zip(opcode.operands, operands, strict=False)
            )
            # Many things share a page, so the instruction that adds the offset names the one that is meant.
            if "page" not in effect.tags and (goal := code.target(index)) is None:
                goal = links.name_of(referent) or image.constant(referent, effect.load_bytes)
        if "commutes" in effect.tags:
            operands = (operands[0], *sorted(operands[1:3], key=str), *operands[3:])
        # A branch's opcode also says how far it can reach, and _REV is another encoding of the same.
        kind = opcode.name.removesuffix("_REV") if effect.flow is Flow.NEXT else opcode.mnemonic
        pieces.append((line.prefixes, kind, operands, goal))
    return hashlib.blake2b(repr(pieces).encode(), digest_size=8).hexdigest()
