"""The edits that give a model's writes and reads their fitted values."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pyexegesis.analysis.fitting.definitions import Line, Values
from pyexegesis.analysis.fitting.fit import Fit
from pyexegesis.patch import comments, syntax
from pyexegesis.patch.evidence import Evidence
from pyexegesis.patch.source import Place, Source, are_alike, is_single, writes_of
from pyexegesis.patch.templates import Call, fields_of, single_call
from pyexegesis.tablegen.source.parser import Value, parse

_RESOURCES_AT = {"WriteRes": 1, "SchedWriteRes": 0}
_CYCLES_AT = {"ReadAdvance": 1, "SchedReadAdvance": 0}


def advance_of(place: Place | None) -> Value | None:
    """The argument that holds a read's cycles."""
    return (
        place.statement.arguments[_CYCLES_AT[place.statement.base]]
        if place and place.statement.base in _CYCLES_AT
        else None
    )


class ValueEditor:
    """It goes through the file in order, since a value may be written in terms of an earlier one."""

    def __init__(self, source: Source, fit: Fit, evidence: Evidence) -> None:
        self._source, self._definitions, self._evidence = source, fit.definitions, evidence
        self._evaluator = source.evaluator()
        self._lines = {line.name: line for line in fit.definitions.writes}
        locations = fit.definitions.read_locations
        self._reads = {place: name for name in locations if advance_of(place := source.at(locations[name]))}

    def edit(self) -> None:
        self._edit_shared_advances()
        for place in self._source.places:
            document, statement = place
            if statement.kind in ("def", "defm") and is_single(statement):
                self._edit_read(place) if place in self._reads else self._edit_writes(place)
            for each in document.current(statement) if statement.kind == "def" else [statement]:
                each.outer = statement.outer
                self._evaluator.declare(each)

    def _edit_shared_advances(self) -> None:
        """A field of the model's own, such as VecLoadLatency, takes the value that all its reads want."""
        document, machine = self._source.machine
        wanted = defaultdict(list)
        for place, name in self._reads.items():
            if (
                (value := advance_of(place))
                and value.kind == "field"
                and value.items[0].text == machine.title
            ):
                wanted[value.text].append(name)
        for title, names in wanted.items():
            values = [self._definitions.reads[name] for name in names]
            field, cycles = machine.field_named(title), max(values, key=values.count)
            is_own = field and not document.text.startswith("let", field.start)
            if field and field.value and is_own and cycles != self._definitions.old_reads[names[0]]:
                document.replace(field.value.start, field.value.end, str(cycles))
                text = self._evidence.of_read(names[values.index(cycles)])
                comments.restate_size(document, field.start, field.end, text)

    def _edit_read(self, place: Place) -> None:
        (document, statement), name = place, self._reads[place]
        value, cycles = advance_of(place), self._definitions.reads[name]
        if value and self._evaluator.value(value, {}) not in (cycles, None):
            document.replace(value.start, value.end, self._spell("Cycles", document.source(value), cycles))
            if cycles != self._definitions.old_reads[name]:
                comments.restate_size(document, statement.start, statement.end, self._evidence.of_read(name))

    def _wanted(self, line: Line) -> Values:
        return (self._definitions.old_writes if line.listed_at else self._definitions.writes)[line]

    def _edit_writes(self, place: Place) -> None:
        document, statement = place
        found = writes_of(self._evaluator.defined(statement))
        lines = [self._lines[name] for name in found if name in self._lines]
        old = self._definitions.old_writes
        lines = [line for line in lines if are_alike(self._source.writes.get(line.name), old[line])]
        wanted = {line.name: self._wanted(line) for line in lines}
        changed = [line for line in lines if not are_alike(old[line], wanted[line.name])]
        untrue = comments.untrue_after([(old[line], wanted[line.name]) for line in changed])
        if not all(are_alike(found[name], values) for name, values in wanted.items()):
            self._edit_fields(place, *wanted.values()) if statement.kind == "def" else self._edit_call(
                place, wanted, found
            )
        elif statement.kind == "defm":
            return  # it follows a field of the model, which has the comment
        if changed:
            text = self._evidence.of_writes(changed)
            comments.restate(document, document.whole(statement).start, statement.end, text, untrue)

    def _edit_fields(self, place: Place, values: Values) -> None:
        document, statement = place
        old, added = self._evaluator.defined(statement)[0].fields, []
        for name, new in fields_of(values, old).items():
            if new == old[name]:
                continue
            field = statement.field_named(name)
            value = field and field.value
            if not field and name == "ProcResources" and statement.base in _RESOURCES_AT:
                value = statement.arguments[_RESOURCES_AT[statement.base]]
            if value:
                document.replace(value.start, value.end, self._spell(name, document.source(value), new))
                if document.line_of(value.end) != document.line_of(statement.end):
                    comments.drop_beside(document, value.end, comments.ALL)
            else:
                added.append(f"let {name} = {self._spell(name, '', new)};")
        last = statement.end - 1
        if added and document.text[last] == ";":
            document.replace(last, statement.end, f" {{ {' '.join(added)} }}")
        elif added and document.text[document.line_start(last) : last].strip():
            document.replace(last, last, " ".join(added) + " ")
        else:
            document.insert_above(last, [f"  {each}" for each in added])

    def _edit_call(self, place: Place, wanted: Mapping[str, Values], found: Mapping[str, Values]) -> None:
        document, statement = place
        given = statement.arguments
        template = self._evaluator.templates[statement.base]
        call = Call(self._evaluator, template, [document.source(each) for each in given], statement)
        if call.give(wanted, self._spell):
            texts = call.needed()
            for value, text in zip(given, texts, strict=False):
                if text != document.source(value):
                    document.replace(value.start, value.end, text)
            document.replace(
                given[-1].end, given[-1].end, "".join(f", {each}" for each in texts[len(given) :])
            )
            return
        # The two forms differ by more than the multiclass can say, so each gets a statement.
        lines = []
        for name, values in {**found, **wanted}.items():
            single = single_call(self._evaluator, name, values, statement, self._spell)
            lines += [single] if single else syntax.write_definition(name, values, is_shared=True)
        if document.whole(statement) is not statement:
            lines = ["{", *lines, "}"]
        document.replace(
            statement.start, statement.end, f"\n{document.indent_at(statement.start)}".join(lines)
        )

    def _spell(self, field: str, old: str, value: Any) -> str:
        """In the old text's terms: a resource by its other name, and a latency as so much over a load's."""
        parsed = parse(f"defvar old = {old or '?'};")[0].fields[0].value
        items = parsed.items if parsed else ()
        if isinstance(value, list):
            names = {self._evaluator.value(each, {}): each.text for each in items if each.kind == "name"}
            return syntax.listed(names.get(each, each) for each in value)
        base = re.search(rf"\b{self._source.machine.statement.title}\.\w*LoadLatency", old)
        load = base and self._evaluator.value(parse(f"defvar load = {base[0]};")[0].fields[0].value, {})
        if not base or not isinstance(load, int) or value < load:
            return str(value)
        return f"!add({base[0]}, {value - load})" if value > load else base[0]
