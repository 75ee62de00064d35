"""The latency of each path through an opcode."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from pyexegesis.arch.base import FLAGS, Unsupported, Usage
from pyexegesis.code.generate.chains import Chain
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Built, Generator
from pyexegesis.code.generate.links import Link
from pyexegesis.core.measurement import Path, headline
from pyexegesis.isa import Opcode
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.outcome import Outcome, rounded
from pyexegesis.measure.sampling import PREEMPTED, SHARED_CORE, Estimate, Sampler

# The loop's own instructions run beside the chain, so a short body will do.
_BODY = 60
# A loop that keeps the flags, or moves a pointer back, puts a few cycles on the chain.
_LONGER_BODY = 540
_OTHER_BODIES = (24, 200, 38, 94, 14)
_UNCHAINED_BODY = 120
_LONGEST_DELAY_CYCLES = 400
_ELIMINATED_BELOW = 0.7
_RENAMED_BELOW = 0.15
# Cycles a copy, above which an instruction may keep others from being dispatched.
_MICROCODED_ABOVE = 1.5
_WHOLE = 0.012
# A value that lies at this share flips between two figures, so it is as near to one as noise allows.
_CLEARLY_SHORTER = 0.95
_REPEAT_BODIES = (20, 34)
_MICROCODE_BODIES = (48, 16)
_WIDEST_STABLE_SPREAD = 0.2


class Cost(NamedTuple):
    cycles: float
    exact: bool  # otherwise the least that it can be


class Timed(NamedTuple):
    chain: Chain
    built: Built
    latency: Estimate
    whole: float  # cycles a copy, with the helpers
    exact: bool


def _cycles(timed: Timed) -> float:
    return timed.latency.value


def _are_two_speeds(low: float, high: float) -> bool:
    return high - low > max(_WIDEST_STABLE_SPREAD * high, 0.5)


def _doubted(timed: Timed, reason: str) -> Timed:
    return timed._replace(latency=timed.latency._replace(unstable=reason))


def _is_fractional(timed: Timed) -> bool:
    return abs(timed.latency.value - round(timed.latency.value)) > 0.02 * timed.whole + 0.03


def _reported(timed: Timed) -> Timed:
    """A result takes whole cycles. The rest of a fraction is contention, which a model need not show."""
    latency = timed.latency
    if timed.exact and _is_fractional(timed):
        latency = latency._replace(
            uncertainty=max(latency.uncertainty, abs(latency.value - round(latency.value)))
        )
    return timed._replace(latency=latency._replace(value=max(latency.value, 0.0)))


def chains_of(generator: Generator, usages: Sequence[Usage]) -> tuple[list[Chain], list[str]]:
    """The chains that can be built, and why others cannot."""
    if usages[0].no_latency:
        raise Unsupported(f"no latency: {usages[0].no_latency}")
    chains = [chain for usage in usages for chain in generator.chains(usage).found]
    reasons = [reason for usage in usages for reason in generator.chains(usage).refusals]
    if not chains:
        raise Unsupported(
            reasons[0] if reasons else "no latency: no input reaches an output that can be read"
        )
    return chains, list(dict.fromkeys(reasons))


def _path(chain: Chain, built: Built, timed: Timed | None = None) -> Path:
    latency = timed.latency if timed else None
    return Path(
        chain.source.source or "",
        chain.output.destination or "",
        rounded(latency.value) if latency else None,
        "exact" if (timed.exact if timed else not chain.through_memory) else "upper",
        uncertainty=rounded(latency.uncertainty) if latency else None,
        status="planned" if not latency else "unstable" if latency.unstable else "ok",
        case=chain.plan.usage.case,
        instruction=str(built.instruction),
        asm=built.snippet.asm,
        helpers=built.helpers,
        samples=tuple(map(rounded, latency.samples)) if latency else (),
    )


def plan_latency(generator: Generator, opcode: Opcode, usages: Sequence[Usage]) -> Outcome:
    chains, notes = chains_of(generator, usages)
    built = [generator.build(chain.plan, opcode) for chain in chains]
    return Outcome(built[0], paths=tuple(map(_path, chains, built)), notes=notes)


class Latency:
    def __init__(self, generator: Generator, sampler: Sampler) -> None:
        self._generator = generator
        self._sampler = sampler
        self._costs: dict[Link, Cost] = {}
        self._unchained = cache(self._measure_unchained)

    def measure(
        self, opcode: Opcode, usages: Sequence[Usage], only: Mapping[tuple[str, str], float] | None = None
    ) -> Outcome | Failed:
        """`only` limits it to the paths with these ends. A bound under a path's ceiling there will do."""
        chains, notes = chains_of(self._generator, usages)
        self._unchained.cache_clear()
        results: list[tuple[Path, Timed]] = []
        for chain in chains:
            ends = chain.source.source or "", chain.output.destination or ""
            if only is not None and ends not in only:
                continue
            timed = self._repeatable_latency(chain, opcode, only[ends] if only else 0.0)
            if isinstance(timed, Failed):
                return timed
            if timed is None:
                notes.append(f"{chain.output.destination} does not wait for {chain.source.source}")
            else:
                # A sibling thread leaves a plain chain its whole cycles, and takes turns with microcode.
                if timed.latency.shared and (_is_fractional(timed) or self._is_microcoded(chain, opcode)):
                    timed = _doubted(timed, SHARED_CORE)
                timed = _reported(timed)
                results.append((_path(chain, timed.built, timed), timed))
        paths = tuple([path for path, _ in results])
        longest = headline(paths)
        if longest is None:
            raise Unsupported("no latency: " + "; ".join(notes))
        timed = next(timed for path, timed in results if path is longest)
        return Outcome(timed.built, timed.latency, longest.bound, paths, notes)

    def _repeatable_latency(self, chain: Chain, opcode: Opcode, ceiling: float) -> Timed | Failed | None:
        """One loop is believed only if it gives whole cycles, and not for microcode, which can settle
        into another pace in another loop. Otherwise the median of three stands."""
        first = self._latency(chain, opcode, _BODY, ceiling)
        if not isinstance(first, Timed) or not first.exact or chain.plan.usage.case:
            return first
        is_whole = abs(first.latency.value - round(first.latency.value)) <= _WHOLE * first.latency.value
        if is_whole and not self._is_microcoded(chain, opcode):
            return first
        others = (self._latency(chain, opcode, body) for body in _REPEAT_BODIES)
        found = [first, *(other for other in others if isinstance(other, Timed))]
        found.sort(key=_cycles)
        middle, fastest, high = found[(len(found) - 1) // 2], found[0], _cycles(found[-1])
        if self._is_microcoded(chain, opcode) and not _are_two_speeds(_cycles(fastest), high):
            # Each loop settles by chance, so now and then all three take the slower pace.
            again = (self._time(middle.chain, opcode, body) for body in _MICROCODE_BODIES)
            fastest = min([fastest, *(each for each in again if isinstance(each, Timed))], key=_cycles)
        low = _cycles(fastest)
        if _are_two_speeds(low, high):
            middle = _doubted(fastest, f"different loops give {low:.1f} to {high:.1f} cycles")
        uncertainty = max(middle.latency.uncertainty, (high - low) / 2)
        return middle._replace(latency=middle.latency._replace(uncertainty=uncertainty))

    def _is_microcoded(self, chain: Chain, opcode: Opcode) -> bool:
        return self._unchained(chain.plan.usage, opcode) > _MICROCODED_ABOVE

    def _latency(
        self, chain: Chain, opcode: Opcode, body: int, ceiling: float = 0.0
    ) -> Timed | Failed | None:
        """None if the output does not wait for the input."""
        timed = self._time(chain, opcode, body)
        if isinstance(timed, Failed):
            return timed
        if _ELIMINATED_BELOW < timed.latency.value < ceiling:
            return timed._replace(exact=False)
        for other_body in _OTHER_BODIES:
            if timed.latency.value < _ELIMINATED_BELOW or not _is_fractional(timed):
                break
            # The instruction's own uops contend for ports, in a pattern that the loop's length can break.
            if isinstance(other := self._time(chain, opcode, other_body), Timed):
                timed = min(timed, other, key=lambda each: (_is_fractional(each), each.latency.value))
        if not timed.exact:
            # With nothing left over, the helpers made a loop of their own.
            return timed if chain.through_memory or timed.latency.value >= _RENAMED_BELOW else None
        # Helpers queue behind microcode, so there they add their time even to a loop that throughput limits.
        cycles = timed.latency.value if self._is_microcoded(chain, opcode) else timed.whole
        throughput_bound = cycles < 1.15 * self._unchained(chain.plan.usage, opcode) + 0.1
        if throughput_bound or timed.latency.value < _ELIMINATED_BELOW:
            return self._lengthened(chain, opcode, timed)
        return timed

    def _time(self, chain: Chain, opcode: Opcode, body: int = _BODY) -> Timed | Failed:
        built = self._generator.build(chain.plan, opcode)
        if chain.plan.keeps_flags or chain.plan.rewound:
            body += _LONGER_BODY
        estimate = self._sampler.cycles(built.snippet, body, latency_bound=True)
        if isinstance(estimate, Failed):
            return estimate
        costs = [self._cost(link) for link in chain.links]
        latency = estimate.per(chain.plan.copies, less=sum([cost.cycles for cost in costs]))
        exact = not chain.through_memory and all(cost.exact for cost in costs)
        return Timed(chain, built, latency, estimate.value / chain.plan.copies, exact)

    def _measure_unchained(self, usage: Usage, opcode: Opcode) -> float:
        """Cycles a copy with no chain at all. A chain that is no slower may be showing only this."""
        try:
            plan = self._generator.copies(usage, Cut.ALL, 1)
        except Unsupported:
            return math.inf
        snippet = self._generator.build(plan, opcode).snippet
        estimate = self._sampler.cycles(snippet, _UNCHAINED_BODY, latency_bound=True)
        return math.inf if isinstance(estimate, Failed) else estimate.value

    def _lengthened(self, chain: Chain, opcode: Opcode, timed: Timed) -> Timed | Failed | None:
        """Time the chain again with delays that outlast the throughput. None if it is no chain."""
        try:
            longer = self._generator.chain(chain.plan.usage, chain.source, chain.output, 1)
        except Unsupported:
            return timed._replace(exact=False)
        if timed.whole > _LONGEST_DELAY_CYCLES:
            return timed._replace(exact=False)
        delay = next(self._cost(link) for link in longer.links if link.kind == "delay")
        delays = math.ceil((timed.whole + 2) / max(delay.cycles, 1))
        second = self._delayed(chain, opcode, delays)
        if isinstance(second, Failed):
            return second
        if not second.exact or second.latency.unstable:
            return timed._replace(exact=False)
        # Only a register can be renamed in no time: flags that come so soon did not wait.
        if second.latency.value < (0.5 if chain.output.file == FLAGS else -0.6):
            return None
        if self._is_microcoded(chain, opcode):
            # Delays that only queue behind microcode add time too, but not all of theirs.
            third = self._delayed(chain, opcode, 2 * delays)
            if isinstance(third, Failed):
                return third
            if third.latency.value < second.latency.value - 0.2 * delays * delay.cycles:
                return None
        if second.latency.value < _RENAMED_BELOW:
            return second._replace(latency=second.latency._replace(value=0.0))
        if second.latency.value < _CLEARLY_SHORTER * timed.latency.value - 0.1:
            return second
        # The first is the better figure, since no helper can have added a bypass delay to it.
        return timed._replace(exact=timed.latency.value >= _ELIMINATED_BELOW)

    def _delayed(self, chain: Chain, opcode: Opcode, delays: int) -> Timed | Failed:
        longer = self._generator.chain(chain.plan.usage, chain.source, chain.output, delays)
        return self._time(longer, opcode)

    def _cost(self, link: Link) -> Cost:
        if link in self._costs:
            return self._costs[link]
        snippet = self._generator.timing_loop(link)
        runs = [self._sampler.cycles(snippet, 2 * _BODY, latency_bound=True) for _ in range(3)]
        timings = sorted([run for run in runs if isinstance(run, Estimate)], key=lambda run: run.value)
        if not timings:
            return Cost(0.0, exact=False)
        median = timings[len(timings) // 2]
        cost = _link_cost(link, median.value)
        # One taken on a shared core would spoil the chains that are timed after the core comes free.
        if not median.shared and median.unstable != PREEMPTED:
            self._costs[link] = cost
        return cost


def _link_cost(link: Link, cycles: float) -> Cost:
    """From the cycles of the link's own loop."""
    if link.source != link.destination:
        # Neither direction can be timed alone, but each takes at least a cycle.
        return Cost(1.0, exact=round(cycles) == 2)
    if link.kind == "transfer":
        cycles /= 2
    if cycles < _ELIMINATED_BELOW:
        return Cost(0.0, exact=True)
    whole = abs(cycles / round(cycles) - 1) < 0.05
    return Cost(round(cycles), exact=True) if whole else Cost(math.floor(cycles), exact=False)
