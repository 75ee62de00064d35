import contextlib
import functools
import re
import subprocess

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.arch.example import example_instruction
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES
from pyexegesis.tables import load_isa

X86 = load_isa("x86_64")


def test_opcodes_are_in_llvms_order_and_unique():
    assert X86.opcode_names[0] == "PHI"
    assert X86.opcode("ADD64rr") is X86.opcode("ADD64rr")
    assert "ADD64rr" in X86
    for name in ("", "add64rr", "zzz"):
        assert name not in X86
        with pytest.raises(KeyError):
            X86.opcode(name)


def test_an_unknown_architecture_is_refused():
    with pytest.raises(InputError, match="did you mean aarch64"):
        load_isa("arch64")


@pytest.mark.parametrize("arch", ARCHES)
def test_every_real_opcode_is_complete_and_parses_back(arch):
    isa = load_isa(arch)
    for opcode in map(isa.opcode, isa.opcode_names):
        if "pseudo" in opcode.traits:
            continue
        for operand in opcode.operands:
            assert operand.values or operand.register_class in isa.register_classes, opcode
            assert operand.tied_to is None or opcode.operands[operand.tied_to].is_def, opcode
        assert not any(isa.features[name].is_tuning for names in opcode.features for name in names), opcode
        assert opcode.flags_undefined <= opcode.flags_written
        instruction = example_instruction(opcode, isa)
        assert isa.parse_instruction(str(instruction)) == instruction


@pytest.mark.parametrize("immediate", ["i_0x-8", "i_0xfffffffffffffff8", "i_0xFFFFFFFFFFFFFFF8"])
def test_both_spellings_of_a_negative_immediate(immediate):
    assert X86.parse_instruction(f"ADD64ri8 RAX RAX {immediate}").operands == ("RAX", "RAX", -8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ADD64rx RAX", "did you mean ADD64r"),
        ("ADD64rr RAXX", "register 'RAXX'; did you mean RAX"),
        ("ADD64ri8 RAX RAX i_0x", "bad immediate"),
        ("ADD64ri8 RAX RAX i_0x10000000000000000", "bad immediate"),
        (" ", "unknown x86_64 opcode"),
    ],
)
def test_a_bad_instruction_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        X86.parse_instruction(text)


@given(st.text("i_0x-fR AX%noreg", max_size=20))
def test_any_operand_text_parses_or_is_an_input_error(text):
    try:
        instruction = X86.parse_instruction(f"NOOP {text}")
    except InputError:
        return
    assert X86.parse_instruction(str(instruction)) == instruction


@pytest.mark.parametrize(
    ("arch", "name", "bits", "root", "overlaps", "apart"),
    [
        ("x86_64", "AH", 8, "RAX", "EAX", "AL"),
        ("x86_64", "XMM3", 128, "ZMM3", "YMM3", "XMM4"),
        ("x86_64", "K1", 64, "K1", "K0_K1", "K0"),
        ("aarch64", "W0", 32, "X0", "X0_X1", "X1"),
        ("aarch64", "D1", 64, "Z1", "Q0_Q1", "Z0"),
    ],
)
def test_registers_know_their_aliases(arch, name, bits, root, overlaps, apart):
    registers = load_isa(arch).registers
    register = registers[name]
    assert (register.bits, register.root) == (bits, root)
    assert register.units & registers[overlaps].units
    assert not register.units & registers[apart].units


def test_a_tuple_lists_its_members():
    assert load_isa("aarch64").registers["Q31_Q0_Q1"].parts == ("Q31", "Q0", "Q1")


@pytest.mark.parametrize("arch", ARCHES)
def test_cpus_have_all_that_their_features_imply_and_tuning_apart(arch):
    isa = load_isa(arch)
    for cpu in isa.cpus.values():
        assert all(isa.features[name].implies <= cpu.features for name in cpu.features), cpu.name
        assert all(isa.features[name].is_tuning for name in cpu.tuning), cpu.name
    assert {"sse2", "avx2", "fma"} <= X86.features["avx512f"].implies
    assert "fast-lzcnt" in X86.cpus["znver3"].tuning


# GNU as knows AMD's CPUs by name, and Intel's by their extensions.
SKYLAKE = "corei7+avx512cd+avx512dq+avx512bw+avx512vl+fma+f16c+bmi+bmi2+adx+aes+pclmul+lzcnt+movbe"
ICELAKE = f"{SKYLAKE}+avx512_vnni+avx512ifma+avx512vbmi+avx512_vbmi2+avx512_bitalg+gfni+vaes+vpclmulqdq+sha"
ASSEMBLERS = {
    **{
        cpu: f"x86_64-linux-gnu-as -march={march}"
        for cpu, march in {
            "skylake-avx512": SKYLAKE,
            "cascadelake": f"{SKYLAKE}+avx512_vnni",
            "icelake-server": ICELAKE,
            "sapphirerapids": f"{ICELAKE}+avx512_bf16+avx512_fp16+avx_vnni+amx_int8+amx_bf16",
            "znver2": "znver2",
            "znver3": "znver3",
            "znver4": "znver4",
            "znver5": "znver4+avx_vnni+avx512_vp2intersect",
        }.items()
    },
    **{
        f"neoverse-{core}": f"llvm-mc-22 -triple=aarch64 -filetype=obj -mcpu=neoverse-{core}"
        for core in ("n1", "v1", "v2")
    },
}


@functools.cache
def example_lines(arch):
    """A quarter of the opcodes that compilers choose among, as text."""
    isa, codec, lines = load_isa(arch), load_codec(arch), []
    for opcode in map(isa.opcode, list(isa.opcode_names)[::4]):
        if opcode.traits.isdisjoint({"privileged", "side_effects", "prefix", "branch", "call"}):
            with contextlib.suppress(EncodingError):
                lines.append(codec.text(example_instruction(opcode, isa)))
    return lines


@pytest.mark.parametrize("cpu", ASSEMBLERS)
def test_what_an_assembler_emits_for_a_cpu_is_available_on_it(cpu, tmp_path):
    arch = "x86_64" if cpu in X86.cpus else "aarch64"

    def assemble(lines):
        command = [*ASSEMBLERS[cpu].split(), "-o", tmp_path / "code.o"]
        return subprocess.run(command, input="\n".join([*lines, ""]), text=True, capture_output=True).stderr

    lines = example_lines(arch)
    refused = {int(number) for number in re.findall(r"(?i):(\d+):(?:\d+:)? error", assemble(lines))}
    assemble(line for number, line in enumerate(lines, 1) if number not in refused)
    with open(tmp_path / "code.o", "rb") as file:
        code = ELFFile(file).get_section_by_name(".text").data()
    emitted, at = set(), 0
    while at < len(code):
        decoded = load_codec(arch).decode(code, at)
        emitted.add(decoded.instruction.opcode)
        at += decoded.size
    features = load_isa(arch).cpus[cpu].features
    assert len(emitted) > 500 and refused
    assert not [opcode for opcode in emitted if any(map(features.isdisjoint, opcode.features))]
