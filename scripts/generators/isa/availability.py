"""The features that LLVM's assembler requires of each opcode, learned by asking it about feature sets."""

import random
from collections.abc import Collection, Iterable, Sequence

from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Requirement

# Enough random feature sets to refuse each clause of each requirement. As many fresh ones check the result.
_SAMPLES = 300


class Availability:
    def __init__(self, exporter: Exporter, feature_bits: dict[str, int]) -> None:
        self._exporter, self._bits = exporter, feature_bits

    def ask(self, feature_sets: Iterable[Collection[str]], opcode: str = "") -> list[str]:
        """For each set, a 1 or 0 for `opcode`, or else for every opcode in order."""
        return self._exporter.ask(f"available {self._digits(each)} {opcode}" for each in feature_sets)

    def _digits(self, features: Collection[str]) -> str:
        digits = ["0"] * (max(self._bits.values()) + 1)
        for name in features:
            digits[self._bits[name]] = "1"
        return "".join(digits)

    def learn(self, opcodes: Sequence[str], features: Sequence[str]) -> dict[str, Requirement]:
        """Each opcode's requirement over `features`, none of which may ever make an opcode unavailable."""
        chance = random.Random(0)
        samples, fresh = _samples(features, chance), _samples(features, chance)
        learned: dict[str, Requirement] = {}
        by_answers: dict[str, Requirement] = {}
        for opcode, answers in zip(opcodes, self._by_opcode(samples), strict=True):
            if answers not in by_answers:
                refused = [sample for sample, answer in zip(samples, answers, strict=True) if answer == "0"]
                by_answers[answers] = self._requirement(opcode, refused, features)
            learned[opcode] = by_answers[answers]
        expected = {
            requirement: "".join(str(int(_satisfies(sample, requirement))) for sample in fresh)
            for requirement in by_answers.values()
        }
        for opcode, answers in zip(opcodes, self._by_opcode(fresh), strict=True):
            if answers != expected[learned[opcode]]:
                raise RuntimeError(f"fresh probes refute the features learned for {opcode}")
        return learned

    def _by_opcode(self, samples: list[set[str]]) -> list[str]:
        return ["".join(answers) for answers in zip(*self.ask(samples), strict=True)]

    def _requirement(self, opcode: str, refused: list[set[str]], features: Sequence[str]) -> Requirement:
        clauses: list[tuple[str, ...]] = []
        for sample in refused:
            if _satisfies(sample, clauses):
                clauses.append(self._clause(opcode, set(sample), [f for f in features if f not in sample]))
        return tuple(sorted(clauses))

    def _clause(self, opcode: str, refused: set[str], absent: list[str]) -> tuple[str, ...]:
        """Grows `refused` as far as it stays refused. The features left out are the alternatives."""
        if self.ask([refused.union(absent)], opcode) == ["0"]:
            refused.update(absent)
            return ()
        if len(absent) == 1:
            return (absent[0],)
        half = len(absent) // 2
        return self._clause(opcode, refused, absent[:half]) + self._clause(opcode, refused, absent[half:])


def _samples(features: Sequence[str], chance: random.Random) -> list[set[str]]:
    shares = [chance.uniform(0.3, 0.8) for _ in range(_SAMPLES)]
    return [{name for name in features if chance.random() < share} for share in shares]


def _satisfies(features: set[str], requirement: Iterable[tuple[str, ...]]) -> bool:
    return not any(map(features.isdisjoint, requirement))
