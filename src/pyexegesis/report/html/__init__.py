"""A validation's report as one self-contained page."""

from pyexegesis.errors import InputError, Warn
from pyexegesis.report.html.data import fact_tables, page_data
from pyexegesis.report.html.page import page_text
from pyexegesis.report.summary import conclusion, is_all_well
from pyexegesis.report.tablegen.suggestions import judging_processors
from pyexegesis.validate.results import Results

_SCRIPTS = ("common.js", "details.js", "scatter.js", "charts.js", "matrix.js", "main.js")


def html_text(results: Results, warn: Warn) -> str:
    try:
        processors = judging_processors(results)
    except InputError as error:
        warn(f"the page has no TableGen suggestions: {error}")
        processors = {}
    review = results.review
    return page_text(
        "page.html",
        _SCRIPTS,
        page_data(results, processors),
        results=results,
        review=review,
        conclusion=conclusion(review),
        is_all_well=is_all_well(review),
        models=review.model_ids,
        facts=fact_tables(results),
    )
