"""`pyexegesis stats`."""

from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.api.stats import stats
from pyexegesis.cli.options import output_options, processor_options, warn
from pyexegesis.formats.writing import (
    Record,
    drop_empty_columns,
    shortened,
    shortened_inside,
    table,
    write_records,
)


@click.command("stats")
@click.argument("file")
@click.option("--function", metavar="GLOB", multiple=True, help="Only these functions.")
@processor_options
@click.option("--verbose", "-v", is_flag=True, help="Add dependencies, live ranges, mnemonics and blocks.")
@output_options()
def command(file: str, output_format: str, output: str | None, **options: Any) -> None:
    """Give static statistics for each function in FILE: assembly text, an ELF file or an archive."""
    write_records(stats(file, warn=warn, **options), output_format, output, _render)


def _render(records: Iterable[Record]) -> str:
    records = list(records)
    detailed = [record for record in records if record["verbose"]]
    summaries = list(map(_summary, records))
    loops = [(record, loop) for record in records for loop in record["inner_loops"]]
    loop_rows = [{"member": record["member"] or "", **_loop(loop)} for record, loop in loops]
    drop_empty_columns(summaries, ["member"])
    drop_empty_columns(loop_rows, ["member", "left out"])
    tables = [
        table(summaries),
        table(loop_rows),
        table(map(_details, detailed)),
        table({"function": _name(record), **block} for record in detailed for block in record["blocks"]),
        table({"function": _name(record), "note": note} for record in records for note in record["notes"]),
    ]
    return "\n\n".join(filter(None, tables))


def _name(record: Record) -> str:
    return shortened_inside(record["name"])


def _loop(loop: Record) -> Record:
    per_byte = loop["cycles_per_byte"]
    return {
        "inner loop": _name(loop),
        "instructions": loop["instructions"],
        "cycles an\niteration": loop["cycles"],
        "stride\nin bytes": loop["stride_bytes"],
        "cycles for\n64 bytes": per_byte and 64 * per_byte,
        "bottleneck": shortened(loop["bottleneck"] or "", 60),
        "left out": ", ".join(["callees"] * loop["has_calls"] + ["other paths"] * loop["has_branches"]),
    }


def _summary(record: Record) -> dict[str, Any]:
    pressure = record["max_register_pressure"]
    # A sum over the blocks says nothing of a function that loops: the faster one is often the longer.
    runs_once = not record["loops"] and not record["inner_loops"]
    return {
        "member": record["member"] or "",
        "function": _name(record),
        "instructions": record["instructions"],
        "blocks": len(record["blocks"]),
        "loops": record["loops"],
        "cycles": record["static_cycles"] if runs_once else None,
        "stalls": record["stall_cycles"] if runs_once else None,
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
