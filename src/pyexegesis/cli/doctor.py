"""`pyexegesis doctor`"""

from typing import Any

import click

from pyexegesis.api.doctor import doctor
from pyexegesis.cli.options import model_option, output_options, tables_option
from pyexegesis.formats.writing import write_records
from pyexegesis.report.diagnosis import checks_text


@click.command("doctor")
@click.option("--core", type=click.IntRange(min=0), metavar="N", help="The core to examine.")
@tables_option
@model_option
@output_options()
def command(output_format: str, output: str | None, **options: Any) -> None:
    """Say what this machine can measure, what disturbs it, and the remedies. It changes nothing."""
    write_records([check._asdict() for check in doctor(**options)], output_format, output, checks_text)
