#!/usr/bin/env python3
"""The size of the HTML report and of the instruction table, and how long each takes to open and to search.

RESULTS are what `report` takes. It needs the `dev` extra, Chromium and Firefox.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import click

from pyexegesis.api import report, table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import in_page

ROUNDS = 3
SCRIPT = """
    const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    await painted();
    const opened = performance.now();
    type("search", "add");
    await painted();
    return [opened, performance.now() - opened];
"""


@click.command(help=__doc__)
@click.argument("results")
def main(results: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pages = Path(folder, "report.html"), Path(folder, "table.html")
        report.write_html(report.load_results([results]), pages[0])
        table.write_html(table.table(results), pages[1])
        for page in pages:
            click.echo(f"{page.name}: {page.stat().st_size / 1e6:.2f} MB")
            for browser in ("chromium", "firefox"):
                rounds = [in_page(page, SCRIPT, browser=browser) for _ in range(ROUNDS)]
                opening, search = (statistics.median(each) / 1000 for each in zip(*rounds, strict=True))
                click.echo(f"  {browser}: {opening:.2f} s to open, {search:.2f} s for the first search")


if __name__ == "__main__":
    main()
