"""Tables and lines for a window of some width. Text is wrapped or moved, and never cut."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from pyexegesis.core.window import window_width

_GAP, _INDENT = "  ", "    "
# A column is hard to read if it is narrower, or if its cells take more lines. Its row then goes on below.
_NARROWEST_TEXT, _MOST_LINES = 20, 2
_LONGEST_WORD = 32  # that is kept whole, which any opcode is
_LONGEST_INSTRUCTION = 40  # nearly; a column of no longer cells is moved, and not wrapped
_CONTEXT = ("cpu", "model_id", "mode", "source")  # titles of columns that often have one value
# What a reader may want to copy from a sentence: code between backticks, or options with their values.
_PHRASE = re.compile(r"`[^`]*`|(?<!\S)(?:--[\w-]+ (?:'[^']*'|[^\s,;]+)(?: (?=--))?)+")
_QUOTED = r"""'[^']*'|"[^"]*\""""
# A line may end in a command, whose quotes may hold more lines.
_LINE = re.compile(rf"(.*?:|) *((?:echo \w+ \| )?pyexegesis [a-z]+ (?=.*--)(?:{_QUOTED}|.)++)|.+")
_OPTION = re.compile(rf"(?! )(?:{_QUOTED}|[^ ]| (?!--|\|))++")  # with what follows it, up to the next
_CONTINUED = " \\"


def wrapped(text: str) -> str:
    """Each line that is wider than the window goes on, indented. A command stays one that a shell runs."""
    width = window_width()
    return _LINE.sub(lambda line: _wrapped(line, width), text) if width else text


def _wrapped(line: re.Match[str], width: int) -> str:
    if len(line[0]) <= width or line[0].endswith(_CONTINUED):
        return line[0]
    if line[2]:
        return "\n".join([*_sentence(line[1], width), *_command(line[2], width)])
    return "\n".join(_sentence(line[0], width))


def _sentence(line: str, width: int) -> list[str]:
    """A long word, such as a file's name, is left for the terminal to wrap."""
    indent = " " * min(max(len(line) - len(line.lstrip()) + len(_GAP), len(_INDENT)), width // 2)
    room = width - len(indent)
    glued = _PHRASE.sub(lambda each: each[0].replace(" ", "\0") if len(each[0]) < room else each[0], line)
    lines = textwrap.wrap(
        glued, width, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    )
    return [each.replace("\0", " ") for each in lines]


def _command(command: str, width: int) -> list[str]:
    first, *options = _OPTION.findall(command)
    lines = [_GAP + first]
    for left, option in zip(range(len(options), 0, -1), options, strict=True):
        if len(f"{lines[-1]} {option}{_CONTINUED * (left > 1)}") <= width:
            lines[-1] += f" {option}"
        else:
            lines[-1:] = lines[-1] + _CONTINUED, _INDENT + option
    return lines


def fitted_table(
    titles: Sequence[str], columns: Sequence[list[str]], sides: Sequence[str], width: int
) -> str:
    """Long text is wrapped in its column. If that is not enough, some cells go above or under the rows."""
    headings = [title.split("\n") for title in titles]
    cells = {at: [*heading, *columns[at]] for at, heading in enumerate(headings)}
    widths, lines = _widths(cells, width), []
    if len(widths) < len(cells):
        same = [at for at, title in enumerate(titles) if title in _CONTEXT and _is_one_value(columns[at])]
        if 0 < len(same) < len(cells):
            lines = _lines(", ".join(f"{titles[at]}: {cells.pop(at)[-1]}" for at in same), width)
            widths = _widths(cells, width)
    layout = _GAP.join(f"%{each if sides[at] == 'right' else -each}s" for at, each in widths.items())
    labels = {
        at: "" if titles[at] == "note" else " ".join(titles[at].split()) + ": "
        for at in cells
        if at not in widths
    }

    def laid_out(parts: Sequence[Sequence[str]]) -> Iterator[str]:
        return ((layout % line).rstrip() for line in zip_longest(*parts, fillvalue=""))

    lines += [
        *laid_out([headings[at] for at in widths]),
        *laid_out([["-" * each] for each in widths.values()]),
    ]
    first, first_width = next(iter(widths.items()))
    for row in zip(*columns, strict=True):
        lines += laid_out([_lines(row[at], each) for at, each in widths.items()])
        if rest := [label + row[at] for at, label in labels.items() if row[at] not in ("", "-")]:
            # A row with no first cell, such as a path's, is a part of the row above.
            indent = _INDENT + ("" if row[first] else " " * min(first_width, width // 3))
            lines += _lines(indent + "; ".join(rest), width, indent)
    return "\n".join(lines)


def _is_one_value(column: Sequence[str]) -> bool:
    return len(column) > 1 and len(set(column)) == 1


def _widths(columns: Mapping[int, Sequence[str]], width: int) -> dict[int, int]:
    """By the index of each column that stays. Long text goes first, from the right, and the first never."""
    full = {at: max(map(len, cells)) for at, cells in columns.items()}
    widths = {at: _least_width(cells, full[at]) for at, cells in columns.items()}

    def room() -> int:
        return width - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    for at in sorted(list(columns)[1:], key=lambda at: (full[at] <= _NARROWEST_TEXT, -at)):
        if room() < 0:
            del widths[at]
    for at in sorted(widths, key=lambda at: full[at] - widths[at]):
        widths[at] = min(full[at], widths[at] + room())
    return widths


def _least_width(cells: Sequence[str], longest: int) -> int:
    """The first cell is the heading, which is never wrapped."""
    if longest <= _LONGEST_INSTRUCTION:
        return longest
    word = max([len(word) for cell in set(cells) for word in cell.split()], default=0)
    least = max(_NARROWEST_TEXT, len(cells[0]), min(word, _LONGEST_WORD))
    return min(longest, max(least, min(longest // _MOST_LINES, 2 * _LONGEST_WORD)))


def _lines(text: str, width: int, indent: str = "") -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
