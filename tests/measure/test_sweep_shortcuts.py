"""What a sweep leaves out changes no value."""

import pytest
from measure.simulated import PORT_0, Cost, QuirkyCore
from measure.test_simulated_paths import full_scheduler
from simulated_hardware import SimulatedHardware
from uops.simulated_core import Design

from pyexegesis.measure.sampling import Sampler
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import resolve

STEP = 0.004  # of a whole window


class SizedCore(QuirkyCore):
    """Its windows are as long as the expected cycles make them."""

    pilots = fenced = 0
    longest = 1.0

    def sample(self, snippet, repeats, count, events=(), expected=0):
        run = super().sample(snippet, repeats, count)
        windows = run.cycles[0] / expected if expected else 1
        self.pilots += not expected
        self.fenced += bool(snippet.last)
        self.longest = max(self.longest, windows)
        return run._replace(resolution=STEP / windows * run.cycles[0])


def sweep(opcodes, quirk=lambda loop, cycles: cycles, is_in_sweep=True, **costs):
    core = SizedCore(Design(costs=tuple(costs.items()), noise=0), quirk)
    session = Session(resolve("skylake"), Settings(hardware=SimulatedHardware(lambda _: core, "skylake")), 0)
    return core, [session.run(OpcodeTask(each, "latency", is_in_sweep=is_in_sweep)) for each in opcodes]


def test_a_quick_chain_after_a_slow_one_is_timed_as_finely_as_on_its_own():
    opcodes = ["VPMULLDrr", "VPADDDrr", "VPSUBDrr"]
    (alone, wanted), (core, found) = sweep(opcodes, is_in_sweep=False), sweep(opcodes)
    assert core.pilots < alone.pilots
    for seen, own in zip(found, wanted, strict=True):
        assert [each.value for each in seen.paths] == [each.value for each in own.paths]
        assert [each.uncertainty for each in seen.paths] == pytest.approx(
            [each.uncertainty for each in own.paths], rel=0.2
        )


def test_microcode_after_a_quick_chain_gets_no_long_windows():
    core, (_, slow) = sweep(["VPADDDrr", "VPSUBDrr"], VPSUBDrr=Cost(60, (PORT_0,) * 60, 100))
    assert slow.value >= 100 and core.longest < 2


@pytest.mark.parametrize("opcode", ["PADDDrm", "PMULLWrm", "PMULLWrr"])
def test_short_chains_are_those_of_a_single_opcode(opcode):
    (alone, [wanted]), (core, [found]) = (sweep([opcode], full_scheduler, each) for each in (False, True))
    savings = [each.short_chain for each in wanted.paths]
    assert [each.short_chain for each in found.paths] == savings
    assert any(savings) == (opcode == "PADDDrm") and core.fenced <= alone.fenced - (not any(savings))


def test_what_saved_nothing_for_one_opcode_is_timed_for_the_next():
    _, (steady, quick) = sweep(["PMULLWrr", "PADDDrr"], full_scheduler, PMULLWrr=Cost(1, (PORT_0,), 2))
    assert [[each.short_chain for each in seen.paths] for seen in (steady, quick)] == [[None, None], [1, 1]]


def test_no_loop_of_a_run_follows_one_that_writes_memory(monkeypatch):
    runs = []
    monkeypatch.setattr(Sampler, "cycles_of_each", lambda _, loops: runs.append(loops) or [None] * len(loops))
    sweep(["CMP64rm", "ADD64mr", "CMP32rm", "SUB64mr"])
    stores = [
        [any("store" in line.instruction.opcode.traits for line in snippet.lines) for snippet, *_ in loops]
        for loops in runs
    ]
    assert stores and all(each[-1] and not any(each[:-1]) for each in stores)
