"""A snippet as a loop that the driver can enter."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from pyexegesis.arch import layout
from pyexegesis.arch.target import Harness
from pyexegesis.code.snippet import Snippet, code_of
from pyexegesis.isa import Line

_CONSTANT_ALIGNMENT = 64  # a cache line, so that no load of one is split
_CACHED_LOOP_ENDS = 4096  # bounds the memory of a sweep, whose bodies have many sizes
_CACHED_SETUPS = 2048  # likewise; opcodes that share a plan have neighbouring names

Program = tuple[bytes, bytes, bytes]
"""Position-independent code that sets the registers, repeats the body, and goes back to the driver."""


class Assembler:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self.constants = bytearray()  # belongs at layout.CONSTANTS, and only grows
        self._address_of = cache(self._add_constant)
        self._set_register = cache(self._register_code)
        self._loop_start = cache(harness.loop_start)
        self._loop_end = lru_cache(maxsize=_CACHED_LOOP_ENDS)(harness.loop_end)
        # Found by the identity of the registers, which all the snippets of a plan share.
        self._setups: dict[int, tuple[Mapping[str, int], str | None, bytes]] = {}
        self._latest: Snippet | None = None
        self._lines: Sequence[Line] = ()
        self._iteration = b""

    def assemble(self, snippet: Snippet, repeats: int) -> Program:
        # A snippet is timed in several loops in a row.
        if snippet is not self._latest:
            self._prepare(snippet)
        body, last = self._iteration * repeats, self._last
        end = self._loop_end(len(body) + len(last), snippet.counter, snippet.keeps_flags, self._pointers)
        return self._start, body, last + end

    def _prepare(self, snippet: Snippet) -> None:
        registers, counter, last, rewound = snippet.registers, snippet.counter, snippet.last, snippet.rewound
        known = self._setups.get(id(registers))
        if known and known[0] == registers and known[1] == counter:
            self._start = known[2]
        else:
            self._start = self._setup(registers, counter)
        if snippet.lines is not self._lines:
            self._lines, self._iteration = snippet.lines, code_of(snippet.lines)
        self._last = code_of(last) if last else b""
        self._pointers = tuple([(register, registers[register]) for register in rewound]) if rewound else ()
        self._latest = snippet

    def _setup(self, registers: Mapping[str, int], counter: str | None) -> bytes:
        settings = sorted(map(self._set_register, registers.items()))
        setup = b"".join([code for _, code in settings]) + self._loop_start(counter)
        if len(self._setups) >= _CACHED_SETUPS:
            self._setups.clear()
        self._setups[id(registers)] = dict(registers), counter, setup
        return setup

    def _register_code(self, setting: tuple[str, int]) -> tuple[int, bytes]:
        return self._harness.set_register(*setting, self._address_of)

    def _add_constant(self, content: bytes) -> int:
        address = layout.CONSTANTS.start + len(self.constants)
        self.constants += content + bytes(-len(content) % _CONSTANT_ALIGNMENT)
        return address
