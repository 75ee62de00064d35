"""Tables and lines for a window of some width. Text is wrapped or moved, and never cut."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from pyexegesis.core.window import window_width

_GAP, _INDENT = "  ", "    "
# A column is hard to read if it is narrower, or if its cells take more lines. Its row then goes on below.
_NARROWEST_TEXT, _MOST_LINES = 20, 2
_LONGEST_WORD = 32  # that is kept whole, which any opcode is


def wrapped(line: str) -> str:
    """With a hanging indent, if it is wider than the window."""
    width = window_width()
    return "\n".join(_lines(line, width, _INDENT)) if width else line


def fitted_table(
    titles: Sequence[str], columns: Sequence[list[str]], sides: Sequence[str], width: int
) -> str:
    """Long text is wrapped in its column. If that is not enough, some cells go under their rows."""
    headings = [title.split("\n") for title in titles]
    widths = _widths([[*each, *column] for each, column in zip(headings, columns, strict=True)], width)
    layout = _GAP.join(f"%{each if sides[at] == 'right' else -each}s" for at, each in widths.items())
    labels = {
        at: "" if title == "note" else " ".join(title.split()) + ": "
        for at, title in enumerate(titles)
        if at not in widths
    }

    def laid_out(parts: Sequence[Sequence[str]]) -> Iterator[str]:
        return ((layout % line).rstrip() for line in zip_longest(*parts, fillvalue=""))

    lines = [
        *laid_out([headings[at] for at in widths]),
        *laid_out([["-" * each] for each in widths.values()]),
    ]
    for row in zip(*columns, strict=True):
        lines += laid_out([_lines(row[at], each) for at, each in widths.items()])
        if rest := [label + row[at] for at, label in labels.items() if row[at] not in ("", "-")]:
            lines += _lines(_INDENT + "; ".join(rest), width, _INDENT)
    return "\n".join(lines)


def _widths(columns: Sequence[Sequence[str]], width: int) -> dict[int, int]:
    """By the index of each column that stays. Long text goes first, from the right, and the first never."""
    full = [max(map(len, cells)) for cells in columns]
    widths = dict(enumerate(map(_least_width, columns, full)))

    def room() -> int:
        return width - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    for at in sorted(range(1, len(full)), key=lambda at: (full[at] <= _NARROWEST_TEXT, -at)):
        if room() < 0:
            del widths[at]
    for at in sorted(widths, key=lambda at: full[at] - widths[at]):
        widths[at] = min(full[at], widths[at] + room())
    return widths


def _least_width(cells: Sequence[str], longest: int) -> int:
    """The first cell is the heading, which is never wrapped."""
    word = max([len(word) for cell in set(cells) for word in cell.split()], default=0)
    least = max(_NARROWEST_TEXT, len(cells[0]), min(word, _LONGEST_WORD))
    return min(longest, max(least, min(longest // _MOST_LINES, 2 * _LONGEST_WORD)))


def _lines(text: str, width: int, indent: str = "") -> list[str]:
    if len(text) <= width:
        return [text]
    return textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
