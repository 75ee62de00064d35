import re

import pytest
from tablegen.oracle import TARGETS, imported

from pyexegesis.model.types import Invalid

MODEL = """def M : SchedMachineModel { let CompleteModel = 0; }
def : ProcessorModel<"m", M, []>;
def W : SchedWrite;
def K : ProcResourceKind;
def A : Op, Sched<[W]>;
"""


@pytest.fixture(scope="module")
def faulty():
    return imported(TARGETS / "faulty.td")


def test_every_fault_is_reported_at_its_line_and_nothing_else_is(faulty):
    lines = (TARGETS / "faulty.td").read_text().splitlines()
    marked = [
        (kind, subject, f"faulty.td:{number}")
        for number, line in enumerate(lines, 1)
        for kind, subject in re.findall(r"fault ([a-z-]+) (\w+)", line)
    ]
    assert sorted((each.kind, each.subject, each.location) for each in faulty.problems) == sorted(marked)


def test_a_duplicate_names_the_earlier_record(faulty):
    lines = (TARGETS / "faulty.td").read_text().splitlines()
    earlier = lines.index("  def : InstRW<[Fast], (instrs SUB, COPY)>;") + 1
    (overlap,) = [each for each in faulty.problems if each.kind == "overlapping-instrw"]
    assert f"faulty.td:{earlier}" in overlap.message


def test_a_fault_takes_the_figures_only_from_the_opcodes_that_it_touches(faulty):
    rules = faulty.models[0].rules
    assert rules["ADD"].tree.uops == 1
    for name in ["SUB", "MUL", "DIV", "LOAD", "STORE", "LOOP", "FAR", "FORGOTTEN"]:
        assert isinstance(rules[name].tree, Invalid) and rules[name].tree.reason, name


@pytest.mark.parametrize(
    ("kind", "declarations"),
    [
        ("bad-alias", "def X : SchedWriteRes<[]>; def : WriteRes<W, []>; def : SchedAlias<ReadDefault, X>;"),
        ("bad-alias", "def X : WriteSequence<[Y]>; def : SchedAlias<W, X>; def : SchedAlias<X, Y>;"),
        ("bad-sequence", "def X : WriteSequence<[Y], 1000000000>; def : SchedAlias<W, X>;"),
        ("bad-sequence", "def X : WriteSequence<[]>; def : SchedAlias<W, X>;"),
        ("circular", "def : SchedAlias<W, W>;"),
        ("circular", "def X : SchedWriteVariant<[SchedVar<NoSchedPred, [W, W]>]>; def : SchedAlias<W, X>;"),
        ("circular", "def X : SchedWriteVariant<[SchedVar<NoSchedPred, [W]>]>; def : SchedAlias<W, X>;"),
        ("circular", "let Super = K in def P : ProcResourceUnits<K, 1>;"),
        ("missing-resource", "def P : ProcResource<0>; def : WriteRes<W, [P]>;"),
        ("unmatched-instrw", "def : InstRW<[Y], (instrs R0)>;"),
        ("unmatched-instrw", "def : InstRW<[Y], (instrs)>;"),
    ],
)
def test_malformed_declarations(toy, kind, declarations):
    data = toy(f"{MODEL} let SchedModel = M in {{ def Y : SchedWriteRes<[]>; {declarations} }}")
    assert kind in {problem.kind for problem in data.problems}


def test_a_write_that_every_instrw_overrides_still_needs_figures(toy):
    data = toy(
        f"{MODEL} let SchedModel = M in {{ def Y : SchedWriteRes<[]>; def : InstRW<[Y], (instrs A)>; }}"
    )
    assert [(each.kind, each.subject) for each in data.problems] == [("missing-writeres", "W")]


def test_a_resource_of_another_model_is_named(toy):
    data = toy(f"""{MODEL} def N : SchedMachineModel {{ let CompleteModel = 0; }}
        def : ProcessorModel<"n", N, []>;
        let SchedModel = N in {{ def P : ProcResource<1>; def Theirs : SchedWriteRes<[P]>; }}
        let SchedModel = N in def : WriteRes<W, []>;
        let SchedModel = M in {{ def : WriteRes<W, []>; def : InstRW<[Theirs], (instrs A)>; }}""")
    assert [each[:3] for each in data.problems] == [("missing-resource", "M", "P")]
