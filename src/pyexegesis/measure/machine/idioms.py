"""What the renamer does with particular instructions, and what it costs to pass a result between units."""

from collections.abc import Sequence
from itertools import islice

from pyexegesis.arch.core_probes import Fragment, Trial
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Instruction
from pyexegesis.measure.machine.experiment import CoreExperiment, Reading, Unsettled
from pyexegesis.measure.machine.rates import dispatch_width, opcode_rate

# Of the slow links' latency. A chain that is cut runs at their throughput, and any other takes all of it.
_CUT_BELOW, _WHOLE_ABOVE = 0.8, 0.97
# Cycles a move. Some renamers miss one now and then, and a move that executes takes a whole cycle.
_ELIMINATED_BELOW, _EXECUTED_ABOVE = 0.45, 0.7
_MOVES_IN_LOOP = 2
_FASTER = 1.08  # than all the ports that could run it: half a port in six
NEAR = 0.3  # to a whole number of slots or cycles
_MOST_PADDINGS = 10  # more than a dispatch group has places
_PAIR_CYCLES = 2  # no pair or trip of two dependent one-cycle instructions takes longer
_RATE_BODY = 160  # instructions


def breaks_dependency(core: CoreExperiment, trial: Trial) -> Reading:
    if not trial.loop:
        return _with_throughput(core, _needs_no_port(core, trial))
    latency, loop = core.once(_latency, tuple(trial.slow)), core.snippet(Fragment(trial.loop))
    # A sibling only slows a loop, and never so much that a cut chain looks longer than a whole one.
    found = core.sampler.cycles(loop, _RATE_BODY, latency_bound=True)
    if found.value >= _CUT_BELOW * latency:
        cycles = core.latency(Fragment(trial.loop)).value if found.shared else found.value
        if cycles < _WHOLE_ABOVE * latency:
            raise Unsettled(
                f"a chain of {latency:.0f} cycles took {cycles:.1f} with it, so is neither cut nor whole"
            )
    return _with_throughput(core, _reading(core, trial, found.value < _CUT_BELOW * latency))


def is_eliminated(core: CoreExperiment, trial: Trial) -> Reading:
    latency = core.once(_latency, tuple(trial.slow))
    cycles = (core.latency(Fragment(trial.loop)).value - latency) / _MOVES_IN_LOOP
    if _ELIMINATED_BELOW < cycles < _EXECUTED_ABOVE:
        raise Unsettled(f"it takes {cycles:.2f} cycles, so is eliminated at some times and not at others")
    return _reading(core, trial, cycles <= _ELIMINATED_BELOW)


def _needs_no_port(core: CoreExperiment, trial: Trial) -> Reading:
    """With no input there is no chain, but it may run faster than any ports could run it."""
    ports = core.once(opcode_rate, trial.executed).value
    if ports * _FASTER > core.once(dispatch_width).value:
        raise Unsupported("the ports keep up with dispatch, so time cannot tell whether it uses one")
    rate = core.rate(core.snippet(Fragment([trial.subject])), 1)
    return _reading(core, trial, rate > ports * _FASTER)


def _reading(core: CoreExperiment, trial: Trial, holds: bool) -> Reading:
    lines = core.snippet(Fragment(trial.loop or [trial.subject])).lines
    return Reading(holds, lines=lines, instructions=[trial.subject])


def _with_throughput(core: CoreExperiment, idiom: Reading) -> Reading:
    """It has one of its own, which shows whether it takes a port. That is not worth a long wait."""
    if idiom.value:
        alone = core.sampler.cycles(core.snippet(Fragment(idiom.instructions)), latency_bound=True)
        if not (alone.shared or alone.unstable):
            return idiom._replace(related={"inverse_throughput": round(alone.value, 3)})
    return idiom


def _latency(core: CoreExperiment, instructions: Sequence[Instruction]) -> float:
    # Zero is valid in every domain, and never needs an assist.
    return core.latency(Fragment(instructions, dict.fromkeys(core.probes.domain_registers, 0))).value


def fuses(core: CoreExperiment, code: Fragment) -> Reading:
    """Whether the two take one dispatch slot."""
    snippet = core.snippet(code)
    count = slots(core, snippet, 1)
    if not (abs(count - 1) < NEAR or count > 2 - NEAR):
        raise Unsettled(f"the two take {count:.1f} dispatch slots, so fuse at some times and not at others")
    return Reading(round(count) == 1, lines=snippet.lines, instructions=code.instructions)


def slots(core: CoreExperiment, snippet: Snippet, fewest: int) -> float:
    """The dispatch slots of an iteration: the least that two paddings read, since a reading errs upwards."""
    if not core.padding.has_filler:
        raise Unsupported("no filler takes a dispatch slot and nothing else, so slots cannot be counted")
    cycles = max(core.sampler.cycles(snippet, _RATE_BODY).value, _PAIR_CYCLES)
    readings: list[float] = []
    for reading in islice(core.padding.readings(core.mixer.stream(snippet), cycles, fewest), _MOST_PADDINGS):
        readings = sorted([*readings, reading.uops])
        if len(readings) > 1 and readings[1] < fewest + NEAR:
            break
    if len(readings) < 2:
        raise Unsettled("too few paddings count a plain instruction's slots rightly")
    return readings[1]


def bypass(core: CoreExperiment, one: Instruction, other: Instruction) -> Reading:
    """The cycles that a chain loses in going from one domain to the other and back."""
    cycles = _latency(core, (one, other)) - core.once(_latency, (one,)) - core.once(_latency, (other,))
    if abs(cycles - round(cycles)) > NEAR or round(cycles) < 0:
        raise Unsettled(f"the two in one chain take {cycles:.1f} cycles more than apart")
    return Reading(round(cycles), lines=core.snippet(Fragment([one, other])).lines, instructions=[one, other])
