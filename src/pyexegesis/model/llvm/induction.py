"""The smallest useful decision tree that explains what the probes of one opcode found."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from pyexegesis.isa import Instruction
from pyexegesis.model.llvm.space import FIELD, Space
from pyexegesis.model.predicates import ImmediateIn, Not, Predicate, Same, all_of, any_of, holds

Tree: TypeAlias = int | tuple[tuple[Predicate, "Tree"], ...] | None
"""An answer, None where probes cannot tell, or cases of which the first that holds decides."""
Table = Mapping[tuple[int, ...], int]
"""The answer for each signature."""


def induce(space: Space, signatures: Sequence[tuple[int, ...]], answers: Sequence[int]) -> Tree:
    table = dict(zip(signatures, answers, strict=True))
    features = _deciding_features(table, range(len(signatures[0])))
    tree = _split(space, table, features)
    guards = [
        (Not(ImmediateIn(variable.operands[-1], ((FIELD[0], FIELD[-1]),))), None)
        for number, variable in enumerate(space.variables)
        if variable.is_periodic and number in features
    ]
    return (*guards, *tree) if isinstance(tree, tuple) else tree


def _deciding_features(table: Table, features: Sequence[int]) -> list[int]:
    kept = list(features)
    for feature in features:
        rest = [other for other in kept if other != feature]
        seen: dict[tuple[int, ...], int] = {}
        if all(
            seen.setdefault(tuple([row[i] for i in rest]), answer) == answer for row, answer in table.items()
        ):
            kept = rest
    return kept


def _split(space: Space, table: Table, features: Sequence[int]) -> Tree:
    features = _deciding_features(table, features)
    if not features:
        return next(iter(table.values()))
    feature, *rest = features
    branches: dict[Tree, list[int]] = {}
    for value in sorted({row[feature] for row in table}):
        part = {row: answer for row, answer in table.items() if row[feature] == value}
        branches.setdefault(_split(space, part, rest), []).append(value)
    if feature < len(space.variables):
        variable = space.variables[feature]
        *cases, default = sorted(
            branches, key=lambda tree: sum(len(variable.cells[n]) for n in branches[tree])
        )
        return (*((variable.predicate(branches[tree]), tree) for tree in cases), (True, default))
    first, second = (space.variables[n].operands[-1] for n in space.pairs[feature - len(space.variables)])
    default, *cases = branches
    return (*((Same(first, second), tree) for tree in cases), (True, default))


def answer_of(tree: Tree, instruction: Instruction) -> int | None:
    while isinstance(tree, tuple):
        tree = next(case for predicate, case in tree if holds(predicate, instruction))
    return tree


def conditions(tree: Tree, path: tuple[Predicate, ...] = ()) -> Iterator[tuple[Predicate, int | None]]:
    """Each leaf with the whole condition for reaching it."""
    if not isinstance(tree, tuple):
        yield all_of(path), tree
        return
    otherwise = Not(any_of(predicate for predicate, _ in tree[:-1]))
    for predicate, case in tree:
        yield from conditions(case, (*path, otherwise if predicate is True else predicate))
