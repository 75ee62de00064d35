"""The inverse throughput of an opcode."""

import math
from collections.abc import Sequence
from contextlib import suppress

from pyexegesis.arch.target import Unsupported, Usage
from pyexegesis.code.generate.copies import Cut, cut_slots, has_own_chains, rarely_cut
from pyexegesis.code.generate.generator import Built
from pyexegesis.core.measurement import Bound, Mode
from pyexegesis.core.observation import Observation
from pyexegesis.isa import Opcode
from pyexegesis.measure.bodies import DISTINCT, SAME, best_cycles, is_whole
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import Estimate
from pyexegesis.measure.session import Session

_MODE: Mode = "inverse_throughput"
_QUICK_BODY = 160  # instructions, for a single run: the first that `best_cycles` would try
# If an iteration takes this share of its time with half of the copies, it takes one copy's latency.
_LATENCY_BOUND_SHARE = 0.93
_LATENCY_BOUND_SHARE_WITH_STALLS = 0.85  # more chains meet on a port more often, and lose a little by it
# If half of the copies each take this much longer, all of them have too little slack to keep the ports full.
_SHORT_OF_CHAINS = 1.3
_TWO_SPEEDS = 0.1  # an uncertainty of this share is half the way to a speed that is a fifth slower
# Copies between two cuts. The more, the less the helpers show, but the more often a copy finds its port taken
# and holds up the rest of its chain.
_COPIES_BETWEEN_CUTS = (2, 3, 4, 8, 16, 32)
_MOST_TRIES_IN_VAIN = 2  # in a row: the helpers' slots come in steps, so the next try may still gain


def plan_throughput(session: Session, opcode: Opcode, usages: Sequence[Usage]) -> Observation:
    shares_input = any(slot.source for slot in cut_slots(usages[0], Cut.SHARED))
    plan = session.generator.copies(usages[0], Cut.SHARED if shares_input else Cut.NEEDED)
    return session.planned(session.generator.build(plan, opcode), _MODE)


