"""The uops that a core makes of an instruction."""

import re
from functools import cache

from rehearsal.core import Core
from rehearsal.costs import Cost, Step, cost_of, step_on
from rehearsal.decoded import LOADED, Decoded
from rehearsal.pipeline import Flag, Uop

_MICROCODE_WIDTH = 4
_BETWEEN, _ASIDE = "(between)", "(aside)"


def _uop(step: Step, **fields: object) -> Uop:
    return Uop(step.ports, step.latency, unit=step.unit, hold=step.hold, **fields)


def cost(core: Core, decoded: Decoded) -> Cost:
    return cost_of(core, decoded.mnemonic, decoded.form, decoded.bits)


def microcode_cycles(core: Core, slots: int) -> int:
    """For which the front end delivers nothing else."""
    return -(-slots // _MICROCODE_WIDTH) + core.microcode_switch if slots > core.most_decoded else 0


@cache
def uops_of(core: Core, decoded: Decoded) -> tuple[Uop, ...]:
    found = cost(core, decoded)
    is_access = decoded.loads or decoded.stores
    only_moves = is_access and bool(found.words & {"move", "free"})
    work = [] if only_moves else _work(core, decoded, found)
    loads = _loads(core, decoded, found, only_moves) if decoded.loads else []
    stores = _stores(core, decoded, found, bool(work or loads)) if decoded.stores else []
    uops = [*loads, *work, *stores]
    if pointer := decoded.pointer:
        step = Step("", 0) if decoded.pointer_is_free else step_on(core, "alu", 0)
        uops.append(_uop(step, reads=[*filter(None, pointer[2:4])], writes=[pointer.result], value=pointer))

    # A load shares the slot of the uop that uses it, and a store's address that of its data.
    slots = found.numbers.get("slots", max(len(found.steps), 1) if work else 1)
    if work and not work[-1].ports:
        slots = 1
    if stores and (work or loads):
        slots += core.slots_for_update - 1
    if core.unlaminates and decoded.unlaminates and decoded.loads and work:
        slots += 1
    uops += [Uop() for _ in range(slots - len(uops))]
    for uop in uops[:slots]:
        uop.flags |= Flag.SLOT
        uop.tallies |= {"vector_slots"} if decoded.bits else set()
    for uop in uops:
        if decoded.results and decoded.results[0] in uop.writes and (uop.ports or uop.latency):
            uop.queue = decoded.file

    first, last = uops[0], uops[-1]
    access = {(True, False): "loads", (False, True): "stores", (True, True): "load_stores"}
    first.tallies |= {"instructions", access.get((decoded.loads, decoded.stores), "instructions")}
    first.tallies |= {"branches"} if decoded.flow else set()
    first.flags |= Flag.FENCE if "fence" in found.words else 0
    last.flags |= Flag.PREDICTED if decoded.flow and decoded.value and not decoded.is_taken else 0
    first.flags |= Flag.TAKEN if decoded.is_taken else 0
    if cycles := microcode_cycles(core, slots):
        first.flags |= Flag.MICROCODE
        last.stall = max(cycles - (slots - 1) // core.dispatch_width, 1)
    for kind, (leader, follower) in enumerate(core.fusions):
        if not decoded.stores and re.fullmatch(leader, decoded.mnemonic):
            last.leads |= 1 << kind
        if re.fullmatch(follower, decoded.mnemonic):
            first.follows |= 1 << kind
    if decoded.flow == "branch" and decoded.mnemonic not in ("cbz", "cbnz", "tbz", "tbnz"):
        first.flags |= Flag.BRANCH
    return tuple(uops)


def _work(core: Core, decoded: Decoded, found: Cost) -> list[Uop]:
    """All but the accesses to memory."""
    sources, results, value = list(decoded.sources), list(decoded.results), {}
    if decoded.value:
        value = {"value": decoded.value}
    if decoded.repeated and re.fullmatch(core.zero_idioms, decoded.mnemonic):
        return [Uop(writes=results, **value)]
    if decoded.repeated and re.fullmatch(core.dependency_breakers, decoded.mnemonic):
        sources.remove(decoded.repeated)
    if "move" in found.words and decoded.is_whole_move:
        return [Uop(reads=sources, writes=results, **value)]
    if core.folds_constants and decoded.adds_constant:
        return [
            Uop(latency=1, reads=sources, writes=results[1:]),
            Uop(reads=sources, writes=results[:1], **value),
        ]
    if not found.steps:
        return [Uop(reads=sources, writes=results, **value)]
    if results and re.fullmatch(core.false_dependencies, decoded.mnemonic):
        sources.append(results[0])
    sources += [LOADED] * decoded.loads
    results += [LOADED] * decoded.stores

    domain = next(iter(found.words & {"int", "fp"}), "")
    flags = Flag.VECTOR if decoded.bits else 0
    aside = [_uop(step, reads=[_ASIDE], flags=flags) for step in found.steps if step.is_aside]
    chain = [
        _uop(step, reads=[_BETWEEN], writes=[_BETWEEN], flags=flags, domain=domain)
        for step in found.steps
        if not step.is_aside
    ]
    chain[0].reads, chain[-1].writes = sources, results
    if decoded.value:
        chain[-1].value = decoded.value
    if "accumulator" in found.numbers and decoded.accumulator and sources.count(decoded.accumulator):
        chain[0].reads = sorted(sources, key=lambda name: name != decoded.accumulator)
        chain[0].early = chain[0].latency - found.numbers["accumulator"]
    if "div" in decoded.mnemonic and not decoded.bits:
        chain[0].tallies |= {"divisions"}
    # The uops aside are the younger, and need the sources as they were before the results replaced them.
    return [*[Uop(reads=sources, writes=[_ASIDE])] * bool(aside), *chain, *aside]


def _loads(core: Core, decoded: Decoded, found: Cost, only_moves: bool) -> list[Uop]:
    bits = decoded.bits
    latency = found.numbers.get("load", core.vector_load_latency[bits] if bits else core.load_latency)
    step = step_on(core, "vector_load" if bits else "load", bits, latency)
    reads = [*decoded.address_sources, *(decoded.sources if only_moves else ())]
    writes = decoded.results if only_moves and not decoded.stores else [LOADED]
    loads = [_uop(step, reads=reads) for _ in range(found.numbers.get("accesses", 1))]
    loads[-1].writes, loads[-1].flags, loads[-1].value = writes, Flag.LOAD, decoded.address
    return loads


def _stores(core: Core, decoded: Decoded, found: Cost, is_computed: bool) -> list[Uop]:
    bits = decoded.bits
    is_indexed = decoded.address.right and "indexed_address" in core.sets
    address = step_on(core, "indexed_address" if is_indexed else "address", bits)
    data = step_on(core, "vector_data" if bits else "data", bits)
    stores = []
    for _ in range(found.numbers.get("accesses", 1)):
        stores.append(_uop(address, reads=decoded.address_sources, queue="store"))
        stores.append(_uop(data, reads=[LOADED] if is_computed else decoded.sources))
    stores[-1].flags, stores[-1].value = Flag.STORE, decoded.address
    return stores
