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
    def __init__(self, snippet: Snippet) -> None:
        self._lines = snippet.lines
        self._traits: set[str] = set()
        for line in snippet.lines:
            self._traits |= line.instruction.opcode.traits if line.instruction else _UNCOUNTABLE
        self._instructions = len(snippet.lines) if self._traits.isdisjoint(_UNCOUNTABLE) else None

    def faults(
        self, cycles: Sequence[float], counts: Mapping[str, Sequence[float]], repeats: int, iterations: int
    ) -> list[str | None]:
        """For each sample, why it is rejected. Cycles and counts are for all of its `iterations`."""
        faults: list[str | None] = [None] * len(cycles)
        for kind, values in counts.items():
            if kind == INSTRUCTIONS:
                found = self._instruction_faults(values, iterations)
            elif max(values) > _MISSES_ALWAYS_ALLOWED:
                own = max(min(values), 0) * _OWN_MISS_SPREAD if self._may_cause(kind, repeats) else 0
                found = [
                    _miss_fault(kind, *each, own, iterations) for each in zip(values, cycles, strict=True)
                ]
            else:
                continue
            if any(found):
                faults = [earlier or fault for earlier, fault in zip(faults, found, strict=True)]
        return faults

    def _may_cause(self, kind: str, repeats: int) -> bool:
        """Misses that this code may cause by itself, like a cache flush's, are part of its cost."""
        place = kind.partition("-")[0]
        if place in ("l1d", "data"):
            return bool(self._traits & _ACCESSES_MEMORY)
        if self._traits & _BRANCHES:
            return True
        size = repeats * sum([len(line.code) for line in self._lines])
        return place != "branch" and size > _SMALLEST_INSTRUCTION_CACHE

    def _instruction_faults(self, counts: Sequence[float], iterations: int) -> list[str | None]:
        expected = min(counts) if self._instructions is None else self._instructions * iterations
        allowed = _INSTRUCTION_TOLERANCE * expected + _INSTRUCTION_ALLOWANCE
        return [
            f"{INSTRUCTIONS} counted {count / iterations:.2f} an iteration, "
            f"where {expected / iterations:g} should run"
            if abs(count - expected) > allowed
            else None
            for count in counts
        ]


def _miss_fault(kind: str, misses: float, cycles: float, own: float, iterations: int) -> str | None:
    cost = (misses - own - _MISSES_ALWAYS_ALLOWED) * _MISS_CYCLES.get(kind, 0)
    if cost <= _MOST_CYCLES_LOST * abs(cycles):
        return None
    each, iteration = misses / iterations, cycles / iterations
    return f"{kind} disturbed the samples: {each:.3g} in an iteration of {iteration:.3g} cycles"
