"""`pyexegesis opcodes` and `predict`."""

from typing import Any

import click

from pyexegesis.cli.options import (
    WithExamples,
    arch_option,
    cpus_option,
    form_option,
    model_option,
    output_options,
    processor_options,
    warn,
    what_options,
)
from pyexegesis.formats.writing import write_records


@click.command("opcodes", cls=WithExamples)
@click.argument("pattern", nargs=-1)
@form_option
@processor_options
@output_options()
def opcodes_command(pattern: tuple[str, ...], output_format: str, output: str | None, **options: Any) -> None:
    """Find an opcode by name, mnemonic or assembly text.

    \b
    PATTERN may be, in any letter case:
      a name, or a part of one      {opcode}
      a glob                        '{glob}'
      a mnemonic, in any syntax     {mnemonic}
      instructions                  '{asm}'
    With none, every opcode is listed.
    """
    from pyexegesis.api.opcodes import find_opcodes
    from pyexegesis.report.opcodes import opcode_table

    records = find_opcodes(" ".join(pattern), **options)
    write_records(records, output_format, output, opcode_table)


@click.command("predict", cls=WithExamples)
@what_options
@cpus_option
@arch_option
@model_option
@output_options()
def predict_command(output_format: str, output: str | None, **options: Any) -> None:
    """Show what a scheduling model says. Nothing runs, so any CPU can be named.

    For code, show the cycles of one iteration of a loop, and what limits them.

    \b
      pyexegesis predict --opcode {opcode} --cpu {cpus}
      pyexegesis predict --asm '{asm}'
    """
    from pyexegesis.api.predict import predict
    from pyexegesis.report.predictions import model_line, prediction_table

    records = predict(**options, warn=warn)
    if output_format != "table":
        for record in {record["cpu"]: record for record in records if record["borrowed_from"]}.values():
            click.echo(model_line(record), err=True)
    write_records(records, output_format, output, prediction_table)
