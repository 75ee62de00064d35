"""Conditions on an instruction's operands, and the decision trees that choose a variant with them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pyexegesis.isa import Instruction, Opcode

_Kind = TypeVar("_Kind")
_CODE_FOLLOWS = " depends on C++ code: "


def _equal_by_type(kind: _Kind) -> _Kind:
    """As plain tuples, AllOf and AnyOf of the same terms would be equal. Dataclasses load more slowly."""
    patched: Any = kind
    patched.__eq__ = lambda self, other: type(other) is kind and tuple.__eq__(self, other)
    patched.__ne__ = object.__ne__
    return kind


@_equal_by_type
class Same(NamedTuple):
    """Two operands hold the same register."""

    first: int
    second: int


@_equal_by_type
class RegisterIn(NamedTuple):
    operand: int
    registers: frozenset[str | None]  # None is the absent register


@_equal_by_type
class ImmediateIn(NamedTuple):
    operand: int
    ranges: tuple[tuple[int, int], ...]  # both ends included


@_equal_by_type
class IsRegister(NamedTuple):
    """The operand is a register, present or absent, and not an immediate."""

    operand: int


@_equal_by_type
class OperandCount(NamedTuple):
    operands: int


@_equal_by_type
class OpcodeIn(NamedTuple):
    names: frozenset[str]


@_equal_by_type
class HasPrefix(NamedTuple):
    """An x86 prefix that is no part of the opcode: see `with_prefixes`."""

    prefix: str


@_equal_by_type
class AllOf(NamedTuple):
    terms: tuple["Predicate", ...]


@_equal_by_type
class AnyOf(NamedTuple):
    terms: tuple["Predicate", ...]


@_equal_by_type
class Not(NamedTuple):
    term: "Predicate"


@_equal_by_type
class Opaque(NamedTuple):
    """A condition that exists only as C++, so nothing can be predicted unless its meaning is known."""

    reason: str

    @classmethod
    def of(cls, subject: str, code: str) -> "Opaque":
        return cls(subject + _CODE_FOLLOWS + code)

    @property
    def code(self) -> str:
        """The C++ itself, which stays the same when its record is renamed or moved."""
        return self.reason.partition(_CODE_FOLLOWS)[2]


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
Meanings: TypeAlias = Mapping[str, Predicate]
"""What pieces of C++ are taken to test."""

_MOST_OPERANDS = 12  # more than any AArch64 instruction with a floating-point register has


def _names_a_register_of(*banks: str) -> Predicate:
    registers = frozenset(f"{bank}{number}" for bank in banks for number in range(32))
    return AnyOf(tuple(RegisterIn(operand, registers) for operand in range(_MOST_OPERANDS)))


# The functions of LLVM's X86MCTargetDesc.cpp and AArch64MCTargetDesc.cpp that its models call.
LLVM_FUNCTIONS: Meanings = {
    "X86_MC::hasLockPrefix": HasPrefix("lock"),
    "AArch64_MC::isHForm": _names_a_register_of("H"),
    "AArch64_MC::isQForm": _names_a_register_of("Q"),
    "AArch64_MC::isFpOrNEON": _names_a_register_of("B", "H", "S", "D", "Q"),
}


def tests_in(predicate: Predicate) -> Iterator[Predicate]:
    """The simple conditions that it combines."""
    match predicate:
        case AllOf(terms) | AnyOf(terms):
            for term in terms:
                yield from tests_in(term)
        case Not(term):
            yield from tests_in(term)
        case Opaque(code=code) if code in LLVM_FUNCTIONS:
            yield from tests_in(LLVM_FUNCTIONS[code])
        case _ if predicate not in (True, False):
            yield predicate


def with_prefixes(instruction: Instruction, prefixes: tuple[str, ...]) -> Instruction:
    """A decoded instruction with its prefixes, for a model alone: the opcode is a marked copy."""
    return instruction._replace(opcode=_marked(instruction.opcode, prefixes)) if prefixes else instruction


@cache
def _marked(opcode: Opcode, prefixes: tuple[str, ...]) -> Opcode:
    return replace(opcode, traits=opcode.traits.union(f"{prefix}_prefix" for prefix in prefixes))


def holds(predicate: Predicate, instruction: Instruction, cpp: Meanings = LLVM_FUNCTIONS) -> bool | Opaque:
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
            inner = holds(term, instruction, cpp)
            return inner if isinstance(inner, Opaque) else not inner
        case AllOf(terms) | AnyOf(terms):
            decisive = isinstance(predicate, AnyOf)
            result: bool | Opaque = not decisive
            for term in terms:
                inner = holds(term, instruction, cpp)
                if inner is decisive:
                    return decisive
                if isinstance(inner, Opaque):
                    result = inner
            return result
        case Opaque(code=code) if code in cpp:
            return holds(cpp[code], instruction, cpp)
        case _:
            return predicate
