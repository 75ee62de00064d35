"""The registers and memory with which a loop makes a chosen number of trips, and then leaves."""

import operator
import random
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.arithmetic import INDEX_BITS, WORD_BITS, Atom, Sum, Term, signed
from pyexegesis.arch.target import Unsupported
from pyexegesis.arch.values import CACHE_LINE_BYTES, FLOAT_FORMATS
from pyexegesis.code.loops.body import EXIT, Body
from pyexegesis.code.loops.data import Data, Kind, Room, Values
from pyexegesis.code.loops.equations import Equations
from pyexegesis.code.loops.linking import ARRAYS, ONE_ARRAY, PAGE_BYTES
from pyexegesis.code.loops.roles import Reach, Roles
from pyexegesis.code.loops.simulation import Failure, OutOfEffort, Simulation, changes, evaluate
from pyexegesis.code.loops.trip import Test, Trip
from pyexegesis.code.user.inputs import Inputs

ORDINARY = 255  # for a register: it serves as a mask, a divisor, a shift, and a key that the data never has
_MARGIN = 64 * layout.KIB  # round an array, for indexes that cannot be foreseen
# A load waits for an earlier store whose address has the same low twelve bits. So each array starts this
# much further into a page than the last, and those that are written come first, behind all the loads.
_STAGGER = 5 * CACHE_LINE_BYTES
_FORESEEN_BYTES = 16 * layout.KIB  # of a table are filled at first, and the rest once a run has shown it
_LARGE_ARRAY = 16 * layout.KIB  # with a working set, smaller ones stay where any instruction can name them
_FAR = 1 << 20  # a bound that is not meant to be met lies this far away
_MOST_REPAIRS = 16  # of variables, one for each test that they decide


class Way(NamedTuple):
    """How to run a loop."""

    trips: Sequence[Trip]  # the first is the one to make
    roles: Roles
    leaving: Test
    counting: Term | None  # the comparison of an induction variable that decides it
    values: Values = "ordinary"
    sentinel: int | None = None  # a byte that ends the data, where a vector instruction looks for the end
    is_apart: bool = True  # each index into one array gets a part of its own
    stride_sign: int = 1
    ignored: frozenset[int] = frozenset()  # the positions of branches that cannot be kept to the path


class State(NamedTuple):
    trips: int
    variables: dict[Atom, int]
    data: Data
    kinds: list[Kind]  # of the data that it loads
    is_steered: bool  # some of that was chosen for the sake of a branch
    reads_file: bool
    ignored: frozenset[int]
    cost: int  # of working out a trip


