"""The records that statements define, so that an edit can be tried without running llvm-tblgen.

It knows what scheduling models use of the language. A record is its name, and anything else is None.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pyexegesis.tablegen.source.parser import Statement, Value

Variables = Mapping[str, Any]

_OPERATORS: dict[str, Callable[..., Any]] = {
    "!add": lambda *terms: sum(terms),
    "!sub": lambda first, second: first - second,
    "!mul": lambda *factors: math.prod(factors),
    "!div": lambda first, second: int(first / second),
    "!and": lambda *terms: int(all(terms)),
    "!or": lambda *terms: int(any(terms)),
    "!not": lambda term: int(not term),
    "!eq": lambda first, second: int(first == second),
    "!ne": lambda first, second: int(first != second),
    "!gt": lambda first, second: int(first > second),
    "!lt": lambda first, second: int(first < second),
    "!ge": lambda first, second: int(first >= second),
    "!le": lambda first, second: int(first <= second),
    "!if": lambda condition, then, otherwise: then if condition else otherwise,
    "!empty": lambda items: int(not items),
    "!size": len,
    "!listconcat": lambda *lists: list(chain(*lists)),
    "!listsplat": lambda item, count: [item] * count,
    "!cast": lambda value: value,
}
_WRITE = {"Latency": 1, "NumMicroOps": 1, "ReleaseAtCycles": []}
# The classes of TargetSchedule.td: the fields that their arguments set, and the defaults of others.
_BUILT_IN: dict[str, tuple[tuple[str, ...], Variables]] = {
    "WriteRes": (("WriteType", "ProcResources"), _WRITE),
    "SchedWriteRes": (("ProcResources",), _WRITE),
    "ReadAdvance": (("ReadType", "Cycles", "ValidWrites"), {}),
    "SchedReadAdvance": (("Cycles", "ValidWrites"), {}),
}
_MOST_NESTING = 32  # of templates; more is a loop


class Defined(NamedTuple):
    name: str
    fields: dict[str, Any]


class Evaluator:
    """Give it a file's statements in order. `field_of` answers for the records of other files."""

    def __init__(self, field_of: Callable[[str, str], Any]) -> None:
        self._field_of = field_of
        self.templates: dict[str, Statement] = {}
        self.variables: dict[str, Any] = {}
        self.records: dict[str, Variables] = {}

    def declare(self, statement: Statement) -> None:
        if statement.kind in ("class", "multiclass"):
            self.templates[statement.title] = statement
        elif statement.kind == "defvar":
            self.variables |= self._bound(statement, {})
        elif statement.kind == "def" and statement.title:
            self.records |= dict(self.defined(statement))

    def defined(self, statement: Statement, around: Statement | None = None) -> list[Defined]:
        """`around` is the statement in whose place it stands."""
        lets = [each for each in (around or statement).around() if each.kind == "let"]
        fields = {name: value for each in reversed(lets) for name, value in self._bound(each, {}).items()}
        return list(self._defined(statement, {}, fields, 0))

    def value(self, value: Value | None, local: Variables) -> Any:
        if value is None:
            return None
        items = [self.value(item, local) for item in value.items]
        match value.kind:
            case "integer":
                return int(value.text)
            case "name":
                return local.get(value.text, self.variables.get(value.text, value.text))
            case "list":
                return items
            case "field" if isinstance(record := items[0], str):
                own = self.records.get(record, {})
                return own[value.text] if value.text in own else self._field_of(record, value.text)
            case "operator" if value.text in _OPERATORS and None not in items:
                try:
                    return _OPERATORS[value.text](*items)
                except (TypeError, ZeroDivisionError):
                    return None
        return None

    def _bound(self, statement: Statement, local: Variables) -> dict[str, Any]:
        return {each.name: self.value(each.value, local) for each in statement.fields}

    def _arguments(self, template: Statement, given: Sequence[Value], local: Variables) -> dict[str, Any]:
        bound: dict[str, Any] = {}
        for at, each in enumerate(template.parameters):
            bound[each.name] = self.value(*((given[at], local) if at < len(given) else (each.value, bound)))
        return bound

    def _defined(
        self, statement: Statement, local: Variables, lets: Variables, depth: int
    ) -> Iterator[Defined]:
        if statement.kind == "def":
            yield Defined(statement.title, self._fields(statement, local, lets, depth))
        elif statement.kind == "let":
            yield from self._all_defined(statement, local, {**lets, **self._bound(statement, local)}, depth)
        elif statement.kind == "defm" and depth < _MOST_NESTING:
            for parent in statement.parents:
                if template := self.templates.get(parent.text):
                    bound = self._arguments(template, parent.items, local)
                    yield from self._all_defined(template, bound, lets, depth + 1)

    def _all_defined(
        self, block: Statement, local: Variables, lets: Variables, depth: int
    ) -> Iterator[Defined]:
        for each in block.body:
            if each.kind == "defvar":
                local = {**local, **self._bound(each, local)}
            yield from self._defined(each, local, lets, depth)

    def _fields(self, statement: Statement, local: Variables, lets: Variables, depth: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for parent in statement.parents:
            if parent.text in _BUILT_IN:
                names, defaults = _BUILT_IN[parent.text]
                fields |= defaults
                fields |= {
                    name: self.value(each, local) for name, each in zip(names, parent.items, strict=False)
                }
            elif (template := self.templates.get(parent.text)) and depth < _MOST_NESTING:
                fields |= self._fields(
                    template, self._arguments(template, parent.items, local), {}, depth + 1
                )
        fields |= lets
        for each in statement.fields:
            fields[each.name] = self.value(each.value, {**fields, **local})
        return fields
