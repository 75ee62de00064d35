"""A hash of a function's code that does not depend on where the function lies."""

import hashlib
from collections.abc import Callable

from pyexegesis.stats.code import Code, Referent
from pyexegesis.stats.effects import Flow


def code_hash(code: Code, part: range, name_of: Callable[[Referent], str]) -> str:
    """A relative operand counts by what it reaches, so padding and other functions' sizes change nothing."""
    pieces = [line.code for line in code.lines[part.start : part.stop]]
    for index, referent in code.referents.items():
        instruction, effect = code.lines[index].instruction, code.effects[index]
        if index not in part or instruction is None:
            continue
        target = code.target(index)
        goal = name_of(referent) if target is None else str(target)
        if "relative" in effect.tags:
            opcode, operands = instruction
            pairs = zip(opcode.operands, operands, strict=False)
            rest = [value for each, value in pairs if each.kind != "pcrel" and each.role != "displacement"]
            # A branch's opcode also says how far it can reach.
            kind = opcode.name if effect.flow is Flow.NEXT else opcode.mnemonic
            pieces[index - part.start] = f"{code.lines[index].prefixes}{kind}{rest}".encode()
        pieces[index - part.start] += goal.encode()
    return hashlib.blake2b(b"".join(pieces), digest_size=8).hexdigest()
