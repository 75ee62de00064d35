"""What a loop really did, from the notes of its traced copy."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.arch.arithmetic import Atom, Machine, Sum
from pyexegesis.arch.loops import NOTE_WORDS
from pyexegesis.arch.values import CACHE_LINE_BYTES
from pyexegesis.code.loops.body import Body
from pyexegesis.code.loops.program import LEFT_AS_MEANT
from pyexegesis.code.loops.registers import loop_rules
from pyexegesis.code.loops.simulation import evaluate
from pyexegesis.tables import load_isa

_ADDRESS_MASK = (1 << 32) - 1  # all data lies below this, and an index of 32 bits may be negative


class Watched(NamedTuple):
    """An access whose address is noted."""

    position: int
    address: Sum
    registers: list[str]
    size: int
    is_store: bool


class Trace(NamedTuple):
    """Of the first pass."""

    blocks: Counter[int]  # how often each ran, by the position of its first step
    last_value: int  # of the variable that is checked
    touched: dict[int, set[int]]  # by the place of an access among those that are watched: its addresses
    trips: int
    trips_again: int  # in the second pass


class Watch:
    def __init__(self, body: Body, general: Sequence[str]) -> None:
        self._body = body
        self.accesses: list[Watched] = []
        self.has_gathers = False  # their addresses are in vectors, and are not noted
        machine = Machine(load_isa(body.arch).registers)
        for position, step in enumerate(body.steps):
            machine.restart()
            loop_rules(body.arch).execute(step.line, machine, step.reference, body.vector_bytes)
            seen = set()
            for address, size, _, is_store, _ in machine.accesses:
                registers = [atom for atom in address.factors if isinstance(atom, str) and atom in general]
                if any(
                    not isinstance(atom, str)
                    or (
                        atom in body.read
                        and atom not in general
                        and atom not in loop_rules(body.arch).segments
                    )
                    for atom in address.factors
                ):
                    self.has_gathers = True
                elif (address, is_store) not in seen:
                    seen.add((address, is_store))
                    self.accesses.append(Watched(position, address, registers, size, is_store))
        self.notes: dict[int, list[list[str]]] = {}
        for each in self.accesses:
            self.notes.setdefault(each.position, []).append(each.registers)

    def room(self, trips: int) -> int:
        """Bytes for two passes, each with one trip to spare."""
        notes = sum(step.starts_block for step in self._body.steps) + len(self.accesses)
        return 8 * NOTE_WORDS * 2 * (notes * (trips + 1) + 1)

    def read(self, notes: bytes, variables: dict[Atom, int], with_addresses: bool) -> Trace:
        words = memoryview(notes).cast("Q")
        numbers, steps = words[::NOTE_WORDS].tolist(), len(self._body.steps)
        end = numbers.index(LEFT_AS_MEANT)
        blocks = Counter(
            {number: count for number, count in Counter(numbers[:end]).items() if number < steps}
        )
        touched: dict[int, set[int]] = {}
        if with_addresses:
            terms = []
            for each in self.accesses:
                factors = [each.address.factors[name] for name in each.registers] + [0, 0]
                terms.append(
                    (evaluate(each.address, variables | dict.fromkeys(each.registers, 0)) or 0, *factors[:2])
                )
            for number, one, other in set(
                zip(numbers[:end], words[1::NOTE_WORDS], words[2::NOTE_WORDS], strict=False)
            ):
                if number >= steps:
                    rest, first, second = terms[number - steps]
                    touched.setdefault(number - steps, set()).add(
                        rest + first * one + second * other & _ADDRESS_MASK
                    )
        header = self._body.paths[0][0]
        return Trace(
            blocks, words[NOTE_WORDS * end + 1], touched, blocks[header], numbers[end:].count(header)
        )

    def lines(
        self,
        trace: Trace,
        unit: int = CACHE_LINE_BYTES,
        *,
        stores: bool | None = None,
        positions: set[int] | None = None,
    ) -> set[int]:
        """The numbers of the cache lines, or other units, that all accesses touched, or only some."""
        found: set[int] = set()
        for number, addresses in trace.touched.items():
            position, _, _, size, is_store = self.accesses[number]
            if stores in (None, is_store) and (positions is None or position in positions):
                for offset in {*range(0, size, unit), size - 1} if size else ():
                    found.update([(address + offset) // unit for address in addresses])
        return found
