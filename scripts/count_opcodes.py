#!/usr/bin/env python3
"""Count the opcodes in compiled binaries, and write the frequencies by which findings are ranked."""

import argparse
import hashlib
import json
from collections import Counter
from pathlib import Path

from pyexegesis.analysis.ranking import FREQUENCY_FORMAT_VERSION, frequency_path
from pyexegesis.arch.example import example_instruction
from pyexegesis.code.elf import read_elf
from pyexegesis.code.listing import Disassembler
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.tables import load_isa

SAMPLE_BYTES = 1 << 20
WINDOW_BYTES = 4096
# x86 decoding that starts inside an instruction falls into step within a few.
OUT_OF_STEP = 8
METHOD = (
    f"Static counts. Up to {SAMPLE_BYTES} bytes of each binary's .text are decoded, in evenly spaced "
    f"windows of {WINDOW_BYTES} bytes, less the {OUT_OF_STEP} instructions at each end of a window and less "
    "padding (nop, int3, udf). Each binary weighs the same. An opcode that shares its bytes with another "
    "has that one's count."
)
PADDING = ("nop", "int3", "udf")


def count(elf):
    code = b"".join(section.data for section in elf.sections if section.name == ".text")
    step = max(WINDOW_BYTES, len(code) // (SAMPLE_BYTES // WINDOW_BYTES) // 4 * 4)
    counts = Counter()
    for start in range(0, len(code), step):
        for line in Disassembler(elf.arch).lines(code[start : start + WINDOW_BYTES])[
            OUT_OF_STEP:-OUT_OF_STEP
        ]:
            if line.instruction and not line.instruction.opcode.mnemonic.startswith(PADDING):
                counts[line.instruction.opcode.name] += 1
    return counts


def twins(arch):
    """For each opcode whose bytes decode as another, that other."""
    isa, codec = load_isa(arch), load_codec(arch)
    for opcode in filter(codec.can_encode, map(isa.opcode, isa.opcode_names)):
        try:
            decoded = codec.decode(codec.encode(example_instruction(opcode, isa)))
        except EncodingError:
            continue
        if decoded and not decoded.prefixes and decoded.instruction.opcode is not opcode:
            yield opcode.name, decoded.instruction.opcode.name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, nargs="+", help="ELF files of one architecture")
    parser.add_argument("--origin", required=True, help="where they come from, for the record")
    options = parser.parse_args()
    shares, sources, arches = Counter(), [], set()
    for path in options.binaries:
        image = path.read_bytes()
        elf = read_elf(image, str(path))
        counts = count(elf)
        total = counts.total()
        shares.update({name: 1e6 * number / total / len(options.binaries) for name, number in counts.items()})
        sources.append(
            {"file": path.name, "sha256": hashlib.sha256(image).hexdigest(), "instructions": total}
        )
        arches.add(elf.arch)
    (arch,) = arches
    shares.update({name: shares[twin] for name, twin in twins(arch) if twin in shares and name not in shares})
    data = {
        "format_version": FREQUENCY_FORMAT_VERSION,
        "method": METHOD,
        "origin": options.origin,
        "sources": sources,
        "per_million": {name: float(f"{share:.3g}") for name, share in shares.most_common()},
    }
    frequency_path(arch).write_text(json.dumps(data, indent=0) + "\n")
    print(
        f"{arch}: {len(shares)} opcodes in {sum(source['instructions'] for source in sources)} instructions"
    )


if __name__ == "__main__":
    main()
