"""The expected values are those of Arm's architecture manual."""

import pytest

from pyexegesis.tables import load_isa

ISA = load_isa("aarch64")


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("ADDXri", ""),
        ("FADDv8f16", "fullfp16 neon"),
        ("LDADDX", "lse"),
        ("ADD_ZZZ_S", "sme|sve"),
        ("GLD1D", "sve"),
    ],
)
def test_required_features(name, features):
    assert " ".join(map("|".join, ISA.opcode(name).features)) == features


@pytest.mark.parametrize(
    ("name", "index", "values"),
    [
        ("ADDXri", 2, range(4096)),
        ("ADDXri", 3, [0, 12]),
        ("MOVZXi", 2, [0, 16, 32, 48]),
        ("MOVZWi", 1, range(65536)),
        ("LDURXi", 2, range(-256, 256)),
        ("SSHRv4i32_shift", 2, range(1, 33)),
        ("UMOVvi32", 2, range(4)),
        ("TBZX", 1, range(32, 64)),
        ("ADDXrx64", 3, [*range(24, 29), *range(56, 61)]),
        ("Bcc", 1, range(-(2**18), 2**18)),
    ],
)
def test_immediate_values(name, index, values):
    assert list(ISA.opcode(name).operands[index].values) == list(values)


def test_a_bit_mask_of_all_ones_has_no_encoding():
    values = ISA.opcode("ANDXri").operands[2].values
    assert 0x103E in values
    assert 0x103F not in values
    assert 0x7DE in ISA.opcode("ANDWri").operands[2].values


@pytest.mark.parametrize(
    ("name", "roles", "size", "traits"),
    [
        ("LDRXui", "- base displacement", 8, "load"),
        ("LDRSHXroW", "- base index - -", 2, "load"),
        ("STRQpre", "- - base displacement", 16, "store pre_indexed"),
        ("LDPSWpost", "- - - base displacement", 8, "load post_indexed"),
        ("LD3i16", "- - - base", 6, "load"),
        ("LD1Fourv16b_POST", "- - base -", 64, "load post_indexed"),
        ("SWPTX", "- - base", 8, "load store"),
        ("CASPX", "- - - base", 16, "load store"),
        ("LDRDl", "- -", 8, "load"),
        ("GLD1D", "- - base index", 0, "load"),
        ("ADR_LSL_ZZZ_D_0", "- - -", 0, ""),
        ("DUPv4i32lane", "- - -", 0, ""),
    ],
)
def test_addresses(name, roles, size, traits):
    opcode = ISA.opcode(name)
    assert " ".join(operand.role or "-" for operand in opcode.operands) == roles
    assert (opcode.memory_bytes, opcode.traits - {"side_effects"}) == (size, set(traits.split()))


@pytest.mark.parametrize(("name", "step"), [("LDRXui", 8), ("LDURXi", 1), ("LDPQi", 16), ("LD1D_IMM", 0)])
def test_displacements_know_their_unit(name, step):
    assert ISA.opcode(name).operands[-1].step_bytes == step


@pytest.mark.parametrize(
    ("name", "read", "written"), [("ADDSXri", "", "NZCV"), ("ADCXr", "C", ""), ("CCMPXi", "", "NZCV")]
)
def test_single_flags(name, read, written):
    opcode = ISA.opcode(name)
    assert (opcode.flags_read, opcode.flags_written) == (set(read), set(written))


def test_conditions_are_marked():
    assert [operand.type_name for operand in ISA.opcode("CCMPXi").operands] == ["", "", "", "COND_CODE"]
    assert ISA.opcode("Bcc").operands[0].type_name == "COND_CODE"
