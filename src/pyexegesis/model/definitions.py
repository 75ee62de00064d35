"""The lines of a model's source that give a class its values, read from the class's origins."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from pyexegesis.model.types import Origin, SchedClass

Kind = Literal["write", "override", "read", "resource", "instruction", "machine", "class"]
"""
- write: the line that gives a SchedWrite its values. One `defm` may give a write and its folded form.
- override: a SchedWriteRes of the model's own, which an InstRW, an alias or a variant lists.
- read: a ReadAdvance.
- resource: a ProcResource or a group.
- instruction: a definition of instructions, which all of a target's models share.
- machine: a value of the core as a whole, or a list of idioms.
- class: a scheduling class, where the source is not known.
"""
TUNING = "TuneFeatures"  # the definition of what a compiler knows of a CPU beside its model
_FIGURE = re.compile(r"(latency|uops|advance|cycles)(?: \d+ to)? (-?\d+)")
_MAPPINGS = ("SchedRW", "InstRW", "ItinRW")
_LISTS = ("InstRW", "ItinRW", "SchedVar")
_READS = ("SchedRead", "SchedReadAdvance", "SchedReadVariant")


class Definition(NamedTuple):
    kind: Kind
    name: str
    location: str = ""  # `file:line`, where it is known


class Write(NamedTuple):
    """One WriteRes or SchedWriteRes."""

    name: str  # of the SchedWrite that it defines
    is_override: bool
    location: str
    latency: int
    uops: int
    cycles: tuple[tuple[str, int], ...]  # by resource
    listed_at: str = ""  # of an override: the InstRW, the alias or the variant's case that lists it


class Read(NamedTuple):
    name: str
    location: str  # of its ReadAdvance; empty for ReadDefault
    cycles: int


class Parts(NamedTuple):
    """What a class is the sum of."""

    writes: tuple[tuple[Write, ...], ...]  # by def index: the steps of a sequence, or one write
    reads: tuple[Read, ...]  # by use index
    mapped_at: str = ""  # the InstRW, ItinRW or case that lists them; empty for the instruction's own list


def parts_of(entry: SchedClass) -> Parts:
    """Empty for a class of compiled tables, which have no origins."""
    operands = [
        operand
        for origin in entry.origins
        for operand in (origin.children if origin.kind in _MAPPINGS else (origin,))
        if operand.kind != "SchedVar"
    ]
    mapped_at = next((each.location for each in reversed(entry.origins) if each.kind in _LISTS), "")
    return Parts(
        tuple(_writes(each, mapped_at) for each in operands if not _is_read(each)),
        tuple(_read(each) for each in operands if _is_read(each)),
        mapped_at,
    )


def _is_read(operand: Origin) -> bool:
    return operand.kind in _READS or (not operand.name and any(map(_is_read, operand.children)))


def _figures(origin: Origin) -> dict[str, int]:
    return {name: int(value) for name, value in _FIGURE.findall(origin.detail)}


@lru_cache(maxsize=8192)
def _writes(operand: Origin, listed_at: str) -> tuple[Write, ...]:
    return tuple(_steps(operand, "", listed_at))


def _steps(origin: Origin, name: str, listed_at: str) -> Iterator[Write]:
    name = origin.name or name
    if origin.kind in ("WriteRes", "SchedWriteRes"):
        figures = _figures(origin)
        cycles = tuple((each.name, _figures(each)["cycles"]) for each in origin.children)
        is_override = origin.kind == "SchedWriteRes"
        values = figures["latency"], figures["uops"], cycles
        yield Write(name, is_override, origin.location, *values, listed_at if is_override else "")
        return
    repeated = re.fullmatch(r"(\d+) times", origin.detail)
    for child in origin.children * (int(repeated[1]) if repeated else 1):
        yield from _steps(child, name, origin.location if origin.kind == "SchedAlias" else listed_at)


def _read(operand: Origin) -> Read:
    name = operand.name
    while operand.children:
        operand = operand.children[0]
    cycles = _figures(operand).get("advance")
    return Read(name or operand.name, "" if cycles is None else operand.location, cycles or 0)
