"""Cycles for a snippet whose addresses move on, as if all that it reaches were in the first-level cache.

The loop sets the addresses back on each trip, which goes wrong in two ways. With a wide stride the
iterations of one trip already overflow a set of the cache. And where each iteration loads what an earlier
one stored, setting back cuts that chain, so that trips overlap.
"""

from contextlib import suppress

from pyexegesis.arch.target import Harness
from pyexegesis.code.snippet import Snippet, may_reload
from pyexegesis.isa import Line
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import RELOAD_BODY, Estimate, Sampler, repeats_in

# Eight lines of any stride fit in a cache of eight ways, and an iteration may have several.
_FEW_REPEATS = (24, 12, 8, 4, 2)
# Long enough to hide the loop, and short enough for a page of words or of cache lines.
_FITTING_REPEATS = (256, 64)
# The most that setting back and the branch add to a trip.
_LOOP_CYCLES = 4
# A lesser difference can come from how a body's uops fall on the ports.
_CLEAR_RATIO = 1.1
# The first stays in the cache at any stride, and the second is precise.
_FENCED_REPEATS = (4, 32)
# A fence ends on a whole cycle, which blurs the difference of two fenced trips by this much.
_FENCE_BLUR_CYCLES = 2
_NO_LONGER = "more iterations did not take longer"


def walk_cycles(sampler: Sampler, snippet: Snippet, harness: Harness) -> Estimate:
    # With few repeats, a branch on an index may never be taken.
    has_branch = any(map(_skips_code, snippet.lines))
    best = best_cycles(sampler, snippet) if has_branch else _best_with_few_repeats(sampler, snippet)
    if not may_reload(snippet.lines):
        return best
    fence = Line(harness.loop_start(None), "fence")  # with no counter to load, that is all it is
    chains = []
    with suppress(Failed):
        for repeats in _FENCED_REPEATS:
            chain = fenced_cycles(sampler, snippet._replace(last=(fence,)), 2 * repeats)
            if (
                chain.unstable == _NO_LONGER
                or chain.value < best.value * _CLEAR_RATIO + _FENCE_BLUR_CYCLES / _FENCED_REPEATS[0]
            ):
                return best
            chains.append(chain)
    # The longer loop stands, unless it has left the cache.
    fitting = [chain for chain in chains if chain.value < chains[0].value * _CLEAR_RATIO]
    return fitting[-1] if fitting else best


def _best_with_few_repeats(sampler: Sampler, snippet: Snippet) -> Estimate:
    """The best body, or a short one if that is clearly faster, though the loop costs it more."""
    best, fewest = None, None
    try:
        best = best_cycles(sampler, snippet)
    except Failed as error:
        failure = error  # a long body may walk out of the memory, where a short one does not
        best = _longest_that_runs(sampler, snippet)
    for repeats in _FEW_REPEATS:
        with suppress(Failed):
            found = _trip(sampler, snippet, repeats).per(repeats)
            if not found.unstable and (best is None or found.value * _CLEAR_RATIO < best.value):
                best, fewest = found, repeats
    if best is None:
        raise failure
    return best if fewest is None else without_loop(sampler, snippet, best, fewest)


def with_few_reloads(sampler: Sampler, snippet: Snippet, found: Estimate) -> Estimate:
    """What was `found` in long bodies, or a short one's cycles if memory is renamed only there.

    A real loop has its loads once, so a predictor that the copies overflow would hold them.
    """
    few = sampler.cycles(snippet, RELOAD_BODY)
    if few.unstable or few.value * _CLEAR_RATIO >= found.value:
        return found
    # The loop's branch may show in so short a body, and would show less with one more repeat.
    more = sampler.cycles(snippet, RELOAD_BODY + len(snippet.lines))
    gain = 0.0 if more.unstable else max(few.value - more.value, 0)
    return few.per(1, gain)._replace(
        uncertainty=max(few.uncertainty, gain * repeats_in(snippet, RELOAD_BODY))
    )


def without_loop(sampler: Sampler, snippet: Snippet, found: Estimate, repeats: int) -> Estimate:
    """What was `found` for an iteration in a body of few `repeats`, less the loop's share."""
    fewer = repeats // 2
    short = _trip(sampler, snippet, fewer).value
    # The loop's cost cancels in the difference, unless the longer body hides it. The truth lies between.
    loop = (short - found.value * fewer) * repeats / (repeats - fewer)
    share = min(max(loop, 0), _LOOP_CYCLES, short) / repeats
    return found.per(1, share)._replace(uncertainty=max(found.uncertainty, _LOOP_CYCLES / 2 / repeats))


def _longest_that_runs(sampler: Sampler, snippet: Snippet) -> Estimate | None:
    for repeats in _FITTING_REPEATS:
        with suppress(Failed):
            long, short = (_trip(sampler, snippet, count) for count in (repeats, repeats // 2))
            return long.per(repeats // 2, short.value / (repeats // 2))
    return None


def fenced_cycles(sampler: Sampler, snippet: Snippet, repeats: int) -> Estimate:
    """Of a snippet whose `last` line is a fence: what the second half of its repeats adds to the first."""
    short, long = (_trip(sampler, snippet, count) for count in (repeats // 2, repeats))
    more = repeats - repeats // 2
    error = (short.uncertainty + long.uncertainty + _FENCE_BLUR_CYCLES) / more
    chain = long.per(more, short.value / more)
    unstable = long.unstable or short.unstable
    if chain.value <= error:
        return long.per(repeats)._replace(unstable=_NO_LONGER)
    return chain._replace(uncertainty=error, unstable=unstable)


def fenced_with_few_reloads(sampler: Sampler, snippet: Snippet, repeats: int) -> Estimate:
    """`fenced_cycles`, with fewer repeats if memory is renamed only then."""
    found = fenced_cycles(sampler, snippet, repeats)
    if repeats > RELOAD_BODY:
        few = fenced_cycles(sampler, snippet, RELOAD_BODY)
        if not few.unstable and (few.value + few.uncertainty) * _CLEAR_RATIO < found.value:
            return few
    return found


def _trip(sampler: Sampler, snippet: Snippet, repeats: int) -> Estimate:
    lines = tuple(snippet.lines) * repeats
    return sampler.cycles(snippet._replace(lines=lines), len(lines))


def _skips_code(line: Line) -> bool:
    """Whether it is a conditional branch forwards."""
    if line.instruction is None or "conditional" not in line.instruction.opcode.traits:
        return False
    operands = zip(line.instruction.opcode.operands, line.instruction.operands, strict=False)
    return any(operand.kind == "pcrel" and int(value or 0) >= 0 for operand, value in operands)
