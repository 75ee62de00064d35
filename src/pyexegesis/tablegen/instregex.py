"""`instregex`: POSIX extended patterns that match the start of an instruction's name."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

_CHARACTER_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_TOKEN = re.compile(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|[*+?]{2,}|\(\?|.", re.DOTALL)
_LITERAL_START = re.compile(r"\w*(?![*+?{])")


class NameIndex:
    """Real targets try thousands of patterns on 25,000 names, so each is one search of the joined names."""

    def __init__(self, names: Sequence[str]) -> None:
        self._rank = {name: rank for rank, name in enumerate(names)}
        self._sorted = sorted(names)
        self._text = "".join(f"\n{name}" for name in self._sorted)
        self._offsets = [0, *accumulate(len(name) + 1 for name in self._sorted)]
        self._matches: dict[str, list[str]] = {}

    def matching(self, pattern: str) -> list[str]:
        """The names, in their given order. Raises re.error for a pattern that is not valid."""
        if pattern not in self._matches:
            self._matches[pattern] = sorted(self._search(pattern), key=self._rank.__getitem__)
        return self._matches[pattern]

    def _search(self, pattern: str) -> list[str]:
        first, *others = _alternatives(pattern.removeprefix("^"))
        # LLVM anchors a pattern as a whole, but in `^A|B` it leaves B free to match anywhere.
        choices = [first, *(f".*?{other}" if pattern.startswith("^") else other for other in others)]
        literal = None if others else _LITERAL_START.match(first)
        prefix = literal[0] if literal else ""
        start = self._offsets[bisect_left(self._sorted, prefix)]
        end = self._offsets[bisect_left(self._sorted, prefix + "\U0010ffff")]
        compiled = re.compile(f"\n((?:{'|'.join(choices)}).*)", re.MULTILINE)
        return [match[1] for match in compiled.finditer(self._text, start, end)]


def _alternatives(pattern: str) -> list[str]:
    """The top-level branches, in Python's syntax."""
    branches, depth = [""], 0
    for token in _TOKEN.findall(pattern):
        depth += (token == "(") - (token == ")")
        if depth < 0:
            raise re.error("unbalanced parenthesis")
        if token == "|" and not depth:
            branches.append("")
        else:
            branches[-1] += _translate(token)
    return branches


def _translate(token: str) -> str:
    if "\n" in token:
        raise re.error("a line break cannot match a name")
    if len(token) == 1:
        return token
    if token[0] == "\\":
        # POSIX has no \d or \w, and no model needs a back-reference.
        return re.escape(token[1])
    if token[0] != "[":
        raise re.error(f"{token} is not POSIX syntax")
    members = re.sub(r"\[:(\w+):\]|[\\\[&~|]", _bracket_member, token[1:-1])
    return f"(?:(?!\n)[{members}])"


def _bracket_member(match: re.Match[str]) -> str:
    if match[1] and match[1] not in _CHARACTER_CLASSES:
        raise re.error(f"{match[0]} cannot match a name")
    return _CHARACTER_CLASSES[match[1]] if match[1] else f"\\{match[0]}"
