"""What a core does in a cycle: dispatch, decoding, loads, stores and branches."""

from collections.abc import Sequence

from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.mixes import Stream, mixed
from pyexegesis.isa import Line
from pyexegesis.measure.machine.experiment import WHOLE, CoreExperiment, Reading, whole
from pyexegesis.measure.uops.occupancy import last_below
from pyexegesis.measure.uops.padding import FEW_COPIES

_MIX_ROUNDS = 12  # so that the seam between iterations hardly matters
_BEYOND_UOP_CACHE = 16_000  # instructions: no uop cache holds half, and the shortest fit an instruction cache
_CACHED = 400  # instructions: every uop cache holds so many
_CLEAR_SLOWDOWN = 1.15  # less can come from the loop's layout
_STEP = 64  # instructions, to which the uop cache's edge is found
# Of the way from the cached pace to the decoders'. The edge is a slope, and these give its middle and ends.
_SHARES_OF_SLOWDOWN = (0.25, 0.5, 0.75)
_RUNS = 3
_NOT_WHOLE = "no loop reached a whole number, so something else held it back"


def dispatch_width(core: CoreExperiment) -> Reading:
    """Fillers that need no port show it. Additions, loads and vector work together show it if their ports
    outnumber it, and otherwise bound it."""
    padding, probes = core.padding, core.probes
    opcodes = [core.generator.target.one_cycle_chain.opcode.name, probes.load]
    ports = sum(round(core.once(opcode_rate, name).value) for name in opcodes)
    mixes = [
        _mix_rate(core, opcodes),
        _mix_rate(core, [*opcodes, probes.registers["vector_registers"].writer]),
    ]
    best = max(mixes, key=lambda each: each.value)
    if padding.has_filler and padding.width > best.value * (1 - WHOLE):
        return _rate(padding.width, [])
    if best.bound == "exact" and best.value >= ports:
        return best._replace(bound="lower", note="the ports may be what limits every loop")
    return best._replace(instructions=())


def opcode_rate(core: CoreExperiment, opcode: str) -> Reading:
    copies = core.copies(opcode)
    return _rate(core.rate(copies.snippet, len(copies.units)), copies.snippet.lines)


def accesses(core: CoreExperiment) -> Reading:
    return _mix_rate(core, [core.probes.load, core.probes.store])


def _mix_rate(core: CoreExperiment, opcodes: Sequence[str]) -> Reading:
    """Each in proportion to its own rate, so that all their ports are kept equally busy."""
    shares: list[tuple[Stream, int]] = []
    taken: frozenset[str] = frozenset()
    for lane, opcode in enumerate(opcodes, 1):
        rate = max(round(core.once(opcode_rate, opcode).value), 1)
        stream = core.copies(opcode, taken, rate + FEW_COPIES // 2, lane)
        shares.append((stream, _MIX_ROUNDS * rate))
        taken |= stream.taken
    mix = mixed(shares)
    return _rate(core.rate(mix, len(mix.lines)), mix.lines[: len(mix.lines) // _MIX_ROUNDS])


def _rate(rate: float, lines: Sequence[Line]) -> Reading:
    instructions = [line.instruction for line in lines if line.instruction]
    if (count := whole(rate)) or (rate < 1 and whole(1 / rate)):
        return Reading(count or 1 / round(1 / rate), lines=lines, instructions=instructions)
    return Reading(rate, WHOLE * rate, "lower", _NOT_WHOLE, lines, instructions)


def decode_width(core: CoreExperiment) -> Reading:
    """In a loop that no uop cache holds. The shortest instructions ask least of fetching."""
    rates = [
        _rate(1 / _cycles_each(core, line, _BEYOND_UOP_CACHE), [line]) for line in _unfused_fillers(core)
    ]
    # What is left of a loop in the uop cache adds a fraction.
    best = max(rates, key=lambda each: (round(each.value), each.bound == "exact"))
    if best.value * _CLEAR_SLOWDOWN > core.once(dispatch_width).value:
        return best._replace(bound="lower", note="decoding keeps up with dispatch")
    return best


def uop_cache(core: CoreExperiment) -> Reading:
    """The longest loop that runs faster than the decoders could feed it."""
    edges = []
    for line in _unfused_fillers(core):
        fast, slow = (_cycles_each(core, line, count) for count in (_CACHED, _BEYOND_UOP_CACHE))
        if slow > fast * _CLEAR_SLOWDOWN:
            limits = [fast + share * (slow - fast) for share in _SHARES_OF_SLOWDOWN]
            early, middle, late = (_longest_loop(core, line, limit) for limit in limits)
            edges.append((middle, max(late - early, _STEP) / 2, line))
    if not edges:
        raise Unsupported("long loops run as fast as short ones, so no uop cache shows")
    size, uncertainty, line = max(edges)
    return Reading(size, uncertainty, "lower", "what it holds depends on how the code is encoded", [line])


def _longest_loop(core: CoreExperiment, line: Line, limit: float) -> int:
    steps = last_below(
        lambda count: _cycles_each(core, line, count * _STEP),
        limit,
        _CACHED // _STEP,
        _BEYOND_UOP_CACHE // _STEP,
    )
    return steps * _STEP


def _unfused_fillers(core: CoreExperiment) -> list[Line]:
    """Those that beat dispatch share their slots."""
    width = core.once(dispatch_width).value
    lines = filter(None, core.mixer.fillers(frozenset()))
    if unfused := [line for line in lines if width * (1 + WHOLE) * _cycles_each(core, line, _CACHED) > 1]:
        return unfused
    raise Unsupported("every kind of filler shares its slot with the next")


def _cycles_each(core: CoreExperiment, line: Line, count: int) -> float:
    snippet = core.plain.snippet._replace(lines=(line,))
    return min(core.sampler.cycles(snippet, count).value for _ in range(_RUNS))
