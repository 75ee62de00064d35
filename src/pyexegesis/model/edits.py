"""A model as it would be after an edit of its source, without running TableGen."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pyexegesis.isa import Instruction
from pyexegesis.model import arithmetic
from pyexegesis.model.definitions import Parts, Read, Write, parts_of
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.predicates import NOTHING, Assumed
from pyexegesis.model.pressure import units_of
from pyexegesis.model.types import ModelData, ReadAdvance, Resource, ResourceUse, SchedClass, WriteLatency

NO_READ = Read("ReadDefault", "", 0)


class Change(NamedTuple):
    """What is added to the values of one write."""

    latency: int = 0
    uops: int = 0
    cycles: tuple[tuple[str, int], ...] = ()

    def plus(self, other: "Change") -> "Change":
        cycles = _summed([*self.cycles, *other.cycles])
        return Change(self.latency + other.latency, self.uops + other.uops, tuple(cycles.items()))

    def applied(self, write: Write) -> Write:
        cycles = tuple(_summed([*write.cycles, *self.cycles]).items())
        return write._replace(
            latency=write.latency + self.latency, uops=write.uops + self.uops, cycles=cycles
        )


class Edit(NamedTuple):
    issue_width: int | None = None
    sizes: Mapping[str, int] = {}  # by resource
    advances: Mapping[Read, int] = {}  # the new cycles
    writes: Mapping[Write, Change] = {}
    reads: Mapping[str, Mapping[int, Read]] = {}  # by opcode and use index

    @property
    def is_empty(self) -> bool:
        return not any(self)

    def plus(self, *others: "Edit") -> "Edit":
        width, sizes, advances = self.issue_width, dict(self.sizes), dict(self.advances)
        writes, reads = dict(self.writes), dict(self.reads)
        for other in others:
            width = other.issue_width or width
            sizes |= other.sizes
            advances |= other.advances
            writes |= {write: writes.get(write, Change()).plus(each) for write, each in other.writes.items()}
            reads |= {name: {**reads.get(name, {}), **each} for name, each in other.reads.items()}
        return Edit(width, sizes, advances, writes, reads)


NO_EDIT = Edit()


class Source:
    """A model, and the parts of each of its classes."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._parts: dict[int, Parts] = {}  # by id: the model keeps its predictions alive
        self._resized: dict[frozenset[tuple[str, int]], _Resized] = {}

    def parts(self, prediction: Prediction) -> Parts:
        """A class of compiled tables is taken to have writes of its own, the first with all its resources."""
        if id(prediction) not in self._parts:
            entry = prediction.entry
            cycles = tuple(self.listed(prediction).items())
            writes = tuple(
                (
                    Write(
                        entry.name,
                        False,
                        "",
                        each.cycles,
                        0 if at else entry.uops,
                        () if at else cycles,
                        str(at),
                    ),
                )
                for at, each in enumerate(entry.writes)
            )
            self._parts[id(prediction)] = parts_of(entry) if entry.origins else Parts(writes, ())
        return self._parts[id(prediction)]

    def listed(self, prediction: Prediction) -> dict[str, int]:
        """The cycles on each resource, less those that a super-resource has only for its parts."""
        known = self.model.resources
        held = [(name, cycles) for name, cycles in prediction.resources.items() if name in known]
        return _summed(
            [*held, *((above, -cycles) for name, cycles in held if (above := known[name].super_resource))]
        )

    def resized(self, sizes: Mapping[str, int]) -> "_Resized":
        key = frozenset(sizes.items())
        if key not in self._resized:
            self._resized[key] = _Resized(self.model, sizes)
        return self._resized[key]


class _Resized(Model):
    """The same classes on resources of other sizes."""

    def __init__(self, base: Model, sizes: Mapping[str, int]) -> None:
        machine = base.machine._replace(resources=_resized(base.resources, sizes))
        super().__init__(ModelData(machine, base.rules), base.arch)
        self.holding = cache(self._holding)
        self._implied = cache(self._implied_by)

    def _holding(self, listed: tuple[tuple[str, int], ...]) -> Prediction:
        """That of a class which lists these cycles."""
        held = _summed((each, cycles) for name, cycles in listed for each in self._implied(name))
        uses = tuple(ResourceUse(name, held[name]) for name in self.resources if held.get(name, 0) > 0)
        return self._from_class(SchedClass("", 0, uses=uses, declared=tuple(dict(listed))))

    def _implied_by(self, name: str) -> set[str]:
        """TableGen adds each use to the resource's super-resources, and to every group that contains it."""
        units, above = self.units_of(name), self.resources[name].super_resource
        implied = {name, *(each.name for each in self.resources.values() if units.issubset(each.members))}
        while above and above not in implied:
            implied.add(above)
            above = self.resources[above].super_resource
        return implied


