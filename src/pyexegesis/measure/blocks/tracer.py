"""Running a block with a guard before each access, which logs its address and stops at a forbidden one."""

import signal
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from pyexegesis.arch import load_arch, tracing
from pyexegesis.arch.target import Probe, Unsupported
from pyexegesis.code.snippet import Snippet
from pyexegesis.code.user.needs import register_uses
from pyexegesis.code.user.origins import Step
from pyexegesis.codec import load_codec
from pyexegesis.errors import InputError
from pyexegesis.isa import Line
from pyexegesis.measure.blocks.arena import Arena
from pyexegesis.measure.meter import Failed
from pyexegesis.measure.session import Session

_CONTROL_FLOW = frozenset({"branch", "call", "return"})
_REMEMBERED = 1 << 14  # instructions: compiled code repeats most of its own


class Trace(NamedTuple):
    addresses: list[int]  # of every access that was reached, in order
    failure: Failed | None = None
    position: int | None = None  # of the instruction that failed
    is_stopped: bool = False  # by a guard, at the last address


class Tracer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.arch = load_arch(session.host.arch)
        self._encode, target = load_codec(self.arch.name).encode_all, session.host_generator.target
        self._harness = target.harness
        self.rules = self.arch.tracing(self._encode)
        self.fence = Line(self._encode(target.fence), target.fence.opcode.mnemonic, target.fence)
        self.arena = Arena(session.runner, self.rules)
        self.step = lru_cache(_REMEMBERED)(self._step)
        self._guards = lru_cache(_REMEMBERED)(self._make_guards)

    def _step(self, line: Line) -> Step:
        """Raises for an instruction that must not run."""
        if line.instruction is None:
            raise Failed(f"the bytes {line.code.hex()} are no instruction, or one that is cut short")
        opcode, text = line.instruction.opcode, line.text
        if opcode.name in self.arch.user_code().system_calls:
            raise Failed(f"system call, which is not allowed, in `{text}`")
        if opcode.traits & _CONTROL_FLOW:
            raise Failed(f"`{text}` is a branch, and the code must be straight; give a whole loop to --asm")
        if missing := self._session.host.missing(opcode):
            raise Unsupported(f"`{text}`: {opcode.name} {missing}")
        if not self.rules.can_trace(line.instruction):
            raise Unsupported(f"`{text}` cannot be kept from the measuring process's own state")
        if (name := self.rules.thread_register(line.instruction)) and not self._can_set(name):
            raise Unsupported(f"`{text}` reads the thread pointer, which cannot be set on this host")
        uses = register_uses(line.instruction, line.prefixes, self.arch)
        return Step(uses, self.rules.accesses(line), self.rules.is_volatile(line.instruction))

    def _can_set(self, register: str) -> bool:
        try:
            return bool(self.setting(register, 0))
        except InputError:
            return False

    def _make_guards(self, line: Line, target: int | None, spare: str | None) -> tuple[Line, ...]:
        guards = [
            self.rules.guard(each, None if each.registers else target, spare)
            for each in self.step(line).accesses
        ]
        return (Line(b"".join(guards), line.text),) if guards else ()

    def spare(self, taken: Collection[str | None], counter: str | None) -> str | None:
        """A register for the guards, where they need one."""
        free = [name for name in self.rules.spare_registers if name not in taken and name != counter]
        if self.rules.spare_registers and not (free and counter):
            raise Unsupported("it leaves no two registers free, to count and to check its addresses")
        return free[0] if free else None

    def setting(self, register: str, value: int) -> Line:
        return Line(self._harness.set_register(register, value, self.arena.constant)[1], f"(set {register})")

    def storing(self, address: int, value: int, size: int) -> list[Line]:
        """They change two registers."""
        store = self.rules.store(size)
        settings = map(self.setting, self.rules.store_registers, (address, value))
        return [*settings, Line(self._encode(store), "(store)", store)]

    def run(
        self, snippet: Snippet, targets: Mapping[Line, int], spare: str | None, repeats: int, trips: int
    ) -> Trace:
        """In two windows, since each timed one starts from the memory that the one before has left."""
        runner = self._session.runner
        lines: list[Line] = []
        positions: list[int] = []
        for position, line in enumerate(snippet.lines):
            lines += [*self._guards(line, targets.get(line) if targets else None, spare), line]
            positions += [position] * (len(lines) - len(positions))
        registers = {**snippet.registers, spare: tracing.NEXT_ENTRY} if spare else snippet.registers
        loop = runner.load(snippet._replace(lines=tuple(lines), registers=registers), repeats)
        self.arena.start_log()
        try:
            runner.run([(loop.entry, 1), (loop.entry, trips)], Probe())
        except Failed as failure:
            addresses = self.arena.log()
            if failure.pc is not None:
                return Trace(addresses, failure, positions[loop.snippet.index_at(failure.pc - loop.top)])
            is_stopped = failure.signal in (signal.SIGILL, signal.SIGTRAP) and bool(addresses)
            return Trace(addresses, failure, is_stopped=is_stopped)
        return Trace(self.arena.log())
