"""Loads that meet a block's stores only because of the values that it was given.

Such a load waits for the store, and the block reads slower than it is. An overlap that is the block's own
stays whatever its inputs are, so other inputs are tried, and those with the fewest overlaps are kept.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from pyexegesis.arch.user_code import Use
from pyexegesis.code.user.origins import Origin
from pyexegesis.measure.blocks import arena
from pyexegesis.measure.blocks.setup import Choice, Search, Setup

_PAGE = 1 << arena.PAGE_BITS  # a core first compares addresses by their bits within a page
_LINE_BITS = 6
# Of a walk: as many accesses, and iterations, as a core's queues are likely to hold at a time.
_ACCESSES_IN_FLIGHT, _ITERATIONS_IN_FLIGHT = 128, 16
_SELDOM = 6  # iterations, in one of which an overlap may come
# Steps for indexes, one for each layout. The first keeps a walk short, and the others keep any alignment.
_UNITS = (0, 16, 64, 128)


class Overlap(NamedTuple):
    store: int
    load: int
    is_exact: bool  # and not only in the low bits
    is_later: bool  # the load is in a later iteration


class Aliasing:
    def __init__(self, search: Search, has_data: bool) -> None:
        self._search, self._has_data = search, has_data
        self._block, self._origins = search.block, search.block.origins

    def least(self, setup: Setup) -> tuple[Setup, set[Overlap], list[Overlap]]:
        """The setup with the fewest overlaps, those, and the ones among them that may be false."""
        overlaps = self._overlaps(setup)
        best, is_tried = setup, False
        for variation in range(1, arena.LAYOUTS):
            doubts = [each for each in overlaps if not self._is_own(each, best, is_tried)]
            if not doubts:
                break
            unit = _UNITS[variation] if any(each.is_exact for each in doubts) else best.choice.unit
            other = self._search.settle(self._varied(setup.choice, variation, unit))
            if other.trace.failure or (other := self._search.fitted(other)).trace.failure:
                continue
            is_tried = is_tried or bool(unit)
            found = self._overlaps(other)
            # A shorter walk shows fewer overlaps only because it ends sooner.
            if _weight(found) < _weight(overlaps) and (other.repeats > 1 or best.repeats == 1):
                best, overlaps = other, found
        doubts = [each for each in overlaps if not self._is_own(each, best, is_tried)]
        if self._search.latest is not best:
            best = self._search.settle(best.choice)
        return best, overlaps, sorted(doubts)

    def _overlaps(self, setup: Setup) -> set[Overlap]:
        accesses = self._origins.accesses
        if not (any(each.stores for each in accesses) and any(each.loads for each in accesses)):
            return set()
        count = len(accesses)
        iterations = min(max(_ACCESSES_IN_FLIGHT // count, 2), _ITERATIONS_IN_FLIGHT)
        trip = self._search.last_trip(setup)
        stored: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)  # by line within a page
        found: Counter[Overlap] = Counter()
        for turn, address in enumerate(trip[: iterations * count] if setup.walks else trip * 2):
            iteration, number = divmod(turn, count)
            _, _, size, loads, stores, *_ = accesses[number]
            for line in {address % _PAGE >> _LINE_BITS, (address + size - 1) % _PAGE >> _LINE_BITS}:
                for (store, start), when in stored[line].items() if loads else ():
                    store_size = accesses[store].size
                    if (address - start + size - 1) % _PAGE < size + store_size - 1:
                        is_exact = -size < address - start < store_size
                        found[Overlap(store, number, is_exact, when < iteration)] += 1
                if stores:
                    stored[line][number, address] = iteration
        # A walk that passes another address once costs nothing that could be measured.
        least = min(iterations, setup.repeats) // _SELDOM
        return {overlap for overlap, times in found.items() if times > least}

    def _is_own(self, overlap: Overlap, setup: Setup, is_tried: bool) -> bool:
        """Whether both addresses come from the same values. `is_tried`: it has outlasted other indexes."""
        stored, loaded = (self._inputs(number, setup) for number in overlap[:2])
        if stored != loaded:
            return False
        if overlap.is_later and any(isinstance(each, int) and self._walks(each, setup) for each in loaded):
            return False  # it is the data that decide
        return is_tried or sum(self._block.uses.get(each) is not Use.POINTER for each in loaded) == 0

    def _inputs(self, access: int, setup: Setup) -> set[Origin]:
        """Loads of one place are one input, and a load of what the block has stored is none."""
        first: dict[int, int] = {}
        for number, address in enumerate(setup.trace.addresses[: len(self._origins.accesses)]):
            if self._origins.accesses[number].loads:
                first.setdefault(address, number)
        return {
            origin if isinstance(origin, str) else first[setup.trace.addresses[origin]]
            for origin in self._origins.behind(self._origins.of_address[access], setup.links)
            if origin not in setup.links
        }

    def _walks(self, load: int, setup: Setup) -> bool:
        return len(set(self._search.last_trip(setup)[load :: len(self._origins.accesses)])) > 1

    def _varied(self, choice: Choice, variation: int, unit: int) -> Choice:
        """Pointers at other places in their pages, and indexes that all differ."""
        block, values = self._block, dict(choice.values)
        feeding = frozenset[Origin]().union(*self._origins.of_address)
        for turn, origin in enumerate(self._origins.behind(feeding, {})):
            is_loaded = isinstance(origin, int)
            if origin in values:
                if 0 <= (offset := values[origin] - block.pointer(origin)) < 1 << _LINE_BITS:
                    values[origin] = block.pointer(origin, variation) + offset
            elif unit and (origin in block.uses or is_loaded) and not (is_loaded and self._has_data):
                values[origin] = unit * (2 * turn + 1)
        return choice._replace(values=values, unit=unit)


def _weight(overlaps: set[Overlap]) -> tuple[int, int]:
    return sum(each.is_exact for each in overlaps), len(overlaps)
