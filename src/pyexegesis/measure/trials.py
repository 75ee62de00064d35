"""Finding a way to run a compiled loop, and proving by a traced run that it does what was meant."""

import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import NamedTuple

from pyexegesis.arch import layout, load_arch
from pyexegesis.arch.arithmetic import Sum, Term
from pyexegesis.arch.target import Harness, Probe, Unsupported
from pyexegesis.arch.values import CACHE_LINE_BYTES
from pyexegesis.code.loops.body import Body
from pyexegesis.code.loops.data import MOST_RANDOM_BYTES, Room
from pyexegesis.code.loops.linking import PAGE_BYTES
from pyexegesis.code.loops.program import STATUS, Check, Pass
from pyexegesis.code.loops.registers import loop_rules
from pyexegesis.code.loops.simulation import evaluate
from pyexegesis.code.loops.steering import State, Steering, Way, bytes_a_trip
from pyexegesis.code.loops.trace import Trace, Watch
from pyexegesis.code.loops.ways import (
    CACHE_BYTES,
    LENGTHS,
    STEADY_TRIPS,
    UNLEARNT_TRIPS,
    refuse_retries,
    scaled,
    steerable,
    trip_counts,
    ways_of,
    with_data,
)
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.runner import Runner

_MOST_TRIALS = 40  # for one loop; nearly all that run at all do so in the first few
_OTHER_WAYS, _OTHER_PATH_TRIALS = 2, 4  # for a second path, which only a note needs
_CACHE_SETS, _CACHE_WAYS = 64, 8  # of the usual first-level cache of 32 KiB
_MOST_PAGES = 48  # that the smallest first-level TLB in use holds
_MOST_RETRACES = 3  # each brings the pages that the last one strayed into
# Where the user's data chooses the paths, an induction variable may move this much faster or slower.
_MOST_DETOUR = 4
_WORD = 8
_ROOM_OVER_FOOTPRINT = 8  # a stride leaves gaps
_HIGH_ROOM = 1 << 36  # far from a heap and from libraries
_JOINED_WORDS = 32  # a gap of up to so many is set back too, which costs less than another copy's start
_WATCHED_INSTRUCTIONS = 2_000_000  # as many passes as the shortest makes between two writings of the data


class Trial(NamedTuple):
    """A loop that has been seen to make its trips."""

    way: Way
    state: State
    trips: int  # those that it made, which the user's data may make others than were meant
    trace: Trace
    check: Check | None
    restored: Sequence[layout.Region]  # in each pass, since the loop changes what it depends on
    footprint: int  # bytes, in whole cache lines
    fits: bool  # the first-level cache and TLB
    has_denormals: bool = False

    @property
    def is_steady(self) -> bool:
        """Whether every trip took one path. The last may leave it early."""
        return min(self.trace.blocks.values()) >= max(self.trace.blocks.values()) - 1

    @property
    def follows_data(self) -> bool:
        """Whether what it walks through sends its branches both ways."""
        trip = self.way.trips[0]
        sources = trip.sources([test.holds for test in trip.tests if test.otherwise >= 0])
        return not self.is_steady and any(
            isinstance(each, Term) and each not in trip.ends for each in sources
        )


