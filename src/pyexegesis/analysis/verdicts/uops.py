"""Verdicts on uop counts and on the use of ports."""

from collections.abc import Iterator, Mapping, Set
from functools import lru_cache

from pyexegesis.analysis.assessment import Assessment, Expected, ExpectedPort, compared, inconclusive
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.analysis.verdicts.counted import Modelled, judge_counters
from pyexegesis.analysis.verdicts.port_names import Names
from pyexegesis.analysis.verdicts.resources import Units
from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.core.measurement import Verdict
from pyexegesis.core.observation import Observation, Ports, UopKind
from pyexegesis.core.ports import parse_survey, renamed
from pyexegesis.model.model import Model, NoPrediction
from pyexegesis.model.pressure import Demands
from pyexegesis.tables import InstructionSet


def judge_count(
    seen: Observation, uops: float, traits: Set[str], model: Model, isa: InstructionSet
) -> Assessment:
    if uops < 0:
        return inconclusive("the uop count depends on the operands")
    counted, modelled = seen.uop_kind, _kind_of_uops(model, isa)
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
def _kind_of_uops(model: Model, isa: InstructionSet) -> UopKind:
    """LLVM defines NumMicroOps as dispatch slots, but many of its models count unfused uops."""
    fused = example_instruction(isa.opcode(load_arch(isa.arch).fused_opcode), isa)
    prediction = model.predict(fused)
    return "dispatched" if isinstance(prediction, NoPrediction) or prediction.uops < 2 else "executed"


def with_ports(
    count: Assessment,
    seen: Observation,
    modelled: Modelled,
    model: Model,
    names: Names,
) -> Assessment:
    """The assessment of the count, which a port that differs overrules."""
    uop_count = Expected(count.model, count.verdict)
    if seen.ports is None:
        return count._replace(uop_count=uop_count)
    demands = modelled.demands if seen.opcode else None
    ports = sets = _judge_sets(seen, seen.ports, demands, model, names)
    notes = [*count.notes, *_differences("the set ", sets, names, "g")]
    if seen.ports.kind != "confined":
        units = {port: _units(renamed(port, names), model) for port in seen.port_uops}
        ports = judge_counters(seen, units, modelled, model)
        notes += _differences("", ports, names, ".2f")
    named = [renamed(port, names) for port in seen.port_uops]
    if unknown := [name for name in named if not _units(name, model)]:
        notes.append(f"no resource fits {', '.join(unknown)}")
    if not ports:
        return count._replace(uop_count=uop_count)

    verdict, verdicts = count.verdict, {each.verdict for each in ports.values()}
    if "differs" in verdicts or any(each.verdict == "differs" for each in sets.values()):
        verdict = "differs"
    elif verdict is None:
        verdict = "agrees" if "agrees" in verdicts else "inconclusive"
    return Assessment(count.model, verdict, tuple(notes), uop_count=uop_count, ports=ports)


def _judge_sets(
    seen: Observation, ports: Ports, demands: Demands | None, model: Model, names: Names
) -> dict[str, ExpectedPort]:
    """Each set that the host or the model fills."""
    are_sets = ports.kind == "confined"
    sets = (ports.uops if are_sets else ports.sets) or {}
    # Its uncertainty is that of its count. A set's uops are whole, from experiments of their own.
    uncertainty = None if are_sets else seen.uncertainty
    judged = {port: ExpectedPort(uops, None, "inconclusive") for port, uops in sets.items()}
    for port, value, uops in () if demands is None else _set_sums(ports, sets, demands, model, names):
        verdict: Verdict = "inconclusive"
        # More than the model has, but all of it on subsets with no name, is not judged.
        if value is not None and (port in sets or value <= uops) and seen.status == "ok":
            verdict = verdict_of(value, uops, uncertainty)
        listed = sets.get(port, 0.0)
        judged[port] = ExpectedPort(listed if value is None or value == listed else value, uops, verdict)
    return judged


def _set_sums(
    ports: Ports, sets: Mapping[str, float], demands: Demands, model: Model, names: Names
) -> Iterator[tuple[str, float | None, float]]:
    """Each set with its measured uops, where they are clear, and the model's.

    A subset with no blocker shows only in the set round it, and one with no name is nowhere in the model.
    So each side gives a set all that stays within it, but for what stays within a smaller named set.
    """
    confined = ports.confined
    if confined is None:
        for port, listed in sets.items():
            if units := _units(renamed(port, names), model):
                yield port, listed, float(demands.get(units, 0))
        return
    known = dict.fromkeys([*[each.name for each in parse_survey(ports.survey)], *confined, *sets])
    for port, units, inner in _nesting(tuple(known), tuple(names.items()), model):
        parts = [part for part in demands if part <= units and not any(map(part.issubset, inner.values()))]
        uops, value = float(sum(map(demands.__getitem__, parts))), None
        if port in confined and inner.keys() <= confined.keys():
            # A uop on the ports that two of those sets share is confined to both.
            twice = [
                shared for name, shared in sets.items() if "&" in name and {*name.split("&")} <= {*inner}
            ]
            value = max(confined[port] - sum([confined[each] for each in inner]) + sum(twice), 0)
        if uops or value or port in sets:
            yield port, value, uops


@lru_cache(maxsize=1024)
def _nesting(
    ports: tuple[str, ...], names: tuple[tuple[str, str], ...], model: Model
) -> list[tuple[str, Units, dict[str, Units]]]:
    """Those that the model has, each with its units and with the largest of the others that lie inside it."""
    named = {port: units for port in ports if (units := _units(renamed(port, dict(names)), model))}

    def inside(outer: Units) -> dict[str, Units]:
        inner = {port: units for port, units in named.items() if units < outer}
        return {port: units for port, units in inner.items() if not any(units < b for b in inner.values())}

    return [(port, units, inside(units)) for port, units in named.items()]


def _differences(kind: str, ports: Mapping[str, ExpectedPort], names: Names, form: str) -> list[str]:
    return [
        f"{kind}{renamed(port, names)} has {each.model:{form}}, and {each.value:{form}} was measured"
        for port, each in ports.items()
        if each.verdict == "differs"
    ]


@lru_cache(maxsize=4096)
def _units(name: str, model: Model) -> Units | None:
    """Of a resource named in any case, or by its number, counted from 1, as in old llvm-exegesis files."""
    for number, resource in enumerate(model.resources, 1):
        if name.lower() in (resource.lower(), str(number)):
            return model.units_of(resource)
    return None
