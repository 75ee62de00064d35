"""`pyexegesis machine`."""

from collections import Counter
from typing import Any

import click

from pyexegesis.cli.options import (
    core_option,
    output_options,
    processor_options,
    seed_option,
    source_option,
    tables_option,
    timeout_option,
    warn,
)
from pyexegesis.core.defaults import MACHINE_WAIT_SECONDS
from pyexegesis.core.files import open_output
from pyexegesis.errors import MeasurementError
from pyexegesis.formats.writing import dump_records


@click.command("machine")
@click.argument("names", nargs=-1, metavar="[KIND|NAME|GLOB]...")
@click.option("--all", "all_facts", is_flag=True, help="Also list what was tried and is not so.")
@click.option(
    "--wait",
    type=float,
    default=MACHINE_WAIT_SECONDS,
    show_default=True,
    metavar="S",
    help="How long to go on trying while another thread uses the core.",
)
@source_option
@processor_options
@core_option("The core to measure. [default: a free one]")
@seed_option
@tables_option
@timeout_option
@output_options()
def machine_command(output_format: str, output: str | None, **options: Any) -> None:
    """Measure this core's widths, buffers, ports and idioms, beside the scheduling model's.

    The kinds are parameter, port_set, zero_idiom, dependency_breaker, eliminated_move, fusion and bypass.

    \b
    pyexegesis machine
    pyexegesis machine reorder_buffer '*_queue' fusion --format json
    """
    from pyexegesis.api.machine import machine
    from pyexegesis.report.machine import facts_text

    facts = machine(**options, warn=warn)
    missing = Counter(fact.reason for fact in facts if fact.status in ("unstable", "failed"))
    with open_output(output) as stream:
        dump_records([fact.as_record() for fact in facts], output_format, stream, lambda _: facts_text(facts))
        stream.flush()
        # While the output is open, so that an existing file is kept.
        if missing and not any(fact.status == "ok" for fact in facts):
            raise MeasurementError(f"nothing could be measured: {missing.most_common(1)[0][0]}")
    for reason, count in missing.most_common(1):
        warn(f"no value for {missing.total()} of the facts; for {count} of them, {reason}")
