"""Conditions on an instruction's operands."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias, TypeVar

from pyexegesis.arch import load_arch
from pyexegesis.isa import ARCHES, Instruction, Opcode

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
    """A prefix that is no part of the opcode: see `with_prefixes`."""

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
Assumed: TypeAlias = Mapping[str, bool]
"""The values that pieces of C++ of unknown meaning are taken to have."""
NOTHING: Assumed = {}

_MOST_OPERANDS = 12  # more than any instruction has whose registers a C++ function searches


@cache
def _known_functions() -> dict[str, Predicate]:
    """What the C++ functions that LLVM's models call test."""
    known: dict[str, Predicate] = {}
    for names in (load_arch(arch).cpp_names() for arch in ARCHES):
        known |= {name: HasPrefix(prefix) for name, (prefix, _) in names.prefix_tests.items()}
        for name, registers in names.register_tests.items():
            known[name] = any_of(RegisterIn(operand, registers) for operand in range(_MOST_OPERANDS))
    return known


def all_of(terms: Iterable[Predicate]) -> Predicate:
    return _combined(AllOf, terms, decisive=False)


def any_of(terms: Iterable[Predicate]) -> Predicate:
    return _combined(AnyOf, terms, decisive=True)


def negation(term: Predicate) -> Predicate:
    return not term if isinstance(term, bool) else Not(term)


def _combined(kind: type[AllOf | AnyOf], terms: Iterable[Predicate], decisive: bool) -> Predicate:
    kept = tuple(term for term in terms if term is not (not decisive))
    if any(term is decisive for term in kept):
        return decisive
    return kind(kept) if len(kept) > 1 else kept[0] if kept else not decisive


def immediate_in(operand: int, values: Iterable[int], accepts: Callable[[int], bool]) -> ImmediateIn:
    """The runs of accepted values, which must come in order."""
    runs = [list(run) for inside, run in groupby(values, accepts) if inside]
    return ImmediateIn(operand, tuple((run[0], run[-1]) for run in runs))


def tests_in(predicate: Predicate) -> Iterator[Predicate]:
    """The simple conditions that it combines."""
    match predicate:
        case AllOf(terms) | AnyOf(terms):
            for term in terms:
                yield from tests_in(term)
        case Not(term):
            yield from tests_in(term)
        case Opaque(code=code) if code in _known_functions():
            yield from tests_in(_known_functions()[code])
        case _ if predicate not in (True, False):
            yield predicate


def with_prefixes(instruction: Instruction, prefixes: tuple[str, ...]) -> Instruction:
    """A decoded instruction with its prefixes, for a model alone: the opcode is a marked copy."""
    return instruction._replace(opcode=_marked(instruction.opcode, prefixes)) if prefixes else instruction


@cache
def _marked(opcode: Opcode, prefixes: tuple[str, ...]) -> Opcode:
    return replace(opcode, traits=opcode.traits.union(f"{prefix}_prefix" for prefix in prefixes))


def holds(predicate: Predicate, instruction: Instruction, cpp: Assumed = NOTHING) -> bool | Opaque:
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
        case Opaque(code=code) if code in _known_functions():
            return holds(_known_functions()[code], instruction)
        case Opaque(code=code):
            return cpp.get(code, predicate)
        case _:
            return predicate
