"""A review in a screenful: what is new, and the classes that matter most."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pyexegesis.analysis.findings.checks import Check
from pyexegesis.analysis.findings.classes import ClassFindings, impact_of
from pyexegesis.analysis.findings.review import Review
from pyexegesis.errors import printable
from pyexegesis.report.formats import table
from pyexegesis.report.results import Results
from pyexegesis.report.wording import diagnosis, measured_text, movement_text, reproducing_command
from pyexegesis.results.findings import State

MOST_ROWS = 20
_STATUSES = {"ok": "measured", "unstable": "unstable", "failed": "failed", "unsupported": "unsupported"}
_VERDICTS = {
    "agrees": "agree",
    "differs": "differ",
    "inconclusive": "inconclusive",
    "unjudged": "without a model",
}
_STATES: dict[State, str] = {
    "new": "new",
    "worse": "worse",
    "found": "found",
    "first": "recorded for the first time",
    "known": "known",
    "accepted": "accepted",
    "fixed": "fixed",
}


def summary_text(results: Results, most_rows: int = MOST_ROWS) -> str:
    """With `most_rows` 0, nothing is left out."""
    review = results.review
    sections = ["\n".join([printable(results.name), *_count_lines(review)])]
    for title, states in (("New findings", ("new", "worse")), ("Fixed", ("fixed",))):
        if checks := _in_state(review, states):
            rows = [_finding_row(review, check) for check in checks[: most_rows or None]]
            sections.append(f"{title}:\n{shortened_table(rows, len(checks))}")
    if groups := review.groups:
        rows = [_class_row(review, group) for group in groups[: most_rows or None]]
        title = "Classes, by size of error and by how commonly compilers emit them:"
        sections.append(f"{title}\n{shortened_table(rows, len(groups))}")
        example = next(iter(_in_state(review, ("new", "worse"))), groups[0].findings[0])
        sections.append(
            f"To see the first again: {printable(reproducing_command(example.record, results.options))}"
        )
    return "\n\n".join([*sections, conclusion(review)])


def shortened_table(rows: Sequence[Mapping[str, Any]], total: int) -> str:
    """Without the columns that are empty, and saying how many rows were left out."""
    filled = {key for row in rows for key, value in row.items() if value not in ("", None)}
    text = table({key: value for key, value in row.items() if key in filled} for row in rows)
    return text if total == len(rows) else f"{text}\n... and {total - len(rows):,} more; --top 0 shows all"


def _count_lines(review: Review) -> Iterator[str]:
    models = {record.cpu: record.model_id for record in review.records if record.model_id}
    for cpu, counts in review.counts.items():
        yield printable(f"{cpu} (model: {models.get(cpu, 'none')})")
        for label, words in (("records", _STATUSES), ("values", _VERDICTS), ("findings", _STATES)):
            tally = ", ".join(f"{counts[name]:,} {word}" for name, word in words.items() if counts[name])
            yield f"  {label + ':':10}{tally or 'none'}"


def _in_state(review: Review, states: Sequence[str]) -> list[Check]:
    keys = {key for key, standing in review.standings.items() if standing.state in states}
    return (
        sorted((check for check in review.checks if check.key in keys), key=impact_of, reverse=True)
        if keys
        else []
    )


def _finding_row(review: Review, check: Check) -> dict[str, Any]:
    cpu, opcode, mode, path = check.key
    standing = review.standings[check.key]
    return {
        "cpu": cpu if len(review.counts) > 1 else "",
        "opcode": opcode,
        "mode": mode,
        "path": path,
        "measured": measured_text(check),
        "model": check.model,
        "state": standing.state,
        "cause": movement_text(check, standing),
    }


def _class_row(review: Review, group: ClassFindings) -> dict[str, Any]:
    worst = group.findings[0]
    return {
        "cpu": group.cpu if len(review.counts) > 1 else "",
        "class": group.sched_class if len(group.sched_class) <= 28 else group.sched_class[:25] + "...",
        "mode": group.mode,
        "opcodes": f"{len(group.opcodes)} of {group.measured_opcodes}",
        "for example": f"{worst.key[1]} {worst.key[3]}".rstrip(),
        "measured": measured_text(worst),
        "model": worst.model,
        "diagnosis": diagnosis(group),
    }


def conclusion(review: Review) -> str:
    failing = [standing.state for standing in review.standings.values() if review.fails(standing)]
    count = f"{len(failing):,} finding" + "s" * (len(failing) != 1)
    if not failing:
        if review.errors:
            return "Not everything could be judged."
        if any(counts["first"] for counts in review.counts.values()):
            return "Nothing new: what is measured for the first time becomes the baseline."
        return "Nothing new to report."
    if set(failing) <= {"new", "worse"}:
        return f"{count} new or worse. Mend the model, or accept with --update-baseline."
    return f"{count} not accepted. `report --tablegen` suggests changes, and --write-accepted accepts."
