"""What the learner is told about x86."""

import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any

from generators.codec.operands import Domain, Part, varied, with_values
from generators.codec.probing import Probing, encode
from generators.codec.target import LearningTarget, Leeway, Stored, Template, random_value
from pyexegesis.arch.x86_64.encoding import word as w
from pyexegesis.arch.x86_64.encoding.address import GPR32, GPR64
from pyexegesis.core.memo import Memo
from pyexegesis.isa import Instruction, Opcode

_HIGH_BYTES = ("AH", "BH", "CH", "DH")
_VECTOR_INDEXES = {"VR128": "XMM", "VR256": "YMM", "VR512": "ZMM"}
_LARGEST_DISP8_SCALE = 64
_DISPLACEMENT_SCALES = (0, 1, 1, 2, 4, 8, 16, 32, 64, 1 << 8, (1 << 23) - 1)
_SEGMENT_FIELD = ("table", w.SEGMENTS, tuple(range(len(w.SEGMENTS))))
# A string instruction reads through DS anyway, so LLVM emits no prefix for it.
_STRING_SEGMENT_FIELD = ("table", (None, "DS", *w.SEGMENTS[1:]), (0, 0, *range(1, len(w.SEGMENTS))))
# The assembler knows no named predicate for BF16, and takes vpcmpeq for another opcode.
_NAMED_PREDICATE = re.compile(r"^(?:(vpcmp)eq([bwdq])|(vcmp)\w+(bf16))\b")
_IS4_PADDING = 0xF << w.IMMEDIATE_SHIFT  # beside a register that is named in an immediate
_NEVER_MATTERS = w.SEGMENT | w.LOCK | w.NOTRACK | w.STRING_ORDER | w.REX | w.NO_REX | w.R3 | w.X3 | w.R4


