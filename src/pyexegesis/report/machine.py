"""Facts about a core as tables for people."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from pyexegesis.core.facts import Fact
from pyexegesis.core.measurement import BOUND_SIGNS, KINDS
from pyexegesis.core.window import window_width
from pyexegesis.formats.writing import drop_empty_columns, table
from pyexegesis.report.wording import fact_text

_WIDTH = 110  # of a list of names
# Of the kinds that are true or false.
_TITLES = {
    "zero_idiom": "Zero idioms",
    "dependency_breaker": "Other dependency breakers",
    "eliminated_move": "Eliminated moves",
    "fusion": "Fused pairs",
}
_HEADINGS = {"parameter": "parameter", "port_set": "port set", "bypass": "bypass, there and back"}


def facts_text(facts: Sequence[Fact]) -> str:
    sections = [f"cpu: {fact.cpu} (model: {fact.model_id or 'none'})" for fact in facts[:1]]
    for kind in KINDS:
        own = [fact for fact in facts if fact.kind == kind]
        if own and kind in _TITLES:
            sections.append("\n".join([f"{_TITLES[kind]}:", *_lists(own)]))
        elif own:
            # Which sets and bypasses there are is not known until they are measured.
            rows = [_row(fact) for fact in own if fact.status == "ok" or kind == "parameter"]
            drop_empty_columns(rows, ["note"] * bool(rows))
            lacking = len(own) - len(rows)
            left_out = f"{_HEADINGS[kind]}: {lacking} not measured" * bool(lacking)
            sections.append("\n".join(filter(None, [table(rows), left_out])))
    return "\n\n".join(sections) or "The core has none of these."


def differing_rows(facts: Sequence[Fact], with_cpu: bool) -> Iterator[dict[str, Any]]:
    """For a summary. The idioms of a kind that a model lacks make one row, and so do those that it claims."""
    alike: dict[object, list[Fact]] = {}
    for fact in sorted(facts, key=lambda each: KINDS.index(each.kind)):
        name = None if fact.kind in _TITLES or fact.kind == "bypass" else fact.name
        alike.setdefault((fact.cpu, fact.kind, name, fact.value, fact.model), []).append(fact)
    for first, *others in alike.values():
        yield {
            "cpu": first.cpu * with_cpu,
            "kind": first.kind,
            "name": first.name + f" and {len(others)} more" * bool(others),
            "measured": measured_fact(first),
            "model": fact_text(first.model),
        }


def measured_fact(fact: Fact) -> str | None:
    return None if fact.value is None else BOUND_SIGNS[fact.bound] + fact_text(fact.value)


def fact_note(fact: Fact) -> str:
    return "; ".join(filter(None, [fact.reason, str(fact.related.get("opcodes", "")), *fact.notes]))


def _row(fact: Fact) -> dict[str, Any]:
    return {
        _HEADINGS[fact.kind]: fact.name,
        "measured": measured_fact(fact),
        "model": None if fact.model is None else fact_text(fact.model),
        "verdict": fact.verdict,
        "note": fact_note(fact),
    }


def _lists(facts: Sequence[Fact]) -> Iterator[str]:
    for (_, label), alike in groupby(sorted(facts, key=_standing), _standing):
        names = [fact.name for fact in alike]
        text = f"{label} ({len(names)})" + f": {' '.join(names)}" * (label != "not measured")
        yield textwrap.fill(text, window_width() or _WIDTH, initial_indent="  ", subsequent_indent="    ")


def _standing(fact: Fact) -> tuple[int, str]:
    if fact.value is None:
        return 5, "not measured"
    if fact.verdict == "differs":
        return (0, "differs, the model lacks") if fact.value else (1, "differs, only the model has")
    if not fact.value:
        return 4, "tried, and not so"
    return (2, "agrees") if fact.verdict == "agrees" else (3, "no verdict")
