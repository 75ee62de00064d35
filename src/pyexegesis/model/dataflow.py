"""Which earlier results each instruction of a sequence waits for."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple

from pyexegesis.isa import Instruction
from pyexegesis.model.class_operations import class_operation
from pyexegesis.model.fitted import FittedModel
from pyexegesis.model.model import Model
from pyexegesis.model.operations import PASSED_ON, Operation, Part, Write
from pyexegesis.model.types import RegisterFile
from pyexegesis.tables import InstructionSet

MOST_REMEMBERED = 8192  # instructions: compiled code repeats most of its own, and these take a few MB
_new = tuple.__new__  # as a named tuple's constructor, in a third of the time


class Wait(NamedTuple):
    """Parts are numbered in the order in which the renamer saw them."""

    producer: int
    consumer: int
    cycles: float  # from the producer's start to the consumer's
    through: str  # a register, a group of flags or memory
    latency: float  # of the producer's result


class Renamed(NamedTuple):
    """An instruction as the renamer hands it on."""

    operation: Operation
    waits: list[Wait]
    is_eliminated: bool = False  # a move that the renamer carries out


@cache
def operations_of(model: Model, isa: InstructionSet) -> Callable[[Instruction], Operation]:
    """The model's way to tell what an instruction does."""
    if not isinstance(model, FittedModel):
        return lru_cache(MOST_REMEMBERED)(partial(class_operation, model, isa))

    from pyexegesis.model.timed_operations import TimedOperations

    return lru_cache(MOST_REMEMBERED)(TimedOperations(model, isa).operation)


class Renamer:
    """Follows the results in the registers, one instruction after another."""

    def __init__(self, model: Model, isa: InstructionSet) -> None:
        self._operation = operations_of(model, isa)
        # By place: its writer, the latency and kind of the write, and whether the value is known to be zero.
        self._results: dict[str, tuple[int, float, int, bool]] = {}
        self.parts = 0

    def state(self) -> object:
        """Equal at two points of a loop if all that follows them is."""
        return {name: (self.parts - each[0], each[1:]) for name, each in self._results.items()}

    def step(self, instruction: Instruction) -> Renamed:
        return self.rename(self._operation(instruction))

    def skip(self, operations: Sequence[Operation]) -> None:
        """Only their results, where none is a move that may be eliminated."""
        for operation in operations:
            self._write(operation)

    def rename(self, operation: Operation) -> Renamed:
        if operation.eliminated_by and self._eliminate(operation.parts[0], operation.eliminated_by):
            self.parts += 1
            return Renamed(operation._replace(parts=[Part((), (), 0)], demands={}), [], is_eliminated=True)
        results, waits, is_in_order = self._results, [], operation.starts_in_order
        for consumer, part in enumerate(operation.parts, self.parts):
            for name, places, advance, advances in part.reads:
                found = map(results.get, places)
                for result in found if len(places) == 1 else dict.fromkeys(found):
                    if result:
                        producer, latency, kind, _ = result
                        cycles = latency - (advances.get(kind, advance) if advances else advance)
                        cycles = 0 if is_in_order and cycles < 0 else cycles
                        waits.append(_new(Wait, (producer, consumer, cycles, name, latency)))
            if is_in_order:
                waits += [self._merge(each) for each in part.writes if each.merged_into in results]
        self._write(operation)
        return _new(Renamed, (operation, waits, False))

    def _merge(self, write: Write) -> Wait:
        """It may start early, but must end after the old value is ready."""
        producer, latency, _, _ = self._results[write.merged_into]
        return Wait(producer, self.parts, max(latency - max(write.cycles - 1, 0), 0), write.name, latency)

    def _write(self, operation: Operation) -> None:
        results, is_zero = self._results, operation.is_zero
        for part in operation.parts:
            for _, places, cycles, kind, _ in part.writes:
                if kind == PASSED_ON:
                    source = results.get(part.reads[0].places[0])
                    kind = source[2] if source else 0
                result = self.parts, cycles, kind, is_zero
                for place in places:
                    results[place] = result
            self.parts += 1

    def _eliminate(self, part: Part, file: RegisterFile) -> bool:
        """Give the destinations their sources' results, if the register file allows that now."""
        moved = [self._results.get(read.name) for read in reversed(part.reads)]
        if file.eliminates_only_zero_moves and not all(result and result[3] for result in moved):
            return False
        for result, write in zip(moved, part.writes, strict=True):
            for name in write.places:
                if result:
                    self._results[name] = result
                else:
                    self._results.pop(name, None)
        return True
