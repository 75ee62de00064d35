"""AArch64 forms: assembly without its numbers, as in `fmla v.4s, v.4s, v.s[i]` and `ldr x, [x, #imm]`."""

import re
from itertools import count

from pyexegesis.arch.notation import Form, Notation, split_operands
from pyexegesis.isa import Instruction

_REGISTER = r"(?<![\w.#/])(za|pn|[xwbhsdqvzp])"
# In order. Arm's manuals write `<Xd>` and `Vn.4S`.
_GENERAL = {
    r"[<>]|\|w?sp": "",
    r"\b(?:sp|xzr|lr|fp)\b": "x",
    r"\bw(?:sp|zr)\b": "w",
    rf"{_REGISTER}(?:\d+|(?<!za)[adgmnst]\d?(?<!za))(?=[hv]?\b)": r"\1",
    r"\[\w+](?<![xw]])": "[i]",
    r"#?(?:(?<![\w.])-?\d[\w.:+-]*|\b[su]?imm\d*)": "#imm",
    r"\b(?:eq|ne|c[sc]|h[si]|l[oste]|mi|pl|v[sc]|g[et]|al|nv)$": "cond",
    r"^\.[+-]#imm$": "label",
    r"^[su]xt[bhwx](?: #imm)?$": "extend",
    r"^(?:vl#?\d+|pow2)$": "pattern",
    r"\{ ?(.*?) ?}": r"{\1}",
}
_SHIFT = re.compile(r"(?:ls[lr]|asr|ror) #imm")


class AArch64Notation(Notation):
    def form(self, example: Instruction, text: str) -> Form:
        mnemonic, operands = _generalised(text.lower())
        return Form("b.cond" if mnemonic.startswith("b.") else mnemonic, operands)

    def search(self, typed: str) -> Form:
        mnemonic, operands = _generalised(typed)
        # A shift, and an offset of 0, are the same opcode whether or not they are written.
        patterns = [re.escape(each) for each in operands if not _SHIFT.fullmatch(each)]
        # `Pn` is any predicate register in the manuals, and `pn8` is one that counts.
        patterns = [re.sub(r"^p\b", "pn?", each) for each in patterns]
        if operands[-1:] == ["[x]"]:
            patterns[-1] = r"\[x(?:, #imm(?:, mul vl)?)?]"
        return Form("b.eq" if mnemonic == "b.cond" else mnemonic, patterns)

    def instruction(self, typed: str) -> str:
        mnemonic, _, rest = typed.partition(" ")
        numbers = count()
        rest = re.sub(
            rf"{_REGISTER}[adgmnst]?\b", lambda match: f"{match[1]}{next(numbers)}", re.sub("[<>]", "", rest)
        )
        return f"{mnemonic} " + re.sub(r"#?\bimm\b", "#1", rest).replace("[i]", "[0]").replace("cond", "eq")


def _generalised(text: str) -> tuple[str, list[str]]:
    mnemonic, _, rest = " ".join(text.split()).partition(" ")
    operands = [re.sub(r" ?, ?", ", ", each) for each in split_operands(rest)]
    for pattern, replacement in _GENERAL.items():
        operands = [re.sub(pattern, replacement, each) for each in operands]
    return mnemonic, operands
