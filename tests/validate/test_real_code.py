"""A model judged on blocks: the figures, the blame, the cutting down, and what a patch does to them."""

import json
import math
import random
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from validate.scripted import ScriptedMeasurer

from pyexegesis.analysis.code_error import code_errors, rank_correlation
from pyexegesis.analysis.judge import judge
from pyexegesis.api.compare import compare
from pyexegesis.api.predict import predict
from pyexegesis.api.report import load_results
from pyexegesis.code.basic_blocks import Mover
from pyexegesis.code.listing import Disassembler
from pyexegesis.code.user.blocks import is_block_file
from pyexegesis.core.observation import LoopRun, Observation
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError
from pyexegesis.formats.writing import write_records
from pyexegesis.model.processor import resolve
from pyexegesis.report.comparison import comparison_text
from pyexegesis.report.html import html_text
from pyexegesis.report.summary import summary_text

MULTIPLY = "480fafc3"  # imul %rbx, %rax: 9 cycles as planted, and once corrected the 4 that it holds its port
OTHERS = ["4801d1", "4829d6", "4831d7", "4901d0", "4929d1"]  # additions and the like, each with its own chain


class Core(ScriptedMeasurer):
    """Its blocks take the cycles that the model `truth` gives them."""

    def __init__(self, model, truth, disturbed=lambda name, seed: False):
        super().__init__({}, ["planted"], model)
        self.truth, self.disturbed = resolve("planted", "x86_64", truth), disturbed

    def measure(self, work, seed):
        for task in work.get("planted", ()):
            name, code = task.piece.name, task.piece.code
            texts = tuple(str(line.instruction) for line in code.lines)
            seen = Observation(None, task.mode, "planted", "x86_64", "planted", "ok", name=name, seed=seed)
            seen = seen._replace(asm=code.asm, instructions=texts, occurrence=task.occurrence, bound="exact")
            cycles = judge(seen, self.truth).assessment.model / (9 if self.disturbed(name, seed) else 1)
            yield judge(seen._replace(value=cycles, uncertainty=0.01), self.processors[0])


def corpus():
    draw = random.Random(1)
    plain = ["".join(draw.sample(OTHERS, draw.randint(1, 4))) for _ in range(60)]
    plain = list(dict.fromkeys(plain))[:30]
    return plain[:24] + [each + MULTIPLY for each in OTHERS] + [MULTIPLY + OTHERS[0]]


@pytest.fixture(scope="module")
def night(models, tmp_path_factory):
    db = tmp_path_factory.mktemp("code") / "h.db"
    return db, Core(models["planted"], models["corrected"]).night(db, Scope(blocks=corpus()))


def test_the_figures_and_the_blame_are_those_of_the_planted_error(night):
    [error] = night[1].review.code_errors
    # Six blocks of thirty take 4 cycles for the model's 9.
    assert (error.pieces, error.mean, error.median, error.within_tolerance) == (
        30,
        pytest.approx(0.25),
        0,
        0.8,
    )
    first = error.opcodes[0]
    assert (first.opcode, first.pieces, first.error) == ("IMUL64rr", 6, pytest.approx(0.25, rel=0.01))
    assert first.too_slow == first.error
    assert sum(each.error for each in error.opcodes) == pytest.approx(error.mean)
    [worst] = error.worst
    assert (worst.reduced.name, worst.reduced.value, worst.reduced.model, worst.alike) == (MULTIPLY, 4, 9, 5)


def test_saved_results_give_the_same_in_every_report(night, tmp_path, cli):
    db, results = night
    write_records(results.review.as_records(), "jsonl", tmp_path / "r.jsonl")
    wanted = [each.as_record() for each in results.review.code_errors]
    for source in (db, tmp_path / "r.jsonl"):
        assert [each.as_record() for each in load_results([source]).review.code_errors] == wanted
    assert json.loads(cli("report", db, "--code-error", "-").stdout) == wanted
    for text in (summary_text(results), html_text(results)):
        assert "off by 25.0% on average" in text
        assert "cut down to 1 instruction, measured 4.00, model 9.00 (+125%)" in text


@pytest.mark.parametrize("damage", [{"instructions": []}, {"instructions": ["NO RAX"]}, {"value": "three"}])
def test_a_record_with_a_damaged_part_is_skipped(night, tmp_path, damage):
    records = list(night[1].review.as_records())
    next(each for each in records if "reduced" in each["details"])["details"]["reduced"].update(damage)
    write_records(records, "jsonl", tmp_path / "r.jsonl")
    warnings = []
    assert load_results([tmp_path / "r.jsonl"], warn=warnings.append).review.code_errors[0].pieces == 29
    assert "skipped" in warnings[0]


def test_a_saved_part_is_judged_by_the_model_that_is_asked_for(night, models):
    [worse] = load_results([night[0]], model=models["worse"]).review.code_errors
    assert worse.worst[0].reduced.model == 20
    [corrected] = load_results([night[0]], model=models["corrected"]).review.code_errors
    assert (corrected.mean, corrected.worst, corrected.opcodes, corrected.rank_correlation) == (0, [], [], 1)


def test_a_long_block_is_cut_to_the_instructions_that_show_the_error_only_together(models, db):
    first, second = OTHERS[:2]
    block = "".join(OTHERS[2:] * 3) + first + "".join(OTHERS[2:] * 4) + second + OTHERS[2]
    core = Core(models["corrected"], models["corrected"], lambda name, _: first in name and second in name)
    assert core.night(db, Scope(blocks=[block])).review.code_errors[0].worst[0].reduced.name == first + second


