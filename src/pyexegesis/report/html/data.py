"""What the page's script shows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from pyexegesis.analysis.checks import Check, Result
from pyexegesis.analysis.ranking import impact_of, per_million
from pyexegesis.core.keys import record_key
from pyexegesis.core.measurement import KINDS
from pyexegesis.core.observation import Observation
from pyexegesis.core.ports import renamed
from pyexegesis.formats.measurements import notes_of
from pyexegesis.model.model import Prediction
from pyexegesis.model.processor import Processor
from pyexegesis.report.html.page import Strings
from pyexegesis.report.machine import fact_note, measured_fact
from pyexegesis.report.tablegen.rules import new_resources_of
from pyexegesis.report.tablegen.suggestions import suggest
from pyexegesis.report.tablegen.syntax import in_model, resource_definition
from pyexegesis.report.wording import command_options, diagnosis, fact_text, movement_text
from pyexegesis.tables import load_isa
from pyexegesis.validate.results import Results

_MOST_SNIPPET_LINES = 400  # a user's snippet may have a million


def page_data(results: Results, processors: Mapping[str, Processor]) -> dict[str, Any]:
    """common.js names the fields of `records` and `rows`."""
    review, strings = results.review, Strings()
    suggestions = _suggestions(results, processors)
    records: list[list[Any]] = []
    rows: list[list[Any]] = []
    for result in review.checked:
        record, checks = result.observation, result.checks
        if record.status == "unsupported" or record.is_fact:
            continue
        subject, notes = record.subject, notes_of(result)
        has_findings = any(check.verdict == "differs" for check in checks)
        texts = (
            *(record.cpu, subject, record.mode, result.sched_class, record.status),
            "\n".join([record.reason, *notes] if record.reason else notes),
            command_options(record, results.options),
            suggestions.get((record.cpu, subject), "") if has_findings else "",
            _pressure(record, processors) if record.mode != "latency" else "",
        )
        rows += [[len(records), *_row(check, results, strings)] for check in checks]
        if not checks:
            values = _number(record.value), 0, _number(result.assessment.model)
            rows.append([len(records), strings[""], *values, strings[record.status]])
        trend = results.trends.get(record_key(record))
        records.append(
            [
                *map(strings.__getitem__, texts),
                per_million(record.arch).get(subject, 0),
                int(record.opcode is None),
                trend,
                strings[_ports(result)],
            ]
        )
    classes = [
        [
            group.cpu,
            group.sched_class,
            group.mode,
            len(group.opcodes),
            group.measured_opcodes,
            diagnosis(group),
            round(group.impact, 2),
        ]
        for group in review.groups
    ]
    runs = [{"id": run.id, "started": run.started, "counts": run.counts} for run in results.history]
    return {"strings": list(strings), "records": records, "rows": rows, "classes": classes, "runs": runs}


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


def _row(check: Check, results: Results, strings: Strings) -> list[Any]:
    compared = check.as_compared()
    row = [
        strings[check.model_key.path],
        _number(compared.value),
        int(compared.bound == "upper"),
        _number(check.model),
        strings[check.verdict or ""],
    ]
    if (standing := results.review.standings.get(check.key)) is None:
        return row
    asm = (check.path or check.observation).asm
    lines = [*asm[:_MOST_SNIPPET_LINES], *["..."] * (len(asm) > _MOST_SNIPPET_LINES)]
    return [
        *row,
        strings[standing.state],
        round(impact_of(check), 2) if check.verdict == "differs" else 0,
        strings[movement_text(check, standing)],
        strings["\n".join(lines)],
        [_number(reading - (check.offset or 0)) for reading in check.readings],
    ]


def _number(value: float | None) -> float | None:
    """JSON has no infinity."""
    return round(value, 3) if value is not None and math.isfinite(value) else None


def _ports(result: Result) -> str:
    """The measured uops and the model's cycles on each counter or set, as `name=uops=cycles` words."""
    said = result.assessment
    cycles = {renamed(port, said.port_names): each.model for port, each in said.ports.items()}
    uops = result.named_ports
    return " ".join(
        [f"{name}={uops.get(name, 0):.3g}={_number(cycles.get(name))}" for name in {**uops, **cycles}]
    )


def _pressure(record: Observation, processors: Mapping[str, Processor]) -> str:
    """The model's cycles on each unit, as `unit=cycles` words."""
    model = processors[record.cpu].model if record.cpu in processors else None
    if model is None or not record.opcode or not record.instructions:
        return ""
    prediction = model.predict(load_isa(record.arch).parse_instruction(record.instructions[0]))
    pressure = prediction.pressure if isinstance(prediction, Prediction) else {}
    return " ".join([f"{unit}={cycles:.2f}" for unit, cycles in pressure.items()])


def _suggestions(results: Results, processors: Mapping[str, Processor]) -> dict[Sequence[str], str]:
    texts: dict[Sequence[str], str] = {}
    for cpu, processor in processors.items():
        for suggestion in suggest(results.review, processor):
            assert processor.model
            lines = [
                *map(resource_definition, new_resources_of([suggestion.cases])),
                *suggestion.lines(processor.model),
            ]
            text = "\n".join(in_model(processor.model.name, lines))
            texts |= {(cpu, opcode): text for opcode in suggestion.opcodes}
    return texts
