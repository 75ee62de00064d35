#!/usr/bin/env python3
"""Regenerate the bundled tables from LLVM, or check that they are current."""

import sys
import time
from pathlib import Path

import click

from generators import BUNDLED_LLVM_CONFIG
from generators.tables import DIGEST_FILE, GENERATORS, digest, unpacked
from pyexegesis.core.files import output_path
from pyexegesis.errors import PyexegesisError
from pyexegesis.isa import ARCHES, ArchName
from pyexegesis.tables.pack import bundled_path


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
        for arch in arches:
            start = time.monotonic()
            data, path = GENERATORS[part](arch, llvm_config), Path(bundled_path(f"{part}-{arch}"))
            # Another zlib may compress the same content to other bytes.
            current = path.exists() and unpacked(path.read_bytes()) == unpacked(data)
            if not current and not check:
                with output_path(path) as written:
                    Path(written).write_bytes(data)
            stale |= not current
            state = "current" if current else "out of date" if check else "written"
            click.echo(f"{path.name}: {state} ({len(data):,} bytes, {time.monotonic() - start:.0f} s)")
    if not check and not parts and arches == ARCHES and llvm_config == BUNDLED_LLVM_CONFIG:
        DIGEST_FILE.write_text(digest() + "\n")
    sys.exit(1 if check and stale else 0)


if __name__ == "__main__":
    try:
        main()
    except PyexegesisError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_code)
