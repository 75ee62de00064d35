import re
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tablegen.oracle import imported
from tablegen.random_target import random_target
from validate.scripted import PLANTED, ScriptedMeasurer, import_model

from pyexegesis.api.compare import compare
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records
from pyexegesis.isa import Instruction, Opcode, Operand
from pyexegesis.model.cases import cases_of
from pyexegesis.model.predicates import (
    AllOf,
    AnyOf,
    HasPrefix,
    ImmediateIn,
    IsRegister,
    Not,
    Opaque,
    OperandCount,
    RegisterIn,
    Same,
    holds,
)
from pyexegesis.model.storage import write_models

CLASSES = {"all": ("A", "B", "C", "D", "E"), "some": ("C", "D", "E", "F")}
OPERANDS = (
    Operand("register", "all", is_def=True),
    Operand("register", "all", tied_to=0),
    Operand("register", "some"),
    Operand("register", "all", role="index"),
    Operand("immediate", values=range(-4, 9, 2)),
)
OPCODE = Opcode("OP", "op", OPERANDS, (), (), frozenset())
EVERY_INSTRUCTION = [
    Instruction(OPCODE, (first, first, *rest))
    for first, *rest in product(CLASSES["all"], CLASSES["some"], (*CLASSES["all"], None), OPERANDS[4].values)
]
_registers, _immediates = st.integers(0, 3), st.integers(-6, 10)
TESTS = st.one_of(
    st.builds(Same, _registers, _registers),
    st.builds(RegisterIn, _registers, st.frozensets(st.sampled_from([*"ABCDEF", None]))),
    st.builds(ImmediateIn, st.just(4), st.tuples(st.tuples(_immediates, _immediates))),
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (AllOf((Same(1, 2),)), AnyOf((Same(1, 2),))),
        (Not(IsRegister(1)), Not(OperandCount(1))),
        (HasPrefix("lock"), Opaque("lock")),
    ],
)
def test_predicates_of_different_kinds_are_different_keys(one, other):
    assert one != other
    assert len({one, other, type(one)(*one)}) == 2


@given(st.lists(TESTS, max_size=6))
def test_the_cases_give_just_the_answers_that_valid_operands_can(tests):
    def answers(instructions):
        return {tuple(holds(test, each) for test in tests) for each in instructions}

    example = Instruction(OPCODE, ("A", "A", "C", None, 0))
    cases = cases_of(example, tests, CLASSES)
    assert cases[0] == example
    assert answers(cases) == answers(EVERY_INSTRUCTION)


@settings(max_examples=8)
@given(random=st.randoms(use_true_random=True))
def test_renaming_everything_changes_nothing(tmp_path_factory, random):
    text, directory = random_target(random), tmp_path_factory.mktemp("renamed")
    named = re.findall(r"def (\w+) : (?:ProcRes|FuncUnit|MCSchedPred|Sched(?:Read|Write|Machine))", text)
    names = {name: "".join(random.sample("ABCDEFGHIJKLMN", 8)) for name in named}
    for name, source in (
        ("old", text),
        ("new", re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)),
    ):
        (directory / "toy.td").write_text(source)
        write_models(imported(directory / "toy.td"), directory / name)
    assert compare(directory / "old", directory / "new").changes == []


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return import_model(PLANTED, tmp_path_factory.mktemp("planted") / "planted.model")


@pytest.fixture
def results(planted, tmp_path):
    lab = ScriptedMeasurer({("XOR64rr", "latency"): 1}, ["planted"], planted)
    write_records(lab.night(tmp_path / "lab.db").review.as_records(), "jsonl", tmp_path / "results.jsonl")
    return tmp_path / "results.jsonl"


def test_a_change_for_other_operands_than_the_measured_ones_is_listed(planted, results, tmp_path):
    edited = import_model(PLANTED.replace("Operand<1, 2>", "Operand<0, 2>"), tmp_path / "edited.model")
    assert compare(planted, edited).changes == [], "operand 1 is tied to operand 0"
    edited = import_model(PLANTED.replace("SameRegOperand<1, 2>", "NumOperands<9>"), tmp_path / "never.model")
    change, *_ = compare(planted, edited, against=results).changes
    assert (change["change"], change["old_model"], change["new_model"]) == ("unmeasured", 0, 2)


def test_results_that_judge_nothing_are_an_error(planted, results, tmp_path):
    other = import_model(PLANTED.replace('"planted"', '"other"'), tmp_path / "other.model")
    with pytest.raises(InputError, match=r"nothing can be judged: .* has no CPU planted"):
        compare(planted, other, against=results)
