"""Users' code on simulated machines."""

import pytest

from pyexegesis.core.scope import Scope
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import make_tasks
from rehearsal import MACHINES, SimulatedMachine


@pytest.mark.parametrize(
    ("machine", "source", "asm", "cycles"),
    [
        ("skylake-sp", "counters", "imul %rax, %rax; mov %rax, (%rdi); mov (%rdi), %rax", 3 + 4),
        ("neoverse-v2", "clock", "fadd v0.4s, v0.4s, v1.4s; mul v0.4s, v0.4s, v1.4s", 2 + 4 + 2),
    ],
)
def test_a_block_takes_the_cycles_of_its_chain(machine, source, asm, cycles):
    with Executor(Settings(source, hardware=SimulatedMachine(MACHINES[machine]))) as executor:
        tasks, _ = make_tasks(executor.processor, Scope.of(asm=asm))
        [seen] = executor.run(tasks)
    assert (seen.status, seen.value) == ("ok", pytest.approx(cycles, rel=0.02))
