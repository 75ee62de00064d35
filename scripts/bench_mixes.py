"""Times random mixes of opcodes, and sets beside them what port sets and a measured model predict.

It measures the opcodes and fits the model first, on this host or on a simulated machine.
"""

import argparse
import os
import random
import statistics
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bench_rehearsal import covered, sample

from pyexegesis.analysis.measured.model import fit_model, plain_instructions
from pyexegesis.arch.target import FLAGS, MEMORY
from pyexegesis.code.generate.copies import Cut, has_own_chains
from pyexegesis.code.generate.draft import is_carried, is_fixed
from pyexegesis.code.generate.mixes import joined
from pyexegesis.core.measurement import MODES
from pyexegesis.core.scope import Scope
from pyexegesis.host import topology
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.uops.experiment import UopsExperiment
from pyexegesis.model.model import Prediction
from pyexegesis.model.pressure import least_cycles
from pyexegesis.model.processor import resolve
from pyexegesis.model.sequence import steady_state
from pyexegesis.model.storage import write_models
from pyexegesis.validate.fit import measure_core
from rehearsal import MACHINES, SimulatedMachine

ROUNDS_IN_PASS = 24
MOST_CHAINS = 12
FALSE_CHAIN = 1.5  # times its throughput, with one destination
RUNS_OF = (1, 2, 3, 4, 6)  # copies of a member before the next one has its turn
SHOWN = 10


class Member(NamedTuple):
    """An opcode that mixes may hold."""

    opcode: object
    bits: int
    is_chained: bool
    cycles: float
    ports: dict


def mix_members(session, uops, seen):
    """Pipelined opcodes of one uop whose copies can be independent, and that no survey has used."""
    generator = session.generator
    candidates = {name for bits in (128, 512) for name in generator.target.uop_probes.blockers(bits)}
    rates = {each.opcode: each for each in seen if each.mode == "inverse_throughput"}
    for name, record in {each.opcode: each for each in seen if each.mode == "uops"}.items():
        rate = rates[name]
        if (record.value, record.bound, rate.bound) != (1, "exact", "exact") or name in candidates:
            continue
        opcode = generator.isa.opcode(name)
        usage = generator.usages(opcode)[0]
        is_shared = any(
            is_fixed(slot) and slot.file != MEMORY and (is_carried(slot) or slot.file != FLAGS)
            for slot in usage.slots
        )
        if not (is_shared or record.helpers or usage.wrapper or rate.value > 1.05 or not usage.slots):
            built = generator.build(generator.copies(usage, Cut.NEEDED, 1), opcode)
            bits = uops.mixer.stream(built.snippet).bits
            yield Member(opcode, bits, has_own_chains(usage), rate.value, record.port_usage or {})


def with_false_dependency(member, session, uops):
    """Some cores wait for a destination that the instruction does not read."""
    stream = uops.mixer.copies(member.opcode, frozenset(), 1, 0)
    is_slower = session.sampler.cycles(stream.snippet).value > FALSE_CHAIN * member.cycles
    return member._replace(is_chained=member.is_chained or is_slower)


def streams_of(members, uops):
    """Each with registers of its own. Those that read their own result get as many as can be shared out."""
    for chains in range(MOST_CHAINS, 1, -1):
        taken, streams = frozenset(), []
        for lane, member in enumerate(members):
            copies = chains if member.is_chained or "store" in member.opcode.traits else 1
            stream = uops.mixer.copies(member.opcode, taken, copies, lane)
            if stream is None or len(stream.units) < copies:
                break
            # A chain through memory takes store forwarding's time, so it needs more addresses.
            if member.opcode.traits >= {"load", "store"} and (
                more := uops.mixer.copies(member.opcode, taken | stream.taken, copies, lane + len(members))
            ):
                both = joined(stream.snippet.lines + more.snippet.lines, stream, more)
                stream = uops.mixer.stream(both, len(stream.units) + len(more.units))
            taken |= stream.taken
            streams.append(stream)
        else:
            return streams
    return None


def from_port_sets(members, uops):
    """The busiest of dispatch and the ports."""
    usage = sum((Counter(member.ports) for member in members), Counter())
    return max(len(members) / uops.timed.padding.width, least_cycles(usage))


def from_model(streams, model):
    predictions = [model.predict(stream.snippet.lines[0].instruction) for stream in streams]
    if not all(isinstance(prediction, Prediction) for prediction in predictions):
        return None
    pressure = model.spread(sum((Counter(prediction.demands) for prediction in predictions), Counter()))
    busiest = max([cycles / model.copies_of(unit) for unit, cycles in pressure.items()], default=0)
    return max(busiest, sum(prediction.uops for prediction in predictions) / model.issue_width)


def from_measured_model(streams, processor, isa):
    mix, rounds = mix_of(streams, RUNS_OF[0])
    return steady_state(processor.model, [line.instruction for line in mix.lines], isa).cycles / rounds


