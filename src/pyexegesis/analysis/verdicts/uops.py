"""Verdicts on uop counts and on the use of ports."""

from collections.abc import Mapping, Set
from functools import lru_cache

from pyexegesis.analysis.assessment import (
    NO_RESOURCE,
    PORTS_DIFFER,
    Assessment,
    Expected,
    ExpectedPort,
    compared,
    inconclusive,
)
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.analysis.verdicts.counted import Modelled, judge_counters
from pyexegesis.analysis.verdicts.port_names import Naming
from pyexegesis.analysis.verdicts.port_sets import judge_sets
from pyexegesis.analysis.verdicts.resources import Units
from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.measurement import Verdict
from pyexegesis.core.observation import Observation, UopKind
from pyexegesis.core.ports import renamed
from pyexegesis.model.model import Model, NoPrediction
from pyexegesis.tables import InstructionSet


def judge_count(
    seen: Observation, uops: float, traits: Set[str], model: Model, isa: InstructionSet
) -> Assessment:
    if uops < 0:
        return inconclusive("the uop count depends on the operands")
    counted, modelled = seen.uop_kind, kind_of_uops(model, isa)
    # Where a model counts executed uops, only memory accesses fuse, so both counts are equal without one.
    if counted not in (None, modelled) and (
        counted == "executed" or not traits.isdisjoint(("load", "store"))
    ):
        return inconclusive(f"it counts {uops:g} {modelled} uops, not {counted} ones")
    said = compared(seen, float(uops))
    if counted == "executed" and seen.value is not None and seen.value < uops == 1:
        return said.doubted("an instruction that is eliminated at renaming executes no uop")
    return said


@lru_cache(maxsize=64)
def kind_of_uops(model: Model, isa: InstructionSet) -> UopKind:
    """LLVM defines NumMicroOps as dispatch slots, but many of its models count unfused uops."""
    fused = example_instruction(isa.opcode(load_arch(isa.arch).fused_opcode), isa)
    prediction = model.predict(fused)
    return "dispatched" if isinstance(prediction, NoPrediction) or prediction.uops < 2 else "executed"


def with_ports(
    count: Assessment,
    seen: Observation,
    modelled: Modelled,
    model: Model,
    naming: Naming,
    listed: Mapping[str, int] | None = None,
) -> Assessment:
    """The assessment of the count, which a port that differs overrules. `listed` is by an opcode's class."""
    uop_count = Expected(count.model, count.verdict)
    if seen.ports is None:
        return count._replace(uop_count=uop_count)
    notes, counters, units = list(count.notes), {}, {}
    resources: Mapping[str, ExpectedPort] = {}
    if not seen.are_ports_sets:
        units = {port: _units(renamed(port, naming.names), model) for port in seen.port_uops}
        counters = judge_counters(seen, units, modelled, model)
        if unknown := [renamed(port, naming.names) for port in units if not units[port]]:
            notes.append(f"no resource fits {', '.join(unknown)}")
    if listed is not None and not seen.is_foreign:
        resources, difference = judge_sets(seen.ports, listed, model, naming)
        if seen.status != "ok":
            resources = {name: each._replace(verdict="inconclusive") for name, each in resources.items()}
        if difference and seen.status == "ok":
            notes.append(PORTS_DIFFER + difference)
        elif counters and (_differ(counters) or not resources):
            resources = {**resources, **_by_counters(counters, units, listed, model)}
    notes += [
        f"{PORTS_DIFFER}{renamed(port, naming.names)} has {each.model:.2f}, and {each.value:.2f} was measured"
        for port, each in counters.items()
        if each.verdict == "differs"
    ]
    verdict, verdicts = count.verdict, {each.verdict for each in (resources or counters).values()}
    if "differs" in verdicts:
        verdict = "differs"
    elif verdicts and verdict is None:
        verdict = "agrees" if "agrees" in verdicts else "inconclusive"
    ports = resources if seen.are_ports_sets else counters
    return Assessment(
        count.model, verdict, tuple(notes), uop_count=uop_count, ports=ports, resources=resources
    )


def _differ(ports: Mapping[str, ExpectedPort]) -> bool:
    return any(each.verdict == "differs" for each in ports.values())


def _by_counters(
    counters: Mapping[str, ExpectedPort],
    units: Mapping[str, Units | None],
    listed: Mapping[str, int],
    model: Model,
) -> dict[str, ExpectedPort]:
    """Counters may show what sets do not, such as a part of a set. The nearest resource is at fault."""
    cycles = {name: float(each) for name, each in listed.items() if name in model.resources} or {
        NO_RESOURCE: 0.0
    }
    errors = {
        port: each.value - (each.model or 0) for port, each in counters.items() if each.verdict == "differs"
    }
    if not errors:
        verdicts = {each.verdict for each in counters.values() if each.model is not None}
        verdict: Verdict = "agrees" if verdicts == {"agrees"} else "inconclusive"
        return {name: ExpectedPort(each, each, verdict) for name, each in cycles.items()}
    wrong = Units().union(*[units[port] or () for port in errors])
    name = max(cycles, key=lambda name: len(wrong & (_units(name, model) or Units())))
    # Errors that cancel are uops on other ports, and any that are left are uops too many or too few.
    value = max(cycles[name] + round(sum(errors.values())), 0)
    is_moved = verdict_of(value, cycles[name]) == "agrees"
    return {name: ExpectedPort(float(not cycles[name]) if is_moved else value, cycles[name], "differs")}


@lru_cache(maxsize=4096)
def _units(name: str, model: Model) -> Units | None:
    """Of a resource named in any case, or by its number, counted from 1, as in old llvm-exegesis files."""
    for number, resource in enumerate(model.resources, 1):
        if name.lower() in (resource.lower(), str(number)):
            return model.units_of(resource)
    return None
