"""One self-contained page. Users' text enters it as JSON or escaped, never as markup."""

import base64
import hashlib
import json
from pathlib import Path

import jinja2

from pyexegesis.errors import InputError, Warn
from pyexegesis.report.html.data import fact_tables, page_data
from pyexegesis.report.summary import conclusion, is_all_well
from pyexegesis.report.tablegen.suggestions import judging_processors
from pyexegesis.validate.results import Results

_HERE = Path(__file__).parent
_SCRIPTS = ("common.js", "details.js", "tables.js", "scatter.js", "charts.js", "matrix.js", "main.js")


def html_text(results: Results, warn: Warn) -> str:
    try:
        processors = judging_processors(results)
    except InputError as error:
        warn(f"the page has no TableGen suggestions: {error}")
        processors = {}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["grouped"] = "{:,}".format
    script = "\n".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    data = json.dumps(page_data(results, processors), separators=(",", ":"), check_circular=False)
    review = results.review
    page = environment.get_template("page.html").render(
        results=results,
        review=review,
        conclusion=conclusion(review),
        is_all_well=is_all_well(review),
        models=review.model_ids,
        facts=fact_tables(results),
        # Within a script element only `<` can begin markup, and in JSON it occurs only in strings.
        data=data.replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=(_HERE / "page.css").read_text("utf-8"),
    )
    return page.encode(errors="replace").decode()
