"""A whole model file from the observations of one CPU."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pyexegesis.analysis.measured.classes import ClassWriter, fitted_machine, port_resources
from pyexegesis.analysis.measured.latencies import LatencyFitter, settled
from pyexegesis.analysis.measured.timings import TimingFitter
from pyexegesis.arch import load_arch
from pyexegesis.core.measurement import MODES, Mode
from pyexegesis.core.observation import Observation
from pyexegesis.core.ports import parse_map
from pyexegesis.errors import InputError, Warn
from pyexegesis.isa import Instruction
from pyexegesis.model.fitted import ROLES, Facts, Timing, fitted_entries, parameter
from pyexegesis.model.processor import Processor
from pyexegesis.model.types import CpuEntry, ModelData, TargetData
from pyexegesis.tables import load_isa

SOURCE = "measured"  # starts the model's ID


class Fit(NamedTuple):
    data: TargetData
    entries: dict[str, Any]  # beside those of any model file
    summary: dict[str, Any]


def fit_model(seen: Sequence[Observation], processor: Processor, warn: Warn) -> Fit:
    """What was not measured comes from the processor's own model."""
    isa = load_isa(processor.arch)
    check_base(processor)
    base = processor.model or processor.models.named(None)
    facts = _facts([each for each in seen if each.is_fact])
    modes: defaultdict[str, dict[Mode, Observation]] = defaultdict(dict)
    for each in _on_one_map(seen, warn):
        if each.opcode and each.mode in MODES and each.opcode in isa and not each.is_foreign:
            modes[each.opcode][each.mode] = each
    machine = fitted_machine(base.machine, f"{processor.name}-{SOURCE}", facts, ())
    forwarding = parameter(facts, "store_forwarding", machine.load_latency)
    fitter = TimingFitter(
        base,
        isa,
        LatencyFitter(
            [each for own in modes.values() for each in own.values()],
            base,
            isa,
            machine.load_latency,
            forwarding,
        ),
        machine.issue_width,
    )
    timings: dict[str, Timing] = {
        name: timing for name, own in sorted(modes.items()) if (timing := fitter.fit(isa.opcode(name), own))
    }
    if not timings:
        raise InputError("no opcode was measured, so there is nothing to fit; give the results of `validate`")
    if "dispatch_width" not in facts.get("parameter", {}):
        warn("the core's widths were not measured, so they are LLVM's; add the results of `machine`")
    facts = {**facts, ROLES: _roles(timings, processor)}
    if not any(timing.ports for timing in timings.values()):
        warn("no ports were measured, so instructions compete as LLVM's resources say; add `--mode uops`")
    resources = port_resources(timings.values())
    writer = ClassWriter(isa, facts, resources)
    rules = {name: rule for name in isa.opcode_names if (rule := base.rule(name))}
    rules |= {name: writer.rule(isa.opcode(name), timing) for name, timing in timings.items()}
    machine = fitted_machine(base.machine, machine.name, facts, resources.values())
    cpus = {processor.name: CpuEntry(machine.name, tuple(sorted(processor.features)))}
    data = TargetData(processor.models.target, isa.arch, SOURCE, cpus, [ModelData(machine, rules)], {})
    summary = {
        "cpu": processor.name,
        "opcodes": len(timings),
        "partly_borrowed": sum(bool(each.borrowed) for each in timings.values()),
        "facts": sum(len(own) for kind, own in facts.items() if kind != ROLES),
        "ports": sum(not each.members for each in resources.values()),
    }
    return Fit(data, fitted_entries(facts, timings), summary)


def check_base(processor: Processor) -> None:
    if processor.models.is_fitted:
        raise InputError("--model fills in what cannot be measured, so give one from `model import`, or none")


def _facts(seen: Sequence[Observation]) -> Facts:
    facts: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for each in seen:
        if each.status == "ok" and each.value is not None and each.mode != "port_set":
            found = {**each.related, "value": settled(each.value, each.repeats.get("", ()))}
            if each.instructions:
                found["instruction"] = each.instructions[0]
            facts[each.mode][each.subject] = found
    return facts


def plain_instructions(processor: Processor) -> dict[str, Instruction]:
    """By role: those whose ports the predictor must be able to name."""
    probes = load_arch(processor.arch).pipeline().probes(processor.features)
    return {
        "integer": probes.chains[0],
        "load": probes.load,
        "store": probes.store,
        "vector_load": probes.vector_load,
        "vector_store": probes.vector_store,
    }


def _roles(timings: Mapping[str, Timing], processor: Processor) -> dict[str, dict[str, str]]:
    roles: dict[str, dict[str, str]] = {}
    for role, instruction in plain_instructions(processor).items():
        timing = timings.get(instruction.opcode.name)
        # A store may send its data through an integer port. A vector store's own set is that of its data.
        others = ("integer", "store") if role == "vector_store" else ("integer",)
        known = [roles[each]["ports"] for each in others if each in roles]
        sets = [name for name in (timing.ports if timing else ()) if name not in known]
        if sets:
            roles[role] = {"ports": min(sets, key=len)}
    return roles


def _on_one_map(seen: Sequence[Observation], warn: Warn) -> Sequence[Observation]:
    """Ports that another survey has numbered otherwise cannot be added to these."""

    def shape(each: Observation) -> frozenset[tuple[str, str]]:
        return (
            frozenset((s.members[0], s.name) for s in parse_map(each.ports.map))
            if each.ports
            else frozenset()
        )

    counts = Counter(map(shape, seen))
    names: dict[str, str] = {}
    odd = set()
    for sets, _ in counts.most_common():
        if all(names.get(blocker, name) == name for blocker, name in sets):
            names |= dict(sets)
        else:
            odd.add(sets)
    if not odd:
        return seen
    warn(f"{sum(map(counts.__getitem__, odd)):,} records have other port numbers, which are left out")
    return [each._replace(ports=None) if shape(each) in odd else each for each in seen]
