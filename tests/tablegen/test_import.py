import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tablegen.oracle import INCLUDES, TARGETS, imported, resolve

from pyexegesis.errors import InputError
from pyexegesis.isa import Instruction
from pyexegesis.tablegen.importer import import_tablegen
from pyexegesis.tablegen.instregex import NameIndex
from pyexegesis.tables import load_isa

ONE_CPU = 'def : ProcessorModel<"generic", NoSchedModel, []>;'


def source_at(location):
    name, line = location.split(":")
    return (TARGETS / name).read_text().splitlines()[int(line) - 1]


def walk(origins):
    for origin in origins:
        yield origin
        yield from walk(origin.children)


def test_the_chain_leads_from_an_alias_through_a_sequence_to_the_resource(constructs):
    rules = next(model.rules for model in constructs.models if model.machine.name == "SmallModel")
    chain = list(walk(rules["SHL"].tree.origins))[1:6]
    assert [(link.kind, link.name) for link in chain] == [
        ("SchedWrite", "WriteShift"),
        ("SchedAlias", ""),
        ("WriteSequence", "SmallTwice"),
        ("SchedWriteRes", "SmallSimple"),
        ("ProcResource", "SmallOther"),
    ]
    assert all(
        link.kind in source_at(link.location) and link.name in source_at(link.location) for link in chain
    )
    assert chain[3].detail == "latency 2, uops 1, BeginGroup"


def test_a_variant_names_its_instrw_and_each_choice_on_the_way(constructs):
    rules = constructs.models[0].rules
    assert "(instrs SUB, XOR)" in source_at(rules["XOR"].tree.origins[0].location)
    leaf = resolve(rules["SHL"].tree, Instruction(constructs.opcodes["SHL"], ("R0", "R1", "R1", 0)))
    choices = [(link.name, link.detail.split()[1]) for link in leaf.origins if link.kind == "SchedVar"]
    assert choices == [("BigShift", "IsZero"), ("BigZeroIdiom", "IsSame")]


def test_machine_wide_values_keep_their_lines(constructs):
    machine = constructs.models[0].machine
    for named in (machine, *machine.resources, *machine.register_files):
        assert f"def {named.name} " in source_at(named.location)
    assert "RetireControlUnit<192, 6>" in source_at(machine.retire_unit.location)
    assert '"big2"' in source_at(constructs.cpus["big2"].location)
    assert machine.unsupported_features == ("HasVector",)


def test_a_multiclass_is_placed_where_its_values_are_written(toy):
    data = toy("""def W : SchedWrite; def A : Op, Sched<[W]>; def M : SchedMachineModel;
        multiclass Figures<SchedWrite w, int cycles> { def : WriteRes<w, []> { let Latency = cycles; } }
        let SchedModel = M in defm : Figures<W, 7>;
        def : ProcessorModel<"m", M, []>;""")
    *_, figures = walk(data.models[0].rules["A"].tree.origins)
    assert (figures.kind, figures.location) == ("WriteRes", "toy.td:4")


def test_an_idiom_that_two_models_spell_alike_is_placed_in_each(toy):
    models = [
        f"""def {name} : SchedMachineModel; def : ProcessorModel<"{name}", {name}, []>;
        let SchedModel = {name} in def : IsZeroIdiomFunction<[
            DepBreakingClass<[A], TruePred>]>;"""
        for name in "MN"
    ]
    data = toy("\n".join(["def A : Op;", *models]))
    assert [model.rules["A"].zero_idioms[0].location for model in data.models] == ["toy.td:5", "toy.td:7"]


def test_cpus_part_company_only_over_a_feature_that_a_variant_tests(constructs):
    assert {name: cpu[:2] for name, cpu in constructs.cpus.items()} == {
        "big": ("BigModel", ("base",)),
        "big2": ("BigModel.big2", ("base", "fast")),
        "generic": (None, ()),
        "old": ("OldItinerariesModel", ()),
        "small": ("SmallModel", ()),
    }


