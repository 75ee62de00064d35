"""What the renamer does with particular instructions, and what it costs to pass a result between units."""

from collections.abc import Sequence

from pyexegesis.arch.core_probes import Fragment, Trial
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Instruction
from pyexegesis.measure.machine.experiment import CHAIN_BODY, CoreExperiment, Reading, Unsettled
from pyexegesis.measure.machine.rates import dispatch_width, opcode_rate

# Of the slow links' latency. A chain that is cut runs at their throughput, and any other takes all of it.
_CUT_BELOW, _WHOLE_ABOVE = 0.8, 0.97
# A busy sibling slows a chain by a tenth or so, and at most doubles a throughput of a third of the latency.
_CUT_WHEN_SHARED = 0.6
# Cycles a move. Some renamers miss one now and then, and a move that executes takes a whole cycle.
_ELIMINATED_BELOW, _EXECUTED_ABOVE = 0.45, 0.7
_MOVES_IN_LOOP = 2
_FASTER = 1.08  # than all the ports that could run it: half a port in six
_NEAR = 0.3  # to a whole number of slots or cycles
_LEAST_PADDINGS = 10  # more than a dispatch group has places
_AGREEING_PADDINGS = 4  # a front end that stalls wastes the same slots at a few
_PAIR_CYCLES = 2  # no pair or trip of two dependent one-cycle instructions takes longer


def breaks_dependency(core: CoreExperiment, trial: Trial) -> Reading:
    if not trial.loop:
        return _with_throughput(core, _needs_no_port(core, trial))
    slow, loop = (
        core.sampler.cycles(core.snippet(Fragment(each)), CHAIN_BODY, latency_bound=True)
        for each in (trial.slow, trial.loop)
    )
    share = loop.value / slow.value
    if (slow.shared or loop.shared) and _CUT_WHEN_SHARED <= share <= 1:
        share = _latency(core, trial.loop) / _latency(core, trial.slow)
    if _CUT_BELOW <= share < _WHOLE_ABOVE:
        raise Unsettled(f"a chain through it takes {share:.0%} of its latency, so is neither cut nor whole")
    return _with_throughput(core, _reading(core, trial, share < _CUT_BELOW))


def is_eliminated(core: CoreExperiment, trial: Trial) -> Reading:
    latency = core.once(_latency, tuple(trial.slow))
    cycles = (_latency(core, trial.loop) - latency) / _MOVES_IN_LOOP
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
    return Reading(slots(core, snippet, 1) == 1, lines=snippet.lines, instructions=code.instructions)


def slots(core: CoreExperiment, snippet: Snippet, fewest: int) -> int:
    """The dispatch slots of an iteration. A reading errs upwards, so more than the fewest take more proof."""
    if not core.padding.has_filler:
        raise Unsupported("no filler takes a dispatch slot and nothing else, so slots cannot be counted")
    cycles = max(core.sampler.cycles(snippet, CHAIN_BODY).value, _PAIR_CYCLES)
    readings: list[float] = []
    padded = core.padding.readings(core.mixer.stream(snippet), cycles, fewest)
    # The later paddings are longer, and so hide a front end that long immediates hold back.
    for reading in padded:
        readings.append(reading.uops)
        if sum(abs(each - fewest) < _NEAR for each in readings) > 1:
            return fewest
        least = round(min(readings))
        agreeing = sum(abs(each - least) < _NEAR for each in readings)
        if least > fewest and len(readings) >= _LEAST_PADDINGS and agreeing >= _AGREEING_PADDINGS:
            return least
    raise Unsettled("its dispatch slots differ from one padding to the next")


def bypass(core: CoreExperiment, one: Instruction, other: Instruction) -> Reading:
    """The cycles that a chain loses in going from one domain to the other and back."""
    cycles = _latency(core, (one, other)) - core.once(_latency, (one,)) - core.once(_latency, (other,))
    if abs(cycles - round(cycles)) > _NEAR or round(cycles) < 0:
        raise Unsettled(f"the two in one chain take {cycles:.1f} cycles more than apart")
    return Reading(round(cycles), lines=core.snippet(Fragment([one, other])).lines, instructions=[one, other])
