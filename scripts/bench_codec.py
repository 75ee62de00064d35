#!/usr/bin/env python3
"""Time the codec by CPU time, and count the opcodes whose text assembles to other bytes."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

import click
from elftools.elf.elffile import ELFFile

from generators import codec_exporter
from generators.codec.assembler import Assembler
from generators.codec.learn import learning_target
from generators.codec.target import LearningTarget
from pyexegesis.arch.example import example_instruction
from pyexegesis.codec import Codec, EncodingError, load_codec
from pyexegesis.isa import ARCHES, ArchName, Instruction

COLD_START = """
import time
from pyexegesis.tables import load_isa
instruction = load_isa({arch!r}).parse_instruction({text!r})
start = time.process_time()
from pyexegesis.codec import load_codec
load_codec({arch!r}).{call}
print(time.process_time() - start)
"""
FIRST_INSTRUCTION = {"x86_64": "ADD64rr RAX RAX RCX", "aarch64": "ADDXrs X0 X1 X2 i_0x0"}
RANDOM_PER_OPCODE = 8
DECODED_BYTES = 1 << 19


def microseconds_each(function: Callable[[Any], object], items: Sequence[Any]) -> str:
    start = time.process_time()
    for item in items:
        function(item)
    return f"{(time.process_time() - start) / len(items) * 1e6:.1f} us"


def cold_start(arch: ArchName, call: str) -> str:
    program = COLD_START.format(arch=arch, text=FIRST_INSTRUCTION[arch], call=call)
    with tempfile.TemporaryDirectory() as bytecode:  # an installed package is compiled already
        command = [sys.executable, "-E", "-X", f"pycache_prefix={bytecode}", "-c", program]
        seconds = min(float(subprocess.check_output(command)) for _ in range(5))
    return f"{seconds * 1e3:.1f} ms"


def valid(codec: Codec, instructions: Iterator[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        try:
            codec.encode(instruction)
        except EncodingError:
            continue
        yield instruction


def time_sweep(target: LearningTarget, varied: list[Instruction]) -> None:
    isa = target.isa
    examples = [example_instruction(opcode, isa) for opcode in target.opcodes()]
    examples = list(valid(load_codec(isa.arch), iter(examples)))
    fresh = load_codec.__wrapped__(isa.arch)
    for name, function in (("encode", fresh.encode), ("text", fresh.text)):
        first, again = microseconds_each(function, examples), microseconds_each(function, examples)
        click.echo(
            f"  {name}: {first} new opcode, {again} warm, {microseconds_each(function, varied)} random"
        )


def count_reassembly(codec: Codec, assembler: Assembler, instructions: list[Instruction]) -> None:
    made = assembler.assemble([codec.text(instruction) for instruction in instructions])
    pairs = list(zip(instructions, made, strict=True))
    other = {
        instruction.opcode for instruction, code in pairs if code not in (None, codec.encode(instruction))
    }
    accepted = {instruction.opcode for instruction, code in pairs if code is not None}
    total = len({instruction.opcode for instruction in instructions})
    click.echo(
        f"  of {total} opcodes, {len(other)} ever reassemble to other bytes, {total - len(accepted)} never"
    )


def time_decoding(binary: Path) -> None:
    with binary.open("rb") as file:
        elf = ELFFile(file)
        arch: ArchName = "x86_64" if elf["e_machine"] == "EM_X86_64" else "aarch64"
        data = elf.get_section_by_name(".text").data()[:DECODED_BYTES]
    decode, offset, count = load_codec.__wrapped__(arch).decode, 0, 0
    start = time.process_time()
    while offset < len(data):
        decoded = decode(data, offset)
        offset += decoded.size if decoded else 1
        count += 1
    click.echo(
        f"{binary.name}: {count} instructions, {(time.process_time() - start) / count * 1e6:.1f} us each"
    )


@click.command(help=f"{__doc__} BINARIES are ELF files to decode.")
@click.argument("binaries", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(binaries: tuple[Path, ...]) -> None:
    for binary in binaries:
        time_decoding(binary)
    for arch in ARCHES:
        with codec_exporter(arch) as exporter:
            target, codec, random = learning_target(arch, exporter), load_codec(arch), Random(1)
            code = codec.encode(target.isa.parse_instruction(FIRST_INSTRUCTION[arch]))
            encoding, decoding = (
                cold_start(arch, "encode(instruction)"),
                cold_start(arch, f"decode({code!r})"),
            )
            click.echo(f"{arch}: cold start {encoding} to encode, {decoding} to decode")
            opcodes = [opcode for opcode in target.opcodes() for _ in range(RANDOM_PER_OPCODE)]
            varied = list(valid(codec, (target.random_instruction(opcode, random) for opcode in opcodes)))
            time_sweep(target, varied)
            count_reassembly(codec, Assembler(target, exporter), varied)


if __name__ == "__main__":
    main()
