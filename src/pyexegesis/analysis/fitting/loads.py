"""Writes that hold a folded load, whose latency follows the read that waits for that load."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyexegesis.analysis.fitting.definitions import Definitions, Line
from pyexegesis.analysis.fitting.groups import Group


class Shift(NamedTuple):
    read: str
    cycles: int


def register_forms(definitions: Definitions) -> dict[Line, Line]:
    """By the write with a folded load that the same statement defines."""
    places = defaultdict(list)
    for line in definitions.old_writes:
        if line.location and not line.listed_at:
            places[line.location].append(line)
    pairs = [sorted(lines, key=lambda line: len(line.name)) for lines in places.values() if len(lines) == 2]
    return {folded: plain for plain, folded in pairs if folded.name.startswith(plain.name)}


def shifts_of(groups: Sequence[Group], definitions: Definitions) -> dict[Line, Shift]:
    """For when the reads are fitted, and the writes are not yet."""
    old, found = definitions.old_reads, dict[Line, Shift]()
    # A pair's load is known by its length, even where its opcodes list no read, or the wrong one.
    for folded, plain in register_forms(definitions).items():
        load = definitions.old_writes[folded].latency - definitions.old_writes[plain].latency
        reads = [name for name in old if old[name] == load > 0]
        if len({definitions.reads[name] for name in reads}) == 1:
            found.setdefault(folded, Shift(reads[0], definitions.reads[reads[0]] - load))
    for group in sorted(groups, key=lambda each: -each.weight):
        if group.wanted.addresses and (reads := [name for name in group.operands.reads if old[name] > 0]):
            for line in group.operands.lines[:1]:
                found.setdefault(line, Shift(reads[0], definitions.reads[reads[0]] - old[reads[0]]))
    return {line: shift for line, shift in found.items() if shift.cycles}


def followed(
    shifts: Mapping[Line, Shift], groups: Sequence[Group], definitions: Definitions
) -> dict[Line, Shift]:
    """Those that the fitted writes bear out. A read may be wrong by itself."""
    plain, votes = register_forms(definitions), Counter[str]()

    def has_moved(line: Line) -> bool:
        own, beside = (
            definitions.writes[each].latency - definitions.old_writes[each].latency if each else 0
            for each in (line, plain.get(line))
        )
        return (own - beside) * shifts[line].cycles > 0

    for line in shifts.keys() & {
        line for each in groups if each.wanted.paths for line in each.operands.lines
    }:
        votes[shifts[line].read] += 1 if has_moved(line) else -1
    return {
        line: shift
        for line, shift in shifts.items()
        if votes[shift.read] >= 0 and (line in plain or has_moved(line))
    }