def test_a_part_that_was_misread_once_is_not_taken(models, db):
    seeds = {}

    def once(name, seed):
        return name == OTHERS[0] and seeds.setdefault(name, seed) == seed

    results = Core(models["planted"], models["corrected"], once).night(
        db, Scope(blocks=[OTHERS[0] + MULTIPLY])
    )
    assert seeds and results.review.code_errors[0].worst[0].reduced.name == MULTIPLY


def test_compare_says_what_a_patch_does_to_real_code(night, models):
    fixed = compare(models["planted"], models["corrected"], against=night[0])
    [code] = fixed.code
    assert (code.old.mean, code.new.mean, code.nearer, code.further) == (pytest.approx(0.25), 0, 6, 0)
    assert code.opcodes[0] == ("IMUL64rr", pytest.approx(-0.25, rel=0.01)) and not fixed.fails
    named = [each["name"] for each in fixed.changes if each["change"] == "fixes"]
    assert sorted(named) == sorted(corpus()[24:])

    broken = compare(models["corrected"], models["planted"], against=night[0])
    text = comparison_text(broken.kind, broken.changes, 20, broken.code)
    assert broken.fails and "a rise of the mean error, in points: IMUL64rr +" in text
    assert "cut down to 1 instruction" in text and "snippet-" not in text


def test_what_shows_no_error_of_the_model_is_left_out_and_counted(night):
    first, *rest = night[1].review.checked[-5:]
    processor = resolve("znver3")
    loop = LoopRun((1, 2), {}, False, "", 0, 0)
    changes = [
        {"bound": "upper"},
        {"status": "unstable"},
        {"loop": loop},
        {"status": "failed", "value": None},
    ]
    seen = [
        each.observation._replace(repeats={}, **change) for each, change in zip(rest, changes, strict=True)
    ]
    seen += [first.observation, first.observation._replace(mode="latency")]
    [error] = code_errors(judge(each, processor) for each in seen)
    assert error.pieces == 1
    assert error.left_out == dict.fromkeys(
        ["only bounded", "unstable", "with more than one path", "failed"], 1
    )


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=12))
def test_the_rank_correlation_is_kendalls_by_its_definition(pairs):
    signs = [[(a > b) - (a < b) for a, b in zip(*two, strict=True)] for two in combinations(pairs, 2)]
    scale = math.sqrt(sum(x * x for x, _ in signs) * sum(y * y for _, y in signs))
    assert rank_correlation(pairs) == (pytest.approx(sum(x * y for x, y in signs) / scale) if scale else None)


FUNCTIONS = {
    "x86_64": (
        "znver3",
        "f: imul %rbx, %rax; call g; add %rdx, %rcx\n1: sub %rdx, %rsi; jne 1b; ret\n",
        "g: imul %rbx, %rax; jmp f\n",
        [MULTIPLY, "4801d1", "4829d6"],
    ),
    "aarch64": (
        "neoverse-v2",
        "f: mul x0, x0, x1; bl g; add x2, x2, x3\n1: subs x4, x4, x3; b.ne 1b; ret\n",
        "g: mul x0, x0, x1; b f\n",
        ["007c019b", "4200038b", "840003eb"],
    ),
}


@pytest.mark.parametrize("arch", FUNCTIONS)
def test_a_file_gives_each_basic_block_once(arch, tmp_path):
    cpu, f, g, blocks = FUNCTIONS[arch]
    path = tmp_path / "two.s"
    path.write_text(f".type f, %function\n{f}.size f, .-f\n.type g, %function\n{g}.size g, .-g\n")
    assert [(each["name"], each["function"]) for each in predict(blocks=path, cpu=cpu)] == [
        (name, "f") for name in blocks
    ]
    assert [each["name"] for each in predict(blocks=path, function="g", cpu=cpu)] == blocks[:1]
    with pytest.raises(InputError, match="hex has none"):
        predict(blocks=blocks, function="g", cpu=cpu)


def test_variables_keep_their_identity_in_an_object_and_in_a_part(tmp_path):
    path = tmp_path / "f.s"
    path.write_text("f: movq %rax, a(%rip); movq b(%rip), %rbx; movq a(%rip), %rcx; ret\n.data\nb: .quad 0\n")
    [record] = predict(blocks=path, cpu="znver3")
    mover, disassemble = Mover("x86_64"), Disassembler("x86_64").lines
    lines = [(line, mover.target(line)) for line in disassemble(bytes.fromhex(record["name"]))]
    a, b, again = (target for _, target in lines)
    assert a == again and abs(a - b) >= 8
    assert list(map(mover.target, disassemble(mover.joined(lines[::2])))) == [a, a]


@pytest.mark.parametrize(
    ("text", "is_hex"),
    [
        ("4801d1\n", True),
        ("# mine\nhex,cycles\n4801d1,1\n", True),
        ("opcode,mode,value\nADC,latency,1\nFADD,latency,3\n", False),
        ('{"opcode": null}\n', False),
        ("---\nmode: latency\n", False),
        ("", False),
        ("Blocks of\rmy program\r\rfrom May\rhex\r4801d1\r", True),
        ('[{"samples": [\n10,\n', False),
    ],
)
def test_hex_is_told_from_results(text, is_hex, tmp_path):
    (tmp_path / "file").write_text(text)
    assert is_block_file(tmp_path / "file") == is_hex
