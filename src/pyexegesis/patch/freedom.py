"""What a fit may change in a source: what can be edited there."""

from collections.abc import Mapping

from pyexegesis.analysis.fitting.definitions import Line, Operands, Values
from pyexegesis.analysis.fitting.fit import Freedom
from pyexegesis.analysis.fitting.wanted import Case
from pyexegesis.model.types import Resource
from pyexegesis.patch.resources import is_editable
from pyexegesis.patch.source import Source, are_alike
from pyexegesis.patch.values import advance_of


class Editable(Freedom):
    def __init__(self, source: Source, is_new: bool, most_overrides: int, cases: Mapping[str, Case]) -> None:
        self._source, self.is_new, self.most_overrides = source, is_new, most_overrides
        self._cases = cases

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

    def case_of(self, opcode: str) -> Case | None:
        return self._cases.get(opcode)

    def own_list(self, opcode: str) -> tuple[str, ...]:
        return self._source.own_list(opcode)
