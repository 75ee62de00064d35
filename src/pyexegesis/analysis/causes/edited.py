"""A model as it would be after an edit of its source, without running TableGen."""

from collections.abc import Mapping
from functools import cache

from pyexegesis.analysis.fitting.definitions import Cycles, Totals, summed
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.facts import Core
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.isa import Instruction
from pyexegesis.model import arithmetic
from pyexegesis.model.model import Model, NoPrediction, Prediction
from pyexegesis.model.predicates import NOTHING, Assumed
from pyexegesis.model.types import ModelData, ReadAdvance, Resource, ResourceUse, SchedClass, WriteLatency


class Editor:
    """It makes the models for edits of one fit. Those with the same resources share their work."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.resized = cache(self._resized)

    def edited(self, edit: Edit) -> "EditedModel":
        return EditedModel(self.fit, self.resized(edit.resources), edit)

    def _resized(self, names: frozenset[str]) -> "Resized":
        return Resized(self.fit.model, self.fit.layout.with_only(names))


class Resized(Model):
    """The same classes on other resources."""

    def __init__(self, base: Model, resources: Mapping[str, Resource]) -> None:
        machine = base.machine._replace(resources=tuple(resources.values()))
        super().__init__(ModelData(machine, base.rules), base.arch)
        self.changed = frozenset([name for name, old in base.resources.items() if resources[name] != old])
        self.holding = cache(self._holding)
        self._implied = cache(self._implied_by)

    def _holding(self, listed: Cycles) -> Prediction:
        """That of a class which lists these cycles."""
        held = dict(summed((each, cycles) for name, cycles in listed for each in self._implied(name)))
        uses = tuple(ResourceUse(name, held[name]) for name in self.resources if name in held)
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
    def __init__(self, fit: Fit, resized: Resized, edit: Edit) -> None:
        self._fit, self.resized, self.edit = fit, resized, edit
        width = Core(list(edit.parameters), [], fit.model.issue_width).issue_width
        super().__init__(
            ModelData(resized.machine._replace(issue_width=width), fit.model.rules), fit.model.arch
        )
        self._spreads, self._usages = resized._spreads, resized._usages
        self._edited: dict[tuple[int, Totals | None], Prediction] = {}

    def predict(self, instruction: Instruction, cpp: Assumed = NOTHING) -> Prediction | NoPrediction:
        before = self._fit.model.predict(instruction, cpp)
        return self.edited(before, instruction.opcode.name) if isinstance(before, Prediction) else before

    def edited(self, before: Prediction, opcode: str) -> Prediction:
        """From the unedited model's prediction, which is returned if the edit leaves it alone."""
        key = id(before), self.edit.overrides.get(opcode)
        if key not in self._edited:
            self._edited[key] = self._changed(before, key[1])
        return self._edited[key]

    def _changed(self, before: Prediction, override: Totals | None) -> Prediction:
        definitions, entry = self._fit.definitions, before.entry
        operands, is_resized = (
            definitions.operands(entry),
            not self.resized.changed.isdisjoint(before.resources),
        )
        is_wider = self.issue_width != self._fit.model.issue_width
        if not (override or is_resized or is_wider or self.edit.changes(operands)):
            return before
        old, new = definitions.old_totals(operands), override or self.edit.totals(operands, definitions)
        # Reads that are advanced only for some writes stay so. An opcode that has any gets no override.
        ids = {at: each.write_id for at, each in enumerate(entry.writes)}
        particular = [each for each in entry.advances if each.write_id]
        advances = [each._replace(cycles=new.advances[each.use_index]) for each in particular]
        uses = {each.use_index for each in particular}
        advances += [ReadAdvance(at, 0, n) for at, n in enumerate(new.advances) if n and at not in uses]
        held = (
            self.resized.holding(new.cycles) if is_resized or dict(new.cycles) != dict(old.cycles) else before
        )
        entry = entry._replace(
            uops=entry.uops + new.uops - old.uops,
            writes=tuple([WriteLatency(cycles, ids.get(at, 0)) for at, cycles in enumerate(new.latencies)]),
            advances=tuple(sorted(advances)),
            uses=held.entry.uses,
        )
        return held._replace(
            sched_class=before.sched_class,
            entry=entry,
            uops=entry.uops,
            latency=arithmetic.latency(entry),
            rthroughput=held.rthroughput if entry.uses else entry.uops / self.issue_width,
        )