class EditedModel(Model):
    def __init__(self, source: Source, edit: Edit) -> None:
        self._source, self.edit, self._resized = source, edit, source.resized(edit.sizes)
        machine = self._resized.machine._replace(issue_width=edit.issue_width or source.model.issue_width)
        super().__init__(ModelData(machine, source.model.rules), source.model.arch)
        self._spreads = self._resized._spreads
        self._edited: dict[tuple[int, str], Prediction] = {}

    def predict(self, instruction: Instruction, cpp: Assumed = NOTHING) -> Prediction | NoPrediction:
        before = self._source.model.predict(instruction, cpp)
        return self.edited(before, instruction.opcode.name) if isinstance(before, Prediction) else before

    def edited(self, before: Prediction, opcode: str) -> Prediction:
        """From the unedited model's prediction, which is returned if the edit leaves it alone."""
        key = id(before), opcode if opcode in self.edit.reads else ""
        if key not in self._edited:
            given = self.edit.reads.get(opcode, {})
            self._edited[key] = self._changed(before, given) if self.machine.has_classes else before
        return self._edited[key]

    def _changed(self, before: Prediction, given: Mapping[int, Read]) -> Prediction:
        edit, parts, entry = self.edit, self._source.parts(before), before.entry
        changes = [
            (at, change)
            for at, steps in enumerate(parts.writes)
            for change in map(edit.writes.get, steps)
            if change
        ]
        moved = {
            use: edit.advances[read] - read.cycles
            for use, read in enumerate(parts.reads)
            if read in edit.advances
        }
        if not (changes or moved or given or edit.sizes or edit.issue_width):
            return before
        writes = list(entry.writes)
        for at, change in changes:
            writes[at] = WriteLatency(writes[at].cycles + change.latency, writes[at].write_id)
        advances = [
            ReadAdvance(use, write, cycles + moved.get(use, 0))
            for use, write, cycles in entry.advances
            if use not in given
        ]
        advances += [ReadAdvance(use, 0, edit.advances.get(read, read.cycles)) for use, read in given.items()]
        held, added = before, [pair for _, change in changes for pair in change.cycles]
        if added or edit.sizes:
            held = self._resized.holding(
                tuple(_summed([*self._source.listed(before).items(), *added]).items())
            )
        uops = entry.uops + sum([change.uops for _, change in changes])
        entry = entry._replace(
            uops=uops, writes=tuple(writes), advances=tuple(sorted(advances)), uses=held.entry.uses
        )
        return held._replace(
            sched_class=before.sched_class,
            entry=entry,
            uops=uops,
            latency=arithmetic.latency(entry),
            rthroughput=held.rthroughput if entry.uses else uops / self.issue_width,
        )


def _summed(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for name, cycles in pairs:
        total[name] = total.get(name, 0) + cycles
    return {name: cycles for name, cycles in total.items() if cycles}


def _resized(old: Mapping[str, Resource], sizes: Mapping[str, int]) -> tuple[Resource, ...]:
    """A group that grows takes a unit of a wider one around it, or else a new unit. The widest go first."""
    resources = dict(old)
    for name, size in sorted(sizes.items(), key=lambda pair: -pair[1]):
        if resources[name].units == 1 and any(name in each.members for each in resources.values()):
            resources = _as_group(name, resources)  # copies of a port would widen every group that has it
        if not resources[name].members:
            resources[name] = resources[name]._replace(units=size)
            continue
        resources[name] = resources[name]._replace(members=resources[name].members[:size])
        while len(members := resources[name].members) < size:
            around = [each for each in resources.values() if units_of(resources[name]).issubset(each.members)]
            wider = min((each.members for each in around if len(each.members) > size), key=len, default=())
            is_listed = any(each.members == wider and each.buffer_size < 0 for each in around)
            unit = next(each for each in reversed(wider) if each not in members) if is_listed else None
            unit = unit or f"{name}+{len(members)}"
            resources.setdefault(unit, Resource(unit))
            for each in around:
                resources[each.name] = each._replace(members=tuple(dict.fromkeys([*each.members, unit])))
    return tuple(
        each._replace(units=sum(resources[unit].units for unit in each.members))
        if each.members and sizes
        else each
        for each in resources.values()
    )


def _as_group(name: str, resources: Mapping[str, Resource]) -> dict[str, Resource]:
    unit = f"{name}+0"
    renamed = {
        other: each._replace(members=tuple(unit if member == name else member for member in each.members))
        for other, each in resources.items()
    }
    return renamed | {name: resources[name]._replace(members=(unit,)), unit: Resource(unit)}
