"""What the helpers on a chain take, and the same chain through plain instructions."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from pyexegesis.arch.target import MEMORY, Unsupported
from pyexegesis.code.generate.chains import Chain
from pyexegesis.code.generate.links import Link, Trip, plain_trip, trip_of
from pyexegesis.code.snippet import Snippet
from pyexegesis.core.measurement import PathKind
from pyexegesis.core.value import Value
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import PREEMPTED, RELOAD_BODY, Estimate
from pyexegesis.measure.session import Session, rounded
from pyexegesis.measure.short_chains import ShortChains

QUICK_BODY = 120  # with no chain, or a quick one, the loop's branch needs more to hide behind
ELIMINATED_BELOW = 0.7  # an executed instruction takes a cycle, so with less some copies were renamed
_RUNS = 3  # a helper's cost is subtracted from many chains, so it is a median
_WHOLE = 0.05  # wide, as a helper's loop is timed at one length only
# A trip is long, so a share of it would hide a fraction. Contention often adds just a quarter or a third.
_WHOLE_TRIP_CYCLES = (1 / 4 + 1 / 3) / 2


class Cost(Value, frozen=True):
    cycles: float
    exact: bool  # otherwise the least that it can be
    crosses: bool = False  # from one register file to another


class ChainCost(Value, frozen=True):
    """Of all the helpers on a chain, for each copy."""

    cycles: float
    exact: bool
    is_trip: bool  # it is a bound only as the chain passes through memory or another register file


class Reference(Value, frozen=True):
    """What makes a bounded path comparable with a model. `Path` says what the fields mean."""

    kind: PathKind
    opcodes: tuple[str, ...]
    value: float
    uncertainty: float = 0.0
    way_back: tuple[str, ...] | None = None
    saving: int = 0  # the cycles by which the plain trip is quicker in a short chain


class Links:
    """A time is kept only if it had the core alone, or it would spoil the chains that are timed later."""

    def __init__(self, session: Session, short_chains: ShortChains) -> None:
        self._generator, self._sampler = session.generator, session.sampler
        self._short_chains = short_chains
        self._costs: dict[Link, Cost] = {}
        self._shared_costs: dict[Link, Cost] = {}  # which serve for as long as the core stays shared
        self._plain: dict[Trip, Reference | None] = {}
        self._chain_costs: dict[Chain, ChainCost] = {}
        self._trips = cache(lambda chain: trip_of(chain.plan.usage, chain.source, chain.output))

    def cost(self, link: Link) -> Cost:
        if link in self._costs:
            return self._costs[link]
        if self._sampler.is_shared and link in self._shared_costs:
            return self._shared_costs[link]
        try:
            median = self._median(self._generator.timing_loop(link))
        except Failed:
            return Cost(0.0, exact=False)
        cost = _link_cost(link, median.value)
        if _is_undisturbed(median):
            self._costs[link] = cost
        elif median.shared:
            self._shared_costs[link] = cost
        return cost

    def chain_cost(self, chain: Chain) -> ChainCost:
        if known := self._chain_costs.get(chain):
            return known
        costs = [self.cost(link) for link in chain.links]
        exact = not chain.through_memory and all(cost.exact for cost in costs)
        is_trip = not exact and all(cost.exact or cost.crosses for cost in costs)
        total = ChainCost(sum([cost.cycles for cost in costs]), exact, is_trip)
        if all(link in self._costs for link in chain.links):
            self._chain_costs[chain] = total
        return total

    def reference(self, chain: Chain, opcode: str) -> Reference | None:
        """For a chain through memory or another register file. None if no plain one passes that way."""
        plain = self._plain_trip(self._trips(chain))
        if plain is None or plain.opcodes != (opcode,):
            return plain
        if chain.through_memory:
            return None
        # A plain instruction cannot differ from itself, so it answers for its whole round trip.
        cycles = sum([cost.cycles for cost in map(self.cost, chain.links) if cost.crosses])
        return Reference("round_trip", self._crossing(chain.links), cycles)

    def _crossing(self, links: Sequence[Link]) -> tuple[str, ...]:
        return tuple([name for link in links if self.cost(link).crosses for name in link.opcodes])

    def _plain_trip(self, trip: Trip) -> Reference | None:
        if trip in self._plain:
            return self._plain[trip]
        reference = None
        with suppress(Unsupported, Failed):
            plan, opcodes, links, is_quick = plain_trip(self._generator.context, trip)
            is_reload, snippet = MEMORY in (trip.start, trip.end), self._generator.of_helpers(plan)
            median = self._median(snippet, RELOAD_BODY if is_reload else QUICK_BODY)
            if not _is_undisturbed(median):
                return None
            costs = [self.cost(link) for link in links]
            if not median.unstable and all(cost.exact or cost.crosses for cost in costs):
                cycles = max(median.value - sum([cost.cycles for cost in costs]), 0.0)
                fraction = abs(cycles - round(cycles))
                if fraction < _WHOLE_TRIP_CYCLES:
                    cycles, fraction = round(cycles), 0.0
                back = None if is_reload else self._crossing(links)
                saving = self._short_chains.plain_saving(trip, snippet, median.value)
                if saving is None:
                    return None
                if is_quick and saving and not trip.memory_bytes:
                    # Only a one-cycle operation has two paces, so its latency is not in doubt.
                    cycles, saving, back = cycles - saving, 0, None
                reference = Reference("difference", opcodes, rounded(cycles), fraction, back, saving)
        self._plain[trip] = reference
        return reference

    def _median(self, snippet: Snippet, body: int = QUICK_BODY) -> Estimate:
        with self._sampler.in_sweep(False):
            runs = [self._sampler.cycles(snippet, body, latency_bound=True) for _ in range(_RUNS)]
        return sorted(runs, key=lambda run: run.value)[_RUNS // 2]


def _is_undisturbed(estimate: Estimate) -> bool:
    return not estimate.shared and estimate.unstable != PREEMPTED


def _link_cost(link: Link, cycles: float) -> Cost:
    """From the cycles of the link's own loop."""
    if link.source != link.destination:
        # Neither direction can be timed alone, but each takes at least a cycle.
        return Cost(1.0, exact=round(cycles) == 2, crosses=True)
    if link.kind == "transfer":
        cycles /= 2
    if cycles < ELIMINATED_BELOW:
        return Cost(0.0, exact=True)
    whole = abs(cycles / round(cycles) - 1) < _WHOLE
    return Cost(round(cycles), exact=True) if whole else Cost(math.floor(cycles), exact=False)
