"""A TOML file that knows the line of each key, which tomllib does not keep."""

import re
import tomllib
from typing import Any, TypeVar

from pyexegesis.core.files import MIB, read_text
from pyexegesis.errors import InputError, foreign_character, unknown_name

MAX_BYTES = 4 * MIB
_MOST_KEYS = 8  # deeper than any key of the format, and it bounds the work on a line of dots
Keys = tuple[str, ...]
_T = TypeVar("_T")
_KEY = r"""(?:[\w-]++|"[^"]*+"|'[^']*+')"""
_DOTTED = rf"{_KEY}(?:\s*+\.\s*+{_KEY})*+"
_LINE = re.compile(rf"\s*+(?:\[++\s*+(?P<header>{_DOTTED})\s*+\]|(?P<key>{_DOTTED})\s*+=)")
_TYPE_NAMES = {str: "a string in quotes", dict: "a table", list: "an array", int: "a whole number"}


class TomlFile:
    def __init__(self, path: str) -> None:
        self.path = path
        text = read_text(path, MAX_BYTES)
        self._keys_at = _keys_by_line(text)
        self._lines: dict[Keys, int] = {}
        for line, keys in self._keys_at.items():
            for length in range(1, len(keys) + 1):
                self._lines.setdefault(keys[:length], line)
        try:
            self.root = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._syntax_error(str(error), text.rstrip().split("\n")) from error

    def _syntax_error(self, message: str, lines: list[str]) -> InputError:
        found = re.search(r"\(at line (\d+)", message)
        line = int(found[1]) if found else len(lines)
        keys = self._keys_at.get(line, ())
        if self._lines.get(keys, line) < line:
            first = f"(first on line {self._lines[keys]})"
            if keys == ("target",):
                return InputError(f"{self.path}:{line}: several targets {first}; keep one")
            what = "resource name" if keys[-2:-1] == ("issue",) else "key"
            return InputError(f"{self.path}:{line}: duplicate {what} {keys[-1]} {first}; keep one")
        advice = foreign_character("".join(lines[line - 1 : line]).partition("#")[0])
        return InputError(f"{self.path}:{line}: not valid TOML: {message.partition(' (at ')[0]}{advice}")

    def place(self, *keys: str) -> str:
        """A key inside an inline table has the line of that table."""
        while keys and keys not in self._lines:
            keys = keys[:-1]
        return f"{self.path}:{self._lines.get(keys, 1)}"

    def error(self, keys: Keys, message: object) -> InputError:
        return InputError(f"{self.place(*keys)}: {message}")

    def get(self, keys: Keys, default: _T) -> _T:
        """The value at `keys`, which must be of the default's type."""
        parent: dict[str, Any] = self.get(keys[:-1], {}) if keys[1:] else self.root
        value: _T = parent.get(keys[-1], default)
        if type(value) is not type(default):
            raise self.error(keys, f"{keys[-1]!r} must be {_TYPE_NAMES[type(default)]}")
        return value

    def texts(self, keys: Keys) -> list[str]:
        values: list[Any] = self.get(keys, [])
        if not all(isinstance(value, str) and value for value in values):
            raise self.error(keys, f"{keys[-1]!r} must be an array of names in quotes")
        return values

    def allow_only(self, keys: Keys, allowed: Keys, kind: str = "key") -> None:
        table: dict[str, Any] = self.get(keys, {}) if keys else self.root
        for key in table:
            if key not in allowed:
                raise self.error((*keys, key), unknown_name(kind, key, allowed, f"use {', '.join(allowed)}"))


def _keys_by_line(text: str) -> dict[int, Keys]:
    found: dict[int, Keys] = {}
    header: Keys = ()
    for number, line in enumerate(text.split("\n"), 1):
        if match := _LINE.match(line):
            keys = tuple(
                key.strip("\"'") for key in re.findall(_KEY, match["header"] or match["key"])[:_MOST_KEYS]
            )
            if match["header"]:
                header = found[number] = keys
            else:
                found[number] = header + keys
    return found
