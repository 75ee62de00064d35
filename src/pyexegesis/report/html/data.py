"""What the page's script shows."""

import math
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from pyexegesis.analysis.causes import Cause, judging_processor
from pyexegesis.analysis.checks import Check, Result
from pyexegesis.analysis.ranking import impact_of, per_million
from pyexegesis.codec.forms import load_forms
from pyexegesis.core.changes import ALARMS
from pyexegesis.core.keys import PORT, record_key
from pyexegesis.core.measurement import Path
from pyexegesis.core.observation import Observation
from pyexegesis.core.ports import renamed, usage_text
from pyexegesis.formats.measurements import notes_of
from pyexegesis.isa import ArchName
from pyexegesis.model.model import Model, Prediction
from pyexegesis.report.causes import cause_command, error_text
from pyexegesis.report.html.page import columns
from pyexegesis.report.wording import (
    command_options,
    movement_text,
    path_note,
    reproducing_command,
    why_undecided,
)
from pyexegesis.tables import load_isa
from pyexegesis.validate.results import Results

_MOST_SNIPPET_LINES = 400  # a user's snippet may have a million
_BOUND_SIGNS = {"exact": "", "upper": "≤ ", "lower": "≥ "}


class _Subject(NamedTuple):
    """An opcode, or a piece of code, on one CPU. The names of the fields are the script's."""

    cpu: str
    key: str
    name: str
    form: str
    mnemonic: str
    example: str
    perMillion: float
    isCode: bool
    records: int  # how many of the next are its own


class _Port(NamedTuple):
    label: str
    uops: float | None
    model: float | None
    verdict: str | None


class _Record(NamedTuple):
    mode: str
    schedClass: str
    notes: str
    command: str
    pressure: tuple[tuple[str, float | None], ...]
    ports: tuple[_Port, ...]
    usage: str
    trend: tuple[float | None, ...] | None
    rows: int  # how many of the next are its own


class _Row(NamedTuple):
    """One value, as it is set against the model's."""

    value: float | None
    model: float | None
    verdict: str
    why: str
    path: str = ""
    label: str = ""
    bound: str = ""
    timed: float | None = None  # what a long chain took, where that is not `value`
    basis: str = ""
    state: str = ""
    impact: float = 0
    cause: int | None = None
    movement: str = ""
    asm: str = ""
    readings: tuple[float | None, ...] = ()


def page_data(results: Results) -> dict[str, Any]:
    review = results.review
    firsts = {check.key.cpu: check for check in reversed(review.checks)}
    processors = {cpu: judging_processor(check, review.model) for cpu, check in firsts.items()}
    models = {cpu: each.model for cpu, each in processors.items() if each}
    cause_numbers = {check.key: at for at, cause in enumerate(review.causes) for check in cause.findings}
    by_subject: dict[tuple[str, str], list[Result]] = {}
    for result in review.checked:
        if (seen := result.observation).status != "unsupported" and not seen.is_fact:
            by_subject.setdefault((seen.cpu, seen.subject), []).append(result)
    records, rows = [], []
    for result in chain.from_iterable(by_subject.values()):
        seen = result.observation
        own = [_row(check, results, cause_numbers.get(check.key)) for check in result.checks] or [
            _Row(_number(seen.value), _number(result.assessment.model), seen.status, seen.reason or "")
        ]
        rows += own
        records.append(_record(result, results, models.get(seen.cpu), len(own)))
    return {
        "causes": [_cause(cause, results) for cause in review.causes],
        "subjects": columns([_subject(own[0].observation, len(own)) for own in by_subject.values()]),
        "records": columns(records),
        "rows": columns(rows),
        "runs": [
            {"id": run.id, "started": run.started, "counts": run.counts, "errors": run.errors}
            for run in results.history
        ],
    }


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


def _subject(seen: Observation, records: int) -> _Subject:
    forms, subject = load_forms(seen.arch), seen.subject
    form = forms.form(subject)
    return _Subject(
        seen.cpu,
        subject,
        seen.opcode or seen.name or subject,
        str(form or seen.function or ""),
        form.mnemonic if form else "",
        forms.example(subject) or "",
        per_million(seen.arch).get(subject, 0),
        seen.opcode is None,
        records,
    )


