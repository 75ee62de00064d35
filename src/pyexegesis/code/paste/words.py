"""Whether some words are an instruction, or prose or source code beside one."""

import re
from typing import Literal

from pyexegesis.arch import load_arch
from pyexegesis.isa import ArchName
from pyexegesis.tables import load_isa

# `named` is a mnemonic and a name, as in "add one". `word` is short, and may be a mistyped instruction.
Kind = Literal["instruction", "named", "word", "prose"]
_SHAPE = re.compile(r'(?P<word>[a-z][\w.]*)(?:,p[nt])?(?:\s+(?P<operands>[^;="]*[^;=",]))?')
_NUMBERS = r"[$#]?-?\d\w*(?:\s*,\s*[$#]?-?\d\w*)*"


def kind_of(text: str, arch: ArchName) -> Kind:
    syntax, text = load_arch(arch).syntax(), text.strip().lower()
    bare = re.sub(rf"^(?:(?:{syntax.prefix_words})(?:\s+|$))+", "", text)
    if text and not bare:
        return "instruction"
    if not (shape := _SHAPE.fullmatch(re.sub(r"<.*>$", "0", bare))):
        return "prose"
    operands = re.sub(rf"\b(?:{syntax.operand_words})\b|(?<=\w) 0$", "", shape["operands"] or "").strip()
    if re.search(r"\w\s+\w", operands) or operands.count("(") != operands.count(")"):
        return "prose"
    has_register = bool(re.search(syntax.register, operands))
    if shape["word"].partition(".")[0] not in load_isa(arch).mnemonics:
        return "instruction" if has_register and re.search("[,%]", operands) else "word"
    if not operands:
        return "word" if shape["word"] == "int" else "instruction"  # alone, it is C's
    return "instruction" if has_register or re.fullmatch(_NUMBERS, operands) else "named"
