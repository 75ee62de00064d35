"""The addresses that x86-64 instructions reach, and the code that checks them."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import cast

from pyexegesis.arch.target import Encode
from pyexegesis.arch.tracing import (
    CHECKER,
    LOGGER,
    NEXT_ENTRY,
    RANGES,
    SAVED,
    THREAD,
    Access,
    Reference,
    Tracing,
)
from pyexegesis.arch.x86_64.assembly import (
    CONDITION_ON,
    IF_NOT_ZERO,
    Address,
    absolute,
    address_registers,
    at,
    op,
    part,
)
from pyexegesis.arch.x86_64.effects import effects
from pyexegesis.isa import Instruction, Line, Opcode
from pyexegesis.tables import load_isa

_FLUSH_AND_DENORMALS_ZERO = 0x9FC0
_HINTS = ("PREFETCH", "CL")
_STACK = re.compile(r"(PUSH|POP)(?!CNT)(2)?\D*(16)?")
# Instructions whose address LLVM gives no operand: its register, and its size.
_IMPLICIT = {"LEAVE": ("RBP", 8), "XLAT": ("RBX", 256), "MASKMOVDQU": ("RDI", 16), "MASKMOVQ": ("RDI", 8)}
_UNTRACEABLE = (
    # They change the process for the blocks that follow.
    r"WR[FG]SBASE|WRPKRU|XRSTOR|POP[FG]S|L[FGS]S\d|MOV\d+s[rm]|LDTILECFG|UWRMSR|SENDUIPI|STUI"
    # Their addresses, or strides, are in registers that no operand calls so.
    r"|ENTER|CLZERO|MOVDIR64B|ENQCMD|U?MONITOR|TILE(LOAD|STORE)|XCRYPT|XSHA|XSTORE|MONTMUL|[LS]?LWP|XBEGIN"
)


class X86Tracing(Tracing):
    volatile = r"RD(TSC|RAND|SEED|PID|PMC|PRU|SSP)|LSL|S[GI]DT|IST"
    untraceable = _UNTRACEABLE
    store_registers = ("RAX", "RDX")

    def __init__(self, encode: Encode) -> None:
        super().__init__(encode)
        self.flushing_denormals = {"MXCSR": _FLUSH_AND_DENORMALS_ZERO}
        self._registers = load_isa("x86_64").registers
        # The block's RSP may point anywhere, so the routines have a stack of their own.
        self._save = encode(
            op("MOV64mr", *absolute(SAVED), "RAX"), op("MOV64mr", *absolute(SAVED + 8), "RSP")
        )
        self._calls = [
            encode(
                op("MOV32ri", "ESP", RANGES.start),
                op("CALL64m", *absolute(routine)),
                op("MOV64rm", "RAX", *absolute(SAVED)),
                op("MOV64rm", "RSP", *absolute(SAVED + 8)),
            )
            for routine in (LOGGER, CHECKER)
        ]

    def accesses(self, line: Line) -> Sequence[Access]:
        opcode, operands = cast(Instruction, line.instruction)
        name, does = opcode.name, effects(opcode, line.prefixes)
        if not (does.loads or does.stores or name.startswith(_HINTS)):
            return []
        found = list(self._string_accesses(line))
        stack = _STACK.match(name)
        if place := _address_place(opcode):
            address = operands[place]
            if len(address) < len(at(None)):
                address = (None, 1, None, *address)
            # CLFLUSH and its like fault as a load does.
            loads, stores = (stack[1] == "PUSH", stack[1] == "POP") if stack else (does.loads, does.stores)
            access = self._access(address, opcode.memory_bytes, loads or name.startswith("CL"), stores)
            if re.match(r"BT[CRS]?\d+mr", name):
                access = access._replace(offset=self._registers[str(operands[-1])].root)
            found.append(access._replace(is_unbounded=name.startswith("XSAVE")))
        if stack:
            size, is_push = 16 if stack[2] else 2 if stack[3] else 8, stack[1] == "PUSH"
            access = self._access(at("RSP", -size * is_push), size, not is_push, is_push)
            found.append(access._replace(moves=("RSP",)))
        for word, (root, size) in _IMPLICIT.items():
            if word in name and not place:
                access = self._access(at(root), size, root != "RDI", root == "RDI")
                found.append(access._replace(moves=("RSP", "RBP") if word == "LEAVE" else ()))
        return found

    def _string_accesses(self, line: Line) -> Iterator[Access]:
        opcode, operands = cast(Instruction, line.instruction)
        does = effects(opcode, line.prefixes)
        for place, root in () if _address_place(opcode) else address_registers(opcode).items():
            if root:
                segment = operands[place + 1] if root == "RSI" else None
                stores = does.stores and root == "RDI"
                address = (operands[place], 1, None, 0, segment)
                yield self._access(address, opcode.memory_bytes, not stores, stores)._replace(
                    moves=(root, "RCX") if does.is_repeated else (root,), is_unbounded=does.is_repeated
                )

    def _access(self, address: Address, size: int, loads: bool, stores: bool) -> Access:
        base, scale, index, displacement, segment = address
        roots = [self._registers[name].root for name in (base, index) if isinstance(name, str)]
        vector = next((root for root in roots if root.startswith("ZMM")), None)
        if base is None and index is None:
            steps = [op("MOV64ri", "RAX", displacement)]
        else:
            steps = [
                op("LEA64r", "RAX", base, *((1, None) if vector else (scale, index)), displacement, None)
            ]
        if segment in ("FS", "GS"):
            steps.append(op("LEA64r", "RAX", *at("RAX", THREAD)))
        registers = tuple([root for root in roots if root not in ("RIP", vector)])
        return Access(tuple(steps), registers, size or 1, loads, stores, offset=vector)

    def can_trace(self, instruction: Instruction) -> bool:
        is_relative = "RIP" in instruction.operands and not self.thread_register(instruction)
        is_odd = not {"EIP", "RIP"}.isdisjoint(instruction.operands) and not is_relative
        return super().can_trace(instruction) and not is_odd

    def thread_register(self, instruction: Instruction) -> str | None:
        for name in ("FS", "GS"):
            if name in instruction.operands or instruction.opcode.name.startswith(f"RD{name}BASE"):
                return name
        return None

    def reference(self, line: Line, offset: int) -> Reference | None:
        opcode, operands = cast(Instruction, line.instruction)
        if "RIP" not in operands:
            return None
        displacement = cast(int, operands[operands.index("RIP") + 3])
        return Reference(offset + len(line.code) + displacement, opcode.memory_bytes)

    def relocator(self, line: Line) -> Callable[[int, int], bytes]:
        opcode, operands = cast(Instruction, line.instruction)
        place = operands.index("RIP") + 3
        zeros, ones = (
            self._encode(Instruction(opcode, (*operands[:place], n, *operands[place + 1 :]))) for n in (0, -1)
        )
        # An immediate may follow the displacement.
        end = len(line.code) - next(n for n in range(len(ones)) if zeros[~n] != ones[~n])
        before, after, size = line.code[: end - 4], line.code[end:], len(line.code)
        return lambda target, address: (
            before + (target - address - size).to_bytes(4, "little", signed=True) + after
        )

    def store(self, size: int) -> Instruction:
        return op(f"MOV{8 * size}mr", *at("RAX"), part("RDX", 8 * size))

    def routines(self) -> tuple[bytes, int]:
        code = self._encode
        enter = code(
            op("PUSHF64"),
            op("PUSH64r", "RCX"),
            op("PUSH64r", "RDX"),
            op("MOV64rm", "RCX", *absolute(NEXT_ENTRY)),
            op("MOV64mr", *at("RCX"), "RAX"),
            op("ADD64mi8", *absolute(NEXT_ENTRY), 8),
        )
        leave = code(op("POP64r", "RDX"), op("POP64r", "RCX"), op("POPF64"), op("RET64"))
        step = code(op("ADD64ri8", "RCX", "RCX", 16), op("CMP64mi8", *at("RCX"), 0))
        stop = code(op("TRAP"))
        is_inside = code(
            op("MOV64rr", "RDX", "RAX"),
            op("SUB64rm", "RDX", "RDX", *at("RCX")),
            op("CMP64rm", "RDX", *at("RCX", 8)),
            op("JCC_1", len(step) + 2 + len(stop), CONDITION_ON["CF"]),
        )
        again = code(op("JCC_1", -len(is_inside) - len(step) - 2, IF_NOT_ZERO))
        checker = enter + code(op("MOV32ri", "ECX", RANGES.start)) + is_inside + step + again + stop + leave
        return checker + enter + leave, len(checker)

    def guard(self, access: Access, target: int | None, spare: str | None) -> bytes:
        address = access.address if target is None else [op("MOV64ri", "RAX", target)]
        return self._save + self._encode(*address) + self._calls[access.loads or access.stores]

    def displaced(self, line: Line, distance: int) -> Line | None:
        opcode, operands = instruction = cast(Instruction, line.instruction)
        roles = [operand.role for operand in opcode.operands]
        if "displacement" not in roles or not line.code.endswith(plain := self._encode(instruction)):
            return None
        place = roles.index("displacement")
        if (displacement := cast(int, operands[place]) + distance) not in opcode.operands[place].values:
            return None
        moved = Instruction(opcode, (*operands[:place], displacement, *operands[place + 1 :]))
        return line._replace(code=line.code[: -len(plain)] + self._encode(moved), instruction=moved)

    def count_down(self, counter: str, body_size: int) -> bytes:
        step = self._encode(op("DEC64r", counter, counter))
        return step + self._encode(op("JCC_4", -body_size - len(step) - 6, IF_NOT_ZERO))


@cache
def _address_place(opcode: Opcode) -> slice | None:
    """The operands of its explicit address."""
    roles = [operand.role for operand in opcode.operands]
    if "displacement" not in roles:
        return None
    return slice(roles.index("base" if "base" in roles else "displacement"), roles.index("segment") + 1)
