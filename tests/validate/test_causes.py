"""Errors are planted in a model's source, and each must be found at its line."""

import pytest
from validate.scripted import PLANTED, ScriptedMeasurer, import_model, night

from pyexegesis.api.report import load_results
from pyexegesis.core.observation import Observation
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records
from pyexegesis.report.summary import summary_text
from pyexegesis.report.wording import reproducing_command

LATENCY, RATE, UOPS = "latency", "inverse_throughput", "uops"
RIGHT = (
    PLANTED.replace("Latency = 9; let ReleaseAtCycles = [4]; let NumMicroOps = 3;", "Latency = 3;")
    .replace("Latency = 12;", "Latency = 5;")
    .replace("<ReadAfterLd, 0>", "<ReadAfterLd, 4>")
    .replace("<[PlP01]> { let Latency = 2; }", "<[PlALU]>;")
    .replace("def IMUL32rr : Binary<GR64, [WriteALU]>;", "def IMUL32rr : Binary<GR64, [WriteIMul]>;")
    .replace(
        "\ndef PlantedModel",
        "let mayLoad = 1 in\ndef SUB64rm : Binary<i64mem, [WriteALULd, ReadAfterLd]>;\n\ndef PlantedModel",
    )
)
LOAD = {"op1->op0": 1, "op2.base->op0": 5}
HARDWARE = {
    **{(name, LATENCY): 1 for name in ("ADD64rr", "SUB64rr", "XOR64rr")},
    **{(name, RATE): 0.25 for name in ("ADD64rr", "SUB64rr", "XOR64rr")},
    **{
        (name, mode): 3 if mode == LATENCY else 1
        for name in ("IMUL64rr", "IMUL32rr")
        for mode in (LATENCY, RATE, UOPS)
    },
    **{(name, LATENCY): LOAD for name in ("ADD64rm", "SUB64rm")},
}
# The right text, the planted one, and the cause: its kind, its name and its edit.
ERRORS = [
    (
        "[PlP0]> { let Latency = 3;",
        "[PlP0]> { let Latency = 9; let ReleaseAtCycles = [4]; let NumMicroOps = 3;",
        ("write", "WriteIMul", "latency 9 -> 3, uops 3 -> 1, 4*PlP0 -> 1*PlP0"),
    ),
    (
        "PlALU : ProcResGroup<[PlP0, PlP1, PlP2, PlP3]>",
        "PlALU : ProcResGroup<[PlP0, PlP1, PlP2]>",
        ("resource", "PlALU", "3 -> 4 units"),
    ),
    ("<WriteALU, [PlALU]>", "<WriteALU, [PlP01]>", ("write", "WriteALU", "1*PlP01 -> 1*PlALU")),
    ("<ReadAfterLd, 4>", "<ReadAfterLd, 2>", ("read", "ReadAfterLd", "2 -> 4 cycles")),
    (
        "SchedWriteRes<[PlALU]>;",
        "SchedWriteRes<[PlALU]> { let Latency = 2; }",
        ("override", "PlSlow", "latency 2 -> 1"),
    ),
    (
        "SUB64rm : Binary<i64mem, [WriteALULd, ReadAfterLd]>",
        "SUB64rm : Binary<i64mem, [WriteALULd]>",
        (
            "instruction",
            "SchedRW",
            "override SUB64rm, to read registers after the load and the address before it",
        ),
    ),
]


def line_of(part, text):
    return f"m.td:{text[: text.index(part)].count(chr(10)) + 1}"


@pytest.mark.parametrize(("right", "wrong", "expected"), ERRORS, ids=[each[2][0] for each in ERRORS])
def test_one_wrong_line_is_one_cause_whose_edit_removes_every_finding(db, tmp_path, right, wrong, expected):
    # Without variants, a measurement needs no operands.
    text = RIGHT.replace("<WriteLogic, PlLogic>", "<WriteLogic, PlSlow>").replace(right, wrong)
    review = night(db, HARDWARE, import_model(text, tmp_path / "m.model")).review
    (cause,) = review.causes
    assert (*cause.definition[:2], cause.edit) == expected
    assert cause.definition.location == line_of(wrong, text)
    assert (cause.removes, cause.breaks) == (len(review.findings), 0)
    named = {finding["cause"] for record in review.as_records() for finding in record["findings"]}
    assert named == {f"{expected[1]} ({line_of(wrong, text)})"}


def test_an_opcode_in_the_wrong_class_needs_an_override_and_leaves_the_line_alone(db, models):
    hardware = {("ADD64rr", LATENCY): 1, ("SUB64rr", LATENCY): 1, ("IMUL32rr", LATENCY): 3}
    (cause,) = night(db, hardware, models["planted"]).review.causes
    assert (cause.definition.name, cause.edit, cause.removes) == ("WriteALU", "override IMUL32rr", 1)


