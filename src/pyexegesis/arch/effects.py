"""What an instruction reads and writes. `Arch.effects` adds to LLVM's lists what they leave out."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.isa import Opcode, Operand, OperandValue


class Place(NamedTuple):
    """A register that an instruction reads, or one that it writes."""

    at: int | str  # an operand's index, or the name of a register that no operand gives
    # LLVM's use index or def index, by which a model gives latencies. None where LLVM does not list it.
    number: int | None
    is_real: bool = True  # False where only LLVM has it, as with the address of a long NOP
    is_partial: bool = False  # a write that keeps the rest of a general register
    is_at_decoding: bool = False  # a write that the front end makes, so that nothing waits for it

    def register(self, operands: Sequence[OperandValue]) -> str:
        """Its name; empty if the operand is absent."""
        if isinstance(self.at, str):
            return self.at
        value = operands[self.at] if self.at < len(operands) else None
        return value if isinstance(value, str) else ""


class Effects(NamedTuple):
    """Operands come first among the reads and among the writes. An output that merges is among both."""

    reads: tuple[Place, ...]
    writes: tuple[Place, ...]
    loads: bool
    stores: bool
    # The condition flags, as finely as they can be written apart. A condition code may read any.
    flags_read: frozenset[str] = frozenset()
    flags_written: frozenset[str] = frozenset()
    # A write to a register of these classes zeroes the rest of the widest one that contains it.
    clearing_classes: tuple[str, ...] = ()
    is_idiom: bool = False  # with all its sources in one register, the result does not depend on it
    is_repeated: bool = False  # a prefix runs it as many times as a register says
    hidden_chain: str = ""  # why no model can follow its dependencies, if none can
    is_uncached: bool = False  # it sends a line past the caches, so memory sets its pace

    def registers(self, operands: Sequence[OperandValue]) -> tuple[list[str], list[str]]:
        """The names of the registers whose values it uses, and of those that it changes."""
        reads = _names(self.reads, operands)
        if self.is_idiom:
            sources = _names([place for place in self.reads if isinstance(place.at, int)], operands)
            if len(sources) > 1 and len(set(sources)) == 1:
                reads = reads[len(sources) :]
        return reads, _names(self.writes, operands)

    def merges(self, output: int | str) -> bool:
        """Whether an output keeps some of its old value, though LLVM lists no input for that."""
        is_partial = any(place.at == output and place.is_partial for place in self.writes)
        return is_partial or (isinstance(output, int) and Place(output, None) in self.reads)


def implicit_registers(places: Iterable[Place]) -> list[str]:
    """The names of those that no operand gives."""
    return [place.at for place in places if isinstance(place.at, str)]


def _names(places: Iterable[Place], operands: Sequence[OperandValue]) -> list[str]:
    return [name for place in places if place.is_real and (name := place.register(operands))]


def declared_effects(opcode: Opcode) -> Effects:
    """What the opcode's own fields say, which is all that is known of a target that has no `Arch`."""
    reads, writes = _places(
        opcode.operands,
        opcode.implicit_reads,
        opcode.implicit_writes,
        opcode.hidden_reads,
        opcode.hidden_writes,
    )
    return Effects(reads, writes, "load" in opcode.traits, "store" in opcode.traits)


@lru_cache(maxsize=1024)  # opcodes of one shape have neighbouring names
def _places(
    operands: tuple[Operand, ...],
    implicit_reads: tuple[str, ...],
    implicit_writes: tuple[str, ...],
    hidden_reads: tuple[str, ...],
    hidden_writes: tuple[str, ...],
) -> tuple[tuple[Place, ...], tuple[Place, ...]]:
    defs, count = sum(operand.is_def for operand in operands), len(operands)
    reads, writes = [], []
    # LLVM numbers results and inputs apart: the operands, immediates included, then the implicit ones.
    for at, operand in enumerate(operands):
        if operand.kind != "register":
            continue
        if operand.is_def or operand.overwritten:
            writes.append(Place(at, at if operand.is_def else None))
        if not operand.is_def or operand.merges:
            reads.append(Place(at, None if operand.is_def else at - defs))
    reads += [Place(name, number) for number, name in enumerate(implicit_reads, count - defs)]
    writes += [Place(name, number) for number, name in enumerate(implicit_writes, defs)]
    reads += [Place(name, None) for name in hidden_reads]
    writes += [Place(name, None) for name in hidden_writes]
    return tuple(reads), tuple(writes)
