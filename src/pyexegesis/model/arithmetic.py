"""Latency, throughput and delays from a class or an itinerary, by the rules of LLVM's MCSchedModel."""

from collections.abc import Mapping

from pyexegesis.model.types import Itinerary, Machine, ReadAdvance, Resource, SchedClass, WriteLatency


def latency(entry: SchedClass) -> int:
    """The longest write; but the first negative one, which means "unknown", if there is one."""
    cycles = [write.cycles for write in entry.writes]
    return next((value for value in cycles if value < 0), max(cycles, default=0))


def reciprocal_throughput(entry: SchedClass, resources: Mapping[str, Resource], issue_width: int) -> float:
    held = [
        (use.release - use.acquire) / max(resources[use.resource].units, 1)
        for use in entry.uses
        if use.release > use.acquire
    ]
    return max(held, default=entry.uops / issue_width)


def forwarding_delay(entry: SchedClass, write_id: int = 0) -> int:
    """How much earlier than the others the earliest operand is needed."""
    return -min([0, *(advance.cycles for advance in entry.advances if advance.write_id == write_id)])


def bypass_delay(entry: SchedClass) -> int:
    """The first read advance that names the class's own longest write."""
    longest = max([WriteLatency(0), *entry.writes], key=lambda write: write.cycles)
    return next((advance.cycles for advance in entry.advances if advance.write_id == longest.write_id), 0)


def write_of(entry: SchedClass, def_index: int) -> WriteLatency:
    """A result that has no write of its own takes the whole latency, as it does in llvm-mca."""
    return entry.writes[def_index] if def_index < len(entry.writes) else WriteLatency(latency(entry))


def read_advance(entry: SchedClass, use_index: int, write_id: int) -> int:
    for advance in entry.advances:
        if advance.use_index == use_index and advance.write_id in (0, write_id):
            return advance.cycles
    return 0


def default_latency(machine: Machine, loads: bool) -> int:
    """What the compiler assumes of an instruction that the model says nothing about."""
    return machine.load_latency if loads else 1


def default_throughput(machine: Machine) -> float:
    """Of an instruction that uses no resource. Itineraries ignore the machine's own width."""
    by_itinerary = machine.has_itineraries and not machine.has_classes
    return 1 / max((Machine() if by_itinerary else machine).issue_width, 1)


def itinerary_latency(itinerary: Itinerary) -> int:
    """The last operand's cycle or, with no operand cycles, the end of the last stage."""
    start = end = 0
    for stage in itinerary.stages:
        end = max(end, start + stage.cycles)
        start += stage.cycles if stage.next_cycles < 0 else stage.next_cycles
    return max(itinerary.operand_cycles, default=end)


def itinerary_throughput(itinerary: Itinerary) -> float:
    held = [stage.cycles / len(stage.units) for stage in itinerary.stages if stage.cycles and stage.units]
    return max(held, default=1 / Machine().issue_width)


def itinerary_as_class(itinerary: Itinerary, defs: int) -> SchedClass:
    """The writes and read advances that give an itinerary's operand latencies.

    A result of cycle D reaches an operand of cycle U in D - U + 1 cycles, and one sooner over a bypass.
    """
    cycles = itinerary.operand_cycles
    bypasses = itinerary.bypasses + (0,) * len(cycles)
    advances = []
    for use_index, (cycle, bypass) in enumerate(zip(cycles[defs:], bypasses[defs:], strict=False)):
        advances += [ReadAdvance(use_index, bypass, cycle)] * bool(bypass)
        advances.append(ReadAdvance(use_index, 0, cycle - 1))
    writes = [*map(WriteLatency, cycles[:defs], bypasses), WriteLatency(itinerary_latency(itinerary))]
    return SchedClass(itinerary.name, itinerary.uops, tuple(writes), advances=tuple(advances))
