"""Snippets whose counts follow from the architecture, by which the meters themselves are tested."""

import random
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from pyexegesis.arch import layout
from pyexegesis.isa import Instruction

Work = Literal[
    "nop",
    "integer",
    "multiply",
    "shift",
    "jump",  # conditional, and not taken
    "divide",
    "load",
    "store",
    "load and add",
    "update",  # adds to memory
    "several uops",  # at dispatch already, on every core
    "vector logic",
    "vector add",
    "vector multiply",
]
Step = tuple[Work, Instruction]
Ports = Mapping[Work, Sequence[frozenset[int]]]
"""For each uop of some kinds of work, the ports that may run it, by the vendor's optimization manual."""

ONE = 0x3FF0_0000_0000_0000  # as a double, which no unit needs an assist for
# A linear congruential generator (Knuth's MMIX), whose top bit no predictor can learn.
RANDOM_FACTOR, RANDOM_ADDEND = 6364136223846793005, 1442695040888963407
# A step to another page and another cache set, round more pages than any TLB holds.
PAGE_STEP, PAGES = 4096 + 64, 8192
PAGE_MASK = PAGES * 4096 - 1
# Lines this far apart share a set in every first-level data cache, and no set has this many ways.
_SET_STRIDE, _CONFLICTING_LINES = 16 * layout.KIB, 64


class KnownCode(NamedTuple):
    name: str
    steps: tuple[Step, ...]
    is_quick: bool = False  # it is among those that measuring runs on a new kind of host
    latency: range | None = None  # for a chain: the whole numbers of cycles that an iteration may take
    spreads: bool = False  # independent copies, which reach every port that can run them
    memory: tuple[tuple[int, bytes], ...] = ()
    misses: str = ""  # the kind of validation counter that it should raise; no other count is then known
    least_misses: float = 0.0  # in an iteration
    body: int | None = None  # instructions, if not the usual number
    iterations: int = 1  # the least in a sample


class KnownSet(NamedTuple):
    snippets: Sequence[KnownCode]
    registers: Mapping[str, int]  # all snippets start from these
    ports: Ports


def chain(name: str, latency: int | range, *steps: Step, is_quick: bool = False) -> KnownCode:
    return KnownCode(
        name, steps, is_quick, range(latency, latency + 1) if isinstance(latency, int) else latency
    )


def copies(name: str, work: Work, instructions: Iterable[Instruction], is_quick: bool = True) -> KnownCode:
    return KnownCode(name, tuple([(work, each) for each in instructions]), is_quick, spreads=True)


def load_chain(follow: Instruction) -> KnownCode:
    """`follow` loads a register that starts at layout.DATA from its own address."""
    own_address = (layout.DATA, struct.pack("<Q", layout.DATA))
    return chain("chain of loads", range(2, 7), ("load", follow))._replace(memory=(own_address,))


def missing_code(
    follow: Instruction,
    store_beside: Instruction,
    next_page: Sequence[Instruction],
    page_accesses: tuple[Instruction, Instruction],
    random_branch: Sequence[Instruction],
    four_bytes: Instruction,
) -> list[KnownCode]:
    """Code that misses in each cache and in the predictor. `page_accesses` are a load and a store."""
    addresses = [layout.DATA + line * _SET_STRIDE for line in range(_CONFLICTING_LINES)]
    random.Random(0).shuffle(addresses)
    links = zip(addresses, [*addresses[1:], addresses[0]], strict=True)
    ring = tuple([(address, struct.pack("<Q", following)) for address, following in links])

    def missing(name: str, kind: str, least: float, *instructions: Instruction) -> KnownCode:
        steps: list[Step] = [("integer", each) for each in instructions]
        return KnownCode(name, tuple(steps), misses=kind, least_misses=least)

    load, store = page_accesses
    return [
        missing("loads in one cache set", "l1d-cache-load-misses", 0.5, follow)._replace(memory=ring),
        missing("stores in one cache set", "l1d-cache-store-misses", 0.3, follow, store_beside)._replace(
            memory=ring
        ),
        missing("loads from many pages", "data-tlb-load-misses", 0.1, *next_page, load)._replace(
            iterations=2 * PAGES
        ),
        missing("stores to many pages", "data-tlb-store-misses", 0.1, *next_page, store)._replace(
            iterations=2 * PAGES
        ),
        # Each sample repeats the same outcomes, so it has more of them than a predictor can hold.
        missing("random branches", "branch-prediction-misses", 0.25, *random_branch)._replace(
            iterations=200_000
        ),
        # Half a megabyte, in which one instruction in 16 starts a line. A prefetcher may hide most misses.
        missing("long straight code", "l1i-cache-load-misses", 0.005, four_bytes)._replace(body=1 << 17),
    ]
