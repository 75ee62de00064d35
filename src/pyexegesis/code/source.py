"""A user's assembly text, and errors that point into it."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.syntax import STRING
from pyexegesis.code.includes import LineOrigin, expand_includes
from pyexegesis.core.files import MIB, StrPath, decode_text, read_bytes
from pyexegesis.errors import InputError, foreign_character, printable
from pyexegesis.isa import ArchName

MAX_SNIPPET_TEXT_BYTES = 16 * MIB  # ample for the most code that a snippet may have
KEPT_LABEL = "_local_L"  # stands for `.L` in the text that the assembler is given
ADDRESS_LABEL = ".L0x"  # and the address that a disassembly gave an instruction
_ANY_NAME = "_named_"  # and the hex of a name that the assembler would not take
ANNOTATION_MARK = "LLVM-EXEGESIS-"
_LONGEST_EXCERPT = 300  # characters: a generated line can run to megabytes

_ERROR = re.compile(
    r"^(?:error: )?(?P<buffer>[^:\n]+):(?P<line>\d+):(?:\d+:)? (?:error: )?(?P<message>.*)"
    r"(?=\n(?P<text>.*)|)",
    re.MULTILINE,
)
# With -g, clang gives each byte of a floating-point constant a comment that is the byte itself.
_RAW_BYTE = rb"(?m)(?<=[#/] )[^\n -~]$"
_OWN_BUFFERS = ("<inline asm>", "<stdin>")
_OTHER_TARGET = r"unknown directive|Not 64-bit mode"


class Source(NamedTuple):
    text: str
    name: str = "--asm"
    origins: tuple[LineOrigin, ...] = ()  # once other files are included
    written: str | None = None  # the text before it was edited for the assembler, on the same lines

    @classmethod
    def of(cls, snippet: StrPath | None = None, asm: str | None = None) -> "Source":
        """The text of `--snippet` (a file, or `-`) or of `--asm`."""
        if snippet is not None and asm is None:
            name = "<stdin>" if snippet == "-" else str(snippet)
            return cls(assembly_text(read_bytes(snippet, MAX_SNIPPET_TEXT_BYTES), name), name).with_includes()
        if asm is not None and snippet is None:
            return cls(decode_text(asm.encode(errors="surrogatepass"), "--asm")).with_includes()
        raise InputError("give one of --snippet and --asm")

    def with_includes(self) -> "Source":
        text, origins = expand_includes(self.text, self.name, MAX_SNIPPET_TEXT_BYTES)
        return Source(text, self.name, origins)

    def rewritten(self, text: str, is_original: bool = False) -> "Source":
        """With a text whose lines stand for the same lines. Errors still show the user's."""
        return self._replace(text=text, written=text if is_original else self.written or self.text)

    def edited(self, edits: Iterable[tuple[range, str]]) -> "Source":
        """With each range of characters replaced, in order. Every line keeps its number."""
        pieces, position = [], 0
        for place, new in edits:
            newlines = self.text.count("\n", place.start, place.stop)
            pieces += [self.text[position : place.start], new, "\n" * newlines]
            position = place.stop
        return self.rewritten("".join([*pieces, self.text[position:]])) if pieces else self

    def comments(self, arch: ArchName) -> Iterator[tuple[int, range, str]]:
        """The line, the characters and the words of each comment."""
        # Before the words of a tool, `#` starts a comment on every target.
        start = rf"{load_arch(arch).syntax().comment_start}|#(?=[ \t]*(?:LLVM|OSACA)-)"
        pattern = rf"{STRING}|/\*(?s:(.*?))(?:\*/|\Z)|(?:{start})(.*)"
        line, position = 1, 0
        for found in re.finditer(pattern, self.text, re.MULTILINE | re.IGNORECASE):
            if found.lastindex:
                line, position = line + self.text.count("\n", position, found.start()), found.start()
                yield line, range(*found.span()), found[found.lastindex].strip()

    def place(self, line: int) -> str:
        """The file and line that a line of the text came from."""
        start, name, first = max(
            each for each in (LineOrigin(0, self.name, 0), *self.origins) if each.start <= line
        )
        return f"{name}:{first + line - start}"

    def error(self, line: int | None, message: str) -> InputError:
        """An error that shows the line, counted from 1."""
        lines = (self.written or self.text).split("\n")
        if line is None or not 1 <= line <= len(lines):
            return InputError(f"{self.name}: {_excerpt(message)}")
        return InputError(f"{self.place(line)}: {_excerpt(message)}\n    {_excerpt(lines[line - 1].strip())}")

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def line_using(self, symbol: str) -> int | None:
        """The first line that names a symbol outside a comment."""
        pattern = re.compile(rf"(?<![\w.]){re.escape(symbol)}(?![\w.]|\s*:)")
        lines = enumerate(self.text.split("\n"), 1)
        return next((number for number, line in lines if pattern.search(re.split("# |//", line)[0])), None)

    def assembler_error(self, rejections: Sequence[str]) -> InputError:
        """The first of LLVM's errors, at the user's own line, for the reading that got furthest."""
        diagnostics = as_written(max(rejections, key=_progress))
        found = _first_error(diagnostics)
        if found is None:
            # A failed assertion, such as for a value that does not fit its field, names no place.
            cause = re.search(r'&& "(.*)"|(?:ERROR|error): (.*)', diagnostics)
            return self.error(None, f"cannot assemble: {cause[1] or cause[2] if cause else 'LLVM crashed'}")
        message = found["message"]
        if re.search(_OTHER_TARGET, message):
            message += "; only 64-bit code for ELF targets, such as Linux, is read"
        if message.startswith("invalid character"):
            message += foreign_character(found["text"] or "")
        if found["buffer"] in _OWN_BUFFERS:
            return self.error(min(int(found["line"]), self.text.rstrip().count("\n") + 1), message)
        if found["buffer"] == "<instantiation>":
            return self.error(self._line_expanding_to(found["text"] or ""), message)
        if message.startswith("Undefined temporary symbol"):
            return self._undefined_label(message.split()[-1])
        if found["buffer"] == "<unknown>":
            return self.error(None, message)
        return self.error(None, f"in {found['buffer']}:{found['line']}: {message}")

    def _line_expanding_to(self, expanded: str) -> int | None:
        """The line of a macro or `.rept` that became `expanded`: the one that leaves least to arguments."""
        expanded = "".join(expanded.split())
        best, most_matched = None, 0
        for number, line in enumerate(self.text.split("\n"), 1):
            for statement in (line, *line.split(";")):
                pieces = ["".join(piece.split()) for piece in re.split(r"\\(?:\w+|@|\+|\(\))", statement)]
                matched = sum(map(len, pieces))
                if matched > most_matched and _in_order(pieces, expanded):
                    best, most_matched = number, matched
        return best

    def _undefined_label(self, symbol: str) -> InputError:
        """LLVM renames numbered labels, so this looks for a `1f` with no `1:` after it."""
        last_defined = {label[1]: label.start() for label in re.finditer(r"\b(\d+):", self.text)}
        for use in re.finditer(r"(?<![\w.$#])(\d+)f\b", self.text):
            if last_defined.get(use[1], -1) < use.start():
                return self.error(self.line_at(use.start()), f"the label {use[0]} is not defined")
        return self.error(self.line_using(symbol), f"the label {symbol} is not defined")


