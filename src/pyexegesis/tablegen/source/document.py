"""One TableGen file, and edits to it. Places are those of the text as it was read."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from pyexegesis.tablegen.source.parser import Statement, Token, Value, comments_of, parse

WIDTH = 100  # of a line that we write
NARROW = 80  # of a paragraph of comments, as in LLVM's coding standards
_MANY_LINES = 50
_RULE = re.compile(r"//\W*$|//===|//---")


class Document:
    def __init__(self, text: str) -> None:
        self.text = text
        self.statements = parse(text)
        self._line_starts = [0, *(each.end() for each in re.finditer("\n", text))]
        self._comments = {self.line_of(each.start): each for each in comments_of(text)}
        self._edits: dict[tuple[int, int], str] = {}

    @cached_property
    def has_long_lines(self) -> bool:
        """Whether its style is to keep a statement and its comment on one line, however long."""
        return sum(self.column_of(each.end) > WIDTH for each in self._comments.values()) > _MANY_LINES

    def line_of(self, place: int) -> int:
        return bisect_right(self._line_starts, place)

    def column_of(self, place: int) -> int:
        return len(self.text[self.line_start(place) : place].expandtabs())

    def line_start(self, place: int) -> int:
        return self._line_starts[self.line_of(place) - 1]

    def line_end(self, place: int) -> int:
        return len(self.text) if (end := self.text.find("\n", place)) < 0 else end

    def indent_at(self, place: int) -> str:
        line = self.text[self.line_start(place) : place]
        return line[: len(line) - len(line.lstrip())]

    def at_line(self, line: int) -> list[Statement]:
        """The definitions that reach that line."""
        start = self._line_starts[min(line, len(self._line_starts)) - 1]
        end = self.line_end(start)
        return [s for s in self.statements if s.start < end and s.end > start and s.kind in ("def", "defm")]

    def source(self, part: Value | Statement) -> str:
        return self.text[part.start : part.end]

    def replace(self, start: int, end: int, text: str) -> None:
        """It outdoes earlier edits within that span. Insertions at one place keep their order."""
        if start == end:
            text = self._edits.get((start, end), "") + text
        for span in [(a, b) for a, b in self._edits if start <= a < b <= end or start < a == b < end]:
            del self._edits[span]
        self._edits[start, end] = text

    def insert_above(self, place: int, lines: Iterable[str]) -> None:
        start, indent = self.line_start(place), self.indent_at(place)
        self.replace(start, start, "".join(f"{indent}{line}\n" if line else "\n" for line in lines))

    def insert_below(self, statement: Statement, lines: Iterable[str]) -> None:
        statement = self.outside(statement)
        indent, place = self.indent_at(statement.start), min(self.line_end(statement.end) + 1, len(self.text))
        self.replace(place, place, "".join(f"{indent}{line}\n" if line else "\n" for line in lines))

    def outside(self, statement: Statement) -> Statement:
        """With the `let`s round it that a new neighbour should not be in: all but a block of its model."""
        lets = [
            each for each in statement.around() if [field.name for field in each.fields] != ["SchedModel"]
        ]
        return self.whole(lets[-1] if lets else statement)

    def whole(self, statement: Statement) -> Statement:
        """With any `let ... in` that has no braces."""
        outer = statement.outer
        return (
            self.whole(outer) if outer and outer.kind == "let" and outer.end == statement.end else statement
        )

    def remove(self, statement: Statement) -> None:
        """With its lines and its comments. A comment above stays if more statements follow under it."""
        whole = self.whole(statement)
        start, end = self.line_start(whole.start), self.line_end(whole.end)
        after = self.text[whole.end : end].strip()
        if self.text[start : whole.start].strip() or (after and not after.startswith("//")):
            self.replace(whole.start, whole.end, "")
            return
        is_last = not self.text[end + 1 : self.line_end(end + 1)].strip()
        above = self.comments_above(whole.start) if is_last else []
        start = self.line_start(above[0].start) if above else start
        is_first = self.text[:start].endswith("\n\n")
        self.replace(start, min(end + 1 + (is_first and is_last), len(self.text)), "")

    def comments_above(self, place: int) -> list[Token]:
        """Up to a blank line, a statement or a rule. A title between rules belongs to its section."""
        line, found = self.line_of(place) - 1, list[Token]()
        while (comment := self._comments.get(line)) and self._is_alone(comment):
            if _RULE.match(comment.text):
                break
            found.insert(0, comment)
            line -= 1
        return found

    def comments_beside(self, place: int) -> list[Token]:
        """The one that ends this line, and those that continue it below."""
        line = self.line_of(place)
        found = [self._comments[line]] if line in self._comments else []
        while found and (more := self._comments.get(line + len(found))) and self._is_alone(more):
            if self.column_of(more.start) != self.column_of(found[0].start):
                break
            found.append(more)
        return found

    def drop_comments(self, comments: Sequence[Token]) -> None:
        for each in comments:
            start = self.line_start(each.start)
            if self._is_alone(each):
                self.replace(start, each.end + 1, "")
            else:
                self.replace(start + len(self.text[start : each.start].rstrip()), each.end, "")

    def _is_alone(self, comment: Token) -> bool:
        return not self.text[self.line_start(comment.start) : comment.start].strip()

    def edited(self, start: int = 0, end: int | None = None) -> str:
        """The text with the edits. Of a part, without what was inserted at its very ends."""
        is_whole, end = end is None, len(self.text) if end is None else end
        parts, at = [], start
        for (first, last), text in sorted(self._edits.items()):
            if at <= first and last <= end and (is_whole or first < last or start < first < end):
                parts += [self.text[at:first], text]
                at = last
        return "".join([*parts, self.text[at:end]])

    def current(self, statement: Statement) -> list[Statement]:
        """What stands in its place now."""
        text = self.edited(statement.start, statement.end)
        return [statement] if text == self.source(statement) else parse(text)


def with_names(text: str, rename: Callable[[str], str]) -> str:
    """Every word of the text renamed, in strings and comments too."""
    return re.sub(r"\w+", lambda word: rename(word[0]), text)


def filled(items: Sequence[str], column: int, width: int = WIDTH) -> str:
    """With commas, in lines that start at that column."""
    lines: list[str] = []
    for item in items:
        if lines and column + len(lines[-1]) + len(item) + len(", )>;") <= width:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return f",\n{' ' * column}".join(lines)
