"""The output of `llvm-tblgen --print-detailed-records`, decoded to the values of a JSON dump.

llvm-tblgen streams this listing, but builds a JSON dump in memory, which can take nine times as much.
"""

import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from pyexegesis.core.files import StrPath
from pyexegesis.errors import InputError

_SECTION = re.compile(rb"\n-+ Records \(\d+\) -+\n")
_HEADING = re.compile(
    rb"\n(?P<name>[^\n]*)  \|(?P<place>[^|\n]*)\|\n(?:  Defm sequence: \|(?P<outermost>[^|\n]*)\|[^\n]*\n)?"
    rb"  Superclasses: (?P<classes>[^\n]*)"
)
# Strings are not escaped, so one ends only at a quote that a separator follows.
_TOKEN = re.compile(
    r'".*?"(?=, |[\])]|:\$|$)|\[\{.*?\}\](?=, |[\])]|:\$|$)|:\$\w*|[\[\]()]|[^\s,:\[\]()]+', re.DOTALL
)
_INTEGER = re.compile(r"-?[0-9]+")
_ANONYMOUS = re.compile(r"anonymous_[0-9]+")


class Listing:
    def __init__(self, data: bytes, path: StrPath) -> None:
        section = _SECTION.search(data)
        if section is None:
            raise InputError(
                f"{path}: this llvm-tblgen lists records in an unknown form; give its --dump-json output"
            )
        self._data = data
        self._spans: dict[str, tuple[int, int]] = {}
        self._by_classes: dict[bytes, list[str]] = {}
        starts = []
        # A blank line comes before each record, but may also be part of a code field.
        for blank in re.compile(b"\n(?=\n)").finditer(data, section.end() - 1):
            if heading := _HEADING.match(data, blank.end()):
                name = heading["name"].decode(errors="replace")
                self._by_classes.setdefault(heading["classes"], []).append(name)
                starts.append((name, heading.start()))
        for (name, start), (_, end) in pairwise([*starts, ("", len(data))]):
            self._spans[name] = start, end

    def __contains__(self, name: str) -> bool:
        return name in self._spans

    def members(self, class_name: str) -> Collection[str]:
        return [
            name
            for classes, names in self._by_classes.items()
            if class_name in _classes(classes)
            for name in names
        ]

    def fields(self, name: str, keep: tuple[str, ...]) -> dict[str, Any]:
        start, end = self._spans[name]
        heading = _HEADING.match(self._data, start)
        assert heading
        text = self._data[heading.end() : end].decode(errors="replace")
        return {
            "!anonymous": bool(_ANONYMOUS.fullmatch(name)),
            "!locs": [each.decode(errors="replace") for each in heading.group("place", "outermost") if each],
            "!superclasses": _classes(heading["classes"]),
            **{field: self._value(kind, value) for kind, field, value in _field_pattern(keep).findall(text)},
        }

    def _value(self, kind: str, text: str) -> Any:
        if kind in ("string", "code"):
            return _unquoted(text)
        if kind.startswith("bits"):
            return [
                int(bit) if bit in ("0", "1") else None for bit in reversed(text.strip("{ }").split(", "))
            ]
        if not text.startswith(("[", "(")):
            return self._scalar(text)
        tokens = iter(_TOKEN.findall(text))
        return self._parse(next(tokens), tokens)

    def _parse(self, token: str, rest: Iterator[str]) -> Any:
        if token not in ("[", "("):
            return self._scalar(token)
        items: list[list[Any]] = []  # each with its $name
        while (inner := next(rest, "]")) not in ("]", ")"):
            if inner.startswith(":$"):
                items[-1][1] = inner[2:]
            else:
                items.append([self._parse(inner, rest), None])
        if token == "[":
            return [value for value, _ in items]
        return {"kind": "dag", "operator": items[0][0], "args": items[1:]} if items else None

    def _scalar(self, token: str) -> Any:
        """None for `?`, and for an expression that TableGen could not evaluate."""
        if _INTEGER.fullmatch(token):
            return int(token)
        return {"kind": "def", "def": token} if token in self._spans else _unquoted(token)


def _unquoted(text: str) -> str | None:
    return text[1:-1] if text.startswith('"') else text[2:-2] if text.startswith("[{") else None


@cache
def _classes(listed: bytes) -> tuple[str, ...]:
    """Those inherited indirectly are in parentheses, and so is the word for none."""
    names = () if listed == b"(none)" else listed.decode(errors="replace").split()
    return tuple(name.strip("()") for name in names)


@cache
def _field_pattern(keep: tuple[str, ...]) -> re.Pattern[str]:
    names = "|".join(keep) or r"\S+"
    return re.compile(rf"\n    (?:field )?(\S+) ({names}) = (.*?)  \|[^|\n]*\|(?=\n)", re.DOTALL)
