"""A snippet as a loop that the driver can enter."""

from functools import cache, lru_cache
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.target import Harness
from pyexegesis.code.snippet import Snippet

_CONSTANT_ALIGNMENT = 64  # a cache line, so that no load of one is split
_CACHED_LOOP_ENDS = 4096  # bounds the memory of a sweep, whose bodies have many sizes


class Program(NamedTuple):
    """Position-independent code: set the registers, repeat the body, go back to the driver."""

    setup: bytes
    body: bytes
    tail: bytes


class Assembler:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self.constants = bytearray()  # belongs at layout.CONSTANTS, and only grows
        self._address_of = cache(self._add_constant)
        self._set_register = cache(self._register_code)
        self._loop_start = cache(harness.loop_start)
        self._loop_end = lru_cache(maxsize=_CACHED_LOOP_ENDS)(harness.loop_end)
        self._latest: Snippet | None = None

    def assemble(self, snippet: Snippet, repeats: int) -> Program:
        # A snippet is timed in several loops in a row.
        if snippet is not self._latest:
            self._latest, self._parts = snippet, self._fixed_parts(snippet)
        setup, iteration, rewound = self._parts
        last = b"".join([line.code for line in snippet.last])
        size = len(iteration) * repeats + len(last)
        tail = self._loop_end(size, snippet.counter, snippet.keeps_flags, rewound)
        return Program(setup, iteration * repeats, last + tail)

    def _fixed_parts(self, snippet: Snippet) -> tuple[bytes, bytes, tuple[tuple[str, int], ...]]:
        """The set-up, one iteration, and the pointers to set back."""
        registers = snippet.registers
        settings = sorted(map(self._set_register, registers.items()))
        return (
            b"".join([code for _, code in settings]) + self._loop_start(snippet.counter),
            b"".join([line.code for line in snippet.lines]),
            tuple([(register, registers[register]) for register in snippet.rewound]),
        )

    def _register_code(self, setting: tuple[str, int]) -> tuple[int, bytes]:
        return self._harness.set_register(*setting, self._address_of)

    def _add_constant(self, content: bytes) -> int:
        address = layout.CONSTANTS.start + len(self.constants)
        self.constants += content + bytes(-len(content) % _CONSTANT_ALIGNMENT)
        return address
