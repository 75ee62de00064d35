"""A text with the files that it includes in place, so that their annotations and line numbers are known."""

import os
import re
from typing import NamedTuple

from pyexegesis.arch.syntax import STRING
from pyexegesis.core.files import MIB, declare_input, read_text
from pyexegesis.errors import InputError

# Comments and strings are matched only to skip them. `#1` may be an immediate.
_DIRECTIVE = re.compile(
    r'(?:^|(?<=[;:]))[ \t]*\.(?P<kind>include|incbin)[ \t]*"(?P<name>[^"\n]+)"'
    rf"|{STRING}|/\*(?s:.*?)(?:\*/|\Z)|//.*|#(?![-\d]).*",
    re.MULTILINE | re.IGNORECASE,
)
# Files that include each other twice over can make millions of inclusions out of little text.
_MOST_INCLUSIONS = 1000
_MOST_DEPTH = 50  # each level is a recursive call


class LineOrigin(NamedTuple):
    """From line `start` on, the text is that of the file `name` from its line `first`."""

    start: int
    name: str
    first: int


def expand_includes(text: str, name: str, limit: int) -> tuple[str, tuple[LineOrigin, ...]]:
    """`name` is the text's file, and `limit` the most characters that may be included."""
    if not re.search(r"(?i)\.inc(?:lude|bin)", text):
        return text, ()
    expansion = _Expansion(limit)
    expansion.add(text, [name])
    return "".join(expansion.pieces), tuple(expansion.origins)


class _Expansion:
    def __init__(self, limit: int) -> None:
        self.pieces: list[str] = []
        self.origins: list[LineOrigin] = []
        self._line = 1
        self._limit = limit
        self._inclusions = self._size = 0

    def add(self, text: str, files: list[str]) -> None:
        """`files` are the text's own and those that include it, the innermost first."""
        position, line = 0, 1
        self.origins.append(LineOrigin(self._line, files[0], line))
        for found in _DIRECTIVE.finditer(text):
            if not found["kind"]:
                continue
            line += text.count("\n", position, found.start())
            self._write(text[position : found.start()])
            position, path = found.end(), _find(found["name"], files)
            if found["kind"].lower() == "incbin":
                declare_input(path)
                self._write(f'.incbin "{path}"')
            elif problem := _obstacle(path, files):
                # It may stand in a branch of `.if` that is not taken, so the assembler decides.
                self._write(f'.error "cannot include {found["name"]}: {problem}"'.replace("\\", ""))
            else:
                self._write("\n")
                self.add(self._read(path, f"{files[0]}:{line}") + "\n", [path, *files])
                self.origins.append(LineOrigin(self._line, files[0], line))
                if re.compile(r"[ \t]*;").match(text, position):
                    self._write(".if 0;.endif")  # or the `;` would start its line, as a comment does
        self._write(text[position:])

    def _read(self, path: str, place: str) -> str:
        text = read_text(path, self._limit)
        self._inclusions += 1
        self._size += len(text)
        if self._size > self._limit or self._inclusions > _MOST_INCLUSIONS:
            limits = f"{_MOST_INCLUSIONS} inclusions and {self._limit // MIB} MiB"
            raise InputError(f"{place}: this exceeds the limit of {limits} in all; include less")
        return text

    def _write(self, text: str) -> None:
        self.pieces.append(text)
        self._line += text.count("\n")


def _find(name: str, files: list[str]) -> str:
    """Beside the file that names it or one that includes that; else, as for any assembler, from here."""
    paths = [os.path.join(os.path.dirname(file), name) for file in files]
    return next(filter(os.path.exists, [*paths, name]), paths[0])


def _obstacle(path: str, files: list[str]) -> str | None:
    if "\\" in path:
        return "write its name out, with no macro argument or escape"
    if not os.path.isfile(path):
        return f"there is no file {path}"
    # Once more is allowed: that is where an include guard ends the recursion.
    if [*map(os.path.realpath, files)].count(os.path.realpath(path)) > 1:
        return "it includes itself"
    return f"files are nested over {_MOST_DEPTH} deep" if len(files) > _MOST_DEPTH else None
