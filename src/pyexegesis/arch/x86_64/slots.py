"""The places that an x86 instruction reads and writes, and what each must hold."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pyexegesis.arch import layout
from pyexegesis.arch.effects import implicit_registers
from pyexegesis.arch.target import FLAGS, GENERAL, MEMORY, VECTOR, Slot
from pyexegesis.arch.values import ALL_ONES, Case
from pyexegesis.arch.x86_64.assembly import CONDITION_ON, TILE_ROW_BYTES
from pyexegesis.arch.x86_64.effects import effects, tests_condition
from pyexegesis.arch.x86_64.exceptions import Special
from pyexegesis.arch.x86_64.helpers import (
    ADDRESS_REGISTERS,
    GENERAL_REGISTERS,
    MASK,
    MMX,
    TILE,
    X87,
    X87_STACK,
)
from pyexegesis.arch.x86_64.values import X87_DRIFTING, X87_REMAINDERS, values_for, x87_memory
from pyexegesis.isa import Opcode, Operand
from pyexegesis.tables import load_isa

# Cores rename the carry apart from the other flags. The first of a group that is written gets tested.
_FLAG_GROUPS = {"CF": ("CF",), "SPAZO": ("ZF", "OF", "SF", "PF", "AF")}
_FILES = {"ZMM": VECTOR, "K": MASK, "MM": MMX, "ST": X87, "TMM": TILE}
# Far enough apart for a whole loop body, and not a multiple of 4 KiB, where loads alias stores.
_STRING_POINTERS = {"RSI": layout.DATA, "RDI": layout.DATA + 0x2800}


class _Class(NamedTuple):
    file: str | None
    choices: tuple[str, ...]
    bits: int


@cache
def _file_of(register: str) -> str | None:
    """None for control and status registers, which are no part of a chain."""
    root = load_isa("x86_64").registers[register].root
    return GENERAL if root in (*GENERAL_REGISTERS, "RSP") else _FILES.get(root.rstrip("0123456789"))


@cache
def _class(name: str | None, addresses: bool = False) -> _Class:
    """A register class, with only the members that we use."""
    if name is None:
        return _Class(None, (), 0)
    isa = load_isa("x86_64")
    members = [isa.registers[member] for member in isa.register_classes[name]]
    first = members[0]
    file = _file_of(first.parts[0] if first.parts else first.name)
    if file == GENERAL:
        allowed = ADDRESS_REGISTERS if addresses else GENERAL_REGISTERS
        members = [member for member in members if member.root in allowed and not member.name.endswith("H")]
    elif file == X87:
        members = [member for member in members if member.name in X87_STACK[2:-1]]
    elif file == MASK:
        members = [member for member in members if not member.name.startswith("K0")]
    return _Class(file, tuple(member.name for member in members), first.bits)


class Slots:
    def __init__(self, opcode: Opcode, special: Special, case: Case | None) -> None:
        self._opcode = opcode
        self._special = special
        self._case = case
        self._effects = effects(opcode)
        self._reads, self._writes = map(implicit_registers, (self._effects.reads, self._effects.writes))
        self._classes = [_class(op.register_class, op.role is not None) for op in opcode.operands]
        self.files = {kind.file for kind in self._classes} | set(map(_file_of, self._reads + self._writes))
        if opcode.x87_pushes:
            self.files.add(X87)
        self.accesses = bool(opcode.memory_bytes) or not opcode.traits.isdisjoint(("load", "store"))
        vectors = [index for index, kind in enumerate(self._classes) if kind.file == VECTOR]
        self.gathers = any(opcode.operands[index].role for index in vectors)
        memory_bits = 8 * opcode.memory_bytes if vectors and opcode.memory_bytes <= 64 else 0
        self.vector_bits = max(128, memory_bits, *(self._classes[index].bits for index in vectors))
        self._last_vector = vectors[-1] if vectors and not opcode.memory_bytes else None
        self.values = values_for(opcode.mnemonic, self.vector_bits, case)
        self._pins = self.values.pins or special.pins

    def explicit(self) -> Iterator[Slot]:
        operands = self._opcode.operands
        tied = {op.tied_to: index for index, op in enumerate(operands) if op.tied_to is not None}
        for index, (operand, (file, choices, _)) in enumerate(zip(operands, self._classes, strict=True)):
            if file is None or operand.tied_to is not None or operand.role == "pointer":
                continue
            if operand.role:
                yield self._address(index, operand, file, choices)
                continue
            source = tied.get(index) if operand.is_def and not self._special.reads_output else index
            written = any(place.at == index for place in self._effects.writes)
            value, pinned = self._value(file, "operands", is_last=source == self._last_vector)
            # The second output of a VEX gather is its mask.
            if self.gathers and file == VECTOR and index == 1:
                value, pinned = (1 << self.vector_bits) - 1, True
            yield Slot(
                file,
                None if source is None else f"op{source}",
                f"op{index}" if written else None,
                choices,
                (index,) if source in (None, index) else (index, source),
                value,
                pinned and source is not None,
                merges=written and source is None and self._effects.merges(index),
            )

    def _address(self, index: int, operand: Operand, file: str, choices: tuple[str, ...]) -> Slot:
        name = f"op{index}.{operand.role}"
        if self._opcode.mnemonic.startswith("lea"):
            return Slot(file, name, None, choices, (index,), self.values.general)
        is_base = operand.role == "base"
        if TILE in self.files and not is_base:
            # The distance between a tile's rows. Without it, all sixteen would be one cache line.
            return Slot(file, name, None, choices, (index,), TILE_ROW_BYTES, pinned=True, addresses=True)
        optional = not is_base and file == GENERAL
        value = layout.DATA if is_base else 0
        return Slot(
            file, name, None, choices, (index,), value, pinned=True, addresses=True, optional=optional
        )

    def implicit(self) -> Iterator[Slot]:
        registers = load_isa("x86_64").registers
        reads = {registers[name].root: name for name in reversed(self._reads) if _file_of(name)}
        writes = {registers[name].root: name for name in reversed(self._writes) if _file_of(name)}
        writes.pop(self._special.unwritten, None)
        if "call" in self._opcode.traits:
            writes["RSP"] = "RSP"
        for root in sorted(reads | writes):
            file = _file_of(root) or ""
            value, pinned = self._value(file, root)
            points = root == "RSP" or (root in _STRING_POINTERS and self.accesses and root in reads)
            if points:
                value, pinned = _STRING_POINTERS.get(root, layout.STACK_POINTER), True
            # A repeated string instruction would walk out of the cache, so its pointers are set afresh.
            walks = points and root in writes and "RCX" not in self._pins
            source = None if root == self._special.unread else reads.get(root, root if points else None)
            yield Slot(
                file,
                source,
                writes.get(root),
                (root,),
                value=value,
                pinned=pinned and source is not None,
                merges=root in writes and self._effects.merges(writes[root]),
                addresses=points,
                walks=walks and source is not None,
            )

    def flags(self, condition: str) -> Iterator[Slot]:
        """`condition` is the flag that a condition-code operand tests."""
        opcode = self._opcode
        read = opcode.flags_read | {condition} if tests_condition(opcode) else opcode.flags_read
        for group, flags in _FLAG_GROUPS.items() if read or opcode.flags_written else ():
            inputs = [flag for flag in flags if flag in read]
            written = [flag for flag in flags if flag in opcode.flags_written]
            defined = [flag for flag in written if flag in CONDITION_ON.keys() - opcode.flags_undefined]
            if inputs or defined:
                # A shift by a count of zero leaves the flags as they were.
                merges = bool(written) and (len(written) < len(flags) or "CL" in self._reads)
                source, destination = _flag_name(group, inputs), _flag_name(group, defined)
                yield Slot(FLAGS, source, destination, ((defined or inputs)[0],), merges=merges)

    def memory(self) -> Slot:
        opcode, values = self._opcode, self.values
        if self._special.memory:
            value, pinned = int.from_bytes(self._special.memory[:8], "little"), True
        elif "operands" in values.pins:
            value, pinned = values.pins["operands"], True
        elif X87 in self.files:
            value, pinned = x87_memory(opcode, self._case), False
        else:
            in_vector = VECTOR in self.files or opcode.element_type.startswith("f")
            value, pinned = values.last_vector if in_vector else values.general, False
        loads, stores = "load" in opcode.traits, "store" in opcode.traits
        # A push or pop has a second access, on the stack.
        if "RSP" in self._reads:
            stores = opcode.mnemonic.startswith("pop")
            loads = not stores
        return Slot(MEMORY, MEMORY if loads else None, MEMORY if stores else None, value=value, pinned=pinned)

    def _value(self, file: str, pin: str, is_last: bool = False) -> tuple[int, bool]:
        """What a register holds, and whether that must not change."""
        opcode, values = self._opcode, self.values
        if file == GENERAL:
            return self._pins.get(pin, values.general), pin in self._pins
        if file == MASK:
            # Lanes that are masked off are not gathered, stored or divided.
            stores = "store" in opcode.traits and opcode.encoding == "evex"
            return ALL_ONES, self._case is not None or self.gathers or stores
        if file == X87:
            is_modulus = pin == "ST1" and opcode.mnemonic in X87_REMAINDERS
            return values.x87[pin != "ST0"], is_modulus or opcode.mnemonic in X87_DRIFTING
        value = values.last_vector if is_last else values.vector
        return value & ALL_ONES if file == MMX else value, False


def _flag_name(group: str, flags: Sequence[str]) -> str | None:
    return f"EFLAGS.{flags[0] if len(flags) == 1 else group}" if flags else None
