"""Values for a block's registers and memory with which it can be repeated, found by tracing it.

Every address must lie in memory that is the block's, and every trip round the timing loop must reach the
same addresses, so that what a trace has shown holds for the timed runs too.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyexegesis.arch.target import Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.origins import VOLATILE, Origin
from pyexegesis.isa import Line
from pyexegesis.measure.blocks import arena
from pyexegesis.measure.blocks.block import Block
from pyexegesis.measure.blocks.tracer import Trace, Tracer
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.sampling import BODY

_MOST_TRACES = 400  # for one block, of which nearly all need under ten
_SETTLING_TRIPS = 3  # one for memory to reach its steady state, and two to compare
_ENOUGH_REPEATS = 8  # a walk that goes wrong later is cut short, and not given other values
_MOST_RESTORED = 8  # words that the loop sets back
# What stays in any first-level data cache (32 KiB in 8 ways) and its TLB, beside the harness's own.
_MOST_LINES, _MOST_IN_SET, _SETS, _MOST_PAGES = 384, 7, 64, 32
_LINE_BITS, _WORD = 6, 8
_VARIED_VALUES = 31  # that a walking load finds in turn: more than the stores that are in flight at a time


class Choice(NamedTuple):
    values: Mapping[Origin, int]
    most_repeats: int
    moved: Mapping[int, int] = {}  # by an instruction's position: how far its displacement is changed
    unit: int = 0  # if not 0, a load that walks finds values that differ by this


class Setup:
    """A choice, and what its trace showed."""

    snippet: Snippet

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self.links: dict[int, set[int]] = {}
        self.words: dict[int, bytes] = {}  # in memory at the start
        self.restored: dict[int, int] = {}  # the sizes of words that the loop sets back
        self.walks = False  # if not, it may be repeated any number of times
        self.repeats = 1
        self.trace = Trace([])
        self.reached: list[list[int]] = []  # for each access, its addresses in the trace, each once

    @property
    def progress(self) -> tuple[bool, int, int]:
        addresses, failure, position, is_stopped = self.trace
        return failure is None, len(addresses) - is_stopped, -1 if position is None else position


class Search:
    def __init__(self, block: Block, tracer: Tracer, data: bytes | None) -> None:
        self.block, self._tracer, self._data = block, tracer, data
        self._arena, self._origins = tracer.arena, block.origins
        self._accesses = block.origins.accesses
        self._feeding = frozenset[Origin]().union(*block.origins.of_address)
        self._stores = [number for number, access in enumerate(self._accesses) if access.stores]
        self._traces = 0
        self.latest: Setup | None = None  # what the arena holds

    def first(self) -> Setup:
        """Raises Failed if no values let it run."""
        block = self.block
        setup = self.settle(Choice(block.first_values(), max(BODY // len(block.snippet.lines), 2)))
        while failure := setup.trace.failure:
            if not (better := self._shorter(setup, _ENOUGH_REPEATS) or self._repaired(setup)):
                raise self._explained(setup, failure)
            setup = better
        return self.fitted(setup)

    def settle(self, choice: Choice) -> Setup:
        """Trace it until a trace shows nothing new to map, to write or to set back."""
        self._arena.clear()
        self.latest = setup = Setup(choice)
        while True:
            self._build(setup)
            if not (self._accesses or self.block.divisions):
                return setup
            self._traces += 1
            self._arena.restore(self._data, setup.words)
            if any(access.is_unbounded or (access.stores and access.offset) for access in self._accesses):
                self._arena.spoil()
            # A value may go through each of these registers, one an iteration, before it comes to rest.
            changed = sum(origin in self._origins.written for origin in self._behind(setup))
            trips = _SETTLING_TRIPS + changed // setup.repeats
            setup.trace = self._tracer.run(
                setup.snippet, self.block.targets, self.block.spare, setup.repeats, trips
            )
            addresses, count = setup.trace.addresses, len(self._accesses)
            end = len(addresses) - setup.trace.is_stopped
            setup.reached = [list(dict.fromkeys(addresses[first:end:count])) for first in range(count)]
            is_fresh = self._use_pages(setup)
            is_news = self._write_words(setup) or self._link(setup) or self._map(setup)
            if not (is_news or (is_fresh and self._data)):
                return self._checked(setup)
            if self._traces > _MOST_TRACES:
                raise Failed(f"its addresses do not settle in {_MOST_TRACES} traces")

    def fitted(self, setup: Setup) -> Setup:
        """With so few repeats that a walk stays in the first-level cache."""
        trip, count = self.last_trip(setup), len(self._accesses)
        repeats = setup.repeats
        if setup.walks and not _fits(trip):
            # A block that leaves the cache by itself would do so in any loop.
            while repeats > 1 and not _fits(trip[: repeats * count]) and _fits(trip[:count]):
                repeats = repeats * 3 // 4
        return setup if repeats == setup.repeats else self.settle(setup.choice._replace(most_repeats=repeats))

    def last_trip(self, setup: Setup) -> list[int]:
        return setup.trace.addresses[-setup.repeats * len(self._accesses) :]

    def _behind(self, setup: Setup) -> dict[Origin, None]:
        """What addresses come from; and divisors, where the loop sets all back after each iteration."""
        divisions = self.block.divisions if setup.choice.most_repeats == 1 else []
        feeding = self._feeding.union(*[self._origins.of_inputs[position] for position in divisions])
        return self._origins.behind(feeding, setup.links)

    def _build(self, setup: Setup) -> None:
        block, (values, most_repeats, moved, _) = self.block, setup.choice
        behind = self._behind(setup)
        if VOLATILE in behind:
            raise Unsupported("it computes an address from a value that differs from run to run")
        registers = {**block.snippet.registers, **{n: v for n, v in values.items() if isinstance(n, str)}}
        lines = list(block.snippet.lines)
        for position, distance in moved.items():
            lines[position] = self._tracer.rules.displaced(lines[position], distance) or lines[position]
        changed = [origin for origin in behind if isinstance(origin, str) and origin in self._origins.written]
        # The others come to rest by themselves, though not at a value that need let the block run again.
        drifting = [root for root in changed if most_repeats == 1 or self._origins.drifts(root, setup.links)]
        rewound = [root for root in drifting if root in block.uses]
        others = [name for name in registers if block.root(name) in drifting and name not in rewound]
        snippet = block.snippet._replace(lines=tuple(lines), registers=registers)
        # The loop's own way to set a pointer back leaves its low byte alone if it must keep the flags.
        if setup.restored or others or (rewound and snippet.keeps_flags):
            setup.snippet = snippet._replace(last=self._restoring(setup, registers, others))
        else:
            setup.snippet = snippet._replace(rewound=tuple(rewound))
        setup.walks = bool(setup.snippet.last or rewound)
        setup.repeats = most_repeats if setup.walks else 1

    def _restoring(self, setup: Setup, registers: Mapping[str, int], others: list[str]) -> tuple[Line, ...]:
        """Code that sets words and registers again. It cuts their chains, so a fence follows."""
        tracer, general = self._tracer, [name for name in registers if name in self.block.uses]
        lines = []
        for address, size in setup.restored.items():
            content = int.from_bytes(self._first_content(setup, address, size), "little")
            lines += tracer.storing(address, content, size)
        return (
            *lines,
            *[tracer.setting(name, registers[name]) for name in (*others, *general)],
            tracer.fence,
        )

    def _first_content(self, setup: Setup, address: int, size: int) -> bytes:
        data = self._data or bytes(size)
        return setup.words.get(address, bytes(data[(address + n) % len(data)] for n in range(size)))

    def _use_pages(self, setup: Setup) -> bool:
        pages: set[int] = set()
        for access, starts in zip(self._accesses, setup.reached, strict=True):
            if not (access.loads or access.stores):
                # A prefetch never faults, but takes a page walk each time where nothing is mapped.
                for address in starts[:_ENOUGH_REPEATS]:
                    _ = self._arena.is_allowed(address) or self._arena.map(address)
            ends = (0, access.size - 1)
            pages.update([start + end >> arena.PAGE_BITS for end in ends for start in starts])
        return bool(self._arena.use(pages))

    def _write_words(self, setup: Setup) -> bool:
        """Put each load's value wherever it reads. False if it was there already."""
        known, (values, _, _, unit) = len(setup.words), setup.choice
        for load, value in values.items():
            if isinstance(load, str) or not (places := setup.reached[load]):
                continue
            size = min(self._accesses[load].size, _WORD)
            is_chase = load in self._origins.behind(self._origins.of_address[load], setup.links)
            if len(places) > 1 and not is_chase and setup.trace.failure:
                # The trace ends at the first word that is missing, so a walk's next ones are foreseen.
                stride = places[-1] - places[-2]
                places = places + [places[-1] + stride * n for n in range(1, setup.repeats - len(places) + 1)]
            for turn, address in enumerate(places):
                if address not in setup.words and self._arena.is_allowed(address):
                    varied = value + (0 if is_chase else unit * (turn % _VARIED_VALUES))
                    setup.words[address] = (varied % (1 << 8 * size)).to_bytes(size, "little")
        return len(setup.words) > known

    def _link(self, setup: Setup) -> bool:
        """Find the stores whose data become addresses. False if all were known."""
        is_news = False
        loads = [origin for origin in self._behind(setup) if isinstance(origin, int)] if self._stores else []
        for load in loads:
            places, size = setup.reached[load], self._accesses[load].size
            for store in set(self._stores) - setup.links.get(load, set()):
                access = self._accesses[store]
                if _overlap(places, size, setup.reached[store], access.size, access.is_unbounded):
                    setup.links.setdefault(load, set()).add(store)
                    is_news = True
            if self._origins.drifts_in_memory(load, setup.links) and not setup.restored.keys() >= {*places}:
                if len(places) > _MOST_RESTORED or size not in (1, 2, 4, _WORD):
                    continue  # `_checked` then has it cut short
                setup.restored |= dict.fromkeys(places, size)
                is_news = True
        return is_news

    def _map(self, setup: Setup) -> bool:
        if not setup.trace.is_stopped:
            return False
        access = self._accesses[self._stopped_access(setup)]
        # Past the end of the scratch region lies a gap, and past another mapping may lie anything.
        is_bounded = not (access.is_unbounded or access.offset)
        return is_bounded and self._arena.map(setup.trace.addresses[-1])

    def _stopped_access(self, setup: Setup) -> int:
        return (len(setup.trace.addresses) - 1) % len(self._accesses)

    def _checked(self, setup: Setup) -> Setup:
        """A trace that ends well still fails if later trips may go elsewhere."""
        addresses, trip = setup.trace.addresses, self.last_trip(setup)
        is_left_drifting = any(
            self._origins.drifts_in_memory(load, setup.links)
            and not setup.restored.keys() >= {*setup.reached[load]}
            for load in setup.links
        )
        if not setup.trace.failure and (is_left_drifting or addresses[-2 * len(trip) : -len(trip)] != trip):
            failure = Failed("its addresses move on in a way that the loop cannot set back")
            setup.trace = Trace(addresses[: len(trip)], failure)
        return setup

    def _shorter(self, setup: Setup, fewest: int) -> Setup | None:
        """The iterations that a walk got through, if they are so many."""
        done = (len(setup.trace.addresses) - 1) // max(len(self._accesses), 1)
        repeats = done if done < setup.repeats - 1 else setup.repeats // 2
        if not setup.walks:
            repeats = int(setup.choice.most_repeats > 1)
        if repeats < fewest:
            return None
        return self.settle(setup.choice._replace(most_repeats=repeats))

    def _repaired(self, setup: Setup) -> Setup | None:
        """One change that takes it further."""
        for choice in self._changes(setup):
            if self._traces > _MOST_TRACES // 2:
                break
            if (other := self.settle(choice)).progress > setup.progress:
                return other
        return self._moved(setup) or self._shorter(setup, 1)

    def _changes(self, setup: Setup) -> Iterator[Choice]:
        origins, position = self._origins, setup.trace.position
        if setup.trace.is_stopped:
            suspects = origins.of_address[self._stopped_access(setup)]
        elif position in self.block.divisions:
            suspects = origins.of_inputs[position]
        else:
            own = zip(origins.of_address, origins.positions, strict=True)
            suspects = frozenset[Origin]().union(*[each for each, at in own if at == position])
        values = setup.choice.values
        behind = origins.behind(suspects, setup.links)
        inputs = [each for each in behind if isinstance(each, int) or each in self.block.uses]
        for origin in inputs:
            now = values.get(origin, self.block.snippet.registers.get(str(origin), 0))
            if setup.trace.is_stopped:
                others = [self.block.pointer(origin), 0, 1]
            elif position in self.block.divisions:
                others = [1, 0, 2, (1 << 16) + 1]
            else:  # as a misaligned access does, which the program's own pointer would have made right
                others = [now + (-setup.trace.addresses[-1] % (1 << _LINE_BITS)), 0]
            for value in others:
                if value != now:
                    yield setup.choice._replace(values={**values, origin: value})
        if position in self.block.divisions:  # a divisor may be a product, which any one zero spoils
            yield setup.choice._replace(values={**dict.fromkeys(inputs, 1), **values})

    def _moved(self, setup: Setup) -> Setup | None:
        """An access at an address that cannot be mapped, with a displacement that takes it elsewhere."""
        if not setup.trace.is_stopped:
            return None
        position = self._origins.positions[self._stopped_access(setup)]
        address = (setup.trace.addresses[-1] + (1 << 63)) % (1 << 64) - (1 << 63)
        distance = self.block.distance_to_low(address)
        line = self.block.snippet.lines[position]
        if position in setup.choice.moved or not self._tracer.rules.displaced(line, distance):
            return None
        return self.settle(setup.choice._replace(moved={**setup.choice.moved, position: distance}))

    def _explained(self, setup: Setup, failure: Failed) -> Failed:
        if not setup.trace.is_stopped:
            return failure
        text = self.block.snippet.lines[self._origins.positions[self._stopped_access(setup)]].text
        address = setup.trace.addresses[-1]
        return Failed(f"`{text}` reaches {address:#x}, which cannot be mapped or is the measuring process's")


def _fits(addresses: list[int]) -> bool:
    lines = {address >> _LINE_BITS for address in addresses}
    if len(lines) <= _MOST_IN_SET:
        return True
    in_sets = Counter([line % _SETS for line in lines])
    pages = {line >> arena.PAGE_BITS - _LINE_BITS for line in lines}
    return len(lines) <= _MOST_LINES and max(in_sets.values()) <= _MOST_IN_SET and len(pages) <= _MOST_PAGES


def _overlap(
    loads: list[int], load_size: int, stores: list[int], store_size: int, is_unbounded: bool
) -> bool:
    if not (loads and stores):
        return False
    if is_unbounded:
        return True
    starts = set(stores)
    if min(loads) >= max(stores) + store_size or min(stores) >= max(loads) + load_size:
        return False
    return any(not starts.isdisjoint(range(load - store_size + 1, load + load_size)) for load in loads)
