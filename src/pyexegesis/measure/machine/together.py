"""What instructions cost together, or with particular operands, beyond what each opcode costs alone."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from statistics import median

from pyexegesis.arch import load_arch
from pyexegesis.arch.core_probes import Fragment
from pyexegesis.arch.pipeline import LINE
from pyexegesis.arch.pipeline_probes import PipelineProbes, Shape
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Instruction
from pyexegesis.measure.machine.experiment import WHOLE, CoreExperiment, Reading, whole
from pyexegesis.measure.machine.memory import trip
from pyexegesis.measure.machine.rates import dispatch_width
from pyexegesis.measure.machine.sharing import third_input_share, uneven_dealing
from pyexegesis.measure.sampling import BODY

_RUNS = 3  # bodies of different lengths, which fall into different patterns of contention
_BODY_STEP = 24
# Instructions in a cache line. No core is held back by fewer than the first, and they are close where
# compiled code lies.
_DENSITIES = (8, 10, 12, 13, 14, 15, 16, 17, 18, 20, 22, 24, 26, 28, 32, 40, 48, 64)
_LINKS = 11  # so many that the start of their chain hardly counts
_WAITING = (24, 48, 96)  # links in a chain, from about the longest in compiled loops
_CLEARLY_SLOWER = 1.15
_UNMERGED = 1.5  # times a merged store's cycles: at least two merge, if any do
_SIZE_UNCERTAINTY = 0.2  # of a scheduler's size: chains of twice the length give so much more
_GROUP = 4  # of each kind of load in turn: any dispatch group then holds an uneven share of them
_MOST_VECTOR_PORTS = 4  # of any core so far: moves that run no faster may be waiting for ports
_FEW_COPIES = 8  # of a store and its load: a predictor has room for so many
_SHARE_UNCERTAINTY = 0.15  # of a slot or a port: loops of other lengths differ by so much


def parameters(probes: PipelineProbes) -> dict[str, Callable[[CoreExperiment], Reading]]:
    return {
        "dense_code_width": dense_code_width,
        "vector_dispatch_width": vector_dispatch_width,
        "dependent_slots": lambda core: core.once(dependent_slots),
        **{f"{name}_scheduler": partial(scheduler, code=code) for name, code in probes.waiting.items()},
        "contended_chain": contended_chain,
        "multiply_slots": multiply_slots,
        "vector_load_port_share": vector_load_port_share,
        "uneven_dealing": uneven_dealing,
        "third_input_share": third_input_share,
        "split_load_cycles": partial(split_cycles, split=probes.split_load, plain=probes.load),
        "split_store_cycles": partial(split_cycles, split=probes.split_store, plain=probes.store),
        "store_commit_bytes": store_commit_bytes,
        "predicted_reload_latency": predicted_reload_latency,
        "update_forwarding": update_forwarding,
        "blocked_load_cycles": blocked_load_cycles,
        "locked_update": locked_update,
        "stack_sync_latency": stack_sync_latency,
        **{f"{name}_delay": partial(shape_delay, shape=shape) for name, shape in probes.shapes.items()},
    }


def _probes(core: CoreExperiment) -> PipelineProbes:
    host = core.session.host
    return load_arch(host.arch).pipeline().probes(host.features)


def _snippet(core: CoreExperiment, instructions: Sequence[Instruction]) -> Snippet:
    return core.snippet(Fragment(instructions, core.once(_probes).registers))


def _cycles(core: CoreExperiment, *instructions: Instruction) -> float:
    """The usual pace of a long loop, and not its luckiest."""
    snippet = _snippet(core, instructions)
    return median(core.sampler.cycles(snippet, BODY - run * _BODY_STEP).value for run in range(_RUNS))


def _reading(core: CoreExperiment, value: float, code: Sequence[Instruction], **related: float) -> Reading:
    lines = list(dict.fromkeys(_snippet(core, code).lines))
    uncertainty = max(WHOLE * value, _SHARE_UNCERTAINTY)
    return Reading(whole(value) or round(value, 2), uncertainty, lines=lines, related=related)


def dense_code_width(core: CoreExperiment) -> Reading:
    """A uop cache hands over part of one cache line in a cycle, so some lengths of instruction waste slots.

    For each number of instructions in a line, it notes the cycles that the line takes.
    """
    if not (fillers := core.once(_probes).by_length):
        raise Unsupported("all instructions are of one length")
    cycles = {
        count: _cycles(core, *[fillers[size] for size in _lengths(count, list(fillers))])
        for count in _DENSITIES
    }
    worst = min(cycles, key=lambda count: count / cycles[count])
    related = {f"cycles_for_{count}": round(each, 2) for count, each in cycles.items()}
    return _reading(core, worst / cycles[worst], list(fillers.values()), **related)


def _lengths(count: int, choices: Sequence[int]) -> list[int]:
    """So many that fill a line, as evenly as the choices allow."""
    lengths: list[int] = []
    for left in range(count, 0, -1):
        share = (LINE - sum(lengths)) / left
        lengths.append(min(choices, key=lambda size: (abs(size - share), size)))
    return lengths


def vector_dispatch_width(core: CoreExperiment) -> Reading:
    """Moves that need no port show it."""
    move = core.once(_probes).vector_move
    rate = 1 / _cycles(core, move)
    if rate <= _MOST_VECTOR_PORTS * (1 + WHOLE):
        raise Unsupported("vector moves are no faster than the vector ports")
    return _reading(core, rate, [move])


def _slots_beside(core: CoreExperiment, code: Sequence[Instruction], others: int) -> float:
    """The turns on the integer ports that the code takes, among so many that keep them busy."""
    other = core.once(_probes).other
    alone = core.once(_cycles, other)
    if alone * core.once(dispatch_width).value < 1 + 2 * WHOLE:
        raise Unsupported("the integer ports keep up with dispatch, so time cannot show their use")
    return _cycles(core, *code, *[other] * others) / alone - others


def _ports(core: CoreExperiment) -> int:
    return round(1 / core.once(_cycles, core.once(_probes).other))


def dependent_slots(core: CoreExperiment) -> Reading:
    """The turns on a port that are lost when arithmetic waits for arithmetic that itself waited for none."""
    probes, ports = core.once(_probes), _ports(core)

    def lost(*code: Instruction) -> float:
        return max(_slots_beside(core, code, ports) - len(code), 0)

    near = lost(probes.start, probes.link)
    far = lost(probes.start, *[probes.other] * 2 * ports, probes.link)
    later = max(_slots_beside(core, [probes.start, *[probes.link] * _LINKS], 0) - _LINKS - 1 - near, 0)
    related = {"distance": 2 * ports + 1, "far": round(far, 2), "later_link": round(later / (_LINKS - 1), 2)}
    return _reading(core, near, [probes.start, probes.link], **related)


def scheduler(core: CoreExperiment, code: Fragment) -> Reading:
    """How many uops can wait for their inputs, from short chains that overlap only as far as they fit.

    By Little's law, that is the sum of their waits over the cycles that they take. Where the ports are nearly
    as slow, the two limits add as the sides of a right triangle do.
    """
    start, link = code.instructions
    latency = core.latency(code._replace(instructions=[link])).value
    alone = core.sampler.cycles(core.snippet(code._replace(instructions=[start]))).value
    for count in _WAITING:
        snippet = core.snippet(code._replace(instructions=[start, *[link] * (count - 1)]))
        cycles = median(core.sampler.cycles(snippet, BODY + run * count).value for run in range(_RUNS))
        on_ports = alone * (count + _lost_in_chain(core, start, count))
        if cycles > on_ports * _CLEARLY_SLOWER:
            size = (latency - on_ports / count) * count * (count - 1) / 2 / math.sqrt(cycles**2 - on_ports**2)
            note = "chains never fill a scheduler evenly"
            return Reading(round(size), _SIZE_UNCERTAINTY * size, "lower", note, snippet.lines[:2])
    raise Unsupported(f"chains of {_WAITING[-1]} overlap as far as the ports allow")


def _lost_in_chain(core: CoreExperiment, start: Instruction, count: int) -> float:
    with suppress(Unsupported):
        if start == core.once(_probes).start:
            lost = core.once(dependent_slots)
            return lost.value + float(lost.related["later_link"]) * (count - 2)
    return 0


def contended_chain(core: CoreExperiment) -> Reading:
    """The cycles a link of one-cycle chains that keep two thirds of the integer ports busy."""
    chains = core.once(_probes).chains[: max(2 * _ports(core) // 3, 1)]
    snippet = _snippet(core, chains)
    cycles = median(core.sampler.cycles(snippet, BODY - run * _BODY_STEP).value for run in range(3 * _RUNS))
    busy = round(len(chains) / _ports(core), 2)
    return Reading(round(cycles, 2), WHOLE * cycles, lines=snippet.lines, related={"busy": busy})


def multiply_slots(core: CoreExperiment) -> Reading:
    """A slow result may keep a quick one from its port's bus."""
    multiply = core.once(_probes).multiply
    return _reading(core, _slots_beside(core, [multiply], 2 * _ports(core) - 1), [multiply])


