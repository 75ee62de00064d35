"""Our own result files read back: JSON, JSON lines and CSV."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from pyexegesis.core.csv_table import Table
from pyexegesis.core.facts import as_result_record
from pyexegesis.core.measurement import FORMAT_VERSION, Measurement, Path
from pyexegesis.formats.measurements import Amount, PortUsage


class Damaged(NamedTuple):
    """What a reader yields in place of a record that it cannot use."""

    reason: str


Entry = tuple[int, Measurement | Damaged]
"""A record, with the line on which it starts."""


class Wanted(NamedTuple):
    """The parts of a record that take long to read, and that no verdict needs."""

    code: bool = False  # the `assembled_snippet`, as `details["code"]`; it is most of a file
    asm: bool = True  # printed from the instructions, where a record has no text
    initial_values: bool = True


class NewerFormat(Exception):
    """A record from a later version, whose keys may mean something else."""


def _schema(values: Any, types: Mapping[str, Any], defaults: Mapping[str, Any], **options: Any) -> Any:
    """The fields of a NamedTuple as a type that msgspec checks while it parses."""
    defaults = {**values._field_defaults, **defaults}
    fields = [
        (name, kind, defaults[name]) if name in defaults else (name, kind)
        for name, kind in {**values.__annotations__, **types}.items()
    ]
    return msgspec.defstruct(values.__name__, fields, kw_only=True, gc=False, **options)


# What `validate` and `analyze` add to a record. Any other key may be one of ours in capitals.
_IGNORED = ("sched_class", "findings", "cluster", "unstable_cluster")
_Path = _schema(Path, {"value": Amount | None}, {}, rename={"source": "from", "destination": "to"})
_Record = _schema(
    Measurement,
    {"value": Amount | None, "uncertainty": Amount | None, "ports": Mapping[str, Amount] | None}
    | {"port_usage": PortUsage | None}
    | {"paths": tuple[_Path, ...] | None, "arch": str, "format_version": int}  # type: ignore[valid-type]
    | dict.fromkeys(_IGNORED, msgspec.Raw),
    # A record typed by hand needs only a mode, a CPU, an opcode and a value.
    {"opcode": None, "host": None, "status": "ok", "arch": "", "format_version": FORMAT_VERSION}
    | dict.fromkeys(_IGNORED),
    forbid_unknown_fields=True,
)
_KEYS = frozenset(_Record.__struct_fields__).difference(_IGNORED)
_PLAIN_KEYS = _KEYS - {"paths", "arch", "format_version"}  # which need no more than their types checked
_FIELD_COUNT = len(Measurement._fields)
_LOWER_CASE_VALUES = frozenset({"mode", "status", "source", "bound", "verdict", "case", "arch"})
_NESTED = frozenset(
    {"paths", "ports", "port_usage", "asm", "helpers", "initial_values", "validation"}
    | {"instructions", "samples", "notes", "details", "events", "relative", "related"}
)
_decode_as_written = msgspec.json.Decoder(_Record).decode


def measurement_from_record(record: Any) -> Measurement:
    """The inverse of `Measurement.as_record`, for keys in any case. ValueError if it is damaged."""
    if not isinstance(record, dict):
        raise ValueError("a record must be an object")
    record = _in_lower_case(record)
    if "kind" in record and "mode" not in record:
        record = as_result_record(record)
    with suppress(TypeError, ValueError):
        _check_version(int(record.get("format_version", FORMAT_VERSION)))
    if isinstance(record.get("paths"), list | tuple):
        record["paths"] = [_in_lower_case(p) if isinstance(p, dict) else p for p in record["paths"]]
    known = {key: value for key, value in record.items() if key in _KEYS}
    return _measurement(msgspec.convert(known, _Record, strict=False))


def amended(measurement: Measurement, more: dict[str, Any]) -> Measurement:
    """With some keys of a record in place of its own. ValueError if they are damaged."""
    if more.keys() <= _PLAIN_KEYS:
        with suppress(msgspec.ValidationError):
            checked = msgspec.convert({"mode": measurement.mode, "cpu": measurement.cpu} | more, _Record)
            return measurement._replace(**{key: getattr(checked, key) for key in more})
    return measurement_from_record(measurement._asdict() | more)


def _in_lower_case(record: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.strip().lower(): value for key, value in record.items()}
    for key in _LOWER_CASE_VALUES.intersection(lowered):
        if isinstance(lowered[key], str):
            lowered[key] = lowered[key].strip().lower()
    return lowered


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormat(f"format version {version} is newer than {FORMAT_VERSION}; upgrade pyexegesis")


def _measurement(record: Any) -> Measurement:
    _check_version(record.format_version)
    if record.paths is not None:
        record.paths = tuple([tuple.__new__(Path, astuple(path)) for path in record.paths])
    return tuple.__new__(Measurement, astuple(record)[:_FIELD_COUNT])


def _from_json(text: str | msgspec.Raw) -> Measurement | Damaged:
    try:
        try:
            return _measurement(_decode_as_written(text))
        except msgspec.ValidationError:
            return measurement_from_record(msgspec.json.decode(text))
    except (ValueError, RecursionError) as error:
        return Damaged(str(error))


def read_json(text: str, rest: Iterable[str] = ()) -> Iterator[Entry]:
    """An array or a stream of records. Each is parsed alone, so that damage to one costs no other.

    The text may come in pieces of whole lines.
    """
    spread = re.match(r"[\s\[]*?^([ \t]*)\{[ \t]*$", text[:4096], re.MULTILINE)
    if spread:
        text = "".join([text, *rest])
    if spread and (spread[1] or "[" not in spread[0]):
        yield from _read_indented_json(text, spread[1])
        return
    if spread:
        text, rest = text.replace("\n", " "), ()  # an array without indentation
    for number, line in enumerate(chain.from_iterable(map(_lines, chain([text], rest))), 1):
        line = line.strip().removeprefix("\ufeff")  # where files were joined
        for record in _array_items(line) if line.startswith("[") else [line]:
            if isinstance(record, msgspec.Raw) or (record := record.strip(",[] \t")):
                yield number, _from_json(record)


def _lines(text: str) -> Iterator[str]:
    """One at a time, since a list of them would be a second copy of a sweep."""
    start = 0
    while (end := text.find("\n", start)) >= 0:
        yield text[start:end]
        start = end + 1
    if start < len(text):
        yield text[start:]


def _array_items(text: str) -> Sequence[str | msgspec.Raw]:
    try:
        return msgspec.json.decode(text, type=list[msgspec.Raw])
    except (ValueError, RecursionError):
        # In a damaged array, a record starts wherever the first one's first key opens an object.
        opening = re.match(r'\[\s*(\{\s*"\w+")', text)
        return re.split(f"(?={re.escape(opening[1])})", text) if opening else [text]


def _read_indented_json(text: str, indent: str) -> Iterator[Entry]:
    """As a formatter leaves it: a record starts with a brace at the first one's indentation."""
    before, *records = f"\n{text}".split(f"\n{indent}{{")
    number = before.count("\n") + 1
    for record in records:
        yield number, _from_json("{" + record.rstrip(",[] \t\n"))
        number += record.count("\n") + 1


def read_csv(table: Table) -> Iterator[Entry]:
    for line, cells in table.rows():
        yield line, _from_row(table, cells)


def _from_row(table: Table, cells: list[str]) -> Measurement | Damaged:
    record: dict[str, Any] = {}
    try:
        for key, cell in table.by_key(cells).items():
            if not cell:
                continue
            if key in _NESTED:
                record[key] = msgspec.json.decode(cell)
            elif key in ("value", "model") and cell.lower() in ("true", "false"):
                record[key] = cell.lower() == "true"
            elif key in ("value", "uncertainty", "model"):
                record[key] = float(table.with_decimal_point(cell))
            else:
                record[key] = cell
        return measurement_from_record(record)
    except (ValueError, RecursionError) as error:
        return Damaged(str(error))
