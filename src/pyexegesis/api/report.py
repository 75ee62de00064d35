"""Reports from saved results. Nothing is measured, so any host will do."""

import os
import warnings
from collections.abc import Iterable

from pyexegesis.core.changes import FailOn
from pyexegesis.core.files import StrPath, open_output, protecting
from pyexegesis.core.processes import collector_paused
from pyexegesis.core.scope import listed
from pyexegesis.errors import InputError, Warn
from pyexegesis.validate import accepted as accepted_file
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.measured import model_file
from pyexegesis.validate.results import Results, Saved, load, results_of_run
from pyexegesis.validate.review import Review


@collector_paused()
def load_results(
    sources: StrPath | Iterable[StrPath] = (),
    *,
    db: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    accepted: StrPath | None = None,
    causes: str | Iterable[str] = (),
    classes: str | Iterable[str] = (),
    opcodes: str | Iterable[str] = (),
    warn: Warn = warnings.warn,
) -> Results:
    """Result files or runs; by default the latest run. With `cpu` or `model` they are judged again.

    `causes`, `classes` and `opcodes` keep only what they match. Each takes commas and globs.
    """
    model = model_file(model, warn)
    sources = listed(sources) or ["latest"]
    allowed = accepted_file.read_accepted(accepted)
    parts = [load(source, db, warn) for source in sources]
    saved = parts[0]
    if len(parts) > 1:
        saved = Saved(", ".join(map(str, sources)), [record for part in parts for record in part.records])
    options: dict[str, str | None] = {"model": os.path.abspath(model)} if model else {}
    if cpu or model:
        again = saved.rejudged(warn, cpu, arch, model)
        if any(
            (old.observation.cpu, old.assessment.model_id) != (new.observation.cpu, new.assessment.model_id)
            for old, new in zip(saved.records, again.records, strict=True)
        ):
            saved, options = again, {"model": None} | options
    allowed.check_names({each.observation.cpu for each in saved.records}, warn)
    run = saved.run
    fail_on: FailOn = run.options["fail_on"] if run else "new"
    judged_by = ({**run.options, **options} if run else options).get("model")
    review = Review(saved.merged(), saved.standings, allowed, fail_on, run.errors if run else (), judged_by)
    if causes or classes or opcodes:
        from pyexegesis.validate.filters import filtered

        review = filtered(review, causes, classes, opcodes)
    files = [os.path.abspath(path) for path in (*sources, accepted) if path and os.path.isfile(path)]
    if run:
        with Database(saved.db) as database:
            return results_of_run(database, run.id, review, **options)._replace(files=files)
    named = [
        f"{os.path.abspath(each.db)}:{each.run.id}" if each.db and each.run else os.path.abspath(each.source)
        for each in parts
    ]
    return Results(review, str(saved.source), options, files=files, sources=named)


@collector_paused()
def write_html(results: Results, path: StrPath | None, warn: Warn = warnings.warn) -> None:
    from pyexegesis.report.html import html_text

    causes = results.review.causes
    for cpu in sorted({each.cpu for each in causes} - {each.cpu for each in causes if each.edit}):
        warn(f"the causes on {cpu} have no lines or edits, as the source of its model is not at hand")
    _write(html_text(results), path, results)


@collector_paused()
def write_junit(results: Results, path: StrPath | None) -> None:
    from pyexegesis.report.junit import junit_text

    _write(junit_text(results), path, results)


def write_accepted(results: Results, path: StrPath) -> None:
    if results.review.errors:
        raise InputError(
            f"{path} is left as it was, since not everything could be judged: {results.review.errors[0]}"
        )
    accepted_file.write_accepted(results.review.checked, path)


def write_tablegen(results: Results, path: StrPath | None, like: str | None = None) -> None:
    """Changes to the model that fit the findings; or, with `like`, a new model made from that CPU's."""
    from pyexegesis.report.tablegen.draft import draft_text
    from pyexegesis.report.tablegen.suggestions import suggestions_text

    _write(draft_text(results, like) if like else suggestions_text(results), path, results)


def _write(text: str, path: StrPath | None, results: Results) -> None:
    with protecting(results.inputs), open_output(path) as stream:
        stream.write(text)
