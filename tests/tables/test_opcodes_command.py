from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators import BUNDLED_LLVM_CONFIG
from pyexegesis.api.opcodes import find_opcodes
from pyexegesis.errors import InputError
from pyexegesis.tables import load_isa
from pyexegesis.tables.exporter.build import find_llvm


def names(pattern, cpu="znver3"):
    return [record["opcode"] for record in find_opcodes(pattern, cpu=cpu)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("ADD64rr", ["ADD64rr"]),
        (" add64RR ", ["ADD64rr"]),
        ("ADD64rr, IMUL64rr", ["ADD64rr", "IMUL64rr"]),
        ("vfmadd231psy?", ["VFMADD231PSYm", "VFMADD231PSYr"]),
        ("FMADD231PSY", ["VFMADD231PSYm", "VFMADD231PSYr"]),
        ("addq %rax, %rbx", ["ADD64rr"]),
        ("imul rax, qword ptr [rbx + 8]; nop", ["IMUL64rm", "NOOP"]),
    ],
)
def test_names_globs_and_text(pattern, expected):
    assert names(pattern) == expected


@pytest.mark.parametrize(
    ("mnemonic", "found", "absent"),
    [
        ("imulq", "IMUL64rr", "IMUL32rr"),
        ("IMUL", "IMUL32rr", "MUL32r"),
        ("movzx", "MOVZX32rr8", "MOVSX32rr8"),
        ("cdqe", "CDQE", "CDQ"),
        ("cltq", "CDQE", "CDQ"),
        ("jnz", "JCC_1", "JMP_1"),
        ("cmovneq", "CMOV64rr", "CMOV32rr"),
        ("cmovc", "CMOV32rr", "CFCMOV32rr"),
        ("cmp", "CMP32rr", "CMPCCXADDmr32"),
        ("sal", "SHL32ri", "SAR32ri"),
        ("vcmpltps", "VCMPPSrri", "VCMPPDrri"),
        ("jn?", "JCC_1", "JMP_1"),
    ],
)
def test_x86_mnemonics(mnemonic, found, absent):
    assert {found, absent} & set(names(mnemonic)) == {found}


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("cmp", "SUBSXri"), ("mov", "ORRXrs"), ("lsl", "UBFMXri"), ("b.ne", "Bcc"), ("ldr x0, [x1]", "LDRXui")],
)
def test_aarch64_mnemonics_aliases_and_text(pattern, found):
    assert found in names(pattern, "neoverse-n1")


def test_a_record_says_whether_the_cpu_has_it(cli):
    [lacking] = cli("opcodes", "VADDPSZrr", "--cpu", "znver3", "--format", "jsonl").records
    assert lacking["asm"].startswith("vaddps %zmm")
    assert lacking["operands"] == ["out VR512", "VR512", "VR512"]
    assert (lacking["features"], lacking["supported"]) == ([["avx512f"]], False)
    assert "avx512f" in lacking["reason"]
    assert next(find_opcodes("VADDPSZrr", cpu="znver4"))["supported"] is True
    assert next(find_opcodes("VADDPSZrr", cpu="znver4:avx512f-"))["supported"] is False


def test_the_table_takes_unquoted_text(cli):
    header, _, row = cli("opcodes", "--cpu", "skylake", "add", "rax,", "[rbx]").stdout.splitlines()
    assert header.endswith("on skylake")
    assert " ".join(row.split()) == "ADD64rm add r64, m64 addq (%rbx), %rax out GR64, GR64=0, memory - yes"


@pytest.mark.parametrize(("arch", "name"), [("x86_64", "ADD64rr"), ("aarch64", "ADDXri")])
def test_either_architecture_needs_no_cpu(arch, name):
    [record] = find_opcodes(name, arch=arch)
    assert record["supported"] is (True if record["cpu"] else None)


def test_a_model_of_another_target_brings_its_opcodes(cli, tmp_path):
    model = tmp_path / "toy.model"
    source = Path(__file__).parents[1] / "tablegen" / "targets" / "constructs.td"
    cli("model", "import", source, "-I", find_llvm(BUNDLED_LLVM_CONFIG).include_dir, "-o", model)
    [record] = find_opcodes("addm", model=model)
    assert (record["opcode"], record["asm"], record["supported"]) == ("ADDm", None, None)
    with pytest.raises(InputError, match="cannot read"):
        find_opcodes("add", arch="aarch64", model=tmp_path / "absent.model")


def test_no_pattern_lists_every_opcode():
    assert tuple(names(None, "neoverse-v2")) == load_isa("aarch64").opcode_names


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("ADD64rx", "ADD64rr"), ("vadps", "vaddps"), ("QQ*", "matches no name"), ("bogus %rax", "PATTERN:1")],
)
def test_no_match_exits_2_with_advice(cli, pattern, message):
    run = cli("opcodes", pattern, "--cpu", "znver3", expect=2)
    assert message in run.stderr
    assert run.stdout == ""


@settings(max_examples=25)
@given(st.text("Add6*?[]!,-İ\\", min_size=4, max_size=8))
def test_any_pattern_finds_opcodes_or_is_an_input_error(pattern):
    try:
        first = next(find_opcodes(pattern, cpu="neoverse-n1"))
    except InputError:
        return
    assert first["opcode"] in load_isa("aarch64")


def test_version_names_the_tables_llvm(cli):
    assert f"LLVM {load_isa('x86_64').llvm_version}" in cli("--version").stdout


def test_a_former_name_is_found_as_other_commands_find_it():
    assert [each["opcode"] for each in find_opcodes("KANDWrr", arch="x86_64")] == ["KANDWkk"]
