"""The file of accepted findings: a line for each, to be kept under review beside a model."""

import fnmatch
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from sys import intern

from pyexegesis.analysis.assessment import NO_RESOURCE
from pyexegesis.analysis.checks import Check, Result, checks_of
from pyexegesis.core.files import MIB, StrPath, open_output, read_text
from pyexegesis.core.keys import PORT, Key
from pyexegesis.core.measurement import KINDS, MODES
from pyexegesis.core.observation import Observation, Repeat
from pyexegesis.errors import InputError, Warn, printable, unknown_name
from pyexegesis.isa import ARCHES
from pyexegesis.model.processor import check_id, known_cpus
from pyexegesis.tables import load_isa

FORMAT_VERSION = 1
_TITLE = "# pyexegesis accepted findings, format "
_HEADER = (
    f"{_TITLE}{FORMAT_VERSION}\n# CPU OPCODE MODE [PATH]; * and ? are wildcards, and no PATH means all\n"
)
_LARGEST_FILE = 256 * MIB  # a hundred sweeps' findings
# Every finding is matched against every pattern, and each star multiplies the time that a match can take.
_MOST_PATTERNS = 1000
_MOST_STARS = 4
_LONGEST_LINE = 1000  # the rest is not read; a line's fields take a tenth of this
_MOST_WARNINGS = 20  # a screenful
# A value that agrees by less than this share of itself, or so many uncertainties, may differ another day.
_NEAR_THE_EDGE = 0.03
_NEAR_UNCERTAINTIES = 2
_TWO_PACES_CYCLES = 2  # the slower pace of a one-cycle operation
_SEPARATORS = re.compile(r"[\s,;\"]+")
_ARROW = re.compile(r"\s*->\s*")
_PATH = re.compile(r".+->.+|port:.+|.*[*?].*|-")
_HEADINGS = ("cpu", "opcode", "mode")

Fields = tuple[str, ...]


class Accepted:
    def __init__(self, entries: Mapping[Fields, str]) -> None:
        """`entries` has the file and line of each."""
        self._entries = entries
        # An opcode has one finding for its ports, which a line accepts whatever resource or set it names.
        self._ports = {each[:3] for each in entries if _is_of_ports(each)}
        wild = [each for each in entries if _is_pattern(each)]
        wild += [(*each[:3], PORT) for each in wild if _is_of_ports(each) and not _is_pattern(each[3:])]
        patterns = [fnmatch.translate(" ".join([*each, "*"][:4])) for each in wild]
        self._matches = re.compile("|".join(patterns)).match if patterns else None

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __contains__(self, key: Key) -> bool:
        fields = _fields_of(key)
        return (
            fields in self._entries
            or fields[:3] in self._entries
            or (key.is_port_usage and fields[:3] in self._ports)
            or bool(self._matches and self._matches(" ".join(fields)))
        )

    def covers(self, check: Check) -> bool:
        return check.key in self or check.model_key in self

    def check_names(self, cpus: Collection[str], warn: Warn, opcodes: Iterable[str] = ()) -> None:
        """Warn of lines that can match nothing. `cpus` and `opcodes` are those that are to be judged."""
        if not self._entries:
            return
        known = [*opcodes, *(name for arch in ARCHES for name in load_isa(arch).opcode_names)]
        if not all(fields[2] in MODES for fields in self._entries):
            from pyexegesis.measure.machine.tasks import fact_names

            known += [name for arch in ARCHES for name in fact_names(arch)]
        problems = [
            *self._unknown(0, "CPU", [*cpus, *known_cpus()], lambda name: not _is_canonical_id(name)),
            *self._unknown(1, "opcode", known, lambda name: not name.startswith("snippet-")),
        ]
        for place, kind, name, names in problems[:_MOST_WARNINGS]:
            warn(f"{place}: this accepts nothing: {unknown_name(kind, name, names)}")
        if len(problems) > _MOST_WARNINGS:
            warn(f"{len(problems) - _MOST_WARNINGS} more names among the accepted findings are unknown")
        listed = dict.fromkeys(fields[0] for fields in self._entries)
        for cpu in cpus:
            if not problems and not any(fnmatch.fnmatchcase(cpu.lower(), name) for name in listed):
                warn(f"no accepted finding is for {cpu}; the file has {printable(', '.join(listed))[:200]}")

    def _unknown(
        self, column: int, kind: str, known: Sequence[str], is_wrong: Callable[[str], bool]
    ) -> Iterator[tuple[str, str, str, Sequence[str]]]:
        lowered = {name.lower() for name in known}
        seen = set(lowered)
        for fields, place in self._entries.items():
            if (name := fields[column]) not in seen:
                seen.add(name)
                if is_wrong(name) and not (_is_pattern((name,)) and fnmatch.filter(lowered, name)):
                    yield place, kind, name, known


def read_accepted(path: StrPath | None) -> Accepted:
    lines = enumerate(() if path is None else _lines(path), 1)
    return Accepted({fields: f"{path}:{number}" for number, (_, fields) in lines if fields})


def _is_canonical_id(text: str) -> bool:
    try:
        return str(check_id(text)) == text
    except InputError:
        return False


