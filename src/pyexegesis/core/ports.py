"""The sets of ports that a survey found, so that any model can be held against them, and their names."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.core.keys import PORT

SURVEY = "port_survey"
_NAME = re.compile(r"ports\(\w+\)|[\w|]+")


class PortSet(NamedTuple):
    """One of a survey's sets. It refers to the others by bit masks of their places."""

    name: str
    size: int
    within: int  # the sets that contain it, or may
    apart: int  # those with which it shares no port
    members: tuple[str, ...]  # opcodes of one uop that use just this set, its blocker first


def neutral_name(blocker: str) -> str:
    return f"ports({blocker})"


def survey_text(sets: Iterable[PortSet]) -> str:
    return " ".join(
        f"{'' if name == neutral_name(members[0]) else name}:{size}:{within:x}:{apart:x}:{','.join(members)}"
        for name, size, within, apart, members in sets
    )


@lru_cache(maxsize=256)
def parse_survey(text: str) -> tuple[PortSet, ...]:
    """ValueError if it is damaged."""
    sets = []
    for word in text.split():
        try:
            name, size, within, apart, listed = word.split(":")
            members = tuple(listed.split(","))
            name = name or neutral_name(members[0])
            sets.append(PortSet(name, int(size), int(within, 16), int(apart, 16), members))
        except ValueError:
            raise ValueError(f"{word[:80]!r} in its {SURVEY} is no set of ports") from None
    return tuple(sets)


def renamed(port: str, names: Mapping[str, str]) -> str:
    return names.get(port) or "&".join([names.get(part, part) for part in port.split("&")])


def renamed_in_text(text: str, names: Mapping[str, str]) -> str:
    return _NAME.sub(lambda word: names.get(word[0], word[0]), text)


def renamed_path(path: str, names: Mapping[str, str]) -> str:
    """The path of a key, which changes only if it is a port's."""
    return PORT + renamed(path.removeprefix(PORT), names) if path.startswith(PORT) else path
