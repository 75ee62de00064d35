"""A validation on a simulated machine, set against that machine's truth."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from pyexegesis.analysis.judge import judge
from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Generator
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.core.measurement import MODES, Mode
from pyexegesis.core.observation import Observation, ObservedPath
from pyexegesis.core.ports import parse_map
from pyexegesis.core.scope import Scope
from pyexegesis.isa import Instruction
from pyexegesis.measure.executor import Executor
from pyexegesis.measure.hardware import SourceChoice
from pyexegesis.measure.session import Settings
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa
from pyexegesis.validate.measurer import LocalMeasurer
from pyexegesis.validate.run import Policy, run_validation
from rehearsal.core import PORTS, Core
from rehearsal.machine import SimulatedMachine
from rehearsal.model import write_model
from rehearsal.truth import MEMORY, Truth

Usage = Mapping[str, float]

TOLERANCE = 0.10
_NEAR_ZERO = 0.10  # for a latency of 0, as for one of 1


@dataclass
class Tally:
    right: int = 0
    misses: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return self.right + len(self.misses)

    def add(self, is_right: bool, miss: str) -> None:
        self.right += is_right
        self.misses += [miss] * (not is_right)


@dataclass
class Score:
    """A record that failed or did not settle is a miss, and so is a bound that is not near the truth.

    Only `bounds` is kept apart: latencies through memory or into another register file. A chain can time
    such a path only with the way back, so it is right if it is not below the truth. `differences` has the
    same paths again, each measured from the plain load, store or move that its record names.
    """

    tallies: Mapping[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    findings: list[str] = field(default_factory=list)


def measured_instructions(core: Core, names: Iterable[str]) -> dict[str, Instruction]:
    """Of those opcodes that the core has and that have a snippet, a copy in the loop for their throughput."""
    processor, codec = resolve(core.cpu), load_codec(core.arch)
    generator, found = Generator(processor, 0), {}
    for opcode in map(generator.isa.opcode, names):
        if codec.can_encode(opcode) and not processor.missing(opcode):
            try:
                plan = generator.copies(generator.usages(opcode)[0], Cut.NEEDED, 1)
                instruction = generator.build(plan, opcode).instruction
                codec.encode(instruction)
                found[opcode.name] = instruction
            except (Unsupported, EncodingError):
                continue
    return found


def rehearse(
    machine: SimulatedMachine,
    source: SourceChoice,
    opcodes: Sequence[str],
    modes: Sequence[Mode] = MODES,
    believed: Core | None = None,
) -> Score:
    """Run `validate` against a model that equals the truth, or else what is `believed` in its place."""
    core = believed or machine.core
    with tempfile.TemporaryDirectory() as folder:
        instructions = measured_instructions(core, [*opcodes, *_named_by_verdicts(core)])
        write_model(core, instructions.values(), model := Path(folder, "first.model"))
        settings = Settings(source, hardware=machine)
        with Executor(settings, model=model, warn=_ignore) as executor:
            scope = Scope.of(modes=modes, opcodes=opcodes)
            policy = Policy(Path(folder, "history.db"), fail_on="any")
            review = run_validation(LocalMeasurer(executor), scope, policy, settings, model, _ignore).review
        records = [each.observation for each in review.checked]
        # Only the records say which plain instructions their bounded paths are judged against.
        plain = {name for seen in records for path in seen.paths or () for name in path.reference or ()}
        instructions |= measured_instructions(core, plain)
        write_model(core, instructions.values(), model := Path(folder, "whole.model"))
        processor = resolve(core.cpu, model=model)
        results = [judge(seen, processor) for seen in records]
    score = score_records(core, records)
    for result in results:
        score.findings += [
            f"{check.key.subject} {check.key.mode} {check.model_key.path}: {check.value:g}, "
            f"model {check.model}; {'; '.join(result.assessment.notes)}"
            for check in result.checks
            if check.verdict == "differs"
        ]
    return score


def _ignore(warning: str) -> None:
    pass


def _named_by_verdicts(core: Core) -> list[str]:
    """A model's ports and its kind of uops are told from what it says of these opcodes."""
    target = Generator(resolve(core.cpu), 0).target
    return [
        *target.uop_probes.blockers(128),
        *target.uop_probes.blockers(512),
        load_arch(core.arch).fused_opcode,
    ]


def score_records(core: Core, records: Sequence[Observation]) -> Score:
    score, isa = Score(), load_isa(core.arch)
    ports = []
    for seen in records:
        if seen.status == "unsupported":
            continue
        if not seen.instructions:
            score.tallies[seen.mode].add(False, f"{seen.opcode}: {seen.reason}")
            continue
        truth = Truth(core, isa.parse_instruction(seen.instructions[0]))
        if seen.mode == "latency":
            _score_paths(score, core, seen)
            continue
        true = truth.uops if seen.mode == "uops" else truth.inverse_throughput
        said = f"{seen.opcode}: {seen.value} {seen.bound}, truly {true:.3g}; {_remarks(seen)}"
        score.tallies[seen.mode].add(seen.status == "ok" and is_near(seen.value, true), said)
        if seen.mode == "uops":
            found = (seen.ports and seen.ports.sets) or {}
            ports.append(
                (seen, {name.removeprefix("p"): uops for name, uops in found.items()}, truth.port_usage)
            )
    _score_ports(score, core, ports)
    return score