def vector_load_port_share(core: CoreExperiment) -> Reading:
    """The share of other loads that go to the ports of vector loads, though those are the busier."""
    probes = core.once(_probes)
    vector, scalar = (_cycles(core, each) for each in (probes.vector_load, probes.load))
    if scalar > vector * (1 - 2 * WHOLE):
        raise Unsupported("vector loads have all the ports of other loads")
    code = [probes.vector_load] * _GROUP + [probes.load] * _GROUP
    alone = max(_cycles(core, probes.vector_load, probes.load) / vector - 1, 0)
    return _reading(core, max(_cycles(core, *code) / vector / _GROUP - 1, 0), code, alone=round(alone, 2))


def split_cycles(core: CoreExperiment, split: Instruction, plain: Instruction) -> Reading:
    """Of an access that crosses a cache line, as a multiple of another's."""
    return _reading(core, _cycles(core, split) / _cycles(core, plain), [split])


def store_commit_bytes(core: CoreExperiment) -> Reading:
    """A cache may take one write a cycle, into which stores in a row merge if they share an aligned block.

    It notes the cycles of a write, and whether a store that a load reads from has one to itself.
    """
    probes = core.once(_probes)
    plain = _cycles(core, probes.store)
    apart = {step: _cycles(core, probes.store, other) / 2 for step, other in probes.next_stores.items()}
    if (write := apart[LINE]) < plain * _UNMERGED:
        raise Unsupported("stores to separate cache lines are as quick as those to one")
    size = min(step for step, cycles in apart.items() if cycles > (plain + write) / 2)
    is_alone = _cycles(core, probes.store, probes.reload) > write * (1 - 2 * WHOLE)
    related = {"write_cycles": round(write, 2), "reloaded_alone": float(is_alone)}
    return Reading(
        size, lines=_snippet(core, [probes.store, probes.next_stores[size]]).lines, related=related
    )


