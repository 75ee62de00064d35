"""What a measured core's ports lose against an ideal spread of the uops."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pyexegesis.model.chains import Dependency
from pyexegesis.model.fitted import MEMORY, FittedModel, units_of_set
from pyexegesis.model.operations import Operation
from pyexegesis.model.pressure import Demands, ideal_and_even

INTEGER_PORTS = "integer ports, with the turns that they lose"
_CLEARLY = 1.02  # of a plain limit: less is within the noise of what was measured
_LARGEST_EXPONENT = 16
_QUICK = 2  # cycles: arithmetic that takes longer is a multiplication, or like one
_PASSES_ON = -1  # in place of the cycles of a move, or of the first of a fused pair
_MOST_MOVES = 4  # in a row that are looked through
_Producers = Mapping[int, Sequence[tuple[int, int]]]
"""For an instruction's position, those of the ones that it waits for, and how far back each lies."""


class Contention:
    def __init__(self, model: FittedModel) -> None:
        self._integer, self._vector_loads = model.ports_of("integer"), model.ports_of("vector_load")
        self._dependent = model.related("dependent_slots")
        self._multiply = max(model.fact("multiply_slots") - 1, 0)
        self._share = model.related("vector_load_port_share")
        self._uneven = {
            frozenset(map(units_of_set, pair.split("+"))): (pair, share)
            for pair, share in model.related("uneven_dealing").items()
            if "+" in pair and share
        }
        accesses = model.ports_of("load") | model.ports_of("store")
        self._scheduler = cache(
            lambda units: "integer" if units <= self._integer else "load" if units <= accesses else "vector"
        )
        self._sizes = {name: model.fact(f"{name}_scheduler") for name in ("integer", "load", "vector")}
        self._exponent = _exponent(model.related("contended_chain"))

    def limits(
        self,
        operations: Sequence[Operation],
        links: Sequence[Dependency],
        demands: Demands,
        pressure: Mapping[str, float],
    ) -> dict[str, float]:
        """Cycles by name. Each is clearly more than the ports alone would take."""
        limits, busiest = {}, dict.fromkeys(self._sizes, 0.0)
        for units in demands:
            name = self._scheduler(units)
            busiest[name] = max(busiest[name], *map(pressure.__getitem__, units))
        if busiest["integer"] and (lost := self._lost_turns(operations, links)):
            slots = sum([uops for units, uops in demands.items() if units <= self._integer])
            if (cycles := (slots + lost) / len(self._integer)) > busiest["integer"] * _CLEARLY:
                busiest["integer"] = limits[INTEGER_PORTS] = cycles
        for name, waits in self._waits(operations, links, max(busiest.values())).items():
            if (
                self._sizes[name]
                and (cycles := math.hypot(busiest[name], waits / self._sizes[name]))
                > busiest[name] * _CLEARLY
            ):
                limits[f"{name} scheduler, which waiting uops fill"] = cycles
        if self._share and (own := demands.get(self._vector_loads)) and (others := self._strays(operations)):
            limits["vector load ports, which other accesses take too"] = (own + others) / len(
                self._vector_loads
            )
        for sets, (pair, share) in self._uneven.items():
            if sets <= demands.keys() and (cycles := _dealt_unevenly(sets, share, demands)):
                limits[f"{pair.replace('+', ' and ')}, whose shared ports get too many uops"] = cycles
        return limits

    def chain_among(self, chain: float, demands: Demands) -> float:
        """The cycles of a chain on the integer ports, whose links other uops hold up now and then."""
        slots = sum([uops for units, uops in demands.items() if units <= self._integer])
        if not (self._exponent and slots):
            return chain
        busy = slots / len(self._integer)
        cycles: float = (chain**self._exponent + busy**self._exponent) ** (1 / self._exponent)
        return cycles if cycles > max(chain, busy) * _CLEARLY else chain

    def _waits(
        self, operations: Sequence[Operation], links: Sequence[Dependency], cycles: float
    ) -> dict[str, float]:
        """By scheduler, the cycles that uops spend in it, if they arrive evenly over `cycles`."""
        pace = cycles / sum([len(each.parts) for each in operations])
        delays: dict[int, float] = {}
        for producer, consumer, _, latency, iterations, _ in links:
            if not iterations:
                delay = delays.get(producer, 0) + latency - (consumer - producer) * pace
                if delay > delays.get(consumer, 0):
                    delays[consumer] = delay
        waits: dict[str, float] = {}
        number = 0
        for operation in operations if delays else ():
            part, delay = operation.parts[0], delays.get(number, 0)
            number += len(operation.parts)
            for units in operation.demands:
                name = self._scheduler(units)
                loading = part.cycles - part.loaded if part.loaded is not None and name != "load" else 0
                waits[name] = waits.get(name, 0) + delay + loading
        return waits

    def _strays(self, operations: Sequence[Operation]) -> float:
        """The other accesses that go to those ports. One alone between vector loads is steered
        better, and goes astray only where those are no more than the others."""
        accesses = [each.demands for each in operations if each.loads or each.stores]
        order = "".join(["v" if self._vector_loads in each else "o" for each in accesses])
        before, _, after = order.partition("v")
        runs = [len(run) for run in (after + before).split("v") if run]
        alone = self._share.get("alone", 0) if order.count("v") <= sum(runs) else 0
        return float(sum([self._share["value"] * run if run > 1 else alone for run in runs]))

    def _lost_turns(self, operations: Sequence[Operation], links: Sequence[Dependency]) -> float:
        cycles = list(map(self._integer_cycles, operations))
        lost = self._multiply * sum([each > _QUICK for each in cycles])
        if not (found := self._dependent):
            return lost
        owners = [position for position, each in enumerate(operations) for _ in each.parts]
        producers: dict[int, list[tuple[int, int]]] = {}
        for link in links:
            producer, consumer = owners[link.producer], owners[link.consumer]
            if cycles[producer] and cycles[consumer] and link.through != MEMORY:
                distance = consumer - producer + link.iterations * len(operations)
                producers.setdefault(consumer, []).append((producer, distance))
        waits = {
            position: _beyond_moves(position, producers, cycles)
            for position in producers
            if cycles[position] > 0
        }
        for position, own in waits.items():
            quick = [(producer, distance) for producer, distance in own if cycles[producer] <= _QUICK]
            if not quick or operations[position].loads:
                continue
            if starts := [distance for producer, distance in quick if not waits.get(producer)]:
                share = min((min(starts) - 1) / (found["distance"] - 1), 1)
                lost += found["value"] + share * (found["far"] - found["value"])
            else:
                lost += found["later_link"]
        return lost

    def _integer_cycles(self, operation: Operation) -> float:
        """Its latency on an integer port; 0 if it uses none."""
        for units in operation.demands:
            if units <= self._integer and not operation.is_vector:
                part = operation.parts[0]
                return max(part.cycles if part.loaded is None else part.loaded, 1)
        return 0 if operation.loads or operation.demands else _PASSES_ON


