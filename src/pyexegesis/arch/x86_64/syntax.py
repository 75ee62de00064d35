"""x86 assembly text, in AT&T's syntax or Intel's."""

import re
from collections.abc import Callable

from pyexegesis.arch.syntax import Syntax, replace_outside_strings
from pyexegesis.arch.x86_64 import nasm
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
# Disassemblers print a prefix that has no effect as a word of its own.
_PREFIXES = {"cs": 0x2E, "ds": 0x3E, "es": 0x26, "ss": 0x36, "fs": 0x64, "gs": 0x65, "bnd": 0xF2}
_PREFIXES |= {"data16": 0x66, "addr32": 0x67, "rex64": 0x48, "notrack": 0x3E}
_PREFIX = rf"{'|'.join(_PREFIXES)}|rex(?:\.[wrxbWRXB]+)?"
_JUMP = r"j(?:mpq?|n?(?:[abgl]e?|[ceopsz])|p[eo]|[er]cxz)"
_PADDING = r"(?:data16 )*(?:cs )?nop[wl]?\b.*|xchgw? %?ax, ?%?ax"
_DISTANCE = r"-?(?:0x[\da-f]+|\d+)"
_LONGEST_NOP = 15
# What disassemblers print and LLVM's assembler does not read so.
_PRINTED_SPELLINGS = {
    r"^(j\w+),pt\b": r".byte 0x3e;\1",
    r"^(j\w+),pn\b": r".byte 0x2e;\1",
    r"(?<=\w)(\{(?:r.-)?sae\})": r",\1",
    r"\bOWORD\b": "XMMWORD",
    r"(\w+) BCST (\S*\[.*\])(?!\{1to)": r"\1 PTR \2{1toN}",
    r"\b(?:ds:)(0x[\da-f]+)": r"[\1]",
    r"\+riz\*1|,%riz,1": "",
}


