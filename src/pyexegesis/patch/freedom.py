"""What a fit may change in a source: what can be edited there, and what the user chose."""

from collections.abc import Sequence

from pyexegesis.analysis.causes import Cause
from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.definitions import Line, Operands, Values
from pyexegesis.analysis.fitting.fit import Freedom
from pyexegesis.model.types import Resource
from pyexegesis.patch.resources import is_editable
from pyexegesis.patch.source import Source, are_alike
from pyexegesis.patch.values import advance_of


class Editable(Freedom):
    def __init__(self, source: Source, is_new: bool, most_overrides: int) -> None:
        self._source, self.is_new, self.most_overrides = source, is_new, most_overrides

    def of_write(self, line: Line, values: Values) -> bool:
        if line.listed_at:
            return bool(self._source.mentions(line))
        return bool(self._source.at(line.location)) and are_alike(self._source.writes.get(line.name), values)

    def of_read(self, name: str, location: str) -> bool:
        return advance_of(self._source.at(location)) is not None

    def of_resource(self, resource: Resource) -> bool:
        return is_editable(self._source, resource)

    def of_opcode(self, opcode: str, operands: Operands) -> bool:
        return not operands.instrw or self._source.at(operands.instrw) in self._source.instrws

    def own_list(self, opcode: str) -> tuple[str, ...]:
        return self._source.own_list(opcode)


class Chosen(Editable):
    """Only some causes' definitions, and overrides for their opcodes and for those that would break."""

    def __init__(self, source: Source, is_new: bool, most_overrides: int, causes: Sequence[Cause]) -> None:
        super().__init__(source, is_new, most_overrides)
        self._places = {cause.definition.location for cause in causes} - {""}
        self._keys = {check.key[1:] for cause in causes for check in cause.findings}
        self._opcodes = {
            opcode
            for cause in causes
            if cause.definition.kind not in ("resource", "machine")
            for opcode in cause.opcodes
        }

    def _has(self, line: Line) -> bool:
        return not self._places.isdisjoint((line.location, line.listed_at))

    def of_write(self, line: Line, values: Values) -> bool:
        return self._has(line) and super().of_write(line, values)

    def of_read(self, name: str, location: str) -> bool:
        return location in self._places and super().of_read(name, location)

    def of_resource(self, resource: Resource) -> bool:
        # A scheduler takes in the units that another edit adds.
        is_chosen = resource.location in self._places or (bool(resource.members) and resource.buffer_size > 0)
        return is_chosen and super().of_resource(resource)

    def of_fact(self, check: Check) -> bool:
        return check.key[1:] in self._keys

    def of_opcode(self, opcode: str, operands: Operands) -> bool:
        is_chosen = opcode in self._opcodes or any(map(self._has, operands.lines))
        return is_chosen and super().of_opcode(opcode, operands)
