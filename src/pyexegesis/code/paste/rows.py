"""The instructions in a disassembly from objdump, llvm-objdump, gdb, lldb or perf annotate."""

import re
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.code.paste.words import kind_of
from pyexegesis.code.source import Source
from pyexegesis.isa import ArchName

LONGEST_INSTRUCTION = 15  # bytes
_SAMPLE_CHARACTERS = 1 << 16  # enough to tell a disassembly, and quick to search
_LONGEST_LINE = 20_000  # characters: room for two demangled names, and a bound on backtracking
_BYTES_IN_A_LINE = 7  # objdump puts more on the next one

_DRAWING = re.compile("[←↑→↓─┌└├│▒◆]")  # perf's arrows, and its frame and scroll bar
# perf's shares or counts of samples, and a debugger's mark of the next instruction.
_LEAD = r"\s*+(?P<samples>(?:\d+[.,]\d+%?\s++)++|(?:\d+\s++)++(?=[:│]))?(?P<bar>[:│])?\s*+(?:[=-]>\s++)?"
_ADDRESS = (
    r"(?:[\w.+-]+\[)?(?P<prefix>0x)?(?P<address>[\da-f]{1,16})\]?"
    r"(?: <(?P<place>.*?)>(?::|(?= \w))|:)(?![^\s─┌└├│])"
)
_JUMP_LINES = r"(?:[-/\\|>+,'X\s]*\s)?"  # of --visualize-jumps
_HEADER = re.compile(rf"{_LEAD}(?:\d+\s+)??(?:(?P<address>[\da-f]{{8,16}}) )?<(?P<name>.+)>(?: \(.*\))?:\s*")
_FUNCTION = re.compile(
    r"Dump of assembler code for function (.+):|[\w.+-]+`(.+):|([\w.]+)(?:\(\))? +/\S+(?: \[.*)?"
)
_NEW_ADDRESSES = re.compile(r"Disassembly of section (\S+):|\sfile format \S+$")
_RELOCATION = re.compile(r"(?:^|\s)(?:([\da-f]+):\s+)?(R_[A-Z\d_]+)\s+(.+?)([-+]0x[\da-f]+)?\s*$")
_SHARE_OF_A_LINE = re.compile(r"(?:\s++\d+[.,]\d+)++\s++\S+:\d+\s*")  # in the summary of perf's -l
_TITLE = r"(?m)^(?:Disassembly of section \S+:|Dump of assembler code )"
_WRITTEN_BY_HAND = r"(?im)^\s*\.(?:text|globa?l|type|macro|rept|irpc?|if\w*|cfi_startproc)\b"
_DIRECTIVE = (
    r"\.(?:byte|short|hword|word|long|int|quad|xword|inst|float|double|zero|string|asci[iz]|nops"
    r"|p2align|balign|align)\s[^=]*"
)
_FOR_A_TOOL = re.compile(r"(?i)(?:#|//|;)\s*((?:LLVM-(?:MCA|EXEGESIS)|OSACA)-[^\"]*)$")


class Relocation(NamedTuple):
    address: int | None
    type: str
    symbol: str
    addend: int


@dataclass(slots=True)
class Row:
    line: int  # from 0
    text: str
    comment: str
    address: int | None
    code: bytes  # empty if they are not shown
    space: int  # in an object, each section's addresses start again
    part: int  # a function, or one of its ranges of addresses
    function: str = ""  # that it starts
    size: int | None = None
    relocations: list[Relocation] = field(default_factory=list)


class Disassembly(NamedTuple):
    rows: list[Row]
    kept: dict[int, str]  # by line: labels, data and the comments of tools, which the user has added


