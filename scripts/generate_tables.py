#!/usr/bin/env python3
"""Regenerate the bundled tables from LLVM, or check that they are current."""

import importlib
import sys
import time
from pathlib import Path

import click

from pyexegesis.core.files import output_path
from pyexegesis.errors import PyexegesisError
from pyexegesis.isa import ARCHES, ArchName
from pyexegesis.tables.exporter import BUNDLED_LLVM_CONFIG
from pyexegesis.tables.pack import bundled_path, unpacked

# In this order, since the later generators read the instruction set's file.
GENERATORS = {
    "isa": "pyexegesis.tables.extract.tables",
    "codec": "pyexegesis.codec.learn",
    "sched": "pyexegesis.model.llvm.importer",
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(GENERATORS)))
@click.option(
    "--arch", "arches", multiple=True, type=click.Choice(ARCHES), default=ARCHES, help="[default: all]"
)
@click.option("--llvm-config", default=BUNDLED_LLVM_CONFIG, show_default=True)
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if a table would change.")
def main(parts: tuple[str, ...], arches: tuple[ArchName, ...], llvm_config: str, check: bool) -> None:
    stale = False
    for part in [part for part in GENERATORS if part in parts or not parts]:
        generate_tables = importlib.import_module(GENERATORS[part]).generate_tables
        for arch in arches:
            start = time.monotonic()
            for name, data in generate_tables(arch, llvm_config).items():
                path = Path(bundled_path(name))
                # Another zlib may compress the same content to other bytes.
                current = path.exists() and unpacked(path.read_bytes()) == unpacked(data)
                if not current and not check:
                    with output_path(path) as written:
                        Path(written).write_bytes(data)
                stale |= not current
                state = "current" if current else "out of date" if check else "written"
                click.echo(f"{path.name}: {state} ({len(data):,} bytes, {time.monotonic() - start:.0f} s)")
    sys.exit(1 if check and stale else 0)


if __name__ == "__main__":
    try:
        main()
    except PyexegesisError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
