"""Latencies through memory, and the stack engine."""

from pyexegesis.arch.core_probes import Fragment
from pyexegesis.arch.target import Unsupported
from pyexegesis.measure.machine.experiment import CHAIN_BODY, CoreExperiment, Reading, whole
from pyexegesis.measure.machine.idioms import slots
from pyexegesis.measure.sampling import RELOAD_BODY

_FORWARDED = 2.5  # cycles: no store forwards in less, so a quicker load was renamed
_FASTER_THAN_A_CHAIN = 0.75  # cycles a pop: each would take one if it waited for the stack pointer


def trip(
    core: CoreExperiment, code: Fragment, beside: Fragment | None = None, body: int = CHAIN_BODY
) -> Reading:
    """The latency of the code, less that of what stands `beside` it in the chain."""
    both = core.latency(
        code._replace(instructions=[*code.instructions, *(beside.instructions if beside else ())]), body
    )
    cycles = max(both.value - (core.latency(beside).value if beside else 0), 0)
    is_whole = whole(both.value) is not None
    uncertainty = both.uncertainty if is_whole else max(both.uncertainty, abs(cycles - round(cycles)))
    return Reading(round(cycles) if is_whole else cycles, uncertainty, lines=core.snippet(code).lines)


def reload_latency(core: CoreExperiment) -> Reading:
    return _carried(core, core.probes.trips.reload, RELOAD_BODY)


def memory_renaming(core: CoreExperiment) -> Reading:
    reload = core.once(reload_latency)
    return Reading(reload.value < _FORWARDED, lines=reload.lines)


def store_forwarding(core: CoreExperiment) -> Reading:
    """The quickest trip that the renamer does not see through."""
    trips = [core.once(reload_latency), *[_carried(core, each) for each in core.probes.trips.disguised]]
    if forwarded := [each for each in trips if each.value >= _FORWARDED]:
        return min(forwarded, key=lambda each: each.value)
    raise Unsupported("the core renames every store and load that was tried")


def _carried(core: CoreExperiment, code: Fragment, body: int = CHAIN_BODY) -> Reading:
    """With a slow link, so that a trip of no cycles does not show its throughput."""
    return trip(core, code, Fragment([core.probes.trips.slow], code.registers), body)


def stack_engine(core: CoreExperiment) -> Reading:
    snippet = core.snippet(_pops(core)[0])
    rate = core.rate(snippet, len(snippet.lines) - 1)
    return Reading(1 / rate < _FASTER_THAN_A_CHAIN, lines=list(dict.fromkeys(snippet.lines)))


def stack_sync_uops(core: CoreExperiment) -> Reading:
    """What the engine adds to bring the stack pointer up to date, when arithmetic on it follows a pop."""
    if not core.once(stack_engine).value:
        raise Unsupported("this core has no stack engine")
    snippet = core.snippet(_pops(core)[1])
    extra = slots(core, snippet, len(snippet.lines)) - len(snippet.lines)
    return Reading(extra, lines=snippet.lines)


def _pops(core: CoreExperiment) -> tuple[Fragment, Fragment]:
    if core.probes.pops is None:
        raise Unsupported("this instruction set has no push and pop")
    return core.probes.pops
