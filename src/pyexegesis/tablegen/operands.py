"""SchedWrites and SchedReads: their numbers, and the sequences that they stand for."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from pyexegesis.tablegen.problems import Fault
from pyexegesis.tablegen.records import Record, Records, numeric_order

MAX_NESTING = 64  # LLVM's own models nest a few deep, so more is a loop
MAX_SEQUENCE = 8192  # more uops than a class can count

Steps: TypeAlias = tuple[Record, ...]
"""The writes of one operand, which follow one another; or its read."""


class Selection(NamedTuple):
    """The steps of every destination and every source of a class."""

    writes: tuple[Steps, ...] = ()
    reads: tuple[Steps, ...] = ()

    @classmethod
    def of(cls, record: Record, list_field: str) -> "Selection":
        listed = record.records(list_field)
        writes = tuple((item,) for item in listed if item.is_a("SchedWrite"))
        return cls(writes, tuple((item,) for item in listed if not item.is_a("SchedWrite")))

    @property
    def steps(self) -> list[Record]:
        return [step for steps in self.writes + self.reads for step in steps]

    @property
    def name(self) -> str:
        return "_".join(map(_steps_name, self.writes)) + "".join(
            f"_{_steps_name(each)}" for each in self.reads
        )


def _steps_name(steps: Steps) -> str:
    joined = "_".join(step.name for step in steps)
    return joined if len(steps) == 1 else f"({joined})"


def flatten(
    write: Record, alias_of: Callable[[Record], Record | None] | None = None, above: Steps = ()
) -> Steps:
    """The plain writes and variants under a write, through aliases too if `alias_of` is given."""
    if write in above or len(above) > MAX_NESTING:
        raise circular(write)
    if alias_of and (alias := alias_of(write)):
        return flatten(alias.record("AliasRW"), alias_of, (*above, write))
    if not write.is_a("WriteSequence"):
        return (write,)
    once = tuple(
        step for part in write.records("Writes") for step in flatten(part, alias_of, (*above, write))
    )
    if not 0 < len(once) * write.integer("Repeat") <= MAX_SEQUENCE:
        raise Fault("bad-sequence", write, f"{write.label} must come to between 1 and {MAX_SEQUENCE} writes")
    return once * write.integer("Repeat")


def circular(operand: Record) -> Fault:
    return Fault(
        "circular", operand, f"{operand.label} leads back to itself through an alias; break the loop"
    )


class WriteTable:
    """The writes that a target uses, numbered as in LLVM's tables."""

    def __init__(self, records: Records, of_instructions: Iterable[Record]) -> None:
        waiting = list(of_instructions)
        for mapping in (*records.of_class("InstRW"), *records.of_class("ItinRW")):
            waiting += mapping.records("OperandReadWrites")
        waiting += [alias.record("AliasRW") for alias in records.of_class("SchedAlias")]
        used: set[Record] = set()
        while waiting:
            write = waiting.pop()
            if write not in used and write.is_a("SchedWrite"):
                used.add(write)
                waiting += write.records("Writes")
                waiting += [
                    chosen for case in write.records("Variants") for chosen in case.records("Selected")
                ]
        ordered = sorted(used, key=lambda write: numeric_order(write.name))
        self.numbers = {write: number for number, write in enumerate(ordered, 1)}
        self._sequences = {
            tuple(write.records("Writes")): write
            for write in reversed(ordered)
            if write.is_a("WriteSequence")
        }

    def named(self, steps: Steps) -> Steps:
        """LLVM replaces what a variant selects by a WriteSequence with the same list, if there is one.

        That sequence's repeat count and aliases then apply too.
        """
        return (self._sequences[steps],) if len(steps) > 1 and steps in self._sequences else steps
