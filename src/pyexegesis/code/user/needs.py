"""What a pass needs of the registers that it reads before it writes them."""

import re
from collections.abc import Collection, Mapping, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from pyexegesis.arch import Arch
from pyexegesis.isa import Instruction, Line, Opcode, OperandValue, Register

FLAG_REGISTERS = ("EFLAGS", "NZCV")
_CONDITION_FLAGS = frozenset({"CF", "ZF", "SF", "OF", "PF"})
# String instructions and their like, whose address LLVM gives no operand.
_IMPLICIT_POINTERS = {"XLAT": "RBX", "MASKMOV": "RDI", "LEAVE": "RBP", "CLZERO": "RAX", "MONITORX": "RAX"}
# Shifts, products and extensions, whose result can only be an offset from a pointer.
_SCALES = re.compile(r"SH[LR]|SAR|IMUL|MOV[SZ]X|CDQE|[SU]BFM|LS[LR]V|[SU]?MADD")
# A value may go round several registers, one a pass, before it is an address.
_MOST_ROUNDS = 8


class Use(IntEnum):
    """A register that has several uses is given a value for the highest."""

    DATA = 0
    ZERO = 1  # the top half of a dividend, or what is added to a divisor
    INDEX = 2  # or a stride, or whatever else is added to a pointer
    DIVISOR = 3
    POINTER = 4


_ADDRESSES = (Use.INDEX, Use.POINTER)


class Input(NamedTuple):
    name: str  # the widest part that is read
    use: Use
    reader: Opcode  # the first


class Needs(NamedTuple):
    """By root register."""

    inputs: Mapping[str, Input]
    touched: frozenset[str]
    written: frozenset[str]
    walking: frozenset[str]  # pointers and indexes that each pass moves on
    walks_in_memory: bool  # it loads a part of an address from a place that it changes
    chases_pointers: bool  # something loaded becomes an address
    divides_by_memory: bool
    reads_flags: bool  # that an earlier pass left
    x87_depth: int  # how many values it expects on that stack


def find_needs(lines: Sequence[Line], registers: Mapping[str, Register], arch: Arch) -> Needs:
    keys = [(line.instruction, line.prefixes) for line in lines if line.instruction]
    steps = {key: _Step(*key, registers, arch) for key in set(keys)}
    ordered = [steps[key] for key in keys]
    # A branch may skip a write, so only those before the first one hide an input.
    first_branch = next((n for n, step in enumerate(ordered) if "branch" in step.opcode.traits), len(ordered))
    uses: dict[str, Use] = {}
    loaded: dict[tuple[str, _Step], Use] = {}
    offsets = _offsets(ordered)
    for _ in range(_MOST_ROUNDS):  # each round sees what the next pass does with each result
        before = dict(uses)
        for position, step in reversed(list(enumerate(ordered))):
            step.pass_back(uses, loaded, offsets[position], is_certain=position <= first_branch)
        if uses == before:
            break
    widest: dict[str, Register] = {}
    readers: dict[str, Opcode] = {}
    for step in dict.fromkeys(ordered):
        for register in step.reads:
            widest[register.root] = max(
                widest.get(register.root, register), register, key=lambda each: each.bits
            )
            readers.setdefault(register.root, step.opcode)
    written = frozenset(register.root for step in steps.values() for register in step.writes)
    return Needs(
        {root: Input(widest[root].name, uses[root], readers[root]) for root in widest if root in uses},
        written.union(widest),
        written,
        frozenset(root for root in written - {root for root, _ in loaded} if uses.get(root) in _ADDRESSES),
        not _changed_places(steps.values()).isdisjoint(step.address for _, step in loaded),
        Use.POINTER in loaded.values(),
        any(step.is_integer_division and "load" in step.opcode.traits for step in steps.values()),
        _reads_flags(ordered),
        _x87_depth(ordered),
    )


