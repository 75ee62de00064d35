"""x86-64 and the System V calling convention."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

from pyexegesis.arch.abi import (
    FLAGS,
    Abi,
    Action,
    Assignment,
    Flow,
    StackAccess,
    Sum,
    TableEntry,
    flow_of,
    tags_of,
)
from pyexegesis.arch.effects import Place
from pyexegesis.arch.x86_64.effects import effects
from pyexegesis.isa import Instruction, Line, Opcode
from pyexegesis.tables import load_isa

_GENERAL = ("RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", *(f"R{n}" for n in range(8, 32)))
_BITS = {
    name: 1 << index
    for index, name in enumerate([*_GENERAL, *(f"ZMM{n}" for n in range(32)), *(f"K{n}" for n in range(8))])
} | {"EFLAGS": FLAGS}
_RSP, _RBP = _BITS["RSP"], _BITS["RBP"]
_ARGUMENTS = (
    [_BITS[name] for name in ("RDI", "RSI", "RDX", "RCX", "R8", "R9")],
    [_BITS[f"ZMM{n}"] for n in range(8)],
)
# RAX counts a variadic call's vector arguments, and R10 is the static chain.
_PASSED = sum(map(sum, _ARGUMENTS)) | _BITS["RAX"] | _BITS["R10"]
_RETURNED = sum(_BITS[name] for name in ("RAX", "RDX", "ZMM0", "ZMM1"))

_COPY = re.compile(r"(MMX_|V|K)?MOV(?![SZ]X|MSK|[SD][HL]?DUP)")
_MOVES_DATA = re.compile(
    r"(MMX_|V|K)?(MOV|P?BROADCAST|PMOV[SZ]X)|PUSH|POP(?!CNT)|LEAVE|XCHG|STOS|LODS|I?(LD|ST)_F"
)
# LLVM's assembler swaps the sources of these where that makes them shorter, and GNU's does not.
_COMMUTES = re.compile(
    r"V((ADD|MUL|AND|X?OR)P[SD]|P(ADD|AND(?!N)|X?OR|AVG|CMPEQ|MAX|MIN|MUL|MADDWD|SADBW)[A-Z]*)Y?rr$"
)
_SYMMETRIC_COMPARISONS = (0, 3)  # the low two bits of equal and not equal, and of ordered and unordered
# The x87 and the control words reach other registers only through memory. The x87's own spills take 10 bytes.
_CONVERTS = re.compile(r"I?(LD|ST)T?_FP?(16|32|64)m|F(LD|NST)[CS]W|V?(LD|ST)MXCSR")


class _Facts(NamedTuple):
    """What every instruction of an opcode shares."""

    flow: Flow
    address: int | None  # the index of the base operand
    load_bytes: int
    store_bytes: int
    stack_step: int
    is_copy: bool
    partial_writes: Sequence[Place]
    tags: frozenset[str]


@cache
def _facts(opcode: Opcode) -> _Facts:
    name, traits, own = opcode.name, opcode.traits, effects(opcode)
    flow: Flow = "trap" if re.match(r"TRAP|UD\d|HLT|INT3", name) else flow_of(traits)
    roles = [operand.role for operand in opcode.operands]
    stack = re.match(r"(PUSH|POP(?!CNT)|LEAVE)(2?)[FP]?(16)?", name)
    step = 0 if not stack else (2 if stack[3] else 16 if stack[2] else 8) * (-1 if stack[1] == "PUSH" else 1)
    width = opcode.memory_bytes or abs(step) or -1
    # A return address does not count.
    loads = own.loads and (flow == "next" or any(roles))
    stores = own.stores and flow == "next"
    is_hint = any(roles) and not (loads or stores)  # such as a prefetch
    is_nop = name.startswith("NOOP") or name == "XCHG16ar"
    is_barrier = re.fullmatch(r"[LMS]FENCE|XCHG\d+rm", name) or "locked" in traits
    is_alu = flow == "next" and opcode.operands and not _MOVES_DATA.match(name)
    return _Facts(
        flow,
        roles.index("base") if "base" in roles else None,
        width if loads else 0,
        width if stores else 0,
        step,
        bool(stack or _COPY.match(name)),
        [place for place in own.writes if place.is_partial],
        tags_of(
            nop=is_nop,
            barrier=is_barrier,
            relative=any(operand.kind == "pcrel" for operand in opcode.operands),
            alu=(is_alu and not is_hint and not is_nop) or re.match(r"LEA\d|C[BWDQ][WDQO]E?$", name),
            commutes=_COMMUTES.match(name),
            converts=_CONVERTS.match(name),
            flag_spill=re.match(r"PUSHF\d|LAHF", name),
            flag_fill=re.match(r"POPF\d|SAHF", name),
        ),
    )


class X86Abi(Abi):
    stack_pointer = _RSP
    frame_pointer = _RBP
    arguments = _ARGUMENTS
    set_on_entry = _PASSED
    callee_saved = sum(_BITS[name] for name in ("RBX", "RBP", "R12", "R13", "R14", "R15"))
    red_zone_bytes = 128
    filler = b"\xcc"
    encoding_suffix = "_REV"
    relative_relocations = (
        *(2, 4, 24),  # PC32, PLT32 and PC64
        *(9, 26, 41, 42, 43),  # GOTPCREL, GOTPC32 and the three GOTPCRELX
        *(19, 20, 22, 34, 44, 45),  # TLSGD, TLSLD, GOTTPOFF and GOTPC32_TLSDESC, and the last two with REX2
    )
    addend_relocations = (8, 37)  # RELATIVE and IRELATIVE
    pointer_relocations = (1, 6, 8)  # 64, GLOB_DAT and RELATIVE
    slot_relocations = (9, 22, 41, 42, 43, 44)  # GOTPCREL and GOTTPOFF, with their variants
    relative_field_bytes = 4  # a displacement is last in an instruction that takes a table's address

    def __init__(self) -> None:
        super().__init__(load_isa("x86_64").registers, _BITS)

    def action(self, instruction: Instruction, prefixes: tuple[str, ...]) -> Action:
        opcode, operands = instruction
        facts = _facts(opcode)
        if "nop" in facts.tags:
            return Action(tags=facts.tags)
        reads, writes = map(self._bits, effects(opcode, prefixes).registers(operands))
        named = reads | writes if "RSP" in operands else (reads | writes) & ~_RSP
        may_read = self._bits([place.register(operands) for place in facts.partial_writes])
        tags = facts.tags | {"relative"} if "RIP" in operands else facts.tags
        if opcode.name.startswith("VCMPP") and opcode.encoding == "vex" and facts.address is None:
            tags |= tags_of(commutes=cast(int, operands[-1]) & 3 in _SYMMETRIC_COMPARISONS)
        if may_read or prefixes or facts.store_bytes == 1:
            is_byte_update = facts.store_bytes == facts.load_bytes == 1 and facts.address is not None
            tags |= tags_of(partial_write=may_read, barrier="lock" in prefixes, byte_update=is_byte_update)
        if facts.flow == "call":
            may_read, writes = _PASSED, _RETURNED | FLAGS
        elif facts.flow == "return":
            may_read = _RETURNED
        return Action(
            reads,
            writes,
            may_read,
            named,
            facts.flow,
            facts.load_bytes,
            facts.store_bytes,
            self._access(instruction, facts),
            self._assignment(instruction, facts),
            tags,
        )

    def address_in(self, line: Line, previous: int | None) -> int | None:
        opcode, operands = cast(Instruction, line.instruction)
        end = line.address + len(line.code)
        if opcode.operands and opcode.operands[0].kind == "pcrel":
            return end + cast(int, operands[0])
        if (base := _facts(opcode).address) is not None:
            displacement = cast(int, operands[base + 3])
            return end + displacement if operands[base] == "RIP" else None if operands[base] else displacement
        return None

    def _index_factor(self, instruction: Instruction) -> int:
        start = _facts(instruction.opcode).address
        return 1 if start is None else cast(int, instruction.operands[start + 1])

    def result_sum(self, instruction: Instruction) -> tuple[int, Sum] | None:
        name, operands = instruction.opcode.name.removesuffix("_REV"), instruction.operands
        registers = [self._bit[each] for each in operands if isinstance(each, str)]
        number = operands[-1] if operands and isinstance(operands[-1], int) else 1
        sign = -1 if name.startswith(("SUB", "DEC")) else 1
        if re.fullmatch(r"LEA(?:64|64_32)r", name):
            return registers[0], [*self.address_sum(instruction), (0, cast(int, operands[4]))]
        if name in ("MOV64rr", "MOV32rr", "MOVSX64rr32"):
            return registers[0], [(registers[1], 1)]
        if re.fullmatch(r"(?:ADD|SUB|INC|DEC)(?:32|64)(?:ri?\d*|i32)|CDQE", name):
            register = registers[0] if registers else self._bit["RAX"]
            return register, [(register, 1), (0, sign * number * (name != "CDQE"))]
        if re.fullmatch(r"(?:ADD|SUB)(?:32|64)rr", name):
            return registers[0], [(registers[1], 1), (registers[2], sign)]
        if re.fullmatch(r"SHL(?:32|64)r[i1]|IMUL(?:32|64)rri\d*", name):
            return registers[0], [(registers[1], 1 << (number & 63) if name[0] == "S" else number)]
        return None

    def table_entry(self, instructions: Sequence[Instruction]) -> TableEntry:
        widths = [width for each in instructions if (width := _facts(each.opcode).load_bytes) > 0]
        return TableEntry(widths[0] if widths else 8, is_signed=True)

    def last_case(self, compare: Instruction) -> int | None:
        is_constant = re.match(r"CMP\d+[rm]?i", compare.opcode.name)
        return cast(int, compare.operands[-1]) if is_constant else None

    def register_totals(self, features: frozenset[str]) -> dict[str, int]:
        return {"gpr": 32 if "egpr" in features else 16, "vector": 32 if "avx512f" in features else 16}

    def _access(self, instruction: Instruction, facts: _Facts) -> StackAccess | None:
        operands, start = instruction.operands, facts.address
        if start is None:
            if not facts.stack_step:
                return None
            if instruction.opcode.name.startswith("LEAVE"):
                return StackAccess(_RBP, 0, is_push_or_pop=True, moved=(_RBP,))
            moved = tuple(filter(None, map(self._bit.__getitem__, reversed(operands))))
            return StackAccess(_RSP, min(facts.stack_step, 0), is_push_or_pop=True, moved=moved)
        base, _, index, displacement, segment = operands[start : start + 5]
        if segment or base not in ("RSP", "RBP"):
            return None
        data = self._bits(operands[:start] + operands[start + 5 :]) if facts.is_copy else 0
        return StackAccess(
            self._bit[base],
            cast(int, displacement),
            bool(index),
            moved=(data,) if data else (),
            is_only_loaded=facts.stack_step < 0,
        )

    def _assignment(self, instruction: Instruction, facts: _Facts) -> Assignment | None:
        name, operands = instruction.opcode.name, instruction.operands
        if facts.stack_step:
            return Assignment(_RSP, _RBP if name.startswith("LEAVE") else _RSP, facts.stack_step)
        if name in ("MOV64rr", "MOV64rr_REV"):
            return Assignment(self._bit[operands[0]], self._bit[operands[1]])
        if name == "LEA64r" and operands[3] is None and (base := self._bit[operands[1]]):
            return Assignment(self._bit[operands[0]], base, cast(int, operands[4]))
        if name[3:] in ("64ri8", "64ri32") and name[:3] in ("ADD", "SUB", "AND"):
            register, constant = self._bit[operands[0]], cast(int, operands[2])
            if name.startswith("AND"):
                return Assignment(register, register, alignment=-constant) if constant < 0 else None
            return Assignment(register, register, constant if name.startswith("ADD") else -constant)
        return None
