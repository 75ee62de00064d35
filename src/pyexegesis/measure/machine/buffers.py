"""The sizes of the reorder buffer, the queues and the register files, and the retire width.

As in `uops.occupancy`, a slow chain holds up retirement, and the next iteration's chain overlaps it only
while all between them fits. The fillers here each take an entry of the structure whose size is wanted.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from statistics import linear_regression, median
from typing import NamedTuple

from pyexegesis.arch.core_probes import Fragment
from pyexegesis.arch.target import Unsupported
from pyexegesis.arch.values import GENERAL_VALUE
from pyexegesis.code.generate.mixes import Stream, joined
from pyexegesis.isa import Line
from pyexegesis.measure.machine.experiment import CoreExperiment, Reading, Unsettled, whole
from pyexegesis.measure.machine.rates import dispatch_width
from pyexegesis.measure.sampling import SHARED_CORE
from pyexegesis.measure.uops.occupancy import Edge, ReorderBuffer, Timer, last_below, steepest_edge

_VECTOR_LINKS = 16  # few enough for the smallest scheduler
_INTEGER_LINKS = 64  # multiplications, which take as long as a register file takes to fill
_INTEGERS, _VECTORS = "integer_registers", "vector_registers"
_LOOP_ENTRIES = 1  # in the buffer and among the integer registers, for the loop's counter
_FILLER_COPIES = 8  # enough chains to keep ahead of retirement, and registers are left for a second kind
_MOST_SEARCHES = 6  # a core on which no two of so many agree is too noisy for now
_INTEGER_SEARCHES = 3  # the second highest stands, so one may be a fluke and one disturbed
_SAME_SIZE, _SAME_ENTRIES = 0.015, 2  # two undisturbed searches agree within one or the other
_WELL_INSIDE = 0.75  # of an edge's fillers: a halved structure does not hold so many
_OVERLAPPED = 0.9  # of a chain's latency: an iteration that is quicker must overlap the next
_NEAR_LIMIT = 0.93  # a count that comes so near another structure's may be that one's
_HALVED = (0.45, 0.55)
# An iteration is timed to a cycle or two, and a whole line spans forty, so one fit is 5% off.
_RETIRE_STEPS, _RETIRE_FITS = 12, 15
_RETIRE_TOLERANCE = 0.07  # of the width: about half a slot on the widest cores
_SPARE_STORES = 1.15  # times the store queue, so that it is sure to fill


class _Size(NamedTuple):
    entries: float
    edge: Edge


def reorder_buffer(core: CoreExperiment) -> Reading:
    size = core.once(_buffer)
    return _reading(size, [*_vector_holder(core).snippet.lines, _filler(core, size.edge)])


def _buffer(core: CoreExperiment) -> _Size:
    def search() -> _Size | None:
        sizes = [
            _Size(edge.entries + _links_left(edge) + _LOOP_ENTRIES, edge)
            for edge in ReorderBuffer(core.sampler, core.mixer, core.plain).edges(_VECTOR_LINKS)
            if _overlaps(core, _padding(core, edge), edge)
        ]
        # A filler that takes a register runs out of those first.
        return max(sizes, default=None)

    size, documented = _largest_confirmed(search), core.probes.documented_buffer
    # A sibling that is awake has half of the buffer, even if it dispatches too little for the meter to see.
    if documented and _HALVED[0] < size.entries / documented < _HALVED[1]:
        raise Unsettled(SHARED_CORE)
    return size


def store_queue(core: CoreExperiment) -> Reading:
    return _capacity(core, _fillers(core, [core.probes.store]))


def load_queue(core: CoreExperiment) -> Reading:
    """Each load takes a register too, so half of them go to each file."""
    reading = _capacity(core, _fillers(core, [core.probes.load, core.probes.vector_load]))
    results = min(core.once(_results, name).value for name in (_INTEGERS, _VECTORS))
    if reading.value > _NEAR_LIMIT * 2 * results:
        return reading._replace(bound="lower", note="the loads fill a register file first")
    return reading


def register_file(core: CoreExperiment, name: str) -> Reading:
    """Only a bound, since a core may keep registers for microcode and for state that no snippet can set."""
    kind = core.probes.registers.get(name)
    if kind is None:
        raise Unsupported("this core has no such registers")
    reading, named = core.once(_results, name), len(kind.named) + kind.reserved
    notes = [f"{reading.value} results in flight and {named} architectural registers", reading.note]
    related = {"in_flight": reading.value}
    if name != _INTEGERS and (most := _behind_integers(core, name)) > reading.value + _VECTOR_LINKS:
        notes.append(f"{most} fit behind integer work, so some may wait to be renamed")
        related["behind_integer_work"] = most
    note = "; ".join(filter(None, notes))
    return reading._replace(value=reading.value + named, bound="lower", note=note, related=related)


def _results(core: CoreExperiment, name: str) -> Reading:
    kind = core.probes.registers[name]
    return _capacity(core, _fillers(core, [kind.writer], kind.named), name)


def _behind_integers(core: CoreExperiment, name: str) -> int:
    """The fillers that integer work can pass. On Zen 5 they are 96 more, in a queue before renaming."""
    kind, holder = core.probes.registers[name], _integer_holder(core)
    fillers, limit = _fillers(core, [kind.writer], kind.named), _OVERLAPPED * _latency(core, holder)
    most = round(core.once(_buffer).entries)
    counts = [last_below(_timer(core, holder, fillers), limit, 0, most) for _ in range(_INTEGER_SEARCHES)]
    _check_whole_buffer(core)
    return sorted(counts)[-2]


def _fillers(core: CoreExperiment, opcodes: Sequence[str], named: Sequence[str] = ()) -> Stream:
    """The opcodes in turn. The `named` registers get values, as one that is zero may take no entry."""
    streams = []
    taken = _vector_holder(core).taken | _integer_holder(core).taken
    for lane, opcode in enumerate(opcodes, 1):
        streams.append(core.copies(opcode, taken, _FILLER_COPIES, lane))
        taken |= streams[-1].taken
    lines = list(chain.from_iterable(zip(*[each.snippet.lines for each in streams], strict=False)))
    snippet = joined(lines, *streams)
    registers = {**dict.fromkeys(named, GENERAL_VALUE), **snippet.registers}
    return core.mixer.stream(snippet._replace(registers=registers), len(lines))


def _capacity(core: CoreExperiment, fillers: Stream, file: str = "") -> Reading:
    """How many of the fillers can be in flight, with the chain's and the loop's results in their `file`."""
    buffer, holder = core.once(_buffer), _vector_holder(core)

    def search() -> _Size | None:
        timer = _timer(core, holder, fillers)
        edge = steepest_edge(timer, _VECTOR_LINKS, most=buffer.entries)
        size = None
        if edge and _overlaps(core, fillers, edge):
            # Slow fillers blur the edge, but no iteration beats the chain's latency once they overflow.
            count = last_below(
                timer, _latency(core, holder), int(_WELL_INSIDE * edge.fillers), edge.fillers + 1
            )
            size = _Size(count + {_VECTORS: _links_left(edge), _INTEGERS: _LOOP_ENTRIES}.get(file, 0), edge)
        _check_whole_buffer(core)
        return size

    reading = _reading(_largest_confirmed(search), fillers.snippet.lines)
    if reading.value > _NEAR_LIMIT * buffer.entries:
        return reading._replace(bound="lower", note="the reorder buffer fills first")
    return reading


def _check_whole_buffer(core: CoreExperiment) -> None:
    edge = core.once(_buffer).edge
    if not _overlaps(core, _padding(core, edge), edge):
        raise Unsettled(SHARED_CORE)


def _largest_confirmed(search: Callable[[], _Size | None]) -> _Size:
    """Whatever disturbs a search makes the structure look smaller."""
    found: list[_Size] = []
    for tries in range(1, _MOST_SEARCHES + 1):
        found = sorted(filter(None, [*found, search()]), reverse=True)
        if len(found) > 1 and found[0].entries - found[1].entries <= _error(found[0]):
            return found[0]
        if tries > 1 and not found:
            raise Unsupported("no iteration overlaps the next, as on a core that runs in order")
    raise Unsettled(f"its size read as {', '.join(f'{each.entries:.0f}' for each in found)}")


def _error(size: _Size) -> float:
    return max(_SAME_SIZE * size.entries, _SAME_ENTRIES)


def _reading(size: _Size, lines: Sequence[Line]) -> Reading:
    return Reading(round(size.entries), _error(size), lines=list(dict.fromkeys(lines)))


def _links_left(edge: Edge) -> float:
    """At the edge, the next chain's first link is in flight with those that make up the drop."""
    return 1 + edge.links * edge.drop / edge.full_cycles


