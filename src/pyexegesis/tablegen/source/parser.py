"""The statements of a TableGen file, each with its place in the text.

llvm-tblgen has accepted the file, so nothing is checked. What scheduling models do not use is skipped.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

_TOKEN = re.compile(
    r"(?P<comment>//[^\n]*|/\*.*?\*/|^[ \t]*#(?:if|ifn?def|else|endif|define)\b[^\n]*)"
    r'|"(?:\\.|[^"\\])*"|\[\{.*?\}\]|[-+]?\d+(?!\w)|[!$]?\w+|\.\.\.|\S',
    re.DOTALL | re.MULTILINE,
)
_CLOSING = {"[": "]", "(": ")", "<": ">", "{": "}"}


class Token(NamedTuple):
    text: str
    start: int
    end: int


class Value(NamedTuple):
    kind: Literal["integer", "string", "name", "list", "dag", "operator", "field", "class", "other"]
    text: str  # the literal, or the name of the variable, operator, field or class
    start: int
    end: int
    items: tuple["Value", ...] = ()

    def walk(self) -> Iterator["Value"]:
        yield self
        for item in self.items:
            yield from item.walk()


class Binding(NamedTuple):
    """A field with its value, or a template's parameter with its default."""

    name: str
    value: Value | None
    start: int
    end: int


@dataclass(eq=False)
class Statement:
    kind: str  # its keyword
    start: int
    end: int = 0
    name: Value | None = None
    parameters: list[Binding] = field(default_factory=list)
    parents: list[Value] = field(default_factory=list)
    fields: list[Binding] = field(default_factory=list)  # of a record; or what a let or a defvar binds
    body: list["Statement"] = field(default_factory=list)
    outer: "Statement | None" = None

    @property
    def title(self) -> str:
        """Its name, if that is written out."""
        return self.name.text if self.name and self.name.kind == "name" else ""

    @property
    def base(self) -> str:
        return self.parents[0].text if self.parents else ""

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self.parents[0].items if self.parents else ()

    def around(self) -> Iterator["Statement"]:
        """The statements that enclose it, from the inside out."""
        if self.outer:
            yield self.outer
            yield from self.outer.around()

    def field_named(self, name: str) -> Binding | None:
        return next((each for each in reversed(self.fields) if each.name == name), None)


def tokens_of(text: str) -> list[Token]:
    return [Token(each[0], *each.span()) for each in _TOKEN.finditer(text) if not each["comment"]]


def comments_of(text: str) -> list[Token]:
    return [Token(each[0], *each.span()) for each in _TOKEN.finditer(text) if each[0].startswith("//")]


def parse(text: str) -> list[Statement]:
    """In order, with those inside a `let` or a `foreach`, but not those of a multiclass."""

    def flat(statements: list[Statement]) -> Iterator[Statement]:
        for each in statements:
            yield each
            yield from flat(each.body) if each.kind != "multiclass" else ()

    return list(flat(_Parser(text).statements(None)))


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = [*tokens_of(text), Token("", len(text), len(text))]
        self._at = 0

    @property
    def _next(self) -> Token:
        return self._tokens[min(self._at, len(self._tokens) - 1)]

    @property
    def _end(self) -> int:
        return self._tokens[min(self._at, len(self._tokens)) - 1].end

    def _take(self) -> Token:
        token = self._next
        self._at += 1
        return token

    def _accept(self, text: str) -> bool:
        found = self._next.text == text
        self._at += found
        return found

    def _skip_to(self, *texts: str) -> None:
        while self._next.text not in (*texts, ""):
            if closing := _CLOSING.get(self._take().text):
                self._skip_to(closing)
                self._take()

    def statements(self, outer: Statement | None) -> list[Statement]:
        found = []
        while self._next.text and not self._accept("}"):
            found.append(self._statement(outer))
        return found

    def _block(self, outer: Statement) -> list[Statement]:
        return self.statements(outer) if self._accept("{") else [self._statement(outer)]

    def _statement(self, outer: Statement | None) -> Statement:
        keyword = self._take()
        each = Statement(keyword.text, keyword.start, outer=outer)
        if each.kind in ("def", "defm", "class", "multiclass"):
            self._record(each)
        elif each.kind == "let":
            each.fields = self._bindings("in")
            each.body = self._block(each)
        elif each.kind == "defvar":
            each.fields = self._bindings(";")
        elif each.kind in ("foreach", "if"):
            self._skip_to("in", "then")
            self._take()
            each.body = self._block(each)
            each.body += self._block(each) if self._accept("else") else []
        elif each.kind == "defset":
            self._skip_to("{")
            each.body = self._block(each)
        elif each.kind == "include":
            each.name = self._value()
        elif each.kind != ";":
            self._skip_to(";")
            self._take()
        each.end = self._end
        return each

    def _record(self, each: Statement) -> None:
        if each.kind.endswith("class"):
            each.name = Value("name", *self._take())
            each.parameters = self._bindings(">") if self._accept("<") else []
        elif self._next.text not in ":{;":
            each.name = self._value()
        while self._accept("," if each.parents else ":"):
            each.parents.append(self._value())
        if self._accept(";"):
            return
        if each.kind == "multiclass":
            each.body = self._block(each)
            return
        self._take()
        while self._next.text and not self._accept("}"):
            each.fields += [binding._replace(end=self._end) for binding in self._bindings(";")]

    def _bindings(self, closing: str) -> list[Binding]:
        """Each is some words, of which the last is the name, and perhaps a value."""
        found = []
        while self._next.text and not self._accept(closing):
            start = self._next.start
            self._skip_to("=", ",", closing)
            name = self._tokens[self._at - 1].text
            value = self._value() if self._accept("=") else None
            found.append(Binding(name, value, start, self._end))
            self._skip_to(",", closing)
            self._accept(",")
        return found

    def _values(self, closing: str) -> tuple[Value, ...]:
        found = []
        while self._next.text and not self._accept(closing):
            if not self._accept(","):
                found.append(self._value())
        return tuple(found)

    def _value(self) -> Value:
        value = self._simple_value()
        while True:
            if self._accept("."):
                value = Value("field", self._take().text, value.start, self._end, (value,))
            elif self._accept("#"):
                rest = () if self._next.text in ":{;" else (self._value(),)
                value = Value("other", "#", value.start, self._end, (value, *rest))
            else:
                return value

    def _simple_value(self) -> Value:
        text, start, end = self._take()
        if text in ("[", "(", "{"):
            items = self._values(_CLOSING[text])
            if text == "[" and self._accept("<"):
                self._values(">")
            kind: Literal["list", "dag", "other"] = (
                "list" if text == "[" else "dag" if text == "(" else "other"
            )
            return Value(kind, text, start, self._end, items)
        if text.startswith("!"):
            self._skip_to("(")
            self._take()
            items = self._values(")")
            return Value("operator", text, start, self._end, items)
        if text.startswith('"'):
            return Value("string", text[1:-1], start, end)
        if re.fullmatch(r"[-+]?\d+", text):
            return Value("integer", text, start, end)
        if self._accept("<"):
            items = self._values(">")
            return Value("class", text, start, self._end, items)
        return Value("name" if re.fullmatch(r"\w+", text) else "other", text, start, end)
