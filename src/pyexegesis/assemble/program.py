"""A snippet as a loop that the driver can enter."""

from functools import lru_cache
from typing import NamedTuple

from pyexegesis.assemble.snippet import Snippet
from pyexegesis.targets import layout
from pyexegesis.targets.base import Harness


class Program(NamedTuple):
    """Position-independent code: set the registers, repeat the body, go back to the driver."""

    setup: bytes
    body: bytes
    tail: bytes


class Assembler:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self.constants = bytearray()  # belongs at layout.CONSTANTS, and only grows
        self._address_of = lru_cache(maxsize=None)(self._add_constant)
        self._set_register = lru_cache(maxsize=None)(self._register_code)
        self._loop_start = lru_cache(maxsize=None)(harness.loop_start)
        self._loop_end = lru_cache(maxsize=4096)(harness.loop_end)

    def assemble(self, snippet: Snippet, passes: int) -> Program:
        body = b"".join([line.code for line in snippet.lines]) * passes
        registers = snippet.registers
        settings = sorted(map(self._set_register, registers.items()))
        setup = b"".join([code for _, code in settings]) + self._loop_start(snippet.counter)
        rewound = tuple([(register, registers[register]) for register in snippet.rewound])
        return Program(setup, body, self._loop_end(len(body), snippet.counter, snippet.keeps_flags, rewound))

    def _register_code(self, setting: tuple[str, int]) -> tuple[int, bytes]:
        return self._harness.set_register(*setting, self._address_of)

    def _add_constant(self, content: bytes) -> int:
        address = layout.CONSTANTS.start + len(self.constants)
        self.constants += content + bytes(-len(content) % 64)
        return address
