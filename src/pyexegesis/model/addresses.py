"""Which store each load of a loop takes its data from, and which accesses cross a cache line.

Every unknown value is given an arbitrary large number, and sums of them are worked out. Two addresses then
meet only if they do so whatever the inputs are.
"""

from collections.abc import Container, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from math import gcd
from typing import NamedTuple

from pyexegesis.arch import load_arch
from pyexegesis.arch.abi import GPRS
from pyexegesis.arch.pipeline import LINE, Address
from pyexegesis.isa import Instruction
from pyexegesis.model.dataflow import MOST_REMEMBERED
from pyexegesis.model.operations import Operation
from pyexegesis.tables import InstructionSet

_SETTLED = 3  # iterations: the first reads what the loop has not set, and two more show each address's step
_MOST_ITERATIONS = 64  # between a store and its load; a chain through more is never the limit
_WIDEST = 64  # bytes in an access; a wider one is followed only this far
_MOST_PAIRS = 250_000  # of a load and a store, beyond which comparing them all takes too long


class Forward(NamedTuple):
    store: int  # positions in the loop
    load: int
    iterations: int
    is_at_start: bool  # of the store's bytes
    is_inside: bool  # the store has all of the load's bytes
    is_alike: bool  # the same registers make up both addresses
    is_thread_local: bool


class Split(NamedTuple):
    """An access that crosses a cache line, if the registers of its address point to the start of one."""

    position: int
    share: float  # of the iterations
    is_store: bool


class Access(NamedTuple):
    position: int
    address: int  # in the last iteration
    step: int  # from one iteration to the next
    operands: Address


class Addresses:
    def __init__(self, isa: InstructionSet) -> None:
        self._isa, self._arch = isa, load_arch(isa.arch)
        self._rules, self._abi = self._arch.pipeline(), self._arch.abi()
        self._stack_pointer = self._rules.stack_pointer
        self._address = lru_cache(MOST_REMEMBERED)(self._rooted_address)
        self._sum = lru_cache(MOST_REMEMBERED)(self._result_sum)

    def follow(
        self,
        instructions: Sequence[Instruction],
        operations: Sequence[Operation],
        sizes: Sequence[int],
        wants_stores: bool,
    ) -> tuple[list[Forward], list[Split], list[Access]]:
        """The stores come last, and may be left out unless they are wanted."""
        loads: dict[int, Address] = {}
        stores: dict[int, Address] = {}
        may_split = False
        for position, each in enumerate(operations):
            if each.loads and (address := self._address(instructions[position], False)):
                loads[position] = address
                may_split = may_split or _may_split(address)
            if each.stores and (address := self._address(instructions[position], True)):
                stores[position] = address
                may_split = may_split or _may_split(address)
        may_forward = 0 < len(loads) * len(stores) <= _MOST_PAIRS
        if not (may_forward or may_split or (wants_stores and stores)):
            return [], [], []
        ends = list(accumulate(sizes))
        for side in (loads, stores):
            for position in [position for position, each in side.items() if each.is_relative]:
                side[position] = side[position]._replace(offset=side[position].offset + ends[position])
        loaded, stored = self._follow(instructions, operations, loads, stores)
        forwards = [found for load in loaded if (found := _latest(load, stored))] if may_forward else []
        return forwards, _splits(loaded, stored) if may_split else [], stored

    def _follow(
        self,
        instructions: Sequence[Instruction],
        operations: Sequence[Operation],
        loads: dict[int, Address],
        stores: dict[int, Address],
    ) -> tuple[list[Access], list[Access]]:
        wanted = {name for side in (loads, stores) for each in side.values() for name, _ in each.terms}
        written = {
            place for each in operations for part in each.parts for w in part.writes for place in w.places
        }
        is_fixed = wanted.isdisjoint(written) and self._stack_pointer not in wanted
        values = _Values()
        memory: dict[int, int] = {}
        loaded: dict[int, Access] = {}
        stored: dict[int, Access] = {}
        for _ in range(1 if is_fixed else _SETTLED):
            for position, operation in enumerate(operations):
                data = 0
                if operands := loads.get(position):
                    address = values.of(operands)
                    before = loaded[position].address if position in loaded else address
                    loaded[position] = Access(position, address, address - before, operands)
                    data = memory.get(address, address)
                if operands := stores.get(position):
                    address = values.of(operands)
                    before = stored[position].address if position in stored else address
                    stored[position] = Access(position, address, address - before, operands)
                if not is_fixed:
                    result = self._run(instructions[position], operation, values, data)
                    if operands:
                        memory[address] = result
        return list(loaded.values()), list(stored.values())

    def _run(self, instruction: Instruction, operation: Operation, values: "_Values", data: int) -> int:
        """Set its results, and return what it would store."""
        results, stored = [], 0
        for reads, writes, _, loaded, is_stored in operation.parts:
            inputs = [values[place] for read in reads for place in read.places]
            # What it loads stands for the address, so that a pointer is the same whichever slot it is from.
            numbers = [each for each in instruction.operands if type(each) is int] if loaded is None else ()
            value = hash((instruction.opcode.name, data, *numbers, *inputs)) * LINE
            results += [
                (place, value + (turn << 40)) for turn, write in enumerate(writes) for place in write.places
            ]
            stored = value if is_stored else stored
        if total := self._sum(instruction):
            results.append((total[0], values.of(total[1])))
        values.update(results)
        return stored

    def _rooted_address(self, instruction: Instruction, is_store: bool) -> Address | None:
        if not (address := self._rules.address(instruction, is_store)):
            return None
        registers = self._isa.registers
        terms = [(registers[name].root if name in registers else name, n) for name, n in address.terms]
        return Address(terms, address.offset, min(address.size, _WIDEST), *address[3:])

    def _result_sum(self, instruction: Instruction) -> tuple[str, Address] | None:
        if step := self._rules.stack_step(instruction.opcode):
            return self._stack_pointer, Address([(self._stack_pointer, 1)], step, 0)
        if not (found := self._abi.result_sum(instruction)) or found[0] not in self._roots:
            return None
        terms = [(self._roots[bit], factor) for bit, factor in found[1] if bit in self._roots]
        return self._roots[found[0]], Address(terms, sum([n for bit, n in found[1] if not bit]), 0)

    @cached_property
    def _roots(self) -> dict[int, str]:
        roots = {each.root for each in self._isa.registers.values() if not each.parts}
        return {bit: root for root in roots if (bit := self._abi.bit_of(root)) & GPRS}


