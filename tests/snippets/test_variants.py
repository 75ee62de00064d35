"""Variants, their ratios, and the inputs that a user chooses."""

import random
from itertools import pairwise

import pytest
from loops.running import observe

from pyexegesis import host
from pyexegesis.api.measure import measure
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.code.user.variants import read_variants
from pyexegesis.core.scope import Scope
from pyexegesis.errors import InputError
from pyexegesis.measure.readings import Series

on_this_host = pytest.mark.skipif(host.ARCH != "x86_64", reason="needs an x86-64 host to run x86-64 code")


def test_each_combination_of_parameters_is_a_variant():
    scope = Scope.of(asm="addps %xmm{R}, %xmm0; .nops N # NOT", param=["R=1,2", "N=4"])
    assert [(each.name, each.source.text) for each in read_variants(scope)] == [
        ("R=1 N=4", "addps %xmm1, %xmm0; .nops 4 # NOT"),
        ("R=2 N=4", "addps %xmm2, %xmm0; .nops 4 # NOT"),
    ]


@pytest.mark.parametrize(
    ("param", "words"),
    [(["M=1"], "the code has no M"), (["N"], "a name and its values"), (["N=1", "N=2"], "twice")],
)
def test_a_bad_parameter_is_named(param, words):
    with pytest.raises(InputError, match=words):
        read_variants(Scope.of(asm=".nops N", param=param))


@pytest.fixture(scope="module")
def reading():
    (seen,) = observe(asm="nop").values()
    return seen._replace(status="ok", reason=None, uncertainty=0.001, bound="exact")


class Task:
    mode = "inverse_throughput"


def compared(reading, chance, ratio):
    """Each process has its own pace, and each reading its own noise besides."""
    other = Series(Task, first := Series(Task))
    while other.wants_more(is_late=False) or first.wants_more(is_late=False):
        turn, pace = len(first.readings), chance.uniform(1, 1.15)
        for series, cycles in ((first, 1), (other, ratio)):
            series.readings[turn] = reading._replace(value=cycles * pace * chance.gauss(1, 0.01))
    return first.observation(), other.observation()


def test_an_interval_holds_the_true_ratio_and_tells_three_percent_apart(reading):
    chance = random.Random(0)
    same, more = ([compared(reading, chance, ratio)[1].relative for _ in range(100)] for ratio in (1, 1.03))
    assert sum(each["low"] <= 1 <= each["high"] for each in same) >= 95
    assert sum(each["low"] > 1 for each in more) >= 95


def test_an_uncertainty_covers_the_next_run(reading):
    chance = random.Random(0)
    runs = [compared(reading, chance, 1)[0] for _ in range(100)]
    assert sum(abs(a.value - b.value) <= a.uncertainty for a, b in pairwise(runs)) >= 95


@pytest.mark.timing
@on_this_host
def test_each_variant_after_the_first_has_its_ratio():
    first, second = measure(asm=".rept N; imul %rax,%rax; .endr", param={"N": [1, 2]}, warn=lambda _: None)
    assert (first.name, first.relative, second.name) == ("N=1", None, "N=2")
    assert second.relative["low"] <= second.relative["ratio"] == pytest.approx(2, rel=0.25)


@on_this_host
@pytest.mark.parametrize(
    ("text", "words"),
    [("mov (%rax),%rax", "through 4,096 cache lines"), ("add (%rdi),%rax; add $64,%rdi", "walks through 26")],
)
def test_straight_code_goes_through_its_working_set(text, words):
    assert any(words in note for note in observe(asm=text, working_set="256K")[text].notes)


@on_this_host
def test_straight_code_loads_the_bytes_of_a_file(tmp_path):
    (tmp_path / "data").write_bytes(b"abcd")
    text = "cmpl $0x64636261,8(%rdi); je 1f; ud2; 1:"
    assert observe(asm=text, data=tmp_path / "data")[text].value
    assert "ud2" in observe(asm=text, data="zero")[text].reason


@pytest.mark.parametrize(("text", "size"), [("4096", 4096), ("32k", 32768), ("1.5 MiB", 3 << 19)])
def test_a_working_set_is_read_with_its_unit(text, size):
    assert Inputs.of(None, text).working_set == size


@pytest.mark.parametrize("text", ["0", "-4K", "2T", "2G", "lots"])
def test_a_bad_working_set_is_refused(text):
    with pytest.raises(InputError, match="give bytes"):
        Inputs.of(None, text)


@pytest.mark.parametrize("option", ["--code", "--blocks"])
def test_a_second_file_is_not_dropped_in_silence(cli, option):
    assert f"{option} takes one file" in cli("measure", option, "old", option, "new", expect=2).stderr
