"""`pyexegesis table`."""

from typing import Any

import click
from click.core import ParameterSource

from pyexegesis.cli.options import (
    WithExamples,
    db_option,
    form_option,
    html_option,
    measuring_options,
    opcode_options,
    output_options,
    warn,
    with_progress,
)
from pyexegesis.formats.writing import write_records


@click.command("table", cls=WithExamples)
@click.argument("sources", metavar="[RESULTS]...", nargs=-1)
@opcode_options
@form_option
@db_option
@measuring_options
@html_option
@output_options()
@click.pass_context
def table_command(
    ctx: click.Context, /, html: str | None, output_format: str, output: str | None, **options: Any
) -> None:
    """Write the instruction table of a CPU: latency, throughput, uops and ports, a row for each form.

    RESULTS are whatever `report` takes. Without them this machine is measured, for a whole table on
    every physical core.

    \b
    pyexegesis table --html table.html -o table.csv
    pyexegesis table --form {mnemonic}
    """
    from pyexegesis.api.table import table, write_csv, write_html
    from pyexegesis.report.instructions import instructions_table

    defaults = {name for name in ctx.params if ctx.get_parameter_source(name) is ParameterSource.DEFAULT}
    if "jobs" in defaults:
        del options["jobs"]
    rows = table(**options, warn=warn, progress=with_progress)
    if html:
        write_html(rows, html)
    if output_format == "csv" or ("output_format" in defaults and (output or "").lower().endswith(".csv")):
        write_csv(rows, output)
    elif output or not html or "output_format" not in defaults:
        write_records(rows, output_format, output, instructions_table)
