"""The simulated machines' pipeline behind the Meter seam, for any CPU and with costs that a test plants.

What each instruction costs is a scheduling model's value, unless `Design.costs` says otherwise.
"""

import random
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from simulated_hardware import SimulatedHardware

from pyexegesis.analysis.checks import Result
from pyexegesis.arch import load_arch
from pyexegesis.counters.tables import bundled_tables
from pyexegesis.formats.measurements import measurement_of
from pyexegesis.measure.meter import UOPS, Samples
from pyexegesis.measure.session import Session, Settings
from pyexegesis.measure.tasks import OpcodeTask
from pyexegesis.model.processor import resolve
from pyexegesis.tables import load_isa
from rehearsal.core import PORTS
from rehearsal.cores import ZEN3
from rehearsal.pipeline import Flag, Uop, simulate, simulator

MOST_DECODED_UOPS = 4
MICROCODE_SWITCH_CYCLES = 2
simulator()  # once, and not in each worker


class Cost(NamedTuple):
    slots: int  # at dispatch, and entries in the reorder buffer
    uops: tuple[frozenset[str], ...]  # the ports that each executed uop may use
    latency: int = 1
    waits: bool = True  # for its inputs


class Design(NamedTuple):
    cpu: str = "skylake"
    width: int = 4
    buffer: int = 224
    costs: tuple[tuple[str, Cost], ...] = ()
    events: tuple[str, ...] = ()  # UOPS, and the model's names of resources
    counts_executed: bool = False  # what the UOPS counter counts
    nops_fuse: bool = False  # a NOP shares the slot and the entry of an unfused instruction before it
    packs_pairs: bool = False  # an instruction of two uops takes one entry
    noise: float = 0.002


class SimulatedCore:
    def __init__(self, design):
        self.design = design
        self.source = "counters" if design.events else "clock"
        self.events = design.events
        claims = bundled_tables(resolve(design.cpu).arch).counters(design.cpu).claims
        self.claims = {name: claims[name] for name in design.events if name != UOPS}
        self.is_shared = False  # a sibling thread is busy, and the meter can tell
        self.runs = 0
        self._random = random.Random(1)

    def rough_cycles(self, snippet, *sizes):
        return None

    rough_added = brief_cycles = rough_cycles

    def sample(self, snippet, repeats, count, events=(), expected=0):
        self.runs += 1
        cycles, counts = _run(self.design, tuple([line.instruction for line in snippet.lines]))
        cycles += 1 / (self.design.width * repeats)  # the loop's branch
        counted = {event: self._noisy(counts[event], count) for event in events}
        if self.is_shared:
            return Samples((), events=counted, shared=self._noisy(cycles * self._random.uniform(1, 2), count))
        return Samples(self._noisy(cycles, count), events=counted)

    def _noisy(self, value, count):
        """A little scatter, and now and then an interrupt."""
        noise, draw = self.design.noise, self._random
        return [
            value * draw.gauss(1, noise) * (1.2 if draw.random() < 10 * noise else 1) for _ in range(count)
        ]


class Machine:
    """A measuring session on a simulated core, in this process."""

    def __init__(self, design, seed=0, brand=None):
        self.core = SimulatedCore(design)
        self.processor = resolve(design.cpu)
        hardware = SimulatedHardware(lambda _: self.core, design.cpu)
        hardware.brand = brand or hardware.brand
        self.session = Session(self.processor, Settings(seed=seed, hardware=hardware), 0)

    def measure(self, opcode):
        return measurement_of(Result(self.session.run(OpcodeTask(opcode, "uops"))))


def _read_and_written(design, instruction):
    return load_arch(resolve(design.cpu).arch).effects(instruction.opcode).registers(instruction.operands)


@cache
def cost_of(design, instruction):
    opcode, model = instruction.opcode, resolve(design.cpu).model
    if cost := dict(design.costs).get(opcode.name):
        return cost
    reads, writes = _read_and_written(design, instruction)
    if opcode.mnemonic.startswith(("nop", "hint")) or (opcode.name.startswith("XOR") and not reads):
        return Cost(1, (), 0)
    prediction = model.predict(instruction)
    uops = tuple(units for units, cycles in prediction.demands.items() for _ in range(cycles))
    loads_and_computes = "load" in opcode.traits and prediction.uops > 1
    # Intel's models count executed uops. A load fuses with its user, and a store's two with each other.
    fused = (loads_and_computes + ("store" in opcode.traits)) * (
        not design.cpu.startswith(("znver", "neoverse"))
    )
    is_operated_on = "load" in opcode.traits and not set(reads).isdisjoint(writes)
    latency = prediction.latency - model.machine.load_latency * is_operated_on
    return Cost(max(prediction.uops - fused, 1), uops, max(latency, 1))


@cache
def _pipeline(design):
    """Only dispatch, the ports and the reorder buffer limit it."""
    return replace(
        ZEN3,
        retire_width=2 * design.width,
        reorder_buffer=design.buffer,
        scheduler=2 * design.buffer,
        deals_by_cycle=not design.cpu.startswith(("znver", "neoverse")),
    )


@lru_cache(maxsize=4096)
def _packed(design, instruction, ports):
    """One uop carries the latency, so that a chain never waits for a port. `ports` has each one's unit."""
    registers = load_isa(resolve(design.cpu).arch).registers
    reads, writes = (
        [registers[part].root for name in names for part in registers[name].parts or [name]]
        for names in _read_and_written(design, instruction)
    )
    cost = cost_of(design, instruction)
    reads = reads if cost.waits else []
    uops = [
        Uop("".join(PORTS[at] for at, unit in enumerate(ports) if unit in units), reads=reads)
        for units in cost.uops
    ]
    uops += [Uop() for _ in range(cost.slots - len(uops) - 1)]
    uops.append(Uop(latency=cost.latency, reads=reads, writes=writes))
    for uop in uops[: cost.slots]:
        uop.flags |= Flag.SLOT
    if design.packs_pairs and cost.slots == 2:
        uops[1].flags |= Flag.SHARES_ENTRY
    if cost.slots > MOST_DECODED_UOPS:
        uops[-1].stall = 1 + MICROCODE_SWITCH_CYCLES
    uops[-1].leads, uops[0].follows = design.nops_fuse, not (cost.uops or writes)
    return b"".join(uop.packed() for uop in uops)


@lru_cache(maxsize=4096)
def _run(design, instructions):
    """The cycles of an iteration, and each event's count."""
    model, distinct = resolve(design.cpu).model, {*instructions}
    units = {unit for each in distinct for units in cost_of(design, each).uops for unit in units}
    ports = tuple(unit for unit in sorted(units) for _ in range(model.copies_of(unit)))
    packed = {each: _packed(design, each, ports) for each in distinct}
    body = b"".join(map(packed.__getitem__, instructions))
    counted = simulate(_pipeline(design), body, design.width, "", (), ()).counts
    counts = {UOPS: sum(map(counted.get, PORTS)) if design.counts_executed else counted["slots"]}
    for event in set(design.events) - {UOPS}:
        counts[event] = sum(
            counted[PORTS[at]] for at, unit in enumerate(ports) if unit in model.units_of(event)
        )
    return counted["cycles"], counts
