"""AArch64 and its procedure call standard."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, cast

from pyexegesis.arch.aarch64.effects import effects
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
from pyexegesis.isa import Instruction, Line, Opcode
from pyexegesis.tables import load_isa

_X = [1 << n for n in range(31)]
_V = [1 << 32 + n for n in range(32)]
_SP = 1 << 81  # not a general register here
_PASSED = sum(_X[:9] + _V[:8])  # x8 holds the address of a large result
_RETURNED = sum(_X[:2] + _V[:4])
_NZCV_SYSTEM_REGISTER = 0xDA10
# An SVE frame grows with the vector length; values are for the least that the architecture allows.
_VECTOR_BYTES = 16
_SCALABLE_BYTES = {"_ZXI": _VECTOR_BYTES, "_PXI": _VECTOR_BYTES // 8}

_ATOMIC = r"CAS|SWP|LD(ADD|CLR|EOR|SET|[SU]M(AX|IN))|RCW"
_BARRIER = re.compile(rf"DMB|DSB|ISB|SB$|STL?X[RP]|{_ATOMIC}")
_COPY = re.compile(r"(?:LD|ST)(?:U?R|N?P)(?:S?[BHW]|S[BH][WX]|BB|HH|[XSDQ]|_[ZP]X)(?:ui|i|pre|post|I)$")
_MOVES_DATA = re.compile(r"F?MOV|DUP|ADRP?$|INS|[SU]MOV|HINT|MRS|MSR|PRF")
_SIGNED_EXTENSIONS = (4, 5, 6)  # sxtb, sxth and sxtw


class _Facts(NamedTuple):
    """What every instruction of an opcode shares."""

    flow: Flow
    base: int | None  # the index of the address register
    load_bytes: int
    store_bytes: int
    is_copy: bool
    scale: int  # of the offset; 0 when it has no constant one
    tags: frozenset[str]


@cache
def _facts(opcode: Opcode) -> _Facts:
    name, own = opcode.name, effects(opcode)
    flow: Flow = "trap" if name in ("BRK", "UDF", "HLT") else flow_of(opcode.traits)
    is_memory = own.loads or own.stores
    width = _SCALABLE_BYTES.get(name[3:]) or opcode.memory_bytes or -1
    is_copy = bool(_COPY.match(name))
    roles = [operand.role for operand in opcode.operands]
    return _Facts(
        flow,
        roles.index("base") if "base" in roles and is_memory else None,
        width if own.loads else 0,
        width if own.stores else 0,
        is_copy,
        (opcode.operands[-1].step_bytes or width) if is_copy else 0,
        tags_of(
            barrier=_BARRIER.match(name),
            relative=any(operand.kind == "pcrel" for operand in opcode.operands),
            page=name == "ADRP",
            alu=flow == "next"
            and not (is_memory or _MOVES_DATA.match(name))
            and any(operand.is_def for operand in opcode.operands),
            partial_write=re.match(r"MOVK|INSv|LD[1-4]i", name),
            byte_update=re.match(_ATOMIC, name) and width == 1,
        ),
    )


class AArch64Abi(Abi):
    stack_pointer = _SP
    frame_pointer = _X[29]
    arguments = (_X[:8], _V[:8])
    set_on_entry = _PASSED
    callee_saved = sum(_X[19:] + _V[8:16])
    filler = bytes(4)
    relative_relocations = (260, 261)  # PREL64 and PREL32
    addend_relocations = (1027, 1032)  # RELATIVE and IRELATIVE
    pointer_relocations = (257, 1025, 1027)  # ABS64, GLOB_DAT and RELATIVE
    slot_relocations = (309, 311, 312, 313, 541, 542)  # GOT_LD_PREL19, GOT_PAGE and its offsets; GOTTPREL
    mapping_symbols = ("$x", "$d")

    def __init__(self) -> None:
        bits = {f"W{n}": _X[n] for n in range(31)} | {f"Q{n}": _V[n] for n in range(32)}
        bits |= {f"P{n}": 1 << 64 + n for n in range(16)} | {"SP": _SP, "NZCV": FLAGS}
        super().__init__(load_isa("aarch64").registers, bits)

    def action(self, instruction: Instruction, prefixes: tuple[str, ...]) -> Action:
        opcode, operands = instruction
        name, facts = opcode.name, _facts(opcode)
        if name == "NOP" or (name == "HINT" and operands == (0,)):
            return Action(tags=tags_of(nop=True))
        reads, writes = map(self._bits, effects(opcode).registers(operands))
        named, may_read, tags = self._bits(operands), 0, facts.tags
        if facts.flow == "call":
            may_read, writes = _PASSED, _RETURNED | FLAGS
        elif facts.flow == "return":
            reads, named, may_read = 0, 0, _RETURNED
        elif name.startswith(("PACI", "AUTI")) and not operands:
            reads = writes = 0  # signing the return address leaves it the caller's
        elif name in ("MRS", "MSR") and _NZCV_SYSTEM_REGISTER in operands:
            tags = tags_of(flag_spill=name == "MRS", flag_fill=name == "MSR")
        assignment = self._assignment(instruction, facts)
        if name.startswith("ORR") and _is_move(instruction):
            tags = frozenset()
        access = self._access(instruction, facts)
        return Action(
            reads,
            writes,
            may_read,
            named,
            facts.flow,
            facts.load_bytes,
            facts.store_bytes,
            access,
            assignment,
            tags,
            self._bit[operands[1]] if _adds_page_offset(opcode) else 0,
        )

    def address_in(self, line: Line, previous: int | None) -> int | None:
        opcode, operands = cast(Instruction, line.instruction)
        if _adds_page_offset(opcode):
            offset = cast(int, operands[2]) * opcode.operands[2].step_bytes
            return None if previous is None else previous + offset
        if opcode.name == "ADRP":
            return (line.address & ~0xFFF) + (cast(int, operands[1]) << 12)
        if opcode.name == "ADR":
            return line.address + cast(int, operands[1])
        if opcode.operands and opcode.operands[-1].kind == "pcrel":
            return line.address + 4 * cast(int, operands[-1])
        return None

    def _index_factor(self, instruction: Instruction) -> int:
        opcode, operands = instruction
        return opcode.memory_bytes if opcode.name.endswith(("roX", "roW")) and operands[-1] else 1

    def result_sum(self, instruction: Instruction) -> tuple[int, Sum] | None:
        opcode, operands = instruction
        name, bits = opcode.name, [self._bit[each] for each in operands]
        numbers = [each for each in operands if isinstance(each, int)]
        sign = -1 if name.startswith("SUB") else 1
        if not bits or not bits[0]:
            return None
        if name.endswith(("pre", "post")):
            if not numbers:  # it moves on, or back, by what it accesses
                return bits[0], [(bits[0], 1), (0, opcode.memory_bytes * (-1 if name.endswith("pre") else 1))]
            return bits[0], [(bits[0], 1), (0, numbers[-1] * opcode.operands[-1].step_bytes)]
        if name.endswith("_POST"):  # with the zero register, it moves on by what it has read
            return bits[0], [(bits[0], 1), (bits[-1], 1 if bits[-1] else opcode.memory_bytes)]
        if re.fullmatch(r"(?:ADD|SUB)S?[WX]ri", name):
            return bits[0], [(bits[1], 1), (0, sign * numbers[0] << (numbers[1] & 63))]
        is_shifted_left = re.fullmatch(r"(?:ADD|SUB)S?[WX]rs", name) and numbers[0] < 64
        if (
            is_shifted_left
            or re.fullmatch(r"(?:ADD|SUB)S?Xrx", name)
            or (name in ("ORRWrs", "ORRXrs") and _is_move(instruction))
        ):
            shift = numbers[0] & 7 if name.endswith("x") else numbers[0]
            return bits[0], [term for term in ((bits[1], 1), (bits[2], sign << shift)) if term[0]]
        # An extension to 64 bits, a shift left, or both.
        if name in ("SBFMXri", "UBFMXri") and (numbers == [0, 31] or 31 <= numbers[1] < numbers[0]):
            return bits[0], [(bits[1], 1 << -numbers[0] % 64)]
        return None

    def table_entry(self, instructions: Sequence[Instruction]) -> TableEntry:
        is_signed, shift = False, 0
        for opcode, operands in instructions:
            if opcode.name in ("ADDXrs", "ADDXrx"):
                shift = cast(int, operands[3]) & 7
                is_signed = opcode.name == "ADDXrx" and cast(int, operands[3]) >> 3 in _SIGNED_EXTENSIONS
            elif (size := _facts(opcode).load_bytes) > 0:
                return TableEntry(size, is_signed or opcode.name.startswith("LDRS"), shift)
        return TableEntry(8)

    def last_case(self, compare: Instruction) -> int | None:
        return cast(int, compare.operands[2]) if compare.opcode.name in ("SUBSWri", "SUBSXri") else None

    def register_totals(self, features: frozenset[str]) -> dict[str, int]:
        return {"gpr": len(_X), "vector": len(_V)}

    def _access(self, instruction: Instruction, facts: _Facts) -> StackAccess | None:
        name, operands = instruction.opcode.name, instruction.operands
        if facts.base is None or operands[facts.base] not in ("SP", "FP"):
            return None
        base = self._bit[operands[facts.base]]
        if not facts.is_copy:
            return StackAccess(base, 0, is_indexed=True)
        offset = 0 if name.endswith("post") else cast(int, operands[-1]) * facts.scale
        data = operands[1 if name.endswith(("pre", "post")) else 0 : facts.base]
        return StackAccess(base, offset, moved=tuple(map(self._bit.__getitem__, data)))

    def _assignment(self, instruction: Instruction, facts: _Facts) -> Assignment | None:
        name, operands = instruction.opcode.name, instruction.operands
        if not operands or not (destination := self._bit[operands[0]]):
            return None
        numbers = [value for value in operands if isinstance(value, int)]
        if facts.is_copy and name.endswith(("pre", "post")):
            return Assignment(destination, destination, numbers[-1] * facts.scale)
        if name in ("MOVZXi", "MOVZWi", "MOVKXi", "MOVKWi"):
            return Assignment(destination, destination if name[3] == "K" else 0, numbers[0] << numbers[1])
        source = self._bit[operands[1]] if len(operands) > 1 else 0
        if name in ("ADDXri", "SUBXri"):
            offset = numbers[0] << (numbers[1] & 63)
            return Assignment(destination, source, offset if name == "ADDXri" else -offset)
        if name == "ADDVL_XXI":
            return Assignment(destination, source, numbers[0] * _VECTOR_BYTES)
        if name in ("SUBXrx64", "ADDXrx64") and source == _SP and not numbers[0] & 7:
            sign = -1 if name.startswith("SUB") else 1
            return Assignment(destination, source, addend=self._bit[operands[2]], sign=sign)
        if name == "ANDXri" and destination == _SP:
            # A mask of the top bits is a run of ones, rotated right by this field.
            return Assignment(_SP, source, alignment=1 << 64 - (numbers[0] >> 6 & 63))
        if name == "ORRXrs" and _is_move(instruction) and operands[2] != "XZR":
            return Assignment(destination, self._bit[operands[2]])
        return None


def _adds_page_offset(opcode: Opcode) -> bool:
    return opcode.name == "ADDXri" or opcode.name.endswith("ui")


def _is_move(instruction: Instruction) -> bool:
    operands = instruction.operands
    return len(operands) > 2 and (operands[1] in ("WZR", "XZR") or operands[1] == operands[2])
