"""Verdicts on issue counters. Each is held only against the quantity that it counts.

A model has cycles on sets of units. A uop takes its port for one of those, and an operation for one or more.
"""

from collections.abc import Iterator, Mapping, Set
from functools import cache
from typing import NamedTuple

from pyexegesis.analysis.assessment import ExpectedPort
from pyexegesis.analysis.tolerance import ABSOLUTE, verdict_of
from pyexegesis.core.measurement import Verdict
from pyexegesis.core.observation import Observation
from pyexegesis.counters.events import EXECUTED_UOPS, PIPE_OPS, terms
from pyexegesis.isa import ArchName
from pyexegesis.model.model import Model
from pyexegesis.model.pressure import Demands

Units = frozenset[str]

_CYCLES = frozenset({EXECUTED_UOPS, "busy-cycles"})
_ALL_OPERATIONS = frozenset({PIPE_OPS, "divisions"})  # of their units
_ACCESSES = frozenset({"loads", "stores", "pure-loads", "pure-stores", "load-stores"})
_OPERATIONS = _ALL_OPERATIONS | _ACCESSES | {"jumps", "shifts"}
# Together these are entries in the load and store queues. A model has address units there, which also
# compute addresses that nothing accesses, and which it may leave out of a vector access.
_QUEUED = frozenset({"pure-loads", "pure-stores"})
_MAY_ACCESS_MEMORY = frozenset({"load", "store", "side_effects"})
_MOST_UNIONS = 1 << 10  # all that ten counters have, which is more than any core


class Modelled(NamedTuple):
    """What a model has for the measured code."""

    pressure: Mapping[str, float]
    demands: Demands
    traits: Set[str]

    def confined_to(self, units: Units) -> float:
        return sum([cycles for choices, cycles in self.demands.items() if choices <= units])

    def reaching(self, units: Units) -> float:
        return sum([cycles for choices, cycles in self.demands.items() if choices & units])


def judge_counters(
    seen: Observation, units: Mapping[str, Units | None], modelled: Modelled, model: Model
) -> dict[str, ExpectedPort]:
    """`units` has the model's for each counter, or None where no resource fits."""
    judged, in_cycles = {}, {}
    for port, value in seen.port_uops.items():
        own, counts = units[port], _quantities(seen, port)
        if not own or not (counts <= _CYCLES or counts <= _OPERATIONS):
            judged[port] = ExpectedPort(value, None, "inconclusive")
            continue
        ideal = float(sum([modelled.pressure.get(unit, 0.0) for unit in own]))
        verdict = _verdict(seen, value, ideal)
        if counts <= _CYCLES:
            in_cycles[port] = own
        elif verdict == "differs" and not _operations_differ(seen, value, own, counts, modelled):
            verdict = "inconclusive"
        judged[port] = ExpectedPort(value, ideal, verdict)
    if uneven := [port for port in in_cycles if judged[port].verdict == "differs"]:
        # The model's spread is an ideal, and a scheduler deals uops out before it knows which port is best.
        refuted = list(_refuted_sets(seen, in_cycles, modelled))
        is_slower = _is_slower(seen, in_cycles, modelled, model)
        for port in uneven:
            value, expected, _ = judged[port]
            is_more = value > (expected or 0)
            is_refuted = any(more == is_more and in_cycles[port] & each for each, more in refuted)
            is_all_or_none = not ABSOLUTE < value < modelled.reaching(in_cycles[port]) - ABSOLUTE
            if not (is_refuted or (is_slower and is_all_or_none)):
                judged[port] = judged[port]._replace(verdict="inconclusive")
    return judged


def _quantities(seen: Observation, port: str) -> frozenset[str]:
    """Where a record does not say, as in llvm-exegesis's files, those of the bundled counter of that name."""
    counts = seen.port_counts.get(port) or _bundled_counts(seen.arch).get(port.lower(), EXECUTED_UOPS)
    return frozenset(terms(counts))


@cache
def _bundled_counts(arch: ArchName) -> dict[str, str]:
    from pyexegesis.counters.tables import bundled_tables

    tables = bundled_tables(arch)
    found = filter(None, map(tables.counters, sorted(tables.cpus)))
    return {name.lower(): claim.counts for each in found for name, claim in each.claims.items()}


def _verdict(seen: Observation, value: float, modelled: float) -> Verdict:
    if seen.status != "ok":
        return "inconclusive"
    # Helpers that inflate a counted total inflate its ports too.
    return verdict_of(value, modelled, seen.uncertainty, (seen.ports and seen.ports.bound) or seen.bound)


def _exceeds(seen: Observation, value: float, most: float) -> bool:
    return value > most and _verdict(seen, value, most) == "differs"


def _operations_differ(
    seen: Observation, value: float, units: Units, counts: Set[str], modelled: Modelled
) -> bool:
    """The model has too few cycles for so many operations, or cycles where there is none at all."""
    if counts >= _QUEUED:
        return False
    # An access may be of a kind that the event leaves out, such as a prefetch.
    sees_all = counts <= _ALL_OPERATIONS or (counts <= _ACCESSES and not modelled.traits & _MAY_ACCESS_MEMORY)
    is_missing = sees_all and value <= ABSOLUTE and modelled.confined_to(units) > 0
    return is_missing or _exceeds(seen, value, modelled.reaching(units))


def _refuted_sets(
    seen: Observation, counters: Mapping[str, Units], modelled: Modelled
) -> Iterator[tuple[Units, bool]]:
    """The sets of units whose count no spread of the model's uops gives, and whether it is too high.

    By Hall's theorem, only the unions of the model's own sets, and what lies outside each, need a look.
    """
    cells = _cells(counters, seen.port_uops)
    unions = {Units()}
    for choices in modelled.demands:
        cover = Units().union(*[cell for cell in cells if cell & choices])
        if len(unions) < _MOST_UNIONS:
            unions |= {each | cover for each in unions}
    whole = Units().union(*cells)
    totals = {
        units: sum([value for cell, value in cells.items() if cell <= units])
        for units in unions | {whole - each for each in unions}
    }
    for units, value in (totals | {own: seen.port_uops[port] for port, own in counters.items()}).items():
        least = modelled.confined_to(units)
        if value < least and _verdict(seen, value, least) == "differs":
            yield units, False
        elif _exceeds(seen, value, modelled.reaching(units)):
            yield units, True


def _cells(counters: Mapping[str, Units], values: Mapping[str, float]) -> dict[Units, float]:
    """Counts of sets that share no unit. A counter round others stands for what it has beyond them."""
    cells: dict[Units, float] = {}
    for port, units in sorted(counters.items(), key=lambda counter: len(counter[1])):
        inner = [cell for cell in cells if cell & units]
        if all(cell <= units for cell in inner) and (rest := units.difference(*inner)):
            cells[rest] = values[port] - sum([cells[cell] for cell in inner])
    return cells


def _is_slower(seen: Observation, counters: Mapping[str, Units], modelled: Modelled, model: Model) -> bool:
    """Whether a port is busier than any unit need be. A scheduler then uses each port it can."""
    loads = [seen.port_uops[port] / sum(map(model.copies_of, units)) for port, units in counters.items()]
    return _exceeds(seen, max(loads), model.busiest(modelled.pressure))
