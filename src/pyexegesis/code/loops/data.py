"""The values that a loop finds in its arrays and its vector registers."""

import random
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.values import CACHE_LINE_BYTES, FLOAT_FORMATS, float_bits
from pyexegesis.code.loops.linking import NOWHERE, PAGE_BYTES, Linker
from pyexegesis.code.snippet import Memory
from pyexegesis.code.user.inputs import Inputs

Values = Literal["ordinary", "equal", "zero", "random"]
INDEXES = 256  # as many as a byte has; a table of so many words fits the first-level cache several times
# Full fractions, as a divider may stop early on short ones, and so near 1 that no product drifts far. That
# in a register lies below those in memory, so that comparing the two always goes the same way.
_IN_REGISTER, _SPREAD = 1 - 3**0.5 / 2**12, 2.0**-10
_SMALL_INTEGERS = range(2, 128)  # each can be a character, a count or a divisor, and none ends a string
_EQUAL_INTEGER = 65
_OBJECTS = 64  # of a line each: one for each set of the cache
_STRIDE_BYTES = 16  # keeps any access aligned
_RANDOM_BYTES = 16 * PAGE_BYTES  # before they repeat: more than the first-level cache holds
MOST_RANDOM_BYTES = 8 * layout.MIB  # the same in a long walk, whose branches a predictor must not learn
_F80_BYTES, _WORD_BYTES = 16, 8
_CACHED_PATTERNS = 128  # most loops have a few arrays, of the same few kinds
ENTRIES_TO_AN_INDEX = 4  # of a large table; so many random indexes reach nearly all its lines


