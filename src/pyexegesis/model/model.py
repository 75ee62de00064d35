"""One processor's scheduling model, and what it predicts for an instruction."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model import arithmetic
from pyexegesis.model.predicates import NOTHING, Assumed, Opaque, holds
from pyexegesis.model.pressure import Demands, declared_cycles, spread, units_of
from pyexegesis.model.types import (
    ClassTree,
    Invalid,
    Itinerary,
    ModelData,
    Rule,
    SchedClass,
    Variant,
    WriteLatency,
)

_Usage = tuple[Mapping[str, int], Mapping[str, float], Demands, float]  # as in a `Prediction`


class Prediction(NamedTuple):
    """Instructions of one class share this value and its mappings."""

    sched_class: str
    uops: int
    latency: int  # negative when the model does not know
    rthroughput: float
    forwarding_delay: int
    bypass_delay: int
    resources: Mapping[str, int]
    pressure: Mapping[str, float]
    entry: SchedClass
    demands: Demands
    busiest: float = 0.0  # the pressure on one copy of the unit that has the most


class NoPrediction(NamedTuple):
    reason: str
    sched_class: str | None = None
    opaque: bool = False  # the model has an answer, but only its C++ can choose it
    invalid: bool = False  # the opcode has a class, and the model gives that no values


def resolve(tree: ClassTree, instruction: Instruction, cpp: Assumed = NOTHING) -> SchedClass | NoPrediction:
    """The class that the instruction's operands choose."""
    name = None
    while isinstance(tree, Variant):
        name = tree.name
        for predicate, case in tree.cases:
            if (value := holds(predicate, instruction, cpp)) is not False:
                tree = value if isinstance(value, Opaque) else case
                break
        else:
            return NoPrediction(f"no variant of {name} applies to these operands", name)
    if isinstance(tree, Opaque):
        return NoPrediction(f"the class cannot be told from the operands: {tree.reason}", name, opaque=True)
    if isinstance(tree, Invalid):
        return NoPrediction(tree.reason or "the model has no values for this opcode", tree.name, invalid=True)
    return tree


@lru_cache(maxsize=64)  # each path of an opcode asks
def def_count(opcode: Opcode) -> int:
    return sum([operand.is_def for operand in opcode.operands])