def _overlaps(core: CoreExperiment, fillers: Stream, edge: Edge) -> bool:
    """The time also rises where there is no edge, as fillers outgrow the chain or the uop cache."""
    holder = _vector_holder(core)
    return _timer(core, holder, fillers)(int(_WELL_INSIDE * edge.fillers)) < _OVERLAPPED * _latency(
        core, holder
    )


def _latency(core: CoreExperiment, holder: Stream) -> float:
    lines = holder.snippet.lines
    return core.sampler.cycles(holder.snippet._replace(lines=lines[-1:]), len(lines)).value * len(lines)


def _timer(core: CoreExperiment, holder: Stream, fillers: Stream, *last: Stream) -> Timer:
    def cycles(count: int) -> float:
        lines = [
            *holder.snippet.lines,
            *fillers.lines(count),
            *[line for each in last for line in each.lines(1)],
        ]
        return core.sampler.cycles(joined(lines, holder, fillers, *last), 1).value

    return cache(cycles)


def _vector_holder(core: CoreExperiment) -> Stream:
    if stream := core.mixer.slow_chain(core.plain.taken, _VECTOR_LINKS):
        return stream
    raise Unsupported("this core has no instruction that is slow enough to hold up retirement")


def _integer_holder(core: CoreExperiment) -> Stream:
    start, link = core.probes.integer_chain
    return core.mixer.stream(core.snippet(Fragment([start, *[link] * (_INTEGER_LINKS - 1)])))


