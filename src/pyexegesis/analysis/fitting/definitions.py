"""A model as fitting sees it: named writes and reads with values, and the classes that list them."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple

from pyexegesis.model import arithmetic
from pyexegesis.model.definitions import Write, parts_of
from pyexegesis.model.model import Model
from pyexegesis.model.pressure import declared_cycles
from pyexegesis.model.types import ClassTree, SchedClass, Variant, leaves

Cycles = tuple[tuple[str, int], ...]
"""By resource, each once."""
NO_READ = "ReadDefault"
# Models give it to classes of unlike opcodes, such as WriteSystem, where a few say nothing of the rest.
_UNKNOWN_LATENCY = 100


class Values(NamedTuple):
    """What a WriteRes declares."""

    latency: int
    uops: int
    cycles: Cycles = ()


class Line(NamedTuple):
    """A write, by the place at which its values are changed."""

    name: str
    location: str = ""
    # V2Write_2c_1V cannot be given other values, so each statement that lists it is changed on its own.
    listed_at: str = ""


class Operands(NamedTuple):
    """What an InstRW or an instruction lists."""

    writes: tuple[tuple[Line, ...], ...]  # by def index: the steps of a sequence, or one write
    reads: tuple[str, ...] = ()  # by use index
    names: tuple[str, ...] = ()  # of the writes, as they are listed
    instrw: str = ""  # the place of the InstRW, if it is one's

    @property
    def lines(self) -> list[Line]:
        return list(chain(*self.writes))


class Totals(NamedTuple):
    """The values of a class."""

    latencies: tuple[int, ...]  # by def index
    advances: tuple[int, ...]  # by use index
    uops: int
    cycles: Cycles

    def sorted(self) -> "Totals":
        """Equal for classes that LLVM treats alike."""
        latencies = self.latencies
        while len(latencies) > 1 and latencies[-1] == max(latencies[:-1]):
            latencies = latencies[:-1]
        return Totals(latencies, trimmed(self.advances), self.uops, tuple(sorted(self.cycles)))


class Definitions:
    """The values of writes and reads, which a fit changes in place."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.writes: dict[Line, Values] = {}
        self.reads: dict[str, int] = {NO_READ: 0}
        self.read_locations: dict[str, str] = {}
        self.fixed: set[Line] = set()  # such as those with AcquireAtCycles, which `Values` lacks
        self.own: set[Line] = set()  # SchedWriteRes, and no writes of the target
        self.particular: set[str] = set()  # reads that are advanced only for some writes
        self._operands: dict[int, Operands] = {}
        self._line = cache(self._new_line)
        for rule in {id(each): each for each in model.rules.values()}.values():
            for entry in classes_of(rule.tree):
                self.operands(entry)
        self.old_writes: Mapping[Line, Values] = dict(self.writes)
        self.old_reads: Mapping[str, int] = dict(self.reads)

    def operands(self, entry: SchedClass) -> Operands:
        if id(entry) not in self._operands:
            found = self._from_origins(entry) if entry.origins else self._from_values(entry)
            self._operands[id(entry)] = found
            self.particular |= {found.reads[each.use_index] for each in entry.advances if each.write_id}
            if has_more_than_values(entry):
                self.fixed.update(found.lines)
            # Reads name these, so no other write can stand in for one.
            awaited = [
                steps[-1] for steps, write in zip(found.writes, entry.writes, strict=False) if write.write_id
            ]
            self.fixed.update(line for line in awaited if line.listed_at)
        return self._operands[id(entry)]

    def totals(self, operands: Operands, writes: Mapping[Line, Values] | None = None) -> Totals:
        """`writes` stand in for some of the present ones."""
        steps = [[(writes or {}).get(line) or self.writes[line] for line in each] for each in operands.writes]
        return Totals(
            tuple([sum([step.latency for step in each]) for each in steps]),
            tuple([self.reads[name] for name in operands.reads]),
            sum([step.uops for step in chain(*steps)]),
            summed(chain(*[step.cycles for step in chain(*steps)])),
        )

    def old_totals(self, operands: Operands) -> Totals:
        advances = tuple([self.old_reads[name] for name in operands.reads])
        return self.totals(operands, self.old_writes)._replace(advances=advances)

    def _from_origins(self, entry: SchedClass) -> Operands:
        parts, mapping = parts_of(entry), entry.origins[0]
        reads = [read.name or f"{read.location}/{at}" for at, read in enumerate(parts.reads)]
        for name, read in zip(reads, parts.reads, strict=True):
            self.reads.setdefault(name, read.cycles)
            self.read_locations.setdefault(name, read.location)
        return Operands(
            tuple(tuple(map(self._line, steps)) for steps in parts.writes),
            tuple(reads),
            tuple(each.name for each in mapping.children if "Read" not in each.kind),
            mapping.location if mapping.kind == "InstRW" else "",
        )

    def _new_line(self, write: Write) -> Line:
        line = Line(write.name, write.location, write.listed_at if tells_latency(write.name) else "")
        self.writes.setdefault(line, Values(write.latency, write.uops, summed(write.cycles)))
        if write.is_override:
            self.own.add(line)
        elif write.latency == _UNKNOWN_LATENCY:
            self.fixed.add(line)
        return line

    def _from_values(self, entry: SchedClass) -> Operands:
        """Compiled tables have no names, so each class has writes of its own."""
        cycles = declared_cycles(entry, self.model.resources)
        for use in entry.uses:
            if (parent := self.model.resources[use.resource].super_resource) and parent in cycles:
                cycles[parent] -= use.release
        lines = [Line(f"{entry.name}/{id(entry)}/{at}") for at in range(max(len(entry.writes), 1))]
        for at, line in enumerate(lines):
            latency = arithmetic.write_of(entry, at).cycles
            self.writes[line] = (
                Values(latency, 0) if at else Values(latency, entry.uops, summed(cycles.items()))
            )
        advances = {each.use_index: each for each in reversed(entry.advances)}
        reads = [NO_READ] * (max(advances, default=-1) + 1)
        for use_index, each in advances.items():
            reads[use_index] = f"{each.cycles}/{each.write_id}"
            self.reads[reads[use_index]] = each.cycles
        return Operands(tuple((line,) for line in lines), tuple(reads))


