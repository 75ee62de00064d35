"""Trips of a loop worked out one by one, choosing what it loads so that it stays on its path to the end."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from pyexegesis.arch.arithmetic import COMPARISONS, OPERATIONS, WORD_BITS, Atom, Sum, Term, signed
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.loops.data import Data, pattern
from pyexegesis.code.loops.roles import Roles
from pyexegesis.code.loops.trip import Test, Trip, terms_in

Values = dict[Atom, int | None]
"""None for what is not known, such as the result of a vector instruction."""

# What most often ends a loop, or keeps it going. Then every byte.
_USUAL = (0, 1, -1, *range(2, 256))
# Trips that may be worked out: several runs with some repairs, and some searches through all bytes.
_EFFORT_A_TRIP, _SPARE_EFFORT = 8, 3000
_MOST_IN_VAIN = 3  # searches through all bytes for one test: one from each start
_FIRST_TRIPS = 3  # with the last two, they show whether tests of induction variables alone will hold


class Failure(NamedTuple):
    """The first test that goes the wrong way."""

    trip: int
    number: int  # of the test in the trip
    values: Values


class OutOfEffort(Exception):
    pass


class Outcome(NamedTuple):
    failed: int | None  # the number of a test; those of the next trip count on from this one's
    values: Values
    fresh: dict[Term, int]  # the loads from an address for the first time, with that address
    stored: dict[int, int | None]


class Simulation:
    """It follows only the values that decide a branch, or that the arrays' own content would get wrong."""

    def __init__(
        self,
        trip: Trip,
        leaving: Test,
        trips: int,
        roles: Roles,
        data: Data,
        objects: Mapping[Term, Sequence[int]],
        own: Collection[Term],
    ) -> None:
        """`objects` has what each load of a pointer gets in each trip. `own` ones differ from their array."""
        self._trip, self._leaving, self._trips = trip, leaving, trips
        self._data, self._objects, self._own = data, objects, own
        self._effort = _EFFORT_A_TRIP * trips + _SPARE_EFFORT
        self.ignored: set[int] = set()  # the positions of tests that go as they will
        self.loaded: dict[int, bytes] = {}  # by address: what the last run needs there
        self.is_steered = False  # it needs other values than the arrays have, before the last trip
        self.last_loads: dict[Term, int] = {}  # the addresses of its last trip
        self._kinds = {each.value.atom: roles.kind(each) for _, each in trip.accesses if not each.is_store}
        steps = {*trip.path[: trip.path.index(leaving.position)]}
        self._before_exit = {each.value.atom for position, each in trip.accesses if position in steps}
        wanted = [test.holds for test in trip.tests] + [Sum.of(load) for load in own]
        places = {
            frozenset(each.arguments[0].factors) for each in trip.sources(wanted) if isinstance(each, Term)
        }
        self._stores = [
            each
            for _, each in trip.accesses
            if each.is_store
            and frozenset(each.address.factors) in places
            and trip.step(each.address) != Sum()
        ]
        wanted += [value for each in self._stores for value in (each.address, each.value)]
        sources = trip.sources(wanted)
        self._loads = [each for each in sources if isinstance(each, Term) and not trip.is_number(each)]
        self.recurrences = [each for each in sources if trip.is_recurrence(each) and trip.is_number(each)]
        wanted += [load.arguments[0] for load in self._loads] + [trip.ends[each] for each in self.recurrences]
        terms = {*terms_in(wanted), *self._loads} - trip.ends.keys()
        self._terms = sorted(terms, key=lambda term: term.number)
        self._looks_ahead = bool(self.recurrences or self._stores) or len(self._loads) > 1
        # Only the first and the last trips are worked out, where those between hold no surprise.
        self.is_sampled = not (self._loads or self.recurrences)
        self._in_vain: Counter[int | None] = Counter()  # searches, by the test that they did not help
        self._memory: dict[int, int | None] = {}
        self.cost = (
            0 if self.is_sampled else len(self._terms) * (1 + self._looks_ahead)
        )  # of a trip, in terms
        self._steps: dict[Atom, tuple[int, int]] = {}

    def run(self, start: Mapping[Atom, int]) -> Failure | None:
        """From these values of the variables."""
        self._steps = {
            atom: (start[atom], evaluate(step, start) or 0)
            for atom, step in self._trip.steps.items()
            if atom in start
        }
        self._memory, self.loaded, self.is_steered = {}, {}, False
        changing: Values = {atom: start[atom] for atom in self.recurrences}
        numbers: Collection[int] = range(self._trips)
        if self.is_sampled:
            numbers = sorted({*range(self._trips)[:_FIRST_TRIPS], *range(self._trips)[-2:]})
        chosen: dict[Term, int] = {}
        for number in numbers:
            if self.is_sampled and number and number - 1 not in numbers:
                changing = {atom: self._followed(atom, start)[number] for atom in self.recurrences}
            outcome = self._work_out(number, changing, {})
            if outcome.failed is not None:
                outcome, chosen = self._repaired(number, changing, outcome, chosen)
                self.is_steered |= bool(chosen) and number < self._trips - 2
            # The next trip will say for itself what is wrong with it.
            if outcome.failed is not None and outcome.failed < len(self._trip.tests):
                return Failure(number, outcome.failed, outcome.values)
            for load, address in outcome.fresh.items():
                is_reached = number < self._trips - 1 or load in self._before_exit
                if is_reached and (value := outcome.values[load]) is not None:
                    self._memory[address] = value
                    self.loaded[address] = (value % (1 << load.bits)).to_bytes(load.bits // 8, "little")
            self._memory |= outcome.stored
            changing = self._after(outcome.values)
        self.last_loads = {
            load: at for load in self._loads if (at := load.arguments[0].value(outcome.values)) is not None
        }
        return None

    def write_pointers(self, start: Mapping[Atom, int]) -> None:
        """Those of the trips that were not worked out."""
        for load, pointers in self._objects.items() if self.is_sampled else ():
            address, step = load.arguments[0], self._trip.step(load.arguments[0])
            first, stride = evaluate(address, start) or 0, evaluate(step or Sum(), start)
            if stride:
                places: Sequence[int] = range(first, first + stride * self._trips, stride)
            else:
                links = self._followed((address - address.constant).atom, start)
                places = array("Q", (each + address.constant for each in links))
            self._data.write_words(places, pointers)

    def _followed(self, link: Atom | None, start: Mapping[Atom, int]) -> Sequence[int]:
        """What a variable holds in each trip, if that is the pointer which the trip before it loaded."""
        if link not in self._trip.ends or (load := self._trip.ends[link].atom) not in self._objects:
            raise Unsupported("each of its trips has to be worked out, which is too slow for a working set")
        return array("Q", [start[link]]) + array("Q", self._objects[cast(Term, load)])

    def _after(self, values: Values) -> Values:
        ends = {atom: self._trip.ends[atom].value(values) for atom in self.recurrences}
        return {atom: value and signed(value) for atom, value in ends.items()}

    def _work_out(
        self,
        number: int,
        changing: Values,
        chosen: Mapping[Term, int],
        earlier: Mapping[int, int | None] | None = None,
    ) -> Outcome:
        """With `earlier`, what the trip before leaves in memory, nothing still to be chosen is known."""
        self._effort -= 1
        if self._effort < 0:
            raise OutOfEffort
        values: Values = {atom: first + number * step for atom, (first, step) in self._steps.items()}
        values |= changing
        fresh: dict[Term, int] = {}
        known = dict(earlier or {})
        for term in self._terms:
            if term.kind != "load":
                values[term] = _operate(term, values)
            elif (address := term.arguments[0].value(values)) is None:
                values[term] = None
            else:
                address = signed(address)
                if address in known or address in self._memory:
                    value = known[address] if address in known else self._memory[address]
                elif constant := self._data.linker.constant(address, term.bits // 8):
                    value = int.from_bytes(constant, "little")
                elif earlier is None:
                    value = chosen[term] if term in chosen else self._default(term, address, number)
                    known[address], fresh[term] = value, address
                else:
                    value = None
                values[term] = value and (
                    signed(value, term.bits) if term.is_signed else value % (1 << term.bits)
                )
        stored = {
            at: each.value.value(values)
            for each in self._stores
            if (at := each.address.value(values)) is not None
        }
        failed = self._first_failure(number, values)
        if failed is None and earlier is None and self._looks_ahead and number + 1 < self._trips:
            later = self._work_out(number + 1, self._after(values), {}, known | stored).failed
            failed = None if later is None else len(self._trip.tests) + later
        return Outcome(failed, values, fresh, stored)

    def _first_failure(self, number: int, values: Values) -> int | None:
        for index, test in enumerate(self._trip.tests):
            holds = None if test.position in self.ignored else test.holds.value(values)
            if test is self._leaving and number == self._trips - 1:
                return index if holds else None
            if holds == 0:
                return index
        return None

    def _default(self, load: Term, address: int, number: int) -> int:
        size = load.bits // 8
        if load in self._objects:
            return self._objects[load][number]
        kind = self._kinds[load]
        # An index that leads to the next must not lead back.
        if kind.use == "index" and size > 1 and self._feeds_itself(load):
            return number + 1
        area = self._data.area_at(address)
        if load not in self._own or (area and area.kind == kind):
            return int.from_bytes(self._data.peek(address, size), "little")
        content = pattern(kind, self._data.values, 0)
        return int.from_bytes(
            (content * (size // len(content) + 2))[number * size % len(content) :][:size], "little"
        )

    def _feeds_itself(self, load: Term) -> bool:
        return any(
            self._trip.ends[each].atom is load
            for each in load.arguments[0].factors
            if each in self.recurrences
        )

    def _repaired(
        self, number: int, changing: Values, outcome: Outcome, before: dict[Term, int]
    ) -> tuple[Outcome, dict[Term, int]]:
        """The best that other values for its fresh loads can do, and those values."""
        starts = [{load: value for load, value in before.items() if load in outcome.fresh}, {}]
        # A table's entry for zero has been left alone, and so can still be chosen.
        starts.append({load: 0 for load in outcome.fresh if self._kinds[load].use == "index"})
        for chosen in [each for position, each in enumerate(starts) if each not in starts[:position]]:
            tried = self._work_out(number, changing, chosen) if chosen else outcome
            while tried.failed is not None:
                with suppress(StopIteration):
                    tried, chosen = next(self._improvements(number, changing, tried, chosen))
                    continue
                break
            if _progress(tried) > _progress(outcome):
                outcome, before = tried, chosen
            if outcome.failed is None:
                break
        return outcome, before

    def _improvements(
        self, number: int, changing: Values, outcome: Outcome, chosen: dict[Term, int]
    ) -> Iterator[tuple[Outcome, dict[Term, int]]]:
        tests = self._trip.tests
        holds = tests[(outcome.failed or 0) % len(tests)].holds
        is_later = (outcome.failed or 0) >= len(tests)
        sources = self._trip.sources([holds], in_one_trip=not is_later)
        if is_later and self._stores:
            sources = list(outcome.fresh)
        loads = [
            each
            for each in reversed([*sources])
            if isinstance(each, Term) and each in outcome.fresh and each.bits <= WORD_BITS
        ]
        for is_usual in (False, True)[: 1 + (self._in_vain[outcome.failed] < _MOST_IN_VAIN)]:
            for load in loads:
                current = outcome.values[load] or 0
                near = [current + change for change in changes(holds, load, outcome.values, {})]
                if load in self._objects:
                    near += [current | 1, current | 2]  # flags in the low bits of a pointer
                high = [1 << bit for bit in range(8, load.bits)] * (load not in self._objects)
                usual = (*_USUAL[: 1 if load in self._objects else None], *high)
                for value in usual if is_usual else near:
                    tried = self._work_out(number, changing, chosen | {load: value})
                    if _progress(tried) > _progress(outcome):
                        yield tried, chosen | {load: value}
        self._in_vain[outcome.failed] += bool(loads)


def changes(
    holds: Sum, atom: Atom, values: Values, solved: Mapping[Atom, Sum], margins: Collection[int] = (0, 1, -1)
) -> list[int]:
    """What to add to an atom so that the sides of a comparison in a test meet, or pass by a margin."""
    found = []
    for comparison in terms_in([holds], COMPARISONS):
        difference = comparison.arguments[0] - comparison.arguments[1]
        factor = difference.replacing(solved).factors.get(atom)
        if (gap := difference.value(values)) is not None:
            for each in [factor] if factor else [1, -1]:
                found += [-signed(gap, comparison.bits) // each + margin for margin in margins]
    return list(dict.fromkeys(found))


def evaluate(value: Sum, variables: Mapping[Atom, int]) -> int | None:
    """Of a value that follows from variables alone."""
    values: Values = dict(variables)
    for term in terms_in([value]):
        if term not in variables:
            values[term] = _operate(term, values)
    return value.value(values)


def _operate(term: Term, values: Values) -> int | None:
    if term.kind not in OPERATIONS:
        return None
    arguments = [each.value(values) for each in term.arguments]
    if term.kind == "select" and arguments[0] is not None:
        return arguments[1 if arguments[0] else 2]
    return None if None in arguments else OPERATIONS[term.kind](term.bits, *arguments)


def _progress(outcome: Outcome) -> float:
    return float("inf") if outcome.failed is None else outcome.failed
