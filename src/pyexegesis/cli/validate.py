"""`pyexegesis validate` and `report`."""

import os
import sys
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import click

from pyexegesis.cli.exits import say
from pyexegesis.cli.options import (
    WithExamples,
    accepted_option,
    arch_option,
    choice_option,
    code_error_option,
    db_option,
    file_option,
    html_option,
    measuring_options,
    model_option,
    output_options,
    together,
    top_option,
    warn,
    what_options,
    with_progress,
)
from pyexegesis.core.files import declare_output
from pyexegesis.formats.writing import write_records

if TYPE_CHECKING:
    from pyexegesis.validate.results import Results


def _declare_accepted(path: str) -> None:
    from pyexegesis.validate.accepted import read_accepted

    declare_output(path, "update")
    if os.path.isfile(path):
        read_accepted(path)


report_options = together(
    accepted_option,
    file_option("--write-accepted", declare=_declare_accepted, help="Add the findings to such a file."),
    html_option,
    file_option("--junit", declare=declare_output, help="Write JUnit XML."),
    code_error_option,
    top_option,
    output_options(),
)


validation_options = together(
    click.option(
        "--mode",
        "modes",
        metavar="MODE",
        multiple=True,
        help="latency, inverse_throughput or uops; or machine, for the core as a whole. [default: all]",
    ),
    what_options,
    measuring_options,
    db_option,
    click.option("--resume", is_flag=True, help="Finish a run that was cut short, if there is one."),
    click.option("--update-baseline", is_flag=True, help="Accept all that this run finds."),
    choice_option("--fail-on", ["new", "any", "never"], "The findings that exit 1.", "new"),
    report_options,
)


class Reports(NamedTuple):
    """The values of `report_options`, but for --accepted."""

    write_accepted: str | None
    html: str | None
    junit: str | None
    code_error: str | None
    top: int
    output_format: str
    output: str | None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        return cls._make(options.pop(name) for name in cls._fields)

    @property
    def show_snippets(self) -> bool:
        return self.html is not None or self.junit is not None or self.output_format != "table"

    def write_files(self, results: "Results") -> None:
        from pyexegesis.api import report

        if self.html is not None:
            report.write_html(results, self.html, warn)
        if self.junit is not None:
            report.write_junit(results, self.junit)
        if self.code_error is not None:
            write_records([each.as_record() for each in results.review.code_errors], "json", self.code_error)
        if self.write_accepted is not None:
            report.write_accepted(results, self.write_accepted)

    def write_data(self, results: "Results") -> None:
        """The summary, or the records. Standard output is left to a report that was sent there."""
        from pyexegesis.report.summary import summary_text

        if self.output is not None or "-" not in (
            self.write_accepted,
            self.html,
            self.junit,
            self.code_error,
        ):
            records = results.review.as_records()
            write_records(records, self.output_format, self.output, lambda _: summary_text(results, self.top))


@click.command("validate", cls=WithExamples)
@validation_options
def validate_command(**options: Any) -> None:
    """Check a scheduling model against this machine: by default, every opcode in every mode.

    The first run is the baseline. After it, a new finding exits 1, and a host too noisy to judge exits 3.

    \b
    pyexegesis validate --html report.html
    pyexegesis validate --opcode '{glob}' --model mine.model --fail-on any
    """
    from pyexegesis.api.validate import validate

    reports = Reports.take_from(options)
    results = validate(**options, keep_snippets=reports.show_snippets, warn=warn, progress=with_progress)
    conclude(results, reports)


def conclude(results: "Results", reports: Reports) -> NoReturn:
    review = results.review
    if review.errors and reports.write_accepted:
        warn(f"{reports.write_accepted} is left as it was, since not everything could be judged")
        reports = reports._replace(write_accepted=None)
    reports.write_files(results)
    reports.write_data(results)
    for error in review.errors:
        say(f"Error: {error}")
    sys.exit(review.exit_code)


@click.command("report")
@click.argument("sources", metavar="[RESULTS]...", nargs=-1)
@db_option
@click.option("--cpu", metavar="ID", help="Judge again, by this CPU's model. [default: the saved verdicts]")
@arch_option
@model_option
@click.option(
    "--cause", "causes", metavar="NAMES", multiple=True, help="Only these: names, FILE:LINE or globs."
)
@click.option("--class", "classes", metavar="NAMES", multiple=True, help="Only these scheduling classes.")
@click.option("--opcode", "opcodes", metavar="NAMES", multiple=True, help="Only these: commas and globs.")
@click.option("--tablegen", is_flag=True, help="Print TableGen that fits the model to the findings.")
@click.option("--like", metavar="CPU", help="With --tablegen: draft a whole model, starting from this CPU's.")
@report_options
def report_command(sources: tuple[str, ...], tablegen: bool, like: str | None, **options: Any) -> None:
    """Make a summary, HTML, JUnit or TableGen from saved results.

    RESULTS are files of ours or of llvm-exegesis's, or runs: a number, `latest` (the default) or `previous`.

    \b
    pyexegesis report --html report.html
    pyexegesis report --cause 'WriteFAdd*'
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
