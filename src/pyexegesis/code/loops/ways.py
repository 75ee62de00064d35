"""The ways of running a loop that are worth trying, the most like its real use first."""

from collections.abc import Iterator

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.loops.body import EXIT, Body
from pyexegesis.code.loops.data import ENTRIES_TO_AN_INDEX, INDEXES, Values
from pyexegesis.code.loops.roles import Roles
from pyexegesis.code.loops.steering import State, Steering, Way, bytes_a_trip, real_trips, strides_of
from pyexegesis.code.loops.trip import Trip, machine_for, terms_in
from pyexegesis.code.user.inputs import Inputs

CACHE_BYTES = 24 * layout.KIB  # three quarters of the smallest first-level cache in use
LENGTHS = 4  # trip counts, evenly spaced. Of the three steps between them, one may hold a mispredicted exit
STEADY_TRIPS = 4 * LENGTHS
UNLEARNT_TRIPS = 1 << 17  # recent predictors learn some tens of thousands of random directions
_MOST_TRIPS = 2048
_MOST_INSTRUCTIONS = 40_000  # in a pass, which then takes about as long as a meter's window
_MOST_TERMS = 6000  # to work out for a pass, each in about a microsecond
# Where more fail: as many as a signed byte counts, as 64 and 32 bits can be halved, and divided by ten.
_FEWER_TRIPS = (120, 60, 28, 16, 8, LENGTHS)
_MOST_PATHS = 6
_SENTINELS = (0, 1, 0x7F, 0xFF)  # the end of a string, the byte in vector registers, and extremes


def ways_of(body: Body) -> Iterator[Way]:
    """One for each path and exit. Raises Unsupported if there is none."""
    machine = machine_for(body)
    trips = [Trip(body, path, machine) for path in body.paths]
    usable = [trip for trip in trips if trip.exits()][:_MOST_PATHS]
    if not usable:
        tests = [test for trip in trips for test in trip.tests if test.otherwise == EXIT]
        if not tests:
            raise Unsupported(f"it has no exit{' but where ' + body.avoided[0] if body.avoided else ''}")
        place = body.steps[tests[-1].position].place
        refuse_retries(body)
        if terms_in([tests[-1].holds], ("unknown",)):
            raise Unsupported(
                f"its exit at {place} follows from results that are not worked out, and no count"
            )
        raise Unsupported(f"its exit at {place} waits for something that the loop does not change")
    for trip in usable:
        ordered = [trip, *(each for each in trips if each is not trip)]
        roles = Roles(body, ordered)
        yield from (Way(ordered, roles, *each) for each in trip.exits())


def refuse_retries(body: Body) -> None:
    """For a loop that cannot be kept going: an atomic operation in it is the likeliest cause."""
    action = load_arch(body.arch).abi().action
    lines = [step.line for step in body.steps]
    if any("barrier" in action(each.instruction, each.prefixes).tags for each in lines if each.instruction):
        raise Unsupported("it goes round again only when another thread makes an atomic operation fail")


def steerable(
    body: Body, way: Way, inputs: Inputs, failures: list[Unsupported]
) -> Iterator[tuple[Way, State]]:
    """Its arrangements for which a few trips can be steered, which is quick to find out."""
    arrangements = [way, way._replace(is_apart=False)][: 1 + (len(way.roles.reaches) > 1)]
    arrangements += [way._replace(stride_sign=-1)] if strides_of(way) else []
    # A comparison of two arrays, several words at a time, goes on only where all their words are equal.
    arrangements += [way._replace(values="equal")] * (len(way.roles.reaches) > 1 and inputs.data is None)
    for each in arrangements:
        for trips in _FEWER_TRIPS[-2:]:
            try:
                state = Steering(body, each, trips, trips, inputs).state()
            except Unsupported as error:
                failures.append(error)
            else:
                yield each._replace(ignored=state.ignored), state
                break


def with_data(way: Way, inputs: Inputs) -> list[Way]:
    """Other data may do for the branches that follow from results which are not worked out."""
    choices: tuple[Values, ...] = ("ordinary", "equal", "zero") if way.values == "ordinary" else (way.values,)
    if inputs.data is not None:
        choices = (
            ("random",) if inputs.content is None else ("ordinary",) if any(inputs.content) else ("zero",)
        )
    loads = [each for each in way.trips[0].sources([way.leaving.holds]) if each not in way.trips[0].ends]
    if way.counting is None and loads and terms_in([way.leaving.holds], ("unknown",)):
        return [way._replace(values=each, sentinel=byte) for each in choices for byte in _SENTINELS]
    is_followed = not terms_in([test.holds for test in way.trips[0].tests], ("unknown",))
    return [
        way._replace(values=each)
        for each in choices[: 1 if is_followed and not way.roles.has_floats else None]
    ]


def trip_counts(way: Way, few: State, working_set: int | None) -> list[int]:
    """For the longest run, the best first. `few` is the state for a few trips."""
    most = min(
        _MOST_TRIPS,
        _MOST_INSTRUCTIONS // len(way.trips[0].path),
        _MOST_TERMS // max(few.cost, 1),
        min(working_set or CACHE_BYTES, CACHE_BYTES) // max(bytes_a_trip(way), 1),
    )
    if few.trips == LENGTHS:
        return [LENGTHS]
    # A table of the file is not left unless the program's own trips are too few to time.
    real = real_trips(way) or most
    if any(map(way.roles.is_in_file, filter(way.roles.moves, way.roles.reaches))):
        most = min(most, real if real >= STEADY_TRIPS else _FEWER_TRIPS[1])
    counts = {first := max(most, STEADY_TRIPS)}
    counts.update(each for each in (real, *_FEWER_TRIPS) if LENGTHS <= each < first and way.sentinel is None)
    return sorted({each // LENGTHS * LENGTHS for each in counts}, reverse=True)


def scaled(body: Body, way: Way, working_set: int) -> tuple[Way, int, int]:
    """The way, the trips and the footprint that come nearest to a working set. No trips if nothing grows."""
    roles = Roles(body, way.trips, working_set)
    trip, walked = way.trips[0], bytes_a_trip(way)
    wide = [
        (each, kind)
        for _, each in trip.accesses
        if (kind := roles.kind(each)).limit > INDEXES and trip.step(each.address)
    ]
    if not wide:
        return way, working_set // walked if walked else 0, working_set
    # The tables take the working set, and the walks come on top.
    indexes = sum(each.size // kind.size for each, kind in wide)
    trips = max(kind.limit for _, kind in wide) // ENTRIES_TO_AN_INDEX // indexes
    tables = {
        frozenset(each.fixed.factors): sum(
            abs(n) * roles.limit(atom) for atom, n in each.varying.factors.items()
        )
        for each in roles.reaches
    }
    return way._replace(roles=roles), trips, sum(tables.values()) + trips * walked
