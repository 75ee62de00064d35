"""One loop of a chain, less what its helpers take."""

from collections.abc import Hashable, Sequence
from contextlib import suppress

from pyexegesis.code.generate.chains import Chain
from pyexegesis.code.generate.generator import Built
from pyexegesis.core.value import Value
from pyexegesis.isa import Opcode
from pyexegesis.measure.links import ChainCost, Links, Reference
from pyexegesis.measure.meter import Failed, Paced
from pyexegesis.measure.runner import MOST_LOOPS
from pyexegesis.measure.sampling import RELOAD_BODY, Estimate, repeats_in
from pyexegesis.measure.session import Session

# The loop's own instructions run beside the chain, so a short body will do.
CHAIN_BODY = 60
# A loop that keeps the flags, or moves a pointer back, puts a few cycles on the chain.
_LONGER_BODY = 540
# Loops of other lengths fall into other patterns of port contention.
OTHER_BODIES = 24, 200, 38, 94, 14
_RELOAD_BODIES = dict(zip(OTHER_BODIES, (12, 20, 10, 18, 14), strict=True))  # in their place, through memory
_LEAST_WINDOW_SHARE = 0.85  # a pilot misses by as much


class Timed(Value, frozen=True):
    chain: Chain
    built: Built
    latency: Estimate
    whole: float  # cycles a copy, with the helpers
    exact: bool
    is_trip: bool = False  # it is a bound only as it passes through memory or another register file
    reference: Reference | None = None
    short_chain: float | None = None


class ChainTimer:
    def __init__(self, session: Session, links: Links) -> None:
        self._generator, self._sampler, self._links = session.generator, session.sampler, links
        self._latest: dict[Hashable, float] = {}  # the latency of the latest chain of each kind
        # For the opcode in hand.
        self._built: dict[Chain, Built] = {}
        self._ahead: dict[Chain, Timed] = {}
        self.least_shared: dict[tuple[str, str], float] = {}  # each path's least sample beside a sibling

    def start_opcode(self) -> None:
        self._built.clear()
        self._ahead.clear()
        self.least_shared.clear()

    def time(self, chain: Chain, opcode: Opcode, body: int = CHAIN_BODY, expected: float = 0.0) -> Timed:
        """The cycles `expected` of a copy with its helpers, if they are known, save a pilot run."""
        is_first = body == CHAIN_BODY and not expected
        timed = self._ahead.pop(chain, None) if is_first else None
        if timed is None:
            built, body = self._loop(chain, opcode, body)
            estimate = self._sampler.cycles(built.snippet, body, True, expected * chain.plan.copies)
            timed = _timed(chain, built, estimate, self._links.chain_cost(chain))
            if estimate.shared:
                least = min(timed.latency.samples)
                self.least_shared[chain.ends] = min(least, self.least_shared.get(chain.ends, least))
        if is_first:
            self._latest[chain.kind] = timed.latency.value
        return timed

    def time_ahead(self, chains: Sequence[Chain], opcode: Opcode) -> None:
        """In one run, for `time` to give out.

        Neighbours in a sweep mostly take as long, so the latest chain of each kind stands in for a pilot.
        """
        wanted, loops = [], list[Paced]()
        memory = chains[0].plan.memory
        for chain in () if "store" in opcode.traits else chains[:MOST_LOOPS]:
            if (latest := self._latest.get(chain.kind)) is not None and chain.plan.memory == memory:
                (built, body), cost = self._loop(chain, opcode, CHAIN_BODY), self._links.chain_cost(chain)
                cycles = (latest + cost.cycles) * chain.plan.copies
                wanted.append((chain, built, cost, cycles))
                loops.append((built.snippet, repeats_in(built.snippet, body), cycles))
                if chain.through_memory:
                    break  # its helpers overwrite what later chains would load
        with suppress(Failed):
            estimates = self._sampler.cycles_of_each(loops) if loops else ()
            for (chain, built, cost, cycles), estimate in zip(wanted, estimates, strict=True):
                if estimate and estimate.value > _LEAST_WINDOW_SHARE * cycles:
                    self._ahead[chain] = _timed(chain, built, estimate, cost)

    def _loop(self, chain: Chain, opcode: Opcode, body: int) -> tuple[Built, int]:
        """Its code, and the instructions of its loop."""
        plan = chain.plan
        if (built := self._built.get(chain)) is None:
            built = self._built[chain] = self._generator.build(plan, opcode)
        if plan.keeps_flags or plan.rewound:
            return built, body + _LONGER_BODY
        return built, _RELOAD_BODIES.get(body, RELOAD_BODY) if chain.through_memory else body


def _timed(chain: Chain, built: Built, estimate: Estimate, cost: ChainCost) -> Timed:
    copies = chain.plan.copies
    latency = estimate.per(copies, cost.cycles)
    return Timed(chain, built, latency, estimate.value / copies, cost.exact, cost.is_trip)
