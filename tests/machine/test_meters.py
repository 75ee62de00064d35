"""What the simulated pipelines lack, on meters that answer by rule."""

import random
import re

import pytest
from simulated_hardware import SimulatedHardware

from pyexegesis.measure.machine.tasks import FactTask
from pyexegesis.measure.meter import Samples
from pyexegesis.measure.session import Session, Settings
from pyexegesis.model.processor import resolve


class RuledMeter:
    source, events, claims = "clock", (), {}

    def __init__(self, rule, takes_repeats=False):
        self._rule = rule if takes_repeats else lambda snippet, _: rule(snippet)

    def sample(self, snippet, repeats, count, events=(), expected=0):
        return Samples([self._rule(snippet, repeats) for _ in range(count)])


def observe(name, kind, rule, cpu="znver3", takes_repeats=False):
    hardware = SimulatedHardware(lambda _: RuledMeter(rule, takes_repeats), cpu)
    return Session(resolve(cpu), Settings(hardware=hardware), 0).run(FactTask(name, kind))


@pytest.mark.parametrize(("cpu", "kept"), [("znver3", "R8"), ("neoverse-v2", "X5")])
def test_the_penalty_is_not_that_of_the_luckiest_samples(cpu, kept):
    draw = random.Random(1)

    def cycles(snippet):
        missed = 16 * draw.gauss(1, 0.05) * bool(snippet.registers[kept])
        return 15 * missed + 0.5 * (32 - missed)

    assert observe("mispredict_penalty", "parameter", cycles, cpu).value == pytest.approx(15, rel=0.02)


def renaming(snippet):
    """A load through the store's own operands is free, and a multiplication takes three cycles."""
    names = [line.instruction.opcode.name for line in snippet.lines]
    is_renamed = "MOV64rm" in names and "(%rsi)" not in snippet.asm[1]
    return 3 * ("IMUL64rr" in names) + 7 * (len(names) > 1 and not is_renamed)


def test_renamed_memory_is_told_from_forwarding():
    names = ("memory_renaming", "reload_latency", "store_forwarding")
    assert [observe(name, "parameter", renaming).value for name in names] == [1, 0, 7]


def test_renaming_is_seen_where_the_predictor_holds_few_loads():
    def small_predictor(snippet, repeats):
        return renaming(snippet) + 7 * (len(snippet.lines) > 1 and repeats > 24)

    assert observe("memory_renaming", "parameter", small_predictor, takes_repeats=True).value == 1


def test_a_move_that_is_eliminated_only_at_times_is_neither_true_nor_false():
    def cycles(snippet):
        return sum(0.55 if line.text.startswith("mov") else 3 for line in snippet.lines)

    seen = observe("MOV64rr", "eliminated_move", cycles)
    assert (seen.value, seen.status) == (None, "unstable") and "at some times" in seen.reason


@pytest.mark.parametrize("cpu", ["znver3", "neoverse-v2"])
@pytest.mark.parametrize("block", [32, 64, 4096])
def test_stores_merge_within_their_block(cpu, block):
    def cycles(snippet):
        stores = [line.text for line in snippet.lines if "store" in line.instruction.opcode.traits]
        blocks = {int(re.search(r"\d{3}", text)[0]) // block for text in stores}
        return len(stores) / 2 * len(blocks)

    seen = observe("store_commit_bytes", "parameter", cycles, cpu)
    if block > 64:
        assert seen.status == "unsupported"
    else:
        assert (seen.value, seen.related) == (block, {"write_cycles": 1, "reloaded_alone": 0})
