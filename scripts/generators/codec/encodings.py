"""Learning an opcode's fixed bits and fields from the emitter.

Each operand is varied alone. A few samples identify a map that an earlier opcode has shown, and only
a new map is probed with every value.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, NamedTuple

from generators.codec.operands import Domain, Part, varied
from generators.codec.probing import LearningError, Probing, disassemble, encode
from generators.codec.target import LearningTarget, Stored
from pyexegesis.codec.fields import AddressField, Field, make_field
from pyexegesis.core.memo import Memo
from pyexegesis.isa import Instruction, Opcode

Changes = tuple[int | None, ...]
"""For each value of an operand, the bits that differ from the plain instruction's; None if it has no word."""


class Encoding(NamedTuple):
    fixed: int
    size: int
    fields: dict[Any, Stored]  # by stored place
    operand_bits: int
    plain_code: bytes


class _Plain(NamedTuple):
    """The instruction that probes are compared with."""

    instruction: Instruction
    word: int
    size: int
    address: AddressField | None


class EncodingLearner:
    def __init__(self, target: LearningTarget) -> None:
        self._target = target
        self.fields = Memo[Stored, Field](lambda stored: make_field(stored, target.framing))
        self._sweeps: dict[tuple[Domain, Changes], Changes] = {}
        self._tables = Memo[tuple[Domain, Changes, int], Stored](lambda key: self._table(*key))

    def learn(self, opcode: Opcode) -> Probing[Encoding | None]:
        """None if the emitter gives no bytes."""
        target = self._target
        instruction = target.plain_instruction(opcode)
        [code] = yield from encode([instruction])
        if not code:
            return None
        parts = target.parts[opcode]
        given, address = {}, None
        for part in parts:
            if stored := (yield from target.given_field(instruction, code, part)):
                given[part] = stored
                if isinstance(field := self.fields[stored], AddressField):
                    address = field
        plain = _Plain(instruction, *self._split(code, address), address)
        fields, operand_bits = {}, 0
        for part in parts:
            stored = given.get(part) or (yield from self._field(plain, part))
            fields[part.stored_place] = stored
            operand_bits |= self.fields[stored].mask & ~target.shared_bits
        return Encoding(plain.word & ~operand_bits, plain.size, fields, operand_bits, code)

    def _split(self, code: bytes, address: AddressField | None) -> tuple[int, int]:
        """The word and the size of an instruction, both without the bytes of its address."""
        word, start = self._target.word(code)
        if address is None:
            return word, len(code) - start
        _, word, address_size = address.read(word, code, start) or (None, 0, len(code))
        return word, len(code) - start - address_size

    def _changes(self, plain: _Plain, part: Part, values: Sequence[Any]) -> Probing[Changes]:
        codes = yield from encode(varied(plain.instruction, part, values))
        split = [self._split(code, plain.address) if code else (0, 0) for code in codes]
        return tuple(word ^ plain.word if size == plain.size else None for word, size in split)

    def _field(self, plain: _Plain, part: Part) -> Probing[Stored]:
        domain = part.domain
        key = (domain, (yield from self._changes(plain, part, domain.samples[1:])))
        if key not in self._sweeps:
            values = _bit_values(domain.values) if domain.is_number else domain.values
            self._sweeps[key] = yield from self._changes(plain, part, values)
        changes = self._sweeps[key]
        if domain.is_number:
            return (yield from self._number(plain, part, changes))
        if domain.kind == "register" and not any(changes):
            # Any register will do, so only the disassembler can say which is meant.
            meant = yield from self._read_back(plain, part, domain.values[0])
            names = tuple(sorted(domain.values, key=lambda name: name != meant))
            return ("table", names, (0,) * len(names))
        return self._tables[domain, changes, plain.word & reduce(or_, filter(None, changes), 0)]

    def _number(self, plain: _Plain, part: Part, changes: Changes) -> Probing[Stored]:
        values = part.domain.values
        accepted = self._target.accepted(values)
        signed = values[0] < 0 < values[-1]
        # The disassembler does not extend the sign of every number that can be negative.
        if signed and (read := (yield from self._read_back(plain, part, -1))):
            signed = read == "i_0x-1"
        return ("number", _runs(plain.instruction, changes), accepted[0], accepted[-1], signed)

    def _read_back(self, plain: _Plain, part: Part, value: Any) -> Probing[str | None]:
        """The disassembler's spelling of a value, unless it names another opcode."""
        [text] = yield from disassemble((yield from encode(varied(plain.instruction, part, [value]))))
        name, *operands = text.split() or [""]
        assert isinstance(part.place, int)
        return operands[part.place] if name == plain.instruction.opcode.name else None

    def _table(self, domain: Domain, changes: Changes, plain_bits: int) -> Stored:
        target = self._target
        table: dict[Any, int] = {}
        owners: dict[int, Any] = {}
        for value, change in zip(domain.values, changes, strict=True):
            if change is None:
                continue
            bits = change ^ plain_bits | target.mark(value)
            # The emitter cuts short the number of a register that the encoding cannot reach.
            owner = owners.setdefault(bits, value)
            if target.numbers.get(owner) == target.numbers.get(value):
                table[value] = bits
        return ("table", tuple(table), tuple(table.values()))


def _bit_values(values: Sequence[int]) -> list[int]:
    """For each bit of a number, the value that sets it alone."""
    if values[-1] <= 0:
        return [-(1 << bit) for bit in range(values[0].bit_length())]
    return [1 << bit for bit in range(values[-1].bit_length())] + ([values[0]] if values[0] < 0 else [])


def _runs(instruction: Instruction, changes: Changes) -> tuple[tuple[int, int, int], ...]:
    runs: list[tuple[int, int, int]] = []
    for source, change in enumerate(changes):
        if change is None or change.bit_count() != 1:
            raise LearningError(f"{instruction}: bit {source} of a number is not one bit of the encoding")
        target = change.bit_length() - 1
        if runs and target == runs[-1][2] + runs[-1][1]:
            runs[-1] = (runs[-1][0], runs[-1][1] + 1, runs[-1][2])
        else:
            runs.append((source, 1, target))
    return tuple(runs)