def predicted_reload_latency(core: CoreExperiment) -> Reading:
    """Through another base register, so that only a predictor can pair the load with the store."""
    rebased, slow = core.once(_probes).rebased, core.probes.trips.slow
    snippet = core.snippet(rebased._replace(instructions=[*rebased.instructions, slow]))
    runs = [core.sampler.cycles(snippet, (_FEW_COPIES + run) * len(snippet.lines)) for run in range(_RUNS)]
    cycles = median(run.value for run in runs) - core.latency(Fragment([slow])).value
    return Reading(max(round(cycles), 0), lines=snippet.lines)


def update_forwarding(core: CoreExperiment) -> Reading:
    if (update := core.once(_probes).update) is None:
        raise Unsupported("no plain instruction both loads and stores")
    return trip(core, update)


def blocked_load_cycles(core: CoreExperiment) -> Reading:
    """A load that cannot be forwarded waits until its store is in the cache, after all before it retire."""
    code = core.once(_probes).blocked.instructions
    return _reading(core, _cycles(core, *code), code)


def locked_update(core: CoreExperiment) -> Reading:
    if (locked := core.once(_probes).locked) is None:
        raise Unsupported("this instruction set has no lock prefix")
    snippet = _snippet(core, [locked[1]])
    [line] = snippet.lines
    lines = (line._replace(code=locked[0] + line.code, text=f"lock {line.text}"),)
    cycles = core.sampler.cycles(snippet._replace(lines=lines), _BODY_STEP)
    return Reading(whole(cycles.value) or round(cycles.value, 1), cycles.uncertainty, lines=lines)


def stack_sync_latency(core: CoreExperiment) -> Reading:
    """What a stack engine adds to arithmetic on the stack pointer; and which other uses wait for it too."""
    if (stack := core.once(_probes).stack) is None:
        raise Unsupported("this instruction set has no push and pop")
    update = trip(core, stack.update)
    uses = {use: float(core.latency(code).value > update.value + 1 / 2) for use, code in stack.uses.items()}
    return update._replace(value=max(update.value - 1, 0), related=uses)


def shape_delay(core: CoreExperiment, shape: Shape) -> Reading:
    """The cycles that such operands add to a chain, or save; and what they cost among others."""

    def delay(chain: Fragment, plain: Fragment) -> int:
        return round(core.latency(chain).value - core.latency(plain).value)

    cycles = delay(shape.chain, shape.plain)
    related: dict[str, float] = {"index": delay(*shape.by_index)} if shape.by_index else {}
    if copies := shape.copies:
        related["inverse_throughput"] = round(_cycles(core, *copies) / len(copies), 2)
        others = [core.once(_probes).other] * 2 * _ports(core)
        with suppress(Unsupported):
            code = [each for copy in copies for each in (copy, *others)]
            related["slots"] = round(_slots_beside(core, code, 0) / len(copies) - len(others), 1)
    return Reading(
        cycles, lines=core.snippet(Fragment(copies[:1]) if copies else shape.chain).lines, related=related
    )
