"""What a loop's inputs and loads are for: pointers, indexes, strides or data."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from pyexegesis.arch.arithmetic import INDEX_BITS, WORD_BITS, Access, Atom, Sum, Term
from pyexegesis.arch.values import FLOAT_FORMATS
from pyexegesis.code.loops.body import Body
from pyexegesis.code.loops.data import INDEXES, Kind
from pyexegesis.code.loops.linking import NOWHERE, PAGE_BYTES, WINDOWS
from pyexegesis.code.loops.trip import Trip

_MOST_ALTERNATIVES = 4  # for an address that is chosen by conditions
_TABLE_BYTES = 8192  # that the indexes of one array may reach, which leaves most of the cache to the rest
_LEAST_INDEXES = 16
_MOST_COMPUTED = 1 << 17  # for an index that is masked or shifted; small data keeps most far lower


class Reach(NamedTuple):
    """Where an access goes."""

    trip: Trip
    position: int
    access: Access
    fixed: Sum  # the variables and the constant of its address
    varying: Sum  # the rest, which follows from data
    is_real: bool  # or it only shows where the next trip's access goes


class Roles:
    def __init__(self, body: Body, trips: Sequence[Trip], table_bytes: int = 0) -> None:
        """The first trip is the one to run. The others are there in case the data takes their paths.

        `table_bytes` is for indexes to reach, where they are wide enough and are used as they are.
        """
        self._table_bytes = table_bytes
        self._body = body
        self.reaches: list[Reach] = []  # those that a variable, or the file, gives a place
        self.through_pointers: list[Reach] = []  # those that a loaded pointer does
        self.indexes: set[Atom] = set()  # the inputs that are a part of some address
        self._uses: dict[Atom, Kind] = {}
        self._elements = trips[0].elements
        self._seen: set[tuple[int, bool, Sum]] = set()
        done: set[int] = set()
        for trip in trips:
            for position, access in trip.accesses:
                if position not in done:
                    self._follow(trip, position, access, access.address, is_real=True)
            done.update(trip.path)
        self.has_floats = not FLOAT_FORMATS.keys().isdisjoint(self._elements.values())
        for reach in (*self.reaches, *self.through_pointers):
            self._find_indexes(reach)

    def kind(self, access: Access) -> Kind:
        """Of the array that it loads from. A store's is that of plain integers."""
        load = access.value.atom
        if access.is_store or load is None:
            return Kind("int", 1)
        element = self._elements.get(load, "")
        if element in FLOAT_FORMATS:
            return Kind.of_float(element)
        return self._uses.get(load) or Kind("int", access.size if access.size in (2, 4, 8) else 1)

    def entry_of(self, value: Sum) -> Sum:
        """As the code before the loop has it."""
        return value.replacing(self._body.entry)

    def is_in_file(self, reach: Reach) -> bool:
        start = self.entry_of(reach.fixed)
        return WINDOWS.start <= start.constant < WINDOWS.end

    @staticmethod
    def moves(reach: Reach) -> bool:
        return reach.trip.step(reach.fixed) != Sum()

    def _follow(self, trip: Trip, position: int, access: Access, address: Sum, is_real: bool) -> None:
        for each in _alternatives(address):
            if (key := (position, access.is_store, each)) in self._seen:
                continue
            self._seen.add(key)
            fixed = Sum(each.constant, {atom: n for atom, n in each.factors.items() if trip.is_number(atom)})
            lanes = [atom for atom in each.leaves if self._elements.get(atom) == "index64" and _is_load(atom)]
            if lanes and not fixed.factors and abs(fixed.constant) < PAGE_BYTES:  # a vector of pointers
                self._uses |= dict.fromkeys(lanes, Kind("address", WORD_BITS // 8))
                each, fixed = each + NOWHERE, fixed + NOWHERE
            reach = Reach(trip, position, access, fixed, each - fixed, is_real)
            changing = [atom for atom in fixed.factors if trip.is_recurrence(atom)]
            words = [
                atom for atom, n in reach.varying.factors.items() if n == 1 and _is_load(atom, WORD_BITS)
            ]
            # What is added to a pointer from trip to trip is no pointer itself.
            pointers = (
                []
                if self.is_in_file(reach)
                else [atom for atom in words if atom not in self._uses or self._uses[atom].use == "pointer"]
            )
            if pointers:
                self._uses[pointers[0]] = Kind("pointer", WORD_BITS // 8)
            (self.through_pointers if pointers else self.reaches).append(reach)
            for variable in changing if is_real else ():
                end = trip.ends[variable]
                for atom in end.factors if end.factors.get(variable) == 1 else ():
                    if isinstance(atom, Term) and _is_load(atom) and not trip.is_number(atom):
                        self._uses.setdefault(atom, Kind("stride", atom.bits // 8))
            # A pointer may pass through several variables, one a trip, before it is used.
            for _ in range(len(trip.ends)) if changing and is_real else ():
                each = each.replacing(
                    {atom: trip.ends[atom] for atom in each.factors if trip.is_recurrence(atom)}
                )
                self._follow(trip, position, access, each, is_real=False)
                if not any(
                    trip.is_recurrence(atom) and atom not in trip.ends[atom].leaves for atom in each.factors
                ):
                    break

    def _find_indexes(self, reach: Reach) -> None:
        self.indexes.update(reach.fixed.factors)
        for atom, factor in reach.varying.factors.items():
            count = max(min(INDEXES, _TABLE_BYTES // abs(factor)), _LEAST_INDEXES)
            if self._table_bytes and self._is_wide_index(atom):
                count = max(min(self._table_bytes // abs(factor), 1 << INDEX_BITS - 1), count)
            waiting, seen = [Sum.of(atom)], set[Atom]()
            while waiting:
                for leaf in sorted(waiting.pop().leaves - seen, key=str):
                    seen.add(leaf)
                    if reach.trip.is_recurrence(leaf):
                        waiting.append(reach.trip.ends[leaf])
                    if isinstance(leaf, Term) and not reach.trip.is_number(leaf):
                        self._uses.setdefault(
                            leaf, Kind("index", self._index_bytes(leaf), 1 << count.bit_length() - 1)
                        )
                    elif isinstance(leaf, str) and not reach.trip.is_number(leaf):
                        self._elements.setdefault(leaf, "index")

    def _is_wide_index(self, atom: Atom) -> bool:
        loads = (
            [atom]
            if _is_load(atom)
            else [each for each in Sum.of(atom).leaves if self._elements.get(each, "").startswith("index")]
        )
        return len(loads) == 1 and isinstance(loads[0], Term) and loads[0].bits >= INDEX_BITS

    def limit(self, atom: Atom) -> int:
        """About the most that a part of an address which follows from data comes to."""
        if isinstance(atom, Term) and atom.kind in ("and", "shift_right") and not atom.arguments[1].factors:
            operand = atom.arguments[1].constant
            return min(
                abs(operand) if atom.kind == "and" else 1 << max(atom.bits - operand, 0), _MOST_COMPUTED
            )
        return max(
            [self._uses[each].limit for each in Sum.of(atom).leaves if each in self._uses], default=INDEXES
        )

    def _index_bytes(self, load: Term) -> int:
        """A vector of indexes has lanes of 32 bits, unless a gather says otherwise."""
        lanes = self._elements.get(load, "")
        if load.bits > WORD_BITS:
            return 8 if lanes == "index64" else 4
        return 4 if lanes == "index32" and load.bits == WORD_BITS else load.bits // 8


def _is_load(atom: Atom, bits: int | None = None) -> bool:
    return isinstance(atom, Term) and atom.kind == "load" and bits in (None, atom.bits)


def _alternatives(address: Sum) -> list[Sum]:
    """With each choice between two values made both ways, and without the masks that align or untag it."""
    choices: dict[Atom, list[Sum]] = {}
    for atom in address.factors:
        if isinstance(atom, Term) and atom.kind == "select":
            choices[atom] = [each for value in atom.arguments[1:] for each in _alternatives(value)]
        elif isinstance(atom, Term) and atom.kind == "and" and atom.bits == WORD_BITS:
            value, mask = atom.arguments
            if not mask.factors and not 0 <= mask.constant < 1 << 32:
                choices[atom] = _alternatives(value)
    ways = zip(range(_MOST_ALTERNATIVES), product(*choices.values()), strict=False)
    return [address.replacing(dict(zip(choices, way, strict=True))) for _, way in ways]
