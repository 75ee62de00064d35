"""A table whose keys are patterns of opcode names."""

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