class _Values(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return _arbitrary(name)

    def of(self, address: Address) -> int:
        total = address.offset
        for name, factor in address.terms:
            total += self[name] * factor
        return total


@cache
def _arbitrary(name: str) -> int:
    return hash(tuple(name.encode())) * LINE


def _latest(load: Access, stores: Sequence[Access]) -> Forward | None:
    """From the last store before it that overlaps it."""
    best = None
    size = load.operands.size
    for position, address, step, operands in stores:
        soonest, ahead = int(position >= load.position), address - load.address
        iterations = soonest
        if step:
            # The fewest iterations ago at which the store had not passed the load.
            beyond = ahead - size if step > 0 else -ahead - operands.size
            iterations = max(beyond // abs(step) + 1, soonest)
        ahead -= iterations * step
        if not -operands.size < ahead < size or iterations > _MOST_ITERATIONS:
            continue
        # An address that changes by no constant step meets another only in the iterations that were run.
        if (step != load.step and iterations > 1) or (operands.is_relative and ahead):
            continue
        if best is None or iterations <= best.iterations:
            is_inside = ahead <= 0 and ahead + operands.size >= size
            is_alike = operands.terms == load.operands.terms and not operands.is_relative
            best = Forward(
                position, load.position, iterations, not ahead, is_inside, is_alike, operands.is_thread_local
            )
    return best


def _splits(loads: Sequence[Access], stores: Sequence[Access]) -> list[Split]:
    # An access that must be aligned tells where its registers point.
    shifts = {
        tuple(each.operands.terms): each.address % each.operands.size
        for each in (*loads, *stores)
        if each.operands.is_aligned
    }
    splits = []
    for is_store, side in enumerate((loads, stores)):
        for position, address, step, operands in side:
            if not (operands.is_relative or operands.is_aligned):
                start = address - shifts.get(tuple(operands.terms), 0)
                if share := _share_apart(start, operands.size - 1, step, LINE):
                    splits.append(Split(position, share, bool(is_store)))
    return splits


def cache_writes(stores: Sequence[Access], block: int, alone: Container[int]) -> float:
    """An iteration's, if stores in a row merge within an aligned block, but for those at these positions."""
    first = stores[0]
    writes = 0.0
    for before, after in pairwise([*stores, first._replace(address=first.address + first.step)]):
        if before.step != after.step or before.position in alone or after.position in alone:
            writes += 1
        else:
            writes += _share_apart(before.address, after.address - before.address, before.step, block)
    return writes


def _share_apart(address: int, distance: int, step: int, block: int) -> float:
    """Of the iterations in which a byte and the one so far from it lie in separate aligned blocks."""
    unit = gcd(step, block)
    places = range(address % unit, block, unit)
    return sum([not 0 <= place + distance < block for place in places]) / len(places)


def _may_split(address: Address) -> bool:
    return bool(address.offset % address.size) and not (address.is_relative or address.is_aligned)
