"""x86 forms in Intel's order and words: `add r64, m64`, `vaddps zmm{k}{z}, zmm, m32bcst`."""

import re
from collections.abc import Iterator
from functools import cached_property

from pyexegesis.arch.notation import Form, Notation, split_operands
from pyexegesis.isa import Instruction, Opcode, Operand
from pyexegesis.tables import load_isa

_PREFIXES = re.compile(r"((?:(?:lock|rep\w*|rex64|notrack|\{\w+})(?: |$))*)(\S*) ?(?:\{dfv=[^}]*})?(.*)")
_DECORATION = re.compile(r" ?\{%?(k\d?|z|1to\d+)}")
_SHIFT_BY_ONE = re.compile(r"(?:R[CO][LR]|S[AH][LR])\d+[rm]1(?!\d)")  # AT&T's syntax mostly leaves the 1 out
_FILES = {"cr": "cr", "dr": "dr", "k": "k", "mm": "mm", "st": "st(i)"} | {
    f"{letter}mm": f"{letter}mm" for letter in "xyzt"
}
_MEMORY_BITS = {"byte": 8, "word": 16, "dword": 32, "qword": 64, "tbyte": 80} | {
    f"{letter}mmword": 128 << doublings for doublings, letter in enumerate("xyz")
}
_ANY_MEMORY = r"m\d*|moffs\d+|vsib_\w+"
# What people type for a kind of operand, and the pattern for it, in which {} is the width that they gave.
_KINDS = {
    r"r|reg|gpr": r"r\d+",
    r"(?:r|reg|gpr|gr)(8|16|32|64)[abc]?": "r{}",
    r"m|mem": _ANY_MEMORY,
    r"m(?:em)?(\d+)(?:fp|int)?": "m{}",
    r"m(\d+)_1to\d+": "m{}bcst",
    r"\$?1": r"1|imm\d+",
    r"i|imm|\$?-?\d[\da-fx]*h?": r"imm\d+",
    r"i(\d+)": "imm{}",
    r"rel|label": r"rel\d+",
    r"st\(?0\)?": "st",
    r"st\(?[1-7i]\)?": r"st\(i\)",
}


class X86Notation(Notation):
    optional_prefixes = frozenset({"{evex}", "{vex}", "{disp32}"})

    def __init__(self) -> None:
        self._isa = load_isa("x86_64")

    def form(self, example: Instruction, text: str) -> Form:
        opcode = example.opcode
        is_by_one = bool(_SHIFT_BY_ONE.match(opcode.name))
        prefixes, _, rest = _parts(text.replace("$1,", "") if is_by_one else text)
        numbers = (each for each in opcode.operands if each.kind != "register" and not each.role)
        numbers = (each for each in numbers if not each.type_name)
        operands = [self._kind(word, example, numbers) for word in reversed(split_operands(rest))]
        # A comparison's predicate is printed as a part of its mnemonic.
        operands += ["imm8" for each in numbers if each.kind == "immediate"]
        operands += ["1"] * is_by_one
        return Form(self._mnemonic(opcode), operands, prefixes)

    def _mnemonic(self, opcode: Opcode) -> str:
        own, spellings = opcode.mnemonic, self._spellings.get(opcode.name, ())
        if any(operand.type_name == "COND_CODE" for operand in opcode.operands):
            return min([each for each in spellings if each.startswith(f"{own}cc")], key=len, default=own)
        others = [each for each in spellings if each != own]
        return own[:-1] if own[:-1] in others else others[0] if len(others) == 1 else own

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for mnemonic, names in self._isa.mnemonics.items():
            for name in names.split():
                spellings.setdefault(name, []).append(mnemonic)
        return spellings

    def _kind(self, word: str, example: Instruction, numbers: Iterator[Operand]) -> str:
        opcode, decorations = example.opcode, _DECORATION.findall(word)
        word, bits = _DECORATION.sub("", word).lstrip("*"), 8 * opcode.memory_bytes or ""
        if word.startswith("{"):
            kind = "{sae}" if word == "{sae}" else "{er}"
        elif word.startswith(("$", ".")):
            values = next(numbers).values
            # The widths of immediates are whole bytes, though an instruction may use fewer bits.
            width = -(-(values[-1] - values[0]).bit_length() // 8) * 8
            kind = f"imm{width}" if word[0] == "$" else f"rel{width}"
        elif index := re.search(r",%([xyz]mm)", word):
            kind = f"vsib_{index[1]}"
        elif word.isdigit():
            kind = f"moffs{bits}"
        elif "(%" in word:
            kind = f"m{bits}" + "bcst" * any(each.startswith("1to") for each in decorations)
        else:
            name = re.sub(r"[%()]", "", word)
            is_fixed = word == "%st" or not (name.startswith(("st", "k")) or name.upper() in example.operands)
            kind = name if is_fixed else self._file(name) or name
        return kind + _masks(decorations)

    def _file(self, name: str) -> str | None:
        """The kind of a register that has this name."""
        if kind := _FILES.get(name.rstrip("0123456789")):
            return kind
        register = self._isa.registers.get(name.upper())
        return register and ("sreg" if re.fullmatch("[c-gs]s", name) else f"r{register.bits}")

    def search(self, typed: str) -> Form:
        prefixes, mnemonic, rest = _parts(typed)
        # uops.info puts the operands in brackets.
        operands = split_operands(re.sub(r"^ ?\(([^%]*)\)$", r"\1", rest))
        is_att = "%" in rest or "$" in rest
        # In a form `r8` is any register of 8 bits, and beside a named register it is that register.
        has_names = is_att or any(
            re.fullmatch(r"r(?:[a-d]x|[sd]i|[sb]p|9|1[0-5])", each) for each in operands
        )
        patterns = [self._pattern(each, has_names) for each in operands]
        return Form(mnemonic, patterns[::-1] if is_att else patterns, prefixes)

    def _pattern(self, word: str, has_names: bool) -> str:
        decorations = _DECORATION.findall(word)
        word = _DECORATION.sub("", word).strip("%*")
        if "[" in word or "(%" in word:
            bits = _MEMORY_BITS.get(word.split()[0])
            is_broadcast = any(each.startswith("1to") for each in decorations)
            pattern = r"m\d+bcst" if is_broadcast else rf"m{bits}|vsib_\w+" if bits else _ANY_MEMORY
        else:
            # The manuals write `r/m64` and `xmm2/m128` for two forms at once.
            words = re.sub(r"^r/m(\d+)", r"r\1/m\1", word).split("/")
            pattern = "|".join([self._alternative(each, has_names) for each in words])
        return f"(?:{pattern}){re.escape(_masks(decorations))}"

    def _alternative(self, word: str, has_names: bool) -> str:
        for spelling, pattern in () if has_names and word == "r8" else _KINDS.items():
            if match := re.fullmatch(spelling, word):
                return pattern.format(*match.groups())
        word = "{er}" if word.endswith("-sae}") else word
        return "|".join(map(re.escape, filter(None, [word, self._file(word)])))


def _parts(text: str) -> tuple[list[str], str, str]:
    """The prefixes, the mnemonic, and the text of the operands."""
    match = _PREFIXES.match(" ".join(text.replace(";", " ").split()))
    assert match
    prefixes, mnemonic, rest = match.groups()
    return (prefixes.split(), mnemonic, rest) if mnemonic else ([], prefixes.strip(), rest)


def _masks(decorations: list[str]) -> str:
    return "".join([f"{{{each[0]}}}" for each in decorations if each[0] in "kz"])