class ThroughputExperiment:
    def __init__(self, session: Session) -> None:
        self._session, self._generator, self._sampler = session, session.generator, session.sampler
        self._scattered: set[str] = set()  # the mnemonics of opcodes whose loops ran at several speeds

    def measure(self, opcode: Opcode, usages: Sequence[Usage], ceiling: float) -> Observation:
        """No loop beats the throughput, so if there is a `ceiling`, one run under it will do as a bound."""
        if ceiling and len(usages) == 1:
            with suppress(Failed):
                built = self._generator.build(self._generator.copies(usages[0], Cut.NEEDED), opcode)
                run = self._sampler.cycles(built.snippet, _QUICK_BODY).per(built.plan.copies)
                if not run.unstable and run.value <= ceiling:
                    return self._observed(built, run, "upper")
        found = [
            (usage.case, self._measure_usage(opcode, usage)) for usage in usages if usage.only_source is None
        ]
        if cases := {case: seen.value or 0.0 for case, seen in found if case}:
            return found[0][1]._replace(cases=cases)
        return min([seen for _, seen in found], key=lambda seen: seen.value or 0.0)

    def _measure_usage(self, opcode: Opcode, usage: Usage) -> Observation:
        plan = self._generator.copies(usage, Cut.NEEDED)
        built = self._generator.build(plan, opcode)
        is_thorough = not self._sampler.is_in_sweep or opcode.mnemonic in self._scattered
        best = self._per_copy(built, is_thorough=is_thorough)
        if best.uncertainty > _TWO_SPEEDS * best.value:
            self._scattered.add(opcode.mnemonic)
        cut, chained, is_short = Cut.NEEDED, False, False
        # An output that is only written has no chain, unless the core waits for it all the same.
        if plan.copies > 1 and (has_own_chains(usage) or not is_whole(best.value)):
            halved = self._with_half(built, best.value)
            share = _LATENCY_BOUND_SHARE if is_whole(best.value) else _LATENCY_BOUND_SHARE_WITH_STALLS
            chained = halved > share * best.value * plan.copies
            # More chains can also be slower, as when they overflow the table that renames memory.
            ratio = halved / (best.value * (plan.copies // 2))
            is_short = ratio > _SHORT_OF_CHAINS and not is_whole(best.value)
            if ratio < 1 - DISTINCT:
                built, best = self._better(opcode, usage, cut, best, plan.copies // 2) or (built, best)
            elif is_short and not has_own_chains(usage):
                built, best = self._better(opcode, usage, cut, best, usage.most_copies) or (built, best)
        shared = cut_slots(usage, Cut.SHARED) != cut_slots(usage, Cut.NEEDED)
        own = (chained or is_short) and has_own_chains(usage)
        for other_cut in [Cut.SHARED] * shared + [Cut.ALL] * own:
            if better := self._better(opcode, usage, other_cut, best):
                (built, best), cut, chained = better, other_cut, False
        notes = []
        if usage.leaves_core:
            notes.append("it waits for memory or a unit outside the core")
        elif chained:
            notes.append("latency limits it: there are too few registers")
        elif usage.wrapper and built.helpers and not usage.wrapper_is_skipped:
            notes.append("includes the helpers that keep it valid")
        else:
            # Between two runs of microcode one helper takes a cycle, and a second takes no more.
            closer = self._with_fewer_helpers(opcode, usage, best) if shared else None
            if closer or (built.plan.helpers and self._helpers_show(opcode, built, cut, best)):
                built, best = closer or (built, best)
                notes.append("includes the helpers that cut its dependencies")
        return self._observed(built, best, "upper" if notes else "exact", notes)

    def _observed(self, built: Built, best: Estimate, bound: Bound, notes: Sequence[str] = ()) -> Observation:
        return self._session.measured(self._session.planned(built, _MODE), best, bound, notes)

    def _per_copy(self, built: Built, rival: float = math.inf, is_thorough: bool = False) -> Estimate:
        usage, copies = built.plan.usage, built.plan.copies
        is_buffered = usage.leaves_core and usage.no_latency is not None
        best = best_cycles(self._sampler, built.snippet, copies, is_buffered, rival * copies, is_thorough)
        return best.per(copies)

    def _better(
        self, opcode: Opcode, usage: Usage, cut: Cut, best: Estimate, most: int | None = None
    ) -> tuple[Built, Estimate] | None:
        with suppress(Unsupported, Failed):
            built = self._generator.build(self._generator.copies(usage, cut, most), opcode)
            rival = best.value * (1 - DISTINCT)
            if (estimate := self._per_copy(built, rival)).value < rival:
                return built, estimate
        return None

    def _with_fewer_helpers(
        self, opcode: Opcode, usage: Usage, best: Estimate
    ) -> tuple[Built, Estimate] | None:
        """None unless that is clearly faster."""
        found, in_vain = None, 0
        with suppress(Unsupported, Failed):
            for apart in _COPIES_BETWEEN_CUTS:
                built = self._generator.build(rarely_cut(self._generator.context, usage, apart), opcode)
                estimate = self._per_copy(built, rival := best.value * (1 - (SAME if found else DISTINCT)))
                if not estimate.unstable and estimate.value <= rival:
                    found, best, in_vain = (built, estimate), estimate, 0
                elif (in_vain := in_vain + 1) == _MOST_TRIES_IN_VAIN:
                    break
        return found

    def _with_half(self, built: Built, cycles: float) -> float:
        """Cycles for an iteration of only the first half of the copies, each of which took `cycles`."""
        lines, copies = built.snippet.lines, built.plan.copies
        half = built.snippet._replace(lines=lines[: len(lines) // copies * (copies // 2)])
        with suppress(Failed):
            return self._sampler.cycles(half, _QUICK_BODY, expected=cycles * (copies // 2)).value
        return math.nan

    def _helpers_show(self, opcode: Opcode, built: Built, cut: Cut, best: Estimate) -> bool:
        """Whether twice the helpers take longer. If they do not, the first set was free too."""
        with suppress(Unsupported, Failed):
            plan = self._generator.copies(built.plan.usage, cut, built.plan.copies, 2)
            limit = best.value * (1 + DISTINCT)
            return self._per_copy(self._generator.build(plan, opcode), limit).value > limit
        return True
