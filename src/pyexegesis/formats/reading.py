"""Any result file, told from its content."""

import re
from collections.abc import Iterator

from pyexegesis.core.csv_table import find_table
from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError
from pyexegesis.formats.exegesis_yaml import read_yaml
from pyexegesis.formats.records import Entry, NewerFormat, read_csv, read_json

MAX_FILE_BYTES = 1024 * MIB
_HEAD = 1 << 16
_FIRST_RECORD = re.compile(r"^[ \t]*(?:(?P<yaml>---[ \t]*$|--- |mode *:)|\{|\[[ \t]*(?:$|[]{]))", re.I | re.M)


class EmptyFile(InputError):
    """There is nothing in it but comments."""


def read_entries(path: StrPath, keep_code: bool = False) -> Iterator[Entry]:
    """The records of a JSON, JSON lines, CSV or llvm-exegesis file, unchecked against any ISA."""
    try:
        yield from _entries(read_text(path, MAX_FILE_BYTES), path, keep_code)
    except NewerFormat as error:
        raise InputError(f"{path}: {error}") from error


def _entries(text: str, path: StrPath, keep_code: bool) -> Iterator[Entry]:
    first = _FIRST_RECORD.search(text, 0, _HEAD)
    if table := find_table(text, {"cpu", "opcode", "mode"}, first.start() if first else _HEAD):
        return read_csv(table)
    if first:
        return read_yaml(text, keep_code) if first["yaml"] else read_json(text)
    remedy = "give `measure`'s json, jsonl, csv or yaml output, or llvm-exegesis's --benchmarks-file"
    if re.search(r"^[ \t]*[^#\s]", text, re.MULTILINE):
        raise InputError(f"{path}: not a result file; {remedy}")
    raise EmptyFile(f"{path}: holds no records; {remedy}")
