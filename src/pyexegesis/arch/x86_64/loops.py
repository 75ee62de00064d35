"""The x86-64 code round a compiled loop."""

from collections.abc import Sequence
from typing import cast

from pyexegesis.arch import layout
from pyexegesis.arch.arithmetic import Machine, Sum, signed
from pyexegesis.arch.loops import NOTE_WORDS, LoopRules
from pyexegesis.arch.target import Encode
from pyexegesis.arch.x86_64.assembly import IF_NOT_ZERO, IF_ZERO, absolute, at, op, part
from pyexegesis.arch.x86_64.semantics import Execution, named_operand
from pyexegesis.isa import Instruction, Line

_PLAIN_MXCSR = 0x1F80
_DENORMAL_OR_UNDERFLOW = 0b10010  # in MXCSR and in the x87 status word
_JUMP_BYTES = 5
# Two numbers that need four bytes, and differ in each.
_PROBES = (0x1111_1111, 0x2222_2222)
_LOADS = {1: "MOVZX32rm8", 2: "MOVZX32rm16"}


class X86LoopRules(LoopRules):
    trap = b"\xcc"
    segments = ("FS", "GS")
    status_bytes = 6

    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self.clear_status = {"MXCSR": _PLAIN_MXCSR}

    def execute(self, line: Line, machine: Machine, reference: Sum | None, vector_bytes: int) -> Sum | None:
        return Execution(line, machine, reference).run()

    def retarget(self, line: Line, address: int, target: int) -> bytes | None:
        """The bytes are patched, since encoding again could drop a prefix or pick a shorter form."""
        opcode, operands = instruction = cast(Instruction, line.instruction)
        if (named := named_operand(instruction)) is None:
            return None
        is_branch = opcode.operands[named].kind == "pcrel"
        if is_branch or "RIP" in operands:
            target -= address + len(line.code)
        if is_branch:
            size, after = (4 if opcode.name.endswith(("_4", "32")) else 1), 0
        else:
            one, other = (
                self._encode(Instruction(opcode, (*operands[:named], probe, *operands[named + 1 :])))[::-1]
                for probe in _PROBES
            )
            size, after = (
                4,
                next(n for n, pair in enumerate(zip(one, other, strict=True)) if len({*pair}) > 1),
            )
            if len(one) > len(line.code):
                return None
        if signed(target, 8 * size) != target:
            return None
        end = len(line.code) - after
        return line.code[: end - size] + target.to_bytes(size, "little", signed=True) + line.code[end:]

    def jump(self, address: int, target: int) -> bytes:
        return self._encode(op("JMP_4", target - address - _JUMP_BYTES))

    def fence(self) -> bytes:
        return self._encode(op("MFENCE"), op("LFENCE"))

    def forget_registers(self, lines: Sequence[Line]) -> bytes:
        """Setting an x87 register pushes it, so the stack is emptied first."""
        uses_stack = any(line.instruction and ("x87",) in line.instruction.opcode.features for line in lines)
        return self._encode(op("MMX_EMMS")) if uses_stack else b""

    def copy(self, destination: int, source: int, words: int) -> bytes:
        step = self._encode(
            op("MOV64rm", "RAX", None, 8, "RCX", source - 8, None),
            op("MOV64mr", None, 8, "RCX", destination - 8, None, "RAX"),
            op("DEC32r", "ECX", "ECX"),
        )
        start, again = op("MOV32ri", "ECX", words), op("JCC_1", -len(step) - 2, IF_NOT_ZERO)
        return self._encode(start) + step + self._encode(again)

    def load(self, address: int, size: int) -> tuple[str, bytes]:
        return "RAX", self._encode(op(_LOADS.get(size, "MOV32rm"), "EAX", *absolute(address)))

    def trap_unless(self, register: str, value: int) -> bytes:
        compare = op("CMP32ri", part(register, 32), signed(value, 32))
        return self._encode(compare, op("JCC_1", len(self.trap), IF_ZERO)) + self.trap

    def note(self, number: int, registers: Sequence[str]) -> bytes:
        pointer = next(name for name in ("RAX", "RCX", "RDX") if name not in registers)
        return self._encode(
            op("MOV64mr", *absolute(layout.SPILL), pointer),
            op("MOV64rm", pointer, *absolute(layout.NEXT_NOTE)),
            op("MOV64mi32", *at(pointer), number),
            *[op("MOV64mr", *at(pointer, 8 * word), name) for word, name in enumerate(registers, 1)],
            op("LEA64r", pointer, *at(pointer, 8 * NOTE_WORDS)),
            op("MOV64mr", *absolute(layout.NEXT_NOTE), pointer),
            op("MOV64rm", pointer, *absolute(layout.SPILL)),
        )

    def store_status(self, address: int) -> bytes:
        return self._encode(op("STMXCSR", *absolute(address)), op("FNSTSWm", *absolute(address + 4)))

    def met_denormals(self, status: bytes) -> bool:
        return bool((status[0] | status[4]) & _DENORMAL_OR_UNDERFLOW)
