"""Which opcodes a user means by names, globs, mnemonics and files of names."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Protocol

from pyexegesis.core.csv_table import find_table, without_separator_line
from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError, unknown_name

_LARGEST_FILE = 16 * MIB  # the CSV of a whole sweep may serve as a list of opcodes
# Each glob, and each word of a search, is compared with every name.
_MOST_GLOBS = 2000
_MOST_SEARCH_WORDS = 100
_LONGEST_WORD = 200  # several times the longest name
_SEPARATORS = re.compile(r"[\s,;\"']+")
_COMMENT = re.compile(r"(#|//).*")
_PLAIN_WORD = re.compile(r"\(?[A-Z]?[a-z]+[):.]?|[-\d:/.()]+")
_HEADINGS = {"opcode", "opcodes", "name", "names", "instruction", "instructions"}
_REMEDY = "`pyexegesis opcodes PATTERN` finds names"
_SEARCH_REMEDY = "give a name, a glob such as '*ADD*', a mnemonic, or an instruction with its operands"


class OpcodeNames(Protocol):
    @property
    def opcode_names(self) -> Collection[str]: ...

    def __contains__(self, name: str) -> bool: ...

    def current_name(self, former: str) -> str: ...


class OpcodeIndex:
    """Letter case matters only between names that differ in nothing else."""

    def __init__(self, isa: OpcodeNames) -> None:
        self._isa = isa
        self._globs = 0

    @cached_property
    def _by_lower_case(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._isa.opcode_names:
            names.setdefault(name.lower(), []).append(name)
        return names

    def spellings(self, word: str) -> list[str]:
        """The opcodes that have this name, in any letter case."""
        return [word] if word in self._isa else self._by_lower_case.get(word.lower(), [])

    def named(self, word: str) -> list[str]:
        """The opcodes that have this name, or else had it in an earlier LLVM."""
        return self.spellings(word) or self.spellings(self._isa.current_name(word[:_LONGEST_WORD]))

    def match(self, word: str) -> list[str]:
        """The one opcode that a name means, or all that a glob does."""
        if _is_glob(word) and len(word) <= _LONGEST_WORD:
            known = self._isa.opcode_names
            self._globs += 1
            if self._globs > _MOST_GLOBS:
                raise InputError(f"more than the limit of {_MOST_GLOBS} globs; use names, or wider globs")
            if names := _matching(word, known, re.NOFLAG) or _matching(word, known):
                return names
            raise InputError(f"no opcode matches {word!r}; {_REMEDY}")
        if not (names := self.named(word)):
            raise unknown_name("opcode", word, self._isa.opcode_names, _REMEDY)
        if len(names) > 1:
            raise InputError(f"{word!r} could be {' or '.join(names)}; give it in that letter case")
        return names

    def search(self, pattern: str, mnemonics: Mapping[str, str]) -> Collection[str]:
        """All that a list of names, globs, mnemonics and parts of names may mean. With none, every opcode."""
        if not pattern:
            return self._isa.opcode_names
        words = [word.strip() for word in pattern.split(",") if word.strip()]
        if not words or len(words) > _MOST_SEARCH_WORDS or max(map(len, words)) > _LONGEST_WORD:
            raise InputError(
                f"give 1 to {_MOST_SEARCH_WORDS} patterns, each of at most {_LONGEST_WORD} characters"
            )
        return dict.fromkeys(name for word in words for name in self._search(word, mnemonics))

    def _search(self, word: str, mnemonics: Mapping[str, str]) -> list[str]:
        """The first kind of match that finds anything counts."""
        known, lower = self._isa.opcode_names, word.lower()
        if _is_glob(word):
            found = _matching(word, known)
            found = found or [name for each in _matching(word, mnemonics) for name in mnemonics[each].split()]
            if not found:
                raise unknown_name("opcode", word, known, "the glob matches no name and no mnemonic")
            return found
        found = [*self.spellings(word), *mnemonics.get(lower, "").split()]
        found = found or [name for name in known if lower in name.lower()] or self.named(word)
        if not found:
            # Comparing with every name is slow, and a typo seldom changes the first letter.
            near = [each for each in (*mnemonics, *known) if each[0].lower() == lower[0]]
            raise unknown_name("opcode or mnemonic", word, near or known, _SEARCH_REMEDY)
        return found


def _matching(glob: str, names: Iterable[str], flags: re.RegexFlag = re.IGNORECASE) -> list[str]:
    return list(filter(re.compile(fnmatch.translate(glob), flags).match, names))


class OpcodeSelection(NamedTuple):
    opcodes: tuple[str, ...]  # in the order asked for, each once
    literal: frozenset[str]  # those named one by one, which must not fail


def select_opcodes(
    isa: OpcodeNames,
    opcodes: str | Iterable[str] = (),
    opcodes_file: StrPath | None = None,
    all_opcodes: bool = False,
) -> OpcodeSelection:
    index = OpcodeIndex(isa)
    typed = [word for text in ([opcodes] if isinstance(opcodes, str) else opcodes) for word in _words(text)]
    chosen = dict.fromkeys(name for word in typed for name in index.match(word))
    literal = frozenset(name for word in typed if not _is_glob(word) for name in index.match(word))
    if opcodes_file is not None:
        chosen |= dict.fromkeys(_from_file(index, opcodes_file))
    if all_opcodes:
        chosen |= dict.fromkeys(isa.opcode_names)
    if not chosen:
        raise InputError(f"{opcodes_file} names no opcode" if opcodes_file else "--opcode names no opcode")
    return OpcodeSelection(tuple(chosen), literal)


def _words(text: str) -> list[str]:
    return [word for word in _SEPARATORS.split(text) if word]


def _is_glob(word: str) -> bool:
    return any(sign in word for sign in "*?[")


def _from_file(index: OpcodeIndex, path: StrPath) -> Iterator[str]:
    seen: set[str] = set()
    for number, words in _rows(index, path):
        for word in words:
            if word not in seen:
                seen.add(word)
                try:
                    yield from index.match(word)
                except InputError as error:
                    raise InputError(f"{path}:{number}: {error} (a comment starts with #)") from None


def _rows(index: OpcodeIndex, path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """The words on each line after the title. Of a table, only those in its column of opcodes."""
    text = read_text(path, _LARGEST_FILE)
    table = find_table(text, {"opcode"})
    in_title = True
    for number, line in enumerate(without_separator_line(table.title if table else text).split("\n"), 1):
        words = _words(_COMMENT.sub("", line))
        is_title = not any(map(index.spellings, words)) if table else _is_heading(words, index)
        if not (in_title := in_title and is_title):
            yield number, words
    if table:
        column = table.keys.index("opcode")
        for number, cells in table.rows():
            if len(cells) > column and not _COMMENT.match(cells[0]):
                yield number, _words(_COMMENT.sub("", cells[column]))


def _is_heading(words: list[str], index: OpcodeIndex) -> bool:
    """A column's name, or a title: several words, none of them an opcode or spelt like one."""
    if len(words) == 1:
        return words[0].lower() in _HEADINGS
    return all(_PLAIN_WORD.fullmatch(word) and not index.spellings(word) for word in words)
