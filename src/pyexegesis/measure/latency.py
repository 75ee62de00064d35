"""The latency of each path through an opcode."""

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache, reduce

from pyexegesis.arch.target import FLAGS, Slot, Unsupported, Usage
from pyexegesis.code.generate.chains import Chain, broken_chain
from pyexegesis.code.generate.copies import Cut
from pyexegesis.code.generate.generator import Built, Chains, Generator
from pyexegesis.code.generate.links import Link
from pyexegesis.core.observation import Observation, ObservedPath, main_path
from pyexegesis.isa import Opcode
from pyexegesis.measure.chain_timer import CHAIN_BODY, OTHER_BODIES, ChainTimer, Timed
from pyexegesis.measure.links import ELIMINATED_BELOW, QUICK_BODY, Links
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import SHARED_CORE
from pyexegesis.measure.session import Session, rounded
from pyexegesis.measure.short_chains import ShortChains

# In loops of other lengths, microcode falls into other paces.
_REPEAT_BODIES, _MICROCODE_BODIES = (20, 34), (48, 16)
_LATE = 0.5  # cycles, from which a value is nearer to being one late than to being on time
_LATE_BODIES = (*OTHER_BODIES, *_REPEAT_BODIES, CHAIN_BODY)  # for each copy, as all must fall well
_PLAIN_RING = 2  # copies; it takes more only where the output is an input too
_TWO_LOADS = 8  # cycles, at the least
_LONGEST_DELAY_CYCLES = 400  # to outlast more, the delays would outgrow the reorder buffer
_DELAY_MARGIN_CYCLES = 2  # by which delays outlast the loop that they lengthen
_MOST_DELAY_LOST = 0.2  # on a true chain, delays add all of their time but for noise
_OUTRUNS = 0.9  # of the helpers' time, all of which a true chain takes, and a cycle more
_RENAMED_BELOW = 0.15  # what is left is the loop, and the error in the helpers' costs
# An output that comes this soon did not wait. A register may be renamed in no time, less the error in
# the delays' cost, but flags take a cycle.
_UNCHAINED_REGISTER_BELOW, _UNCHAINED_FLAGS_BELOW = -0.6, 0.5
# Cycles a copy, above which an instruction may keep others from being dispatched.
_MICROCODED_ABOVE = 1.5
# A chain within this ratio of the throughput may be showing only that, which itself varies with the body.
_NEAR_THROUGHPUT = 1.15
_MARGIN_CYCLES = 0.1  # beside a ratio, which leaves a value of a cycle or less too little room
_WHOLE = 0.012  # a value this near to whole cycles is within the clock's drift of them
# A fraction is real if it exceeds this share of the loop with its helpers, plus these cycles of noise.
_FRACTION_SHARE, _FRACTION_CYCLES = 0.02, 0.03
# A value that lies at this share flips between two results, so it is as near to one as noise allows.
_CLEARLY_SHORTER = 0.95
# Loops that differ by this share, and by these cycles, run at two speeds. Contention explains less.
_TWO_SPEEDS_SHARE, _TWO_SPEEDS_CYCLES = 0.2, 0.5


def _cycles(timed: Timed) -> float:
    return timed.latency.value


def _are_two_speeds(low: float, high: float) -> bool:
    return high - low > max(_TWO_SPEEDS_SHARE * high, _TWO_SPEEDS_CYCLES)


def _doubted(timed: Timed, reason: str) -> Timed:
    return timed._replace(latency=timed.latency._replace(unstable=reason))


def _is_whole(timed: Timed) -> bool:
    cycles = timed.latency.value
    return abs(cycles - round(cycles)) <= _WHOLE * timed.whole


def _noise(loop_cycles: float) -> float:
    return _FRACTION_SHARE * loop_cycles + _FRACTION_CYCLES


def _is_fractional(timed: Timed) -> bool:
    cycles = timed.latency.value
    return abs(cycles - round(cycles)) > _noise(timed.whole)


