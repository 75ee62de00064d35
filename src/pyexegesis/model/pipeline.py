"""What a measured core does with instructions together, beyond what each of them asks of it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.codec import EncodingError, load_codec
from pyexegesis.isa import Instruction
from pyexegesis.model.chains import Dependency, steady_steps
from pyexegesis.model.contention import Contention
from pyexegesis.model.dataflow import MOST_REMEMBERED, Renamer
from pyexegesis.model.fitted import FittedModel
from pyexegesis.model.front_end import FrontEnd
from pyexegesis.model.memory import Memory
from pyexegesis.model.operations import Operation
from pyexegesis.tables import InstructionSet


class Iteration(NamedTuple):
    operations: list[Operation]  # as their neighbours and their addresses leave them
    links: list[Dependency]  # in the order of their consumers
    holds: dict[str, float]  # cycles by name, beyond those of the operations
    front_end: dict[str, float]  # likewise


class Pipeline:
    def __init__(self, model: FittedModel, isa: InstructionSet) -> None:
        self._model, self._isa = model, isa
        self._front_end = FrontEnd(model, load_arch(isa.arch).pipeline())
        self._memory = Memory(model, isa)
        self._size = lru_cache(MOST_REMEMBERED)(self._encoded_size)
        self.contention = Contention(model)

    def iteration(
        self, instructions: Sequence[Instruction], operations: list[Operation], sizes: Sequence[int] | None
    ) -> Iteration:
        sizes = sizes or list(map(self._size, instructions))
        self._front_end.decode(instructions, operations)
        through_memory, holds = self._memory.follow(instructions, operations, sizes)
        operations, links = steady_steps(Renamer(self._model, self._isa), operations)
        if through_memory:
            links = sorted(links + through_memory, key=lambda link: link.consumer)
        return Iteration(
            operations, links, holds, self._front_end.limits(instructions, operations, sum(sizes))
        )

    def _encoded_size(self, instruction: Instruction) -> int:
        opcode, operands = instruction
        try:
            code = load_codec(self._isa.arch).encode(Instruction(self._isa.opcode(opcode.name), operands))
        except EncodingError:
            return load_arch(self._isa.arch).instruction_alignment
        return len(code) + sum([trait.endswith("_prefix") for trait in opcode.traits])
