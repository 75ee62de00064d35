"""Any result file, told from its content."""

import re
from collections.abc import Iterator
from itertools import chain

from pyexegesis.analysis.checks import Result
from pyexegesis.codec import load_codec
from pyexegesis.core.csv_table import find_table
from pyexegesis.core.files import MIB, StrPath, read_text_in_pieces
from pyexegesis.core.measurement import Measurement
from pyexegesis.errors import InputError, Warn
from pyexegesis.formats.checking import checked
from pyexegesis.formats.exegesis_yaml import read_yaml
from pyexegesis.formats.measurements import result_of
from pyexegesis.formats.records import Damaged, Entry, NewerFormat, Wanted, read_csv, read_json
from pyexegesis.tables import load_isa

MAX_FILE_BYTES = 1024 * MIB
_MOST_WARNINGS = 50  # a screenful
_HEAD = 1 << 16  # the format shows within this many characters after any comments
_CONTENT = re.compile(r"^[ \t]*+[^#\s]", re.M)
_FIRST_RECORD = re.compile(r"^[ \t]*(?:(?P<yaml>---[ \t]*$|--- |mode *:)|\{|\[[ \t]*(?:$|[]{]))", re.I | re.M)
_OTHER_FILES = {
    '"binary_hash":': "the output of `stats`, which `compare` sets against another such",
    '"format": "pyexegesis-self-test"': "a self-test's readings, which are for attaching to a report",
}


class EmptyFile(InputError):
    """There is nothing in it but comments."""


def read_file(path: StrPath, warn: Warn, wanted: Wanted = Wanted()) -> list[Result]:  # noqa: B008
    """The usable records of a JSON, JSON lines, CSV or llvm-exegesis file. The others get a warning."""
    results = []
    problems = []
    holds_records = False
    for line, entry in _entries(path, wanted):
        if isinstance(entry, Damaged):
            problems.append((line, entry.reason))
            continue
        holds_records = True
        try:
            record = checked(entry)
            results.append(result_of(_with_text(record) if wanted.asm else record))
        except (ValueError, InputError) as error:
            problems.append((line, str(error)))
    if problems and not holds_records:
        line, reason = problems[0]
        raise InputError(
            f"{path}:{line}: {reason}; no record here is a result of `measure` or of llvm-exegesis"
        )
    for line, reason in problems[:_MOST_WARNINGS]:
        warn(f"{path}:{line}: record skipped: {reason}")
    if len(problems) > _MOST_WARNINGS:
        warn(f"{path}: {len(problems) - _MOST_WARNINGS} more records skipped")
    return results


def _with_text(measurement: Measurement) -> Measurement:
    """In YAML, a snippet and llvm-exegesis's own result list a whole iteration, so `asm` can be printed."""
    is_whole = "origin" in measurement.details or (
        measurement.opcode is None and "triple" in measurement.details
    )
    if measurement.asm or not is_whole:
        return measurement
    parse, text = load_isa(measurement.arch).parse_instruction, load_codec(measurement.arch).text
    try:
        return measurement._replace(asm=tuple([text(parse(line)) for line in measurement.instructions]))
    except InputError:  # our codec does not encode all of it
        return measurement


def _head(pieces: Iterator[str]) -> tuple[str, int]:
    """The first pieces, and how far into them the format may show. A sweep may open on many comments."""
    comments: list[str] = []
    for piece in pieces:
        if content := _CONTENT.search(piece):
            text = "".join(comments)
            return "".join([text, piece, next(pieces, "")]), len(text) + content.start() + _HEAD
        comments.append(piece)
    return "", 0


def _entries(path: StrPath, wanted: Wanted) -> Iterator[Entry]:
    rest = read_text_in_pieces(path, MAX_FILE_BYTES)
    text, end = _head(rest)
    first = _FIRST_RECORD.search(text, 0, end)
    for mark, kind in _OTHER_FILES.items():
        if mark in text[:end]:
            raise InputError(f"{path}: not a result file, but {kind}")
    try:
        for titles in ({"cpu", "opcode", "mode"}, {"cpu", "name", "kind"}):
            if table := find_table(text, titles, first.start() if first else end):
                yield from read_csv(table._replace(body="".join([table.body, *rest])))
                return
        if first:
            yield from read_yaml(chain([text], rest), wanted) if first["yaml"] else read_json(text, rest)
            return
    except NewerFormat as error:
        raise InputError(f"{path}: {error}") from error
    remedy = "give `measure`'s json, jsonl, csv or yaml output, or llvm-exegesis's --benchmarks-file"
    if _CONTENT.search(text):
        raise InputError(f"{path}: not a result file; {remedy}")
    raise EmptyFile(f"{path}: holds no records; {remedy}")