class Trials:
    def __init__(self, body: Body, inputs: Inputs, runner: Runner, harness: Harness) -> None:
        self._body, self._inputs, self._runner, self._harness = body, inputs, runner, harness
        self.watch = Watch(body, load_arch(body.arch).user_code().general)
        self._left = _MOST_TRIALS

    def find(self) -> list[Trial]:
        """One way at several lengths, the longest last. Raises Unsupported with what went wrong first."""
        failures: list[Unsupported] = []
        for way in ways_of(self._body):
            for arranged, few in steerable(self._body, way, self._inputs, failures):
                if found := self._with_best_data(arranged, few, failures):
                    return self._enlarged(found)
            self._left -= 1
            if self._left <= 0:
                break
        refuse_retries(self._body)
        raise failures[0]

    def find_unlike(self, first: Trial) -> list[Trial]:
        """As `find`, on the path that differs most from the one that ran. Empty if no data keeps it there."""
        steps, ran = self._body.steps, first.trace.blocks.keys()

        def blocks(way: Way) -> set[int]:
            return {each for each in way.trips[0].path if steps[each].starts_block}

        ways = [way for way in ways_of(self._body) if blocks(way) != ran]
        self._left = _OTHER_PATH_TRIALS
        for way in sorted(ways, key=lambda each: -len(blocks(each) ^ ran))[:_OTHER_WAYS]:
            for arranged, few in steerable(self._body, way, self._inputs, []):
                found = [] if few.ignored else self._with_best_data(arranged, few, [])
                longest = found[-1] if found else first
                is_plain = longest.is_steady and longest.fits and not longest.has_denormals
                if is_plain and longest.trace.blocks.keys() != ran:
                    return found
        return []

    def _with_best_data(self, way: Way, few: State, failures: list[Unsupported]) -> list[Trial]:
        """The first that keeps it on one path and free of denormals, or else the first on which it runs."""
        runs: list[Trial] = []
        for each in with_data(way, self._inputs):
            try:
                trial = self._longest(each, few)
            except Unsupported as error:
                failures.append(error)
                continue
            is_plain = trial.is_steady and not trial.has_denormals
            runs.insert(0 if is_plain else len(runs), trial)
            if is_plain:
                break
        for longest in runs:
            try:
                shorter = [longest.state.trips * part // LENGTHS for part in range(1, LENGTHS)]
                found = [*(self._shorter(longest, trips) for trips in shorter), longest]
                if all(earlier.trips < later.trips for earlier, later in pairwise(found)):
                    return found
                raise Unsupported("on this data, a further bound gives it no more trips")
            except Unsupported as error:
                failures.append(error)
        return []

    def timed(self, trial: Trial, shift: int = 0, *, is_watched: bool = False) -> Snippet:
        return self._pass(trial.way, trial.state).timed(
            trial.restored, trial.check, shift, is_watched=is_watched
        )

    def _pass(self, way: Way, state: State) -> Pass:
        return Pass(self._body, way, state, self._harness)

    def _longest(self, way: Way, few: State) -> Trial:
        """With as many trips as stay in the cache, or else as few as reach a steady state."""
        failure = Unsupported(f"it was not made to run in {_MOST_TRIALS} trials")
        for number, trips in enumerate(
            trip_counts(way, few, self._inputs.working_set) if self._left > 0 else ()
        ):
            self._left -= 1
            try:
                trial = self._trial(way, trips)
                while not trial.fits and trial.state.trips > STEADY_TRIPS:
                    share = min(CACHE_BYTES / trial.footprint, 1 / 2)
                    trial = self._trial(
                        way, max(int(trial.state.trips * share) // LENGTHS * LENGTHS, STEADY_TRIPS)
                    )
                return self._without_denormals(trial)
            except Unsupported as error:
                failure = failure if number else error
        raise failure

    def _trial(self, way: Way, trips: int) -> Trial:
        """It also finds what the loop touches, and what of that must be set back."""
        state, check = Steering(self._body, way, trips, trips, self._inputs).state(), _check_for(way)
        for _ in range(_MOST_RETRACES):
            trace = self._traced(way, state, check, (), passes=1)
            pages = [page * PAGE_BYTES for page in self.watch.lines(trace, PAGE_BYTES)]
            if not all(page in layout.LOOP_DATA for page in pages):
                raise Unsupported("it reaches memory outside its own data")
            if not state.data.bring(pages):
                break
        restored, lines = self._changed(trace, _steering_loads(way)), self.watch.lines(trace)
        crowded = max(Counter(line % _CACHE_SETS for line in lines).values(), default=0)
        copied = sum(region.size for region in restored) // CACHE_LINE_BYTES // _CACHE_SETS
        fits = crowded + copied <= _CACHE_WAYS and len(pages) <= _MOST_PAGES
        again = self._traced(way, state, check, restored, passes=2)
        check = check and check._replace(value=again.last_value)
        return Trial(way, state, trace.trips, trace, check, restored, len(lines) * CACHE_LINE_BYTES, fits)

    def _shorter(self, longest: Trial, trips: int) -> Trial:
        way, check = longest.way, longest.check
        state = Steering(self._body, way, trips, longest.state.trips, self._inputs).state()
        state.data.bring(longest.state.data.pages)
        trace = self._traced(way, state, check, longest.restored, passes=2)
        return longest._replace(
            state=state,
            trips=trace.trips,
            trace=trace,
            check=check and check._replace(value=trace.last_value),
        )

    def _enlarged(self, found: list[Trial]) -> list[Trial]:
        """For a working set beyond the cache, or for more of the user's data than a predictor can learn."""
        small, (data, content, wanted) = found[-1], self._inputs
        if wanted and wanted > CACHE_BYTES:
            return self._lengthened(found, *scaled(self._body, small.way, wanted))
        if data and not wanted and small.follows_data and (walked := bytes_a_trip(small.way)):
            trips = min(UNLEARNT_TRIPS, (len(content or b"") or MOST_RANDOM_BYTES) // walked)
            with suppress(Unsupported):
                if trips > small.trips:
                    return self._lengthened(found, small.way, trips, trips * walked)
        return found

    def _lengthened(self, found: list[Trial], way: Way, trips: int, footprint: int) -> list[Trial]:
        """One long run, less a short one.

        It is too long to trace, so the check of its induction variable shows its trips.
        """
        small = found[-1]
        if trips < 2 * found[0].trips:
            return found
        if small.trips != small.state.trips:
            raise Unsupported("the data decides its trips, and those of a working set are too many to count")
        trip = way.trips[0]
        slots = [
            each for each in small.state.variables if isinstance(each, Term) and trip.steps.get(each) != Sum()
        ]
        if (
            small.state.is_steered
            or sum(each.size for each in small.restored) > len(slots) * _WORD * _JOINED_WORDS
        ):
            raise Unsupported(
                "its data has to be chosen or set back word by word, so it takes no working set"
            )
        state = Steering(self._body, way, trips, trips, self._inputs, self._room(footprint)).state()
        if check := small.check:
            moved = state.variables[check.variable] - small.state.variables[check.variable]
            step = evaluate(trip.steps[check.variable], state.variables) or 0
            check = check._replace(value=check.value + moved + step * (trips - small.state.trips))
        words = sorted({(evaluate(each.arguments[0], state.variables) or 0) // _WORD for each in slots})
        return [
            found[0],
            small._replace(
                way=way,
                state=state,
                check=check,
                restored=[*_regions(words)],
                footprint=footprint,
                trips=trips,
            ),
        ]

    def _room(self, footprint: int) -> Room:
        """Low if that is free, where an instruction can name an array by its address."""
        size = _ROOM_OVER_FOOTPRINT * footprint // layout.MIB * layout.MIB + layout.LOOP_DATA.size
        with suppress(OSError):
            return Room(region := layout.Region(layout.RESERVED.start - size, size), self._runner.map(region))
        try:
            return Room(region := layout.Region(_HIGH_ROOM, size), self._runner.map(region))
        except OSError as error:
            raise Failed(str(error.strerror)) from error

    def _traced(
        self, way: Way, state: State, check: Check | None, restored: Sequence[layout.Region], passes: int
    ) -> Trace:
        is_free = self._inputs.data is not None and len(way.trips) > 1
        room = self.watch.room(state.trips * (_MOST_DETOUR if is_free else 1))
        if room > layout.ACCESSES.size:
            raise Unsupported("its trace does not fit the memory for it")
        self._runner.discard(layout.LOOP_DATA)
        try:
            self._run(self._pass(way, state).traced(restored, check, self.watch.notes, room), passes)
        except Failed as error:
            raise Unsupported(self._explained(error, way, state)) from None
        start, end = (
            layout.ACCESSES.end - room,
            int.from_bytes(self._runner.read(layout.NEXT_NOTE, _WORD), "little"),
        )
        trace = self.watch.read(
            self._runner.read(start, end - start), state.variables, with_addresses=passes == 1
        )
        made = trace.trips, trace.trips_again if passes > 1 else trace.trips
        if is_free and state.trips <= _MOST_DETOUR * made[0] and made[0] == made[1]:
            return trace
        if made != (state.trips, state.trips):
            wrong = next(each for each in made if each != state.trips)
            raise Unsupported(
                f"it ended after {wrong} trips where {state.trips} were meant, so its exit cannot be steered"
            )
        return trace

    def _explained(self, failure: Failed, way: Way, state: State) -> str:
        if failure.signal == signal.SIGTRAP:
            return "the data that was tried leads it out by another exit, or to a part that cannot run"
        if "`trace`" in str(failure):
            place = self._body.steps[way.leaving.position].place
            return f"it went on past {state.trips} trips, so its exit at {place} cannot be steered"
        return f"with the values that were tried, it ends in a fault: {failure}"

    def _run(self, snippet: Snippet, passes: int) -> None:
        self._runner.run([(self._runner.load(snippet, 1).entry, passes)], Probe())

    def _without_denormals(self, trial: Trial) -> Trial:
        """Numbers that each pass scales in place would dwindle, and many cores take long over denormals."""
        if not self._meets_denormals(trial):
            return trial
        # Zeros, which are tried later, cost nothing to keep. Only a divider would be quicker with them.
        if self._inputs.data is None and not self._body.divides:
            return trial._replace(has_denormals=True)
        # The copy that they are set back from takes half of the cache.
        trial = self._trial(trial.way, max(trial.state.trips // 2 // LENGTHS, 1) * LENGTHS)
        trial = trial._replace(restored=self._changed(trial.trace, None))
        return trial._replace(has_denormals=self._meets_denormals(trial))

    def _meets_denormals(self, trial: Trial) -> bool:
        rules, size = loop_rules(self._body.arch), trial.state.trips * len(trial.way.trips[0].path)
        try:
            self._run(self.timed(trial, is_watched=True), _WATCHED_INSTRUCTIONS // size + 2)
        except Failed as error:
            raise Unsupported(
                f"it does not run alike each time, as it changes its own data: {error}"
            ) from None
        return rules.met_denormals(self._runner.read(STATUS, rules.status_bytes))

    def _changed(self, trace: Trace, positions: set[int] | None) -> list[layout.Region]:
        """The words that it stores to, of those that the steps at `positions` load, or that any does."""
        stored = self.watch.lines(trace, _WORD, stores=True)
        return list(
            _regions(
                sorted(stored and stored & self.watch.lines(trace, _WORD, stores=False, positions=positions))
            )
        )


def _regions(words: Sequence[int]) -> Iterator[layout.Region]:
    ends = [0]
    for earlier, later in pairwise(words):
        ends.append(ends[-1] + (later - earlier > _JOINED_WORDS))
    for _, run in groupby(zip(ends, words, strict=False), lambda each: each[0]):
        members = [word for _, word in run]
        yield layout.Region(members[0] * _WORD, (members[-1] + 1 - members[0]) * _WORD)


def _steering_loads(way: Way) -> set[int]:
    """The positions of those whose values decide a branch or an address, or that are variables."""
    positions = set()
    for trip in way.trips:
        sources = {
            *trip.sources(
                [*(test.holds for test in trip.tests), *(each.address for _, each in trip.accesses)]
            )
        }
        sources.update(trip.ends)
        positions |= {position for position, each in trip.accesses if each.value.atom in sources}
    return positions


def _check_for(way: Way) -> Check | None:
    """An induction variable that steps alike on every path, and so counts the trips. A register is best."""
    trip = way.trips[0]
    counters = [
        variable
        for variable, step in trip.steps.items()
        if step != Sum() and all(each.steps.get(variable) == step for each in way.trips)
    ]
    tested = trip.sources([way.leaving.holds])
    return (
        Check(min(counters, key=lambda each: (each not in tested, isinstance(each, Term))))
        if counters
        else None
    )
