"""A validation's report as one self-contained page."""

from collections import Counter
from functools import partial

from pyexegesis.report import code_error
from pyexegesis.report.causes import error_note
from pyexegesis.report.html.data import fact_tables, page_data
from pyexegesis.report.html.page import page_text
from pyexegesis.report.summary import conclusion, is_all_well
from pyexegesis.validate.results import Results

_SCRIPTS = ("common.js", "causes.js", "details.js", "scatter.js", "history.js", "matrix.js", "main.js")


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
        facts=fact_tables(results),
        code_errors=code_error.shown_errors(review.code_errors),
        code_words=code_error,
        error_note=error_note(review.causes).capitalize(),
        tiles=partial(_tiles, has_baseline=results.run is not None),
    )


def _tiles(counts: Counter[str], has_baseline: bool) -> list[tuple[str, int, str]]:
    """Each has the filter that lists its values, their count and a label."""
    changes = [("new", counts["new"] + counts["worse"], "new or worse"), ("fixed", counts["fixed"], "fixed")]
    return [
        ("agrees", counts["agrees"], "values agree"),
        ("differs", counts["differs"], "differ"),
        ("inconclusive", counts["inconclusive"], "inconclusive"),
        *(changes if has_baseline else ()),
        ("unstable", counts["unstable"] + counts["failed"], "unstable or failed"),
    ]
