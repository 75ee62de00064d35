"""A review in a screenful: what fails the run, what is new, and the causes that matter most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.ranking import impact_of
from pyexegesis.core.changes import ALARMS, HARDWARE, Standing, State
from pyexegesis.errors import printable
from pyexegesis.formats.writing import shortened, table
from pyexegesis.report.causes import error_note, error_text
from pyexegesis.report.code_error import error_sections, shown_errors
from pyexegesis.report.machine import differing_rows
from pyexegesis.report.wording import TITLES, finding_text, measured_text, movement_text, reproducing_command
from pyexegesis.validate.results import Results
from pyexegesis.validate.review import Review

if TYPE_CHECKING:
    from pyexegesis.analysis.causes import Cause

_MOST_ROWS = 20  # a screenful
_NOTHING_NEW = "Nothing new to report."
_FAILING = "Findings that fail this run"
_CHOSEN, _WITHOUT_CAUSE = "Findings", "Findings on code that no edit above helps"
_LONGEST_NAME = 32  # of a cause; compiled tables join the names of all of a class's opcodes into one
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
    "changed": "changed and no finding",
}


def summary_text(results: Results, most_rows: int = _MOST_ROWS) -> str:
    """With `most_rows` 0, nothing is left out."""
    review = results.review
    sections = ["\n".join([printable(results.name), *_count_lines(review)])]
    by_title: dict[str, list[Check]] = defaultdict(list)
    for check, standing in review.findings:
        if title := _section_of(check, standing, review):
            by_title[title].append(check)
    listed: list[Check] = []

    def add_findings(*titles: str) -> None:
        for title in filter(by_title.__contains__, titles):
            checks = by_title[title]
            checks.sort(key=lambda each: (review.standings[each.key].state not in ALARMS, -impact_of(each)))
            rows = [_finding_row(review, check) for check in checks[: most_rows or None]]
            sections.append(f"{title}:\n{shortened_table(rows, len(checks))}")
            listed.append(checks[0])

    add_findings(_FAILING, TITLES["new"], TITLES["changed"], TITLES["fixed"])
    sections += _setup_change(results)
    if differing := [each for each in review.facts if each.fact.verdict == "differs" and each.standing]:
        rows = list(differing_rows([each.fact for each in differing], len(review.counts) > 1))
        sections.append(f"The core as a whole:\n{shortened_table(rows[: most_rows or None], len(rows))}")
    for error in shown_errors(review.code_errors):
        sections += error_sections(error, most_rows)
    if causes := review.causes:
        sections.append(_causes_text(review, causes, most_rows))
        listed += causes[0].findings[:1]
    add_findings(_CHOSEN, _WITHOUT_CAUSE)
    for example in listed[:1]:
        sections.append(
            f"To see the first again: {printable(reproducing_command(example.observation, results.options))}"
        )
    return "\n\n".join([*sections, conclusion(review)])


def _section_of(check: Check, standing: Standing, review: Review) -> str | None:
    """Findings that have no baseline are left to the table of causes."""
    if review.fails(standing.state) and standing.state != "found":
        return _FAILING
    if standing.state in ALARMS:
        return TITLES["new"]
    if standing.state == "fixed":
        return TITLES["fixed"]
    if _has_only_changed(standing):
        return TITLES["changed"]
    if check.verdict != "differs":
        return None
    if review.is_narrowed or not review.causes:
        return _CHOSEN
    return None if check.key in review.cause_of else _WITHOUT_CAUSE


def shortened_table(rows: Sequence[Mapping[str, Any]], total: int) -> str:
    """Without the columns that are empty, and saying how many rows were left out."""
    filled = {key for row in rows for key, value in row.items() if value not in ("", None)}
    text = table({key: value for key, value in row.items() if key in filled} for row in rows)
    return text if total == len(rows) else f"{text}\n... and {total - len(rows):,} more; --top 0 shows all"


def _count_lines(review: Review) -> Iterator[str]:
    models = review.model_ids
    for cpu, counts in review.counts.items():
        yield printable(f"{cpu} (model: {models.get(cpu, 'none')})")
        for label, words in (("records", _STATUSES), ("values", _VERDICTS), ("findings", _STATES)):
            tally = ", ".join(f"{counts[name]:,} {word}" for name, word in words.items() if counts[name])
            yield f"  {label + ':':10}{tally or 'none'}"


def _has_only_changed(standing: Standing) -> bool:
    return standing.state in ("known", "accepted", "changed") and standing.moved in HARDWARE


def _setup_change(results: Results) -> Iterator[str]:
    """The likeliest cause of values that moved."""
    run = results.run
    if run and any(each.moved in HARDWARE for each in results.review.standings.values()):
        for earlier in [each for each in results.history if each.setup != run.setup][-1:]:
            steps = [
                f"{name} {old} -> {new}"
                for name, old in earlier.setup.items()
                if old != (new := run.setup[name])
            ]
            yield printable(f"Changed since run {earlier.id}: {'; '.join(steps)}")


def _finding_row(review: Review, check: Check) -> dict[str, Any]:
    cpu, opcode, mode, path = check.model_key
    standing, cause = review.standings[check.key], review.cause_of.get(check.key)
    return {
        "cpu": cpu if len(review.counts) > 1 else "",
        "opcode": shortened(check.observation.name, _LONGEST_NAME)
        if check.observation.name and not check.observation.opcode
        else opcode,
        "mode": mode,
        "path": path,
        "measured": measured_text(check),
        "model": check.model,
        "state": standing.state,
        "moved": movement_text(check, standing),
        "cause": shortened(cause.definition.name, _LONGEST_NAME) if cause else "",
    }


def _causes_text(review: Review, causes: Sequence["Cause"], most_rows: int) -> str:
    shown = causes[: most_rows or None]
    rows = [
        {
            "cpu": cause.cpu if len(review.counts) > 1 else "",
            "cause": shortened(cause.definition.name, _LONGEST_NAME),
            "line": cause.definition.location,
            "findings": len(cause.findings),
            "removes": cause.removes if cause.edit else None,
            "breaks": cause.breaks or None,
            "error": error_text(cause),
            "edit": cause.edit or _example(cause.findings[0]),
        }
        for cause in shown
    ]
    title = "Causes, by their findings and by how commonly compilers emit the opcodes:"
    text = f"{title}\n{shortened_table(rows, len(causes))}"
    notes = [error_note(causes)] if any(row["error"] for row in rows) else []
    if len(shown) < len(causes):
        part, whole = [sum(len(each.findings) for each in some) for some in (shown, causes)]
        notes.append(f"These have {part / whole:.0%} of the findings; `report --cause NAME` lists them.")
    return "\n".join([text, *notes])


def _example(check: Check) -> str:
    return f"for example {check.key.subject} {finding_text(check)}"


def conclusion(review: Review) -> str:
    states = Counter(standing.state for standing in review.standings.values())
    failing = sum(count for state, count in states.items() if review.fails(state))
    alarms = sum(states[state] for state in ALARMS)
    sentences = []
    if failing > alarms:
        advice = "`model patch` writes a fix, and --write-accepted accepts"
        sentences.append(f"{_counted(failing, 'finding')} not accepted. {advice}.")
    elif alarms:
        advice = (
            "Fix the model, or accept with --update-baseline"
            if failing
            else "This run does not fail for them"
        )
        sentences.append(f"{_counted(alarms, 'finding')} new or worse. {advice}.")
    elif states["first"]:
        sentences.append(
            f"{_counted(states['first'], 'finding')} recorded for the first time, as the baseline."
        )
    if changed := sum(map(_has_only_changed, review.standings.values())):
        sentences.append(f"{_counted(changed, 'value')} changed, with no new finding.")
    if not any(check.verdict in ("agrees", "differs") for check in review.checks):
        sentences.append("No value could be judged.")
    elif review.errors:
        sentences.append("Not everything could be judged.")
    return " ".join(sentences) or _NOTHING_NEW


def is_all_well(review: Review) -> bool:
    return conclusion(review) == _NOTHING_NEW


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
