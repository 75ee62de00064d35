"""The operand values of one opcode, divided into cells whose values LLVM treats alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import combinations, pairwise
from random import Random

from pyexegesis.isa import Instruction, Opcode, Operand, OperandValue
from pyexegesis.model.predicates import Predicate, RegisterIn, immediate_in

Point = tuple[OperandValue, ...]
"""A value for each variable."""

# Every value of a shift, extension or 8-bit field is tried; wider fields are tried near powers of two.
FIELD = range(512)
_EDGES = [
    sign * 2**bits + near
    for bits in (10, 11, 12, 13, 15, 16, 20, 31, 32, 62)
    for sign in (1, -1)
    for near in (-1, 0, 1, 4, 24)
]
IMMEDIATES = tuple(sorted({*range(-130, 0), *FIELD, *_EDGES, -(2**63), 2**63 - 1}))
_IMMEDIATE_SET: frozenset[OperandValue] = frozenset(IMMEDIATES)
_SMALLEST_FIRST = sorted(IMMEDIATES, key=abs)
_as_set = cache(frozenset[OperandValue])
# Comparisons change the outcome at a few values. More changes than these mean a test of some of the bits.
_MOST_BOUNDARIES, _MOST_WIDE_BOUNDARIES = 16, 4
_MOST_SAMPLES = 2000  # of one opcode: the combinations of cells grow exponentially with the operands


class Variable:
    """An operand, with any that are tied to it."""

    def __init__(self, operands: list[int], domain: tuple[OperandValue, ...]) -> None:
        self.operands = operands
        self.domain = domain
        self.is_register = domain is not IMMEDIATES
        self.values = _as_set(domain) if self.is_register else _IMMEDIATE_SET
        self.cells = [self.values]
        # A test of some of an immediate's bits repeats for ever, and only FIELD is then known.
        self.is_periodic = False

    def learn(self, runs: Sequence[tuple[int, int]], unreliable: Iterable[OperandValue]) -> None:
        """Split the cells by one sweep: the position and outcome at which each run starts."""
        if not self.is_register and not self.is_periodic and _is_periodic([start for start, _ in runs[1:]]):
            self.is_periodic = True
            self.cells = [part for cell in self.cells if (part := cell.intersection(FIELD))]
        groups: dict[int, set[OperandValue]] = {}
        for (start, outcome), (end, _) in pairwise([*runs, (len(self.domain), 0)]):
            groups.setdefault(outcome, set()).update(self.domain[start:end])
        for group in sorted((group.difference(unreliable) for group in groups.values()), key=len)[:-1]:
            self.cells = [part for cell in self.cells for part in (cell - group, cell & group) if part]

    def cell_of(self, value: OperandValue) -> int:
        return next(number for number, cell in enumerate(self.cells) if value in cell)

    def members(self, cell: frozenset[OperandValue]) -> Iterator[OperandValue]:
        return filter(cell.__contains__, self.domain if self.is_register else _SMALLEST_FIRST)

    def predicate(self, cells: Iterable[int]) -> Predicate:
        values = frozenset().union(*(self.cells[number] for number in cells))
        if self.is_register:
            return RegisterIn(self.operands[-1], frozenset(v for v in values if not isinstance(v, int)))
        return immediate_in(self.operands[-1], IMMEDIATES, values.__contains__)


def _is_periodic(starts: Sequence[int]) -> bool:
    """Whether the outcome changes so often, or so placed, that it cannot be told for the untried values."""
    wide = [start for start in starts if abs(IMMEDIATES[start]) >= FIELD.stop]
    in_a_gap = any(IMMEDIATES[start] - IMMEDIATES[start - 1] > 1 for start in starts)
    return in_a_gap or len(starts) > _MOST_BOUNDARIES or len(wide) > _MOST_WIDE_BOUNDARIES


class Space:
    def __init__(
        self, opcode: Opcode, classes: Mapping[str, Sequence[str]], registers: Iterable[str]
    ) -> None:
        self.opcode = opcode
        self.variables: list[Variable] = []
        self._variable_of: list[int] = []
        for index, operand in enumerate(opcode.operands):
            if operand.tied_to is not None and operand.tied_to < index:
                self._variable_of.append(self._variable_of[operand.tied_to])
                self.variables[self._variable_of[-1]].operands.append(index)
            else:
                self._variable_of.append(len(self.variables))
                self.variables.append(Variable([index], _domain(operand, classes, registers)))
        self.pairs = [
            (first, second)
            for (first, one), (second, other) in combinations(enumerate(self.variables), 2)
            if one.is_register and other.is_register and not one.values.isdisjoint(other.values)
        ]

    @cached_property
    def random(self) -> Random:
        return Random(self.opcode.name)

    def instruction(self, point: Point) -> Instruction:
        return Instruction(self.opcode, tuple([point[number] for number in self._variable_of]))

    def learn(self, point: Point, moved: Sequence[int], runs: Sequence[tuple[int, int]]) -> dict[int, Point]:
        """Take in a sweep of the variables `moved`. If their value mattered, a point for each outcome."""
        if len(runs) == 1:
            return {}
        # Where a register meets another operand's, equality may be the cause of the outcome.
        others = [value for n, value in enumerate(point) if n not in moved and not isinstance(value, int)]
        for number in moved:
            self.variables[number].learn(runs, others)
        domain = self.variables[moved[0]].domain
        return {
            outcome: tuple(domain[start] if n in moved else value for n, value in enumerate(point))
            for start, outcome in runs
        }

    def seeds(self) -> list[Point]:
        """Distinct registers and equal ones, with the immediates that predicates mostly ask for."""

        def seed(immediate: int, step: int) -> Point:
            return tuple(
                variable.domain[(1 + 5 * immediate + step * number) % len(variable.domain)]
                if variable.is_register
                else immediate
                for number, variable in enumerate(self.variables)
            )

        def equalized(point: Point) -> Point:
            values = list(point)
            for first, second in self.pairs:
                if values[first] in self.variables[second].values:
                    values[second] = values[first]
            return tuple(values)

        distinct = [seed(0, 1), seed(1, 1)]
        return list(dict.fromkeys([*distinct, *map(equalized, distinct)]))

    def samples(self) -> list[Point]:
        """Every combination of cells, with every pattern of equal registers."""
        points: list[Point] = [()]
        for variable in self.variables:
            extended = []
            for point in points:
                repeated = [value for value in point if variable.is_register and value in variable.values]
                fresh = [
                    next((v for v in variable.members(cell) if v not in repeated), None)
                    for cell in variable.cells
                ]
                values = [value for value in dict.fromkeys(fresh + repeated) if value in variable.values]
                extended += [(*point, value) for value in values]
            points = (
                self.random.sample(extended, _MOST_SAMPLES) if len(extended) > _MOST_SAMPLES else extended
            )
        return points

    def random_point(self) -> Point:
        """Favours what predicates single out: equal registers, a class's last ones, small immediates."""
        choice = self.random.choice
        values: list[OperandValue] = []
        for variable in self.variables:
            if variable.is_register:
                repeated = [value for value in values if value in variable.values] or variable.domain
                values.append(
                    choice(choice((variable.domain, variable.domain, variable.domain[-3:], repeated)))
                )
            else:
                wide = FIELD if variable.is_periodic else range(-(2**31), 2**31)
                values.append(choice(choice((range(2), range(5), range(64), FIELD, wide))))
        return tuple(values)

    def signature(self, point: Point) -> tuple[int, ...]:
        """Each variable's cell, then whether each pair is equal."""
        cells = map(Variable.cell_of, self.variables, point)
        return (*cells, *(point[first] == point[second] for first, second in self.pairs))


def _domain(
    operand: Operand, classes: Mapping[str, Sequence[str]], registers: Iterable[str]
) -> tuple[OperandValue, ...]:
    if operand.kind != "register":
        return IMMEDIATES
    members = tuple(classes.get(operand.register_class or "") or registers)
    # Parts of an address can be left out, and so can a mask that has only one register to be.
    return (*members, None) if operand.role or len(members) == 1 else members
