"""The inverse throughput of an opcode."""

import math
from collections.abc import Sequence

from pyexegesis.assemble.snippet import Snippet
from pyexegesis.generate.copies import Cut, cut_slots, has_own_chains
from pyexegesis.generate.draft import Plan
from pyexegesis.generate.generator import Built, Generator
from pyexegesis.isa import Opcode
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.outcome import Outcome, rounded
from pyexegesis.measure.sampling import Estimate, Sampler
from pyexegesis.targets.base import Unsupported, Usage

# In instructions. A short body shows the loop's branch, and a long one outgrows the uop cache.
_BODIES = (160, 480, 960, 320, 64)
_BODIES_WHEN_SLOW = (160, 48, 24, 96)
_SLOW_CYCLES = 4
_SAME = 0.02
# Below this many cycles an instruction, the front end is near enough to its limit to show.
_FRONT_END_CYCLES = 0.22


def best_cycles(sampler: Sampler, snippet: Snippet) -> Estimate | Failed:
    """Cycles a pass at the best body size that a second run confirms."""
    found: list[tuple[Estimate, int]] = []
    bodies: Sequence[int] = _BODIES
    while len(found) < len(bodies):
        body = bodies[len(found)]
        estimate = sampler.cycles(snippet, body)
        if isinstance(estimate, Failed):
            return estimate
        found.append((estimate, body))
        per_instruction = estimate.value / len(snippet.lines)
        if len(found) == 1 and per_instruction > _SLOW_CYCLES:
            bodies = _BODIES_WHEN_SLOW
        if len(found) == 2 and per_instruction > _FRONT_END_CYCLES and _same(found[0][0], estimate):
            break
    while True:
        found.sort(key=lambda entry: (entry[0].unstable is not None, entry[0].value))
        (best, body), (second, _) = found[:2]
        if _same(best, second):
            return best._replace(samples=[*best.samples, *second.samples])
        again = sampler.cycles(snippet, body) if body else best
        if isinstance(again, Failed):
            return again
        if again.value < best.value * (1 + _SAME):
            return max(best, again, key=lambda estimate: estimate.value)
        found[0] = (again, 0)


def _same(one: Estimate, other: Estimate) -> bool:
    return abs(one.value - other.value) <= _SAME * one.value


def plan_throughput(generator: Generator, opcode: Opcode, usages: Sequence[Usage]) -> Outcome | Unsupported:
    shares_input = any(slot.source for slot in cut_slots(usages[0], Cut.SHARED))
    plan = generator.copies(usages[0], Cut.SHARED if shares_input else Cut.NEEDED)
    return plan if isinstance(plan, Unsupported) else Outcome(generator.build(plan, opcode))


class Throughput:
    def __init__(self, generator: Generator, sampler: Sampler) -> None:
        self._generator = generator
        self._sampler = sampler

    def measure(self, opcode: Opcode, usages: Sequence[Usage]) -> Outcome | Unsupported | Failed:
        outcomes = []
        for usage in usages:
            if usage.only_source is None:
                outcome = self._measure_usage(opcode, usage)
                if not isinstance(outcome, Outcome):
                    return outcome
                outcomes.append(outcome)
        cases = {
            case: rounded(outcome.estimate.value)
            for outcome in outcomes
            if (case := outcome.built.plan.usage.case) and outcome.estimate
        }
        if cases:
            return outcomes[0]._replace(details={"cases": cases})
        return min(outcomes, key=lambda outcome: outcome.estimate.value if outcome.estimate else 0)

    def _measure_usage(self, opcode: Opcode, usage: Usage) -> Outcome | Unsupported | Failed:
        plan = self._generator.copies(usage, Cut.NEEDED)
        if isinstance(plan, Unsupported):
            return plan
        built = self._generator.build(plan, opcode)
        best = self._per_copy(built)
        if isinstance(best, Failed):
            return best
        cut, chained = Cut.NEEDED, False
        if has_own_chains(usage) and plan.copies > 1:
            halved = self._with_half(built)
            # If a pass takes as long with half of the copies, it takes one copy's latency.
            chained = halved > 0.93 * best.value * plan.copies
            # More chains can also be slower, as when they overflow the table that renames memory.
            if halved < best.value * (plan.copies // 2) * (1 - 2 * _SAME):
                fewer = self._generator.copies(usage, cut, plan.copies // 2)
                built, best = self._better(opcode, fewer, best) or (built, best)
        # A chain that all copies share costs a cycle a copy at least, so a faster result has none.
        shared = best.value > 0.9 and cut_slots(usage, Cut.SHARED) != cut_slots(usage, Cut.NEEDED)
        for other_cut in [Cut.SHARED] * shared + [Cut.ALL] * chained:
            if better := self._better(opcode, self._generator.copies(usage, other_cut), best):
                (built, best), cut, chained = better, other_cut, False
        if chained:
            return Outcome(built, best, "upper", notes=["latency limits it: there are too few registers"])
        if usage.escort and built.helpers and not usage.escort_is_skipped:
            return Outcome(built, best, "upper", notes=["includes the helpers that keep it valid"])
        if built.plan.helpers and self._helpers_show(opcode, built, cut, best):
            return Outcome(built, best, "upper", notes=["includes the helpers that cut its dependencies"])
        return Outcome(built, best, "exact")

    def _per_copy(self, built: Built) -> Estimate | Failed:
        estimate = best_cycles(self._sampler, built.snippet)
        return estimate if isinstance(estimate, Failed) else estimate.per(built.plan.copies)

    def _better(
        self, opcode: Opcode, plan: Plan | Unsupported, best: Estimate
    ) -> tuple[Built, Estimate] | None:
        if isinstance(plan, Unsupported):
            return None
        built = self._generator.build(plan, opcode)
        estimate = self._per_copy(built)
        if isinstance(estimate, Failed) or estimate.value >= best.value * (1 - 2 * _SAME):
            return None
        return built, estimate

    def _with_half(self, built: Built) -> float:
        """Cycles for a pass of only the first half of the copies."""
        lines, copies = built.snippet.lines, built.plan.copies
        half = built.snippet._replace(lines=lines[: len(lines) // copies * (copies // 2)])
        estimate = self._sampler.cycles(half, _BODIES[0])
        return math.nan if isinstance(estimate, Failed) else estimate.value

    def _helpers_show(self, opcode: Opcode, built: Built, cut: Cut, best: Estimate) -> bool:
        """Whether twice the helpers take longer. If they do not, the first set was free too."""
        plan = self._generator.copies(built.plan.usage, cut, built.plan.copies, 2)
        if isinstance(plan, Unsupported):
            return True
        doubled = self._per_copy(self._generator.build(plan, opcode))
        return isinstance(doubled, Failed) or doubled.value > best.value * (1 + 2 * _SAME)
