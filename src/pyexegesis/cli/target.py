"""`pyexegesis target`."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.api import target as api
from pyexegesis.cli.options import Commands, arch_option, model_option, output_options, together
from pyexegesis.core.target_ids import incompatibility, parse
from pyexegesis.formats.writing import Record, write_records

_options = together(arch_option, model_option, output_options())


@click.group("target", cls=Commands)
def command() -> None:
    """Normalise and compare target IDs, which are a CPU or GPU with features, as in gfx908:sramecc+:xnack-.

    The ID `native` is this host, with every feature explicit.
    """


@command.command()
@click.argument("target", metavar="ID")
@_options
def canonical(target: str, output_format: str, output: str | None, **where: Any) -> None:
    """Check an ID, and print it with its alias resolved and its features sorted."""
    text = api.canonical(target, **where)
    record = {"id": text, **parse(text)._asdict()}
    write_records([record], output_format, output, lambda _: text)


@command.command()
@click.argument("provided")
@click.argument("requested")
@_options
def compatible(provided: str, requested: str, output_format: str, output: str | None, **where: Any) -> None:
    """Say whether what was made for PROVIDED suits a machine that is REQUESTED. Exits 1 if not."""
    provided, requested = api.canonical(provided, **where), api.canonical(requested, **where)
    reason = incompatibility(parse(provided), parse(requested))
    record = {"provided": provided, "requested": requested, "compatible": reason is None, "reason": reason}
    text = f"incompatible: {reason}" if reason else "compatible"
    write_records([record], output_format, output, lambda _: text)
    sys.exit(reason is not None)


@command.command()
@click.argument("targets", metavar="ID...", nargs=-1, required=True)
@_options
def conflicts(targets: tuple[str, ...], output_format: str, output: str | None, **where: Any) -> None:
    """Find IDs of one processor that name different features. Exits 1 if there are any."""
    records = [
        {
            "first": first,
            "second": second,
            "features": sorted(parse(first).features.keys() ^ parse(second).features.keys()),
        }
        for first, second in api.conflicts(targets, **where)
    ]
    write_records(records, output_format, output, _conflict_lines)
    sys.exit(bool(records))


def _conflict_lines(records: Iterable[Record]) -> str:
    lines = (
        f"{each['first']} conflicts with {each['second']}: only one sets {', '.join(each['features'])}"
        for each in records
    )
    return "\n".join(lines) or "no conflicts"
