"""What the commands that run code have in common."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import click

from pyexegesis.cli.options import processor_options, tables_option, together

Item = TypeVar("Item")
_LEAST_FOR_PROGRESS = 50  # fewer records are done before a bar could be read
_SMOOTHING = 0.02  # of the rate, since records come in batches and differ widely in cost

measuring_options = together(
    click.option(
        "--source",
        type=click.Choice(["auto", "counters", "clock"], case_sensitive=False),
        default="auto",
        show_default=True,
        help="Hardware counters, or the calibrated clock.",
    ),
    processor_options,
    click.option(
        "--core", type=click.IntRange(0), metavar="N", help="The core to measure on. [default: a free one]"
    ),
    click.option(
        "--jobs", "-j", type=click.IntRange(0), default=1, metavar="N", help="Physical cores; 0 for all."
    ),
    click.option("--seed", type=int, default=0, metavar="N", help="Chooses the registers."),
    tables_option,
    click.option("--timeout", type=float, default=10, show_default=True, metavar="S", help="For one record."),
)


def with_progress(items: Iterable[Item], total: int, label: str = "measuring") -> Iterator[Item]:
    """A bar with the time left, where someone is watching."""
    if total < _LEAST_FOR_PROGRESS or not sys.stderr.isatty():
        return iter(items)
    return progress_bar(items, total, label, leave=False, unit=" records", smoothing=_SMOOTHING)


def progress_bar(items: Iterable[Item], total: int, label: str, **style: Any) -> Iterator[Item]:
    from tqdm import tqdm

    # Its monitor thread would be running when workers are forked.
    tqdm.monitor_interval = 0
    return iter(tqdm(items, label, total, **style))