class Target(LearningTarget):
    shared_bits = w.ADDR32
    # LLVM disassembles an F2 or F3 directly before an XCHG or a store as a lock elision prefix alone.
    harmless_bits = w.REX

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._below = Memo[tuple[Domain, int], list[Any]](
            lambda key: [name for name in key[0].values if self.numbers[name] < key[1]] or list(key[0].values)
        )

    def registers_in(self, register_class: str) -> tuple[str, ...]:
        return tuple(name for name in super().registers_in(register_class) if name not in ("RIP", "EIP"))

    def _parts(self, opcode: Opcode) -> Iterator[Part]:
        address = range(0)
        for part in super()._parts(opcode):
            index = part.place
            assert isinstance(index, int)
            role = opcode.operands[index].role
            if role == "base":
                address = range(index, index + 5)
                vector = _VECTOR_INDEXES.get((opcode.operands[index + 2].register_class or "")[:5])
                plain = ("RAX", 1, vector and f"{vector}0", 0, None)
                yield Part(slice(address.start, address.stop), self.domain("address", (plain,)))
            elif role == "pointer":
                is_source = any(other.role == "segment" for other in opcode.operands[index + 1 : index + 2])
                yield Part(index, self.domain("register", ("RSI", "ESI") if is_source else ("RDI", "EDI")))
            elif index not in address:
                yield Part(index, self.domain("register", w.SEGMENTS)) if role == "segment" else part

    def random_instruction(self, opcode: Opcode, random: Random) -> Instruction:
        # One high register decides the prefix, so the short forms need instructions without any.
        limit = random.choice((8, 16, 32))
        narrow = random.random() < 0.25
        values: list[Any] = []
        for part in self.parts[opcode]:
            domain = part.domain
            if domain.kind == "address":
                values.append(_random_address(domain.values[0][2], limit, narrow, random))
            elif _role(opcode, part) == "pointer":
                values.append(domain.values[narrow])
            elif domain.kind == "register" and _role(opcode, part) != "segment":
                values.append(random.choice(self._below[domain, limit]))
            else:
                values.append(random_value(domain, random))
        return self.instruction(opcode, values)

    def distinct_instruction(self, opcode: Opcode, skip: int = 1) -> Instruction:
        values = []
        for count, part in enumerate(self.parts[opcode], skip):
            domain, role = part.domain, _role(opcode, part)
            if domain.kind == "register" and role is None:
                low = self._below[domain, 4]
                values.append(low[count % len(low)])
            elif domain.is_number:
                # The assembler would shorten a small immediate. A near branch has a hint for that.
                values.append(1 if role == "pcrel" else domain.samples[2])
            else:
                values.append(domain.samples[0])
        return self.instruction(opcode, values)

    def word(self, code: bytes) -> tuple[int, int]:
        word, start = super().word(code)
        # No probe gives a segment, so the DS prefix is the opcode's own.
        return word & ~w.SEGMENT | (w.NOTRACK if word & w.SEGMENT else 0), start

    def given_field(self, plain: Instruction, code: bytes, part: Part) -> Probing[Stored | None]:
        role = _role(plain.opcode, part)
        if role == "pointer":
            return ("table", part.domain.values, (0, w.ADDR32))
        if role == "segment":
            is_string = any(operand.role == "pointer" for operand in plain.opcode.operands)
            return _STRING_SEGMENT_FIELD if is_string else _SEGMENT_FIELD
        if part.domain.kind != "address":
            return None
        index = part.domain.values[0][2]
        [near] = yield from encode(varied(plain, part, [("RAX", 1, index, _LARGEST_DISP8_SCALE, None)]))
        _, start = self.word(code)
        always_sib = code[start + 1] & 7 == 4
        return (
            "address",
            _LARGEST_DISP8_SCALE // near[start + 2 + always_sib],
            always_sib,
            (index or "")[:3],
        )

    def mark(self, value: Any) -> int:
        return w.NO_REX if value in _HIGH_BYTES else 0

    def accepted(self, values: Sequence[int]) -> Sequence[int]:
        """An immediate's bits may be given as a signed or an unsigned number."""
        count = values[-1] - values[0] + 1
        return range(-count // 2, count)

    def leeway(self, word: int, size: int) -> Leeway:
        if space := word & w.SPACE:
            lengths = w.L0 | w.L1 if space == w.EVEX else w.L0
            return Leeway(_NEVER_MATTERS | w.B3 | w.B4, w.ADDR32 | w.W | lengths, _IS4_PADDING)
        joint = w.DATA16 | w.REP | w.REPNE | w.ADDR32 | w.W | w.REX2
        return Leeway(_NEVER_MATTERS | w.X4, joint, w.B3 | w.B4 | w.MOD | w.REG | w.RM)

    def word_mask(self, size: int) -> int:
        return (1 << w.BODY_SHIFT + 8 * size) - 1

    def is_possible(self, word: int) -> bool:
        return not (word & w.REP and word & w.REPNE)

    def is_illegal(self, code: bytes) -> bool:
        """REX2 with an escape after it."""
        word, start = self.word(code)
        return bool(word & w.REX2) and code[start] == 0x0F

    def corrected_text(self, instruction: Instruction, text: str) -> str:
        opcode, operands = instruction
        if opcode.name.startswith(("VPCMP", "VCMPBF16")) and opcode.operands[-1].kind == "immediate":
            return _NAMED_PREDICATE.sub(rf"\1\3\2\4 ${operands[-1]},", text)
        if "8r1_" in opcode.name and opcode.name.endswith("_ND"):
            return text.replace("b %", "b $1, %", 1)  # or the source would be read as a count
        return text

    def branch_origin(self, code: bytes) -> int:
        return len(code)

    def hint_trials(self, opcode: Opcode, fields: Mapping[Any, Stored]) -> list[Instruction]:
        low = self.distinct_instruction(opcode)
        trials = [low]
        if found := _vex3_operand(opcode, fields):
            part = next(part for part in self.parts[opcode] if part.place == found[0])
            [high] = varied(low, part, found[1][:1])
            # Only some predicates of a comparison commute, and 0 is one of them.
            zeros = [(part, 0) for part in self.parts[opcode] if part.domain.is_number]
            trials += [high, with_values(high, zeros)]
        return trials

    def hinted(self, opcode: Opcode, template: Template, fields: Mapping[Any, Stored]) -> list[Template]:
        text, slots = template
        # The suffix .s asks for the opcode that has its two registers the other way round in ModRM.
        mnemonic, space, operands = text.partition(" ")
        texts = [text] if mnemonic.startswith("{") else [text, f"{mnemonic}.s{space}{operands}"]
        prefixes = {"evex": ["{evex} "], "vex": ["{vex} "], "legacy": ["{disp32} "]}.get(opcode.encoding, [])
        templates = [Template(prefix + text, slots) for prefix in ["", *prefixes] for text in texts]
        if found := _vex3_operand(opcode, fields):
            # Left alone, the assembler swaps operands to save a byte of the VEX prefix.
            place, high = found
            names = fields[place][1]
            slot = (place, ("table", names, tuple("{vex3} " if name in high else "" for name in names)))
            templates += [Template("%s" + text, (slot, *slots)) for text in texts]
        return templates[1:]


def _role(opcode: Opcode, part: Part) -> str | None:
    if isinstance(part.place, slice):
        return "address"
    operand = opcode.operands[part.place]
    return "pcrel" if operand.kind == "pcrel" else operand.role


def _vex3_operand(opcode: Opcode, fields: Mapping[Any, Stored]) -> tuple[int, list[str]] | None:
    """The register operand that can force the three-byte VEX prefix, and its values that do."""
    if opcode.encoding == "vex":
        for place, (kind, *table) in fields.items():
            if kind == "table" and (high := [name for name, bits in zip(*table, strict=True) if bits & w.B3]):
                return place, high
    return None


def _random_address(vector_index: str | None, limit: int, narrow: bool, random: Random) -> tuple[Any, ...]:
    registers = (GPR32 if narrow else GPR64)[:limit]
    base = random.choice(registers) if random.random() < 0.85 else None
    index = random.choice(registers) if random.random() < 0.5 else None
    if vector_index:
        index = f"{vector_index[:3]}{random.randrange(limit)}"
    elif index == registers[4]:
        index = "EIZ" if narrow else "RIZ"
    elif base is index is None and random.random() < 0.7:
        base = "EIP" if narrow else "RIP"
    scale = random.choice((1, 2, 4, 8)) if index else 1
    displacement = random.randint(-130, 130) * random.choice(_DISPLACEMENT_SCALES)
    return base, scale, index, displacement, random.choice(w.SEGMENTS) if random.random() < 0.25 else None
