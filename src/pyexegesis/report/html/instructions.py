"""The instruction table as one searchable page."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.core.measurement import BOUND_SIGNS, MODES, Bound
from pyexegesis.formats.writing import Record
from pyexegesis.report.html.page import columns, page_text
from pyexegesis.report.instructions import ports_text, value_text


class _Form(NamedTuple):
    form: str
    mnemonic: str
    opcodes: str
    example: str
    features: str
    cpu: str
    verdict: str
    ports: str
    values: tuple[str, ...]  # for each mode
    models: tuple[str, ...]
    differs: tuple[str, ...]
    notes: tuple[str, ...]
    paths: tuple[tuple[str, ...], ...]


def table_page(rows: Sequence[Record]) -> str:
    models = {row["cpu"]: row["model_id"] for row in rows}
    data = {"forms": columns([_form(row) for row in rows])}
    return page_text("instructions.html", ["instructions.js"], data, models=models, count=len(rows))


def _form(row: Record) -> _Form:
    return _Form(
        row["form"] or "",
        row["mnemonic"] or "",
        " ".join([row["opcode"], *sorted({*row["opcodes"]} - {row["opcode"]})]),
        row["example"] or "",
        row["features"] or "",
        row["cpu"],
        row["verdict"] or "",
        ports_text(row),
        tuple([_value(row[mode], row[f"{mode}_bound"], mode) for mode in MODES]),
        tuple([_value(row[f"model_{mode}"], "exact", mode) for mode in MODES]),
        tuple(row["differs"]),
        tuple(row["notes"]),
        tuple(map(_path, row["paths"])),
    )


def _path(path: Record) -> tuple[str, ...]:
    measured = _value(path["value"], path["bound"]) or "unstable"
    return path["path"], measured, _value(path["model"], "exact"), path["verdict"] or "", path["note"]


def _value(value: float | None, bound: Bound, mode: str = "latency") -> str:
    """Cycles have two decimals, so that a column's points line up."""
    return value_text(value, bound) if value is None or mode == "uops" else f"{BOUND_SIGNS[bound]}{value:.2f}"
