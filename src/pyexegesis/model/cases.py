"""Instructions of one opcode that take every way through a set of conditions."""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from operator import ne

from pyexegesis.isa import Instruction, Operand, OperandValue
from pyexegesis.model.predicates import (
    HasPrefix,
    ImmediateIn,
    Predicate,
    RegisterIn,
    Same,
    tests_in,
    with_prefixes,
)
from pyexegesis.model.types import Rule, leaves


def tests_of(rule: Rule | None) -> frozenset[Predicate]:
    """Every simple condition on which its class or its idioms depend."""
    if rule is None:
        return frozenset()
    idioms = [idiom.predicate for idiom in rule.zero_idioms + rule.dependency_breakers]
    predicates = *(term for terms, _ in leaves(rule.tree) for term in terms), *idioms, rule.optimizable_move
    return frozenset(test for predicate in predicates for test in tests_in(predicate))


def cases_of(
    example: Instruction, tests: Collection[Predicate], register_classes: Mapping[str, Sequence[str]]
) -> list[Instruction]:
    """An instruction for each combination of answers that valid operands can give, the plainest first."""
    operands = example.opcode.operands
    owners = [index if each.tied_to is None else each.tied_to for index, each in enumerate(operands)]
    owner_of = dict(enumerate(owners)).get
    sets: dict[int | None, list[Collection[OperandValue]]] = {}
    ranges: dict[int | None, list[tuple[tuple[int, int], ...]]] = {}
    compared: set[int | None] = set()
    prefixes = []
    for test in tests:
        match test:
            case RegisterIn(index, registers):
                sets.setdefault(owner_of(index), []).append(registers)
            case ImmediateIn(index, accepted):
                ranges.setdefault(owner_of(index), []).append(accepted)
            case Same(first, second):
                compared |= {owner_of(first), owner_of(second)}
            case HasPrefix(prefix):
                prefixes.append(prefix)
    domains = {
        index: _registers(each, register_classes, example)
        for index, each in enumerate(operands)
        if each.kind == "register"
    }
    # Operands that are compared draw on the same registers, and on enough of each kind to all differ.
    together = sorted(domains.keys() & compared)
    shared = _some_of_each_kind(
        [*(example.operands[index] for index in together), *(name for i in together for name in domains[i])],
        [members for index in together for members in (domains[index], *sets.get(index, ()))],
        len(together),
    )
    choices: list[Sequence[OperandValue]] = []
    for index, value in enumerate(example.operands):
        if index in together:
            choices.append(list(dict.fromkeys([value, *(name for name in shared if name in domains[index])])))
        elif index in domains:
            choices.append(_some_of_each_kind([value, *domains[index]], sets.get(index, ())))
        else:
            choices.append(_immediates(value, operands[index].values, ranges.get(index, ())))
    combinations = [tuple(values[owner] for owner in owners) for values in product(*choices)]
    combinations.sort(key=lambda values: sum(map(ne, values, example.operands)))
    return [
        with_prefixes(example._replace(operands=values), tuple(filter(None, chosen)))
        for chosen in product(*[("", prefix) for prefix in sorted(prefixes)])
        for values in combinations
    ]


def _registers(
    operand: Operand, classes: Mapping[str, Sequence[str]], example: Instruction
) -> list[OperandValue]:
    """An operand of no known class can be any of the example's. A part of an address can be left out."""
    members = classes.get(operand.register_class or "") or [v for v in example.operands if isinstance(v, str)]
    return [*members, *[None] * bool(operand.role)]


def _some_of_each_kind(
    values: Sequence[OperandValue], sets: Sequence[Collection[OperandValue]], count: int = 1
) -> list[OperandValue]:
    kinds: dict[tuple[bool, ...], list[OperandValue]] = {}
    for value in dict.fromkeys(values):
        kinds.setdefault(tuple([value in members for members in sets]), []).append(value)
    return [value for kind in kinds.values() for value in kind[:count]]


def _immediates(
    example: OperandValue, valid: Sequence[int], tests: Sequence[Sequence[tuple[int, int]]]
) -> list[OperandValue]:
    """An answer can change only at the end of a range. With no `valid` values, all are."""
    ends = {end for ranges in tests for low, high in ranges for end in (low - 1, low, high, high + 1)}
    if valid:
        ends = {_at_or_above(end, valid) for end in ends} | {valid[0]}
    values = [example if isinstance(example, int) else 0]
    values += sorted((end for end in ends if -(2**63) <= end < 2**63), key=abs)
    sets = [
        {value for value in values if any(low <= value <= high for low, high in ranges)} for ranges in tests
    ]
    return _some_of_each_kind(values, sets)


def _at_or_above(value: int, valid: Sequence[int]) -> int:
    # A range of 64-bit values is too long for `len`, so ask it before searching it.
    clamped = min(max(value, valid[0]), valid[-1])
    return clamped if clamped in valid else valid[bisect_left(valid, clamped)]
