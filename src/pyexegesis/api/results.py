"""Saved results, ours or llvm-exegesis's."""

import warnings
from collections.abc import Callable, Iterable

from pyexegesis.codec import load_codec
from pyexegesis.core.files import StrPath
from pyexegesis.core.measurement import FOREIGN, Measurement
from pyexegesis.errors import InputError
from pyexegesis.formats.checking import checked
from pyexegesis.formats.reading import read_entries
from pyexegesis.formats.records import Damaged
from pyexegesis.tables import load_isa

_MOST_WARNINGS = 50


def read_results(
    paths: Iterable[StrPath], warn: Callable[[str], None] = warnings.warn, keep_code: bool = False
) -> list[Measurement]:
    """The records of JSON, JSON lines, CSV or llvm-exegesis YAML files, with their saved verdicts.

    A damaged record, or one with an unknown opcode, is left out with a warning. With `keep_code`,
    a YAML record has its bytes in `details["code"]`, in place of `asm`.
    """
    return [measurement for path in paths for measurement in _read_file(path, warn, keep_code)]


def _read_file(path: StrPath, warn: Callable[[str], None], keep_code: bool) -> list[Measurement]:
    measurements = []
    problems = []
    holds_records = False
    for line, entry in read_entries(path, keep_code):
        if isinstance(entry, Damaged):
            problems.append((line, entry.reason))
            continue
        holds_records = True
        try:
            measurements.append(checked(entry) if keep_code else _with_text(checked(entry)))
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
    return measurements


def _with_text(measurement: Measurement) -> Measurement:
    """llvm-exegesis lists a whole pass, so its `asm` can be printed, if our codec encodes all of it."""
    if measurement.asm or measurement.details.get("origin") != FOREIGN:
        return measurement
    parse, text = load_isa(measurement.arch).parse_instruction, load_codec(measurement.arch).text
    try:
        return measurement._replace(asm=tuple([text(parse(line)) for line in measurement.instructions]))
    except InputError:
        return measurement
