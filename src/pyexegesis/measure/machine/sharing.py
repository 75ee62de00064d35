"""What two opcodes lose together, where an ideal spread over their ports would lose nothing."""

from itertools import combinations
from statistics import median

from pyexegesis.arch import load_arch
from pyexegesis.arch.target import Unsupported
from pyexegesis.code.generate.mixes import Stream, mixed
from pyexegesis.core.ports import overlap_in_part
from pyexegesis.measure.machine.experiment import WHOLE, CoreExperiment, Reading, whole
from pyexegesis.measure.machine.port_sets import WIDTHS, settled_map
from pyexegesis.measure.machine.rates import dispatch_width, opcode_rate
from pyexegesis.model.pressure import ideal_and_even

_ROUNDS = 12  # so that the seam between iterations hardly matters
_PROPORTIONS = ((1, 1), (1, 2), (2, 1))  # each falls into its own pattern of contention
_COPIES = 4  # of each of two streams, for which any register file has room
_CLEARLY_SLOWER = 1.15


def uneven_dealing(core: CoreExperiment) -> Reading:
    """Where two sets overlap in part: how far their mix runs from the ideal spread, which is 0, towards
    one in which each uop takes any of its ports at random, which is 1."""
    blockers = [each for each in settled_map(core, WIDTHS[0]).blockers if not each.accesses_memory]
    slot, shares = 1 / core.once(dispatch_width).value, {}
    for one, other in combinations(sorted(blockers, key=lambda each: each.name), 2):
        if not overlap_in_part(one.ports, other.ports):
            continue
        first = core.copies(one.opcode, most=_COPIES)
        second = core.copies(other.opcode, first.taken, _COPIES, 2)
        found = []
        for ours, theirs in _PROPORTIONS:
            ideal, even = ideal_and_even(one.ports, ours, other.ports, theirs)
            if even > ideal * _CLEARLY_SLOWER and ideal > (ours + theirs) * slot * (1 + WHOLE):
                found.append((_cycles(core, (first, ours), (second, theirs)) - ideal) / (even - ideal))
        if found:
            shares[f"{one.name}+{other.name}"] = round(min(max(median(found), 0), 1), 2)
    if not shares:
        raise Unsupported("no two sets that are narrower than dispatch overlap in part")
    spread = (max(shares.values()) - min(shares.values())) / 2
    return Reading(round(median(shares.values()), 2), max(spread, 2 * WHOLE), related=shares)


def third_input_share(core: CoreExperiment) -> Reading:
    """The turns of a vector store that a uop of three inputs takes, where they share a register read port."""
    host = core.session.host
    opcode = core.generator.isa.opcode(load_arch(host.arch).pipeline().probes(host.features).three_inputs)
    if missing := host.missing(opcode):
        raise Unsupported(f"{opcode.name} {missing}")
    stores = core.copies(core.probes.vector_store, most=1)
    copies = core.copies(opcode.name, stores.taken, lane=2)
    own, store = (1 / core.once(opcode_rate, each).value for each in (opcode.name, core.probes.vector_store))
    cycles = _cycles(core, (copies, 1), (stores, 1))
    share = cycles / store - 1 if cycles > max(own, store) * _CLEARLY_SLOWER else 0
    lines = [copies.snippet.lines[0], stores.snippet.lines[0]]
    return Reading(whole(share) or round(share, 2), 2 * WHOLE, lines=lines)


def _cycles(core: CoreExperiment, *shares: tuple[Stream, int]) -> float:
    """For so many copies of each."""
    return 1 / core.rate(mixed([(stream, _ROUNDS * count) for stream, count in shares]), _ROUNDS)
