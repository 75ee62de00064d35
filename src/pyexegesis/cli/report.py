"""`pyexegesis report`."""

from typing import Any

import click

from pyexegesis.cli.options import arch_option, model_option, warn
from pyexegesis.cli.reporting import Reports, db_option, report_options


@click.command("report")
@click.argument("sources", metavar="[RESULTS]...", nargs=-1)
@db_option
@click.option("--cpu", metavar="ID", help="Judge again, by this CPU's model. [default: the saved verdicts]")
@arch_option
@model_option
@click.option("--tablegen", is_flag=True, help="Print TableGen that fits the model to the findings.")
@click.option("--like", metavar="CPU", help="With --tablegen: draft a whole model, starting from this CPU's.")
@report_options
def command(sources: tuple[str, ...], tablegen: bool, like: str | None, **options: Any) -> None:
    """Make a summary, HTML, JUnit or TableGen from saved results.

    RESULTS are files of ours or of llvm-exegesis's, or runs: a number, `latest` (the default) or `previous`.

    \b
    pyexegesis report --html report.html
    pyexegesis report results.jsonl --tablegen -o fixes.td
    """
    from pyexegesis.api.report import load_results, write_tablegen

    if like and not tablegen:
        raise click.UsageError("--like drafts TableGen, so it needs --tablegen")
    reports = Reports.take_from(options)
    results = load_results(sources, **options, warn=warn)
    for error in results.review.errors:
        warn(error)
    if tablegen:  # first, since it may be refused
        write_tablegen(results, reports.output, like)
    reports.write_files(results)
    if not tablegen:
        reports.write_data(results)
