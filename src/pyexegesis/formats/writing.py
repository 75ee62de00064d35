"""Records as a table, JSON, JSON lines or CSV."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO

from pyexegesis.core.csv_table import escaped
from pyexegesis.core.files import StrPath, open_output
from pyexegesis.errors import printable

Record = Mapping[str, Any]
Renderer = Callable[[Iterable[Record]], str]
FORMATS = ("table", "json", "jsonl", "csv")

_to_json = json.JSONEncoder(check_circular=False, default=dict).encode


def table(rows: Iterable[Record]) -> str:
    """Rows with the same keys as aligned text. Floats get two decimals, and None a dash."""
    from tabulate import tabulate

    rows = list(rows)
    if not rows:
        return ""
    values = list(zip(*[row.values() for row in rows], strict=False))
    columns = [list(map(_table_cell, column)) for column in values]
    numeric = [any(map(_is_number, column)) for column in values]
    # tabulate takes over a second on a sweep, so it lays out only the widest cells, and the rest follow them.
    *heading, _ = tabulate(
        [["x" * max(1, *map(len, column)) for column in columns]],
        headers=list(rows[0]),
        disable_numparse=True,
        colalign=["right" if is_numeric else "left" for is_numeric in numeric],
    ).split("\n")
    rules = zip(heading[-1].split(), numeric, strict=True)
    layout = "  ".join([f"%{len(rule) if is_numeric else -len(rule)}s" for rule, is_numeric in rules])
    return "\n".join([*heading, *[(layout % cells).rstrip() for cells in zip(*columns, strict=True)]])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _table_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    if value is None:
        return "-"
    return printable(str(value)).strip()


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
    records: Iterable[Record], output_format: str, stream: TextIO, render: Renderer = table
) -> None:
    if output_format == "table":
        text = render(records)
        stream.write(text and text + "\n")
    else:
        {"json": _write_json, "jsonl": _write_jsonl, "csv": _write_csv}[output_format](records, stream)


def _write_jsonl(records: Iterable[Record], stream: TextIO) -> None:
    for record in records:
        stream.write(_to_json(record) + "\n")
        stream.flush()


def _write_json(records: Iterable[Record], stream: TextIO) -> None:
    separator = "[\n"
    for record in records:
        stream.write(separator + _to_json(record))
        separator = ",\n"
    stream.write("[]\n" if separator == "[\n" else "\n]\n")


def _write_csv(records: Iterable[Record], stream: TextIO) -> None:
    writer = None
    for record in records:
        if writer is None:
            writer = csv.DictWriter(stream, list(record), lineterminator="\n")
            writer.writeheader()
        writer.writerow({key: csv_cell(value) for key, value in record.items()})
