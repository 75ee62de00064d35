"""Some of a fit's changes."""

from collections.abc import Mapping
from typing import NamedTuple

from pyexegesis.analysis.fitting.definitions import Definitions, Line, Operands, Totals, Values
from pyexegesis.analysis.fitting.facts import Idiom, Parameter


class Edit(NamedTuple):
    parameters: tuple[Parameter, ...] = ()
    idioms: tuple[Idiom, ...] = ()
    resources: frozenset[str] = frozenset()  # those that get their fitted units, or are new
    reads: Mapping[str, int] = {}
    shifts: Mapping[Line, int] = {}  # the cycles by which a folded load follows its read
    writes: Mapping[Line, Values] = {}  # before any shift
    overrides: Mapping[str, Totals] = {}  # by opcode

    @property
    def is_empty(self) -> bool:
        return not any(self)

    def plus(self, *others: "Edit") -> "Edit":
        edits = self, *others
        return Edit(
            tuple([each for edit in edits for each in edit.parameters]),
            tuple([each for edit in edits for each in edit.idioms]),
            frozenset([name for edit in edits for name in edit.resources]),
            {name: cycles for edit in edits for name, cycles in edit.reads.items()},
            {line: cycles for edit in edits for line, cycles in edit.shifts.items()},
            {line: values for edit in edits for line, values in edit.writes.items()},
            {opcode: totals for edit in edits for opcode, totals in edit.overrides.items()},
        )

    def values(self, line: Line, definitions: Definitions) -> Values:
        values = self.writes.get(line) or definitions.old_writes[line]
        shift = self.shifts.get(line)
        return values._replace(latency=max(values.latency + shift, 0)) if shift else values

    def changes(self, operands: Operands) -> bool:
        return any(line in self.writes or line in self.shifts for line in operands.lines) or any(
            name in self.reads for name in operands.reads
        )

    def totals(self, operands: Operands, definitions: Definitions) -> Totals:
        """Of an opcode that it gives no override."""
        writes = {line: self.values(line, definitions) for line in operands.lines}
        advances = tuple([self.reads.get(name, definitions.old_reads[name]) for name in operands.reads])
        return definitions.totals(operands, writes)._replace(advances=advances)


NO_EDIT = Edit()
