"""A snippet's loop on a simulated core."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from pyexegesis.code.snippet import Snippet
from pyexegesis.measure.meter import Failed
from rehearsal import aarch64, x86_64
from rehearsal.core import Core
from rehearsal.decoded import Decoded
from rehearsal.pipeline import Pace, count_uops, simulate
from rehearsal.uops import uops_of

DECODERS = {"x86_64": x86_64, "aarch64": aarch64}
_LONGEST_INSTRUCTION = 15
_CACHED_LOOPS = 2048
_PAGE = 4096


class _Instruction(NamedTuple):
    packed: bytes
    decoded: Decoded


class _Code(NamedTuple):
    packed: bytes
    is_wide: bool
    accesses: bool


class Loops:
    """Opcodes of one class make the same uops, and so share their simulations."""

    def __init__(self, core: Core) -> None:
        self._core, self._decoder = core, DECODERS[core.arch]
        self._instruction = cache(self._translate)
        self._tail = lru_cache(_CACHED_LOOPS)(self._translate_tail)
        self._iteration = lru_cache(16)(self._translate_iteration)
        self._simulate = lru_cache(_CACHED_LOOPS)(self._run)

    def pace(self, snippet: Snippet, repeats: int, tail: bytes) -> Pace:
        body = self._iteration(tuple([line.code for line in snippet.lines]))
        values, memory = (), ()
        if body.accesses:
            root = self._decoder.root
            values = tuple(
                (name, value % (1 << 64))
                for register, value in snippet.registers.items()
                for name in root(register)[:1]
                if name[0] != "Z"
            )
            memory = tuple((each.address, each.content) for each in (*snippet.mappings, *snippet.memory))
        return self._simulate(body.packed, repeats, self._tail(tail), body.is_wide, values, memory)

    def block_cycles(self, code: bytes) -> float:
        """For straight-line code, repeated without end. Each address register has a page of its own."""
        lines = tuple(self._split(code))
        body = self._iteration(lines)
        bases = {name: None for line in lines for name in self._instruction(line).decoded.address_sources}
        values = [(name, _PAGE * number) for number, name in enumerate(bases, 1)]
        # Addresses that the block computes may wander, and a benchmark's harness keeps those in the cache.
        core = replace(self._core, miss_cycles=0)
        pace = simulate(
            core, body.packed, core.dispatch_width, core.closed_when_wide * body.is_wide, values, ()
        )
        return pace.counts["cycles"]

    def _split(self, code: bytes) -> Iterator[bytes]:
        while code:
            size = self._decoder.decode(code[:_LONGEST_INSTRUCTION]).size
            yield code[:size]
            code = code[size:]

    def _run(
        self, body: bytes, repeats: int, tail: bytes, is_wide: bool, values: tuple, memory: tuple
    ) -> Pace:
        core, packed = self._core, body * repeats + tail
        width = core.dispatch_width if count_uops(packed) <= core.uop_cache else core.decode_width
        return simulate(core, packed, width, core.closed_when_wide * is_wide, values, memory)

    def _translate(self, code: bytes) -> _Instruction:
        decoded = self._decoder.decode(code)
        return _Instruction(b"".join([uop.packed() for uop in uops_of(self._core, decoded)]), decoded)

    def _translate_iteration(self, lines: tuple[bytes, ...]) -> _Code:
        known = {code: self._instruction(code) for code in {*lines}}
        decoded = [each.decoded for each in known.values()]
        if any(each.flow not in ("", "branch") for each in decoded):
            lines = self._followed(lines)
        return _Code(
            b"".join([known[code].packed for code in lines]),
            any(each.bits == 512 for each in decoded),
            any(each.address for each in decoded),
        )

    def _followed(self, lines: tuple[bytes, ...]) -> tuple[bytes, ...]:
        """In the order in which they run, if no conditional branch is taken."""
        starts = [0, *accumulate(map(len, lines))]
        path, returns, at = [], [], 0
        while at < len(lines):
            decoded = self._instruction(lines[at]).decoded
            path.append(lines[at])
            returns += [at + 1] * (decoded.flow == "call")
            if decoded.flow in ("", "branch"):
                at += 1
            elif decoded.flow == "return" and returns:
                at = returns.pop()
            elif decoded.jump is not None and decoded.jump > 0 and starts[at] + decoded.jump in starts:
                at = starts.index(starts[at] + decoded.jump)
            else:
                raise Failed(f"the simulation cannot follow this `{decoded.mnemonic}`")
        return tuple(path)

    def _translate_tail(self, tail: bytes) -> bytes:
        """As far as the branch back to the top."""
        packed = b""
        for instruction in map(self._instruction, self._split(tail)):
            packed += instruction.packed
            if (instruction.decoded.jump or 0) < 0:
                break
        return packed