def _filler(core: CoreExperiment, edge: Edge) -> Line:
    line = core.mixer.fillers(core.plain.taken | _vector_holder(core).taken)[edge.kind]
    assert line
    return line


def _padding(core: CoreExperiment, edge: Edge) -> Stream:
    """The fillers that showed this edge of the reorder buffer."""
    return core.mixer.stream(core.plain.snippet._replace(lines=(_filler(core, edge),)))


def retire_width(core: CoreExperiment) -> Reading:
    """Fillers pile up behind the chain, and what follows them cannot start until they have retired.

    That is a fence, or more stores than their queue holds. Neither is documented to wait for just that, so
    both must give the same width.
    """
    buffer, least = core.once(_buffer), core.once(dispatch_width).value
    stores = core.copies(core.probes.store, _padding(core, buffer.edge).taken | _vector_holder(core).taken)
    count = round(_SPARE_STORES * core.once(store_queue).value)
    widths = []
    for lines in ([core.generator.line(core.generator.target.fence)], stores.lines(count)):
        last = core.mixer.stream(stores.snippet._replace(lines=tuple(lines)))
        widths.append(median(_retire_rate(core, last) for _ in range(_RETIRE_FITS)))
    _check_whole_buffer(core)
    width, shown = round(sum(widths) / len(widths)), [_filler(core, buffer.edge)]
    if width >= least and {whole(each, _RETIRE_TOLERANCE) for each in widths} == {width}:
        return Reading(width, lines=shown)
    why = f"it keeps up with dispatch; two experiments read {widths[0]:.1f} and {widths[1]:.1f}"
    return Reading(least, bound="lower", note=why, lines=shown)


def _retire_rate(core: CoreExperiment, last: Stream) -> float:
    """Entries a cycle, from the time that more fillers add before `last`. Zero if that does not show."""
    buffer = core.once(_buffer)
    room = _NEAR_LIMIT * buffer.entries - _VECTOR_LINKS - len(last.snippet.lines)
    if room < _RETIRE_STEPS * core.once(dispatch_width).value / 2:
        return 0.0
    entries = [round(room * step / _RETIRE_STEPS) for step in range(1, _RETIRE_STEPS + 1)]
    timer = _timer(core, _vector_holder(core), _padding(core, buffer.edge), last)
    slope = linear_regression(entries, [timer(each * buffer.edge.fillers_per_uop) for each in entries]).slope
    return 1 / slope if slope * room > 1 else 0.0
