"""What the commands that report findings have in common."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import click

from pyexegesis.cli.options import file_option, output_options, together, warn
from pyexegesis.core.files import declare_history, declare_output
from pyexegesis.formats.writing import write_records

if TYPE_CHECKING:
    from pyexegesis.validate.results import Results


def _declare_accepted(path: str) -> None:
    from pyexegesis.validate.accepted import read_accepted

    declare_output(path, "update")
    if os.path.isfile(path):
        read_accepted(path)


db_option = file_option(
    "--db", declare=declare_history, help="The history. [default: in your data directory]"
)
accepted_option = file_option("--accepted", help="A file of findings that do not fail.")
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
    file_option("--write-accepted", declare=_declare_accepted, help="Add the findings to such a file."),
    file_option("--html", declare=declare_output, help="Write a self-contained page."),
    file_option("--junit", declare=declare_output, help="Write JUnit XML."),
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
        return cls._make(options.pop(name) for name in cls._fields)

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
