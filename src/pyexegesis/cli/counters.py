"""`pyexegesis counters`"""

from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.api import counters as api
from pyexegesis.cli.options import arch_option, model_option, output_options, tables_option, warn
from pyexegesis.counters.events import RAW, terms
from pyexegesis.errors import printable
from pyexegesis.formats.writing import Record, table, write_records


@click.command("counters")
@click.argument("cpu", required=False)
@click.option("--list", "list_all", is_flag=True, help="Show every CPU.")
@click.option("--check", is_flag=True, help="Open each event on this host, and say which count.")
@click.option("--core", type=click.IntRange(min=0), metavar="N", help="The core to look up or check.")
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
        write_records(list(api.list_counters(**sources)), output_format, output, _list_table)
    elif check:
        records = api.check_counters(cpu, core=core, **sources, warn=warn)
        write_records(records, output_format, output, _check_table)
    else:
        record = api.counters(cpu, core=core, **sources)
        write_records([record], output_format, output, _cpu_table)


def _list_table(records: Iterable[Record]) -> str:
    return table(
        {key: record[key] for key in ("cpu", "arch", "table", "cycles", "uops")}
        | {key: len(record[key]) for key in ("issue", "validation")}
        for record in records
    )


def _cpu_table(records: Iterable[Record]) -> str:
    (record,) = records
    counters = {"cycles": record["cycles"], "uops": record["uops"], **record["issue"], **record["validation"]}
    rows = [
        {
            "counter": name,
            "event": counter,
            "encoding": counter
            and " + ".join(_encoding(record["encodings"][each]) for each in terms(counter)),
        }
        for name, counter in counters.items()
    ]
    lines = [
        f"{record['cpu']} ({record['arch']}), table {record['table']} ({record['origin']})",
        *record["notes"],
    ]
    title, *notes = map(printable, lines)
    return "\n\n".join([title, table(rows), *(["\n".join(notes)] if notes else [])])


def _encoding(encoding: Record | None) -> str:
    if encoding is None:
        return "unknown"
    text = str(encoding["config"]) + (
        f", config1 {encoding['config1']}" if encoding["config1"] != "0x0" else ""
    )
    return text if encoding["type"] == RAW else f"{text} (type {encoding['type']})"


def _check_table(records: Iterable[Record]) -> str:
    records = list(records)
    rows = [
        {"counter": each["name"] or each["role"]} | {key: each[key] for key in ("event", "status", "count")}
        for each in records
    ]
    reasons = dict.fromkeys(f"unavailable: {each['reason']}" for each in records if each["reason"])
    if any(each["status"] == "zero" for each in records):
        reasons["zero: it opens and runs, but the short trial caused none of these events"] = None
    return "\n\n".join([table(rows), *reasons])
