"""A compiled loop in cycles an iteration: what more trips add to a whole pass through it."""

import mmap
import pickle
import signal
import statistics
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import Unsupported
from pyexegesis.arch.values import CACHE_LINE_BYTES
from pyexegesis.code.loops.body import Body
from pyexegesis.code.loops.linking import PAGE_BYTES
from pyexegesis.code.loops.listed import Listed
from pyexegesis.code.loops.program import TOP
from pyexegesis.code.loops.ways import ways_of
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.inputs import Inputs
from pyexegesis.core.measurement import Bound
from pyexegesis.core.observation import Observation
from pyexegesis.measure.loop_records import described, path_through
from pyexegesis.measure.meter import UOPS, Failed
from pyexegesis.measure.sampling import Estimate
from pyexegesis.measure.session import Session, rounded
from pyexegesis.measure.trials import Trials

_SAME = 0.03  # two steps that differ by less are the same but for noise
_STEADY = 0.10  # if no two lie so close, the loop has no steady rate
_LEAST_RELATIVE_UNCERTAINTY = 0.005  # a difference has the errors of both its ends
_LEAST_LINKER_ALIGNMENT = 16  # compilers align a function so, unless they optimise for size
_MOST_BY_PLACE = 0.15  # beyond this, one number would mislead about the linked program
_DEPENDS_ON_PLACE = "it depends on where a linker puts it; measure the executable, or align the loop"
_PLACES = 64  # pages for the code, which is more than any predictor's index spans
_KEPT_BYTES = 256 * layout.KIB  # of address space; compressed, most loops take a few pages of it
_SIZE = struct.Struct("Q")  # of what is kept, and written last

Passes = Sequence[tuple[int, Snippet]]
"""Each with its trips, the longest last."""


class Prepared(NamedTuple):
    """All that a reading needs."""

    passes: Passes
    elsewhere: Mapping[int, Snippet]  # the longest, by the other offsets in a line that a linker may give it
    other_paths: Mapping[str, Passes]  # each by its description
    fields: Mapping[str, Any]  # of the observation
    bound: Bound


