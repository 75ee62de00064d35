"""x86 assembly text, in AT&T's syntax or Intel's."""

import re

from pyexegesis.arch.syntax import Syntax, replace_outside_strings
from pyexegesis.isa import Line

_REGISTER = (
    r"(?:[re]?(?:[abcd]x|[sd]i|[sb]p)|[abcd][lh]|(?:[sd]i|[sb]p)l|rip|r\d\d?[bwd]?"
    r"|[xyzt]?mm\d\d?|k[0-7]|st)\b"
)
_ATT_SIGNS = rf"(?i)%(?:{_REGISTER}|[cdefgs]s:|\\|[a-z]+\\)"
_INTEL_SIGNS = rf"(?i)\[|(?<![\w.$\\]){_REGISTER}|\b(?:push|ret|int|enter)[ \t]+-?\d"
# What GNU as takes from GCC and LLVM does not, with LLVM's spelling.
_GNU_SPELLINGS = {
    r"movsx(?=[ \t]+r\w+, (?:DWORD PTR|e\w\w\b|r\d+d\b))": "movsxd",
    r"\[(QWORD PTR .*)\](?=[ \t]*(?:#|\n))": r"\1",
    r"OFFSET FLAT:": "OFFSET ",
}
# Compilers print a C name bare, even one that LLVM's assembler takes only in quotes.
_INTEL_KEYWORDS = (
    "and|x?or|not|mod|sh[lr]|eq|ne|[lg][te]|offset|ptr|t?byte|(?:[dfqx]|[xyz]?mm)?word|float|double"
)
_INTEL_RESERVED_NAME = (
    rf"(?i:(?<![\w.$@%])(?:(?:{_INTEL_KEYWORDS})(?=[][+@,:-]|[ \t]*[#\n])"
    # A name such as `si` is no register where only a symbol can stand.
    r"|[a-z]\w{1,4}(?=@|(?:\+\d+)?\[rip)|(?<=rip \+ )[a-z]\w{1,4}(?![\w.$])"
    r"|(?:(?<=-)|(?<=call\t)|(?<=jmp\t)|(?<=offset )|(?<=quad\t))[a-qs-z]\w{1,4}(?=[ \t]*[#\n])))"
)


class X86Syntax(Syntax):
    signs = r"%[re]?(?:[abcd]x|[sd]i|[sb]p|ip)\b|%r\d|%[xyz]mm|\b[re](?:[abcd]x|[sd]i|[sb]p)\b|\.intel_syntax"
    comment_start = "#|//"
    lower_case_only = (
        r"\.(?:INTEL|ATT)_SYNTAX[ A-Z]*\b(?!:)"
        r"|(?i:\b(?:lock|repn?[ez]?|notrack|x(?:acquire|release))[ \t]+)[A-Z]\w*"
    )
    # mov $111 or $222 to EBX, and a NOP with two prefixes. IACA 2 has a ud2 outside each. MSVC stores to GS.
    marker_bytes = (
        rb"(?P<begin>(?:\x0f\x0b)?\xbb\x6f\0\0\0\x64\x67\x90|\x65\xc6\x04\x25\x6f\0\0\0\x6f)"
        rb"|\xbb\xde\0\0\0\x64\x67\x90|\x65\xc6\x04\x25\xde\0\0\0\xde"
    )
    comment = "#"
    assembler_features = ""  # it takes every instruction whatever the features
    listing_prelude = ".att_syntax\n"

    def preludes(self, code: str) -> list[str]:
        att, intel = "", ".intel_syntax noprefix;"
        code = re.split(r"(?i)\.(?:intel|att)_syntax", code, maxsplit=1)[0]
        if re.search(_ATT_SIGNS, code):
            return [att]
        return [intel, att] if re.search(_INTEL_SIGNS, code) else [att, intel]

    def from_compiler(self, text: str) -> str:
        for pattern, spelling in _GNU_SPELLINGS.items():
            text = re.sub(pattern, spelling, text)
        if ".intel_syntax" in text:
            text = replace_outside_strings(_INTEL_RESERVED_NAME, '"{}"'.format, text)
        return text

    def raw(self, code: bytes) -> str:
        return ".byte " + ", ".join(f"{byte:#04x}" for byte in code)

    def reassemblable(self, line: Line) -> str:
        """The codec gives a branch's distance from its end, which the assembler would take for an address."""
        match line.instruction:
            case opcode, (int(distance), *_) if opcode.operands[0].kind == "pcrel":
                return re.sub(r"\S+$", f".{distance + len(line.code):+}", line.text)
        return line.text

    def register_name(self, spelling: str) -> str:
        spelling = re.sub(r"^FP(?=[0-7]$)", "ST", re.sub(r"[%()]", "", spelling))
        return {"ST": "ST0", "RFLAGS": "EFLAGS"}.get(spelling, spelling)