class Kind(NamedTuple):
    """Of the elements of an array."""

    use: str  # one of FLOAT_FORMATS, or int, index, stride, pointer or address (a pointer in a vector)
    size: int
    limit: int = INDEXES  # of indexes

    @classmethod
    def of_float(cls, name: str) -> "Kind":
        return cls(name, _F80_BYTES if name == "f80" else (1 + sum(FLOAT_FORMATS[name])) // 8)

    def described(self, values: Values) -> str:
        if self.use == "pointer":
            return "pointers, each to an object of its own"
        if self.use == "address":
            return f"pointers to {_OBJECTS} objects, shuffled"
        if self.use == "stride":
            return f"strides of {_STRIDE_BYTES}"
        if values == "zero":
            return "zeros"
        if self.use == "index":
            is_random = values == "random" or self.limit > INDEXES or self.size == 1
            return f"indexes below {self.limit}, {'at random' if is_random else 'shuffled'}"
        if self.use == "int":
            span = f"from {_SMALL_INTEGERS[0]} to {_SMALL_INTEGERS[-1]}"
            how = {"ordinary": span, "equal": f"equal to {_EQUAL_INTEGER}", "random": "at random"}
            return f"{'bytes' if self.size == 1 else f'{8 * self.size}-bit integers'} {how[values]}"
        how = {"ordinary": "near 1", "equal": "equal to 1", "random": "at random from -1 to 1"}
        return f"{self.use} numbers {how[values]}"


@lru_cache(maxsize=_CACHED_PATTERNS)
def pattern(kind: Kind, values: Values, seed: int) -> bytes:
    """To repeat through an array."""
    chance = random.Random(seed)
    count = (_RANDOM_BYTES if values == "random" else PAGE_BYTES) // kind.size
    if kind.use == "stride" or (values == "equal" and kind.use == "int"):
        numbers = [_STRIDE_BYTES if kind.use == "stride" else _EQUAL_INTEGER]
    elif kind.use == "address":
        numbers = [NOWHERE + CACHE_LINE_BYTES * each for each in chance.sample(range(_OBJECTS), _OBJECTS)]
    elif values == "zero":
        numbers = [0]
    elif kind.use == "index" and (values == "random" or kind.limit > INDEXES):
        count = max(count, kind.limit // ENTRIES_TO_AN_INDEX)
        mask = int.from_bytes((kind.limit - 1).to_bytes(kind.size, "little") * count)
        return (int.from_bytes(chance.randbytes(count * kind.size)) & mask).to_bytes(count * kind.size)
    elif kind.use == "index" and kind.size == 1:
        # Real bytes come again soon, and then a store feeds a load. Zero is left to end a string.
        numbers = chance.choices(range(1, kind.limit), k=count)
    elif kind.use == "index":
        # Wider ones are for a larger table than the cache has room for, where they would seldom come again.
        numbers = [number or kind.limit // 2 for number in chance.sample(range(kind.limit), kind.limit)]
    elif kind.use not in FLOAT_FORMATS:
        if values == "random":
            return chance.randbytes(_RANDOM_BYTES)
        numbers = chance.choices(_SMALL_INTEGERS, k=count)
    elif values == "random":
        sign = 8 * (10 if kind.use == "f80" else kind.size) - 1
        numbers = [
            float_bits(max(chance.random(), _SPREAD), kind.use) | chance.getrandbits(1) << sign
            for _ in range(count)
        ]
    else:
        spread = _SPREAD if values == "ordinary" else 0
        numbers = [float_bits(1 + spread * chance.random(), kind.use) for _ in range(INDEXES // 4)]
    return b"".join([number.to_bytes(kind.size, "little") for number in numbers])


def _redrawn(content: bytes, kind: Kind, size: int, seed: int) -> bytes:
    """So many bytes of the same elements, in an order that does not repeat."""
    if kind.use == "int":
        return random.Random(seed).randbytes(size)
    elements = [content[at : at + kind.size] for at in range(0, len(content), kind.size)]
    return b"".join(random.Random(seed).choices(elements, k=size // kind.size))


def register_value(element: str, bits: int, values: Values) -> int:
    """For a vector register whose first use takes that type of element."""
    if element == "mask":
        return (1 << bits) - 1
    if values == "zero" or element.startswith("index"):
        return 0
    if element not in FLOAT_FORMATS:
        return int.from_bytes(b"\1" * (bits // 8))
    number = float_bits(1.0 if values == "equal" else _IN_REGISTER, element)
    return sum(number << shift for shift in range(0, bits, 8 * Kind.of_float(element).size))


class Area(NamedTuple):
    """An array, with room on both sides."""

    start: int
    end: int
    origin: int  # where `content` starts
    content: bytes  # to repeat
    kind: Kind

    def read(self, address: int, size: int) -> bytes:
        offset = (address - self.origin) % len(self.content)
        part = self.content[offset : offset + size]
        return part + (self.content * -(-(size - len(part)) // len(self.content)))[: size - len(part)]


class Room(NamedTuple):
    """For arrays that are larger than a cache. They are written once, in place."""

    region: layout.Region
    memory: memoryview


class Data:
    """Memory, of which a page exists once it has been asked for."""

    def __init__(self, linker: Linker, values: Values, inputs: Inputs, room: Room | None) -> None:
        self._room = room
        self.values = values
        self.areas: list[Area] = []
        self.linker = linker
        self._given = inputs.content
        self._pages: dict[int, bytearray] = {}

    def add(self, start: int, end: int, origin: int, kind: Kind) -> None:
        content = (kind.use != "address" and self._given) or pattern(kind, self.values, len(self.areas))
        size = min(end - start, MOST_RANDOM_BYTES) // PAGE_BYTES * PAGE_BYTES
        if self._room and self.values == "random" and size > len(content):
            content = _redrawn(content, kind, size, len(self.areas))
        self.areas.append(area := Area(start, end, origin, content, kind))
        if self._room and start in self._room.region:
            for address in range(start, end, layout.MIB):
                offset, part = (
                    address - self._room.region.start,
                    area.read(address, min(layout.MIB, end - address)),
                )
                self._room.memory[offset : offset + len(part)] = part

    def write_words(self, addresses: Sequence[int], words: Iterable[int]) -> None:
        """Many at once, into one array."""
        if not (self._room and addresses[0] in self._room.region and addresses[0] % _WORD_BYTES == 0):
            for address, word in zip(addresses, words, strict=False):
                self.write(address, word.to_bytes(_WORD_BYTES, "little"))
            return
        memory, start = self._room.memory.cast("Q"), self._room.region.start
        for address, word in zip(addresses, words, strict=False):
            memory[(address - start) // _WORD_BYTES] = word

    @property
    def pages(self) -> list[int]:
        return [number * PAGE_BYTES for number in self._pages]

    def area_at(self, address: int) -> Area | None:
        return next((area for area in reversed(self.areas) if area.start <= address < area.end), None)

    def bring(self, addresses: Iterable[int]) -> bool:
        """Whether any of their pages is new."""
        count = len(self._pages)
        for number in {address // PAGE_BYTES for address in addresses}:
            self._page(number)
        return len(self._pages) > count

    def peek(self, address: int, size: int) -> bytes:
        """What is there before anything is written. It brings no page."""
        area = self.area_at(address)
        return self.linker.content(address, size) or (area.read(address, size) if area else bytes(size))

    def read(self, address: int, size: int) -> bytes:
        number, offset = divmod(address, PAGE_BYTES)
        part = bytes(self._page(number)[offset : offset + size])
        return part if len(part) == size else part + self.read(address + len(part), size - len(part))

    def write(self, address: int, content: bytes) -> None:
        number, offset = divmod(address, PAGE_BYTES)
        part = content[: PAGE_BYTES - offset]
        self._page(number)[offset : offset + len(part)] = part
        if len(part) < len(content):
            self.write(address + len(part), content[len(part) :])

    def pieces(self) -> tuple[Memory, ...]:
        runs: list[tuple[int, bytearray]] = []
        for number, page in sorted(self._pages.items()):
            if not runs or runs[-1][0] + len(runs[-1][1]) != number * PAGE_BYTES:
                runs.append((number * PAGE_BYTES, bytearray()))
            runs[-1][1].extend(page)
        return tuple([Memory(address, bytes(content)) for address, content in runs])

    def _page(self, number: int) -> bytearray | memoryview:
        if self._room and number * PAGE_BYTES in self._room.region:
            return self._room.memory[number * PAGE_BYTES - self._room.region.start :][:PAGE_BYTES]
        if number not in self._pages:
            start = number * PAGE_BYTES
            content = self.linker.content(start, PAGE_BYTES)
            if content is None and (area := self.area_at(start) or self.area_at(start + PAGE_BYTES - 1)):
                content = area.read(start, PAGE_BYTES)
            self._pages[number] = bytearray(content or PAGE_BYTES)
        return self._pages[number]
