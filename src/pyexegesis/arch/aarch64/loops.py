"""The AArch64 code round a compiled loop."""

from collections.abc import Sequence
from typing import cast

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64.assembly import FULL_SYSTEM, IF_EQUAL, WORD, op
from pyexegesis.arch.aarch64.harness import SETTABLE, TPIDR, add, get, move, put, state
from pyexegesis.arch.aarch64.semantics import Execution
from pyexegesis.arch.arithmetic import Machine, Sum
from pyexegesis.arch.loops import NOTE_WORDS, LoopRules
from pyexegesis.arch.target import Encode
from pyexegesis.isa import Instruction, Line

_PAGE_BITS = 12
_UNDERFLOW_OR_DENORMAL = 0x88  # in FPSR
_LOADS = {1: "LDRBBui", 2: "LDRHHui"}
_SPARE = ("X9", "X10", "X11", "X12")


class AArch64LoopRules(LoopRules):
    status_bytes = 1

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self.trap = encode(op("BRK", 0))
        self.clear_status = {"FPSR": 0}

    def execute(self, line: Line, machine: Machine, reference: Sum | None, vector_bytes: int) -> Sum | None:
        return Execution(line, machine, reference, vector_bytes).run()

    def retarget(self, line: Line, address: int, target: int) -> bytes | None:
        opcode, operands = cast(Instruction, line.instruction)
        at = len(operands) - 1
        if opcode.name == "ADRP":
            value = (target >> _PAGE_BITS) - (address >> _PAGE_BITS)
        elif opcode.name == "ADR":
            value = target - address
        elif opcode.operands[-1].kind == "pcrel":
            value = (target - address) // WORD
        elif opcode.name == "ADDXri" or opcode.name.endswith("ui"):
            at, value = 2, target % (1 << _PAGE_BITS) // opcode.operands[2].step_bytes
        else:
            return None
        if value not in opcode.operands[at].values:
            return None
        return self._encode(Instruction(opcode, (*operands[:at], value, *operands[at + 1 :])))

    def jump(self, address: int, target: int) -> bytes:
        return self._encode(op("B", (target - address) // WORD))

    def fence(self) -> bytes:
        return self._encode(op("DSB", FULL_SYSTEM), op("ISB", FULL_SYSTEM))

    def copy(self, destination: int, source: int, words: int) -> bytes:
        step = [op("LDRXpost", "X1", "X3", "X1", 8), op("STRXpost", "X0", "X3", "X0", 8), add("X2", "X2", -1)]
        start = [*move("X0", destination), *move("X1", source), *move("X2", words)]
        return self._encode(*start, *step, op("CBNZX", "X2", -len(step)))

    def load(self, address: int, size: int) -> tuple[str, bytes]:
        return "X0", self._encode(*move("X0", address), op(_LOADS.get(size, "LDRWui"), "W0", "X0", 0))

    def trap_unless(self, register: str, value: int) -> bytes:
        spare = next(name for name in _SPARE if name != register)
        # Only an extended register can be set against SP.
        difference = op("SUBXrx64", spare, register, spare, 24)
        is_zero = op("SUBSWri", "WZR", "W" + spare[1:], 0, 0)
        steps = *move(spare, value % (1 << 32)), difference, is_zero, op("Bcc", IF_EQUAL, 2)
        return self._encode(*steps) + self.trap

    def note(self, number: int, registers: Sequence[str]) -> bytes:
        """A store needs a register for its address, so the first is borrowed through the thread pointer."""
        first, second = [name for name in _SPARE if name not in registers][:2]
        steps = [op("MSR", TPIDR, first), state(first), put(layout.SPILL, second, first)]
        steps += [get(second, layout.NEXT_NOTE, first), add(second, second, 8 * NOTE_WORDS)]
        steps += [put(layout.NEXT_NOTE, second, first), *move(first, number)]
        for word, name in enumerate([first, *registers], -NOTE_WORDS):
            steps += [add(first, name)] * (name == "SP")
            steps.append(op("STURXi", first if name == "SP" else name, second, 8 * word))
        return self._encode(*steps, op("MRS", first, TPIDR), state(second), get(second, layout.SPILL, second))

    def store_status(self, address: int) -> bytes:
        return self._encode(
            *move("X0", address), op("MRS", "X1", SETTABLE["FPSR"]), op("STRXui", "X1", "X0", 0)
        )

    def met_denormals(self, status: bytes) -> bool:
        return bool(status[0] & _UNDERFLOW_OR_DENORMAL)
