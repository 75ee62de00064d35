"""What x86-64's integer instructions compute. Of the rest, only what they read and write is followed."""

import re
from collections.abc import Callable
from functools import cache
from typing import cast

from pyexegesis.arch.arithmetic import WORD_BITS, Machine, Relation, Sum, negation, signed
from pyexegesis.arch.x86_64.effects import effects
from pyexegesis.isa import Instruction, Line, Opcode

_FORM = re.compile(r"([A-Z]+?)(8|16|32|64)([rm]+(?:i\d*|1|CL)?|i\d+)(?:_REV|_NOREX|_ND|_alt)*")
_EXTENDS = re.compile(r"MOV([SZ])X(\d+)[rm]+(\d+)")
# By half of a condition code. An odd code is the opposite of the one before it.
_RELATIONS: tuple[Relation, ...] = (
    *("other", "below", "equal", "below_or_equal"),
    *("negative", "other", "less", "less_or_equal"),
)
_OPERATIONS = {"AND": "and", "TEST": "and", "OR": "or", "XOR": "xor", "IMUL": "multiply"}
_SHIFTS = {"SHL": "shift_left", "SHR": "shift_right", "SAR": "shift_right_signed"}
_HIGH_BYTES = ("AH", "BH", "CH", "DH")
_ELEMENTS = {"s": "f32", "d": "f64", "h": "f16"}
_NEEDS_ALIGNMENT = re.compile(r"V?MOV(AP|DQA|NT(DQ|P))")
_TAKES_ANY_ADDRESS = re.compile(r"MOV(UP|DQU)|LDDQU|PCMP[EI]STR")  # unlike the rest of SSE
_LEAST_FIXED_ADDRESS = 1 << 20  # no program is linked lower, and few fields lie further into a structure
_REPEATED_BYTES = 256  # taken for a string instruction whose count is not known


@cache
def base_operand(opcode: Opcode) -> int | None:
    return next((at for at, operand in enumerate(opcode.operands) if operand.role == "base"), None)


def named_operand(instruction: Instruction) -> int | None:
    """The one that holds the address which an instruction names."""
    opcode, operands = instruction
    base = base_operand(opcode)
    has_wide_immediate = re.search(r"(32[rm]*i|i32|MOV64ri)$", opcode.name)
    if base is not None:
        # A relocation leaves a displacement of zero, or a whole address.
        is_field = (
            operands[base] in ("RIP", None)
            or not 0 < abs(cast(int, operands[base + 3])) < _LEAST_FIXED_ADDRESS
        )
        if not has_wide_immediate or (
            is_field and (operands[base + 3] or operands[-1] or operands[base] == "RIP")
        ):
            return base + 3
    if has_wide_immediate or (opcode.operands and opcode.operands[-1].kind == "pcrel"):
        return len(operands) - 1
    return 0 if opcode.operands and opcode.operands[0].kind == "pcrel" else None


@cache
def _element(opcode: Opcode) -> str:
    """The type of the numbers that it computes with; empty if it only moves bits."""
    if "FPCW" in opcode.implicit_reads:
        return opcode.element_type
    if conversion := re.match(r"v?cvtt?(?:[ps]([sdh])2)?", opcode.mnemonic):
        return _ELEMENTS.get(conversion[1], "int")
    suffix = re.search(r"[ps]([sdh])[xyz]?$", opcode.mnemonic)
    is_arithmetic = "MXCSR" in opcode.implicit_reads or re.match(r"v?(rcp|rsqrt|cmp)", opcode.mnemonic)
    return _ELEMENTS[suffix[1]] if suffix and is_arithmetic else ""


