"""What the page's script shows."""

import math
from typing import Any

from pyexegesis.analysis.causes import Cause, judging_processor
from pyexegesis.analysis.checks import Check, Result
from pyexegesis.analysis.ranking import impact_of, per_million
from pyexegesis.codec.forms import load_forms
from pyexegesis.core.changes import ALARMS
from pyexegesis.core.keys import record_key
from pyexegesis.core.measurement import KINDS
from pyexegesis.core.observation import Observation
from pyexegesis.core.ports import renamed, usage_text
from pyexegesis.formats.measurements import notes_of
from pyexegesis.model.model import Model, Prediction
from pyexegesis.report.causes import cause_command, error_text
from pyexegesis.report.html.page import Strings
from pyexegesis.report.machine import fact_note, measured_fact
from pyexegesis.report.wording import (
    command_options,
    fact_text,
    movement_text,
    reproducing_command,
    why_undecided,
)
from pyexegesis.tables import load_isa
from pyexegesis.validate.results import Results

_MOST_SNIPPET_LINES = 400  # a user's snippet may have a million
_BOUND_SIGNS = {"exact": "", "upper": "≤ ", "lower": "≥ "}


def page_data(results: Results) -> dict[str, Any]:
    """common.js names the fields of `subjects`, `records` and `rows`."""
    review, strings = results.review, Strings()
    firsts = {check.key.cpu: check for check in reversed(review.checks)}
    processors = {cpu: judging_processor(check, review.model) for cpu, check in firsts.items()}
    models = {cpu: each.model for cpu, each in processors.items() if each}
    cause_numbers = {check.key: at for at, cause in enumerate(review.causes) for check in cause.findings}
    numbers: dict[tuple[str, str], int] = {}
    subjects: list[list[Any]] = []
    records: list[list[Any]] = []
    rows: list[list[Any]] = []
    for result in review.checked:
        seen, checks = result.observation, result.checks
        if seen.status == "unsupported" or seen.is_fact:
            continue
        if (key := (seen.cpu, seen.subject)) not in numbers:
            numbers[key] = len(subjects)
            subjects.append(_subject(seen, strings))
        rows += [
            [len(records), *_row(check, results, cause_numbers.get(check.key), strings)] for check in checks
        ]
        if not checks:
            values = _number(seen.value), strings[""], _number(result.assessment.model)
            rows.append(
                [len(records), strings[""], *values, strings[seen.status], strings[seen.reason or ""]]
            )
        texts = (
            seen.mode,
            result.sched_class,
            "\n".join(notes_of(result)),
            (command_options if seen.opcode else reproducing_command)(seen, results.options),
            _pressure(seen, models.get(seen.cpu)) if seen.mode == "inverse_throughput" else "",
            _ports(result),
            usage_text(seen.port_usage or {}),
        )
        trend = results.trends.get(record_key(seen))
        records.append([numbers[key], *map(strings.__getitem__, texts), *([trend] if trend else [])])
    return {
        "strings": list(strings),
        "causes": [_cause(cause, results) for cause in review.causes],
        "subjects": subjects,
        "records": records,
        "rows": rows,
        "runs": [
            {"id": run.id, "started": run.started, "counts": run.counts, "errors": run.errors}
            for run in results.history
        ],
    }


def fact_tables(results: Results) -> dict[str, list[dict[str, str]]]:
    """By kind, with what has moved first. They are no points of the plot, whose axes are in cycles."""
    tables: dict[str, list[dict[str, str]]] = {kind: [] for kind in KINDS}
    for fact, check, standing in results.review.facts:
        state = standing.state if standing and standing.state != "found" else ""
        movement = movement_text(check, standing) if check and standing else ""
        row = {
            "cpu": fact.cpu,
            "name": fact.name,
            "measured": measured_fact(fact) or "",
            "model": "" if fact.model is None else fact_text(fact.model),
            "verdict": fact.verdict or ("" if fact.status == "ok" else fact.status),
            "state": state,
            "note": "; ".join(filter(None, [movement, fact_note(fact)])),
        }
        tables[fact.kind].insert(0 if movement else len(tables[fact.kind]), row)
    return {kind: rows for kind, rows in tables.items() if rows}


