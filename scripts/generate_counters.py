"""Check the sources in counters/, and write the packaged counter tables. Needs libpfm4 on an x86 host."""

import sys
from pathlib import Path

from generators.counters import generate
from pyexegesis.counters.tables import bundled_path
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES

SOURCES = Path(__file__).resolve().parents[1] / "counters"

if __name__ == "__main__":
    try:
        for arch in ARCHES:
            Path(bundled_path(arch)).write_text(generate(SOURCES / arch, arch), encoding="utf-8")
    except InputError as error:
        sys.exit(f"Error: {error}")
