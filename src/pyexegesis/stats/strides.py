"""How far a loop moves through its data in an iteration."""

from collections.abc import Hashable, Iterable, Sequence

from pyexegesis.arch.abi import GPRS, Abi, Action, Sum, each_register
from pyexegesis.isa import Line

# A value is a sum of unknowns with factors. The unknown 0 stands for the number one.
_Value = dict[int, int]
_ITERATIONS = 3  # the first may copy a counter, and the other two give the difference


def stride_bytes(steps: Sequence[tuple[Line, Action]], abi: Abi) -> int | None:
    """The least by which an address moves. None if none moves by a constant."""
    if not any(action.load_bytes or action.store_bytes for _, action in steps):
        return None
    held: dict[int, _Value] = {}
    unknowns: dict[Hashable, int] = {}

    def unknown(*origin: Hashable) -> _Value:
        return {unknowns.setdefault(origin, len(unknowns) + 1): 1}

    def value_of(register: int) -> _Value:
        return held[register] if register in held else unknown(register)

    def total(terms: Sum) -> _Value:
        return _sum((value_of(register) if register else {0: 1}, factor) for register, factor in terms)

    facts = [
        (action, abi.address_sum(line.instruction), abi.result_sum(line.instruction))
        for line, action in steps
        if line.instruction
    ]
    addresses: list[list[_Value]] = []
    for _ in range(_ITERATIONS):
        addresses.append([])
        for number, (action, address, result) in enumerate(facts):
            if address and (action.load_bytes or action.store_bytes):
                addresses[-1].append(total(address))
            if action.writes & GPRS:
                # Any other result is the same again if its inputs are, as is a pointer that is loaded anew.
                inputs = tuple(
                    [frozenset(value_of(each).items()) for each in each_register(action.reads & GPRS)]
                )
                results = {
                    each: unknown(number, each, inputs) for each in each_register(action.writes & GPRS)
                }
                held |= results | ({result[0]: total(result[1])} if result else {})
    moves = [_sum([(after, 1), (before, -1)]) for before, after in zip(*addresses[-2:], strict=True)]
    return min((abs(move[0]) for move in moves if move.keys() == {0}), default=None)


def _sum(values: Iterable[tuple[_Value, int]]) -> _Value:
    total: _Value = {}
    for value, factor in values:
        for unknown, count in value.items():
            total[unknown] = total.get(unknown, 0) + factor * count
    return {unknown: count for unknown, count in total.items() if count}
