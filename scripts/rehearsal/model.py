"""A scheduling model that equals a simulated core's truth, as the file that `--model` takes."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pyexegesis.arch import load_arch
from pyexegesis.isa import Instruction
from pyexegesis.model.processor import resolve
from pyexegesis.model.storage import write_models
from pyexegesis.model.types import (
    CpuEntry,
    Invalid,
    Machine,
    ModelData,
    ReadAdvance,
    Resource,
    ResourceUse,
    RetireUnit,
    Rule,
    SchedClass,
    TargetData,
    WriteLatency,
)
from rehearsal.core import UNITS, Core
from rehearsal.truth import Truth

_HELD = {unit: f"Unit{unit.title()}" for unit in (*UNITS, "dispatch")}


def write_model(core: Core, instructions: Iterable[Instruction], path: Path) -> None:
    """Each opcode has the uops of its instruction here, where its operands make a difference."""
    truths = [Truth(core, instruction) for instruction in instructions]
    groups = _groups(core, {ports for truth in truths for ports in truth.port_usage})
    resources = [
        Resource(name, len(ports), tuple(groups[port] for port in ports) * (len(ports) > 1))
        for ports, name in groups.items()
    ]
    resources += map(Resource, _HELD.values())
    resources += [Resource(name, units) for name, (units, _) in _counted(core).items()]
    machine = Machine(
        "TruthModel",
        core.dispatch_width,
        core.reorder_buffer,
        load_latency=core.load_latency,
        complete=False,
        has_classes=True,
        resources=tuple(resources),
        retire_unit=RetireUnit(core.reorder_buffer, core.retire_width),
    )
    opcodes = {truth.instruction.opcode.name: truth.instruction.opcode for truth in truths}
    rules = {truth.instruction.opcode.name: Rule(_sched_class(truth, groups)) for truth in truths}
    cpus = {core.cpu: CpuEntry(machine.name, tuple(sorted(resolve(core.cpu).features)))}
    target = load_arch(core.arch).llvm_target
    write_models(TargetData(target, core.arch, "truth", cpus, [ModelData(machine, rules)], opcodes), path)


def _counted(core: Core) -> dict[str, tuple[int, str]]:
    return {**core.counted_resources, "TakenBranches": (core.taken_branches, "is_taken")}


def _groups(core: Core, used: set[str]) -> dict[str, str]:
    """The name of each set of ports, the single ones first."""
    names = {ports: name for name, ports in core.resources.items()}
    sets = {*names, *used, *"".join([*names, *used])}
    return {
        ports: names.get(ports, f"Port{ports}") for ports in sorted(sets, key=lambda each: (len(each), each))
    }


def _sched_class(truth: Truth, groups: dict[str, str]) -> SchedClass | Invalid:
    """As TableGen writes it, with each uop counted in every group that contains its ports."""
    if truth.fuses_with_itself:
        return Invalid(truth.instruction.opcode.name, "no model can say that it takes half of a slot")
    cycles = Counter({_HELD[unit]: held for unit, held in truth.held.items()})
    for ports, uops in truth.port_usage.items():
        for group, name in groups.items():
            cycles[name] += uops * ({*ports} <= {*group})
    for name, (_, counts) in _counted(truth.core).items():
        cycles[name] += getattr(truth.decoded, counts)
    uses = tuple(ResourceUse(name, held) for name, held in (+cycles).items())
    declared = tuple(groups[ports] for ports in truth.port_usage)
    writes, advances = _latencies(truth)
    return SchedClass(truth.instruction.opcode.name, truth.uops, writes, uses, advances, declared=declared)


def _latencies(truth: Truth) -> tuple[tuple[WriteLatency, ...], tuple[ReadAdvance, ...]]:
    """A result has its longest path, and an input is read as much later as its own path is shorter."""
    opcode = truth.instruction.opcode
    truth = truth.with_distinct_registers()
    defs = sum(operand.is_def for operand in opcode.operands)
    results = [*[f"op{at}" for at in range(defs)], *opcode.implicit_writes]
    inputs = [*[f"op{at}" for at in range(defs, len(opcode.operands))], *opcode.implicit_reads]
    paths = [[truth.latency(source, result) for result in results] for source in inputs]
    longest = [max([each[at] or 0 for each in paths], default=0) for at in range(len(results))]
    advances = []
    for use, latencies in enumerate(paths):
        reached = [(whole, own) for whole, own in zip(longest, latencies, strict=True) if own is not None]
        if reached and (cycles := max(reached)[0] - max(reached)[1]):
            advances.append(ReadAdvance(use, 0, cycles))
    return tuple(map(WriteLatency, longest)), tuple(advances)