def _record(result: Result, results: Results, model: Model | None, rows: int) -> _Record:
    seen = result.observation
    trend = results.trends.get(record_key(seen))
    return _Record(
        seen.mode,
        result.sched_class,
        "\n".join(notes_of(result)),
        (command_options if seen.opcode else reproducing_command)(seen, results.options),
        _pressure(seen, model),
        _ports(result),
        usage_text(seen.port_usage or {}),
        tuple(map(_number, trend)) if trend else None,
        rows,
    )


def _row(check: Check, results: Results, cause: int | None) -> _Row:
    compared, path = check.as_compared(), check.model_key.path
    standings = results.review.standings
    standing, why = standings.get(check.key), why_undecided(check)
    is_left_out = check.key.is_port and check.verdict == "differs" and standing is None
    if is_left_out and check.key._replace(mode="inverse_throughput", path="") in standings:
        why = "it is counted in the opcode's throughput finding, which these ports explain"
    is_round_trip = check.path and check.path.kind == "round_trip"  # its basis has the whole
    values = (
        _number(compared.value),
        _number(check.model),
        check.verdict or "",
        why,
        path,
        _label(check) if check.path else path.replace(PORT, "on ", 1),
        _BOUND_SIGNS[compared.bound],
        None if is_round_trip or compared.value == check.value else _number(check.value),
        "" if compared is check else _basis(check),
    )
    if standing is None and check.observation.opcode:
        return _Row(*values)
    asm = (check.path or check.observation).asm
    readings = check.readings if check.attempts > 1 else ()
    return _Row(
        *values,
        standing.state if standing else "",
        round(impact_of(check), 2) if check.verdict == "differs" else 0,
        cause,
        movement_text(check, standing) if standing else "",
        "\n".join([*asm[:_MOST_SNIPPET_LINES], *["..."] * (len(asm) > _MOST_SNIPPET_LINES)]),
        tuple([_number(reading - (check.offset or 0)) for reading in readings]),
    )


def _label(check: Check) -> str:
    """A path by the operands of its opcode's example, as the terminal has it."""
    path, seen = check.path, check.observation
    assert path
    ends = [_end(seen.arch, seen.subject, end) for end in (path.source, path.destination)]
    remarks = [each.replace("_", " ") for each in (path.case, path.kind) if each]
    return " → ".join(ends) + f" ({', '.join(remarks)})" * bool(remarks)


@lru_cache(maxsize=64)  # an opcode's paths come together
def _end(arch: ArchName, opcode: str, end: str) -> str:
    return load_forms(arch).end(opcode, end)


def _basis(check: Check) -> str:
    """What a verdict rests on, where that is more than the one chain."""
    path = check.path
    assert path
    return path_note(
        Path(
            path.source,
            path.destination,
            check.value,
            model=check.model,
            kind=None if path.kind == "false_dependency" else path.kind,
            reference=path.reference,
            reference_value=path.reference_value,
            short_chain=path.short_chain,
            compared=None if check.offset is None else check.value - check.offset,
        )
    )


def _number(value: float | None) -> float | None:
    """As it is shown. JSON has no infinity."""
    return round(value, 2) if value is not None and math.isfinite(value) else None


def _ports(result: Result) -> tuple[_Port, ...]:
    """One for each counter, set or listed resource."""
    said, seen, uops = result.final_assessment, result.observation, dict(result.named_ports)
    expected = {renamed(port, said.port_names): each for port, each in said.ports.items()}
    numbered = {renamed(port, said.port_names): port for port in seen.port_usage or ()}
    if not seen.are_ports_sets:
        uops |= {name: each.value for name, each in expected.items()}
    ports = []
    for name in {**uops, **expected}:
        _, model, verdict = expected.get(name, (0, None, None))
        label = name if numbered.get(name, name) == name else f"{numbered[name]} ({name})"
        ports.append(_Port(label, _number(uops.get(name)), _number(model), verdict))
    return tuple(ports)


def _pressure(seen: Observation, model: Model | None) -> tuple[tuple[str, float | None], ...]:
    """The model's cycles on each unit."""
    if model is None or seen.mode != "inverse_throughput" or not seen.opcode or not seen.instructions:
        return ()
    prediction = model.predict(load_isa(seen.arch).parse_instruction(seen.instructions[0]))
    pressure = prediction.pressure if isinstance(prediction, Prediction) else {}
    return tuple([(unit, _number(cycles)) for unit, cycles in pressure.items()])