class Model:
    def __init__(self, data: ModelData, arch: str | None = None) -> None:
        self.machine = data.machine
        self.rules = data.rules
        self.arch = arch
        self.name = self.machine.name
        self.is_default = self.machine.is_default
        self.issue_width = max(self.machine.issue_width, 1)
        self.resources = {resource.name: resource for resource in self.machine.resources}
        self._by_opcode: dict[Opcode, Prediction | NoPrediction] = {}
        # By id: the rules keep every class alive, and hashing one would walk all of its entries.
        self._by_class: dict[int, Prediction] = {}
        self._usages: dict[object, _Usage] = {}
        self._spreads: dict[frozenset[tuple[frozenset[str], float]], dict[str, float]] = {}

    def rule(self, opcode_name: str) -> Rule | None:
        return self.rules.get(opcode_name)

    def units_of(self, resource: str) -> frozenset[str]:
        return units_of(self.resources[resource])

    def copies_of(self, unit: str) -> int:
        """An itinerary's functional units are no resources, and there is one of each."""
        return max(self.resources[unit].units, 1) if unit in self.resources else 1

    def busiest(self, pressure: Mapping[str, float]) -> float:
        return max([cycles / self.copies_of(unit) for unit, cycles in pressure.items()], default=0.0)

    def spread(self, demands: Demands) -> dict[str, float]:
        key = frozenset(demands.items())
        if key not in self._spreads:
            capacity = {unit: self.copies_of(unit) for units in demands for unit in units}
            self._spreads[key] = spread(demands, capacity)
        return self._spreads[key]

    def predict(self, instruction: Instruction, cpp: Assumed = NOTHING) -> Prediction | NoPrediction:
        opcode = instruction.opcode
        if (known := self._by_opcode.get(opcode)) is not None:
            return known
        rule = self.rule(opcode.name)
        if self.is_default:
            known = self.assume(opcode)
        elif rule is None:
            known = NoPrediction(f"{self.name} comes from a target that has no opcode {opcode.name}")
        elif rule.itinerary is not None and not self.machine.has_classes:
            known = self._from_itinerary(rule.itinerary, opcode)
        else:
            entry = resolve(rule.tree, instruction, cpp)
            known = entry if isinstance(entry, NoPrediction) else self._from_class(entry)
            if isinstance(rule.tree, Variant):
                return known
        self._by_opcode[opcode] = known
        return known

    def assume(self, opcode: Opcode) -> Prediction:
        """LLVM's defaults, for an opcode that the model does not describe."""
        latency = arithmetic.default_latency(self.machine, "load" in opcode.traits)
        entry = SchedClass("default", 1, (WriteLatency(latency),))
        throughput = arithmetic.default_throughput(self.machine)
        return Prediction(entry.name, 1, latency, throughput, 0, 0, {}, {}, entry, {})

    def _from_class(self, entry: SchedClass) -> Prediction:
        if id(entry) not in self._by_class:
            cycles, pressure, demands, busiest = self._usage(entry)
            self._by_class[id(entry)] = Prediction(
                entry.name,
                entry.uops,
                arithmetic.latency(entry),
                arithmetic.reciprocal_throughput(entry, self.resources, self.issue_width),
                arithmetic.forwarding_delay(entry),
                arithmetic.bypass_delay(entry),
                cycles,
                pressure,
                entry,
                demands,
                busiest,
            )
        return self._by_class[id(entry)]

    def _usage(self, entry: SchedClass) -> _Usage:
        """Thousands of classes have a few hundred ways of using the resources."""
        if (known := self._usages.get(key := (entry.uses, entry.declared))) is None:
            cycles = declared_cycles(entry, self.resources)
            demands: Counter[frozenset[str]] = Counter()
            for resource, held in cycles.items():
                demands[self.units_of(resource)] += held
            pressure = self.spread(demands)
            known = self._usages[key] = cycles, pressure, demands, self.busiest(pressure)
        return known

    def _from_itinerary(self, itinerary: Itinerary, opcode: Opcode) -> Prediction:
        demands: Counter[frozenset[str]] = Counter()
        for stage in itinerary.stages:
            if stage.cycles and stage.units:
                demands[frozenset(stage.units)] += stage.cycles
        return Prediction(
            itinerary.name,
            itinerary.uops,
            arithmetic.itinerary_latency(itinerary),
            arithmetic.itinerary_throughput(itinerary),
            0,
            0,
            {"|".join(sorted(units)): cycles for units, cycles in demands.items()},
            pressure := self.spread(demands),
            arithmetic.itinerary_as_class(itinerary, def_count(opcode)),
            demands,
            self.busiest(pressure),
        )

    def path_latency(
        self, instruction: Instruction, source: str, destination: str, producer: Instruction | None = None
    ) -> float | NoPrediction:
        """Cycles from an input to an output, which are named as in `Path`: the write less the read advance.

        An advance may apply to some writes only. The input is taken to be `producer`'s first result, or else
        the output itself, as in a chain of copies.
        """
        prediction = self.predict(instruction)
        if isinstance(prediction, NoPrediction):
            return prediction
        opcode, entry = instruction.opcode, prediction.entry
        try:
            use = None if source == "memory" else use_index(opcode, source)
            write = len(entry.writes) if destination == "memory" else def_index(opcode, destination)
        except (ValueError, IndexError):
            return NoPrediction(f"{opcode.name} has no path from {source} to {destination}", entry.name)
        cycles, write_id = arithmetic.write_of(entry, write)
        if cycles < 0:
            return NoPrediction("the model gives this latency as unknown", entry.name)
        if producer is not None:
            fed_by = self.predict(producer)
            write_id = arithmetic.write_of(fed_by.entry, 0).write_id if isinstance(fed_by, Prediction) else 0
        return cycles if use is None else max(cycles - arithmetic.read_advance(entry, use, write_id), 0)


# LLVM numbers results and inputs apart: the explicit operands, immediates included, then the implicit ones.
def def_index(opcode: Opcode, end: str) -> int:
    if isinstance(place := _place_of(end), str):
        return def_count(opcode) + opcode.implicit_writes.index(place)
    tied_to = opcode.operands[place].tied_to
    return range(def_count(opcode)).index(place if tied_to is None else tied_to)


def use_index(opcode: Opcode, end: str) -> int:
    if isinstance(place := _place_of(end), str):
        return len(opcode.operands) - def_count(opcode) + opcode.implicit_reads.index(place)
    if opcode.operands[place].is_def:
        place = [operand.tied_to for operand in opcode.operands].index(place)
    return place - def_count(opcode)


@lru_cache(maxsize=256)
def _place_of(end: str) -> int | str:
    """An operand's index, or an implicit register."""
    name = end.partition(".")[0]
    return int(name[2:]) if name.startswith("op") else name
