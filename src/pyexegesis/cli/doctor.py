"""`pyexegesis doctor`"""

import textwrap
from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.api.doctor import doctor
from pyexegesis.cli.options import model_option, output_options, tables_option
from pyexegesis.errors import printable
from pyexegesis.formats.writing import Record, write_records

_INDENT = 28
_WIDTH = 110


@click.command("doctor")
@click.option("--core", type=click.IntRange(min=0), metavar="N", help="The core to examine.")
@tables_option
@model_option
@output_options()
def command(output_format: str, output: str | None, **options: Any) -> None:
    """Say what this machine can measure, what disturbs it, and the remedies. It changes nothing."""
    write_records([check._asdict() for check in doctor(**options)], output_format, output, _report)


def _report(checks: Iterable[Record]) -> str:
    lines = []
    for check in checks:
        lines += _wrapped(f"{check['check']:15}{check['status']}", check["detail"])
        if check["remedy"]:
            lines += _wrapped("", f"remedy: {check['remedy']}")
    return "\n".join(lines)


def _wrapped(label: str, text: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        _WIDTH,
        initial_indent=label.ljust(_INDENT),
        subsequent_indent=" " * _INDENT,
        break_on_hyphens=False,
    )
