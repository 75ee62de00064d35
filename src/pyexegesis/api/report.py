"""Reports from saved results. Nothing is measured, so any host will do."""

import os
import warnings
from collections.abc import Iterable

from pyexegesis.api.analyze import judge_again
from pyexegesis.core.files import StrPath, open_output, protecting
from pyexegesis.errors import InputError, Warn
from pyexegesis.model.processor import Processor, resolve
from pyexegesis.validate import accepted as accepted_file
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.results import Results
from pyexegesis.validate.review import FailOn, Review, standings_against
from pyexegesis.validate.saved import checked_records, load, results_of_run, run_named


def load_results(
    sources: Iterable[StrPath] = (),
    *,
    db: StrPath | None = None,
    cpu: str | None = None,
    arch: str | None = None,
    model: StrPath | None = None,
    accepted: StrPath | None = None,
    warn: Warn = warnings.warn,
) -> Results:
    """Result files or runs; by default the latest run. With `cpu` or `model` they are judged again."""
    sources = list(sources) or ["latest"]
    allowed = accepted_file.read_accepted(accepted)
    saved = [load(source, db, warn) for source in sources]
    records = [record for each in saved for record in each.records]
    run, standings = saved[0][1:] if len(saved) == 1 else (None, None)
    options: dict[str, str | None] = {"model": os.path.abspath(model)} if model else {}
    if cpu or model:
        judged = judge_again(records, cpu=cpu, arch=arch, model=model, warn=warn)
        if any(
            (old.cpu, old.model_id) != (new.cpu, new.model_id)
            for old, new in zip(records, judged, strict=True)
        ):
            records, standings, options = judged, None, {"model": None} | options
    checked = checked_records(records)
    allowed.check_names({record.cpu for record in records}, warn)
    if standings is None:
        standings = standings_against(None, (check for _, checks in checked for check in checks))
    fail_on: FailOn = run.options["fail_on"] if run else "new"
    review = Review(checked, standings, allowed, fail_on, run.errors if run else ())
    files = [os.path.abspath(path) for path in (*sources, accepted) if path and os.path.isfile(path)]
    if run and (named := run_named(sources[0], db)):
        with Database(named.db) as database:
            return results_of_run(database, run.id, review, **options)._replace(files=files)
    return Results(review, ", ".join(map(str, sources)), options, files=files)


def write_html(results: Results, path: StrPath | None, warn: Warn = warnings.warn) -> None:
    from pyexegesis.report.html import html_text

    try:
        processors = _processors(results)
    except InputError as error:
        warn(f"the page has no TableGen suggestions: {error}")
        processors = {}
    _write(html_text(results, processors), path, results)


def write_junit(results: Results, path: StrPath | None) -> None:
    from pyexegesis.report import junit

    with protecting(results.inputs), open_output(path) as stream:
        junit.write_junit(results, stream)


def write_accepted(results: Results, path: StrPath) -> None:
    if results.review.errors:
        raise InputError(
            f"{path} is left as it was, since not everything could be judged: {results.review.errors[0]}"
        )
    accepted_file.write_accepted(results.review.checks, results.review.records, path)


def write_tablegen(results: Results, path: StrPath | None, like: str | None = None) -> None:
    """Changes to the model that fit the findings; or, with `like`, a new model made from that CPU's."""
    _write(_draft(results, like) if like else _suggestions(results), path, results)


def _suggestions(results: Results) -> str:
    from pyexegesis.report.tablegen.suggestions import suggestions_text

    processors = _processors(results)
    if not processors:
        cpus = ", ".join(results.review.counts) or "these results"
        raise InputError(f"no model judged {cpus}; draft one from the nearest with --like CPU")
    return suggestions_text(results.review, processors)


def _draft(results: Results, like: str) -> str:
    from pyexegesis.report.tablegen.draft import draft_text

    records, file = results.review.records, results.options.get("model")
    if len(cpus := list(results.review.counts)) != 1:
        raise InputError(
            f"--like drafts a model for one CPU, and these results are of {', '.join(cpus) or 'none'}"
        )
    template = resolve(like, records[0].arch, file)
    if template.model is None or not template.model.machine.has_classes:
        raise InputError(f"{template.id} has no scheduling classes to start from; give --like another CPU")
    checked = checked_records(judge_again(records, cpu=like, arch=template.arch, model=file))
    return draft_text([check for _, checks in checked for check in checks], cpus[0], template, template.model)


def _processors(results: Results) -> dict[str, Processor]:
    """Those whose models gave the verdicts."""
    judged = {
        (each.cpu, each.arch, each.model_id) for each in results.review.records if each.model is not None
    }
    processors = {}
    for cpu, arch, model_id in sorted(judged, key=str):
        try:
            processor = resolve(cpu, arch, results.options.get("model"))
            problem = f"and not {processor.model_id}" if model_id not in (None, processor.model_id) else ""
        except InputError as error:
            problem = f"which is not at hand ({error})"
        if problem:
            raise InputError(
                f"{cpu} was judged by {model_id}, {problem}; give that file, or another, with --model"
            )
        processors[cpu] = processor
    return processors


def _write(text: str, path: StrPath | None, results: Results) -> None:
    with protecting(results.inputs), open_output(path) as stream:
        stream.write(text)
