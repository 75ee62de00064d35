"""A core's map of numbered ports, and the sets of them that uops may use."""

import re
import string
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.core.keys import PORT

MAP = "port_map"
DIGITS = string.digits + string.ascii_uppercase  # a character a port, as uops.info writes them
SET_NAME = "p[0-9A-Z]+"
_SET = re.compile(rf"({SET_NAME})(\+?):([\w,]+)")


class PortSet(NamedTuple):
    name: str  # such as p015
    members: tuple[str, ...]  # opcodes that have one uop on just this set, its blocker first
    is_bound: bool = False  # it is as wide as dispatch, so it may have more ports than time can show

    @property
    def ports(self) -> frozenset[str]:
        return ports_of(self.name)

    @property
    def size(self) -> int:
        return len(self.name) - 1


def ports_of(name: str) -> frozenset[str]:
    return frozenset(name[1:])


def overlap_in_part(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one & other) and not (one <= other or other <= one)


def set_name(ports: Iterable[str]) -> str:
    return "p" + "".join(sorted(ports))


def map_text(sets: Iterable[PortSet]) -> str:
    return " ".join(f"{name}{'+' * is_bound}:{','.join(members)}" for name, members, is_bound in sets)


@lru_cache(maxsize=256)
def parse_map(text: str) -> tuple[PortSet, ...]:
    """ValueError if it is damaged."""
    sets: list[PortSet] = []
    for word in text.split():
        if not (match := _SET.fullmatch(word)) or len(sets) > len(DIGITS) ** 2:
            raise ValueError(f"{word[:80]!r} in its {MAP} is no set of ports")
        sets.append(PortSet(match[1], tuple(match[3].split(",")), bool(match[2])))
    return tuple(sets)


def usage_text(usage: Mapping[str, float]) -> str:
    return " + ".join([f"{uops:.3g}*{ports}" for ports, uops in usage.items()])


def renamed(port: str, names: Mapping[str, str]) -> str:
    return names.get(port) or "&".join([names.get(part, part) for part in port.split("&")])


def renamed_path(path: str, names: Mapping[str, str]) -> str:
    """The path of a key, which changes only if it is a port's."""
    return PORT + renamed(path.removeprefix(PORT), names) if path.startswith(PORT) else path
