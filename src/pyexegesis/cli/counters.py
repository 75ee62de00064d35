"""`pyexegesis counters`."""

from typing import Any

import click

from pyexegesis.api import counters as api
from pyexegesis.cli.options import arch_option, core_option, model_option, output_options, tables_option, warn
from pyexegesis.formats.writing import write_records
from pyexegesis.report.counters import cpu_table, list_table, trial_table


@click.command("counters")
@click.argument("cpu", required=False)
@click.option("--list", "list_all", is_flag=True, help="Show every CPU.")
@click.option("--check", is_flag=True, help="Open each event on this host, and say which count.")
@core_option("The core to look up or check.")
@tables_option
@arch_option
@model_option
@output_options()
def command(
    cpu: str | None,
    list_all: bool,
    check: bool,
    core: int | None,
    output_format: str,
    output: str | None,
    **sources: Any,
) -> None:
    """Show the events that count cycles, uops and ports on CPU, or on this host."""
    if list_all and (cpu or check):
        raise click.UsageError("--list shows every CPU, so it goes with neither a CPU nor --check")
    if list_all:
        write_records(list(api.list_counters(**sources)), output_format, output, list_table)
    elif check:
        records = api.check_counters(cpu, core=core, **sources, warn=warn)
        write_records(records, output_format, output, trial_table)
    else:
        record = api.counters(cpu, core=core, **sources)
        write_records([record], output_format, output, cpu_table)
