"""`pyexegesis validate`."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

from pyexegesis.cli.exits import say
from pyexegesis.cli.measuring import measuring_options, with_progress
from pyexegesis.cli.options import together, warn, what_options
from pyexegesis.cli.reporting import Reports, db_option, report_options

if TYPE_CHECKING:
    from pyexegesis.validate.results import Results

validation_options = together(
    click.option(
        "--mode",
        "modes",
        metavar="MODE",
        multiple=True,
        help="latency, inverse_throughput or uops. [default: all]",
    ),
    what_options,
    measuring_options,
    db_option,
    click.option("--resume", is_flag=True, help="Finish a run that was cut short, if there is one."),
    click.option("--update-baseline", is_flag=True, help="Accept all that this run finds."),
    click.option(
        "--fail-on",
        type=click.Choice(["new", "any", "never"], case_sensitive=False),
        default="new",
        show_default=True,
        help="The findings that exit 1.",
    ),
    report_options,
)


@click.command("validate")
@validation_options
def command(**options: Any) -> None:
    """Check a scheduling model against this machine: by default, every opcode in every mode.

    The first run is the baseline. After it, a new finding exits 1, and a host too noisy to judge exits 3.

    \b
    pyexegesis validate --html report.html
    pyexegesis validate --opcode 'VPERM*' --model mine.model --fail-on any
    """
    from pyexegesis.api.validate import validate

    reports = Reports.take_from(options)
    conclude(validate(**options, warn=warn, progress=with_progress), reports)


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