def compare_mixes(session, seen, fitted, wanted, seed):
    uops, model = UopsExperiment(session), session.processor.model
    # The widest code has a survey of its own, so a mix keeps to the opcodes of one.
    pools = {}
    for member in mix_members(session, uops, seen):
        pools.setdefault(uops.port_maps.for_width(member.bits).text, []).append(member)
    # Most opcodes are masked or broadcast forms of a few vector instructions. So that these do not crowd
    # out the rest, a mnemonic is drawn first.
    families = []
    for pool in pools.values():
        by_mnemonic = {}
        for member in pool:
            by_mnemonic.setdefault(member.opcode.mnemonic, []).append(member)
        families.append(list(by_mnemonic.values()))
    draw, ours, reordered, by_fitted, llvm, drawn = random.Random(seed), [], [], [], [], 0
    while len(ours) < wanted:
        (family,) = draw.choices(families, map(len, families))
        members = [draw.choice(forms) for forms in draw.sample(family, draw.randint(2, 5))]
        if changes_vector_state(members):
            continue
        drawn += 1
        members = [with_false_dependency(member, session, uops) for member in members]
        if (times := time_mix(members, streams := streams_of(members, uops), session)) is None:
            continue
        ideal, cycles = from_port_sets(members, uops), times[0]
        ours.append((abs(ideal / cycles - 1), cycles, members))
        reordered.append(abs(ideal / min(times) - 1))
        by_fitted.append(abs(from_measured_model(streams, fitted, session.generator.isa) / cycles - 1))
        if model and (predicted := from_model(streams, model)):
            llvm.append(abs(predicted / cycles - 1))
    print(f"{wanted} mixes of 2 to 5 out of {sum(map(len, pools.values()))} opcodes of one uop", end=" ")
    print(f"({drawn - wanted} more were drawn, and had too few registers to be independent)")
    rows = {"port sets": [each[0] for each in ours], "the same, in each mix's best order": reordered}
    for name, errors in (rows | {"the measured model": by_fitted, "LLVM's model": llvm}).items():
        if errors:
            near = sum(error < 0.1 for error in errors) / len(errors)
            print(f"  {name}: mean error {statistics.fmean(errors):.1%}, and {near:.1%} within 10%")
    for error, cycles, members in sorted(ours, key=lambda each: -each[0])[:SHOWN]:
        print(f"  {error:4.0%} off at {cycles:.2f} cycles: {' '.join(each.opcode.name for each in members)}")


def changes_vector_state(members):
    """Beside wider code, x86's legacy vector code merges with its destination, or traps to microcode."""
    has_legacy = any(member.opcode.encoding == "legacy" and member.bits == 128 for member in members)
    return has_legacy and any(member.bits > 128 for member in members)


def mix_of(streams, run):
    """The snippet in which each member has `run` copies at a turn, and how many of each it holds."""
    chains = max(len(stream.units) for stream in streams)
    rounds = ROUNDS_IN_PASS // chains * chains
    lines = [stream.lines(rounds) for stream in streams]
    mix = [line for at in range(0, rounds, run) for own in lines for line in own[at : at + run]]
    return joined(mix, *streams), rounds


def time_mix(members, streams, session):
    """Cycles for one of each, in each order. None if too few registers make a member's latency the limit."""
    if streams is None:
        return None
    mixes = [mix_of(streams, run) for run in RUNS_OF]
    times = [best_cycles(session.sampler, mix, rounds).value / rounds for mix, rounds in mixes]
    for member, stream in zip(members, streams, strict=True):
        alone = best_cycles(session.sampler, stream.snippet, len(stream.units)).value / len(stream.units)
        if alone > 1.05 * member.cycles and alone > 0.9 * times[0]:
            return None
    return times


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--machine", choices=MACHINES, help="a simulated one")
    parser.add_argument("--every", type=int, default=10, help="simulate one opcode in so many")
    parser.add_argument("--core", type=int, default=topology.default_core())
    parser.add_argument("--mixes", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0, help="for drawing the mixes")
    options = parser.parse_args()
    machine = options.machine and SimulatedMachine(MACHINES[options.machine])
    core = options.core
    session = machine.session("clock") if machine else Session(resolve(core=core), Settings(), core)
    scope = Scope(MODES, all_opcodes=True)
    if machine:
        plain = [each.opcode.name for each in plain_instructions(session.processor).values()]
        names = sample(covered(machine.core, None)[0], options.every, options.seed)
        scope = Scope.of(modes=MODES, opcodes=sorted({*names, *plain}))
    with Executor(session.settings, core=session.core, warn=print) as executor:
        seen = measure_core(executor, scope)
    fit = fit_model(seen, executor.processor, print)
    write_models(fit.data, folder / "fitted", fit.entries)
    fitted = resolve(session.processor.name, model=folder / "fitted")
    with topology.pinned(core):
        compare_mixes(session, seen, fitted, options.mixes, options.seed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_CACHE_HOME"] = temporary
        main(Path(temporary))
