from typing import Any

import click

from pyexegesis.api.predict import predict
from pyexegesis.cli.options import arch_option, model_option, output_options, warn, what_options
from pyexegesis.formats.writing import write_records
from pyexegesis.report.predictions import model_line, prediction_table

cpus_option = click.option(
    "--cpu", metavar="ID", multiple=True, help="Repeat it, or use commas, for several. [default: this host]"
)


@click.command("predict")
@what_options
@cpus_option
@arch_option
@model_option
@output_options()
def command(output_format: str, output: str | None, **options: Any) -> None:
    """Show what a scheduling model says. Nothing runs, so any CPU can be named.

    For assembly, also show the cycles of one pass in a loop, and what limits them.

    \b
      pyexegesis predict --opcode IMUL64rr --cpu haswell --cpu znver4
      pyexegesis predict --asm 'imul %rbx, %rax; add %rax, %rcx'
    """
    records = predict(**options, warn=warn)
    if output_format != "table":
        for record in {record["cpu"]: record for record in records if record["borrowed_from"]}.values():
            click.echo(model_line(record), err=True)
    write_records(records, output_format, output, prediction_table)
