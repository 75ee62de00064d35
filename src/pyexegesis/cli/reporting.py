"""What the commands that report findings have in common."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import click

from pyexegesis.cli.options import output_options, together, warn
from pyexegesis.errors import InputError
from pyexegesis.report.formats import write_records

if TYPE_CHECKING:
    from pyexegesis.report.results import Results

db_option = click.option("--db", metavar="FILE", help="The history. [default: in your data directory]")
accepted_option = click.option("--accepted", metavar="FILE", help="A file of findings that do not fail.")
top_option = click.option(
    "--top",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    metavar="N",
    help="Rows in a table; 0 for all.",
)
report_options = together(
    accepted_option,
    click.option("--write-accepted", metavar="FILE", help="Add the findings to such a file."),
    click.option("--html", metavar="FILE", help="Write a self-contained page."),
    click.option("--junit", metavar="FILE", help="Write JUnit XML."),
    top_option,
    output_options(),
)


class Reports(NamedTuple):
    """The values of `report_options`, but for --accepted."""

    write_accepted: str | None
    html: str | None
    junit: str | None
    top: int
    output_format: str
    output: str | None

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        """A mistyped path is refused now, and not after a night's measuring."""
        reports = cls._make(options.pop(name) for name in cls._fields)
        paths = [path for path in (*reports[:3], reports.output) if path not in (None, "-")]
        files = [os.path.realpath(path or "") for path in (*paths, options["db"]) if path]
        for path in map(str, paths):
            if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
                raise InputError(f"cannot write {path}: give a file's name in a directory that exists")
            if files.count(os.path.realpath(path)) > 1 and not path.startswith("/dev/"):
                raise InputError(f"{path} is given to two options; give each its own file")
        return reports

    def write_files(self, results: "Results") -> None:
        from pyexegesis.api import report

        if self.html is not None:
            report.write_html(results, self.html, warn)
        if self.junit is not None:
            report.write_junit(results, self.junit)
        if self.write_accepted is not None:
            report.write_accepted(results, self.write_accepted)

    def write_data(self, results: "Results") -> None:
        """The summary, or the records. Standard output is left to a report that was sent there."""
        from pyexegesis.report.summary import summary_text

        if self.output is not None or "-" not in self[:3]:
            records = results.review.as_records()
            write_records(records, self.output_format, self.output, lambda _: summary_text(results, self.top))