class _Step:
    def __init__(
        self, instruction: Instruction, prefixes: tuple[str, ...], known: Mapping[str, Register], arch: Arch
    ) -> None:
        def expand(names: Sequence[str]) -> list[Register]:
            parts = [known[part] for name in names for part in known[name].parts or (name,)]
            return [part for part in parts if part.root not in arch.constant_registers]

        opcode = self.opcode = instruction.opcode
        reads, writes = arch.effects(opcode, prefixes).registers(instruction.operands)
        self.reads, self.writes = expand(reads), expand(writes)
        self.is_integer_division = bool(re.match(r"I?DIV\d", opcode.name))
        self._loads = "load" in opcode.traits
        accesses = self._loads or "store" in opcode.traits
        self._own_uses = {register.root: Use.DATA for register in self.reads}
        self.sources: list[str] = []  # of its result, the one that would be a pointer first
        self._updated = {"RSP"}  # pointers that it moves on, and does not load
        roles = {
            operand.role: value for operand, value in zip(opcode.operands, instruction.operands, strict=False)
        }
        self.address = tuple(value for role, value in roles.items() if role)
        for operand, value in zip(opcode.operands, instruction.operands, strict=False):
            for register in expand([value] if isinstance(value, str) and not operand.is_def else []):
                if operand.role in ("base", "pointer") and accesses:
                    self._own_uses[register.root] = Use.POINTER
                    if operand.role == "pointer" or operand.tied_to is not None:
                        self._updated.add(register.root)
                elif operand.role == "index" and accesses:
                    # With no base, as in (,%rdi), the index is the address.
                    is_address = (
                        not roles.get("base") and roles.get("scale") == 1 and not roles["displacement"]
                    )
                    self._own_uses[register.root] = (
                        Use.POINTER if is_address and register.bits <= 64 else Use.INDEX
                    )
                elif operand.role != "segment":
                    self.sources += [register.root] * (register in self.reads)
        if opcode.name == "SYSxt":  # cache maintenance, such as `dc zva`
            self._own_uses |= dict.fromkeys(self.sources, Use.POINTER)
        if re.match(r"BT[CRS]?\d+mr", opcode.name):  # the bit's number reaches past the word
            self._own_uses |= dict.fromkeys(self.sources, Use.INDEX)
        if self.is_integer_division:
            self._own_uses |= {"RDX": Use.ZERO} if "RDX" in self._own_uses else {}
            self._own_uses |= dict.fromkeys(self.sources, Use.DIVISOR)
        for part, root in _IMPLICIT_POINTERS.items():
            if part in opcode.name and root in self._own_uses and (root != "RDI" or "RDI" in reads):
                self._own_uses[root] = Use.POINTER
        if "RSP" in self._own_uses and "RSP" not in self.sources:
            self._own_uses["RSP"] = Use.POINTER

    def pass_back(
        self,
        uses: dict[str, Use],
        loaded: dict[tuple[str, "_Step"], Use],
        offsets: Set[str],
        is_certain: bool,
    ) -> None:
        """Turn what later instructions need into what is needed before this one."""
        for register in self.writes:
            root = register.root
            use = uses.get(root, Use.DATA)
            # An x86 write of 8 or 16 bits keeps the rest.
            if is_certain and register.bits > 16:
                uses.pop(root, None)
            if use is Use.DATA or root in self._updated:
                if root in self._updated and use is Use.POINTER:
                    uses[root] = use
            elif self._loads and root not in self.sources:
                if use in _ADDRESSES:
                    loaded[root, self] = use
            else:
                self._pass_to_sources(use, uses, offsets)
        for root, use in self._own_uses.items():
            uses[root] = max(uses.get(root, use), use)

    def _pass_to_sources(self, use: Use, uses: dict[str, Use], offsets: Set[str]) -> None:
        selects = self.opcode.name.startswith(("CMOV", "CSEL", "XCHG"))
        others = Use.INDEX if use in _ADDRESSES else Use.ZERO
        for position, root in enumerate(sorted(self.sources, key=offsets.__contains__)):
            wanted = use if selects or not position else others
            uses[root] = max(uses.get(root, wanted), wanted)


def _offsets(steps: Sequence[_Step]) -> list[Set[str]]:
    """Before each step, the registers that have been scaled, and so are no pointers."""
    found: list[Set[str]] = [frozenset()]
    for step in steps:
        scaled, results = found[-1], {register.root for register in step.writes}
        is_offset = _SCALES.match(step.opcode.name) or (step.sources and scaled >= {*step.sources})
        found.append(scaled | results if is_offset else scaled - results)
    return found


def _changed_places(steps: Collection[_Step]) -> set[tuple[OperandValue, ...]]:
    """The addresses that get a computed value, and not just a copy of one."""
    arithmetic = [step for step in steps if step.opcode.traits.isdisjoint({"load", "move"})]
    computed = {register.root for step in arithmetic for register in step.writes}
    return {
        step.address
        for step in steps
        if step.address and "store" in step.opcode.traits
        if "load" in step.opcode.traits or not computed.isdisjoint(step.sources)
    }


def _reads_flags(steps: Sequence[_Step]) -> bool:
    written: set[str] = set()
    for step in steps:
        opcode = step.opcode
        if any(register.root in FLAG_REGISTERS for register in step.reads):
            # A condition code can name any flag.
            has_condition = any(operand.type_name == "COND_CODE" for operand in opcode.operands)
            read = _CONDITION_FLAGS if has_condition else opcode.flags_read & _CONDITION_FLAGS
            if not written or not read <= written:
                return True
        # Only x86 has instructions that write some flags and keep the rest.
        for register in step.writes:
            if register.root in FLAG_REGISTERS:
                written |= opcode.flags_written if register.root == "EFLAGS" else _CONDITION_FLAGS
    return False


def _x87_depth(steps: Sequence[_Step]) -> int:
    needed = pushed = 0
    for step in steps:
        for register in step.reads:
            if re.fullmatch(r"ST\d", register.name):
                needed = max(needed, int(register.name[2]) + 1 - pushed)
        pushed += step.opcode.x87_pushes
    return min(needed, 8)
