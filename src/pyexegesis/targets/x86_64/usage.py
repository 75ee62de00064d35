"""From an x86 opcode's operands to a valid way of running it."""

from collections.abc import Iterator, Sequence
from functools import cache

from pyexegesis.isa import Opcode, Operand, OperandValue
from pyexegesis.tables import load_isa
from pyexegesis.targets import layout
from pyexegesis.targets.base import FLAGS, GENERAL, MEMORY, Slot, Usage
from pyexegesis.targets.values import ALL_ONES, Case
from pyexegesis.targets.x86_64 import escorts
from pyexegesis.targets.x86_64.assembly import CONDITION_ON
from pyexegesis.targets.x86_64.exceptions import MXCSR, Special
from pyexegesis.targets.x86_64.helpers import (
    ADDRESS_REGISTERS,
    GENERAL_REGISTERS,
    MASK,
    MMX,
    TILE,
    VECTOR,
    X87,
    X87_STACK,
    Dialect,
)
from pyexegesis.targets.x86_64.values import X87_DRIFTING, immediate, is_divider, values_for, x87_memory

# Cores rename the carry apart from the other flags. The first of a group that is written gets tested.
_FLAG_GROUPS = {"CF": ("CF",), "SPAZO": ("ZF", "OF", "SF", "PF", "AF")}
_FILES = {"ZMM": VECTOR, "K": MASK, "MM": MMX, "ST": X87, "TMM": TILE}
# Far enough apart for a whole loop body, and not a multiple of 4 KiB, where loads alias stores.
_STRING_POINTERS = {"RSI": layout.DATA, "RDI": layout.DATA + 0x2800}
_POINTER_LOADS = ("MOV64rm", "MOV32rm")
_FILLED_BYTES = 2048
_BRANCH = frozenset({"branch", "call", "return"})


def usages(opcode: Opcode, special: Special) -> list[Usage]:
    if is_divider(opcode):
        return [_Reader(opcode, special, case).usage() for case in ("slow", "fast")]
    usage = _Reader(opcode, special).usage()
    if not _BRANCH.isdisjoint(opcode.traits):
        return _branch_usages(
            opcode, usage._replace(no_latency="no latency: a branch has no result to wait for")
        )
    if special.uncached:
        usage = usage._replace(
            leaves_core=True, no_latency="no latency: the result goes past the caches to memory"
        )
        # At one address, a partial line stays in its write-combining buffer.
        return [usage, usage._replace(displacement=None)]
    if _tests_condition(opcode):
        return [usage, _Reader(opcode, special, condition="CF").usage()._replace(only_source="EFLAGS.CF")]
    return [usage]


def _tests_condition(opcode: Opcode) -> bool:
    return "EFLAGS" in opcode.implicit_reads and any(op.type_name == "COND_CODE" for op in opcode.operands)


def _branch_usages(opcode: Opcode, usage: Usage) -> list[Usage]:
    if "return" in opcode.traits:
        return [usage._replace(escort=escorts.called)]
    if opcode.operands[0].kind == "register":
        if opcode.operands[0].role is None:
            return [usage._replace(escort=escorts.through_register)]
        scratch = Slot(GENERAL, None, None, (escorts.TARGET_REGISTER,))
        return [usage._replace(slots=(*usage.slots, scratch), escort=escorts.through_memory)]
    spaced = usage._replace(escort=escorts.spaced, escort_is_skipped=True)
    # A call to the very next instruction is a special case: an old way to read the program counter.
    return (
        [usage]
        if "conditional" in opcode.traits
        else [spaced]
        if "call" in opcode.traits
        else [spaced, usage]
    )


@cache
def _file_of(register: str) -> str | None:
    """None for control and status registers, which are no part of a chain."""
    root = load_isa("x86_64").registers[register].root
    return GENERAL if root in (*GENERAL_REGISTERS, "RSP") else _FILES.get(root.rstrip("0123456789"))


@cache
def _choices(register_class: str, addresses: bool) -> tuple[str | None, tuple[str, ...], int]:
    """The file of a class, the members that we use, and their width."""
    isa = load_isa("x86_64")
    members = [isa.registers[name] for name in isa.register_classes[register_class]]
    first = members[0]
    file = _file_of(first.parts[0] if first.parts else first.name)
    if file == GENERAL:
        allowed = ADDRESS_REGISTERS if addresses else GENERAL_REGISTERS
        members = [member for member in members if member.root in allowed and not member.name.endswith("H")]
    elif file == X87:
        members = [member for member in members if member.name in X87_STACK[2:-1]]
    elif file == MASK:
        members = [member for member in members if not member.name.startswith("K0")]
    return file, tuple(member.name for member in members), first.bits