class X86Syntax(Syntax):
    signs = r"%[re]?(?:[abcd]x|[sd]i|[sb]p|ip)\b|%r\d|%[xyz]mm|\b[re](?:[abcd]x|[sd]i|[sb]p)\b|\.intel_syntax"
    comment_start = "#|//"
    lower_case_only = (
        r"\.(?:INTEL|ATT)_SYNTAX[ A-Z]*\b(?!:)"
        r"|(?i:\b(?:lock|repn?[ez]?|notrack|x(?:acquire|release))[ \t]+)[A-Z]\w*"
    )
    register = rf"(?<![\w.]){_REGISTER}"
    branch = rf"(?:(?:{_PREFIX})[ \t]+)*(?:{_JUMP}|callq?|loop(?:n?[ez])?|xbegin)(?:,p[nt])?[ \t]++"
    prefix_words = rf"{_PREFIX}|lock|repn?[ez]?|x(?:acquire|release)|\{{\w+\}}"
    operand_words = r"ptr|bcst|offset|flat|short|near|rel|t?byte|(?:[dfqo]|[xyz](?:mm)?)?word"
    listing_comment = r"#|//|;"
    name_places = (
        r"(?:PTR |, |\t)(?!\w+ PTR |\w+, )(?P<name>[^\t\n]+?)(?:@\w+)?(?:\+\d+)?\[(?:rip|0\+|r\w\w?\b)",
        r"\[rip \+ (?P<name>.+?)(?:@\w+)?(?:[-+]\d+)?\](?:,|{end})",
        r"(?:OFFSET FLAT:|offset )(?P<name>.+?)(?:\+\d+)?{end}",
        r"(?:^[ \t]+\w+[ \t]+\*?|[%$]\w+, )(?![%$])(?P<name>.+?)(?:@\w+)?(?:\+\d+)?\((?:%r\w+|,%r\w+,\d)\)",
        r"\$(?P<name>[A-Za-z_(].+?)(?:\+\d+)?, [^,\n]+{end}",
    )
    other_assembler = nasm.SIGNS
    # mov $111 or $222 to EBX, and a NOP with two prefixes. IACA 2 has a ud2 outside each. MSVC stores to GS.
    marker_bytes = (
        rb"(?P<begin>(?:\x0f\x0b)?\xbb\x6f\0\0\0\x64\x67\x90|\x65\xc6\x04\x25\x6f\0\0\0\x6f)"
        rb"|\xbb\xde\0\0\0\x64\x67\x90|\x65\xc6\x04\x25\xde\0\0\0\xde"
    )
    comment = "#"
    assembler_features = ""  # it takes every instruction whatever the features
    listing_prelude = ".att_syntax\n"
    short_branch_bytes = 127

    def preludes(self, code: str) -> list[str]:
        att, intel = "", ".intel_syntax noprefix;"
        code = re.split(r"(?i)\.(?:intel|att)_syntax", code, maxsplit=1)[0]
        if re.search(_ATT_SIGNS, code):
            return [att]
        return [intel, att] if re.search(_INTEL_SIGNS, code) else [att, intel]

    def from_compiler(self, text: str) -> str:
        for pattern, spelling in _GNU_SPELLINGS.items():
            text = re.sub(pattern, spelling, text)
        if ".intel_syntax" in text or " PTR " in text:
            text = replace_outside_strings(_INTEL_RESERVED_NAME, '"{}"'.format, text)
        return text

    def may_comment_with_semicolons(self, text: str) -> bool:
        return not re.search(_ATT_SIGNS, text) and bool(re.search(_INTEL_SIGNS, text))

    def from_other_assembler(self, text: str) -> str:
        return nasm.from_nasm(text, self.register)

    def from_disassembler(self, text: str, size: int | None) -> str:
        if size and self.least_padding(text) and size <= _LONGEST_NOP:
            return self.raw(_nop(size))
        prefixes = bytearray()
        while word := re.match(rf"({_PREFIX})(?: |$)", text):
            bits = sum(8 >> "WRXB".index(letter) for letter in word[1].upper().partition(".")[2])
            prefixes.append(_PREFIXES.get(word[1], 0x40 | bits))
            text = text[word.end() :]
        for pattern, spelling in _PRINTED_SPELLINGS.items():
            text = re.sub(pattern, spelling, text)
        if "{1toN}" in text:
            text = text.replace("{1toN}", f"{{1to{_broadcast_count(text)}}}")
        if size and size - len(prefixes) > 3 and re.match(rf"{_JUMP} [._]", text):
            text = "{disp32} " + text
        return f"{self.raw(bytes(prefixes))};{text}" if prefixes else text

    def with_data_label(self, text: str, label: Callable[[], str]) -> str | None:
        if "rip" in text:
            att = re.subn(rf"(?<![\w.+-])(?:{_DISTANCE})?\(%rip\)", lambda _: f"{label()}(%rip)", text)
            intel = re.subn(rf"\[rip(?: ?[-+] ?{_DISTANCE})?\]", lambda _: f"[rip+{label()}]", text)
            return att[0] if att[1] else intel[0] if intel[1] else None
        # perf annotate and llvm-objdump --symbolize-operands print only the name.
        text = re.sub(r"^([^<]*? )(, [^<]*) (<.+>)$", r"\1\3\2", text)
        name = r"<.+>|(?![a-z]s:)[A-Za-z_][\w.@]*(?:[-+]0x[\da-f]+)?"
        if "%" in text or "$" in text or "*<" in text or re.fullmatch(r"(?:call|jmp)q? \*\w.*", text):
            found = re.fullmatch(rf"((?:lock )?\w+ (?:[%$][^ ,]+, ?)*\*?)({name})((?:, ?%.*)?)", text)
            return found and f"{found[1]}{label()}(%rip){found[3]}"
        return re.sub("<.+>", lambda _: f"[rip+{label()}]", text) if text.count("<") else None

    def least_padding(self, text: str) -> int:
        if not re.fullmatch(_PADDING, text):
            return 0
        if "cs" in text:
            return 10 + text.count("data16")
        has_address, has_index = bool(re.search(r"[(\[]", text)), text.count("rax") > 1
        is_word = bool(re.search(r"(?i)nopw|xchg|\bword", text))
        return 1 + 2 * has_address + 2 * has_index + is_word

    def mean_the_same(self, first: str, second: str) -> bool:
        def plain(text: str) -> str:
            text = re.sub(
                r"^(?:\{\w+\}\s*)+|\.s\b|\b0(?=\()|\$1, (?=[^,]*$|.*\)$)|,%riz(?:,1)?|%[de]s:", "", text
            )
            text = re.sub(r"^vpcmp(\w) \$0,", r"vpcmpeq\1", text)
            if self.least_padding(text):
                return "nop"
            # The assembler swaps the operands of these where that is shorter.
            if re.match(r"xchg|test|v", text):
                return " ".join(sorted(text.replace(",", " ").split()))
            return text

        return plain(first) == plain(second)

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


def _nop(size: int) -> bytes:
    """As Intel's manual recommends, and with more prefixes past nine bytes."""
    forms = ["90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000"]
    forms += ["0f1f840000000000", "660f1f840000000000", "662e0f1f840000000000"]
    return bytes.fromhex(forms[min(size, len(forms)) - 1]).rjust(size, b"\x66")


def _broadcast_count(text: str) -> int:
    """objdump leaves it out where the widest register tells it."""
    vector = max(16 << "xyz".index(letter) for letter in re.findall(r"\b([xyz])mm\d", text) or ["z"])
    element = 8 if "QWORD" in text else 4 if "DWORD" in text else 2
    return vector // element
