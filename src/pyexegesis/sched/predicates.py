"""Conditions on an instruction's operands, and the decision trees that choose a variant with them."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

from pyexegesis.isa import Instruction, Opcode


class Same(NamedTuple):
    """Two operands hold the same register."""

    first: int
    second: int


class RegisterIn(NamedTuple):
    operand: int
    registers: frozenset[str | None]  # None is the absent register


class ImmediateIn(NamedTuple):
    operand: int
    ranges: tuple[tuple[int, int], ...]  # both ends included


class IsRegister(NamedTuple):
    """The operand is a register, present or absent, and not an immediate."""

    operand: int


class OperandCount(NamedTuple):
    operands: int


class OpcodeIn(NamedTuple):
    names: frozenset[str]


class HasPrefix(NamedTuple):
    """An x86 prefix that is no part of the opcode: see `with_prefixes`."""

    prefix: str


class AllOf(NamedTuple):
    terms: tuple["Predicate", ...]


class AnyOf(NamedTuple):
    terms: tuple["Predicate", ...]


class Not(NamedTuple):
    term: "Predicate"


class Opaque(NamedTuple):
    """A condition that exists only as C++, so nothing that depends on it can be predicted."""

    reason: str


# These are tuples, so == ignores their type: tell them apart with isinstance.
Predicate: TypeAlias = (
    bool
    | Same
    | RegisterIn
    | ImmediateIn
    | IsRegister
    | OperandCount
    | OpcodeIn
    | HasPrefix
    | AllOf
    | AnyOf
    | Not
    | Opaque
)


def with_prefixes(instruction: Instruction, prefixes: tuple[str, ...]) -> Instruction:
    """A decoded instruction with its prefixes, for a model alone: the opcode is a marked copy."""
    return instruction._replace(opcode=_marked(instruction.opcode, prefixes)) if prefixes else instruction


@cache
def _marked(opcode: Opcode, prefixes: tuple[str, ...]) -> Opcode:
    return replace(opcode, traits=opcode.traits.union(f"{prefix}_prefix" for prefix in prefixes))


def holds(predicate: Predicate, instruction: Instruction) -> bool | Opaque:
    """The predicate's value, or the opaque part on which that depends."""
    operands = instruction.operands
    count = len(operands)
    match predicate:
        case Same(first, second):
            return max(first, second) < count and operands[first] == operands[second]
        case RegisterIn(index, registers):
            return index < count and operands[index] in registers
        case ImmediateIn(index, ranges):
            value = operands[index] if index < count else None
            return isinstance(value, int) and any(low <= value <= high for low, high in ranges)
        case IsRegister(index):
            return index < count and not isinstance(operands[index], int)
        case OperandCount(expected):
            return count == expected
        case OpcodeIn(names):
            return instruction.opcode.name in names
        case HasPrefix(prefix):
            return f"{prefix}_prefix" in instruction.opcode.traits
        case Not(term):
            inner = holds(term, instruction)
            return inner if isinstance(inner, Opaque) else not inner
        case AllOf(terms) | AnyOf(terms):
            decisive = isinstance(predicate, AnyOf)
            result: bool | Opaque = not decisive
            for term in terms:
                inner = holds(term, instruction)
                if inner is decisive:
                    return decisive
                if isinstance(inner, Opaque):
                    result = inner
            return result
        case _:
            return predicate