def _dealt_unevenly(sets: frozenset[frozenset[str]], share: float, demands: Demands) -> float:
    """0 unless the two sets have their ports to themselves: other uops even the load out."""
    one, other = sets
    if any(units not in sets and units & (one | other) for units in demands):
        return 0
    ideal, even = ideal_and_even(one, demands[one], other, demands[other])
    cycles = ideal + share * (even - ideal)
    return cycles if cycles > ideal * _CLEARLY else 0


def _exponent(contended: Mapping[str, Any]) -> float:
    """Of the norm that gives the measured cycles from a chain's and the ports'; 0 if none is needed."""
    if contended.get("value", 1) < _CLEARLY:
        return 0
    return min(
        range(2, _LARGEST_EXPONENT),
        key=lambda p: abs((1 + contended["busy"] ** p) ** (1 / p) - contended["value"]),
    )


def _beyond_moves(
    position: int, producers: _Producers, cycles: Sequence[float], moves: int = 0
) -> list[tuple[int, int]]:
    found = []
    for producer, distance in producers.get(position, ()):
        if cycles[producer] > 0:
            found.append((producer, distance))
        elif moves < _MOST_MOVES:
            further = _beyond_moves(producer, producers, cycles, moves + 1)
            found += [(source, distance + more) for source, more in further]
    return found