def test_operands_agree_with_llvms_own_x86_tables():
    data = imported(TARGETS / "mini_x86.td")
    assert (data.target, data.arch, data.problems) == ("X86", "x86_64", [])
    for name in ["ADD64rr", "ADD64rm", "XOR32rr", "IMUL64rr", "CMOV64rr"]:
        ours, llvms = data.opcodes[name], load_isa("x86_64").opcode(name)
        shapes = [[(o.kind, o.is_def, o.tied_to, o.role) for o in each.operands] for each in (ours, llvms)]
        assert shapes[0] == shapes[1]
        assert (ours.implicit_reads, ours.implicit_writes) == (llvms.implicit_reads, llvms.implicit_writes)
        assert ("load" in ours.traits) == ("load" in llvms.traits)
    assert data.opcodes["ADD64rm"].mnemonic == "addq"


@pytest.mark.parametrize(
    ("names", "arch"),
    [("ADD64rr IMUL64rr MINE", "x86_64"), ("ADDXrs MADDXrrr", "aarch64"), ("RET MINE YOURS", None)],
)
def test_the_opcodes_of_a_target_tell_its_architecture(toy, names, arch):
    assert toy("".join(f"def {name} : Op;" for name in names.split()) + ONE_CPU).arch == arch


def test_register_classes_follow_every_set_operator(toy):
    expected = {
        "(sub GPR, LowGPR)": "R2 R3",
        "(and GPR, (add R3, R1))": "R1 R3",
        "(shl GPR, 3)": "R3",
        "(rotl GPR, 1)": "R1 R2 R3 R0",
        "(rotr GPR, 1)": "R3 R0 R1 R2",
        "(decimate GPR, 2)": "R0 R2",
        "(interleave LowGPR, (shl GPR, 2))": "R0 R2 R1 R3",
        '(sequence "R%u", 3, 0, 2)': "R3 R1",
        "(add Pairs)": "R0_R1 R1_R2 R2_R3",
    }
    data = toy(
        "def lo : SubRegIndex<32>; def hi : SubRegIndex<32, 32>;"
        "def Pairs : RegisterTuples<[lo, hi], [(add GPR), (shl GPR, 1)]>;"
        + "".join(f'def C{n} : RegisterClass<"Toy", [i32], 32, {dag}>;' for n, dag in enumerate(expected))
        + ONE_CPU
    )
    assert [" ".join(data.register_classes[f"C{n}"]) for n in range(len(expected))] == list(expected.values())


@pytest.mark.parametrize(("version", "cycles"), [(14, "ResourceCycles"), (19, "ReleaseAtCycles")])
def test_an_older_llvm_and_its_own_headers(tmp_path, version, cycles):
    (tmp_path / "old.td").write_text(f"""include "llvm/Target/Target.td"
        def W : SchedWrite; def A : Instruction, Sched<[W]>;
        def M : SchedMachineModel {{ let CompleteModel = 0; }}
        def : ProcessorModel<"m", M, []>;
        let SchedModel = M in def P : ProcResource<1>;
        let SchedModel = M in {{ def : WriteRes<W, [P]> {{ let {cycles} = [5]; }} }}""")
    data = import_tablegen(tmp_path / "old.td", INCLUDES, f"llvm-tblgen-{version}")
    assert data.models[0].rules["A"].tree.uses == (("P", 5, 0),)


def test_a_file_without_processors_says_which_file_to_give(toy):
    with pytest.raises(InputError, match="top file"):
        toy("def W : SchedWrite;")


NAMES = ["B1", "A", "AB", "ABB", "A1", "VA1", "Ad", "B_A"]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("AB*$", "A AB ABB"),
        ("AB{2}", "ABB"),
        ("(V?)A1", "A1 VA1"),
        ("B|A1", "B1 A1 B_A"),
        ("^B|A1", "B1 A1 VA1 B_A"),
        ("A[^B]+", "A1 Ad"),
        (r"A\d", "Ad"),
        ("[[:upper:]][[:digit:]]", "B1 A1"),
    ],
)
def test_instregex_is_posix_and_matches_a_prefix(pattern, matched):
    assert NameIndex(NAMES).matching(pattern) == matched.split()


@given(st.text("AB1^$|()[]*+?.{},\\:-\n", max_size=8))
def test_any_pattern_gives_whole_names_or_is_refused(pattern):
    try:
        assert set(NameIndex(NAMES).matching(pattern)) <= set(NAMES)
    except re.error:
        assert not pattern.isalnum()