def assembly_text(data: bytes, name: str) -> str:
    return decode_text(re.sub(_RAW_BYTE, b"", data), name)


def symbol_for(name: str, copy: int = 0) -> str:
    """What the assembler may call a name of any characters. Copies differ only to the assembler."""
    return name if re.fullmatch(r"\.L\w+", name, re.ASCII) else f"{_ANY_NAME}{name.encode().hex()}_{copy}"


def as_written(text: str) -> str:
    """A name or a message from the assembler, with labels spelled as the user's text has them."""
    if _ANY_NAME in text:
        text = re.sub(
            rf"{_ANY_NAME}((?:[\da-f]{{2}})+)_\d+", lambda hex: bytes.fromhex(hex[1]).decode(), text
        )
    return text.replace(KEPT_LABEL, ".L")


def _first_error(diagnostics: str) -> re.Match[str] | None:
    return next(
        (each for each in _ERROR.finditer(diagnostics) if "error: " in each[0].partition("\n")[0]), None
    )


def _progress(diagnostics: str) -> float:
    """An error with no line comes once the whole text has been read."""
    found = _first_error(diagnostics)
    if found and found["buffer"] == "<instantiation>":
        return 0
    return int(found["line"]) if found and found["buffer"] in _OWN_BUFFERS else math.inf


def _in_order(pieces: list[str], text: str) -> bool:
    position = 0
    for piece in pieces:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text.startswith(pieces[0])


def _excerpt(text: str) -> str:
    return printable(text[:_LONGEST_EXCERPT])
