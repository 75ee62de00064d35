"""A fit with only some of its changes. Nothing is fitted again, so an edit is the same everywhere."""

from collections import defaultdict
from copy import copy
from dataclasses import replace

from pyexegesis.analysis.fitting.definitions import Operands, Totals
from pyexegesis.analysis.fitting.edit import Edit
from pyexegesis.analysis.fitting.facts import Core
from pyexegesis.analysis.fitting.fit import Fit, Freedom
from pyexegesis.analysis.fitting.groups import Group
from pyexegesis.analysis.fitting.overrides import Override


class LimitedFit(Fit):
    """Where `freedom` forbids a definition's edit, its measured opcodes get the values by overrides."""

    def __init__(self, whole: Fit, edit: Edit, freedom: Freedom) -> None:
        self.whole, self._freedom = whole, freedom
        self.models, self.model, self.isa, self.measured = (
            whole.models,
            whole.model,
            whole.isa,
            whole.measured,
        )
        self.core = Core(list(edit.parameters), list(edit.idioms), whole.model.issue_width)
        self.layout, self.cycles = whole.layout.limited(edit.resources, freedom.of_resource), whole.cycles
        self.definitions = definitions = copy(whole.definitions)
        definitions.writes = {
            line: edit.values(line, definitions) if freedom.of_write(line, old) else old
            for line, old in definitions.old_writes.items()
        }
        definitions.reads = dict(definitions.old_reads) | {
            name: cycles
            for name, cycles in edit.reads.items()
            if freedom.of_read(name, definitions.read_locations.get(name, ""))
        }
        self.groups, self.waiting = [], set()
        self.overrides = self._within_limit(self._overrides(edit))
        self.moved = {opcode: each.totals for each in self.overrides for opcode in each.opcodes}

    def _overrides(self, edit: Edit) -> list[Override]:
        """`groups` gets the whole fit's, split by what the edit does to their opcodes."""
        totals, moved = self.definitions.totals, defaultdict[Operands | Totals, list[Group]](list)
        joined = {opcode: each.operands for each in self.whole.overrides for opcode in each.opcodes}
        for group in self.whole.groups:
            parts = defaultdict[tuple[Operands | Totals, bool], list[str]](list)
            plain, now = (
                edit.totals(group.operands, self.definitions).sorted(),
                totals(group.operands).sorted(),
            )
            for opcode in group.opcodes:
                wanted = edit.overrides.get(opcode, plain)
                is_movable = group.is_movable and self._freedom.of_opcode(opcode, group.operands)
                listed: Operands | Totals = group.operands
                if wanted != now and is_movable:
                    known = self.default_of(opcode) if group.operands.instrw else None, joined.get(opcode)
                    listed = next(
                        (each for each in known if each and totals(each).sorted() == wanted), wanted
                    )
                parts[listed, is_movable and wanted != now].append(opcode)
            for (listed, is_moved), opcodes in parts.items():
                default = self.default_of(opcodes[0]) if is_moved and group.operands.instrw else None
                self.groups.append(replace(group, opcodes=opcodes, is_movable=is_moved, default=default))
                if is_moved:
                    moved[listed].append(self.groups[-1])
        return [
            Override(listed, groups)
            if isinstance(listed, Totals)
            else Override(totals(listed).sorted(), groups, listed)
            for listed, groups in moved.items()
        ]

    def _within_limit(self, overrides: list[Override]) -> list[Override]:
        if (limit := self._freedom.most_overrides) is None:
            return overrides
        new = [each for each in overrides if not each.operands]
        new.sort(key=lambda each: -sum([group.weight for group in each.groups]))
        room = max(limit - len(self.instrws), 0)
        self.waiting = {opcode for each in new[room:] for opcode in each.opcodes}
        return [each for each in overrides if each.operands] + new[:room]
