"""Uop counts beside the published ones, port sets as predictors of mixes, and the time that both take."""

import argparse
import os
import random
import statistics
import tempfile
from collections import Counter
from typing import NamedTuple

from sweeps import PYEXEGESIS, cost, published, sweep

from pyexegesis.arch.target import FLAGS, MEMORY
from pyexegesis.code.generate.copies import Cut, has_own_chains
from pyexegesis.code.generate.draft import is_carried, is_fixed
from pyexegesis.code.generate.mixes import joined
from pyexegesis.host import topology
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.uops.experiment import UopsExperiment
from pyexegesis.model.model import Prediction
from pyexegesis.model.pressure import least_cycles
from pyexegesis.model.processor import resolve
from pyexegesis.model.sequence import steady_state

NEAREST = {"znver5": "znver4", "emeraldrapids": "sapphirerapids", "cooperlake": "cascadelake"}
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


def compare_counts(records, cpu, path):
    rows = published(path, cpu, "uops")
    rows = {name: uops for name, uops in rows.items() if records.get(name, {}).get("value") is not None}
    if not rows:
        print(f"no published counts for {cpu}")
        return
    wrong = [name for name, uops in rows.items() if abs(records[name]["value"] - uops) >= 0.5]
    sure = [name for name in wrong if (records[name]["status"], records[name]["bound"]) == ("ok", "exact")]
    print(f"of {len(rows)} published counts for {cpu}: {1 - len(wrong) / len(rows):.2%} agree,", end=" ")
    print(f"{len(sure) / len(rows):.2%} differ and are marked exact")
    for name in wrong[:SHOWN]:
        record = records[name]
        readings = ", ".join(f"{sample:.2f}" for sample in record["samples"])
        methods = " and ".join(record["details"]["uop_methods"])
        print(f"  {name}: published {rows[name]:g}, measured {record['value']:g} by {methods} ({readings})")


def compare_sweeps(first, second):
    both = [name for name in first if first[name]["value"] is not None and second[name]["value"] is not None]
    exact = [name for name in both if first[name]["bound"] == second[name]["bound"] == "exact"]
    counts = sum(first[name]["value"] == second[name]["value"] for name in exact)
    ports = sum(first[name]["port_usage"] == second[name]["port_usage"] for name in both)
    print(f"with another seed, {counts / len(exact):.2%} of exact counts repeat,", end=" ")
    print(f"and {ports / len(both):.2%} of port sets")


def mix_members(session, uops, records, throughputs):
    """Pipelined opcodes of one uop whose copies can be independent, and that no survey has used."""
    generator = session.generator
    candidates = {name for bits in (128, 512) for name in generator.target.uop_probes.blockers(bits)}
    for name, record in records.items():
        rate = throughputs[name]
        if (record["value"], record["bound"], rate["bound"]) != (1, "exact", "exact") or name in candidates:
            continue
        opcode = generator.isa.opcode(name)
        usage = generator.usages(opcode)[0]
        is_shared = any(
            is_fixed(slot) and slot.file != MEMORY and (is_carried(slot) or slot.file != FLAGS)
            for slot in usage.slots
        )
        if not (is_shared or record["helpers"] or usage.wrapper or rate["value"] > 1.05 or not usage.slots):
            built = generator.build(generator.copies(usage, Cut.NEEDED, 1), opcode)
            bits = uops.mixer.stream(built.snippet).bits
            yield Member(opcode, bits, has_own_chains(usage), rate["value"], record["port_usage"] or {})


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


def compare_mixes(records, throughputs, core, wanted, seed, fitted_file):
    session = Session(resolve(core=core), Settings(), core)
    uops, model = UopsExperiment(session), session.processor.model
    fitted, by_fitted = fitted_file and resolve(core=core, model=fitted_file), []
    # The widest code has a survey of its own, so a mix keeps to the opcodes of one.
    pools = {}
    for member in mix_members(session, uops, records, throughputs):
        pools.setdefault(uops.port_maps.for_width(member.bits).text, []).append(member)
    # Most opcodes are masked or broadcast forms of a few vector instructions. So that these do not crowd
    # out the rest, a mnemonic is drawn first.
    families = []
    for pool in pools.values():
        by_mnemonic = {}
        for member in pool:
            by_mnemonic.setdefault(member.opcode.mnemonic, []).append(member)
        families.append(list(by_mnemonic.values()))
    draw, ours, reordered, llvm, drawn = random.Random(seed), [], [], [], 0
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
        if fitted:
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--core", type=int, default=topology.default_core())
    parser.add_argument("--published", help="a CSV of cpu,opcode,metric,value")
    parser.add_argument("--mixes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="for drawing the mixes")
    parser.add_argument("--model", help="a file of `model fit`, to predict the mixes by too")
    options = parser.parse_args()
    core, cpu = options.core, resolve(core=options.core).name
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        opcode = Session(resolve(), Settings(), core).generator.target.one_cycle_chain.opcode.name
        one = [*PYEXEGESIS, "measure", "--mode=uops", f"--opcode={opcode}", f"--core={core}"]
        first, later = cost(one).seconds, min(cost(one).seconds for _ in range(5))
        print(f"one opcode: {first:.2f} s with the survey, {later:.2f} s once it is cached")
        records, spent = sweep("uops", core)
        kinds = Counter(
            (each["status"], each["bound"]) for each in records.values() if each["value"] is not None
        )
        print(f"all {kinds.total()} opcodes: {spent.seconds:.1f} s, {spent.megabytes:.0f} MB;", end=" ")
        print(", ".join(f"{count} {status} {bound}" for (status, bound), count in kinds.most_common()))
        compare_counts(records, NEAREST.get(cpu, cpu), options.published)
        compare_sweeps(records, sweep("uops", core, "--all", "--seed=1")[0])
        throughputs, _ = sweep("inverse_throughput", core)
        with topology.pinned(core):
            compare_mixes(records, throughputs, core, options.mixes, options.seed, options.model)


if __name__ == "__main__":
    main()
