"""Variants for what makes an opcode slower than it was measured alone: a lock prefix, or a condition."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low
from typing import NamedTuple

from pyexegesis.analysis.checks import Check
from pyexegesis.analysis.fitting.wanted import Case, Rate
from pyexegesis.analysis.tolerance import verdict_of
from pyexegesis.arch import load_arch
from pyexegesis.arch.example import example_instruction
from pyexegesis.isa import Instruction
from pyexegesis.model.model import Prediction
from pyexegesis.patch.evidence import MARK
from pyexegesis.patch.source import Source
from pyexegesis.tables import load_isa

_LOCK_PREDICATE = "CheckLockPrefix"


class Shape(NamedTuple):
    """Operands that `machine` times beside an opcode's plain ones."""

    name: str
    shaped: Instruction
    plain: Instruction
    delay: int
    turns: int  # that it takes on its ports; 0 if that is not known

    @property
    def reading(self) -> str:
        return f"{self.name}_delay {self.delay}" + f", with {self.turns} turns on its ports" * (
            self.turns > 1
        )


def evidence_of(*shapes: Shape) -> str:
    return f"{MARK} by `pyexegesis machine`: {'; '.join([each.reading for each in shapes])}."


def measured_shapes(source: Source, checks: Sequence[Check]) -> list[Shape]:
    facts = {each.key.subject: each for each in checks if each.key.mode == "parameter"}
    return [
        Shape(name, shaped, plain, round(fact.value), round(float(fact.observation.related.get("slots", 0))))
        for name, probe in load_arch(source.tree.arch).pipeline().probes(frozenset()).shapes.items()
        if (fact := facts.get(f"{name}_delay"))
        for shaped, plain in zip(probe.chain.instructions, probe.plain.instructions, strict=False)
        if shaped.opcode == plain.opcode and shaped != plain
    ]


def slower_cases(source: Source, checks: Sequence[Check]) -> dict[str, Case]:
    """By opcode."""
    rates = {
        check.key.subject: check.value
        for check in checks
        if check.key.mode == "inverse_throughput" and check.observation.opcode and check.bound == "exact"
    }
    locked = _locked(source, rates) if source.has_name(_LOCK_PREDICATE) else {}
    return locked | dict(_conditional(source, measured_shapes(source, checks)))


def _locked(source: Source, rates: Mapping[str, float]) -> dict[str, Case]:
    """The assembler keeps the prefix beside the plain opcode, so a variant must ask for it."""
    arch = load_arch(source.tree.arch)
    slower = {
        opcode: rate
        for opcode, plain in rates.items()
        if (rate := rates.get(arch.locked_form(opcode) or "", 0)) > plain
        and verdict_of(rate, plain) == "differs"
    }
    # Rates that only noise tells apart share a definition.
    usual = median_low(slower.values()) if slower else 0
    shared = {
        opcode: usual if verdict_of(rate, usual) == "agrees" else rate for opcode, rate in slower.items()
    }
    return {
        opcode: Case(
            _LOCK_PREDICATE, f"{MARK} with a lock prefix: rthroughput {rate:.0f}.", Rate(rate, "exact")
        )
        for opcode, rate in shared.items()
    }


def _conditional(source: Source, shapes: Sequence[Shape]) -> Iterator[tuple[str, Case]]:
    """For the opcodes of the measured one's class, with the conditions that cost what the first does."""
    arch, isa = load_arch(source.tree.arch), load_isa(source.tree.arch)
    slow = [
        each for each in shapes if each.delay > 0 and arch.flags_register in each.shaped.opcode.implicit_reads
    ]
    for first in {each.shaped.opcode.name: each for each in reversed(slow)}.values():
        prediction, at = source.model.predict(first.plain), len(first.plain.operands) - 1
        alike = [
            each for each in slow if each.shaped.opcode == first.shaped.opcode and each.delay == first.delay
        ]
        if not isinstance(prediction, Prediction):
            continue
        for name in [name for name, rule in source.model.rules.items() if rule.tree is prediction.entry]:
            opcode, operands = example_instruction(isa.opcode(name), isa) if name in isa else first.plain
            tests = [
                f'\n    CheckImmOperand_s<{at}, "{constant}">'
                for constant, code in arch.cpp_names().constants.items()
                if len(operands) == at + 1
                and arch.pipeline().shape(Instruction(opcode, (*operands[:at], code)))
                in [each.name for each in alike]
            ]
            if tests and name in isa:
                why = evidence_of(*alike)
                yield name, Case(f"CheckAny<[{','.join(tests)}]>", why, None, first.delay, first.turns)
