"""Checks samples by their validation counters.

No real window is free of misses: the loop's exit is mispredicted, and reading the counters has its
own. So only the misses that the long window has beyond the short one count, and only by what they cost.
"""

from collections.abc import Mapping, Sequence

from pyexegesis.code.snippet import Snippet

INSTRUCTIONS = "instructions-retired"
# Round values for the cycles that one miss costs, when the next level has what was missed.
_MISS_CYCLES = {
    "l1d-cache-load-misses": 10,
    "l1d-cache-store-misses": 10,
    "l1i-cache-load-misses": 10,
    "data-tlb-load-misses": 30,
    "data-tlb-store-misses": 30,
    "instruction-tlb-load-misses": 30,
    "branch-prediction-misses": 15,
}
_MOST_CYCLES_LOST = 0.01  # less than samples may differ and still agree
_MISSES_ALWAYS_ALLOWED = 2  # in a window, whose own misses vary by this much
_INSTRUCTION_TOLERANCE = 0.005  # for what is left of the loop's own instructions
# An interrupt adds an instruction to the count on many cores.
_INSTRUCTION_ALLOWANCE = 4
_OWN_MISS_SPREAD = 1.25  # the code's own misses vary between samples too
_SMALLEST_INSTRUCTION_CACHE = 16 << 10  # a longer body may miss by itself

_ACCESSES_MEMORY = frozenset({"load", "store", "side_effects"})
_BRANCHES = frozenset({"branch", "call", "return", "side_effects"})
_UNCOUNTABLE = _BRANCHES | {"prefix"}


class Validator:
    def __init__(self, snippet: Snippet, repeats: int) -> None:
        traits: set[str] = set()
        for line in snippet.lines:
            traits |= line.instruction.opcode.traits if line.instruction else _UNCOUNTABLE
        self._instructions = len(snippet.lines) if traits.isdisjoint(_UNCOUNTABLE) else None
        # Misses that this code may cause by itself, like a cache flush's, are part of its cost.
        self._own = {"l1d", "data"} if traits & _ACCESSES_MEMORY else set()
        if traits & _BRANCHES:
            self._own |= {"branch", "l1i", "instruction"}
        if repeats * sum(len(line.code) for line in snippet.lines) > _SMALLEST_INSTRUCTION_CACHE:
            self._own |= {"l1i", "instruction"}

    def faults(
        self, cycles: Sequence[float], counts: Mapping[str, Sequence[float]], iterations: int
    ) -> list[str | None]:
        """For each sample, why it is rejected. Counts are for one of the `iterations` in a sample."""
        faults: list[str | None] = [None] * len(cycles)
        for kind, values in counts.items():
            for sample, value in enumerate(values):
                if kind == INSTRUCTIONS:
                    fault = self._instruction_fault(value, min(values), iterations)
                else:
                    fault = self._miss_fault(kind, value, min(values), cycles[sample], iterations)
                faults[sample] = faults[sample] or fault
        return faults

    def _instruction_fault(self, count: float, least: float, iterations: int) -> str | None:
        expected = least if self._instructions is None else self._instructions
        if abs(count - expected) <= _INSTRUCTION_TOLERANCE * expected + _INSTRUCTION_ALLOWANCE / iterations:
            return None
        return f"{INSTRUCTIONS} counted {count:.2f} an iteration, where {expected:g} should run"

    def _miss_fault(
        self, kind: str, misses: float, least: float, cycles: float, iterations: int
    ) -> str | None:
        own = max(least, 0) * _OWN_MISS_SPREAD if kind.partition("-")[0] in self._own else 0
        cost = (misses - own - _MISSES_ALWAYS_ALLOWED / iterations) * _MISS_CYCLES.get(kind, 0)
        if cost <= _MOST_CYCLES_LOST * abs(cycles):
            return None
        return f"{kind} disturbed the samples: {misses:.3g} in an iteration of {cycles:.3g} cycles"