def _may_be_replayed(timed: Timed, opcode: Opcode) -> bool:
    """Whether each load may be meeting an earlier copy's store on its way to the cache, and start again."""
    return timed.latency.value > _TWO_LOADS and timed.chain.source.addresses and "store" in opcode.traits


def _has_drained(other: Timed, timed: Timed) -> bool:
    """Whether another loop gave just the whole cycles of a fraction. The rest was contention."""
    is_below = round(_cycles(other)) == math.floor(_cycles(timed))
    return is_below and other.exact and _is_fractional(timed) and _is_whole(other)


def _reported(timed: Timed) -> Timed:
    """A result takes whole cycles. The rest of a fraction is contention, which a model need not show."""
    latency, reference = timed.latency, timed.reference
    value, least = latency.value, reference.uncertainty if reference else 0.0
    # Nearly every value is too near to whole cycles for either test.
    if (timed.exact or reference) and abs(short := round(value) - value) > _FRACTION_CYCLES:
        # A fraction that is little beside a loop with helpers may be much beside a latency of one.
        least = max(least, abs(short) if _is_fractional(timed) else abs(short) / 2)
        # Contention only adds, so a value that is clearly short of whole cycles may be a cycle less.
        if short > _WHOLE * timed.whole + _FRACTION_CYCLES:
            least = max(least, value % 1 / 2)
    if value >= 0 and latency.uncertainty >= least:
        return timed
    return timed._replace(
        latency=latency._replace(value=max(value, 0.0), uncertainty=max(latency.uncertainty, least))
    )


def _chains(generator: Generator, usages: Sequence[Usage]) -> Chains:
    if usages[0].no_latency:
        raise Unsupported(f"no latency: {usages[0].no_latency}")
    return reduce(_joined, map(generator.chains, usages))


def _joined(first: Chains, second: Chains) -> Chains:
    refusals = tuple(dict.fromkeys(first.refusals + second.refusals))
    return Chains(first.found + second.found, refusals, first.write_only + second.write_only)


def _no_chain(reasons: Sequence[str]) -> str:
    return reasons[0] if reasons else "no latency: no input reaches an output that can be read"


def _planned_path(chain: Chain, built: Built) -> ObservedPath:
    return ObservedPath(
        *chain.ends,
        None,
        "upper" if chain.through_memory else "exact",
        status="planned",
        case=chain.plan.usage.case,
        instruction=built.text,
        asm=built.snippet.asm,
        helpers=built.helpers,
    )


def _path(timed: Timed) -> ObservedPath:
    chain, built, latency, reference = timed.chain, timed.built, timed.latency, timed.reference
    return ObservedPath(
        *chain.ends,
        rounded(latency.value),
        "exact" if timed.exact else "upper",
        rounded(latency.uncertainty),
        "unstable" if latency.unstable else "ok",
        chain.plan.usage.case,
        built.text,
        built.snippet.asm,
        built.helpers,
        tuple(map(rounded, latency.samples)),
        reference.kind if reference else "false_dependency" if chain.is_false else None,
        reference.opcodes if reference else None,
        reference.value if reference else None,
        timed.short_chain,
        reference.way_back if reference else None,
    )


def plan_latency(session: Session, opcode: Opcode, usages: Sequence[Usage]) -> Observation:
    chains = _chains(session.generator, usages)
    if not chains.found:
        raise Unsupported(_no_chain(chains.refusals))
    built = [session.generator.build(chain.plan, opcode) for chain in chains.found]
    paths = tuple(map(_planned_path, chains.found, built))
    return session.planned(built[0], "latency")._replace(paths=paths, notes=chains.refusals)