class _Reader:
    def __init__(
        self, opcode: Opcode, special: Special, case: Case | None = None, condition: str = "ZF"
    ) -> None:
        self._opcode = opcode
        self._special = special
        self._case = case
        self._condition = condition
        self._accesses = not opcode.traits.isdisjoint(("load", "store")) or bool(opcode.memory_bytes)
        self._reads = (*opcode.implicit_reads, *opcode.hidden_reads)
        self._writes = (*opcode.implicit_writes, *opcode.hidden_writes)
        kinds = [_choices(op.register_class, False) for op in opcode.operands if op.register_class]
        self._files = {file for file, _, _ in kinds} | set(map(_file_of, self._reads + self._writes))
        widths = [bits for file, _, bits in kinds if file == VECTOR]
        self._bits = max(128, *widths, 8 * opcode.memory_bytes if widths and opcode.memory_bytes <= 64 else 0)
        self._values = values_for(opcode.mnemonic, self._bits, case)
        self._pins = self._values.pins or special.pins
        self._gathers = any(
            op.role == "index" and (op.register_class or "")[0] == "V" for op in opcode.operands
        )

    def usage(self) -> Usage:
        opcode, special = self._opcode, self._special
        operands = self._fixed_operands()
        explicit = list(self._explicit_slots())
        if special.bare:
            slots = tuple(slot for slot in explicit if slot.addresses)
            operands = tuple(
                "ST1" if op.register_class == "RST" else value
                for op, value in zip(opcode.operands, operands, strict=True)
            )
            return Usage(slots, operands, str(Dialect()), memory=special.memory)
        has_address = any(op.role == "displacement" for op in opcode.operands)
        memory = [self._memory_slot()] if has_address and opcode.memory_bytes else []
        size = opcode.memory_bytes
        return Usage(
            (*explicit, *self._implicit_slots(), *self._flag_slots(), *memory),
            operands,
            str(self._dialect()),
            self._state(),
            _filled(special.memory, memory[0].value if memory else 0, size)
            if has_address or special.memory
            else b"",
            size,
            self._carrier() if memory else None,
            self._displacement() if self._accesses and size <= 64 and len(special.memory) <= 64 else None,
            opcode.name in _POINTER_LOADS,
            self._case,
            escort=escorts.level_x87_stack if opcode.x87_pushes else None,
        )

    def _dialect(self) -> Dialect:
        opcode = self._opcode
        if VECTOR not in self._files:
            return Dialect()
        encoding = opcode.encoding if opcode.encoding in ("legacy", "evex") else "vex"
        return Dialect(encoding, self._bits, opcode.domain not in ("single", "double"))

    def _state(self) -> tuple[tuple[str, int], ...]:
        state = [("MXCSR", MXCSR)] if VECTOR in self._files else []
        if X87 in self._files or self._opcode.x87_pushes:
            top, rest = self._values.x87
            state += [(register, rest if depth else top) for depth, register in enumerate(X87_STACK)]
        return (*state, ("TMMCFG", 1)) if TILE in self._files else tuple(state)

    def _fixed_operands(self) -> tuple[OperandValue, ...]:
        operands = self._opcode.operands
        given = iter(self._special.immediates)
        has_base = any(op.role == "base" for op in operands)

        def fixed(index: int, operand: Operand) -> OperandValue:
            if operand.role == "pointer":
                # Only a string instruction's source can have its segment overridden.
                return "RSI" if operands[index + 1 :] and operands[index + 1].role == "segment" else "RDI"
            if operand.role:
                return {"scale": 1, "displacement": 0 if has_base else layout.DATA}.get(operand.role)
            if operand.kind == "register":
                return "ES" if operand.register_class == "SEGMENT_REG" else None
            return (
                CONDITION_ON[self._condition]
                if operand.type_name == "COND_CODE"
                else next(given, immediate(operand))
            )

        return tuple(fixed(index, operand) for index, operand in enumerate(operands))

    def _explicit_slots(self) -> Iterator[Slot]:
        operands = self._opcode.operands
        tied = {op.tied_to: index for index, op in enumerate(operands) if op.tied_to is not None}
        vector_inputs = [
            index
            for index, op in enumerate(operands)
            if op.register_class and not op.is_def and _choices(op.register_class, False)[0] == VECTOR
        ]
        last_vector = None if self._opcode.memory_bytes or not vector_inputs else vector_inputs[-1]
        for index, operand in enumerate(operands):
            if not operand.register_class or operand.tied_to is not None or operand.role == "pointer":
                continue
            file, choices, bits = _choices(operand.register_class, operand.role is not None)
            if file is None:
                continue
            if operand.role:
                yield self._address_slot(index, operand, file, choices)
                continue
            source = tied.get(index) if operand.is_def else index
            written = operand.is_def or operand.overwritten
            value, pinned = self._value(file, "operands", is_last=source == last_vector)
            # The second output of a VEX gather is its mask.
            if self._gathers and file == VECTOR and index == 1:
                value, pinned = (1 << self._bits) - 1, True
            yield Slot(
                file,
                None if source is None else f"op{source}",
                f"op{index}" if written else None,
                choices,
                (index,) if source in (None, index) else (index, source),
                value,
                pinned and source is not None,
                merges=written and file == GENERAL and bits < 32,
            )

    def _address_slot(self, index: int, operand: Operand, file: str, choices: tuple[str, ...]) -> Slot:
        name = f"op{index}.{operand.role}"
        if self._opcode.mnemonic.startswith("lea"):
            return Slot(file, name, None, choices, (index,), self._values.general)
        is_base = operand.role == "base"
        optional = not is_base and file == GENERAL
        value = layout.DATA if is_base else 0
        return Slot(
            file, name, None, choices, (index,), value, pinned=True, addresses=True, optional=optional
        )

    def _implicit_slots(self) -> Iterator[Slot]:
        registers = load_isa("x86_64").registers
        reads = {registers[name].root: name for name in reversed(self._reads) if _file_of(name)}
        writes = {registers[name].root: name for name in reversed(self._writes) if _file_of(name)}
        writes.pop(self._special.unwritten, None)
        if "call" in self._opcode.traits:
            writes["RSP"] = "RSP"
        for root in sorted(reads | writes):
            file = _file_of(root) or ""
            value, pinned = self._value(file, root)
            points = root == "RSP" or (root in _STRING_POINTERS and self._accesses and root in reads)
            if points:
                value, pinned = _STRING_POINTERS.get(root, layout.STACK_POINTER), True
            # A repeated string instruction would walk out of the cache, so its pointers are set afresh.
            walks = points and root in writes and "RCX" not in self._pins
            merges = file == GENERAL and root in writes and registers[writes[root]].bits < 32
            source = reads.get(root, root if points else None)
            pinned = pinned and source is not None
            yield Slot(
                file, source, writes.get(root), (root,), (), value, pinned, merges, points, walks=walks
            )

    def _flag_slots(self) -> Iterator[Slot]:
        opcode = self._opcode
        read = opcode.flags_read | {self._condition} if _tests_condition(opcode) else opcode.flags_read
        if not read and not opcode.flags_written:
            return
        for group, flags in _FLAG_GROUPS.items():
            inputs = [flag for flag in flags if flag in read]
            written = [flag for flag in flags if flag in opcode.flags_written]
            defined = [
                flag for flag in written if flag not in opcode.flags_undefined and flag in CONDITION_ON
            ]
            if inputs or defined:
                # A shift by a count of zero leaves the flags as they were.
                merges = bool(written) and (len(written) < len(flags) or "CL" in self._reads)
                source, destination = _flag_name(group, inputs), _flag_name(group, defined)
                yield Slot(FLAGS, source, destination, ((defined or inputs)[0],), merges=merges)

    def _memory_slot(self) -> Slot:
        opcode = self._opcode
        if self._special.memory:
            value, pinned = int.from_bytes(self._special.memory[:8], "little"), True
        elif X87 in self._files or opcode.x87_pushes:
            value, pinned = x87_memory(opcode, self._case), False
        elif "operands" in self._values.pins:
            value, pinned = self._values.pins["operands"], True
        else:
            in_vector = VECTOR in self._files or opcode.element_type.startswith("f")
            value, pinned = self._values.last_vector if in_vector else self._values.general, False
        loads, stores = "load" in opcode.traits, "store" in opcode.traits
        # A push or pop has a second access, on the stack.
        if "RSP" in self._reads:
            loads = not (stores := opcode.mnemonic.startswith("pop"))
        return Slot(
            MEMORY, "memory" if loads else None, "memory" if stores else None, value=value, pinned=pinned
        )

    def _value(self, file: str, pin: str, is_last: bool = False) -> tuple[int, bool]:
        """What a register holds, and whether that must not change."""
        values = self._values
        if file == GENERAL:
            return self._pins.get(pin, values.general), pin in self._pins
        if file == MASK:
            # Lanes that are masked off are not gathered, stored or divided.
            stores = "store" in self._opcode.traits and self._opcode.encoding == "evex"
            return ALL_ONES, self._case is not None or self._gathers or stores
        if file == X87:
            return values.x87[pin != "ST0"], self._opcode.mnemonic in X87_DRIFTING
        return (values.last_vector if is_last else values.vector) % (1 << (64 if file == MMX else 512)), False

    def _carrier(self) -> str | None:
        size = self._opcode.memory_bytes
        if self._gathers or self._special.memory or X87 in self._files or TILE in self._files:
            return None
        if VECTOR in self._files and size in (4, 8, 16, 32, 64):
            return VECTOR
        return GENERAL if size in (1, 2, 4, 8) and not self._opcode.x87_pushes else None

    def _displacement(self) -> tuple[int, int] | None:
        """Copies use neighbouring addresses: in other lines, the same offset would be the same cache bank."""
        indexes: Sequence[int] = [
            i for i, op in enumerate(self._opcode.operands) if op.role == "displacement"
        ]
        return (indexes[0], _step(self._opcode.memory_bytes)) if indexes else None


def _flag_name(group: str, flags: Sequence[str]) -> str | None:
    return f"EFLAGS.{flags[0] if len(flags) == 1 else group}" if flags else None


def _step(size: int) -> int:
    return max(8, 1 << (size - 1).bit_length()) if size else 64


@cache
def _filled(special: bytes, value: int, size: int) -> bytes:
    step = _step(min(size, 64))
    unit = special or (value % (1 << 8 * step)).to_bytes(step, "little")
    return unit * max(1, _FILLED_BYTES // len(unit))