class Execution:
    """Of one instruction."""

    def __init__(self, line: Line, machine: Machine, reference: Sum | None) -> None:
        instruction = cast(Instruction, line.instruction)
        self._opcode, self._operands = instruction
        self._effects = effects(self._opcode, line.prefixes)
        self._machine = machine
        self._references = {} if reference is None else {named_operand(instruction): reference}
        self._base = base_operand(self._opcode)

    def run(self) -> Sum | None:
        """Gives the condition of a conditional branch."""
        name, machine = self._opcode.name, self._machine
        if name.startswith("JCC"):
            return self._condition()
        if name in ("LOOP", "JRCXZ", "JECXZ"):
            if name == "LOOP":
                machine.write("RCX", machine.read("RCX") - 1)
            is_zero = machine.apply("equal", 32 if name == "JECXZ" else WORD_BITS, machine.read("RCX"), Sum())
            return negation(is_zero) if name == "LOOP" else is_zero
        form = _FORM.fullmatch(name)
        if not (name.startswith("NOOP") or self._special() or (form and self._arithmetic(*form.groups()))):
            self._unknown()
        return machine.unknown([]) if "conditional" in self._opcode.traits else None

    def _condition(self) -> Sum:
        code = cast(int, self._operands[-1])
        holds = self._machine.flags(_RELATIONS[code >> 1])
        return negation(holds) if code & 1 else holds

    def _read(self, name: object) -> Sum:
        if not isinstance(name, str) or name in ("RIP", "RIZ", "EIZ", "CS", "DS", "ES", "SS"):
            return Sum()
        value = self._machine.read(name)
        return self._machine.apply("shift_right", WORD_BITS, value, Sum(8)) if name in _HIGH_BYTES else value

    def _address(self) -> Sum:
        at = cast(int, self._base)
        base, scale, index, displacement, segment = self._operands[at : at + 5]
        offset = self._read(index)
        if isinstance(index, str) and "MM" in index:
            offset = self._machine.unknown(
                [offset], "index64" if re.search("(GATHER|SCATTER)Q", self._opcode.name) else "index32"
            )
        constant = self._references.get(at + 3, Sum(cast(int, displacement)))
        return self._read(base) + offset * cast(int, scale) + constant + self._read(segment)

    def _sources(self, bits: int, is_signed: bool = False) -> list[Sum]:
        """In order, with memory loaded."""
        values = []
        for at, (operand, value) in enumerate(zip(self._opcode.operands, self._operands, strict=False)):
            if operand.role == "base" and self._effects.loads:
                values.append(self._machine.load(self._address(), bits // 8, is_signed))
            elif not (operand.role or operand.is_def or operand.type_name == "COND_CODE"):
                number = Sum(signed(value, bits)) if isinstance(value, int) else self._read(value)
                values.append(self._references.get(at, number))
        return values

    def _put(self, value: Sum, bits: int) -> None:
        """Into the destination: a register, memory or the accumulator."""
        if self._opcode.operands and self._opcode.operands[0].is_def:
            name = cast(str, self._operands[0])
            if name in _HIGH_BYTES:
                value = self._machine.unknown([value, self._machine.read(name)])
            self._machine.write(name, value, bits)
        elif self._effects.stores:
            self._machine.store(self._address(), bits // 8, value)
        else:
            self._machine.write("RAX", value, bits)

    def _special(self) -> bool:
        name, machine = self._opcode.name, self._machine
        if name.startswith("LEA") and name != "LEAVE64":
            self._put(self._address(), WORD_BITS if name == "LEA64r" else 32)
        elif extends := _EXTENDS.match(name):
            bits, is_signed = int(extends[3]), extends[1] == "S"
            self._put(machine.extend(self._sources(bits, is_signed)[0], bits, is_signed), int(extends[2]))
        elif name in ("CDQE", "CWDE"):
            machine.write("RAX", machine.extend(machine.read("RAX"), 32 if name == "CDQE" else 16, True))
        elif name in ("CDQ", "CQO"):
            bits = 32 if name == "CDQ" else WORD_BITS
            machine.write(
                "RDX", machine.apply("shift_right_signed", bits, machine.read("RAX"), Sum(bits - 1))
            )
        elif re.fullmatch(r"MULX(32|64)r[rm]", name):
            bits = int(name[4:6])
            factors = machine.read("RDX"), *self._sources(bits)
            machine.write(cast(str, self._operands[1]), machine.apply("multiply", bits, *factors), bits)
            self._put(machine.apply("multiply_high", bits, *factors), bits)
        elif name in ("SETCCr", "SETCCm"):
            self._put(self._condition(), 8)
        elif re.match(r"XCHG(32|64)(rr|ar)", name):
            one, other = cast(
                tuple[str, str], self._operands[:2] if name.endswith("rr") else (self._operands[0], "RAX")
            )
            first, second = machine.read(one), machine.read(other)
            machine.write(one, second)
            machine.write(other, first)
        elif name.startswith(("PUSH64", "POP64")):
            top = machine.read("RSP") - 8 * name.startswith("PUSH")
            if name.startswith("PUSH"):
                machine.store(top, 8, self._sources(WORD_BITS)[0])
            else:
                self._put(machine.load(top, 8), WORD_BITS)
            machine.write("RSP", top + 8 * name.startswith("POP"))
        elif re.fullmatch(r"(LODS|STOS|MOVS|CMPS|SCAS)[BWLQ]", name):
            self._string()
        else:
            return False
        return True

    def _string(self) -> None:
        """It is taken to go upwards, as compiled code has the direction flag clear."""
        machine, name, size = self._machine, self._opcode.name[:4], self._opcode.memory_bytes
        step = machine.read("RCX") * size if self._effects.is_repeated else Sum(size)
        reach = _REPEATED_BYTES if step.factors else step.constant
        values = [machine.read("RAX")] if name in ("STOS", "SCAS") else []
        for pointer in {"LODS": ("RSI",), "STOS": ("RDI",), "SCAS": ("RDI",)}.get(name, ("RSI", "RDI")):
            if pointer == "RDI" and self._effects.stores:
                machine.store(machine.read(pointer), reach, values[0])
            else:
                values.append(machine.load(machine.read(pointer), reach))
            machine.write(pointer, machine.read(pointer) + step)
        if name == "LODS":
            machine.write("RAX", values[0], 8 * size)
        elif name in ("CMPS", "SCAS"):
            machine.compare(values[0], values[1], 8 * size)
        if self._effects.is_repeated:
            machine.write("RCX", machine.unknown(values) if name in ("CMPS", "SCAS") else Sum())

    def _arithmetic(self, name: str, width: str, form: str) -> bool:
        machine, bits = self._machine, int(width)
        is_wide = name in ("MUL", "IMUL", "DIV", "IDIV") and form in ("r", "m")
        is_known = name in (
            "MOV",
            "CMOV",
            "ADD",
            "SUB",
            "CMP",
            "INC",
            "DEC",
            "NEG",
            "NOT",
            "BT",
            "ANDN",
            "BLSR",
        )
        if not (is_known or is_wide or name in _OPERATIONS or name.removesuffix("X") in _SHIFTS):
            return False
        if (is_wide and bits == 8) or (name == "BT" and form == "mr"):
            return False
        sources = [machine.read("RAX")] * (form[0] == "i" or is_wide) + self._sources(bits)
        if form.endswith("CL") or re.fullmatch("[rm]1", form) or name in ("INC", "DEC"):
            sources.append(machine.read("RCX") if form.endswith("CL") else Sum(1))
        first, last = sources[0], sources[-1]
        if is_wide:
            self._wide(name, bits, first, last)
            return True
        carry: Callable[[], Sum] | None = None  # None where the flags are those of a comparison, or unchanged
        earlier = machine.flags
        if name in ("MOV", "NOT"):
            result = last if name == "MOV" else Sum(-1) - last
        elif name == "CMOV":
            result = machine.apply("select", WORD_BITS, self._condition(), last, first)
        elif name in ("SUB", "CMP", "NEG"):
            first = Sum() if name == "NEG" else first
            result = first - last
            machine.compare(first, last, bits)
        elif name == "ADD":
            result, carry = first + last, lambda: machine.carry(first, last, bits)
        elif name in ("INC", "DEC"):
            result, carry = first + (1 if name == "INC" else -1), lambda: earlier("below")
        elif name == "BT":
            result, carry = first, lambda: self._bit(first, last, bits)
        elif name in ("ANDN", "BLSR"):
            mask = Sum(-1) - first if name == "ANDN" else first - 1
            result, carry = machine.apply("and", bits, last, mask), lambda: machine.unknown(sources)
        elif name in _OPERATIONS:
            result = machine.apply(_OPERATIONS[name], bits, first, last)
            carry = (lambda: machine.unknown(sources)) if name == "IMUL" else Sum
        else:
            result = machine.apply(_SHIFTS[name.removesuffix("X")], bits, first, last)
            if not name.endswith("X"):
                carry = lambda: self._bit(first, Sum(bits) - last if name == "SHL" else last - 1, bits)  # noqa: E731
        if carry:
            self._set_flags(result, bits, carry)
        if name not in ("CMP", "TEST", "BT"):
            self._put(result, bits)
        return True

    def _bit(self, value: Sum, number: Sum, bits: int) -> Sum:
        return self._machine.apply(
            "and", bits, self._machine.apply("shift_right", bits, value, number), Sum(1)
        )

    def _set_flags(self, result: Sum, bits: int, carry: Callable[[], Sum]) -> None:
        machine = self._machine
        machine.compare(result, Sum(), bits)
        of_result = machine.flags

        def flags(relation: Relation) -> Sum:
            if relation == "below_or_equal":
                return machine.apply("or", bits, carry(), of_result("equal"))
            return carry() if relation == "below" else of_result(relation)

        machine.flags = flags

    def _wide(self, name: str, bits: int, accumulator: Sum, operand: Sum) -> None:
        """A division's dividend is taken to be positive and to fit the accumulator."""
        machine = self._machine
        if name.endswith("DIV"):
            machine.unknown([machine.read("RDX")], "zero")
            low = machine.apply("divide", bits, accumulator, operand)
            high = accumulator - machine.apply("multiply", bits, low, operand)
        else:
            low = machine.apply("multiply", bits, accumulator, operand)
            high = machine.apply(
                "multiply_high" if name == "MUL" else "multiply_high_signed", bits, accumulator, operand
            )
        machine.write("RAX", low, bits)
        machine.write("RDX", high, bits)
        machine.set_unknown_flags([accumulator, operand])

    def _unknown(self) -> None:
        machine, opcode, own = self._machine, self._opcode, self._effects
        in_address = {at for at, operand in enumerate(opcode.operands) if operand.role}
        apart = own._replace(reads=tuple(place for place in own.reads if place.at not in in_address))
        reads, writes = apart.registers(self._operands)
        sources = [self._read(name) for name in reads if name != "EFLAGS"]
        if own.flags_read:
            sources.append(machine.flags("other"))
        size = opcode.memory_bytes or 1
        is_sse = opcode.encoding == "legacy" and size == 16 and not _TAKES_ANY_ADDRESS.match(opcode.name)
        alignment = size if is_sse or _NEEDS_ALIGNMENT.match(opcode.name) else 1
        # A prefetch brings its line in, as a load does.
        if self._base is not None and (own.loads or not own.stores):
            sources.append(machine.load(self._address(), size, alignment=alignment))
        # A conversion of one number keeps the rest of its destination, which says nothing of that.
        machine.unknown(sources[-1:] if "cvt" in opcode.mnemonic else sources, _element(opcode))
        if opcode.encoding == "vex" and re.match(r"VP?(GATHER|MASKMOV)", opcode.name):
            machine.unknown(
                [self._read(self._operands[-1 if "GATHER" in opcode.name else -2 if own.stores else 1])],
                "mask",
            )
        result = machine.unknown(sources)
        if self._base is not None and own.stores:
            machine.store(self._address(), size, result, alignment)
        for name in writes:
            if name == "EFLAGS":
                machine.set_unknown_flags(sources)
            else:
                machine.write(name, result)