def _remarks(seen: Observation) -> str:
    return seen.reason or "; ".join(seen.notes)


def is_near(value: float, true: float) -> bool:
    return abs(value - true) <= max(TOLERANCE * true, _NEAR_ZERO * (not true))


def _score_paths(score: Score, core: Core, seen: Observation) -> None:
    for path in seen.paths:
        truth = Truth(core, load_isa(core.arch).parse_instruction(path.instruction)).with_distinct_registers()
        true = truth.latency(path.source, path.destination)
        said = f"{seen.opcode} {path.name}: {path.value} {path.bound} {path.status}, truly {true}"
        if true is None or path.status != "ok":
            score.tallies["latency"].add(False, said)
        elif path.bound == "upper" and truth.crosses_files(path.source, path.destination):
            score.tallies["bounds"].add(path.value >= true * (1 - TOLERANCE), said)
            if path.reference:
                value = _by_difference(core, path)
                score.tallies["differences"].add(
                    is_near(value, true), f"{said}; {value:g} by {path.reference}"
                )
        else:
            score.tallies["latency"].add(is_near(path.value, true), said)


def _example(core: Core, opcode: str) -> Truth:
    isa = load_isa(core.arch)
    return Truth(core, example_instruction(isa.opcode(opcode), isa))


def _by_difference(core: Core, path: ObservedPath) -> float:
    """The latency of a bounded path, given the true ones of the plain instructions that it names."""
    truths = [_example(core, name) for name in path.reference]
    plain = sum(truth.longest_latency(MEMORY not in (path.source, path.destination)) for truth in truths)
    return path.value + (plain - path.reference_value) * (1 if path.kind == "difference" else -1)


def _score_ports(score: Score, core: Core, records: Sequence[tuple[Observation, Usage, Usage]]) -> None:
    """A set is right with its ports and its number of uops. One too few or too many is a miss."""
    is_numbered = core.pmu.counts_ports and all(seen.source == "counters" for seen, _, _ in records)
    # The map's own blockers settle the names where the records are few.
    sets = {each: None for seen, _, _ in records if seen.ports for each in parse_map(seen.ports.map)}
    usages = [({each.name[1:]: 1}, _example(core, each.members[0]).port_usage) for each in sets]
    usages += [each[1:] for each in records]
    names = dict(zip(PORTS, PORTS, strict=True)) if is_numbered else _renaming(usages)
    for seen, found, true in records:
        found = _renamed(found, names)
        said = f"{seen.opcode}: {found}, truly {dict(true)}; {_remarks(seen)}"
        score.tallies["port usages"].add(found == true, said)
        hidden = [] if is_numbered else [ports for ports in core.hidden_sets if ports not in found][:1]
        # A set with the wrong ports is one miss, as the one that was not found.
        extra = [*found.keys() - true.keys()][: max(len(found) - len(true), 0)]
        for ports in (*true, *extra):
            for tally in ("port sets", "visible sets")[: 1 if ports in hidden else 2]:
                score.tallies[tally].add(found.get(ports) == true.get(ports), f"{ports} of {said}")


def _renamed(usage: Usage, names: Mapping[str, str]) -> Usage:
    return {"".join(sorted(names.get(port, "?") for port in ports)): uops for ports, uops in usage.items()}


def _renaming(usages: Sequence[tuple[Usage, Usage]]) -> dict[str, str]:
    """Timing finds ports only up to their names. Two names are swapped while that makes more sets right."""
    pairs = Counter((tuple(found.items()), frozenset(true.items())) for found, true in usages)

    def right(names: Mapping[str, str]) -> int:
        return sum(n * len(true & _renamed(dict(found), names).items()) for (found, true), n in pairs.items())

    names = _likeliest_names(usages)
    while True:
        swaps = [str.maketrans(one + other, other + one) for one, other in combinations(PORTS, 2)]
        others = [{found: true.translate(swap) for found, true in names.items()} for swap in swaps]
        if (best := max(names, *others, key=right)) is names:
            return names
        names = best


def _likeliest_names(usages: Sequence[tuple[Usage, Usage]]) -> dict[str, str]:
    """Each port is paired with the true one that serves the same opcodes."""
    users = [defaultdict(set), defaultdict(set)]
    for number, pair in enumerate(usages):
        for side, usage in zip(users, pair, strict=True):
            for ports in usage:
                for port in ports:
                    side[port].add((number, len(ports)))
    likeness = Counter(
        {
            (found, true): len(ours & theirs) / len(ours | theirs)
            for found, ours in users[0].items()
            for true, theirs in users[1].items()
        }
    )
    names: dict[str, str] = {}
    for (found, true), _ in likeness.most_common():
        if found not in names and true not in names.values():
            names[found] = true
    return names
