"""How commonly compilers emit each opcode. scripts/count_opcodes.py makes the data from real binaries."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from pyexegesis.isa import ArchName

FORMAT_VERSION = 1


def frequency_path(arch: ArchName) -> Path:
    return Path(__file__).with_name("data") / f"frequency-{arch}.json"


@cache
def per_million(arch: ArchName) -> Mapping[str, float]:
    """Occurrences in a million compiled instructions. An opcode that was never seen is absent."""
    shares: dict[str, float] = json.loads(frequency_path(arch).read_bytes())["per_million"]
    return shares