def tells_latency(name: str) -> bool:
    return bool(re.search(r"_\d+c(yc)?(_|$)", name))


def classes_of(tree: ClassTree) -> list[SchedClass]:
    return [leaf for _, leaf in leaves(tree) if isinstance(leaf, SchedClass)]


def has_more_than_values(entry: SchedClass) -> bool:
    return (
        entry.begin_group
        or entry.end_group
        or entry.retire_out_of_order
        or any(use.acquire for use in entry.uses)
    )


def can_be_replaced(tree: ClassTree) -> bool:
    """Whether plain writes and reads would lose nothing of it: no variant, and no forwarding."""
    if not isinstance(tree, SchedClass):
        return not isinstance(tree, Variant)
    forwards = any(each.write_id for each in tree.writes) or any(each.write_id for each in tree.advances)
    return not forwards and not has_more_than_values(tree)


def summed(cycles: Iterable[tuple[str, int]]) -> Cycles:
    """In the order of their first mention, and without those that come to nothing."""
    total: dict[str, int] = {}
    for name, held in cycles:
        total[name] = total.get(name, 0) + held
    return tuple([(name, held) for name, held in total.items() if held > 0])


def less(cycles: Cycles, others: Cycles) -> Cycles:
    return summed([*cycles, *[(name, -held) for name, held in others]])


def trimmed(advances: Iterable[int]) -> tuple[int, ...]:
    found = list(advances)
    while found and not found[-1]:
        found.pop()
    return tuple(found)
