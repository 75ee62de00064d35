"""`pyexegesis stats`."""

from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.api.stats import stats
from pyexegesis.cli.options import output_options, processor_options, warn
from pyexegesis.formats.writing import Record, shortened, table, write_records

# A mangled name is cut in the middle, since overloads and clones differ at the end.
_LONGEST_NAME, _KEPT_END = 48, 12


@click.command("stats")
@click.argument("file")
@processor_options
@click.option("--verbose", "-v", is_flag=True, help="Add dependencies, live ranges, mnemonics and blocks.")
@output_options()
def command(file: str, output_format: str, output: str | None, **options: Any) -> None:
    """Give static statistics for each function in FILE: `gcc -S` or `clang -S` output, or an ELF file."""
    write_records(stats(file, warn=warn, **options), output_format, output, _render)


def _render(records: Iterable[Record]) -> str:
    records = list(records)
    detailed = [record for record in records if record["verbose"]]
    tables = [
        table(map(_summary, records)),
        table(map(_details, detailed)),
        table({"function": _name(record), **block} for record in detailed for block in record["blocks"]),
        table({"function": _name(record), "note": note} for record in records for note in record["notes"]),
    ]
    return "\n\n".join(filter(None, tables))


def _name(record: Record) -> str:
    name: str = record["name"]
    if len(name) <= _LONGEST_NAME:
        return name
    return shortened(name, _LONGEST_NAME - _KEPT_END) + name[-_KEPT_END:]


def _summary(record: Record) -> Record:
    pressure = record["max_register_pressure"]
    return {
        "function": _name(record),
        "instructions": record["instructions"],
        "blocks": len(record["blocks"]),
        "loops": record["loops"],
        "cycles": record["static_cycles"],
        "stalls": record["stall_cycles"],
        "weighted": record["loop_weighted_cycles"],
        "live gpr": pressure["gpr"],
        "live vector": pressure["vector"],
        "spills": record["spills"],
        "fills": record["fills"],
        "stack": record["stack_bytes"],
        "barriers": record["barriers"],
    }


def _details(record: Record) -> Record:
    verbose = record["verbose"]
    return {
        "function": _name(record),
        "alu": verbose["alu_instructions"],
        "partial writes": verbose["partial_register_writes"],
        "byte rmw": verbose["byte_read_modify_writes"],
        "back to back": verbose["back_to_back_dependencies"],
        "after load": verbose["load_dependencies"],
        "live ranges": verbose["live_ranges"],
        "global": verbose["global_live_ranges"],
        "interferences": verbose["interference_edges"],
        "max neighbors": verbose["max_neighbors"],
    }
