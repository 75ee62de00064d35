"""The memory that blocks run in: a part of the scratch region, and whatever else one of them touches."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import cycle

from pyexegesis.arch import layout, tracing
from pyexegesis.arch.tracing import Tracing
from pyexegesis.code.snippet import Snippet
from pyexegesis.isa import Line
from pyexegesis.measure.runner import Runner

PAGE_BITS = 12
# Each pointer has a slot. An odd number of pages puts neighbours in different sets of a TLB.
_FIRST_SLOT, _SLOT_BYTES, _SLOTS = layout.DATA + 2 * layout.MIB, 51 << PAGE_BITS, 220
# Lines by which the pointers of neighbouring slots differ within their pages, in each of several layouts.
_LINE_STEPS = (11, 23, 7, 29)
LAYOUTS = len(_LINE_STEPS)
LOW = layout.Region(layout.SCRATCH.start + layout.MIB, 14 * layout.MIB)  # for accesses that are moved
_GRANULE_BITS = 16  # the largest page that Linux uses, and above its lowest address
_MOST_GRANULES = 32  # a block that reaches more has left the TLB
_WIDEST_REGISTER = 256  # bytes
_ZEROS = bytes(1 << PAGE_BITS)


def pointer(slot: int, variation: int = 0) -> int:
    """The start of a cache line, in the middle of a slot."""
    middle = _FIRST_SLOT + slot % _SLOTS * _SLOT_BYTES + (_SLOT_BYTES >> PAGE_BITS + 1 << PAGE_BITS)
    return middle + (slot * _LINE_STEPS[variation] + 5) % 64 * 64


class Arena:
    """Every page is its own. One page behind them all, as BHive has it, makes unrelated addresses equal."""

    def __init__(self, runner: Runner, rules: Tracing) -> None:
        self._runner = runner
        self.granules: set[int] = set()  # mapped for this block
        self._used: set[int] = set()  # the pages that may hold anything but zeros
        self._present: set[int] = set()
        self._is_spoilt = False
        self._constants = cycle(range(tracing.VALUES.start, tracing.VALUES.end, _WIDEST_REGISTER))
        code, logger = rules.routines()
        checker = runner.load(Snippet((Line(code),), {}, None), 1, keep=True).top
        runner.write(tracing.CHECKER, _words([checker, checker + logger]))
        self._allow()

    def clear(self) -> None:
        """Zeros everywhere, and nothing mapped."""
        self.fill(self._used, _ZEROS)
        self._used = set()
        if self.granules or self._is_spoilt:
            self._runner.clear() if self._is_spoilt else self._runner.unmap()
            self.granules, self._present, self._is_spoilt = set(), set(), False
            self._allow()

    def spoil(self) -> None:
        """Code may write where no trace shows it, so the next `clear` must take everything."""
        self._is_spoilt = True

    def is_allowed(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in self._ranges)

    def map(self, address: int) -> bool:
        """False if no process can have that address, or this one uses it."""
        wanted = {address >> _GRANULE_BITS, address + tracing.WIDEST_ACCESS >> _GRANULE_BITS} - self.granules
        # Root may map page 0, and a null pointer would then work for some users only.
        if 0 not in wanted and len(self.granules | wanted) <= _MOST_GRANULES:
            with suppress(OSError):
                for granule in sorted(wanted):
                    self._runner.map(layout.Region(granule << _GRANULE_BITS, 1 << _GRANULE_BITS))
                    self.granules.add(granule)
            self._allow()
        return self.is_allowed(address)

    def use(self, pages: Iterable[int]) -> set[int]:
        """Note pages that a block has reached, and return those that are new to it.

        They are written once: to the caches, all pages that never were are one page.
        """
        fresh = {page for page in set(pages) - self._used if self._is_mapped(page)}
        for page in fresh - self._present:
            self._runner.touch(page << PAGE_BITS, 1)
        self._used |= fresh
        self._present |= fresh
        return fresh

    def restore(self, content: bytes | None, words: Mapping[int, bytes]) -> None:
        """What a block starts from: a page's `content` in each that it uses, and some words."""
        self.use([address + offset >> PAGE_BITS for address in words for offset in (0, 7)])
        self.fill(self._used, content or _ZEROS)
        for address, word in words.items():
            self._runner.write(address, word)

    def fill(self, pages: Iterable[int], content: bytes) -> None:
        for page in pages:
            start = (page << PAGE_BITS) % len(content)
            self._runner.write(page << PAGE_BITS, content[start : start + len(_ZEROS)])

    def constant(self, content: bytes) -> int:
        """Its address, which holds it until hundreds more have been asked for."""
        address = next(self._constants)
        self._runner.write(address, content)
        return address

    def start_log(self) -> None:
        self._runner.write(tracing.NEXT_ENTRY, _words([tracing.LOG.start]))

    def log(self) -> list[int]:
        end = int.from_bytes(self._runner.read(tracing.NEXT_ENTRY, 8), "little")
        return memoryview(self._runner.read(tracing.LOG.start, end - tracing.LOG.start)).cast("Q").tolist()

    def _is_mapped(self, page: int) -> bool:
        address = page << PAGE_BITS
        return (
            layout.SCRATCH.start <= address < layout.SCRATCH.end or address >> _GRANULE_BITS in self.granules
        )

    def _allow(self) -> None:
        """An access may start only where its end is mapped too."""
        self._ranges = [(layout.SCRATCH.start, layout.SCRATCH.size - tracing.WIDEST_ACCESS)]
        for granule in self.granules:
            margin = 0 if granule + 1 in self.granules else tracing.WIDEST_ACCESS
            self._ranges.append((granule << _GRANULE_BITS, (1 << _GRANULE_BITS) - margin))
        self._runner.write(tracing.RANGES.start, _words([*(n for each in self._ranges for n in each), 0]))


def _words(numbers: Sequence[int]) -> bytes:
    return b"".join([number.to_bytes(8, "little") for number in numbers])
