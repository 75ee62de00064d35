"""CSV as we write it, and as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator, Set
from typing import NamedTuple

_HEAD = 1 << 16  # the header is looked for in this many characters
_DELIMITERS = ",;\t|"
# Excel's way to name the delimiter. Saved again, the line is quoted or padded like any other row.
_SEPARATOR_LINE = re.compile(r'\A(\s*)"?sep=([^\w\n])[", ;\t]*$', re.I | re.M)
# A spreadsheet runs the first kind as a formula, and space round a cell is dropped when it is read.
_NEEDS_APOSTROPHE = re.compile(r"'*[-=+@\s]|.*+(?<=\s)", re.DOTALL)


def escaped(text: str) -> str:
    """Text as a cell that is safe in a spreadsheet, and that `Table.rows` gives back unchanged."""
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _NEEDS_APOSTROPHE.match(cell, 1) else cell.strip()


class Table(NamedTuple):
    title: str  # the lines above the header
    keys: list[str]  # in lower case, with underscores between words
    delimiter: str
    body: str

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row with its line, without blank rows and repeats of the header."""
        csv.field_size_limit(max(csv.field_size_limit(), len(self.body)))
        reader = csv.reader(io.StringIO(self.body), delimiter=self.delimiter, skipinitialspace=True)
        header_line = self.title.count("\n") + 1
        for row in reader:
            cells = list(map(_unescaped, row))
            is_header = _keys(cells[:1]) == self.keys[:1] and _keys(cells) == self.keys
            if any(cells) and not is_header:
                yield header_line + reader.line_num, cells

    def by_key(self, cells: list[str]) -> dict[str, str]:
        """ValueError if the row does not fit the header."""
        if len(cells) < len(self.keys) or any(cells[len(self.keys) :]):
            raise ValueError(f"{len(cells)} cells under a header of {len(self.keys)}")
        return {key: cell for key, cell in zip(self.keys, cells, strict=False) if key}

    def with_decimal_point(self, number: str) -> str:
        """Spreadsheets choose another delimiter where the comma is the decimal mark."""
        return number if self.delimiter == "," else number.replace(",", ".")


def without_separator_line(text: str) -> str:
    """Every other line keeps its number."""
    return _SEPARATOR_LINE.sub(r"\1", text)


def find_table(text: str, columns: Set[str], end: int = _HEAD) -> Table | None:
    """The table under the first line before `end` that names the columns, among two or more."""
    declared = _SEPARATOR_LINE.match(text)
    delimiters = (declared[2] if declared else "") + _DELIMITERS
    for line in re.compile(r"^(?![ \t]*(?:#|//)\s).+", re.M).finditer(text, 0, end):
        for delimiter in delimiters:
            keys = _keys(line[0].split(delimiter))
            if columns <= set(keys) and sum(map(bool, keys)) > 1:
                return Table(text[: line.start()], keys, delimiter, text[line.end() + 1 :])
    return None


def _keys(cells: list[str]) -> list[str]:
    return ["_".join(cell.replace('"', "").lower().split()) for cell in cells]