def test_an_override_that_other_lines_list_too_is_blamed_where_it_is_listed(db, llvm_source):
    hardware = {("ADDv4i32", LATENCY): 4}
    (cause,) = ScriptedMeasurer(hardware, ["neoverse-v2"], arch="aarch64").night(db).review.causes
    assert cause.definition[:2] == ("override", "V2Write_2c_1V")
    assert cause.edit == "list another write here, with latency 2 -> 4"
    file, line = cause.definition.location.split(":")
    lines = (llvm_source / "llvm/lib/Target/AArch64" / file).read_text().splitlines()
    assert lines[int(line) - 1].startswith(("def : SchedAlias<WriteVq", "def : InstRW"))


def test_the_bundled_models_know_their_lines(db, llvm_source):
    (cause,) = night(db, {("IMUL64rr", LATENCY): 5}).review.causes
    file, line = cause.definition.location.split(":")
    text = (llvm_source / "llvm/lib/Target/X86" / file).read_text().splitlines()[int(line) - 1]
    assert (cause.definition.name, cause.edit) == ("WriteIMul64Reg", "latency 3 -> 5")
    assert "<WriteIMul64Reg," in text


def test_a_model_that_is_gone_lends_no_other_models_lines(db, tmp_path):
    model = import_model(PLANTED.replace('"planted"', '"znver3"'), tmp_path / "m.model")
    ScriptedMeasurer({("IMUL64rr", LATENCY): 5}, ["znver3"], model).night(db)
    assert load_results(db=db).review.causes[0].definition.location.startswith("m.td:")
    model.unlink()
    assert [each.definition for each in load_results(db=db).review.causes] == [("class", "WriteIMul", "")]


@pytest.fixture
def saved(tmp_path):
    values = {"IMUL64rr": 6, "IMUL32rr": 3, "POPCNT64rr": 2, "POPCNT32rr": 2}
    records = [{"opcode": name, "value": value} for name, value in values.items()]
    chain = {"asm": ["imulq %rax, %rax"], "instructions": ["IMUL64rr RAX RAX RAX"]}
    records += [{"opcode": None, "value": 6, **chain}]
    records += [
        {"opcode": None, "value": 1, "asm": ["addq %rbx, %rax"], "instructions": ["ADD64rr RAX RAX RBX"]}
    ]
    common = {"cpu": "znver3", "mode": LATENCY}
    write_records([common | each for each in records], "jsonl", tmp_path / "r.jsonl")
    return tmp_path / "r.jsonl"


def test_a_cause_says_how_much_error_on_measured_code_its_edit_removes(saved):
    results = load_results([saved])
    by_name = {cause.definition.name: cause for cause in results.review.causes}
    # The chain is off by half, and the other piece is right.
    assert {name: cause.code_gain for name, cause in by_name.items()} == {
        "WriteIMul64Reg": 0.25,
        "WritePOPCNT": 0,
    }
    assert (len(by_name["WriteIMul64Reg"].findings), by_name["WriteIMul64Reg"].removes) == (2, 2)
    text = summary_text(results)
    assert "off by 25.0% on average" in text and "-25.0 points" in text


@pytest.mark.parametrize(
    ("options", "opcodes"),
    [
        ({"causes": "writepop*"}, ["POPCNT64rr", "POPCNT32rr"]),
        ({"causes": ["write"], "opcodes": "*64rr"}, ["IMUL64rr", "POPCNT64rr"]),
        ({"classes": "WriteIMul32Reg,WriteIMul64Reg"}, ["IMUL64rr", "IMUL32rr"]),
    ],
)
def test_a_report_is_limited_to_causes_classes_and_opcodes(saved, options, opcodes):
    assert [record.opcode for record in load_results([saved], **options).review.records] == opcodes


def test_a_cause_is_chosen_by_its_line_and_a_mistyped_one_is_refused(cli, saved):
    cause = next(each for each in load_results([saved]).review.causes if "POPCNT" in each.name)
    text = cli("report", saved, "--cause", cause.definition.location).stdout
    assert "POPCNT32rr  latency" in text and "IMUL" not in text
    with pytest.raises(InputError, match="WritePOPCNT"):
        load_results([saved], causes="WritePOPCNX")


@pytest.mark.parametrize(
    ("record", "options", "command"),
    [
        ({"name": "4801d8"}, {}, "echo 4801d8 | pyexegesis measure --mode latency --cpu znver3 --blocks -"),
        ({"name": "f#1", "function": "f"}, {"code": "a.o"}, "--code a.o --function f"),
        ({}, {"asm": ["nop", "pause"]}, "--asm 'addq %rbx, %rax; nop'"),
    ],
)
def test_code_is_measured_again_in_the_form_that_it_came_in(record, options, command):
    seen = Observation(
        None, LATENCY, "znver3", "x86_64", None, "ok", asm=("addq %rbx, %rax", "nop"), **record
    )
    assert reproducing_command(seen, options).endswith(command)
