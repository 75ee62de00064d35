from collections.abc import Iterable

import click

from pyexegesis.api.opcodes import find_opcodes
from pyexegesis.cli.options import output_options, processor_options
from pyexegesis.formats.writing import Record, table, write_records
from pyexegesis.isa import ArchName

_X86_ADDRESS = "base, scale, index, displacement, segment"


@click.command()
@click.argument("pattern", nargs=-1)
@processor_options
@output_options()
def command(
    pattern: tuple[str, ...],
    cpu: str | None,
    arch: ArchName | None,
    model: str | None,
    output_format: str,
    output: str | None,
) -> None:
    """Find an opcode by name, mnemonic or assembly text.

    \b
    PATTERN may be, in any letter case:
      a name, or a part of one      ADD64rr
      a glob                        'VFMADD231PS*'
      an AT&T or Intel mnemonic     imulq
      an instruction                'add rax, [rbx]'
    With none, every opcode is listed.
    """
    records = find_opcodes(" ".join(pattern), cpu=cpu, arch=arch, model=model)
    write_records(records, output_format, output, _render)


def _render(records: Iterable[Record]) -> str:
    return table(map(_row, records))


def _row(record: Record) -> Record:
    row = {
        "opcode": record["opcode"],
        "example": record["asm"],
        "operands": ", ".join(record["operands"]).replace(_X86_ADDRESS, "memory") or None,
        "features": ", ".join("|".join(alternatives) for alternatives in record["features"]) or None,
    }
    if record["cpu"] is not None:
        answer = "pseudo" if "pseudo" in record["traits"] else "yes" if record["supported"] else "no"
        row[f"on {record['cpu']}"] = answer
    return row