def real_trips(way: Way) -> int | None:
    """As many as the code before the loop asks for, if that is a constant."""
    if way.counting is None:
        return None
    difference = way.counting.arguments[0] - way.counting.arguments[1]
    start, step = way.roles.entry_of(difference), way.roles.entry_of(way.trips[0].step(difference) or Sum())
    if start.factors or step.factors or not step.constant:
        return None
    gap = _last_difference(way.counting, step.constant) - signed(start.constant, way.counting.bits)
    return max(-(-gap // step.constant) + 1, 1)


def bytes_a_trip(way: Way) -> int:
    """Of the cache that each trip adds to the loop's footprint, as far as can be foreseen."""
    trip, strides = way.trips[0], strides_of(way)
    lines: dict[tuple[object, int], set[int]] = {}
    for reach in way.roles.reaches:
        step = (
            evaluate((reach.trip is trip and reach.is_real and trip.step(reach.fixed)) or Sum(), strides) or 0
        )
        first, last = (reach.fixed.constant + each for each in (0, reach.access.size - 1))
        key = frozenset(reach.fixed.factors.items()), abs(step)
        lines.setdefault(key, set()).update(range(first // CACHE_LINE_BYTES, last // CACHE_LINE_BYTES + 1))
    objects = {frozenset(reach.varying.factors) for reach in way.roles.through_pointers if reach.trip is trip}
    return (
        sum(min(step, len(each) * CACHE_LINE_BYTES) for (_, step), each in lines.items())
        + len(objects) * CACHE_LINE_BYTES
    )


def strides_of(way: Way) -> dict[Atom, int]:
    """For the inputs that say how far a variable moves: enough to take an address to the next line."""
    strides: dict[Atom, int] = {}
    for trip in way.trips:
        moves = [trip.step(each.fixed) or Sum() for each in way.roles.reaches if each.trip is trip]
        parts = moves + [each.fixed for each in way.roles.reaches]
        for leaf in sorted({leaf for step in trip.steps.values() for leaf in step.leaves}, key=str):
            factors = [abs(each.factors[leaf]) for each in parts if leaf in each.factors]
            strides.setdefault(
                leaf, way.stride_sign * max(CACHE_LINE_BYTES // min(factors, default=CACHE_LINE_BYTES), 1)
            )
    return strides


def _last_difference(comparison: Term, step: int) -> int:
    """Between its sides, in the first trip in which it comes out otherwise."""
    is_strict = comparison.kind in ("below", "less")
    if comparison.kind == "equal" or is_strict == (step > 0):
        return 0
    left, right = comparison.arguments
    # A whole step past a bound near zero would wrap round.
    if comparison.kind == "below" and not right.factors and right.constant > 0:
        return max(step, -right.constant)
    if comparison.kind == "below" and not left.factors and left.constant < -1:
        return max(step, left.constant + 1)
    return step


class Steering:
    def __init__(
        self, body: Body, way: Way, trips: int, most: int, inputs: Inputs, room: Room | None = None
    ) -> None:
        """The arrays are laid out for `most` trips, and so lie in the same places for any fewer."""
        self._body, self._way, self._trips, self._most, self._inputs = body, way, trips, most, inputs
        self._trip, self._roles = way.trips[0], way.roles
        self._data = Data(body.linker, way.values, inputs, room)
        self._equations = Equations()
        self._rooms = [ARRAYS, *([room.region] if room else [])]
        self._free = {each: each.start for each in self._rooms}
        self._known = strides_of(way)
        self._variables = [
            *dict.fromkeys(each for trip in way.trips for each in trip.ends if trip.is_number(each))
        ]

    def state(self) -> State:
        """Raises Unsupported if none is found."""
        for atom, value in self._known.items():
            self._equations.fix(atom, value)
        if self._way.counting:
            self._count(self._way.counting)
        for variable, step in self._trip.steps.items():
            # One that is a trip behind another starts so too.
            if variable not in (end := self._trip.ends[variable]).factors and self._trip.is_number(variable):
                before = end - (evaluate(step, self._known) or 0)
                if all(map(self._trip.is_number, before.factors)):
                    self._equations.add(before - Sum.of(variable), partial(operator.ne, variable))
        own = self._place_arrays()
        simulation = Simulation(
            self._trip, self._way.leaving, self._trips, self._roles, self._data, self._place_objects(), own
        )
        simulation.is_sampled |= len(self._rooms) > 1
        variables = self._solve(simulation)
        self._check_addresses(variables)
        self._fill(simulation, variables)
        loads = [each for _, each in self._trip.accesses if not each.is_store]
        ours = [each for each in loads if self._is_ours(each.address, variables)]
        kinds = [
            *dict.fromkeys(self._roles.kind(each) for each in ours if self._trip.step(each.address) != Sum())
        ]
        return State(
            self._trips,
            variables,
            self._data,
            kinds,
            simulation.is_steered,
            len(ours) < len(loads),
            frozenset(simulation.ignored),
            simulation.cost,
        )

    def _is_ours(self, address: Sum, variables: dict[Atom, int]) -> bool:
        start = address.value({atom: variables.get(atom, 0) for atom in address.factors}) or 0
        return self._body.linker.content(start, 1) is None

    def _count(self, comparison: Term) -> None:
        difference = comparison.arguments[0] - comparison.arguments[1]
        step = evaluate(self._trip.step(difference) or Sum(), self._known)
        if not step:
            raise Unsupported(
                f"the step of what its branch at {self._place(self._way.leaving)} tests is not known"
            )
        # A bound that the loop computes follows from ordinary values.
        computed = Sum(
            0, {atom: n for atom, n in difference.factors.items() if not self._trip.is_number(atom)}
        )
        for leaf in computed.leaves - self._known.keys():
            self._known[leaf] = ORDINARY
            self._equations.fix(leaf, ORDINARY)
        difference += Sum(evaluate(computed, self._known) or 0) - computed
        if not difference.factors or comparison.bits < WORD_BITS:
            difference = Sum(
                signed(difference.constant, max(comparison.bits, INDEX_BITS)), difference.factors
            )
        last = difference + (self._trips - 1) * step - _last_difference(comparison, step)
        self._equations.add(
            last, lambda atom: (atom in self._roles.indexes, self._trip.steps.get(atom) != Sum())
        )

    def _place_arrays(self) -> list[Term]:
        """Gives the loads that need other values than those of their arrays."""
        arrays: dict[object, list[tuple[Reach, int]]] = {}
        for reach in sorted(self._roles.reaches, key=lambda each: len(each.fixed.factors)):
            # Addresses that the code before the loop takes from one pointer stay as far apart as they are.
            start = self._roles.entry_of(reach.fixed)
            part = round(start.constant / ONE_ARRAY) * ONE_ARRAY
            arrays.setdefault((frozenset(start.factors.items()), part), []).append(
                (reach, start.constant - part)
            )
        by_stores = sorted(arrays, key=lambda key: not any(each.access.is_store for each, _ in arrays[key]))
        own = [each.access for each in self._roles.through_pointers]
        for key, members in arrays.items():
            reaches = [reach for reach, _ in members]
            kinds = Counter(self._roles.kind(each.access) for each in reaches if not each.access.is_store)
            kind = max(
                kinds,
                key=lambda each: (each.use != "pointer", each.use != "int", kinds[each]),
                default=Kind("int", 1),
            )
            kind = Kind("int", 1) if kind.use == "pointer" else kind
            extents = [
                (offset + low, offset + high)
                for reach, offset in members
                for low, high in [self._extent(reach, self._most)]
            ]
            low, high = min(low for low, _ in extents), max(high for _, high in extents)
            if self._roles.is_in_file(reaches[0]):
                origin = self._roles.entry_of(reaches[0].fixed).constant - members[0][1]
            else:
                is_down = any(self._step(each) < 0 for each in reaches)
                origin = self._allocate(
                    low, high, by_stores.index(key) * (-_STAGGER if is_down else _STAGGER)
                )
                strictest, offset = max(members, key=lambda each: each[0].access.alignment)
                origin -= offset % strictest.access.alignment
            first = next((offset for each, offset in members if self._roles.kind(each.access) == kind), 0)
            self._data.add(origin + low - _MARGIN, origin + high + _MARGIN, origin + first, kind)
            for reach, offset in members:
                self._equations.add(reach.fixed - (origin + offset), partial(self._rank, reach=reach))
            own += [
                each.access
                for each in reaches
                if self._roles.kind(each.access) != kind or self._feeds_itself(each)
            ]
        tested = self._trip.sources([test.holds for test in self._trip.tests])
        made = {each.value.atom for _, each in self._trip.accesses if not each.is_store}
        loads = {each.value.atom: self._roles.kind(each) for each in own if not each.is_store}
        return [
            load
            for load, kind in loads.items()
            if isinstance(load, Term) and load in made and not self._trip.is_number(load)
            if kind.use != "int" or load in tested
        ]

    def _feeds_itself(self, reach: Reach) -> bool:
        return any(reach.trip.ends[each] == reach.access.value for each in reach.fixed.factors)

    def _rank(self, atom: Atom, reach: Reach) -> tuple[bool, ...] | None:
        """As the pointer of an address: best one that is not scaled, has no value of its own, and stays."""
        factor = reach.fixed.replacing(self._equations.solved).factors[atom]
        has_value = not self._roles.entry_of(Sum.of(atom)).factors
        if not self._way.is_apart and (abs(factor) != 1 or has_value) and not self._roles.is_in_file(reach):
            return None
        return abs(factor) != 1, has_value, reach.trip.steps.get(atom) != Sum()

    def _step(self, reach: Reach) -> int:
        """A variable with no steady step is taken to move by a word."""
        trip, factors = reach.trip, reach.fixed.factors.items()
        return sum(
            factor * (evaluate(trip.steps[atom], self._known) or 0)
            if atom in trip.steps
            else max(factor, reach.access.size)
            for atom, factor in factors
        )

    def _extent(self, reach: Reach, trips: int) -> tuple[int, int]:
        """From the first trip's address without what follows from data."""
        walk = self._step(reach) * (trips - 1)
        table = sum(abs(factor) * self._roles.limit(atom) for atom, factor in reach.varying.factors.items())
        return min(walk, 0), max(walk, 0) + table + reach.access.size

    def _allocate(self, low: int, high: int, stagger: int) -> int:
        """An address with room from `low` to `high` bytes away."""
        room = self._rooms[-1 if high - low > _LARGE_ARRAY else 0]
        origin = self._free[room] + _MARGIN + PAGE_BYTES - low
        origin += (stagger - origin) % PAGE_BYTES
        self._free[room] = origin + high + _MARGIN + PAGE_BYTES
        if self._free[room] > room.end:
            raise Unsupported(f"its arrays span more than the {room.size // layout.MIB} MiB that they may")
        return origin

    def _place_objects(self) -> dict[Term, Sequence[int]]:
        """For each load of a pointer, what it gets in each trip."""
        objects: dict[Term, Sequence[int]] = {}
        for _, access in self._trip.accesses:
            if (
                not isinstance(pointer := access.value.atom, Term)
                or pointer in objects
                or self._roles.kind(access).use != "pointer"
            ):
                continue
            fields = [each for each in self._roles.through_pointers if pointer in each.varying.factors]
            low = min(each.fixed.constant for each in fields)
            high = max(each.fixed.constant + each.access.size for each in fields)
            # An odd number of lines reaches every set of the cache.
            step = (-(-(high - low) // CACHE_LINE_BYTES) | 1) * CACHE_LINE_BYTES
            walk = max(abs(self._step(each)) for each in fields) * self._most
            low, high = low - walk, high + self._most * step + walk
            first = self._allocate(low, high, len(self._data.areas) * _STAGGER)
            kinds = [self._roles.kind(each.access) for each in fields]
            kind = next((each for each in kinds if each.use in FLOAT_FORMATS), Kind("int", 1))
            self._data.add(first + low - _MARGIN, first + high + _MARGIN, first, kind)
            objects[pointer] = addresses = array("Q", range(first, first + self._trips * step, step))
            if len(self._rooms) > 1:  # in order, they would be prefetched
                random.Random(0).shuffle(addresses)
        return objects

    def _solve(self, simulation: Simulation) -> dict[Atom, int]:
        """Ordinary values for the variables that are still free, changed where a test goes the wrong way."""
        free = {atom: self._ordinary(atom) for atom in self._variables if atom not in self._equations.solved}
        if self._inputs.data is not None:  # the user's data decides the branches inside
            simulation.ignored |= {test.position for test in self._trip.tests if test.otherwise >= 0}
        simulation.ignored |= self._way.ignored
        test = self._way.leaving
        try:
            failure = simulation.run(self._all(free))
            for _ in range(_MOST_REPAIRS):
                if failure is None:
                    return self._all(free)
                test = self._trip.tests[failure.number]
                better = self._repaired(simulation, free, failure)
                if better is None and test.otherwise < 0:
                    break
                if better is None:
                    simulation.ignored.add(test.position)
                free = better or free
                failure = simulation.run(self._all(free))
        except OutOfEffort:
            pass
        if test is self._way.leaving:
            raise Unsupported(
                f"no values were found that make its exit at {self._place(test)} come when it is wanted"
            )
        goal = "in the loop" if test.otherwise == EXIT else "on a path that can run"
        raise Unsupported(f"no values were found that keep its branch at {self._place(test)} {goal}")

    def _repaired(
        self, simulation: Simulation, free: dict[Atom, int], failure: Failure
    ) -> dict[Atom, int] | None:
        """With the one change that gets furthest."""
        holds, solved = self._trip.tests[failure.number].holds, self._equations.solved
        variables = [each for each in self._trip.sources([holds]) if self._trip.is_number(each)]
        leaves = {each: None for variable in variables for each in Sum.of(variable).replacing(solved).factors}
        # An exit after so many halvings or divisions needs a value of just the right size.
        sizes = (
            [(1 << bits) - 1 for bits in range(2, WORD_BITS)]
            if simulation.recurrences and self._trips < WORD_BITS
            else []
        )
        best, furthest = None, failure[:2]
        for atom in (each for each in leaves if each in free):
            near = [
                free[atom] + each
                for each in changes(holds, atom, failure.values, solved, (_FAR, -_FAR, 0, 1, -1))
            ]
            for value in dict.fromkeys([*near, 0, 1, -1, *sizes]):
                later = simulation.run(self._all(tried := free | {atom: value}))
                if later is None:
                    return tried
                if later[:2] > furthest:
                    best, furthest = tried, later[:2]
        return best

    def _all(self, free: dict[Atom, int]) -> dict[Atom, int]:
        return free | {atom: signed(value.value(free) or 0) for atom, value in self._equations.solved.items()}

    def _ordinary(self, atom: Atom) -> int:
        trip = self._trip
        if not (start := self._roles.entry_of(Sum.of(atom))).factors:
            return start.constant
        if isinstance(atom, Term) and not atom.arguments[0].factors:
            content = self._body.linker.content(atom.arguments[0].constant, atom.bits // 8)
            if content and any(content):
                return int.from_bytes(content, "little", signed=atom.is_signed)
        step = evaluate(trip.steps.get(atom, Sum()), self._known) or 0
        if step or atom in self._roles.indexes or trip.elements.get(atom) == "zero":
            return max(-step, 0) * self._trips
        return ORDINARY

    def _check_addresses(self, variables: dict[Atom, int]) -> None:
        for reach in self._roles.reaches:
            if reach.is_real and reach.trip is self._trip:
                start = reach.fixed.value(variables) or 0
                low, high = (start + each for each in self._extent(reach, self._trips))
                if not any(
                    each.start <= low and high <= each.end for each in (layout.LOOP_DATA, *self._rooms)
                ):
                    line = self._body.steps[reach.position]
                    raise Unsupported(f"the address of `{line.line.text}` at {line.place} cannot be chosen")

    def _fill(self, simulation: Simulation, variables: dict[Atom, int]) -> None:
        data = self._data
        for reach in self._roles.reaches:
            start = reach.fixed.value(variables) or 0
            low, high = (start + each for each in self._extent(reach, self._trips))
            high = min(high, low + _FORESEEN_BYTES) if reach.varying.factors else high
            if layout.LOOP_DATA.start <= low and high <= layout.LOOP_DATA.end:
                data.bring([*range(low, high, max(PAGE_BYTES, abs(self._step(reach)))), high - 1])
        simulation.write_pointers(variables)
        words = dict(simulation.loaded)
        for slot, value in variables.items():
            if isinstance(slot, Term) and (address := evaluate(slot.arguments[0], variables)) is not None:
                words[address] = (value % (1 << slot.bits)).to_bytes(slot.bits // 8, "little")
        if self._way.sentinel is not None:
            sources = self._trip.sources([self._way.leaving.holds])
            for load in [each for each in simulation.last_loads if each in sources][:1]:
                words[simulation.last_loads[load]] = bytes([self._way.sentinel]) * (load.bits // 8)
        for address, content in words.items():
            if not any(
                each.start <= address <= each.end - len(content) for each in (layout.LOOP_DATA, *self._rooms)
            ):
                raise Unsupported("it loads from an address that cannot be chosen")
            data.write(address, content)

    def _place(self, test: Test) -> str:
        return self._body.steps[test.position].place
