"""Instructions whose work is larger than their registers show."""

import pytest

from pyexegesis.api.measure import measure
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Generator
from pyexegesis.code.generate.mixes import Mixer
from pyexegesis.model.processor import resolve


@pytest.mark.parametrize(
    ("opcode", "is_wide"),
    [
        *((name, True) for name in ("VCVTPD2PSZrm", "VCVTPD2PSZrmb", "VFPCLASSPDZmi", "VCVTQQ2PHZrmbk")),
        *((name, False) for name in ("VCVTPD2PSZ256rm", "VADDSSZrm", "VADDSSZrrb_Int", "ADD64rm", "FXSAVE")),
    ],
)
def test_the_port_survey_goes_by_the_vector_length(opcode, is_wide):
    generator = Generator(resolve("sapphirerapids"), 0)
    opcode = generator.isa.opcode(opcode)
    built = generator.build(generator.copies(generator.usages(opcode)[0], Cut.NEEDED, 2), opcode)
    assert (Mixer(generator).stream(built.snippet).bits == 512) == is_wide


@pytest.mark.parametrize("opcode", ["TILELOADD", "TILELOADDT1", "TILESTORED"])
def test_a_tiles_rows_are_a_cache_line_apart(opcode):
    (record,) = measure("inverse_throughput", opcodes=[opcode], cpu="sapphirerapids", dry_run=True)
    stride = record.asm[0].partition(",%")[2].partition(")")[0].upper()
    assert record.initial_values[stride] == "0x40"
    assert " 1024(" in record.asm[1]


@pytest.mark.parametrize("asm", ["tileloadd (%rsi,%rcx), %tmm0", "tilestored %tmm0, (%rsi,%rcx)"])
def test_a_users_tile_gets_a_stride_too(asm):
    (record,) = measure("inverse_throughput", asm=asm, cpu="sapphirerapids", dry_run=True)
    assert record.initial_values["RCX"] == "0x40"
