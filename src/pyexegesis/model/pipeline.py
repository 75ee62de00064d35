"""What a measured core does with several instructions together: in its front end, and through memory."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.isa import Instruction
from pyexegesis.model.chains import Dependency
from pyexegesis.model.fitted import MEMORY, FittedModel
from pyexegesis.model.forwarding import Addresses, Forward
from pyexegesis.model.operations import Operation
from pyexegesis.tables import InstructionSet


class Together(NamedTuple):
    operations: list[Operation]  # as fusion and the stack engine leave them
    links: list[Dependency]  # through memory
    holds: dict[str, float]


class Pipeline:
    def __init__(self, model: FittedModel, isa: InstructionSet) -> None:
        self._model, self._rules = model, load_arch(isa.arch).pipeline()
        self._addresses = Addresses(isa)

    def together(self, instructions: Sequence[Instruction], operations: list[Operation]) -> Together:
        together = Together(list(operations), [], {})
        self._fuse(instructions, together.operations)
        if any(each.stores for each in operations) and any(each.loads for each in operations):
            firsts = [0, *accumulate([len(each.parts) for each in operations])]
            for forward in self._addresses.forwards(instructions, operations):
                together.links.extend(self._links(forward, operations, firsts))
        return together

    def _fuse(self, instructions: Sequence[Instruction], operations: list[Operation]) -> None:
        for position in range(1, len(instructions)):
            first, second = instructions[position - 1 : position + 1]
            names = self._rules.may_fuse(second.opcode) and self._rules.pairs_like(first, second)
            if names and all(self._model.fact(name, kind="fusion") for name in names):
                gone = operations[position - 1]
                operations[position - 1] = gone._replace(uops=gone.uops - 1)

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
        fact = self._model.fact
        forwarded = fact("store_forwarding", self._model.machine.load_latency)
        if not forward.is_inside:
            return fact("blocked_store_forwarding", forwarded)
        renames = store.timing and store.timing.renames and load.timing and load.timing.renames
        if renames and forward.is_same and forward.is_alike and not forward.is_relative:
            return fact("reload_latency", forwarded)
        return forwarded


@cache
def pipeline_of(model: FittedModel, isa: InstructionSet) -> Pipeline:
    return Pipeline(model, isa)