def is_disassembly(text: str, arch: ArchName) -> bool:
    sample = text[:_SAMPLE_CHARACTERS]
    if re.search(_TITLE, sample):
        return True
    if re.search(_WRITTEN_BY_HAND, sample) or not re.search("[:<│↑↓]", sample):
        return False
    syntax, addresses = load_arch(arch).syntax(), []
    for line in re.sub(r"(?s)/\*.*?\*/", "", sample).split("\n"):
        if not (found := _row_pattern(arch).fullmatch(line[:_LONGEST_LINE])):
            continue
        address, words = found["address"] or "", re.split(syntax.listing_comment, found["text"])[0].strip()
        if (
            found["samples"]
            or found["prefix"]
            or re.match(r"\d+[a-f]", address)
            or (address and re.search(r"\d", found["code"] or ""))
            or re.match(r"\s*[↑↓│]", line)
            or re.fullmatch(rf"{syntax.branch}(?:[#-]*\w+ )?<[^<].*>", words)
        ):
            return True
        if address and words:
            addresses.append(address)
    # Else the addresses could be the assembler's numbered labels.
    steps = [int(after, 16) - int(before, 16) for before, after in pairwise(addresses)]
    is_named = set(re.findall(r"\b(\d+)[bf]\b(?!:)", sample)).intersection(addresses)
    are_numbers = any(each[0].isdigit() for each in addresses)
    return (
        are_numbers
        and bool(steps)
        and not is_named
        and all(0 < step <= LONGEST_INSTRUCTION for step in steps)
    )


@cache
def _row_pattern(arch: ArchName) -> re.Pattern[str]:
    size, byte = load_arch(arch).instruction_alignment, r"[\da-f]{2}"
    code = rf"{byte}(?: {byte})*" if size == 1 else rf"(?:{byte}){{{size}}}|{byte}(?: {byte}){{{size - 1}}}"
    return re.compile(
        rf"{_LEAD}(?:{_ADDRESS}{_JUMP_LINES})?[\s←↑→↓─┌└├│]*+(?:(?P<code>{code})(?:\s++|$))?(?P<text>.*)"
    )


def read_rows(source: Source, arch: ArchName) -> Disassembly:
    """Titles and source code are left out."""
    lines = [line if len(line) <= _LONGEST_LINE else "" for line in source.text.split("\n")]
    found = map(_row_pattern(arch).fullmatch, lines)
    reader = _Reader(arch, any(each and each["address"] and each["text"] for each in found))
    for number, line in enumerate(lines):
        if line:
            reader.read(number, line)
    reader.end_function()
    rows = reader.rows
    if reader.has_numbered_source:
        # gdb's `disassemble /m` keeps to the order of the source, and leaves out what another file inlines.
        rows = sorted(rows, key=lambda row: (row.part, row.address or 0))
        is_reordered = rows != reader.rows
        for before, row in pairwise(rows):
            step = (row.address or 0) - (before.address or 0)
            if is_reordered and row.part == before.part and step > (len(before.code) or LONGEST_INSTRUCTION):
                raise source.error(
                    row.line + 1, "the instructions before this are missing; use `disassemble /s`"
                )
            if row.part == before.part and row.function:
                row.function, rows[[each.part for each in rows].index(row.part)].function = "", row.function
    for row, after in zip(rows, [*rows[1:], None], strict=False):
        if row.code:
            row.size = len(row.code)
        elif after and row.address is not None and after.address is not None:
            step = after.address - row.address
            row.size = step if 0 < step <= LONGEST_INSTRUCTION and after.space == row.space else None
    words = {word for row in rows for word in re.findall(r"[\w.$]+", row.text)} if reader.labels else set()
    words.update(each.symbol for row in rows for each in row.relocations)
    named = {line: text for line, (name, text) in reader.labels.items() if name in words}
    return Disassembly(rows, reader.kept | named)


