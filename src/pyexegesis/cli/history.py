"""`pyexegesis history`."""

from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.cli.options import output_options
from pyexegesis.cli.reporting import db_option
from pyexegesis.formats.writing import Record, table, write_records

_COLUMNS = ("run", "started", "state", "cpu", "model_id", "records", "findings", "new", "fixed", "exit_code")


@click.group("history")
def command() -> None:
    """List or prune the runs that `validate` has stored."""


@command.command("list")
@db_option
@output_options()
def list_command(db: str | None, output_format: str, output: str | None) -> None:
    """List the runs, the oldest first. JSON adds their options and their hosts' metadata."""
    from pyexegesis.api.history import list_runs

    write_records(list_runs(db), output_format, output, _render)


@command.command("prune")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Keep the latest N runs.")
@click.option(
    "--older-than", "older_than_days", type=click.FloatRange(0), metavar="DAYS", help="Keep younger runs."
)
@click.option("--dry-run", is_flag=True, help="List what would go, and delete nothing.")
@db_option
@output_options()
def prune_command(db: str | None, output_format: str, output: str | None, **options: Any) -> None:
    """Delete runs and give their space back. Baselines stay."""
    from pyexegesis.api.history import prune

    deleted = prune(db, **options)
    write_records(deleted, output_format, output, _render)
    click.echo(f"Runs {'to delete' if options['dry_run'] else 'deleted'}: {len(deleted)}.", err=True)


def _render(records: Iterable[Record]) -> str:
    return table({name: record[name] for name in _COLUMNS} for record in records)
