"""`pyexegesis measure` and `doctor`."""

from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TextIO

import click

from pyexegesis.cli.exits import say
from pyexegesis.cli.options import (
    WithExamples,
    core_option,
    measuring_options,
    model_option,
    output_options,
    tables_option,
    warn,
    what_options,
    with_progress,
)
from pyexegesis.core.files import declare_input, open_output
from pyexegesis.errors import MeasurementError
from pyexegesis.formats.writing import dump_records, sweep_encoder, write_records

if TYPE_CHECKING:
    from pyexegesis.core.measurement import Measurement

_REPORT = "pyexegesis-self-test.json"


def _declare_data(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is not None and value.lower() not in ("zero", "random") and not ctx.resilient_parsing:
        declare_input(value)
    return value


@click.command("measure", cls=WithExamples)
@click.option(
    "--mode",
    "modes",
    metavar="MODE",
    multiple=True,
    help="latency, inverse_throughput or uops; commas and `all` select several. [default for code: cycles]",
)
@what_options
@click.option("--event", metavar="NAME", multiple=True, help="With code: count a perf event an iteration.")
@click.option(
    "--data", metavar="zero|random|FILE", callback=_declare_data, help="What the code's arrays hold."
)
@click.option("--working-set", metavar="BYTES", help="How much memory the code walks through: 32K, 8M.")
@measuring_options
@click.option("--dry-run", is_flag=True, help="Print the snippets, for any --cpu, and run nothing.")
@output_options("yaml", "pyperf")
def measure_command(output_format: str, output: str | None, **options: Any) -> None:
    """Measure latency, throughput or uops on this machine, beside the scheduling model's value.

    \b
    pyexegesis measure --mode latency --opcode {opcode}
    pyexegesis measure --mode all --opcode '{glob}'
    pyexegesis measure --mode latency --asm '{asm}'
    """
    from pyexegesis.api.measure import measure

    keep_code = output_format == "yaml"
    with closing(measure(**options, warn=warn, keep_code=keep_code)) as run, open_output(output) as stream:
        _write(with_progress(run, run.total), output_format, stream)
        stream.flush()
        # While the output is open, so that an existing file is kept.
        if run.unmeasured:
            reasons = [f"{each.label} ({each.mode}): {each.reason}" for each in run.unmeasured]
            raise MeasurementError("\nError: ".join(reasons))


def _write(measurements: "Iterable[Measurement]", output_format: str, stream: TextIO) -> None:
    if output_format == "table":
        from pyexegesis.report.measurements import measurements_table

        stream.write(measurements_table(measurements) + "\n")
    elif output_format == "yaml":
        from pyexegesis.formats.exegesis_yaml import write_yaml

        write_yaml(measurements, stream)
    elif output_format == "pyperf":
        from pyexegesis.formats.pyperf_json import write_pyperf

        write_pyperf(measurements, stream)
    else:
        records = (measurement.as_record() for measurement in measurements)
        dump_records(records, output_format, stream, to_json=sweep_encoder())


@click.command("doctor")
@core_option("The core to examine.")
@tables_option
@model_option
@click.option("--self-test", is_flag=True, help="Also test the clock and each counter on known snippets.")
@click.option(
    "--report", metavar="FILE", help=f"The self-test's file, to attach to a report.  [default: {_REPORT}]"
)
@output_options()
def doctor_command(output_format: str, output: str | None, report: str | None, **options: Any) -> None:
    """Say what this machine can measure, what disturbs it, and the remedies. It changes nothing."""
    from pyexegesis.api.doctor import doctor
    from pyexegesis.report.diagnosis import checks_text

    if report is None and options["self_test"]:
        report = _REPORT
    checks = doctor(**options, report=report)
    write_records([check._asdict() for check in checks], output_format, output, checks_text)
    if report not in (None, "-"):
        say(f"The self-test's readings are in {report}, which holds nothing private.")
