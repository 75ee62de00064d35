"""A validation's report as one self-contained page."""

from collections import Counter
from functools import partial

from pyexegesis.report import code_error
from pyexegesis.report.causes import error_note
from pyexegesis.report.html.data import page_data
from pyexegesis.report.html.facts import fact_tables
from pyexegesis.report.html.page import page_text
from pyexegesis.report.summary import conclusion, is_all_well
from pyexegesis.validate.results import Results

_SCRIPTS = (
    "common.js",
    "causes.js",
    "details.js",
    "scatter.js",
    "history.js",
    "matrix.js",
    "tags.js",
    "main.js",
)


def html_text(results: Results) -> str:
    review = results.review
    return page_text(
        "page.html",
        _SCRIPTS,
        page_data(results),
        results=results,
        review=review,
        conclusion=conclusion(review),
        is_all_well=is_all_well(review),
        models=review.model_ids,
        facts=fact_tables(review),
        code_errors=code_error.shown_errors(review.code_errors),
        code_words=code_error,
        error_note=error_note(review.causes).capitalize(),
        tiles=partial(_tiles, has_baseline=results.run is not None),
    )


def _tiles(counts: Counter[str], has_baseline: bool) -> list[tuple[str, int, str]]:
    """Each has the filter that lists its values, if one does, their count and a label."""
    changes = [("new", counts["new"] + counts["worse"], "new or worse"), ("fixed", counts["fixed"], "fixed")]
    return [
        *(changes if has_baseline else ()),
        ("differs", counts["differs"], "values differ"),
        ("agrees", counts["agrees"], "agree"),
        ("inconclusive", counts["inconclusive"], "inconclusive"),
        ("", counts["ok"], "records measured"),
        ("unstable", counts["unstable"] + counts["failed"], "unstable or failed"),
        ("", counts["unsupported"], "unsupported"),
    ]
