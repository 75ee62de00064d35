import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.errors import InputError
from pyexegesis.isa import ARCHES
from pyexegesis.tables import load_isa
from pyexegesis.tables.example import example_instruction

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
        instruction = example_instruction(opcode, isa.register_classes, isa.registers)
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


def test_every_published_opcode_is_available_on_its_cpu(reference):
    with open(reference / "published.csv", newline="") as file:
        pairs = {(row["cpu"], row["opcode"]) for row in csv.DictReader(file)}
    assert len(pairs) > 1000
    for cpu, name in pairs:
        isa = X86 if cpu in X86.cpus else load_isa("aarch64")
        assert not any(map(isa.cpus[cpu].features.isdisjoint, isa.opcode(name).features)), (cpu, name)
