"""What AArch64's integer instructions compute. Of the rest, only what they read and write is followed."""

import re
from functools import cache
from typing import cast

from pyexegesis.arch.aarch64.effects import effects
from pyexegesis.arch.arithmetic import WORD_BITS, Machine, Relation, Sum, negation
from pyexegesis.isa import Instruction, Line, Opcode, Role

_FORM = re.compile(r"([A-Z]+)([WX])(ri|rs|rx|rx64|rrr|r|i|)")
_ZERO = ("WZR", "XZR")
# By half of a condition code: the relation, and whether the even code is its opposite.
_RELATIONS: tuple[tuple[Relation, bool], ...] = (
    *(("equal", False), ("below", True), ("negative", False), ("other", False)),
    *(("below_or_equal", True), ("less", True), ("less_or_equal", True)),
)
_LOGIC = {"AND": "and", "BIC": "and", "ORR": "or", "ORN": "or", "EOR": "xor", "EON": "xor"}
_BINARY = {
    "LSLV": "shift_left",
    "LSRV": "shift_right",
    "ASRV": "shift_right_signed",
    "UDIV": "divide",
    "SDIV": "divide",
}
_SHIFTS = ("shift_left", "shift_right", "shift_right_signed")  # by a shifted register's kind; then a rotation
_SIZES = {"b": 1, "h": 2, "w": 4, "s": 4, "d": 8, "q": 16}  # bytes, by a mnemonic's or a register's letter
_COUNTS = re.compile(r"(?:[SU]Q)?(CNT|INC|DEC)([BHWD])_[WX]PiI")
_ALL_ELEMENTS = 31  # an SVE pattern
_WHILE: dict[str, Relation] = {"lo": "below", "ls": "below_or_equal", "lt": "less", "le": "less_or_equal"}
_ZERO_BLOCK = (3, 7, 4, 1)  # dc zva
_ZERO_BLOCK_BYTES = 64  # on nearly every core


def _ones(count: int) -> int:
    return (1 << count) - 1


def _bit_mask(field: int, bits: int) -> int:
    """A logical immediate: a run of ones, rotated, and repeated through the register."""
    rotation, length = field >> 6 & 63, field & 63
    size = 1 << (field >> 12 << 6 | ~length & 63).bit_length() - 1
    run, rotation = _ones(length % size + 1), rotation % size
    element = (run >> rotation | run << size - rotation) & _ones(size)
    return sum(element << shift for shift in range(0, bits, size))


def _holds(relation: Relation, flags: int) -> bool:
    n, z, c, v = (bool(flags >> bit & 1) for bit in (3, 2, 1, 0))
    return {
        "equal": z,
        "below": not c,
        "below_or_equal": z or not c,
        "negative": n,
        "less": n != v,
        "less_or_equal": z or n != v,
        "other": v,
    }[relation]


@cache
def _element(opcode: Opcode) -> str:
    """The type of the numbers that it computes with; empty if it only moves bits."""
    if opcode.mnemonic.endswith("cvtf"):
        return "int"
    if not opcode.mnemonic.startswith("f") or opcode.mnemonic in ("fmov", "fcsel"):
        return ""
    if lanes := re.search(r"v\d+[if](\d+)", opcode.name):
        return f"f{int(lanes[1]) * (2 if re.match('fcvtx?n', opcode.mnemonic) else 1)}"
    if letter := re.search(r"_([HSD])(?:to|$)", opcode.name):
        return f"f{8 * _SIZES[letter[1].lower()]}"
    classes = [operand.register_class or "" for operand in opcode.operands if not operand.is_def]
    return next((f"f{name[3:]}" for name in classes if name in ("FPR16", "FPR32", "FPR64")), "")