def _cause(cause: Cause, results: Results) -> dict[str, Any]:
    standings = results.review.standings
    return {
        "cpu": cause.cpu,
        "kind": cause.definition.kind,
        "name": cause.definition.name,
        "line": cause.definition.location,
        "findings": len(cause.findings),
        "alarms": sum(
            each.key in standings and standings[each.key].state in ALARMS for each in cause.findings
        ),
        "opcodes": len(cause.opcodes),
        "edit": cause.edit,
        "removes": cause.removes,
        "breaks": cause.breaks,
        "overrides": cause.overrides,
        "gain": cause.compiled_share if cause.code_gain is None else cause.code_gain,
        "error": error_text(cause),
        "command": cause_command(cause, results),
    }


def _subject(seen: Observation, strings: Strings) -> list[Any]:
    forms, subject = load_forms(seen.arch), seen.subject
    form = forms.form(subject)
    texts = (
        seen.cpu,
        subject,
        seen.opcode or seen.name or subject,
        str(form or seen.function or ""),
        form.mnemonic if form else "",
        forms.example(subject) or "",
    )
    return [
        *map(strings.__getitem__, texts),
        per_million(seen.arch).get(subject, 0),
        int(seen.opcode is None),
    ]


def _row(check: Check, results: Results, cause: int | None, strings: Strings) -> list[Any]:
    compared = check.as_compared()
    row = [
        strings[check.model_key.path],
        _number(compared.value),
        strings[_BOUND_SIGNS[compared.bound]],
        _number(check.model),
        strings[check.verdict or ""],
    ]
    why, standing = why_undecided(check), results.review.standings.get(check.key)
    if standing is None and check.observation.opcode:
        return [*row, strings[why]] if why else row
    asm = (check.path or check.observation).asm
    lines = [*asm[:_MOST_SNIPPET_LINES], *["..."] * (len(asm) > _MOST_SNIPPET_LINES)]
    return [
        *row,
        strings[why],
        strings[standing.state if standing else ""],
        round(impact_of(check), 2) if check.verdict == "differs" else 0,
        -1 if cause is None else cause,
        strings[movement_text(check, standing) if standing else ""],
        strings["\n".join(lines)],
        [_number(reading - (check.offset or 0)) for reading in check.readings] if check.attempts > 1 else [],
    ]


def _number(value: float | None) -> float | None:
    """JSON has no infinity."""
    return round(value, 3) if value is not None and math.isfinite(value) else None


def _ports(result: Result) -> str:
    """For each counter, set or listed resource: `name=uops=cycles=verdict`, any of them empty."""
    said, uops = result.final_assessment, dict(result.named_ports)
    expected = {renamed(port, said.port_names): each for port, each in said.ports.items()}
    if not result.observation.are_ports_sets:
        uops |= {name: each.value for name, each in expected.items()}
    words = []
    for name in {**uops, **expected}:
        _, model, verdict = expected.get(name, (0, None, None))
        numbers = ["" if each is None else f"{each:.3g}" for each in (uops.get(name), model)]
        words.append("=".join([name, *numbers, verdict or ""]))
    return " ".join(words)


def _pressure(seen: Observation, model: Model | None) -> str:
    """The model's cycles on each unit, as `unit=cycles` words."""
    if model is None or not seen.opcode or not seen.instructions:
        return ""
    prediction = model.predict(load_isa(seen.arch).parse_instruction(seen.instructions[0]))
    pressure = prediction.pressure if isinstance(prediction, Prediction) else {}
    return " ".join([f"{unit}={cycles:.2f}" for unit, cycles in pressure.items()])
