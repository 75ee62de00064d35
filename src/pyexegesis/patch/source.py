"""The text of one model, and which of its definitions can be edited."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from pyexegesis.analysis.fitting.definitions import Line, Values, summed
from pyexegesis.errors import InputError
from pyexegesis.model.model import Model
from pyexegesis.model.predicates import Predicate
from pyexegesis.patch.tree import Tree
from pyexegesis.tablegen.conditions import Compiler
from pyexegesis.tablegen.instregex import NameIndex
from pyexegesis.tablegen.records import Record, Records
from pyexegesis.tablegen.source.document import Document
from pyexegesis.tablegen.source.evaluation import Defined, Evaluator
from pyexegesis.tablegen.source.parser import Statement, Value, parse


class Place(NamedTuple):
    document: Document
    statement: Statement


class Source:
    def __init__(self, tree: Tree, records: Records, model: Model) -> None:
        self.tree, self.model, self._records = tree, model, records
        self.file = model.machine.location.rpartition(":")[0]
        self.documents: dict[str, Document] = {}  # the model's file, and those that it includes
        self.places = list(self._read(self.file))
        self.order = {place: at for at, place in enumerate(self.places)}
        self.at = cache(self._at)
        self._index = NameIndex(list(model.rules))
        if (machine := self.at(model.machine.location)) is None:
            raise InputError(
                f"{model.name} has no definition of its own in {tree.folder}, so it cannot be edited"
            )
        self.machine = machine

    def _read(self, name: str) -> Iterator[Place]:
        if name in self.tree.names and name not in self.documents:
            self.documents[name] = document = Document(self.tree.read(name))
            for statement in document.statements:
                yield Place(document, statement)
                if statement.kind == "include" and statement.name:
                    yield from self._read(statement.name.text)

    def _at(self, location: str) -> Place | None:
        """None unless one statement is there, and no loop repeats it."""
        file, _, line = location.rpartition(":")
        found = self.documents[file].at_line(int(line)) if file in self.documents else []
        return Place(self.documents[file], found[0]) if len(found) == 1 and is_single(found[0]) else None

    def own_list(self, opcode: str) -> tuple[str, ...]:
        listed = sorted(self._records[opcode].records("SchedRW"), key=lambda each: each.is_a("SchedRead"))
        return tuple(each.name for each in listed)

    def terms_of(self, predicate: str) -> list[Predicate]:
        """Of an MCSchedPredicate that is a list of checks."""
        return list(map(Compiler(()).compile, self._records[predicate].record("Pred").records("Predicates")))

    def has_name(self, name: str) -> bool:
        return name in self._records or name in self._titles

    @cached_property
    def _titles(self) -> set[str]:
        return {name for each in self.places for name in names_defined(each.statement)}

    @cached_property
    def end(self) -> tuple[Document, int]:
        """The start of the last line of the last block that gives its definitions to the model."""
        document, machine = self.machine
        for each in reversed(document.statements):
            field = each.field_named("SchedModel") if each.kind == "let" and not each.outer else None
            if (
                field
                and field.value
                and field.value.text == machine.title
                and document.whole(each.body[-1]) is not each
            ):
                return document, each.end - 1
        return self.machine.document, len(self.machine.document.text)

    def evaluator(self) -> Evaluator:
        """One that knows the templates that the target's models share, and nothing yet of this one."""
        evaluator = Evaluator(self.field_of)
        for statement in self._shared_templates:
            evaluator.declare(statement)
        return evaluator

    @cached_property
    def _shared_templates(self) -> list[Statement]:
        texts = [
            self.tree.read(name) for name in self.tree.names if "Sched" in name and name not in self.documents
        ]
        shared = [text for text in texts if "class" in text and "ProcResource<" not in text]
        return [each for text in shared for each in parse(text) if each.kind.endswith("class")]

    def field_of(self, record: str, field: str) -> Any:
        value = self._records[record].value(field) if record in self._records else None
        return value.name if isinstance(value, Record) else value

    @cached_property
    def writes(self) -> Mapping[str, Values]:
        """Those that we can work out from the text, as it was read."""
        evaluator, found = self.evaluator(), dict[str, Values]()
        for _, statement in self.places:
            if statement.kind in ("def", "defm") and is_single(statement):
                found |= writes_of(evaluator.defined(statement))
            evaluator.declare(statement)
        return found

    def mentions(self, line: Line) -> list[Value]:
        """Of a write that tells its values, in the InstRW, the alias or the variant's case that lists it."""
        if (place := self.at(line.listed_at)) is None:
            return []
        parts = list(place.statement.arguments)
        if place.statement.base.endswith("Variant"):
            number = int(line.listed_at.rpartition(":")[2])
            cases = [each for part in parts for each in part.walk() if each.text == "SchedVar"]
            parts = [each for each in cases if place.document.line_of(each.start) == number]
        return [
            each for part in parts for each in part.walk() if each.kind == "name" and each.text == line.name
        ]

    @cached_property
    def instrws(self) -> Mapping[Place, Mapping[Value, list[str]]]:
        """Those that are plain lists, with the opcodes that each name or pattern stands for."""
        found = {}
        for place in self.places:
            statement = place.statement
            if statement.base == "InstRW" and len(statement.arguments) == 2 and is_single(statement):
                operator, *items = statement.arguments[1].items or [statement.arguments[1]]
                if operator.text == "instrs" and all(each.kind == "name" for each in items):
                    found[place] = {each: [each.text] for each in items}
                elif operator.text == "instregex" and all(map(_string, items)):
                    found[place] = {each: self._index.matching(_string(each)) for each in items}
        return found


def _string(value: Value) -> str:
    """Empty unless it is a string, or strings joined by #."""
    parts = [each for each in value.walk() if each.kind != "other" or each.text != "#"]
    return "".join(each.text for each in parts) if all(each.kind == "string" for each in parts) else ""


def is_single(statement: Statement) -> bool:
    return all(each.kind == "let" for each in statement.around())


def names_defined(statement: Statement) -> list[str]:
    if statement.kind == "defvar":
        return [each.name for each in statement.fields]
    return [statement.title] if statement.title and statement.kind != "include" else []


def writes_of(defined: list[Defined]) -> dict[str, Values]:
    """By the name of the write. One of which any value is unknown is left out."""
    found = {}
    for name, fields in defined:
        resources, latency, uops = (fields.get(each) for each in ("ProcResources", "Latency", "NumMicroOps"))
        if isinstance(resources, list) and isinstance(latency, int) and isinstance(uops, int):
            held = fields["ReleaseAtCycles"]
            held = [1] * len(resources) if held == [] else held
            is_known = (
                isinstance(held, list)
                and len(held) == len(resources)
                and all(isinstance(n, int) for n in held)
            )
            if is_known and not fields.get("Unsupported"):
                found[fields.get("WriteType") or name] = Values(
                    latency, uops, summed(zip(resources, held, strict=True))
                )
    return found


def are_alike(one: Values | None, other: Values) -> bool:
    return one is not None and one[:2] == other[:2] and dict(one.cycles) == dict(other.cycles)
