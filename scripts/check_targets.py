#!/usr/bin/env python3
"""Import and check every target of an LLVM source tree, and predict each opcode on each of its models."""

import re
import sys
import tempfile
import time
from pathlib import Path

import click

from pyexegesis.api.model import check_model, import_model, list_cpus
from pyexegesis.api.predict import predict
from pyexegesis.errors import InputError


def _quiet(warning: str) -> None:
    """Many targets have no scheduling model, and that is no fault."""


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(source: Path) -> None:
    files = sorted(source.glob("llvm/lib/Target/*/*.td"))
    tops = [file for file in files if re.search(r"^def \w+ *: *Target\b", file.read_text(), re.M)]
    failed = not tops
    for top in tops:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "model")
            try:
                made, problems = import_model(model, top), check_model(model)
                cpus = {each["sched_model"]: each["cpu"] for each in list_cpus(model=model) if each["cpu"]}
                records = sum(
                    len(predict(opcodes="*", cpu=cpu, model=model, warn=_quiet)) for cpu in cpus.values()
                )
            except InputError as error:
                failed = True
                click.echo(f"{top.name}: {error}")
                continue
        failed |= bool(problems)
        click.echo(
            f"{top.name:16}{made['models']:3} models {made['opcodes']:7,} opcodes {records:8,} predictions "
            f"{len(problems)} problems {time.monotonic() - start:4.0f} s"
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
