"""The file of accepted findings: a line for each, to be kept under review beside a model."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.errors import InputError
from pyexegesis.files import MIB, StrPath, open_output, read_text
from pyexegesis.results.findings import Key
from pyexegesis.results.measurement import MODES

FORMAT_VERSION = 1
_TITLE = "# pyexegesis accepted findings, format "
_HEADER = (
    f"{_TITLE}{FORMAT_VERSION}\n# CPU OPCODE MODE [PATH]; * and ? are wildcards, and no PATH means all\n"
)
_LARGEST_FILE = 256 * MIB
_MOST_PATTERNS = 1000
_MOST_STARS = 4
# A value that passes by less than this share of itself may fail on another day.
_NEAR_THE_EDGE = 0.03
_SEPARATORS = re.compile(r"[\s,;\"]+")
_ARROW = re.compile(r"\s*->\s*")
_PATH = re.compile(r".+->.+|port:.+|.*[*?].*|-")
_HEADINGS = ("cpu", "opcode", "mode")

Fields = tuple[str, ...]


class Accepted:
    def __init__(self, entries: Iterable[Fields] = ()) -> None:
        self._exact: set[Fields] = set()
        patterns = []
        for fields in entries:
            if _is_pattern(fields):
                patterns.append(fnmatch.translate(" ".join([*fields, "*"][:4])))
            else:
                self._exact.add(fields)
        self._matches = re.compile("|".join(patterns)).match if patterns else None

    def __contains__(self, key: Key) -> bool:
        if not self._exact and not self._matches:
            return False
        fields = _fields_of(key)
        return (
            fields in self._exact
            or fields[:3] in self._exact
            or bool(self._matches and self._matches(" ".join(fields)))
        )


def read_accepted(path: StrPath | None) -> Accepted:
    return Accepted(() if path is None else (fields for _, fields in _lines(path) if fields))


def write_accepted(checks: Sequence[Check], path: StrPath) -> None:
    """Add these checks' findings to the file, and take out those that are mended. All else stays."""
    listed = {_fields_of(check.key): check for check in checks if _may_differ(check)}
    mended = {_fields_of(check.key) for check in checks if check.verdict == "agrees"} - listed.keys()
    kept = [
        (line, fields)
        for line, fields in (_lines(path) if os.path.isfile(path) else ())
        if fields not in mended
    ]
    already = Accepted(fields for _, fields in kept if fields)
    text = "\n".join(line for line, _ in kept).rstrip("\n")
    with open_output(path) as stream:
        stream.write(text + "\n" if text else _HEADER)
        for check in sorted(listed.values(), key=lambda check: check.key):
            if check.key not in already:
                remark = f"measured {check.value:.2f}, model {check.model:.2f}"
                remark += "" if check.verdict == "differs" else ", on the edge"
                stream.write(f"{' '.join(check.key[:3])} {check.key[3] or '-'}  # {remark}\n")


def _may_differ(check: Check) -> bool:
    if check.model is None or (check.verdict != "agrees" and check.attempts == 1):
        return check.verdict == "differs"
    extremes = min(check.readings) * (1 - _NEAR_THE_EDGE), max(check.readings) * (1 + _NEAR_THE_EDGE)
    return check.verdict == "differs" or any(
        verdict_of(value, check.model, None, check.bound) == "differs" for value in extremes
    )


def _fields_of(key: Key) -> Fields:
    return key[0].lower(), key[1].lower(), key[2], key[3].lower() or "-"


def _is_pattern(fields: Fields) -> bool:
    return any("*" in field or "?" in field for field in fields)


def _lines(path: StrPath) -> Iterator[tuple[str, Fields]]:
    """Each line with its fields, of which a comment has none."""
    patterns = 0
    for number, line in enumerate(read_text(path, _LARGEST_FILE).split("\n"), 1):
        if line.startswith(_TITLE) and not line.removeprefix(_TITLE).startswith(str(FORMAT_VERSION)):
            raise InputError(f"{path}:{number}: written in a newer format; upgrade pyexegesis")
        fields = tuple(
            filter(None, _SEPARATORS.split(_ARROW.sub("->", line.partition("#")[0].lower()[:1000])))
        )
        if fields[:3] == _HEADINGS:
            fields = ()
        patterns += _is_pattern(fields)
        if problem := fields and _problem(fields, patterns):
            raise InputError(
                f"{path}:{number}: {problem}; a line is `CPU OPCODE MODE [PATH]`, and a comment starts with #"
            )
        yield line, fields


def _problem(fields: Fields, patterns: int) -> str | None:
    if len(fields) not in (3, 4):
        return f"cannot read {' '.join(fields)[:60]!r}"
    if patterns > _MOST_PATTERNS or any(field.count("*") > _MOST_STARS for field in fields):
        return (
            f"past the limit of {_MOST_PATTERNS} lines with wildcards, or of {_MOST_STARS} stars in a field"
        )
    if any("[" in field for field in fields):
        return "the only wildcards are * and ?"
    if not fnmatch.filter(MODES, fields[2]):
        return f"{fields[2][:40]!r} is none of {', '.join(MODES)}"
    if len(fields) == 4 and not _PATH.fullmatch(fields[3]):
        return f"{fields[3][:40]!r} is no path such as op1->op0 or port:NAME"
    return None
