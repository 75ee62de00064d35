"""Look-ups in the bundled models."""

import subprocess
import sys
from pathlib import Path

import pytest

from pyexegesis.isa import ARCHES
from pyexegesis.model.model import NoPrediction
from pyexegesis.model.models import load_models
from pyexegesis.tables import load_isa


def look_up(cpu, text):
    arch = next(arch for arch in ARCHES if cpu in load_models(arch).cpus)
    return load_models(arch).model(cpu), load_isa(arch).parse_instruction(text)


def test_a_sample_of_opcodes_matches_llvm_mca_on_every_model():
    script = Path(__file__).parents[2] / "scripts" / "bench_models.py"
    done = subprocess.run([sys.executable, script, "--sample=400"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()[2:]] == [
        ["x86_64", "17"],
        ["aarch64", "27"],
    ]


@pytest.mark.parametrize(
    ("cpu", "text", "latency"),
    [
        ("znver3", "XOR32rr EAX EAX EAX", 0),
        ("znver3", "XOR32rr EAX EAX ECX", 1),
        ("znver3", "LEA64r RAX RCX i_0x1 RDX i_0x0 %noreg", 1),
        ("znver3", "LEA64r RAX RCX i_0x1 RDX i_0x-7fff0000 %noreg", 2),
        ("znver3", "LEA64r RAX %noreg i_0x4 RDX i_0x0 %noreg", 2),
        ("skylake", "VPXORYrr YMM3 YMM9 YMM9", 0),
        ("btver2", "VPERM2F128rri YMM0 YMM1 YMM1 i_0x88", 1),
        ("neoverse-v2", "ADDXrs X0 X1 X2 i_0x4", 1),
        ("neoverse-v2", "ADDXrs X0 X1 X2 i_0x5", 2),
        ("neoverse-v2", "ADDXrs X0 X1 X2 i_0x41", 2),
        ("neoverse-v2", "ORRXrs X0 XZR X2 i_0x0", 0),
        ("neoverse-v2", "ORRXrs X0 XZR X2 i_0x1", 1),
        ("neoverse-v2", "INCB_XPiI X0 X0 i_0x1f i_0x4", 1),
        ("neoverse-v2", "INCB_XPiI X0 X0 i_0x1f i_0x3", 2),
    ],
)
def test_variants_resolve_from_operands(cpu, text, latency):
    model, instruction = look_up(cpu, text)
    assert model.predict(instruction).latency == latency


def test_an_immediate_that_was_not_probed_is_inconclusive():
    model, instruction = look_up("neoverse-v2", "ADDXrs X0 X1 X2 i_0x12345")
    assert model.predict(instruction).opaque


@pytest.mark.parametrize(
    ("cpu", "text", "source", "destination", "cycles"),
    [
        ("skylake", "ADD64rm RAX RAX RCX i_0x1 %noreg i_0x0 %noreg", "op1", "op0", 1),
        ("skylake", "ADD64rm RAX RAX RCX i_0x1 %noreg i_0x0 %noreg", "op0", "op0", 1),
        ("skylake", "ADD64rm RAX RAX RCX i_0x1 %noreg i_0x0 %noreg", "op2.base", "op0", 6),
        ("skylake", "ADD64rm RAX RAX RCX i_0x1 %noreg i_0x0 %noreg", "memory", "EFLAGS.CF", 6),
        ("skylake", "ADD64mr RCX i_0x1 %noreg i_0x0 %noreg RAX", "op5", "memory", 2),
        ("btver2", "PINSRDrri XMM0 XMM0 EAX i_0x1", "op1", "op0", 1),
        ("btver2", "PINSRDrri XMM0 XMM0 EAX i_0x1", "op2", "op0", 7),
        ("skylake", "MULX64rr RAX RBX RCX", "op2", "op0", 4),
        ("skylake", "MULX64rr RAX RBX RCX", "RDX", "op1", 3),
        ("neoverse-v2", "MADDXrrr X0 X1 X2 X0", "op3", "op0", 1),
        ("neoverse-v2", "MADDXrrr X0 X0 X2 X3", "op1", "op0", 2),
        ("neoverse-v2", "LDRXpost X1 X0 X1 i_0x8", "op2.base", "op0", 1),
        ("neoverse-v2", "LDRXpost X1 X0 X1 i_0x8", "op2.base", "op1", 4),
    ],
)
def test_path_latency(cpu, text, source, destination, cycles):
    model, instruction = look_up(cpu, text)
    assert model.path_latency(instruction, source, destination) == cycles


def test_a_bypass_serves_only_the_writes_that_it_names():
    model, multiply_add = look_up("neoverse-v2", "MADDXrrr X0 X1 X2 X3")
    _, add = look_up("neoverse-v2", "ADDXrs X3 X0 X2 i_0x0")
    assert model.path_latency(multiply_add, "op3", "op0", producer=add) == 2


@pytest.mark.parametrize(
    ("source", "destination"), [("op9", "op0"), ("RSI", "op0"), ("op1", "op2"), ("opx", "")]
)
def test_a_path_that_does_not_exist(source, destination):
    model, instruction = look_up("skylake", "ADD64rr RAX RAX RCX")
    assert isinstance(model.path_latency(instruction, source, destination), NoPrediction)


@pytest.mark.parametrize("arch", ARCHES)
def test_every_cpu_is_listed(arch):
    assert set(load_models(arch).cpus) == set(load_isa(arch).cpus)


def test_no_class_loses_a_cycle():
    model, isa = load_models("x86_64").model("sapphirerapids"), load_isa("x86_64")
    predictions = [model.predict(isa.parse_instruction(name)) for name in isa.opcode_names[::7]]
    known = [each for each in predictions if not isinstance(each, NoPrediction)]
    assert len(known) > 2000
    for each in known:
        assert sum(each.pressure.values()) == pytest.approx(sum(each.resources.values()))
        assert max(each.pressure.values(), default=each.rthroughput) >= each.rthroughput - 1e-9