class LatencyExperiment:
    def __init__(self, session: Session) -> None:
        self._session, self._generator, self._sampler = session, session.generator, session.sampler
        self._short_chains = ShortChains(session)
        self._links = Links(session, self._short_chains)
        self._unchained = cache(self._measure_unchained)
        self._takes_one_cycle = cache(self._has_one_cycle_chain)
        self._timer = ChainTimer(session, self._links)
        self._time = self._timer.time
        # For the opcode in hand.
        self._results: list[Timed] = []
        self._contended: set[Chain] = set()  # no other body gave whole cycles
        self._with_delays = cache(self._chain_with_delays)
        self._delay_links: dict[tuple[Hashable, str, str], Link] = {}

    def measure(
        self, opcode: Opcode, usages: Sequence[Usage], only: Mapping[tuple[str, str], float]
    ) -> Observation:
        """`only`, unless empty, has the ends of the wanted paths, and ceilings for a bound to be under."""
        chains = _chains(self._generator, usages)
        notes = [*chains.refusals]
        self._unchained.cache_clear()
        self._takes_one_cycle.cache_clear()
        self._timer.start_opcode()
        self._contended.clear()
        self._short_chains.start_opcode()
        is_whole_in_sweep = self._sampler.is_in_sweep and chains.found and not only
        # Microcode may take a thousand times as long as its neighbours, and so would its windows.
        if is_whole_in_sweep and not self._is_microcoded(chains.found[0], opcode):
            self._timer.time_ahead(chains.found, opcode)
        results = self._results = []
        for chain in chains.found + chains.write_only:
            if only and chain.ends not in only:
                continue
            if chain.is_false:
                timed = self._false_dependency(chain, opcode)
            else:
                timed = self._repeatable_latency(chain, opcode, only.get(chain.ends, 0.0))
            if timed:
                results.append(self._finished(timed, opcode))
            elif not chain.is_false:
                notes.append(f"{chain.output.destination} does not wait for {chain.source.source}")
        paths = tuple(map(_path, results))
        if not paths:
            raise Unsupported("no latency: " + "; ".join(notes) if chains.found else _no_chain(notes))
        # A load's latency is that of its data, even where only the write-back of its address is exact.
        wanted = []
        if "load" in opcode.traits and not opcode.traits.isdisjoint(("pre_indexed", "post_indexed")):
            wanted = [at for at, timed in enumerate(results) if not timed.chain.output.addresses]
        at = wanted[main_path([paths[at] for at in wanted]) or 0] if wanted else main_path(paths) or 0
        main = results[at]
        planned = self._session.planned(main.built, "latency")._replace(paths=paths)
        return self._session.measured(planned, main.latency, paths[at].bound, notes)

    def _finished(self, timed: Timed, opcode: Opcode) -> Timed:
        chain = timed.chain
        if timed.latency.shared and not self._holds_beside_sibling(timed, opcode):
            return _reported(_doubted(timed, SHARED_CORE))
        if timed.is_trip and not self._is_throughput_bound(timed, opcode):
            timed = timed._replace(reference=self._links.reference(chain, opcode.name))
        if timed.exact or timed.reference:
            timed = self._on_time(timed, opcode)
            shared = timed.reference.saving if timed.reference else 0
            saved, is_sure = self._short_chains.saving(chain, timed.built.snippet, timed.whole, shared)
            # A sibling may hide a saving, or feign one. Only two cycles that become one are to be expected.
            is_expected = bool(saved) == (round(_cycles(timed)) == 2)
            if not (is_sure or (is_expected and self._holds_beside_sibling(timed, opcode))):
                return _reported(_doubted(timed, SHARED_CORE))
            if saved:
                timed = timed._replace(short_chain=max(round(timed.latency.value - saved), 0))
        return _reported(timed)

    def _holds_beside_sibling(self, timed: Timed, opcode: Opcode) -> bool:
        """A sibling thread takes turns with microcode, and moves a trip by a cycle or two either way.

        It can also hold up a load, a helper or a third input by whole cycles, in every sample alike.
        """
        chain, cycles = timed.chain, round(_cycles(timed))
        if not timed.exact or _is_fractional(timed) or self._is_microcoded(chain, opcode):
            return False
        if cycles <= 1 and round(timed.whole) <= 1 + len(chain.links):
            return True  # nothing on the chain could be quicker
        is_plain = not chain.links and not chain.source.addresses and chain.plan.copies <= _PLAIN_RING
        least = self._timer.least_shared.get(chain.ends, cycles)
        return is_plain and cycles - least <= 2 * _noise(cycles)

    def _on_time(self, timed: Timed, opcode: Opcode) -> Timed:
        """On some pipes, a one-cycle operation waits a cycle for a read port for its third input.

        Each loop keeps the pipes that it falls on, so others are tried. In a tight ring, two are bypassed.
        """
        chain, latency, reference = timed.chain, timed.latency, timed.reference
        usage, output, plain = chain.plan.usage, chain.output, reference.value if reference else 1
        is_late = (
            plain + _LATE < latency.value + 2 * latency.uncertainty and latency.value < plain + 1 + _LATE
        )
        # What is loaded needs no read port, so no other loop is quicker from an address.
        if not is_late or chain.source.addresses or not self._may_be_late(chain, opcode):
            return timed
        with suppress(Unsupported, Failed):
            tight = self._generator.chain(usage, chain.source, output, is_tight=True)
            for each, body in [
                (tight, CHAIN_BODY),
                *[(chain, body) for body in _LATE_BODIES * chain.plan.copies],
            ]:
                other = self._time(each, opcode, body)
                if round(_cycles(other) - plain) == 0 and not other.latency.unstable:
                    return other._replace(reference=reference)
        return timed

    def _may_be_late(self, chain: Chain, opcode: Opcode) -> bool:
        output = chain.output
        if chain.source is output or not output.source or chain.through_memory or output.file == FLAGS:
            return False
        return self._takes_one_cycle(chain.plan.usage, output, opcode)

    def _has_one_cycle_chain(self, usage: Usage, slot: Slot, opcode: Opcode) -> bool:
        for timed in self._results:
            if timed.chain.source is timed.chain.output is slot:
                return round(_cycles(timed)) == 1
        with suppress(Unsupported, Failed):
            return round(_cycles(self._time(self._generator.chain(usage, slot, slot), opcode))) == 1
        return False

    def _false_dependency(self, chain: Chain, opcode: Opcode) -> Timed | None:
        """None unless the output is seen to wait for its old value, which few do. So delays come first."""
        unchained = self._unchained(chain.plan.usage, opcode)
        if unchained > _LONGEST_DELAY_CYCLES:
            return None
        with suppress(Unsupported, Failed):
            delays = self._delays_to_outlast(chain, unchained)
            if self._clearly_outruns(self._with_delays(chain, delays), opcode):
                return None
            delayed = self._delayed(chain, opcode, delays, unchained)
            if delayed.latency.value < ELIMINATED_BELOW:
                return None
            # A serialising instruction waits for the delays whatever register they are in.
            broken = broken_chain(self._generator.context, chain.plan.usage, chain.output, delays)
            cut = _cycles(self._time(delayed.chain._replace(plan=broken), opcode))
            # Off the chain, the delays may still fill the ports for nearly as long as they took.
            is_saved = _cycles(delayed) - cut > (1 - _MOST_DELAY_LOST) * delays * self._delay(chain)
            if cut > _UNCHAINED_REGISTER_BELOW and not is_saved:
                return None
            timed = self._repeatable_latency(chain, opcode, 0.0)
            return timed if timed and timed.exact and timed.latency.value >= ELIMINATED_BELOW else None
        return None

    def _clearly_outruns(self, chain: Chain, opcode: Opcode) -> bool:
        """Whether a rough look shows a loop that is much quicker than the helpers on its chain."""
        rough = self._sampler.rough_cycles(self._generator.build(chain.plan, opcode).snippet, CHAIN_BODY)
        return bool(rough and rough < _OUTRUNS * chain.plan.copies * self._links.chain_cost(chain).cycles)

    def _repeatable_latency(self, chain: Chain, opcode: Opcode, ceiling: float) -> Timed | None:
        """One loop is believed only if it gives whole cycles, and not for microcode, which can settle
        into another pace in another loop. Otherwise the median of three stands."""
        first = self._latency(chain, opcode, CHAIN_BODY, ceiling)
        if first is None or not first.exact or chain.plan.usage.case:
            return first
        if _is_whole(first) and not self._is_microcoded(chain, opcode):
            return first
        found = [first]
        for body in _REPEAT_BODIES:
            with suppress(Failed):
                found += filter(None, [self._again(first, chain, opcode, body)])
            if _has_drained(found[-1], first) and not self._is_microcoded(chain, opcode):
                return found[-1]
        found.sort(key=_cycles)
        middle, fastest, high = found[(len(found) - 1) // 2], found[0], _cycles(found[-1])
        if self._is_microcoded(chain, opcode) and not _are_two_speeds(_cycles(fastest), high):
            # Each loop settles by chance, so now and then all three take the slower pace.
            for body in _MICROCODE_BODIES:
                with suppress(Failed):
                    fastest = min(fastest, self._time(middle.chain, opcode, body, middle.whole), key=_cycles)
        low = _cycles(fastest)
        if _are_two_speeds(low, high):
            middle = _doubted(fastest, f"different loops give {low:.1f} to {high:.1f} cycles")
        uncertainty = max(middle.latency.uncertainty, (high - low) / 2)
        return middle._replace(latency=middle.latency._replace(uncertainty=uncertainty))

    def _again(self, first: Timed, chain: Chain, opcode: Opcode, body: int) -> Timed | None:
        """In another loop. If that repeats the first's whole cycles, what delays showed holds for it too."""
        if _is_whole(first) and _cycles(first) >= ELIMINATED_BELOW:
            other = self._time(first.chain, opcode, body if first.chain is chain else CHAIN_BODY, first.whole)
            if _is_whole(other) and round(_cycles(other)) == round(_cycles(first)):
                return other
        return self._latency(chain, opcode, body)

    def _is_microcoded(self, chain: Chain, opcode: Opcode) -> bool:
        return self._unchained(chain.plan.usage, opcode) > _MICROCODED_ABOVE

    def _latency(self, chain: Chain, opcode: Opcode, body: int, ceiling: float = 0.0) -> Timed | None:
        """None if the output does not wait for the input."""
        timed = self._time(chain, opcode, body)
        # If the first reading was a cycle late, one loop under its ceiling would only be late again.
        if ELIMINATED_BELOW < timed.latency.value < ceiling and not self._may_be_late(chain, opcode):
            return timed._replace(exact=False, is_trip=False)
        is_fractional = _is_fractional(timed)
        if is_fractional and chain not in self._contended:
            timed = self._least_contended(timed, opcode)
        if not timed.exact:
            # With nothing left over, the helpers made a loop of their own.
            return timed if chain.through_memory or timed.latency.value >= _RENAMED_BELOW else None
        if chain.is_false or self._is_throughput_bound(timed, opcode) or _cycles(timed) < ELIMINATED_BELOW:
            return self._lengthened(chain, opcode, timed)
        if (is_fractional and _is_fractional(timed)) or _may_be_replayed(timed, opcode):
            # Uops that no result waits for may still hold the chain's ports. Delays let them drain.
            longer = self._lengthened(chain, opcode, timed)
            return longer if longer and longer.exact and not _is_fractional(longer) else timed
        return timed

    def _least_contended(self, timed: Timed, opcode: Opcode) -> Timed:
        """The instruction's own uops contend for ports, in a pattern that the loop's length can break."""
        for body in OTHER_BODIES:
            if timed.latency.value < ELIMINATED_BELOW or not _is_fractional(timed):
                return timed
            with suppress(Failed):
                other = self._time(timed.chain, opcode, body, timed.whole)
                timed = min(timed, other, key=lambda each: (_is_fractional(each), each.latency.value))
        if _is_fractional(timed):
            self._contended.add(timed.chain)
        return timed

    def _is_throughput_bound(self, timed: Timed, opcode: Opcode) -> bool:
        unchained = self._unchained(timed.chain.plan.usage, opcode)
        # Helpers queue behind microcode, so there they add their time even to a loop that throughput limits.
        cycles = timed.latency.value if unchained > _MICROCODED_ABOVE else timed.whole
        return cycles < _NEAR_THROUGHPUT * unchained + _MARGIN_CYCLES

    def _measure_unchained(self, usage: Usage, opcode: Opcode) -> float:
        """Cycles a copy with no chain at all. A chain that is no slower may be showing only this."""
        with suppress(Unsupported, Failed):
            built = self._generator.build(self._generator.copies(usage, Cut.ALL, 1), opcode)
            rough = self._sampler.rough_cycles(built.snippet, QUICK_BODY)
            if rough and rough * _NEAR_THROUGHPUT < _MICROCODED_ABOVE:
                return rough
            return self._sampler.cycles(built.snippet, QUICK_BODY, latency_bound=True).value
        return math.inf

    def _lengthened(self, chain: Chain, opcode: Opcode, timed: Timed) -> Timed | None:
        """Time the chain again with delays that outlast the throughput. None if it is no chain."""
        if timed.whole > _LONGEST_DELAY_CYCLES:
            return timed._replace(exact=False)
        try:
            delays = self._delays_to_outlast(chain, timed.whole)
            second = self._delayed(chain, opcode, delays, timed.whole)
        except Unsupported:
            return timed._replace(exact=False)
        if not second.exact or second.latency.unstable:
            return timed._replace(exact=False)
        soonest = _UNCHAINED_FLAGS_BELOW if chain.output.file == FLAGS else _UNCHAINED_REGISTER_BELOW
        if second.latency.value < soonest:
            return None
        if self._is_microcoded(chain, opcode):
            # Delays that only queue behind microcode add time too, but not all of theirs.
            third = self._delayed(chain, opcode, 2 * delays, timed.whole)
            lost = min(_cycles(timed), _cycles(second)) - _cycles(third)
            if lost > _MOST_DELAY_LOST * delays * self._delay(chain):
                return None
            if _cycles(third) < _cycles(second) - _LATE and _is_whole(third):
                second = third
        if second.latency.value < _RENAMED_BELOW:
            return second._replace(latency=second.latency._replace(value=0.0))
        if second.latency.value < _CLEARLY_SHORTER * timed.latency.value - _MARGIN_CYCLES:
            return second
        if _has_drained(second, timed):
            return second
        # The first is the better value, since no helper can have added a bypass delay to it.
        return timed._replace(exact=timed.latency.value >= ELIMINATED_BELOW)

    def _delay(self, chain: Chain) -> float:
        """The cycles of one. Raises Unsupported if nothing lengthens this chain."""
        key = chain.plan.usage.dialect, chain.source.file, chain.output.file
        if key not in self._delay_links:
            links = self._with_delays(chain, 1).links
            self._delay_links[key] = next(link for link in links if link.kind == "delay")
        return self._links.cost(self._delay_links[key]).cycles

    def _delays_to_outlast(self, chain: Chain, cycles: float) -> int:
        return math.ceil((cycles + _DELAY_MARGIN_CYCLES) / max(self._delay(chain), 1))

    def _delayed(self, chain: Chain, opcode: Opcode, delays: int, plain: float) -> Timed:
        """A copy takes about `plain` cycles without them."""
        return self._time(
            self._with_delays(chain, delays), opcode, CHAIN_BODY, plain + delays * self._delay(chain)
        )

    def _chain_with_delays(self, chain: Chain, delays: int) -> Chain:
        return self._generator.chain(chain.plan.usage, chain.source, chain.output, delays)
