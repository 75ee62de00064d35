"""The tables of the core as a whole. Facts are no points of the plot, whose axes are in cycles."""

from typing import NamedTuple

from pyexegesis.core.changes import ALARMS
from pyexegesis.core.measurement import KINDS
from pyexegesis.report.machine import fact_note, measured_fact
from pyexegesis.report.wording import fact_text, movement_text
from pyexegesis.validate.review import Review

_TITLES = {
    "parameter": "Widths, sizes and delays",
    "port_set": "Port sets",
    "zero_idiom": "Zero idioms",
    "dependency_breaker": "Other dependency breakers",
    "eliminated_move": "Eliminated moves",
    "fusion": "Fused pairs",
    "bypass": "Bypass delays, there and back",
}
_UNMODELLED = "Parameters that the model has no value for"


class FactRow(NamedTuple):
    cpu: str
    name: str
    measured: str
    model: str
    verdict: str
    state: str
    note: str
    filters: list[str]  # the options of the page's list of verdicts that would show it


def fact_tables(review: Review) -> dict[str, list[FactRow]]:
    """By title. What has moved comes first, and then what differs."""
    tables: dict[str, list[FactRow]] = {_TITLES.get(kind, kind): [] for kind in KINDS} | {_UNMODELLED: []}
    for fact, check, standing in review.facts:
        state = standing.state if standing and standing.state not in ("found", "first") else ""
        movement = movement_text(check, standing) if check and standing else ""
        verdict = fact.verdict or ("" if fact.status == "ok" else fact.status)
        filters = {
            "unstable" if verdict == "failed" else verdict: verdict,
            "new": state in ALARMS,
            "fixed": state == "fixed",
            "changed": movement,
        }
        row = FactRow(
            fact.cpu,
            fact.name,
            (measured_fact(fact) or "").replace(">=", "≥ "),
            "" if fact.model is None else fact_text(fact.model),
            verdict,
            state,
            "; ".join(filter(None, [movement, fact_note(fact)])),
            [name for name, holds in filters.items() if holds],
        )
        is_unmodelled = fact.kind == "parameter" and fact.model is None
        tables[_UNMODELLED if is_unmodelled else _TITLES.get(fact.kind, fact.kind)].append(row)
    return {
        title: sorted(rows, key=lambda row: ("changed" not in row.filters, row.verdict != "differs"))
        for title, rows in tables.items()
        if rows
    }
