"""What `machine` found on a simulated core, against that core's truth."""

from collections.abc import Iterable, Iterator

from pyexegesis.arch.example import example_instruction
from pyexegesis.core.facts import Fact
from pyexegesis.tables import load_isa
from rehearsal.core import Core
from rehearsal.truth import Truth
from rehearsal.uops import uops_of

_FIELDS = {"taken_branches_per_cycle": "taken_branches", "reload_latency": "store_forwarding"}


def wrong_facts(core: Core, facts: Iterable[Fact]) -> Iterator[str]:
    """Each value that is further from the truth than its own uncertainty; for a bound, only above it."""
    for fact in facts:
        truth = None if fact.value is None else truth_of(core, fact)
        if truth is not None:
            excess = fact.value - truth
            if excess > fact.uncertainty or (-excess > fact.uncertainty and fact.bound == "exact"):
                yield f"{fact.kind} {fact.name} is {truth}, and read as {fact.value} ({fact.bound})"


def truth_of(core: Core, fact: Fact) -> float | None:
    """None where the core has no such field."""
    isa = load_isa(core.arch)
    truths = [Truth(core, isa.parse_instruction(text)) for text in fact.instructions]
    uops = [uops_of(core, truth.decoded) for truth in truths]
    match fact.kind:
        case "parameter" if (
            fact.name.endswith("_per_cycle") and len({e.decoded.mnemonic for e in truths}) == 1
        ):
            return None if fact.name == "accesses_per_cycle" else 1 / truths[0].inverse_throughput
        case "parameter":
            return getattr(core, _FIELDS.get(fact.name, fact.name), None)
        case "port_set":
            blocker = example_instruction(isa.opcode(fact.related["opcodes"].split()[0]), isa)
            truth = Truth(core, blocker)
            # A store has several uops, and a unit behind its ports, such as the cache's, is a set of one.
            sizes = [*map(len, truth.port_usage), *[1] * bool(truth.held)]
            return min(sizes, key=lambda size: abs(size - fact.value))
        case "fusion":
            return bool(uops[0][-1].leads & uops[1][0].follows)
        case "bypass":
            return 2 * core.bypass_delay * ({each[-1].domain for each in uops} == {"int", "fp"})
        case "eliminated_move":
            return not truths[0].port_usage
    repeated = truths[0].decoded.repeated
    return not any(repeated in uop.reads for uop in uops[0]) if repeated else not truths[0].port_usage
