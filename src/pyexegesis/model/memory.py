"""What loads and stores cost on a measured core, given where they go."""

from collections.abc import Sequence
from itertools import accumulate

from pyexegesis.isa import Instruction
from pyexegesis.model.addresses import Addresses, Forward, Split, cache_writes
from pyexegesis.model.chains import Dependency
from pyexegesis.model.fitted import LOCK, MEMORY, FittedModel
from pyexegesis.model.operations import Operation
from pyexegesis.tables import InstructionSet

_STEPS = 4  # in a uop: a share is rounded to these, so that sums of shares are exact
_TURNS = 12  # iterations over which waits are counted, as their pattern may take several


class Memory:
    def __init__(self, model: FittedModel, isa: InstructionSet) -> None:
        self._model, self._addresses = model, Addresses(isa)
        self._ports = model.ports_of("load") | model.ports_of("store")
        self._commit = model.related("store_commit_bytes")

    def follow(
        self, instructions: Sequence[Instruction], operations: list[Operation], sizes: Sequence[int]
    ) -> tuple[list[Dependency], dict[str, float]]:
        """The links through memory, and cycles by name. It changes the operations that cross cache lines."""
        forwards, splits, stored = self._addresses.follow(instructions, operations, sizes, bool(self._commit))
        for split in splits:
            operations[split.position] = self._crossing(operations[split.position], split)
        holds: dict[str, float] = {}
        if stored and self._commit:
            reloaded = {each.store for each in forwards if not operations[each.store].loads}
            writes = cache_writes(
                stored, round(self._commit["value"]), reloaded if self._commit["reloaded_alone"] else ()
            )
            holds["writes to the cache"] = writes * self._commit["write_cycles"]
        if any(LOCK in each.holds for each in operations):
            # It waits for the stores before it to leave their queue.
            stores = sum([each.stores and LOCK not in each.holds for each in operations])
            holds[LOCK] = stores / self._model.fact("stores_per_cycle", 1)
        if not forwards:
            return [], holds
        if blocked := [each for each in forwards if not each.is_inside]:
            cycles = self._model.fact("blocked_load_cycles")
            holds["blocked store forwarding"] = cycles * _waits_in_turn(blocked, len(operations))
        firsts = [0, *accumulate([len(each.parts) for each in operations])]
        return [link for each in forwards for link in self._links(each, operations, firsts)], holds

    def _crossing(self, operation: Operation, split: Split) -> Operation:
        more = self._model.fact("split_store_cycles" if split.is_store else "split_load_cycles", 1) - 1
        more = round(more * split.share * _STEPS) / _STEPS
        demands = {units: uops + more * (units <= self._ports) for units, uops in operation.demands.items()}
        return operation._replace(demands=demands)

    def _links(
        self, forward: Forward, operations: Sequence[Operation], firsts: Sequence[int]
    ) -> list[Dependency]:
        store, load = operations[forward.store], operations[forward.load]
        trip = self._trip(forward, store, load)
        return [
            Dependency(
                producer,
                consumer,
                MEMORY,
                stored.cycles + trip + part.loaded - part.cycles,
                forward.iterations,
                stored.cycles,
            )
            for producer, stored in enumerate(store.parts, firsts[forward.store])
            if stored.is_stored
            for consumer, part in enumerate(load.parts, firsts[forward.load])
            if part.loaded is not None
        ]

    def _trip(self, forward: Forward, store: Operation, load: Operation) -> float:
        """The cycles of a plain store and load that meet as these do."""
        fact = self._model.fact
        forwarded = fact("store_forwarding", self._model.machine.load_latency)
        if not forward.is_inside:
            return fact("blocked_store_forwarding", forwarded)
        renames = store.timing and store.timing.renames and load.timing and load.timing.renames
        if renames and forward.is_at_start and not forward.is_thread_local and fact("memory_renaming"):
            return fact("reload_latency" if forward.is_alike else "predicted_reload_latency", forwarded)
        # The addition of an update may stand in for the uop that hands a store its data.
        return fact("update_forwarding", forwarded + 1) - 1 if store.loads else forwarded


def _waits_in_turn(blocked: Sequence[Forward], length: int) -> float:
    """An iteration. A store reaches the cache only after all the loads before it have retired."""
    waited, waits = -length * _TURNS, 0
    for iteration in range(_TURNS + 1):
        for forward in blocked:
            if forward.store + (iteration - forward.iterations) * length >= waited:
                waited, waits = forward.load + iteration * length, waits + bool(iteration)
    return waits / _TURNS
