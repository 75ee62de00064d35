from typing import Any

import click

from pyexegesis.api.opcodes import find_opcodes
from pyexegesis.cli.options import output_options, processor_options
from pyexegesis.formats.writing import write_records
from pyexegesis.report.opcodes import opcode_table


@click.command()
@click.argument("pattern", nargs=-1)
@processor_options
@output_options()
def command(pattern: tuple[str, ...], output_format: str, output: str | None, **options: Any) -> None:
    """Find an opcode by name, mnemonic or assembly text.

    \b
    PATTERN may be, in any letter case:
      a name, or a part of one      ADD64rr
      a glob                        'VFMADD231PS*'
      an AT&T or Intel mnemonic     imulq
      an instruction                'add rax, [rbx]'
    With none, every opcode is listed.
    """
    records = find_opcodes(" ".join(pattern), **options)
    write_records(records, output_format, output, opcode_table)
