"""`pyexegesis analyze`."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import click

from pyexegesis.cli.options import arch_option, model_option, output_options, warn
from pyexegesis.formats.writing import Record, table, write_records


@click.command("analyze")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--cpu", metavar="ID", help="Judge by this CPU's model. [default: each record's own]")
@arch_option
@model_option
@click.option(
    "--clustering",
    type=click.Choice(["dbscan", "naive"], case_sensitive=False),
    default="dbscan",
    show_default=True,
    help="Group by distance, or make one cluster per opcode.",
)
@click.option(
    "--epsilon", type=float, default=0.1, show_default=True, help="The distance between neighbours, at most."
)
@click.option(
    "--min-points",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    help="The neighbours that start a cluster, counting the point itself.",
)
@output_options()
def command(files: tuple[str, ...], output_format: str, output: str | None, **options: Any) -> None:
    """Judge saved results again, and cluster them.

    A FILE holds our JSON, JSON lines or CSV, or llvm-exegesis's YAML; - is standard input.
    """
    from pyexegesis.api.analyze import analyze

    results = analyze(files, warn=warn, **options)
    write_records((result.as_record() for result in results), output_format, output, _render)
    verdicts = Counter(result.measurement.verdict or "not judged" for result in results)
    tally = ", ".join(f"{verdict} {count}" for verdict, count in verdicts.most_common())
    clusters = len({result.cluster for result in results} - {None})
    click.echo(f"Records: {len(results)}{tally and f' ({tally})'}. Clusters: {clusters}.", err=True)


def _render(records: Iterable[Record]) -> str:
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
            "sched_class": _shortened(record["sched_class"] or "", 32),
            "note": _shortened(_note(record), 100),
        }
        for record in records
    )


def _note(record: Record) -> str:
    unstable = ["its measurements disagree with each other"] if record["unstable_cluster"] else []
    return str(record["reason"] or "; ".join([*unstable, *record["notes"]]))


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
