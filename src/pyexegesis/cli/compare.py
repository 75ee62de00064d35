"""`pyexegesis compare`."""

import sys
from typing import Any

import click

from pyexegesis.cli.options import arch_option, model_option, output_options, warn
from pyexegesis.cli.reporting import accepted_option, db_option, top_option
from pyexegesis.formats.writing import write_records


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option("--against", metavar="RESULTS", help="For two models: the measurements that judge the patch.")
@db_option
@click.option("--cpu", metavar="ID", help="Judge the results again, by this CPU's model.")
@arch_option
@model_option
@click.option(
    "--fail-on",
    type=click.Choice(["change", "new", "any", "never"], case_sensitive=False),
    help="What exits 1. [default: change; with --against, new]",
)
@accepted_option
@top_option
@output_options()
def command(old: str, new: str, top: int, output_format: str, output: str | None, **options: Any) -> None:
    """Show what changed from OLD to NEW: two result files, runs, stats files or models.

    A run is a number, `latest` or `previous` in --db, or FILE:RUN. A model may be `bundled`.

    \b
    pyexegesis compare previous latest
    pyexegesis compare zen4.jsonl zen5.jsonl
    pyexegesis compare old.model new.model --against results.jsonl
    """
    from pyexegesis.api.compare import compare
    from pyexegesis.report.comparison import comparison_text

    kind, changes, fails = compare(old, new, **options, warn=warn)
    write_records(changes, output_format, output, lambda _: comparison_text(kind, changes, top))
    sys.exit(int(fails))
