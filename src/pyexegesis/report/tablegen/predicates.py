"""Conditions on operands as MCInstPredicates."""

from collections.abc import Iterable, Iterator

from pyexegesis.model import predicates as p


class NotPortable(Exception):
    """The predicate exists only as C++."""


def predicate_text(predicate: p.Predicate) -> str:
    match predicate:
        case p.Same(first, second):
            return f"CheckSameRegOperand<{first}, {second}>"
        case p.RegisterIn(index, registers):
            return _joined("CheckAny", _register_checks(index, registers))
        case p.ImmediateIn(index, ranges):
            return _joined("CheckAny", (_range_check(index, low, high) for low, high in ranges))
        case p.IsRegister(index):
            return f"CheckIsRegOperand<{index}>"
        case p.OperandCount(count):
            return f"CheckNumOperands<{count}>"
        case p.OpcodeIn(names):
            return f"CheckOpcode<[{', '.join(sorted(names))}]>"
        case p.Not(term):
            return f"CheckNot<{predicate_text(term)}>"
        case p.AllOf(terms) | p.AnyOf(terms):
            return _joined(
                "CheckAll" if isinstance(predicate, p.AllOf) else "CheckAny", map(predicate_text, terms)
            )
        case p.Opaque(reason):
            raise NotPortable(reason)
    return "TruePred" if predicate else "FalsePred"


def _joined(kind: str, terms: Iterable[str]) -> str:
    listed = list(terms)
    return listed[0] if len(listed) == 1 else f"{kind}<[{', '.join(listed)}]>"


def _register_checks(index: int, registers: frozenset[str | None]) -> Iterator[str]:
    for name in sorted(registers, key=str):
        yield f"CheckRegOperand<{index}, {name}>" if name else f"CheckInvalidRegOperand<{index}>"


def _range_check(index: int, low: int, high: int) -> str:
    return (
        f"CheckImmOperand<{index}, {low}>" if low == high else f"CheckImmOperandRange<{index}, {low}, {high}>"
    )
