"""Tables that are written compactly: keyed by patterns of opcode names, or as one string."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeVar

Entry = TypeVar("Entry")


def first_match(table: Mapping[str, Entry], default: Entry) -> Callable[[str], Entry]:
    """Patterns match whole names, and the first that matches counts. They are compiled on first use."""
    entries = {f"entry{number}": entry for number, entry in enumerate(table.values())}

    @cache
    def compiled() -> re.Pattern[str]:
        return re.compile("|".join(map("(?P<{}>{})".format, entries, table)))

    def find(name: str) -> Entry:
        match = compiled().fullmatch(name)
        return entries[match.lastgroup or ""] if match else default

    return find


def entries(text: str) -> list[tuple[str, list[str]]]:
    """The rows of a table written as `key:value,value key:value`."""
    return [(key, values.split(",")) for key, values in (entry.split(":") for entry in text.split())]
