"""Loading saved results, from a file or from a run in a history."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from pyexegesis.analysis.checks import Result
from pyexegesis.analysis.rejudge import rejudge
from pyexegesis.core.changes import Standing
from pyexegesis.core.files import StrPath, is_database
from pyexegesis.core.keys import Key, RecordKey, record_key
from pyexegesis.core.scope import Scope
from pyexegesis.errors import Warn
from pyexegesis.formats.checking import with_edits
from pyexegesis.formats.reading import read_file
from pyexegesis.validate.history.database import Database
from pyexegesis.validate.history.runs import StoredRun, find_run, is_run_name, list_runs
from pyexegesis.validate.history.stored import RECENT_RUNS, load_records, load_standings, load_trend
from pyexegesis.validate.review import Review
from pyexegesis.validate.two_speeds import with_both_speeds

_MOST_TRENDS = 2000  # each takes a query for every run
_MOST_REPEATS = 30  # more say nothing new, and each copies the earlier ones


class Saved(NamedTuple):
    source: StrPath  # as the user named it
    records: list[Result]
    # Of a run in a history:
    db: StrPath | None = None
    run: StoredRun | None = None
    standings: dict[Key, Standing] | None = None  # if it came to its end

    def rejudged(self, warn: Warn, cpu: str | None, arch: str | None, model: StrPath | None) -> "Saved":
        return self._replace(records=rejudge(self.records, warn, cpu, arch, model), standings=None)

    def merged(self) -> list[Result]:
        """`merge_results` of them. A run that came to its end has done that itself."""
        return merge_results(self.records) if self.standings is None else self.records


class Results(NamedTuple):
    """A review, with what is known of where its results came from."""

    review: Review
    name: str  # the files, or the run
    options: Mapping[str, Any] = {}  # as the run was given them; `model` is the file that judged them
    run: StoredRun | None = None
    history: Sequence[StoredRun] = ()  # the latest finished runs on these CPUs, up to this one
    trends: Mapping[RecordKey, Sequence[float | None]] = {}  # in those runs, of the records that moved
    files: Sequence[str] = ()  # that they were read from
    sources: Sequence[str] = ()  # as `report` takes them, in any directory

    @property
    def inputs(self) -> list[str]:
        """The files that no report of these results may replace."""
        named = map(self.options.get, ("model", "tables", "accepted"))
        return [*self.files, *map(str, Scope.from_options(self.options).files), *filter(None, named)]


def _run_named(source: StrPath, db: StrPath | None) -> tuple[StrPath | None, str] | None:
    """`12`, `latest` or `previous` in `db`; `FILE:12` in another history; or `FILE` for its latest run."""
    if is_database(source):
        return source, "latest"
    file, _, name = os.fspath(source).rpartition(":")
    if not is_run_name(name) or (os.path.exists(source) and db is None):
        return None
    return db if file in ("", "run") else file, name


def load(source: StrPath, db: StrPath | None, warn: Warn) -> Saved:
    """With the verdicts that were saved. Records that no model has judged are judged now."""
    if named := _run_named(source, db):
        db, name = named
        with Database(db) as database:
            run = find_run(database, name)
            if not run.finished:
                warn(
                    f"run {run.id} is {run.state}, so it is not whole and its differences may be unconfirmed"
                )
            records = list(load_records(database, run.id).values())
            standings = load_standings(database, run.id, records) if run.is_judged else None
            return Saved(source, records, database.path, run, standings)
    records = list(map(with_edits, read_file(source, warn)))
    judged = iter(rejudge(list(filter(_is_unjudged, records)), warn))
    return Saved(source, [next(judged) if _is_unjudged(each) else each for each in records])


def _is_unjudged(result: Result) -> bool:
    said = result.assessment
    return result.observation.value is not None and said.model is None and not said.model_id


def merge_results(records: Iterable[Result]) -> list[Result]:
    """One for each CPU, opcode and mode. Later records of the same count as repeats of the first."""
    merged: dict[tuple[str, str, str], Result] = {}
    more: dict[tuple[str, str, str], int] = {}
    for record in records:
        seen = record.observation
        key = seen.cpu, seen.subject, seen.mode
        first = merged.setdefault(key, record)
        if first.observation.status != "ok":
            merged[key] = record
        elif first is not record and seen.status == "ok" and more.get(key, 0) < _MOST_REPEATS:
            more[key] = more.get(key, 0) + 1
            merged[key] = first.with_repeat(record, [check.key.path for check in record.checks])
    return with_both_speeds(list(merged.values()))


def results_of_run(database: Database, number: int, review: Review, **options: Any) -> Results:
    """With the runs that led up to it. `options` replace those that it was given."""
    run = find_run(database, str(number))
    history = [
        each
        for each in list_runs(database)
        if each.id <= number and each.finished and each.counts.keys() & review.counts.keys()
    ]
    history = history[-RECENT_RUNS:]
    keys = dict.fromkeys(
        record_key(check.observation) for check, standing in review.findings if standing.moved
    )
    trends = {
        key: load_trend(database, [each.id for each in history], key) for key in islice(keys, _MOST_TRENDS)
    }
    name = f"Run {number} in {database.path}"
    if resumed := run.options.get("resumed"):
        name += f", started at {run.started} and resumed at {resumed}"
    sources = [f"{os.path.abspath(database.path)}:{number}"]
    return Results(review, name, run.options | options, run, history, trends, sources=sources)