class _Reader:
    def __init__(self, arch: ArchName, has_addresses: bool) -> None:
        self.rows: list[Row] = []
        self.kept: dict[int, str] = {}
        self.labels: dict[int, tuple[str, str]] = {}  # by line: the name, and the whole statement
        self.has_numbered_source = False
        self._arch = arch
        self._syntax = load_arch(arch).syntax()
        self._space = self._part = 0
        self._is_stub = False
        self._has_addresses = has_addresses
        self._function = ""  # until its first row
        self._first = 0  # the function's first row
        self._directives: dict[int, str] = {}  # of this function

    def read(self, number: int, line: str) -> None:
        if tool := _FOR_A_TOOL.search(line):
            self.kept[number], line = f"{self._syntax.comment} {tool[1]}", line[: tool.start()]
        relocation = _RELOCATION.search(line) if "R_" in line else None
        line = line[: relocation.start()] if relocation else line
        if header := _HEADER.fullmatch(line):
            self._start(number, header["name"])
        elif _SHARE_OF_A_LINE.fullmatch(line) or (not self._is_stub and self._read_row(number, line)):
            pass
        elif section := _NEW_ADDRESSES.search(line):
            self._space, self._is_stub = self._space + 1, (section[1] or "").startswith((".plt", ".iplt"))
        elif title := _FUNCTION.fullmatch(line.strip()):
            self._start(number, title[title.lastindex or 0])
        elif line.startswith("Address range"):
            self._part += 1
        elif label := re.fullmatch(rf"\s*([\w.$]+):\s*(?:{_DIRECTIVE})?", line):
            self.labels[number] = label[1], line
        elif re.fullmatch(rf"\s*{_DIRECTIVE}", line):
            self._directives[number] = line
        else:
            self.has_numbered_source |= bool(re.match(r"\d+\t", line))
        if relocation and self.rows:
            address, kind, symbol, addend = relocation.groups()
            self.rows[-1].relocations.append(
                Relocation(int(address, 16) if address else None, kind, symbol, int(addend or "0", 16))
            )

    def end_function(self) -> None:
        """With -S, the source of hand-written code repeats each instruction. It has no addresses."""
        rows = self.rows[self._first :]
        placed = [row for row in rows if row.address is not None]
        repeats = sum(
            row.address is None and after.address is not None and row.text[:2].lower() == after.text[:2]
            for row, after in pairwise(rows)
        )
        if repeats > 1 and 3 * repeats > len(placed):
            placed[0].function = rows[0].function
            self.rows[self._first :] = placed
            self.labels = {line: each for line, each in self.labels.items() if line < rows[0].line - 1}
        else:
            self.kept |= self._directives
        self._first, self._directives = len(self.rows), {}

    def _start(self, number: int, name: str) -> None:
        if re.fullmatch(r"L\d+", name):  # from --symbolize-operands, which counts anew in each section
            self.kept[number] = f".L{self._space}{name}:"
        elif not name.startswith(("$", ".L")):
            self.end_function()
            self._part += 1
            self._function = re.sub(r"@@?Base$", "", name)

    def _read_row(self, number: int, line: str) -> bool:
        found = _row_pattern(self._arch).fullmatch(line)
        assert found
        text, *comment = re.split(self._syntax.listing_comment, _DRAWING.sub(" ", found["text"]), maxsplit=1)
        text, digits = " ".join(text.split()), found["code"] or ""
        code = bytes.fromhex(digits)[:: 1 if " " in digits else -1]
        address = int(found["address"], 16) if found["address"] else None
        # Disassemblers indent a short address, so this is a label in the source.
        if self._space and not code and re.match(r"\d:", line):
            address = None
        if code and not text and self.rows and len(self.rows[-1].code) % _BYTES_IN_A_LINE == 0:
            last = self.rows[-1]
            if last.code and last.text and number - last.line <= 2 and not self._is_whole(last.code):
                last.code += code
                return True
        is_row: object
        if address is not None:
            is_row = code or (re.match(r"[a-z.({]", text) and not found["text"].rstrip().endswith((";", "{")))
        elif code:
            is_row = text and not self._has_addresses
        else:
            kind = kind_of(text, self._arch)
            is_branch = kind == "named" and re.match(self._syntax.branch, text)
            is_marked = found["samples"] or re.search("[←↑→↓]", line)
            is_row = text and (is_marked or ((kind == "instruction" or is_branch) and found["bar"] != ":"))
        if not is_row:
            return False
        if (place := found["place"]) and not re.search(r"[-+](?:0x[\da-f]+|\d+)$", place):
            self._start(number, place)
        self.rows.append(
            Row(number, text, "".join(comment), address, code, self._space, self._part, self._function)
        )
        self._function = ""
        return True

    def _is_whole(self, code: bytes) -> bool:
        from pyexegesis.codec import load_codec

        decoded = load_codec(self._arch).decode(code, 0)
        return decoded is not None and decoded.size == len(code)