def write_accepted(results: Sequence[Result], path: StrPath) -> None:
    """Add the findings to the file, and take out those that are fixed. All else stays."""
    checks = checks_of(results)
    remarks = {
        key: "did not settle"
        for each in results
        if each.assessment.model_id
        for key in _unsettled_keys(each.observation)
    }
    shown = {}
    for check in filter(_may_differ, checks):
        edge = "" if check.verdict == "differs" else ", on the edge"
        shown[check.key] = check.model_key.path
        remarks[check.key] = f"measured {check.as_compared().value:.2f}, model {check.model:.2f}{edge}"
    fixed = {
        _fields_of(check.key) for check in checks if check.verdict == "agrees" and check.key not in remarks
    }
    kept = [
        (line, fields)
        for line, fields in (_lines(path) if os.path.isfile(path) else ())
        if fields not in fixed and not (_is_of_ports(fields) and (*fields[:3], PORT) in fixed)
    ]
    already = Accepted({fields: "" for _, fields in kept if fields})
    text = "\n".join(line for line, _ in kept).rstrip("\n")
    with open_output(path) as stream:
        stream.write(text + "\n" if text else _HEADER)
        for key in sorted(remarks):
            if key not in already:
                name = shown[key] if key.is_port_usage else key.path or "-"
                stream.write(f"{key.cpu} {key.subject} {key.mode} {name}  # {remarks[key]}\n")


def _unsettled_keys(record: Observation) -> Iterator[Key]:
    """Values that had no verdict today, and may settle on a difference another day."""
    name = record.cpu, record.subject, record.mode
    if record.paths:
        yield from (Key(*name, path.name) for path in record.paths if path.status == "unstable")
    elif record.status == "unstable":
        yield Key(*name, "*" if record.mode == "uops" else "")
    elif record.status == "ok" and record.mode == "uops" and record.opcode and not record.ports:
        yield Key(*name, PORT + NO_RESOURCE)


def _may_differ(check: Check) -> bool:
    """Whether it differs, or would if another day's run read it steadily at one end of its range."""
    if check.verdict == "differs":
        return True
    # A path is judged on the days when its plain trip settles. It may then share its opcode's other faults.
    is_suspect = check.path is None or any(each.verdict == "differs" for each in check.assessment.paths)
    is_bounded = check.bound != "exact" and is_suspect and bool(check.observation.opcode)
    if check.verdict == "inconclusive" and (check.key.is_port_usage or is_bounded):
        # Another process may confirm ports that this one found likely, or an opcode's bounded value.
        return check.model is not None
    # A difference is doubted or not by what its opcode's other paths read.
    is_judged = check.verdict == "agrees" or check.attempts > 1 or check.is_vague or check.offset is not None
    if check.model is None or not is_judged:
        return False
    reach = max(_NEAR_THE_EDGE * check.value, _NEAR_UNCERTAINTIES * check.uncertainty)
    extremes = min(check.readings) - reach, max(check.readings) + reach
    # Among other uops, a one-cycle operation takes its quicker pace on some days only.
    is_one_uop = check.path and not check.path.helpers and round(check.value) <= _TWO_PACES_CYCLES
    short_chain = check.path.short_chain if check.path and is_one_uop else None
    readings = [Repeat(None, value, 0.0, check.bound, short_chain=short_chain) for value in extremes]
    return any(check.verdict_on(reading) == "differs" for reading in readings)


def _fields_of(key: Key) -> Fields:
    return key.cpu.lower(), key.subject.lower(), key.mode, key.path.lower() or "-"


def _is_of_ports(fields: Fields) -> bool:
    return len(fields) == 4 and fields[3].startswith(PORT)


def _is_pattern(fields: Fields) -> bool:
    return any("*" in field or "?" in field for field in fields)


def _lines(path: StrPath) -> Iterator[tuple[str, Fields]]:
    """Each line with its fields, of which a comment has none."""
    patterns = 0
    for number, line in enumerate(read_text(path, _LARGEST_FILE).split("\n"), 1):
        if line.startswith(_TITLE) and not line.removeprefix(_TITLE).startswith(str(FORMAT_VERSION)):
            raise InputError(f"{path}:{number}: written in a newer format; upgrade pyexegesis")
        fields = tuple(
            filter(None, _SEPARATORS.split(_ARROW.sub("->", line.partition("#")[0].lower()[:_LONGEST_LINE])))
        )
        if fields[:3] == _HEADINGS:
            fields = ()
        patterns += _is_pattern(fields)
        if problem := fields and _problem(fields, patterns):
            raise InputError(
                f"{path}:{number}: {problem}; a line is `CPU OPCODE MODE [PATH]`, and a comment starts with #"
            )
        yield line, tuple(map(intern, fields))  # a sweep's lines repeat their CPU, modes and paths


def _problem(fields: Fields, patterns: int) -> str | None:
    if len(fields) not in (3, 4):
        return f"cannot read {' '.join(fields)[:60]!r}"
    if patterns > _MOST_PATTERNS or any(field.count("*") > _MOST_STARS for field in fields):
        return (
            f"past the limit of {_MOST_PATTERNS} lines with wildcards, or of {_MOST_STARS} stars in a field"
        )
    if any("[" in field for field in fields):
        return "the only wildcards are * and ?"
    if not fnmatch.filter(MODES + KINDS, fields[2]):
        return f"{fields[2][:40]!r} is none of {', '.join(MODES + KINDS)}"
    if len(fields) == 4 and not _PATH.fullmatch(fields[3]):
        return f"{fields[3][:40]!r} is no path such as op1->op0 or port:NAME"
    return None
