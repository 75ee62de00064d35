"""What one trip round a loop does: its induction variables, its accesses and the tests that keep it going."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.arithmetic import COMPARISONS, WORD_BITS, Access, Atom, Machine, Sum, Term, negation
from pyexegesis.arch.values import FLOAT_FORMATS
from pyexegesis.code.loops.body import EXIT, Body
from pyexegesis.code.loops.linking import SYMBOL
from pyexegesis.code.loops.registers import loop_rules
from pyexegesis.tables import load_isa

_ROUNDS = 4  # a variable may follow from one in a stack slot, whose address follows from another


class Test(NamedTuple):
    position: int  # of its branch
    holds: Sum  # 1 where the branch stays on the path
    otherwise: int  # a position, EXIT or AVOIDED


def machine_for(body: Body) -> Machine:
    general = load_arch(body.arch).user_code().general
    constants = {root: Sum(value) for root, value in body.constants.items() if root in general}
    return Machine(
        load_isa(body.arch).registers, lambda root: constants.get(root) or Sum.of(root), body.linker.constant
    )


class Trip:
    """In terms of its variables: the registers, and the words at fixed addresses, as it starts."""

    def __init__(self, body: Body, path: Sequence[int], machine: Machine) -> None:
        """Trips that share a machine share their terms."""
        self.path = path
        self.tests: list[Test] = []
        self.accesses: list[tuple[int, Access]] = []  # with the position of each
        self.elements = machine.elements
        rules = loop_rules(body.arch)
        self._numbers = {*load_arch(body.arch).user_code().general, *rules.segments}
        machine.restart()
        for position, following in zip(path, (*path[1:], path[0]), strict=True):
            step = body.steps[position]
            is_taken = rules.execute(step.line, machine, step.reference, body.vector_bytes)
            self.accesses += [(position, each) for each in machine.accesses[len(self.accesses) :]]
            if is_taken is not None and step.target is not None and step.following not in (None, step.target):
                stays = following == step.target
                otherwise = step.following if stays else step.target
                self.tests.append(Test(position, is_taken if stays else negation(is_taken), otherwise))
        used = [test.holds for test in self.tests] + list(machine.written.values())
        used += [value for _, each in self.accesses for value in (each.address, each.value)]
        inputs = sorted({leaf for value in used for leaf in value.leaves if isinstance(leaf, str)})
        # What each variable holds after the trip.
        self.ends: dict[Atom, Sum] = {name: machine.written.get(name) or Sum.of(name) for name in inputs}
        # What each trip adds, for those variables where that is always the same.
        self.steps: dict[Atom, Sum] = {}
        for _ in range(_ROUNDS):
            self._find_steps()
            self._find_slots(machine)
        self._find_steps()
        for variable, end in self.ends.items():  # a value may be loaded a trip before it is used
            for leaf in end.leaves if variable in self.elements else ():
                if isinstance(leaf, Term):
                    self.elements.setdefault(leaf, self.elements[variable])

    def is_number(self, atom: Atom) -> bool:
        """Whether it is a variable whose value is followed, as that of a vector is not."""
        if isinstance(atom, str):
            return atom in self._numbers or atom.startswith(SYMBOL)
        return atom in self.ends

    def is_recurrence(self, atom: Atom) -> bool:
        """Whether it is a variable that changes, and not by a steady step."""
        return atom in self.ends and atom not in self.steps

    def step(self, value: Sum) -> Sum | None:
        """What each trip adds to a value, if that is always the same."""
        total = Sum()
        for atom, factor in value.factors.items():
            if atom in self.steps:
                total += self.steps[atom] * factor
            elif not self._is_invariant(Sum.of(atom)):
                return None
        return total

    def sources(self, values: Iterable[Sum], *, in_one_trip: bool = False) -> list[Atom]:
        """The variables and the loads that these follow from, in this trip or an earlier one."""
        found: set[Atom] = set()
        waiting = list(values)
        while waiting:
            for leaf in waiting.pop().leaves - found:
                found.add(leaf)
                if self.is_recurrence(leaf) and not in_one_trip:
                    waiting.append(self.ends[leaf])
                elif isinstance(leaf, Term) and leaf not in self.ends:
                    waiting.append(leaf.arguments[0])
        return sorted(found, key=str)

    def exits(self) -> list[tuple[Test, Term | None]]:
        """The ways out that something can bring about, each with its comparison if it counts the trips.

        Those that count come first, and of each kind the last in the trip.
        """
        tests = [test for test in reversed(self.tests) if test.otherwise == EXIT]
        counted = [
            (test, comparison)
            for test in tests
            for comparison in terms_in([test.holds], COMPARISONS)
            if self.step(comparison.arguments[0] - comparison.arguments[1]) not in (None, Sum())
        ]
        is_counted = {test.position for test, comparison in counted if comparison in test.holds.factors}
        rest = [test for test in tests if test.position not in is_counted and self.can_steer(test)]
        return [*counted, *((test, None) for test in rest)]

    def can_steer(self, test: Test) -> bool:
        """A result that is not worked out can be steered only by the data that the loop walks through."""
        if terms_in([test.holds], ("unknown",)):
            return any(self.steps.get(each, Sum()) != Sum() for each in self.sources([test.holds]))
        return not self._is_invariant(test.holds)

    def _is_invariant(self, value: Sum) -> bool:
        return all(self.steps.get(leaf) == Sum() for leaf in value.leaves)

    def _find_steps(self) -> None:
        self.steps |= {variable: Sum() for variable, end in self.ends.items() if end.atom == variable}
        for variable, end in self.ends.items():
            if variable in self.steps or not self.is_number(variable):
                continue
            if end.factors.get(variable) == 1 and self._is_invariant(step := end - Sum.of(variable)):
                self.steps[variable] = step
            elif (followed := self.step(end)) is not None:  # it is a trip behind another
                self.steps[variable] = followed

    def _find_slots(self, machine: Machine) -> None:
        for _, access in self.accesses:
            load = access.value.atom
            if not isinstance(load, Term) or load.kind != "load" or load in self.ends or access.is_store:
                continue
            is_number = load.bits <= WORD_BITS and self.elements.get(load) not in FLOAT_FORMATS
            if is_number and self.step(load.arguments[0]) == Sum():
                size, stored = machine.stored.get(load.arguments[0], (access.size, access.value))
                self.ends[load] = stored if 8 * size >= load.bits else machine.unknown([stored, access.value])
                self._find_steps()


def terms_in(values: Iterable[Sum], kinds: Collection[str] | None = None) -> list[Term]:
    """Those that the values follow from, as far as loads and unknown ones. Arguments come first."""
    found: set[Term] = set()
    waiting = list(values)
    while waiting:
        for atom in waiting.pop().factors:
            if isinstance(atom, Term) and atom not in found:
                found.add(atom)
                waiting += () if atom.kind in ("load", "unknown") else atom.arguments
    return sorted(
        (term for term in found if kinds is None or term.kind in kinds), key=lambda term: term.number
    )
