"""The ways to choose cores on the hybrid machine, and what each must give."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.session import Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.tables import load_isa
from rehearsal.hybrid import LARGE, SMALL, HybridMachine, core_at
from rehearsal.score import is_near
from rehearsal.truth import Truth

# The two kinds of core differ in both.
_TASKS = (OpcodeTask("ADD64rr", "inverse_throughput"), OpcodeTask("IMUL64rr", "inverse_throughput"))


class Choice(NamedTuple):
    """The process starts on a small core."""

    allowed: Sequence[int]
    core: int | None
    jobs: int
    expected: tuple[range, int]  # the kind of core, and how many physical ones
    is_kernel_older: bool
    source: SourceChoice


_ALL = range(len(LARGE) + len(SMALL))
CHOICES = [
    Choice(*options, *host)
    for options in (
        (_ALL, None, 1, (LARGE, 1)),
        (_ALL, None, 0, (LARGE, len(LARGE) // 2)),
        (_ALL, SMALL[2], 2, (SMALL, 2)),
        (SMALL, None, 1, (SMALL, 1)),
        ((LARGE[3], SMALL[1]), None, 2, (LARGE, 1)),
    )
    for host in product((False, True), ("counters", "clock"))
]


def faults_of(choice: Choice) -> Iterator[str]:
    kind, count = choice.expected
    warnings: list[str] = []
    with HybridMachine(choice.allowed, is_kernel_older=choice.is_kernel_older) as machine:
        settings = Settings(choice.source, hardware=machine)
        with Executor(settings, core=choice.core, jobs=choice.jobs, warn=warnings.append) as executor:
            cores, records = executor.cores, list(executor.run(_TASKS * count))
    physical = {core // 2 if core in LARGE else core for core in cores}
    if not ({*cores} <= {*kind} and len(cores) == len(physical) == count):
        yield f"it took the cores {cores}"
    if any("efficiency core" in warning for warning in warnings) != (kind is SMALL):
        yield f"it warned {warnings}"
    label = f"alderlake ({'performance' if kind is LARGE else 'efficiency'} core)"
    for seen in records:
        if (seen.status, seen.host, seen.source) != ("ok", label, choice.source):
            yield f"{seen.opcode} is {seen.status} on {seen.host} by {seen.source}: {seen.reason}"
            continue
        truth = Truth(core_at(kind[0]), load_isa(seen.arch).parse_instruction(seen.instructions[0]))
        if not is_near(seen.value, truth.inverse_throughput):
            yield f"{seen.opcode} takes {seen.value}, and truly {truth.inverse_throughput}"
