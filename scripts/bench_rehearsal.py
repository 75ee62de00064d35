"""Runs `validate` on simulated machines, by counters and by the clock, and sets it against their truth.

It times nothing, so the host may be busy and of any kind. It exits with 1 if a figure falls short.
"""

import argparse
import os
import sys
import tempfile

from sweeps import published
from tabulate import tabulate

from pyexegesis.core.measurement import MODES
from pyexegesis.tables import load_isa
from rehearsal import MACHINES, SimulatedMachine
from rehearsal.choices import CHOICES, faults_of
from rehearsal.noise import NOISES
from rehearsal.score import TOLERANCE, measured_instructions, rehearse
from rehearsal.truth import Truth

NEEDED = {"latency": 0.99, "bounds": 0.99, "inverse_throughput": 0.99, "uops": 0.99, "port sets": 0.97}
SHOWN = (*NEEDED, "visible sets", "port usages", "differences")


def covered(core, names):
    """The truth of each opcode that the table of costs has, and how many have a snippet at all."""
    instructions = measured_instructions(core, names or load_isa(core.arch).opcode_names)
    truths = {name: Truth(core, instruction) for name, instruction in instructions.items()}
    return {name: truth for name, truth in truths.items() if truth.row}, len(truths)


def sample(truths, every, start):
    """Opcodes at even steps, and one more for each row of the table that those miss."""
    names = list(truths)
    chosen = names[start % every :: every]
    rows = {truths[name].row for name in chosen}
    turned = names[start * len(names) // 97 % len(names) :] + names
    return sorted(
        [*chosen, *{truths[name].row: name for name in turned[::-1] if truths[name].row not in rows}.values()]
    )


def against_published(core, truths, path):
    """How like the real core the simulated one is."""
    for metric in ("inverse_throughput", "uops"):
        known = {name: value for name, value in published(path, core.cpu, metric).items() if name in truths}
        near = sum(
            abs(getattr(truths[name], metric) / value - 1) <= TOLERANCE for name, value in known.items()
        )
        if known:
            print(f"  its {metric} is within 10% of the published one for {near:,} of {len(known):,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--machine", nargs="+", choices=MACHINES, default=list(MACHINES))
    parser.add_argument("--source", nargs="+", choices=("counters", "clock"), default=["counters", "clock"])
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--opcodes", nargs="+", help="these, in place of a sample")
    parser.add_argument("--every", type=int, default=4, help="sample one opcode in so many; 1 takes all")
    parser.add_argument("--seed", type=int, default=0, help="for the sample and the noise")
    parser.add_argument("--noise", choices=NOISES, default="typical")
    parser.add_argument("--misses", action="store_true", help="list each miss and finding")
    parser.add_argument("--published", help="a CSV of cpu,opcode,metric,value, to compare the truth with")
    options = parser.parse_args()

    rows, is_short = [], False
    for core in map(MACHINES.get, options.machine):
        truths, measurable = covered(core, options.opcodes)
        names = options.opcodes or sample(truths, options.every, options.seed)
        print(f"{core.name}: knows {len(truths):,} of {measurable:,} opcodes; {len(names):,} are measured")
        against_published(core, truths, options.published)
        for source in options.source:
            machine = SimulatedMachine(core, NOISES[options.noise], options.seed)
            score = rehearse(machine, source, names, options.mode)
            tallies = [score.tallies[name] for name in SHOWN]
            shares = [
                f"{each.right / each.total:.1%} of {each.total:,}" if each.total else "" for each in tallies
            ]
            rows.append([core.name, source, *shares, len(score.findings)])
            is_short |= bool(score.findings)
            is_short |= any(
                score.tallies[name].right < NEEDED[name] * score.tallies[name].total for name in NEEDED
            )
            misses = {name: score.tallies[name].misses for name in SHOWN if not name.endswith(" sets")}
            for name, lines in {**misses, "finding": score.findings}.items() if options.misses else ():
                for line in lines:
                    print(f"  {core.name} {source} {name}: {line}", flush=True)
    print(tabulate(rows, ["machine", "source", *SHOWN, "findings"]))
    if not options.opcodes:
        wrong = [f"{choice}: {fault}" for choice in CHOICES for fault in faults_of(choice)]
        print(f"hybrid: {len(wrong)} faults in {len(CHOICES)} ways to choose its cores", *wrong, sep="\n  ")
        is_short |= bool(wrong)
    return is_short


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        sys.exit(main())
