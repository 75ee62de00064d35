"""The expected values are those of Intel's and AMD's manuals."""

import pytest

from generators.x86_64.features import requirement_of
from pyexegesis.arch.x86_64.descriptors import OWN_FEATURES
from pyexegesis.tables import load_isa

ISA = load_isa("x86_64")
REAL = [opcode for opcode in map(ISA.opcode, ISA.opcode_names) if "pseudo" not in opcode.traits]
STATUS = "CF PF AF ZF SF OF"


def runs_on(cpu, opcode):
    return not any(map(ISA.cpus[cpu].features.isdisjoint, opcode.features))


@pytest.mark.parametrize(
    ("name", "features"),
    [
        ("ADD64rr", ""),
        ("LAHF", "sahf"),
        ("CRC32r32r8", "crc32"),
        ("TZCNT32rr", "bmi"),
        ("PREFETCHW", "3dnow|prfchw"),
        ("VFMADD231PSYr", "fma"),
        ("VPADDBZ128rr", "avx512bw avx512vl"),
        ("VPDPBUSDYrr", "avxvnni"),
        ("VADDBF16Zrr", "avx10.2"),
        ("VSM4KEY4Zrr", "avx10.2 sm4"),
        ("ADD32rr_NF_ND", "egpr ndd nf"),
        ("ANDN32rr_NF", "bmi egpr nf"),
        ("CCMP32rr", "ccmp egpr"),
        ("PUSH2P", "egpr ppx push2pop2"),
        ("TDPBF8PS", "amx-fp8"),
        ("PREFETCHRST2", "movrs"),
        ("RDTSCP", "rdtscp"),
        ("AAA", "16bit-mode|32bit-mode"),
    ],
)
def test_required_features(name, features):
    assert " ".join(map("|".join, ISA.opcode(name).features)) == features


def test_the_name_map_drops_the_baseline_and_renames():
    assert requirement_of(["INTEL386", "SSE4_1", "AVX512_VBMI2"], "X") == (("avx512vbmi2",), ("sse4.1",))


def test_only_legacy_encodings_run_on_the_first_64_bit_cpus():
    baseline = [opcode for opcode in REAL if runs_on("x86-64", opcode)]
    assert {opcode.encoding for opcode in baseline} == {"legacy"}
    assert not {"popcntl", "lzcntl", "movbel", "pshufb", "haddps", "pushp"} & {o.mnemonic for o in baseline}
    assert not [opcode for opcode in REAL if opcode.encoding == "evex" and runs_on("znver3", opcode)]


def test_every_evex_opcode_needs_avx512_or_apx():
    for opcode in REAL:
        if opcode.encoding == "evex" and "not_64_bit" not in opcode.traits:
            needed = {name for [name] in opcode.features}
            implied = needed.union(*(ISA.features[name].implies for name in needed))
            assert implied & {"avx512f", "egpr"}, opcode


@pytest.mark.parametrize(
    ("feature", "has", "lacks"),
    [
        ("3dnow", "k8", "bdver1"),
        ("avx512er", "knl", "skylake-avx512"),
        ("rdtscp", "nehalem", "core2"),
        ("svm", "znver1", "skylake"),
        ("vmx", "skylake", "znver1"),
        ("smap", "broadwell", "haswell"),
        ("invlpgb", "znver3", "znver2"),
    ],
)
def test_features_that_llvm_does_not_name(feature, has, lacks):
    assert feature in ISA.cpus[has].features - ISA.cpus[lacks].features


def test_each_of_our_features_is_needed():
    assert set(OWN_FEATURES) <= {name for opcode in REAL for names in opcode.features for name in names}


