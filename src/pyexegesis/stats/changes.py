"""What changed between two files of statistics."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pyexegesis.core.changes import State
from pyexegesis.core.csv_table import Table, find_table
from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError

FORMAT_VERSION = 2  # version 1 has the same keys, but another hash and other rules for calls and spills
MAX_FILE_BYTES = 1024 * MIB

_LARGEST_VALUE = 1e300  # a difference of two must still be a float
_REQUIRED = ("name", "binary_hash", "instructions", "blocks", "static_cycles")
_TEXT = ("name", "binary_hash", "cpu", "model_id", "member")
_GROUPS = ("registers_used", "registers_total", "max_register_pressure", "memory_accesses", "verbose")
_COUNTS = (  # by the end of the key
    *("instructions", "cycles", "spills", "fills", "weighted", "bytes", "barriers", "loops"),
    *("saved_registers", "format_version"),
)
_NOT_VALUES = ("name", "aliases", "notes", "cpu", "model_id", "format_version", "member", "inner_loops")
# These add up a function's blocks, so they grow when a loop is unrolled or vectorised, and so made faster.
_SUMS = ("static_cycles", "stall_cycles", "loop_weighted_cycles", "loop_weighted_stall_cycles")
_LOOP_NUMBERS = ("instructions", "cycles", "stride_bytes", "cycles_per_byte")
_UNROLLED = 1.5  # times the instructions: a loop that grows or shrinks by more may do other work an iteration
# Where an absent key is a count of zero.
_TALLIES = ("memory_accesses.", "verbose.mnemonics.")
_VALUE_START = re.compile(r"[^\s\ufeff]")

Record = dict[str, Any]


def is_stats_file(path: StrPath) -> bool:
    """Whether it starts like the output of `stats`, in JSON, JSON lines or CSV."""
    try:
        with open(path, "rb") as file:
            head = file.read(1 << 16).lower()
    except OSError:
        return False
    return bool(re.search(b"binary[_ ]hash", head)) and b"blocks" in head and not head.startswith(b"sqlite")


def read_stats(path: StrPath) -> list[Record]:
    text = read_text(path, MAX_FILE_BYTES)
    records = []
    is_json = text.lstrip()[:1] in "[{" or re.search(r'"binary_hash"\s*:', text)
    for line, record in _json_values(text, path) if is_json else _csv_rows(text, path):
        if missing := [key for key in _REQUIRED if not isinstance(record, dict) or key not in record]:
            raise InputError(
                f"{path}:{line}: not a record of `pyexegesis stats`, as it has no {missing[0]!r};"
                " give its json, jsonl or csv"
            )
        version = record.setdefault("format_version", FORMAT_VERSION)
        if _is_count(version) and version > FORMAT_VERSION:
            raise InputError(
                f"{path}:{line}: format {version} is newer than {FORMAT_VERSION}; upgrade pyexegesis"
            )
        if damaged := next((key for key, value in record.items() if not _is_sound(key, value)), None):
            raise InputError(f"{path}:{line}: its {damaged!r} is damaged; run `pyexegesis stats` again")
        records.append(record)
    return records


def changes(old: Sequence[Record], new: Sequence[Record]) -> list[Record]:
    """A record for each function that came or went, and for each value that moved. Big moves come first."""
    before = _by_name(old, {})
    # Which of a function's aliases is its name can change with their binding.
    kept = {record["name"] for record in new}
    former = {
        alias: record["name"]
        for record in old
        if record["name"] not in kept
        for alias in record.get("aliases") or ()
    }
    after = _by_name(new, former)
    groups = []
    for key in before | after:
        name = key[0]
        if key in before and key in after:
            values = _values(before[key]), _values(after[key])
            if before[key]["format_version"] != after[key]["format_version"]:
                del values[0]["binary_hash"]
            moved = list(_loop_changes(name, before[key].get("inner_loops"), after[key].get("inner_loops")))
            hidden = _SUMS if _has_loops(before[key]) or _has_loops(after[key]) else _SUMS[2:]
            moved += [
                _change(name, "changed", *each) for each in _differences(*values) if each[0] not in hidden
            ]
        elif key in before:
            moved = [_change(name, "removed", "instructions", before[key]["instructions"], None)]
        else:
            moved = [_change(name, "added", "instructions", None, after[key]["instructions"])]
        groups.append(moved)
    groups.sort(key=_importance, reverse=True)
    return [row for moved in groups for row in moved]


def _importance(rows: Sequence[Record]) -> tuple[float, bool, float]:
    """Loops whose speed moved most, then any change in a loop, then the cycles of other code."""
    of_loops = [row for row in rows if row["field"].startswith(("inner_loops.", "fastest_loop."))]
    return (
        max((abs(row["percent"] or 0) for row in of_loops if "cycles" in row["field"]), default=0),
        bool(of_loops),
        sum(abs(row["delta"] or 0) for row in rows if row["field"] == "static_cycles"),
    )


def _has_loops(record: Record) -> bool:
    return bool(record.get("inner_loops")) or any(block["loop_depth"] for block in record["blocks"])


def _loop_changes(name: str, old: list[Record] | None, new: list[Record] | None) -> Iterator[Record]:
    """Cycles an iteration are set side by side only for loops that do the same work in one."""
    if old is None or new is None:
        return
    pairs: list[tuple[Record, Record]] = list(zip(old, new, strict=False))
    if len(old) != len(new):
        best = [
            min((each["cycles_per_byte"] for each in loops if each["cycles_per_byte"]), default=0)
            for loops in (old, new)
        ]
        if all(best) and best[0] != best[1]:
            yield _change(name, "changed", "fastest_loop.cycles_per_byte", *best)
        pairs = [*((each, {}) for each in old), *(({}, each) for each in new)]
    for position, (before, after) in enumerate(pairs):
        prefix = f"inner_loops.{position + 1 - (0 if before else len(old))}."
        keys = _comparable(before, after) if before and after else ()
        for key in keys:
            if before[key] != after[key]:
                yield _change(name, "changed", prefix + key, before[key], after[key])
        for key in () if keys else ("cycles", "stride_bytes"):
            if before.get(key) is not None:
                yield _change(name, "removed", prefix + key, before[key], None)
            if after.get(key) is not None:
                yield _change(name, "added", prefix + key, None, after[key])


def _comparable(old: Record, new: Record) -> tuple[str, ...]:
    if old.get("has_calls") != new.get("has_calls"):
        return ()
    if old["stride_bytes"] != new["stride_bytes"]:
        return (
            ("cycles_per_byte", "stride_bytes") if old["cycles_per_byte"] and new["cycles_per_byte"] else ()
        )
    fewer, more = sorted([old["instructions"] or 0, new["instructions"] or 0])
    return ("cycles", "instructions") if old["stride_bytes"] or more <= _UNROLLED * fewer else ()


def _is_sound(key: str, value: Any) -> bool:
    if key == "blocks":
        return isinstance(value, list) and all(
            isinstance(block, dict) and _is_count(block.get("loop_depth")) for block in value
        )
    if key == "inner_loops":
        return isinstance(value, list) and all(
            isinstance(loop, dict) and all(_is_amount(loop.get(each, "")) for each in _LOOP_NUMBERS)
            for loop in value
        )
    if key == "aliases":
        return isinstance(value, list | None) and all(isinstance(alias, str) for alias in value or ())
    if key in ("name", "binary_hash"):
        return isinstance(value, str) and bool(value)
    if key in _GROUPS:
        return isinstance(value, dict) or (value is None and key == "verbose")
    if key == "has_calls":
        return isinstance(value, bool)
    if key.endswith(_COUNTS):
        return _is_count(value) or (value is None and key.endswith("cycles"))
    return True


def _is_amount(value: Any) -> bool:
    return value is None or (type(value) in (int, float) and 0 <= value < _LARGEST_VALUE)


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _LARGEST_VALUE and value == int(value)


def _json_values(text: str, path: StrPath) -> Iterator[tuple[int, Any]]:
    """Of an array or a stream, however a formatter has laid it out."""
    decode, line, counted, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while start := _VALUE_START.search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, end = decode(text, counted)
        except (ValueError, RecursionError) as error:
            place, cause = getattr(error, "lineno", line), getattr(error, "msg", error)
            raise InputError(
                f"{path}:{place}: damaged JSON ({cause}); run `pyexegesis stats` again"
            ) from error
        for record in value if isinstance(value, list) else [value]:
            yield line, record


def _csv_rows(text: str, path: StrPath) -> Iterator[tuple[int, Any]]:
    table = find_table(text, {"binary_hash"})
    if table is None:
        raise InputError(f"{path}: not the output of `pyexegesis stats`; give its json, jsonl or csv")
    for line, cells in table.rows():
        try:
            yield line, {key: _cell(table, key, cell) for key, cell in table.by_key(cells).items()}
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}:{line}: damaged CSV ({error}); run `pyexegesis stats` again") from error


def _cell(table: Table, key: str, text: str) -> Any:
    if key in _TEXT:
        return text
    try:
        plain = text if text.startswith(("[", "{")) else table.with_decimal_point(text.lower())
        return json.loads(plain) if text else None
    except ValueError:
        return text  # a remark in a column of the user's own, or damage that `_is_sound` names


def _by_name(records: Sequence[Record], former: Mapping[str, str]) -> dict[tuple[str, int], Record]:
    """Static functions can share a name; they are paired in order."""
    seen: Counter[str] = Counter()
    keyed = {}
    for record in records:
        name = former.get(record["name"], record["name"])
        keyed[name, seen[name]] = record
        seen[name] += 1
    return keyed


def _values(record: Record) -> Record:
    depth = max((block["loop_depth"] for block in record["blocks"]), default=0)
    summary = {key: value for key, value in record.items() if key not in _NOT_VALUES}
    return dict(_flatten(summary | {"blocks": len(record["blocks"]), "max_loop_depth": depth}, ""))


def _flatten(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _differences(old: Record, new: Record) -> Iterator[tuple[str, Any, Any]]:
    # Only a record made without --verbose has that key itself.
    lacks_verbose = "verbose" in old or "verbose" in new
    for field in old | new:
        if field.startswith(_TALLIES) or (field in old and field in new):
            before, after = old.get(field, 0), new.get(field, 0)
            if before != after and not (lacks_verbose and field.startswith("verbose")):
                yield field, before, after


def _change(name: str, change: State, field: str, old: Any, new: Any) -> Record:
    is_number = all(type(value) in (int, float) and abs(value) < _LARGEST_VALUE for value in (old, new))
    return {
        "name": name,
        "change": change,
        "field": field,
        "old": old,
        "new": new,
        "delta": new - old if is_number else None,
        "percent": round(100 * (new - old) / old, 1) if is_number and old else None,
    }
