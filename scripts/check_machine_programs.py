"""Runs every program that `machine` makes, on this host or under an emulator, and times none.

It exits with 1 if one faults. For AArch64: scripts/emulate_arm64.py python scripts/check_machine_programs.py
"""

import argparse
import sys
from collections import Counter

from pyexegesis.arch import layout
from pyexegesis.arch.target import Probe
from pyexegesis.host import topology
from pyexegesis.measure.hardware import Hardware
from pyexegesis.measure.machine.experiment import CoreExperiment
from pyexegesis.measure.machine.tasks import fact_tasks
from pyexegesis.measure.meter import Samples
from pyexegesis.measure.session import Session, Settings
from pyexegesis.model.processor import resolve

WIDTH, BUFFER, SLOW_CYCLES = 4, 100, 15
TRIPS = 3


class RunningMeter:
    """It answers as a plain core would, so that each experiment goes on to its last program."""

    source, events, claims = "clock", (), {}

    def __init__(self, runner, generator):
        self._runner, self._slow = runner, generator.target.uop_probes.slow
        self.programs = set()

    def run(self, snippet):
        self._runner.run([(self._runner.load(snippet, 2).entry, TRIPS)], Probe())

    def sample(self, snippet, repeats, count, events=(), expected=0):
        # The searches try the same lines in hundreds of lengths.
        if (kind := (frozenset(snippet.lines), *snippet.registers.items())) not in self.programs:
            self.programs.add(kind)
            self.run(snippet)
        lines = len(snippet.lines)
        chain = SLOW_CYCLES * sum(line.instruction.opcode.name in self._slow for line in snippet.lines[:32])
        return Samples([max(lines / WIDTH, chain / 2 if 1 < lines < BUFFER else chain)] * count)

    def brief_cycles(self, snippet, repeats, expected, share):
        return self.sample(snippet, repeats, 1).cycles[0]


class Untimed(Hardware):
    def meter(self, runner, generator, core, source, tables):
        return RunningMeter(runner, generator)

    def disabled_speculation(self):
        return []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the registers")
    session = Session(
        resolve(), Settings(seed=parser.parse_args().seed, hardware=Untimed()), topology.default_core()
    )
    statuses, draws = Counter(), set()
    # The port map's programs are those of `measure --mode uops`.
    tasks = [task for task in fact_tasks(session.processor) if task.mode != "port_set"]
    for task in tasks:
        seen = session.run(task)
        statuses[seen.status] += 1
        if seen.status == "failed":
            print(f"{task.mode} {task.opcode}: {seen.reason}")
    core = session.experiment(CoreExperiment)
    for _ in range(TRIPS):
        core.sampler.meter.run(core.snippet(core.probes.random_branches.code))
        draws.add(session.runner.read(layout.DATA, 8))
    faults = statuses["failed"] + (len(draws) < TRIPS)
    programs = len(session.sampler.meter.programs)
    print(f"{len(tasks)} facts, {programs} programs, {len(draws)} of {TRIPS} random states, {faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
