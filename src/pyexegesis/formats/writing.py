"""Records as a table, JSON, JSON lines or CSV."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, TextIO

from pyexegesis.core.csv_table import escaped
from pyexegesis.core.files import StrPath, open_output
from pyexegesis.core.window import window_width
from pyexegesis.errors import printable

Record = Mapping[str, Any]
Renderer = Callable[[Iterable[Record]], str]
Encoder = Callable[[Record], str]
FORMATS = ("table", "json", "jsonl", "csv")
# tabulate takes 40 microseconds a row, which is seconds for a sweep. No other library is much quicker.
_MOST_TABULATED_ROWS = 500
_HEADING_PADDING = 2  # tabulate's
_LONGEST_CLASS_NAME = 28  # in a table; LLVM joins the names of all of a class's opcodes into one

_to_json = json.JSONEncoder(check_circular=False, default=dict).encode


def table(rows: Iterable[Record]) -> str:
    """Rows with the same keys as aligned text that fits the window. Floats get two decimals, None a dash."""
    rows = list(rows)
    if not rows:
        return ""
    # Cells go to tabulate as text, or it would take a name such as `1e5` for a number.
    columns, sides = zip(*map(_column, zip(*[row.values() for row in rows], strict=False)), strict=True)
    if width := window_width():
        from pyexegesis.formats.wrapping import fitted_table

        return fitted_table(list(rows[0]), columns, sides, width)
    if len(rows) > _MOST_TABULATED_ROWS:
        return _long_table(list(rows[0]), columns, sides)
    from tabulate import tabulate

    return tabulate(zip(*columns, strict=True), list(rows[0]), colalign=sides, disable_numparse=True)


def _column(values: Sequence[Any]) -> tuple[list[str], str]:
    """Its cells, and the side to which they are aligned."""
    types = set(map(type, values))
    if types == {str} and "".join(values).isprintable():
        return list(map(str.strip, values)), "left"
    has_number = any(issubclass(each, int | float) for each in types - {bool})
    return list(map(_cell, values)), "right" if has_number else "left"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return "-" if value is None else printable(str(value)).strip()


def _long_table(titles: Sequence[str], columns: Sequence[list[str]], sides: Sequence[str]) -> str:
    """The same text as tabulate's."""
    headings = [title.split("\n") for title in titles]
    widths = [
        max(max(map(len, heading)) + _HEADING_PADDING, max(map(len, column)))
        for heading, column in zip(headings, columns, strict=True)
    ]
    layout = "  ".join(
        f"%{width if side == 'right' else -width}s" for width, side in zip(widths, sides, strict=True)
    )
    rule = tuple("-" * width for width in widths)
    lines = chain(zip_longest(*headings, fillvalue=""), [rule], zip(*columns, strict=True))
    return "\n".join([(layout % cells).rstrip() for cells in lines])


def shortened_inside(name: str, longest: int = 48, kept_end: int = 12) -> str:
    """For a function's or a loop's name, since overloads, clones and loops differ at the end."""
    return name if len(name) <= longest else shortened(name, longest - kept_end) + name[-kept_end:]


def drop_empty_columns(rows: Sequence[dict[str, Any]], titles: Iterable[str]) -> None:
    for title in [title for title in titles if all(row[title] == "" for row in rows)]:
        for row in rows:
            del row[title]


def shortened(text: str, width: int = _LONGEST_CLASS_NAME) -> str:
    return text if len(text) <= width else text[: width - len("...")] + "..."


def csv_cell(value: object) -> object:
    """Nested values become JSON, and text that a spreadsheet would run as a formula is quoted."""
    if isinstance(value, str):
        return escaped(value)
    return _to_json(value) if isinstance(value, Mapping | list | tuple) else value


def write_records(
    records: Iterable[Record], output_format: str, output: StrPath | None, render: Renderer = table
) -> None:
    """Write records as they come. `render` makes the text of the `table` format."""
    with open_output(output) as stream:
        dump_records(records, output_format, stream, render)


def dump_records(
    records: Iterable[Record],
    output_format: str,
    stream: TextIO,
    render: Renderer = table,
    to_json: Encoder = _to_json,
) -> None:
    if output_format == "table":
        text = render(records)
        if window_width():
            from pyexegesis.formats.wrapping import wrapped

            text = wrapped(text)
        stream.write(text and text + "\n")
    elif output_format == "csv":
        _write_csv(records, stream)
    else:
        {"json": _write_json, "jsonl": _write_jsonl}[output_format](map(to_json, records), stream)


def sweep_encoder() -> Encoder:
    """Five times as quick as `json`, for 5 ms of imports. It takes only finite numbers."""
    import msgspec

    encode, spaced = msgspec.json.Encoder(enc_hook=dict).encode, msgspec.json.format

    def to_json(record: Record) -> str:
        try:
            return spaced(encode(record), indent=0).decode("ascii")
        except UnicodeError:
            return _to_json(record)  # which escapes what a stream's encoding may lack

    return to_json


def _write_jsonl(texts: Iterable[str], stream: TextIO) -> None:
    for text in texts:
        stream.write(text + "\n")
        stream.flush()


def _write_json(texts: Iterable[str], stream: TextIO) -> None:
    separator = "[\n"
    for text in texts:
        stream.write(separator + text)
        separator = ",\n"
    stream.write("[]\n" if separator == "[\n" else "\n]\n")


def _write_csv(records: Iterable[Record], stream: TextIO) -> None:
    writer = None
    for record in records:
        if writer is None:
            writer = csv.DictWriter(stream, list(record), lineterminator="\n")
            writer.writeheader()
        writer.writerow({key: csv_cell(value) for key, value in record.items()})
