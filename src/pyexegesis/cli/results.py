"""`pyexegesis analyze`, `compare` and `history`."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.cli.exits import say
from pyexegesis.cli.options import (
    accepted_option,
    arch_option,
    choice_option,
    code_error_option,
    db_option,
    model_option,
    output_options,
    top_option,
    warn,
)
from pyexegesis.core.defaults import CLUSTER_EPSILON, CLUSTER_MIN_POINTS
from pyexegesis.core.window import window_width
from pyexegesis.formats.writing import Record, shortened, table, write_records

_RUN_COLUMNS = (
    "run",
    "started",
    "state",
    "cpu",
    "model_id",
    "records",
    "findings",
    "new",
    "fixed",
    "exit_code",
)
_LONGEST_CLASS, _LONGEST_NOTE = 32, 100  # in a table; the other formats have the whole of them


@click.command("analyze")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--cpu", metavar="ID", help="Judge by this CPU's model. [default: each record's own]")
@arch_option
@model_option
@choice_option(
    "--clustering", ["dbscan", "naive"], "Group by distance, or make one cluster per opcode.", "dbscan"
)
@click.option(
    "--epsilon",
    type=float,
    default=CLUSTER_EPSILON,
    show_default=True,
    help="The distance between neighbours, at most.",
)
@click.option(
    "--min-points",
    type=click.IntRange(min=1),
    default=CLUSTER_MIN_POINTS,
    show_default=True,
    help="The neighbours that start a cluster, counting the point itself.",
)
@output_options()
def analyze_command(files: tuple[str, ...], output_format: str, output: str | None, **options: Any) -> None:
    """Judge saved results again, and cluster them.

    A FILE holds our JSON, JSON lines or CSV, or llvm-exegesis's YAML; - is standard input.
    """
    from pyexegesis.api.analyze import analyze

    results = analyze(files, add_asm=output_format != "table", warn=warn, **options)
    write_records((result.as_record() for result in results), output_format, output, _analysis_table)
    verdicts = Counter(result.measurement.verdict or "not judged" for result in results)
    tally = ", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common())
    clusters = len({result.cluster for result in results} - {None})
    say(f"Records: {len(results)}{tally and f' ({tally})'}. Clusters: {clusters}.")


def _analysis_table(records: Iterable[Record]) -> str:
    return table(
        {
            "opcode": record["opcode"] or "snippet",
            "cpu": record["cpu"],
            "mode": record["mode"],
            "value": record["value"],
            "bound": record["bound"],
            "model": record["model"],
            "verdict": record["verdict"] if record["status"] == "ok" else record["status"],
            "cluster": record["cluster"],
            "sched_class": shortened(record["sched_class"] or "", _LONGEST_CLASS),
            "note": _note(record) if window_width() else shortened(_note(record), _LONGEST_NOTE),
        }
        for record in records
    )


def _note(record: Record) -> str:
    unstable = ["its measurements disagree with each other"] if record["unstable_cluster"] else []
    return str(record["reason"] or "; ".join([*unstable, *record["notes"]]))


@click.command("compare")
@click.argument("old")
@click.argument("new")
@click.option(
    "--against", metavar="RESULTS", help="For two models: saved results, or blocks or a binary to measure."
)
@click.option("--function", metavar="GLOB", multiple=True, help="Of such a binary: only these functions.")
@db_option
@click.option("--cpu", metavar="ID", help="Judge the results again, by this CPU's model.")
@arch_option
@model_option
@choice_option(
    "--fail-on", ["change", "new", "any", "never"], "What exits 1. [default: change; with --against, new]"
)
@accepted_option
@code_error_option
@top_option
@output_options()
def compare_command(
    old: str,
    new: str,
    top: int,
    code_error: str | None,
    output_format: str,
    output: str | None,
    **options: Any,
) -> None:
    """Show what changed from OLD to NEW: two result files, runs, stats files or models.

    A run is a number, `latest` or `previous` in --db, or FILE:RUN. A model may be `bundled`.

    \b
    pyexegesis compare previous latest
    pyexegesis compare monday.jsonl friday.jsonl
    pyexegesis compare old.model new.model --against results.jsonl
    pyexegesis compare bundled new.model --against ./my-program
    """
    from pyexegesis.api.compare import compare
    from pyexegesis.report.comparison import comparison_text

    kind, changes, fails, code = compare(old, new, **options, warn=warn)
    if code_error is not None:
        write_records([each.as_record() for each in code], "json", code_error)
    if output is not None or code_error != "-":
        write_records(changes, output_format, output, lambda _: comparison_text(kind, changes, top, code))
    sys.exit(int(fails))


@click.group("history")
def history_command() -> None:
    """List or prune the runs that `validate` has stored."""


@history_command.command("list")
@db_option
@output_options()
def list_command(db: str | None, output_format: str, output: str | None) -> None:
    """List the runs, the oldest first. JSON adds their options and their hosts' metadata."""
    from pyexegesis.api.history import list_runs

    write_records(list_runs(db), output_format, output, _run_table)


@history_command.command("prune")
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
    write_records(deleted, output_format, output, _run_table)
    click.echo(f"Runs {'to delete' if options['dry_run'] else 'deleted'}: {len(deleted)}.", err=True)


def _run_table(records: Iterable[Record]) -> str:
    return table({name: record[name] for name in _RUN_COLUMNS} for record in records)
