"""AArch64 assembly text."""

import re

from pyexegesis.arch.syntax import Syntax


class AArch64Syntax(Syntax):
    signs = r"(?m)^[^#\"\n]*[a-z]\s+(?:[xw]\d\d?|sp|[vz]\d\d?\.\w+|[qds]\d\d?),|\.arch\s+armv[89]"
    comment_start = r"^[ \t]*#|//"  # after an instruction, `#` starts an immediate
    lower_case_only = r"\.INST\b(?!:)"
    register = r"\b(?:[xwbhsdqvzp]\d\d?|[xw]zr|w?sp|lr|fp|za\w*)\b"
    branch = (
        r"(?:bl?|bc?\.\w\w|b(?:eq|ne|[cv][sc]|h[si]|l[oste]|mi|pl|g[et])"
        r"|(?:[ct]bn?z|cb\w+)[ \t]+\w+,(?:[ \t]*#?\w+,)?)[ \t]*+(?<![\w.])"
    )
    takes_address = r"(?:adrp?|ldr|ldrsw|prfm) #?\w+, "
    operand_words = r"(?:[su]xt[bhwx]|[lam]s[lr]|ror|mul vl|mul)(?: +\d+)?"
    listing_comment = r"//|;| #(?= )"
    name_places = (
        r"\badrp?[ \t]+\w+, (?::\w+:)?(?P<name>.+?)(?:\+\d+)?{end}",
        r":(?:got_)?lo12:(?P<name>.+?)(?:\+\d+)?\]?{end}",
    )
    # mov x1, #111 or #222, and the bytes of a NOP, which OSACA has in the wrong order.
    marker_bytes = rb"(?:(?P<begin>\xe1\x0d)|\xc1\x1b)\x80\xd2\xd5\x03\x20\x1f"
    comment = "//"
    assembler_features = "+all"

    def from_compiler(self, text: str) -> str:
        """GNU as encodes `uxtw` as a move, and LLVM as a bit-field extraction."""
        return re.sub(r"uxtw[ \t]+x(?=\d+, *w)", "mov w", text)

    def from_disassembler(self, text: str, size: int | None) -> str:
        return text

    def raw(self, code: bytes) -> str:
        return f".inst {int.from_bytes(code, 'little'):#010x}"

    def register_name(self, spelling: str) -> str:
        spelling = re.sub(r"^V(?=\d+$)", "Q", spelling.removeprefix("%"))
        return {"X29": "FP", "X30": "LR"}.get(spelling, spelling)
