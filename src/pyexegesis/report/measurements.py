"""Measurements as a table for people."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyexegesis.analysis.assessment import PORTS_DIFFER
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.arch import load_arch
from pyexegesis.codec.forms import load_forms
from pyexegesis.core.measurement import BOUND_SIGNS, Measurement, Path
from pyexegesis.core.ports import usage_text
from pyexegesis.core.window import window_width
from pyexegesis.errors import printable
from pyexegesis.formats.wrapping import wrapped
from pyexegesis.formats.writing import drop_empty_columns, shortened, table
from pyexegesis.report.predictions import MOST_EXPLAINED, explanation_lines
from pyexegesis.report.wording import differences, path_name, path_note, unsupported_lines

# Past this many records, paths and notes are left to the other formats.
_MOST_RECORDS_WITH_PATHS = 60
_MOST_UNSUPPORTED_ROWS = 2  # opcodes, whose rows take no more room than a summary
_LONGEST_NAME = 60  # of a piece of code; a block's is all its hex
_LAST_DIGIT = 0.01  # of a table; an uncertainty must not read as 0.00


def measurements_table(measurements: Iterable[Measurement]) -> str:
    records = list(measurements)
    if any(record.status == "planned" for record in records):
        are_several = len({record.label for record in records}) > 1
        return "\n\n".join("\n".join(_plan_lines(record, are_several)) for record in records)
    sources = {record.source for record in records if record.source}
    # In a window, there is no room to say it in every row.
    source = f", source: {min(sources)}" if window_width() and len(sources) == 1 else ""
    cpus = dict.fromkeys(
        f"cpu: {record.cpu} (model: {record.model_id or 'none'}){source}"
        for record in records
        if record.source
    )
    records, left_out = _without_unsupported(records)
    with_paths = len(records) <= _MOST_RECORDS_WITH_PATHS
    if any(record.opcode for record in records):
        rows = [row for record in records for row in _rows(record, with_paths)]
    else:
        rows = _code_rows(records)
    for row in rows if source else ():
        del row["source"]
    drop_empty_columns(rows, ["note"])
    parts = filter(None, [*cpus, table(rows), *_footnotes(records if with_paths else ()), *left_out])
    return wrapped("\n".join([*parts, *_explanations(records)]))


def _footnotes(records: Sequence[Measurement]) -> Iterator[str]:
    """In a window, a note that several opcodes have is said once."""
    subjects: dict[tuple[str, str], dict[str, None]] = {}
    for record in records:
        for note in record.notes:
            if PORTS_DIFFER not in note or record.verdict != "differs":
                name = record.opcode or _name(record)
                key = f" {record.mode}: {note}" if record.opcode else f": {note}"
                subjects.setdefault((key, "" if record.opcode and window_width() else name), {})[name] = None
    return (printable(", ".join(names) + note) for (note, _), names in subjects.items())


def _without_unsupported(records: list[Measurement]) -> tuple[list[Measurement], list[str]]:
    """A glob may match hundreds of opcodes that cannot run here. They get a few lines, and no rows."""
    tried = {record.opcode for record in records if record.status != "unsupported"}
    reasons = {each.opcode: each.reason or "" for each in records if each.opcode and each.opcode not in tried}
    if len(reasons) <= _MOST_UNSUPPORTED_ROWS:
        return records, []
    return [each for each in records if each.opcode not in reasons], unsupported_lines(reasons)


def _rows(record: Measurement, with_paths: bool) -> Iterator[dict[str, Any]]:
    yield _row(record.label, record.mode, record, record.source, "; ".join(_notes(record, with_paths)))
    if with_paths:
        for path in record.paths or ():
            yield _row("", path_name(record, path), path, "", path_note(path))


def _code_rows(records: Sequence[Measurement]) -> list[dict[str, Any]]:
    """Code has no latency or throughput of its own: in either mode it is timed as it was written."""
    events = dict.fromkeys(name for record in records for name in record.events or ())
    counts_uops = any(record.mode == "uops" for record in records)
    rows = []
    for record in records:
        row = _row("", "", record, record.source, "; ".join(_notes(record)))
        del row["opcode"], row["mode"]
        first: dict[str, Any] = {"code": _name(record)}
        if counts_uops:
            first["unit"] = f"{'uops' if record.mode == 'uops' else 'cycles'} an iteration"
        first["measured" if counts_uops else "cycles an iteration"] = row.pop("measured")
        first["uncertainty"] = row.pop("uncertainty")
        first["relative"] = (
            "{ratio:.3f} ({low:.3f} to {high:.3f})".format_map(record.relative) if record.relative else ""
        )
        rows.append(first | {name: (record.events or {}).get(name) for name in events} | row)
    drop_empty_columns(rows, ["relative"])
    return rows


def _name(record: Measurement) -> str:
    return shortened(record.label, _LONGEST_NAME)


def _row(name: str, mode: str, measured: Measurement | Path, source: str | None, note: str) -> dict[str, Any]:
    sign = BOUND_SIGNS[measured.bound] or "~" * (measured.status == "unstable")
    return {
        "opcode": name,
        "mode": mode,
        "measured": None if measured.value is None else Qualified(sign, measured.value),
        "uncertainty": None
        if measured.uncertainty is None
        else max(float(measured.uncertainty), _LAST_DIGIT),
        "model": None if measured.model is None else float(measured.model),
        "verdict": measured.verdict,
        "source": source,
        "note": note,
    }


class Qualified(float):
    """A number with a sign before it, so that a bound never reads as exact."""

    sign: str

    def __new__(cls, sign: str, value: float) -> "Qualified":
        number = super().__new__(cls, value)
        number.sign = sign
        return number

    def __format__(self, specification: str) -> str:
        return self.sign + super().__format__(specification)


def _notes(record: Measurement, with_paths: bool = True) -> Iterator[str]:
    if record.reason:
        yield f"{record.status}: {record.reason}"
    if record.paths and (example := load_forms(record.arch).example(record.opcode or "")):
        yield example
    if ports := record.port_usage or record.ports:
        yield usage_text({name: uops for name, uops in ports.items() if uops >= _LAST_DIGIT / 2})
    # The columns show only the count, and no path.
    if record.verdict == "differs" and (record.mode == "uops" or (record.paths and not with_paths)):
        yield from differences(record)
    if cases := record.cases:
        yield ", ".join(f"{case} case {value:.2f}" for case, value in cases.items())
    if (why := record.details.get("explanation")) and why["explains"]:
        yield f"bottleneck: {why['bottleneck']}"
    elif (bottleneck := record.bottleneck) and not _is_unexplained(record):
        yield f"model's bottleneck: {bottleneck}"


def _is_unexplained(record: Measurement) -> bool:
    """A model that has the wrong cycles for some code would name the wrong cause."""
    if record.opcode or record.mode == "uops" or record.value is None or record.model is None:
        return False
    return verdict_of(record.value, record.model, record.uncertainty, record.bound) == "differs"


def _explanations(records: Sequence[Measurement]) -> Iterator[str]:
    for record in records if len(records) <= MOST_EXPLAINED else ():
        if why := record.details.get("explanation"):
            texts = record.asm if len(record.asm) == len(record.instructions) else record.instructions
            yield ""
            yield from map(printable, explanation_lines(_name(record), why, texts))
    if any(map(_is_unexplained, records)) and not any("explanation" in each.details for each in records):
        yield "A model with wrong cycles cannot name their cause; `pyexegesis model fit` makes one that can."


def _plan_lines(record: Measurement, is_one_of_several: bool) -> Iterator[str]:
    """As assembly, with all else in comments."""
    comment = load_arch(record.arch).syntax().comment
    name = printable(record.label) if is_one_of_several else record.opcode or "snippet"
    title = f"{comment} {name} {record.mode}"
    snippets = [
        (f" {path.source} -> {path.destination}" + f" ({path.case})" * bool(path.case), path.asm)
        for path in record.paths or ()
    ]
    for suffix, lines in snippets or [(f": {record.reason}" if record.reason else "", record.asm)]:
        yield title + suffix
        yield from (f"    {line}" for line in lines)