class Execution:
    """Of one instruction."""

    def __init__(self, line: Line, machine: Machine, reference: Sum | None, vector_bytes: int) -> None:
        self._opcode, self._operands = cast(Instruction, line.instruction)
        self._machine = machine
        self._reference = reference
        self._vector_bytes = vector_bytes
        self._numbers = [value for value in self._operands if isinstance(value, int)]

    def run(self) -> Sum | None:
        """Gives the condition of a conditional branch."""
        name, machine = self._opcode.name, self._machine
        if name in ("Bcc", "BCcc"):
            return self._condition(self._numbers[0])
        if test := re.fullmatch(r"([CT])B(N?)Z([WX])", name):
            value, bits = self._read(0), WORD_BITS if test[3] == "X" else 32
            if test[1] == "C":
                is_zero = machine.apply("equal", bits, value, Sum())
            elif self._numbers[0] == bits - 1:
                is_zero = negation(machine.apply("less", bits, value, Sum()))
            else:
                bit = machine.apply("and", bits, value, Sum(1 << self._numbers[0]))
                is_zero = machine.apply("equal", bits, bit, Sum())
            return negation(is_zero) if test[2] else is_zero
        form = _FORM.fullmatch(name)
        result = self._special()
        if result is None and form:
            result = self._arithmetic(form[1], WORD_BITS if form[2] == "X" else 32, form[3])
        if result is None:
            self._unknown()
        elif self._opcode.operands[0].is_def:
            self._write(cast(str, self._operands[0]), result)
        return machine.unknown([]) if "conditional" in self._opcode.traits else None

    def _read(self, at: int) -> Sum:
        name = self._operands[at]
        return Sum() if name in _ZERO else self._machine.read(cast(str, name))

    def _write(self, name: str, value: Sum) -> None:
        if name not in _ZERO:
            self._machine.write(name, value, 32 if name.startswith("W") else WORD_BITS)

    def _condition(self, code: int) -> Sum:
        if code >> 1 == len(_RELATIONS):
            return Sum(1)
        relation, is_opposite = _RELATIONS[code >> 1]
        holds = self._machine.flags(relation)
        return negation(holds) if is_opposite != bool(code & 1) else holds

    def _special(self) -> Sum | None:
        name, machine, reference = self._opcode.name, self._machine, self._reference
        if reference is not None and name in ("ADR", "ADRP", "ADDXri"):
            return Sum(reference.constant & ~0xFFF) if name == "ADRP" else reference
        if long := re.fullmatch(r"[SU]M(ADD|SUB)Lrrr", name):
            return self._arithmetic("M" + long[1], WORD_BITS, "rrr")
        if name in ("UMULHrr", "SMULHrr"):
            kind = "multiply_high" if name[0] == "U" else "multiply_high_signed"
            return machine.apply(kind, WORD_BITS, self._read(1), self._read(2))
        if name in ("ADDVL_XXI", "RDVLI_XI"):
            return (self._read(1) if name.startswith("ADD") else Sum()) + self._numbers[
                0
            ] * self._vector_bytes
        if (counts := _COUNTS.fullmatch(name)) and self._numbers[0] == _ALL_ELEMENTS:
            count = self._vector_bytes // _SIZES[counts[2].lower()] * self._numbers[1]
            return (
                Sum(count)
                if counts[1] == "CNT"
                else self._read(1) + (count if counts[1] == "INC" else -count)
            )
        if (last := re.fullmatch(r"WHILE(L[OSTE])_P(WW|XX)_\w", name)) is not None:
            first, bound = self._read(1), self._read(2)
            any_lane = machine.apply(
                _WHILE[last[1].lower()], 32 if last[2] == "WW" else WORD_BITS, first, bound
            )
            known = {"negative": any_lane, "equal": negation(any_lane)}
            machine.flags = lambda relation: known.get(relation) or machine.unknown([first, bound])
            return machine.unknown([])
        return None

    def _second(self, bits: int, form: str, is_logical: bool) -> Sum:
        """An immediate, or a register that is shifted or extended."""
        machine, field = self._machine, self._numbers[-1]
        if form == "ri":
            return Sum(_bit_mask(field, bits) if is_logical else self._numbers[0] << (field & 63))
        if form != "rs":
            return machine.extend(self._read(2), 8 << (field >> 3 & 3), bool(field >> 5)) * (1 << (field & 7))
        if field >> 6 == len(_SHIFTS):
            return machine.unknown([self._read(2)])
        return machine.apply(_SHIFTS[field >> 6], bits, self._read(2), Sum(field & 63))

    def _arithmetic(self, name: str, bits: int, form: str) -> Sum | None:
        """None for an instruction that is not followed."""
        machine, numbers = self._machine, self._numbers
        if name in ("ADD", "ADDS", "SUB", "SUBS"):
            first, second = self._read(1), self._second(bits, form, False) * (-1 if name[0] == "A" else 1)
            if name.endswith("S"):
                machine.compare(first, second, bits)
            return first - second
        if name[:3] in _LOGIC and form in ("ri", "rs"):
            second = self._second(bits, form, True)
            second = Sum(-1) - second if name[:3] in ("BIC", "ORN", "EON") else second
            result = machine.apply(_LOGIC[name[:3]], bits, self._read(1), second)
            if name.endswith("S"):
                machine.compare(result, Sum(), bits)
            return result
        if name in ("MOVZ", "MOVN"):
            return Sum(numbers[0] << numbers[1] ^ -(name == "MOVN"))
        if name == "MOVK":
            return machine.apply("and", bits, self._read(1), Sum(~(0xFFFF << numbers[1]))) + (
                numbers[0] << numbers[1]
            )
        if name in ("UBFM", "SBFM"):
            return self._bit_field(bits, name == "SBFM", *numbers)
        if name in _BINARY:
            return machine.apply(_BINARY[name], bits, self._read(1), self._read(2))
        if name in ("MADD", "MSUB"):
            product = machine.apply("multiply", bits, self._read(1), self._read(2))
            return self._read(3) + product * (1 if name == "MADD" else -1)
        if name in ("CSEL", "CSINC", "CSINV", "CSNEG"):
            other = self._read(2) * (-1 if name in ("CSINV", "CSNEG") else 1) + {"CSINC": 1, "CSINV": -1}.get(
                name, 0
            )
            return machine.apply("select", bits, self._condition(numbers[0]), self._read(1), other)
        if name in ("CCMP", "CCMN"):
            condition, second = (
                self._condition(numbers[-1]),
                Sum(numbers[0]) if form == "i" else self._read(1),
            )
            machine.compare(self._read(0), second * (1 if name == "CCMP" else -1), bits)
            compared = machine.flags
            machine.flags = lambda relation: machine.apply(
                "select", bits, condition, compared(relation), Sum(_holds(relation, numbers[-2]))
            )
            return Sum()
        return None

    def _bit_field(self, bits: int, is_signed: bool, rotation: int, top: int) -> Sum:
        machine, value = self._machine, self._read(1)
        if top < rotation:
            is_shift = top + 1 == rotation
            return (value if is_shift else machine.extend(value, top + 1, is_signed)) * (1 << bits - rotation)
        if rotation:
            value = machine.apply(
                "shift_right_signed" if is_signed else "shift_right", bits, value, Sum(rotation)
            )
        return value if top == bits - 1 else machine.extend(value, top + 1 - rotation, is_signed)

    def _unknown(self) -> None:
        machine, opcode, own = self._machine, self._opcode, effects(self._opcode)
        roles = {operand.role: at for at, operand in enumerate(opcode.operands) if operand.role}
        base = roles.get("base")
        # A pointer that is written back comes first, and a register to step it by comes last.
        is_stepped = not opcode.traits.isdisjoint({"pre_indexed", "post_indexed"})
        sources = [
            machine.flags("other") if name == "NZCV" else machine.read(name)
            for place in own.reads
            if base is None or isinstance(place.at, str) or place.at < base
            if (name := place.register(self._operands)) and name not in _ZERO
        ]
        writes = own.registers(self._operands)[1][is_stepped:]
        values: list[Sum] = []
        if opcode.name == "SYSxt" and tuple(self._numbers) == _ZERO_BLOCK:
            machine.store(self._read(-1), _ZERO_BLOCK_BYTES, Sum())
        elif base is not None or (own.loads and self._reference is not None):
            size = self._access_bytes()
            address, step = self._address(roles, size)
            values = self._access(address, size, sources)
            if is_stepped:
                self._write(cast(str, self._operands[0]), self._read(cast(int, base)) + step)
        result = machine.unknown(
            [*([] if own.is_idiom and self._operands[1] == self._operands[2] else sources), *values],
            _element(opcode),
        )
        for number, name in enumerate(writes):
            if name == "NZCV":
                machine.set_unknown_flags(sources)
            else:
                self._write(name, values[number] if name[0] in "WXFL" and number < len(values) else result)

    def _access_bytes(self) -> int:
        """A gather's are those of one lane."""
        opcode = self._opcode
        if opcode.memory_bytes or opcode.mnemonic.startswith("prf"):
            return opcode.memory_bytes or 1
        if opcode.name.endswith(("_ZXI", "_PXI")):
            return self._vector_bytes // (8 if opcode.name.endswith("PXI") else 1)
        element = self._element_bytes()
        if opcode.name.startswith(("GLD", "SST", "LD1R")):
            return element
        lane = re.search(r"_([HSD])(_|$)", opcode.name)
        registers = int(opcode.mnemonic[2]) if opcode.mnemonic[2] in "234" else 1
        return self._vector_bytes * element // (_SIZES[lane[1].lower()] if lane else element) * registers

    def _element_bytes(self) -> int:
        return _SIZES.get(self._opcode.mnemonic[-1], 1)

    def _address(self, roles: dict[Role, int], size: int) -> tuple[Sum, Sum]:
        """And the step of a pointer that is written back."""
        machine, opcode = self._machine, self._opcode
        if self._reference is not None:
            return self._reference, Sum()
        base, offset = self._read(roles["base"]), Sum()
        if cast(str, self._operands[roles["base"]]).startswith("Z"):
            base = machine.unknown([base], "index64")
        if "displacement" in roles:
            at = roles["displacement"]
            offset = Sum(cast(int, self._operands[at]) * (opcode.operands[at].step_bytes or size))
        elif "index" in roles and cast(str, self._operands[roles["index"]]).startswith("Z"):
            lanes = "index64" if re.search(r"1(D|\w+_D)", opcode.name) else "index32"
            offset = machine.unknown([self._read(roles["index"])], lanes) * (
                size if "SCALED" in opcode.name else 1
            )
        elif "index" in roles:
            scale = (size if self._numbers[-1] else 1) if "ro" in opcode.name else self._element_bytes()
            offset = self._read(roles["index"]) * scale
        elif "post_indexed" in opcode.traits:
            offset = Sum(size) if self._operands[-1] in _ZERO else self._read(-1)
        return (base if "post_indexed" in opcode.traits else base + offset), offset

    def _access(self, address: Sum, size: int, sources: list[Sum]) -> list[Sum]:
        """What it loads: a value for each register of a pair."""
        machine, opcode, own = self._machine, self._opcode, effects(self._opcode)
        is_plain = re.match(r"(ld|st)(u?r|n?p|a[px]?r|xr|lr)", opcode.mnemonic) and "Z" not in opcode.name
        count = 2 if is_plain and opcode.mnemonic.rstrip("sw").endswith("p") else 1
        part, is_signed = size // count, bool(re.search("s[bhw]$", opcode.mnemonic))
        alignment = (
            size if re.match(r"(ld|st)[al]?x|ld(ap?r|add|set|clr|eor)|stlr|cas|swp", opcode.mnemonic) else 1
        )
        values = []
        for number in range(count):
            if own.loads or not own.stores:
                values.append(machine.load(address + number * part, part, is_signed, alignment))
            if own.stores:
                data = (
                    self._read(opcode.operands[0].is_def + number) if is_plain else machine.unknown(sources)
                )
                machine.store(address + number * part, part, data, alignment)
        return values