@pytest.mark.parametrize(
    ("name", "read", "written", "undefined"),
    [
        ("ADC32rr", "CF", STATUS, ""),
        ("ADC32rr_ND", "CF", STATUS, ""),
        ("ADOX64rr", "OF", "OF", ""),
        ("INC32r", "", "PF AF ZF SF OF", ""),
        ("IMUL64rr", "", STATUS, "PF AF ZF SF"),
        ("IMUL64rr_NF", "", "", ""),
        ("SHL32ri", "", STATUS, "AF OF"),
        ("MOVSB", "DF", "", ""),
        ("CMOVBE_F", "CF ZF", "C0 C1 C2 C3", "C0 C2 C3"),
        # The condition-code operand says what these read.
        ("SETCCr", "", "", ""),
        ("JCC_1", "", "", ""),
        ("CCMP64rr", "", STATUS, ""),
    ],
)
def test_single_flags(name, read, written, undefined):
    opcode = ISA.opcode(name)
    found = opcode.flags_read, opcode.flags_written, opcode.flags_undefined
    assert found == tuple(set(flags.split()) for flags in (read, written, undefined))


@pytest.mark.parametrize(
    ("name", "size", "element", "traits"),
    [
        ("ADD32mr", 4, "int", "load store"),
        ("ADD32mr_ND", 4, "int", "load"),
        ("XCHG64rm", 8, "int", "load store locked"),
        ("LEA64r", 0, "", ""),
        ("PUSH64r", 8, "int", "store"),
        ("MOVSW", 2, "int", "load store"),
        ("LD_F80m", 10, "f80", "load"),
        ("CVTPS2PDrm", 8, "f32", "load"),
        ("VADDPDZrmbkz", 8, "f64", "load broadcast zero_masked"),
        ("VADDBF16Z256rmk", 32, "bf16", "load merge_masked"),
        ("VCVTPH2IBSZrmb", 2, "f16", "load broadcast"),
        ("VPDPBSSDZrm", 64, "int", "load"),
        ("VADDPSZrrb", 0, "", ""),
        ("IN8rr", 0, "", "privileged"),
        ("LOCK_PREFIX", 0, "", "prefix"),
    ],
)
def test_memory_and_traits(name, size, element, traits):
    opcode = ISA.opcode(name)
    assert (opcode.memory_bytes, opcode.element_type) == (size, element)
    assert opcode.traits - {"side_effects"} == set(traits.split())


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("ADD64rm", "- - base scale index displacement segment"),
        ("LEA64_32r", "- base scale index displacement segment"),
        ("VPGATHERDDYrm", "- - - base scale index displacement segment -"),
        ("MOVSB", "pointer pointer segment"),
        ("MOV64ao64", "displacement segment"),
    ],
)
def test_address_roles(name, roles):
    assert " ".join(operand.role or "-" for operand in ISA.opcode(name).operands) == roles


@pytest.mark.parametrize(
    ("name", "index", "values"),
    [
        ("ADD64ri8", 2, range(-128, 128)),
        ("ADD64ri32", 2, range(-(2**31), 2**31)),
        ("MOV64ri", 1, range(-(2**63), 2**63)),
        ("PSHUFDri", 2, range(256)),
        ("CMOV32rr", 3, range(16)),
        ("VADDPSZrrb", 3, range(4)),
        ("VPERMIL2PSrr", 4, range(16)),
        ("CCMP32rr", 2, range(16)),
        ("JMP_1", 0, range(-128, 128)),
    ],
)
def test_immediate_values(name, index, values):
    assert ISA.opcode(name).operands[index].values == values


def test_what_llvms_descriptors_leave_out():
    add = ISA.opcode("ADD_FPrST0")
    assert (add.hidden_reads, add.operands[0].overwritten, add.x87_pushes) == (("ST0",), True, -1)
    assert ISA.opcode("LOOP").hidden_writes == ("RCX",)
    assert ISA.opcode("MUL64r").hidden_writes == ()
    assert ISA.opcode("SQRTSSr").operands[0].merges
    assert not ISA.opcode("SQRTPSr").operands[0].merges


def test_ties_encodings_and_domains():
    gather = ISA.opcode("VPGATHERDDYrm")
    assert [operand.tied_to for operand in gather.operands if operand.tied_to is not None] == [0, 1]
    assert gather.operands[0].early_clobber
    names = ["ADDPDrr", "VADDPSrr", "VPADDDZrr", "VPROTDri", "PFADDrr"]
    assert [ISA.opcode(name).encoding for name in names] == ["legacy", "vex", "evex", "xop", "3dnow"]
    assert [ISA.opcode(name).domain for name in names[:3]] == ["double", "single", "int"]
