"""What a measured core does with instructions together: in its front end, its ports and through memory."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.abi import GPRS
from pyexegesis.arch.pipeline import StackUse
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.model.chains import Dependency
from pyexegesis.model.dataflow import MOST_REMEMBERED, operations_of
from pyexegesis.model.fitted import LOCK, LOCKED_UPDATE, MEMORY, TAKEN, FittedModel
from pyexegesis.model.forwarding import LINE, Addresses, Forward
from pyexegesis.model.operations import Operation, Part, Read, Write
from pyexegesis.model.pressure import Demands
from pyexegesis.tables import InstructionSet

FRONT_END = frozenset({TAKEN})


class Together(NamedTuple):
    operations: list[Operation]  # as fusion and the stack engine leave them
    links: list[Dependency]  # through memory
    holds: dict[str, float]  # cycles on what is no port, by name


class Pipeline:
    def __init__(self, model: FittedModel, isa: InstructionSet) -> None:
        self._model, self._isa, self._rules = model, isa, load_arch(isa.arch).pipeline()
        self._addresses = Addresses(isa)
        self._may_fuse = cache(self._rules.may_fuse)
        self._fuses = cache(lambda names: all(model.fact(name, kind="fusion") for name in names))
        self._size = lru_cache(MOST_REMEMBERED)(self._encoded_size)
        self._sync = model.fact("stack_sync_latency") if model.fact("stack_engine") else 0
        self._synced = {"update"} | {use for use in ("copy", "address") if model.related("stack_sync_latency").get(use)}
        self.integer_ports = model.ports_of("integer")
        dense = model.related("dense_code_width")
        self._densities = sorted([int(key.rpartition("_")[2]) for key in dense if key.startswith("cycles_for_")])
        self._line_cycles = [dense[f"cycles_for_{count}"] for count in self._densities]

    def together(
        self, instructions: Sequence[Instruction], operations: list[Operation], sizes: Sequence[int] | None
    ) -> Together:
        holds: dict[str, float] = {}
        loads = stores = pushes = locks = 0
        for position, each in enumerate(operations):
            loads += each.loads
            stores += each.stores
            pushes += each.moves_stack
            locks += LOCK in each.holds
            if position and self._may_fuse(instructions[position].opcode):
                self._fuse(instructions, operations, position)
        if pushes and self._sync:
            self._synchronize(instructions, operations)
        sizes = sizes or list(map(self._size, instructions))
        links: list[Dependency] = []
        if loads or stores:
            forwards, splits = self._addresses.follow(instructions, operations, sizes)
            if forwards:
                links = self._through_memory(forwards, operations, holds)
            for position, share, is_store in splits:
                operations[position] = self._split(operations[position], share, is_store)
        if locks and stores > locks:
            # It waits for the stores before it to leave the queue.
            holds[LOCK] = (stores - locks) / self._model.fact("stores_per_cycle", 1)
        if _is_loop(instructions):
            if "conditional" in instructions[-1].opcode.traits:
                holds[TAKEN] = 1 / self._model.fact("taken_branches_per_cycle", 1)
        elif self._densities:
            holds[UOP_CACHE] = self._fetch_cycles(sum([not each.is_fused for each in operations]), sum(sizes))
        return Together(operations, links, holds)

    def _encoded_size(self, instruction: Instruction) -> int:
        opcode, operands = instruction
        try:
            code = load_codec(self._isa.arch).encode(Instruction(self._isa.opcode(opcode.name), operands))
        except EncodingError:
            return load_arch(self._isa.arch).instruction_alignment
        return len(code) + sum([trait.endswith("_prefix") for trait in opcode.traits])

    def _fetch_cycles(self, count: int, size: int) -> float:
        """Between the densities that were measured. Where dispatch kept up there, it is no limit."""
        density, counts, cycles = count * LINE / size, self._densities, self._line_cycles
        above = min(bisect(counts, density), len(counts) - 1)
        if not above:
            return 0
        share = (density - counts[above - 1]) / (counts[above] - counts[above - 1])
        line = cycles[above - 1] + share * (cycles[above] - cycles[above - 1])
        return line * size / LINE if line * self._model.issue_width > density * _CLEARLY_SLOWER else 0

    def _fuse(self, instructions: Sequence[Instruction], operations: list[Operation], position: int) -> None:
        names = self._rules.pairs_like(instructions[position - 1], instructions[position])
        if names and self._fuses(tuple(names)):
            first = operations[position - 1]
            # The pair runs on the second's port.
            demands = {units: uops for units, uops in first.demands.items() if not units <= self.integer_ports}
            operations[position - 1] = first._replace(uops=first.uops - 1, demands=demands, is_fused=True)

    def _synchronize(self, instructions: Sequence[Instruction], operations: list[Operation]) -> None:
        """The engine adds its offset to the stack pointer before some uses. That counts for the last push."""
        uses = [(position, use) for position, each in enumerate(instructions) if (use := self._rules.stack_use(each))]
        offset, last, name = 0, 0, self._rules.stack_pointer
        part = Part([Read(name, (name,))], [Write(name, (name,), self._sync)], self._sync)
        for is_steady in (False, True):
            for position, use in uses:
                if use == "push_or_pop":
                    offset, last = offset + self._rules.stack_step(instructions[position].opcode), position
                elif use == "write" or use in self._synced:
                    if offset and is_steady and use != "write":
                        pushed = operations[last]
                        operations[last] = pushed._replace(
                            parts=[*pushed.parts, part],
                            uops=pushed.uops + self._model.fact("stack_sync_uops"),
                            demands=_added(pushed.demands, self.integer_ports, 1),
                        )
                    offset = 0

    def _split(self, operation: Operation, share: float, is_store: bool) -> Operation:
        """It takes its port for longer in the `share` of iterations in which it crosses a cache line."""
        more = self._model.fact("split_store_cycles" if is_store else "split_load_cycles", 1) - 1
        ports = self._model.ports_of("load") | self._model.ports_of("store")
        demands = {
            units: uops + round(more * share * _STEPS) / _STEPS if units <= ports else uops
            for units, uops in operation.demands.items()
        }
        return operation._replace(demands=demands)

    def _through_memory(
        self, forwards: Sequence[Forward], operations: Sequence[Operation], holds: dict[str, float]
    ) -> list[Dependency]:
        firsts = [0, *accumulate([len(each.parts) for each in operations])]
        links = []
        for forward in forwards:
            store, load = operations[forward.store], operations[forward.load]
            trip = self._trip(forward, store, load)
            links += [
                Dependency(producer, consumer, MEMORY, stored.cycles + trip + part.loaded - part.cycles, forward.iterations, stored.cycles)
                for producer, stored in enumerate(store.parts, firsts[forward.store])
                if stored.is_stored
                for consumer, part in enumerate(load.parts, firsts[forward.load])
                if part.loaded is not None
            ]
        if blocked := [each for each in forwards if not each.is_inside]:
            holds["blocked store forwarding"] = _in_turn(blocked, len(operations)) * self._model.fact("blocked_load_cycles")
        return links

    def _trip(self, forward: Forward, store: Operation, load: Operation) -> float:
        fact = self._model.fact
        forwarded = fact("store_forwarding", self._model.machine.load_latency)
        if not forward.is_inside:
            return fact("blocked_store_forwarding", forwarded)
        renames = store.timing and store.timing.renames and load.timing and load.timing.renames
        if renames and forward.is_at_start and not forward.is_thread_local:
            return fact("reload_latency" if forward.is_alike else "predicted_reload_latency", forwarded)
        return fact("update_forwarding", forwarded + 1) - 1 if store.loads else forwarded

    def contention(self, operations: Sequence[Operation], links: Sequence[Dependency], demands: Demands) -> dict[str, float]:
        """The cycles of what the ports cannot do as well as an ideal spread would."""
        model, bounds = self._model, {}
        integer = self.integer_ports
        if slots := sum([uops for units, uops in demands.items() if units <= integer]):
            lost = self._lost_slots(operations, links)
            if lost:
                bounds["integer ports, with the turns that dependent uops lose"] = (slots + lost) / len(integer)
        vector_loads = model.ports_of("vector_load")
        if (share := model.fact("vector_load_port_share")) and (own := demands.get(vector_loads)):
            others = self._spilt(operations, vector_loads, share)
            bounds["vector load ports, which other accesses take too"] = (own + others) / len(vector_loads)
        if width := model.fact("vector_dispatch_width"):
            if uops := sum([each.uops for each in operations if each.is_vector]):
                bounds[f"vector dispatch ({width:g} uops a cycle)"] = uops / width
        return bounds

    def _spilt(self, operations: Sequence[Operation], ports: frozenset[str], share: float) -> float:
        """The other accesses that take those ports. One alone between vector loads is steered better."""
        kinds = "".join(["v" if ports in each.demands else "o" for each in operations if each.loads or each.stores])
        first = kinds.index("v")
        runs = [len(run) for run in (kinds[first:] + kinds[:first]).split("v") if run]
        alone = self._model.related("vector_load_port_share").get("alone", share)
        return sum([share * run if run > 1 else alone for run in runs])

    def _lost_slots(self, operations: Sequence[Operation], links: Sequence[Dependency]) -> float:
        """On the integer ports, to uops that wait for one another."""
        found = self._model.related("dependent_slots")
        owners = [position for position, each in enumerate(operations) for _ in each.parts]
        producers: dict[int, list[tuple[int, int]]] = {}  # with their distances
        for link in links:
            producer, consumer = owners[link.producer], owners[link.consumer]
            if link.through != MEMORY:
                producers.setdefault(consumer, []).append((producer, consumer - producer + link.iterations * len(operations)))
        cycles = [self._integer_cycles(each) for each in operations]

        def sources(position: int, depth: int = 0) -> list[tuple[int, int]]:
            found = []
            for producer, distance in producers.get(position, ()):
                if cycles[producer] > 0:
                    found.append((producer, distance))
                elif cycles[producer] < 0 and depth < 4:
                    found += [(source, distance + further) for source, further in sources(producer, depth + 1)]
            return found

        waits = {position: sources(position) for position in producers if cycles[position] > 0}
        lost = sum([each > 2 for each in cycles]) * max(self._model.fact("multiply_slots") - 1, 0)
        for position, own in waits.items() if found else ():
            if quick := [(producer, distance) for producer, distance in own if cycles[producer] <= 2]:
                if operations[position].loads:
                    continue
                if starts := [distance for producer, distance in quick if not waits.get(producer)]:
                    share = min((min(starts) - 1) / (found["distance"] - 1), 1)
                    lost += found["value"] + share * (found["far"] - found["value"])
                else:
                    lost += found["later_link"]
        return lost

    def _integer_cycles(self, operation: Operation) -> float:
        """On an integer port; 0 if it uses none, and -1 if it only hands a value on."""
        if any(units <= self.integer_ports for units in operation.demands):
            if operation.is_vector:
                return 0
            part = operation.parts[0]
            return max(part.cycles if part.loaded is None else part.loaded, 1)
        return 0 if operation.loads or operation.demands else -1


UOP_CACHE = "uop cache"
_CLEARLY_SLOWER = 1.02
_STEPS = 4


def _is_loop(instructions: Sequence[Instruction]) -> bool:
    """Whether it ends in a branch of its own, so that it is not repeated back to back."""
    return bool(instructions) and "branch" in instructions[-1].opcode.traits


def _added(demands: Demands, units: frozenset[str], uops: float) -> Demands:
    return {**demands, units: demands.get(units, 0) + uops} if units else demands


def _in_turn(blocked: Sequence[Forward], length: int) -> float:
    """The waits an iteration. A store reaches the cache only after all the loads before it have retired."""
    waited, waits, iterations = -length * _MOST_TURNS, 0, _MOST_TURNS
    for iteration in range(iterations + 1):
        for forward in blocked:
            if forward.store + (iteration - forward.iterations) * length >= waited:
                waited, waits = forward.load + iteration * length, waits + bool(iteration)
    return waits / iterations


_MOST_TURNS = 12


@cache
def pipeline_of(model: FittedModel, isa: InstructionSet) -> Pipeline:
    return Pipeline(model, isa)
