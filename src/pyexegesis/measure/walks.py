"""Cycles for a pass whose addresses move on, as if all that it reaches were in the first-level cache.

The loop sets the addresses back in each iteration, which goes wrong in two ways. With a wide stride the
passes of one iteration already overflow a set of the cache. And where each pass loads what an earlier one
stored, setting back cuts that chain, so that iterations overlap.
"""

from pyexegesis.arch.base import Harness
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Line
from pyexegesis.measure.bodies import best_cycles
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import Estimate, Sampler

# Passes in an iteration. Eight lines of any stride fit in a cache of eight ways, and a pass may have several.
_FEW_PASSES = (24, 12, 8, 4, 2)
# The most that setting back and the branch add to an iteration.
_LOOP_CYCLES = 4
# A lesser difference can come from how a body's uops fall on the ports.
_CLEAR_RATIO = 1.1
# The first stays in the cache at any stride, and the second is precise.
_FENCED_PASSES = (4, 32)
# A fence ends on a whole cycle, which blurs the shorter fenced loop by this much a pass.
_FENCE_BLUR_CYCLES = 0.5


def walk_cycles(sampler: Sampler, snippet: Snippet, harness: Harness) -> Estimate | Failed:
    best = best_cycles(sampler, snippet)
    # With few passes, a branch on an index may never be taken.
    if not any(map(_skips_code, snippet.lines)):
        best = _with_few_repeats(sampler, snippet, best)
    traits = {trait for line in snippet.lines if line.instruction for trait in line.instruction.opcode.traits}
    if isinstance(best, Failed) or not traits >= {"load", "store"}:
        return best
    fence = Line(harness.loop_start(None), "fence")  # with no counter to load, that is all it is
    chains = []
    for repeats in _FENCED_PASSES:
        short, long = (_iteration(sampler, snippet, count, fence) for count in (repeats, 2 * repeats))
        if isinstance(short, Failed) or isinstance(long, Failed):
            break
        chain = long.per(repeats, short.value / repeats)
        if chain.value < best.value * _CLEAR_RATIO + _FENCE_BLUR_CYCLES:
            return best
        chains.append(chain)
    # The longer loop stands, unless it has left the cache.
    fitting = [chain for chain in chains if chain.value < chains[0].value * _CLEAR_RATIO]
    return fitting[-1] if fitting else best


def _with_few_repeats(sampler: Sampler, snippet: Snippet, best: Estimate | Failed) -> Estimate | Failed:
    """`best`, unless a short body is clearly faster, though the loop costs it more."""
    fewest = None
    for repeats in _FEW_PASSES:
        found = _iteration(sampler, snippet, repeats)
        if isinstance(found, Failed) or found.unstable:
            continue
        if isinstance(best, Failed) or found.value / repeats * _CLEAR_RATIO < best.value:
            best, fewest = found.per(repeats), repeats
    if fewest is None or isinstance(best, Failed):
        return best
    half = _iteration(sampler, snippet, fewest // 2)
    if isinstance(half, Failed):
        return half
    # The loop's cost cancels in the difference, unless the longer body hides it. The truth lies between.
    loop = min(max(2 * half.value - best.value * fewest, 0), _LOOP_CYCLES, half.value) / fewest
    return best.per(1, loop)._replace(uncertainty=max(best.uncertainty, _LOOP_CYCLES / 2 / fewest))


def _iteration(sampler: Sampler, snippet: Snippet, repeats: int, *last: Line) -> Estimate | Failed:
    lines = snippet.lines * repeats + last
    return sampler.cycles(snippet._replace(lines=lines), len(lines))


def _skips_code(line: Line) -> bool:
    """Whether it is a conditional branch forwards."""
    if line.instruction is None or "conditional" not in line.instruction.opcode.traits:
        return False
    operands = zip(line.instruction.opcode.operands, line.instruction.operands, strict=False)
    return any(operand.kind == "pcrel" and int(value or 0) >= 0 for operand, value in operands)
