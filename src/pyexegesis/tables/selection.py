"""Which opcodes a user means by names, globs and files of them."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, Protocol

from pyexegesis.core.csv_table import find_table, without_separator_line
from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError, unknown_name

_LARGEST_FILE = 16 * MIB
_MOST_GLOBS = 2000
_LONGEST_PATTERN = 200
_SEPARATORS = re.compile(r"[\s,;\"']+")
_COMMENT = re.compile(r"(#|//).*")
_PLAIN_WORD = re.compile(r"\(?[A-Z]?[a-z]+[):.]?|[-\d:/.()]+")
_HEADINGS = {"opcode", "opcodes", "name", "names", "instruction", "instructions"}
_REMEDY = "`pyexegesis opcodes PATTERN` finds names"


class Names(Protocol):
    @property
    def opcode_names(self) -> Collection[str]: ...

    def __contains__(self, name: str) -> bool: ...

    def current_name(self, former: str) -> str: ...


class Selection(NamedTuple):
    opcodes: tuple[str, ...]  # in the order asked for, each once
    literal: frozenset[str]  # those named one by one, which must not fail


def select_opcodes(
    isa: Names,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
) -> Selection:
    """Letter case matters only between names that differ in nothing else."""
    matcher = _Matcher(isa)
    typed = [word for text in ([opcodes] if isinstance(opcodes, str) else opcodes) for word in _words(text)]
    chosen = dict.fromkeys(name for word in typed for name in matcher.match(word))
    literal = frozenset(name for word in typed if not _is_glob(word) for name in matcher.match(word))
    if opcodes_file is not None:
        chosen |= dict.fromkeys(_from_file(matcher, opcodes_file))
    if all_opcodes:
        chosen |= dict.fromkeys(isa.opcode_names)
    if not chosen:
        raise InputError(f"{opcodes_file} names no opcode" if opcodes_file else "--opcode names no opcode")
    return Selection(tuple(chosen), literal)


def check_one_kind(**given: object) -> None:
    """Exactly one way of saying what to work on. The keywords are the options' names."""
    names = {"opcodes": "--opcode", "all_opcodes": "--all"}
    options = {names.get(key, "--" + key.replace("_", "-")): value for key, value in given.items()}
    used = [option for option, value in options.items() if value not in (None, False, (), [])]
    if len(used) != 1:
        problem = f"{' and '.join(used)} cannot be used together" if used else "nothing to work on"
        raise InputError(f"{problem}; give one of {', '.join(options)}")


def _words(text: str) -> list[str]:
    return [word for word in _SEPARATORS.split(text) if word]


def _is_glob(word: str) -> bool:
    return any(sign in word for sign in "*?[")


def _from_file(matcher: "_Matcher", path: StrPath) -> Iterator[str]:
    seen: set[str] = set()
    for number, words in _rows(matcher, path):
        for word in words:
            if word not in seen:
                seen.add(word)
                try:
                    yield from matcher.match(word)
                except InputError as error:
                    raise InputError(f"{path}:{number}: {error} (a comment starts with #)") from None


def _rows(matcher: "_Matcher", path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """The words on each line after the title. Of a table, only those in its column of opcodes."""
    text = read_text(path, _LARGEST_FILE)
    table = find_table(text, {"opcode"})
    in_title = True
    for number, line in enumerate(without_separator_line(table.title if table else text).split("\n"), 1):
        words = _words(_COMMENT.sub("", line))
        is_title = not any(map(matcher.is_known, words)) if table else _is_heading(words, matcher)
        if not (in_title := in_title and is_title):
            yield number, words
    if table:
        column = table.keys.index("opcode")
        for number, cells in table.rows():
            if len(cells) > column and not _COMMENT.match(cells[0]):
                yield number, _words(_COMMENT.sub("", cells[column]))


def _is_heading(words: list[str], matcher: "_Matcher") -> bool:
    """A column's name, or a title: several words, none of them an opcode or spelt like one."""
    if len(words) == 1:
        return words[0].lower() in _HEADINGS
    return all(_PLAIN_WORD.fullmatch(word) and not matcher.is_known(word) for word in words)


class _Matcher:
    def __init__(self, isa: Names) -> None:
        self._isa = isa
        self._by_lower_case: dict[str, list[str]] = {}
        self._globs = 0

    def match(self, word: str) -> list[str]:
        isa = self._isa
        if word in isa:
            return [word]
        if _is_glob(word) and len(word) <= _LONGEST_PATTERN:
            return self._match_glob(word)
        names = self._spellings(word) or self._spellings(isa.current_name(word[:_LONGEST_PATTERN]))
        if not names:
            raise unknown_name("opcode", word, isa.opcode_names, _REMEDY)
        if len(names) > 1:
            raise InputError(f"{word!r} could be {' or '.join(names)}; give it in that letter case")
        return names

    def is_known(self, word: str) -> bool:
        return bool(self._spellings(word))

    def _spellings(self, word: str) -> list[str]:
        if not self._by_lower_case:
            for name in self._isa.opcode_names:
                self._by_lower_case.setdefault(name.lower(), []).append(name)
        return self._by_lower_case.get(word.lower(), [])

    def _match_glob(self, word: str) -> list[str]:
        self._globs += 1
        if self._globs > _MOST_GLOBS:
            raise InputError(f"more than the limit of {_MOST_GLOBS} globs; use names, or wider globs")
        for flags in (re.NOFLAG, re.IGNORECASE):
            if names := list(
                filter(re.compile(fnmatch.translate(word), flags).match, self._isa.opcode_names)
            ):
                return names
        raise InputError(f"no opcode matches {word!r}; {_REMEDY}")