class LoopCode:
    """A loop that runs as a loop."""

    def __init__(self, listed: Listed, inputs: Inputs) -> None:
        self._listed, self._inputs = listed, inputs
        self.asm = listed.asm
        self._passes: Passes = ()  # of the latest reading
        # Finding how to run it takes longer than timing it, so one forked worker leaves that for the next.
        # A long walk lies in the worker's own memory.
        is_kept = isinstance(listed.body, Body) and not (inputs.working_set or inputs.data)
        self._kept = mmap.mmap(-1, _KEPT_BYTES) if is_kept else None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": None}

    def describe(self, session: Session, blank: Observation) -> Observation:
        lines, body = self._listed.lines, self._listed.body
        planned = blank._replace(
            instructions=tuple([str(line.instruction) for line in lines if line.instruction]),
            notes=self._listed.notes,
            code=session.code_of(Snippet(tuple(lines), {}, None)),
        )
        try:
            if isinstance(body, str):
                raise Unsupported(body)
            if session.settings.dry_run:
                next(ways_of(body))
        except Unsupported as error:
            return planned._replace(status="unsupported", reason=str(error))
        return planned

    def measure(self, session: Session, planned: Observation) -> Observation:
        body = self._listed.body
        assert isinstance(body, Body)
        if planned.mode == "uops" and UOPS not in session.sampler.meter.events:
            raise Unsupported("a loop's uops need counters, since padding it would change its branches")
        for step in body.steps:
            if step.line.instruction and (missing := session.host.missing(step.line.instruction.opcode)):
                raise Unsupported(f"{step.line.instruction.opcode.name} {missing}")
        prepared = self._prepared(session, body)
        # By whole pages, so that the loop keeps its place in one. What names an address must stay.
        is_fixed = any(each.reference is not None for part in (body.steps, body.setup) for each in part)
        top = TOP + (0 if is_fixed else session.runner.placement // CACHE_LINE_BYTES % _PLACES * PAGE_BYTES)
        self._passes = [(trips, snippet._replace(top=top)) for trips, snippet in prepared.passes]
        planned = planned._replace(
            **{**prepared.fields, "notes": (*planned.notes, *prepared.fields["notes"])}
        )
        with _verified():
            if planned.mode == "uops":
                return self._uops(session, planned)
            passes = [session.sampler.cycles(snippet, 1) for _, snippet in self._passes]
            cycles = slope([trips for trips, _ in self._passes], passes)
            elsewhere = {}
            for offset, snippet in () if cycles.unstable else prepared.elsewhere.items():
                moved = session.sampler.cycles(snippet._replace(top=top), 1)
                more = (moved.value - passes[-1].value) / self._passes[-1][0]
                if not moved.unstable and abs(more) > _STEADY * cycles.value:
                    elsewhere[offset] = cycles.value + more
        for path, others in () if cycles.unstable else prepared.other_paths.items():
            planned = planned._replace(notes=(*planned.notes, *_other_path(session, path, others, top)))
        if elsewhere:
            places = ", ".join(f"{value:.2f} at {offset}" for offset, value in sorted(elsewhere.items()))
            note = f"a linker may start it at other offsets in a cache line, where it takes {places}"
            planned = planned._replace(notes=(*planned.notes, note))
            cycles = wherever_linked(cycles, elsewhere.values())
        return session.measured(planned, cycles, prepared.bound)

    def count_events(self, session: Session, events: Sequence[str]) -> Mapping[str, float]:
        (few, short), (many, long) = self._passes[0], self._passes[-1]
        with _verified():
            fewer, more = session.count_events(short, events, 1), session.count_events(long, events, 1)
        return {name: rounded(max(more[name] - fewer[name], 0) / (many - few)) for name in events}

    def _uops(self, session: Session, planned: Observation) -> Observation:
        from pyexegesis.measure.uops.experiment import UopsExperiment

        counts = [session.sampler.count(snippet, [UOPS], 1).median(UOPS) for _, snippet in self._passes]
        uops = slope([trips for trips, _ in self._passes], [Estimate(each, 0, [each]) for each in counts])
        planned = planned._replace(uop_kind=session.experiment(UopsExperiment).kind, uop_methods=("counter",))
        return session.measured(planned, uops, "exact")

    def _prepared(self, session: Session, body: Body) -> Prepared:
        session.runner.discard(layout.LOOP_DATA)
        if self._kept and (size := _SIZE.unpack_from(self._kept)[0]):
            earlier: Prepared = pickle.loads(zlib.decompress(self._kept[_SIZE.size : _SIZE.size + size]))
            return earlier
        trials = Trials(body, self._inputs, session.runner, session.host_generator.target.harness)
        found = trials.find()
        elsewhere = {}
        step = max(body.alignment or CACHE_LINE_BYTES, _LEAST_LINKER_ALIGNMENT)
        for shift in range(step, CACHE_LINE_BYTES, step):
            with suppress(Unsupported):
                offset = (body.steps[0].line.address + shift) % CACHE_LINE_BYTES
                elsewhere[offset] = trials.timed(found[-1], shift)
        passes = [(each.trips, trials.timed(each)) for each in found]
        fields, bound = described(body, found, self._inputs, trials.watch.has_gathers)
        other_paths = {}
        is_ordinary = self._inputs.data is None and not self._inputs.working_set
        if is_ordinary and len(body.paths) > 1 and (others := trials.find_unlike(found[-1])):
            path = path_through([body.steps[each].place for each in sorted(others[-1].trace.blocks)])
            with suppress(Unsupported):
                other_paths[path] = [(each.trips, trials.timed(each)) for each in others]
        prepared = Prepared(passes, elsewhere, other_paths, fields, bound)
        if self._kept and len(packed := zlib.compress(pickle.dumps(prepared), 1)) < _KEPT_BYTES - _SIZE.size:
            self._kept[_SIZE.size : _SIZE.size + len(packed)] = packed
            _SIZE.pack_into(self._kept, 0, len(packed))
        return prepared


def _other_path(session: Session, path: str, passes: Passes, top: int) -> list[str]:
    """A note of its cycles, if they settle."""
    with suppress(Failed):
        taken = [session.sampler.cycles(snippet._replace(top=top), 1) for _, snippet in passes]
        if not (cycles := slope([trips for trips, _ in passes], taken)).unstable:
            return [f"data that keeps it on {path} makes it take {cycles.value:.2f}"]
    return []


def wherever_linked(cycles: Estimate, elsewhere: Collection[float]) -> Estimate:
    """With the doubt that its cycles at other offsets raise."""
    furthest = max(abs(each - cycles.value) for each in elsewhere)
    is_far = furthest > _MOST_BY_PLACE * min(cycles.value, *elsewhere)
    return cycles._replace(
        uncertainty=max(cycles.uncertainty, furthest), unstable=_DEPENDS_ON_PLACE if is_far else None
    )


def slope(trips: Sequence[int], passes: Sequence[Estimate]) -> Estimate:
    """What a trip adds.

    A predictor foresees the exit of a short loop and not that of a long one, so one step between two trip
    counts may hold a misprediction. The middle step does not.
    """
    steps = [(b.value - a.value) / (m - n) for (n, a), (m, b) in pairwise(zip(trips, passes, strict=True))]
    middle = statistics.median_low(steps)
    distances = sorted(abs(each - middle) for each in steps)
    nearest = distances[1] if len(steps) > 1 else 0.0
    value = statistics.mean(each for each in steps if abs(each - middle) <= _SAME * abs(middle))
    unstable = next((each.unstable for each in passes if each.unstable), None)
    if value <= 0 or nearest > _STEADY * value:
        counts, added = ", ".join(map(str, trips)), ", ".join(f"{each:.2f}" for each in steps)
        unstable = unstable or f"it has no steady rate: between {counts} trips, each adds {added}"
    own = (passes[0].uncertainty + passes[-1].uncertainty) / (trips[-1] - trips[0])
    uncertainty = max(own, nearest / 2, _LEAST_RELATIVE_UNCERTAINTY * value)
    validation = {name: rounded(count / trips[-1]) for name, count in passes[-1].validation.items()}
    return Estimate(max(value, 0), uncertainty, [max(each, 0) for each in steps], unstable, validation)


@contextmanager
def _verified() -> Iterator[None]:
    """The timed code traps unless each pass makes the trips that the traced one did."""
    try:
        yield
    except Failed as error:
        if error.signal == signal.SIGTRAP:
            raise Failed(
                "a timed pass did not make the trips that were meant, so there is no value"
            ) from None
        raise
