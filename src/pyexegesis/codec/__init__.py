"""Instructions to bytes and text, and bytes back to instructions, exactly as LLVM does it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from pyexegesis.arch import load_arch
from pyexegesis.arch.framing import Unencodable
from pyexegesis.codec.decoder import InstructionDecoder
from pyexegesis.codec.fields import Spelling
from pyexegesis.codec.store import KIND, VERSION, Layout, Place, Store
from pyexegesis.errors import InputError
from pyexegesis.isa import ArchName, Instruction, Line, Opcode, OperandValue
from pyexegesis.tables.pack import Pack, bundled_path

Operands = tuple[OperandValue, ...]
_new = tuple.__new__  # as `_make`, in a third of the time


class EncodingError(InputError):
    """An instruction that has no encoding."""


class Codec:
    def __init__(self, arch: ArchName, entries: Mapping[str, Any]) -> None:
        self.arch = arch
        self._store = Store(entries, load_arch(arch).framing())
        self._emit = self._store.framing.emit
        self._encodings: dict[Opcode, tuple[int, Layout]] = {}
        self._templates: dict[Opcode, tuple[str, list[tuple[Place, Spelling]]]] = {}
        self._operand_parts: dict[tuple[int, int], dict[Operands, tuple[int, tuple[str, ...]]]] = {}
        decoder = InstructionDecoder(arch, self._store)
        self.decode, self.read = decoder.decode, decoder.read

    def can_encode(self, opcode: Opcode) -> bool:
        """False for a pseudo-instruction, which the compiler replaces before it emits code."""
        return opcode.name in self._store.opcodes

    def encode(self, instruction: Instruction) -> bytes:
        """The bytes that LLVM emits. A pcrel operand is the displacement that the disassembler gives."""
        fixed, layout = self._encodings.get(instruction.opcode) or self._load_encoding(instruction.opcode)
        try:
            return self._emit(fixed | _operand_bits(instruction, layout), layout.size)
        except Unencodable as reason:
            raise _refusal(instruction, str(reason)) from None

    def encode_all(self, *instructions: Instruction) -> bytes:
        return b"".join(map(self.encode, instructions))

    def text(self, instruction: Instruction) -> str:
        """One line for `llvm-mc`, in its default syntax. Only `encode` checks the operands in full."""
        return self.text_of(instruction.opcode, instruction.operands)

    def text_of(self, opcode: Opcode, operands: tuple[OperandValue, ...]) -> str:
        texts = []
        template, slots = self._templates.get(opcode) or self._load_template(opcode)
        try:
            for place, spelling in slots:
                texts.append(spelling[operands[place]])
            return template % tuple(texts)
        except (LookupError, TypeError, ValueError):
            self.encode(Instruction(opcode, operands))  # it knows what is wrong
            raise

    def lines_of(self, opcode: Opcode) -> Callable[[Operands], Line]:
        """`encode` and `text` for a sweep, in which many opcodes of one layout get the same operands."""
        fixed, layout_number, template, slots_number = self._row(opcode)
        layout, slots = self._store.layouts[layout_number], self._store.slots[slots_number]
        size, emit = layout.size, self._emit
        known = self._operand_parts.setdefault((layout_number, slots_number), {})

        def line(operands: Operands) -> Line:
            instruction = _new(Instruction, (opcode, operands))
            try:
                if (parts := known.get(operands)) is None:
                    bits = _operand_bits(instruction, layout)
                    parts = known[operands] = bits, tuple([spelling[operands[at]] for at, spelling in slots])
                return _new(Line, (emit(fixed | parts[0], size), template % parts[1], instruction, (), 0))
            except Unencodable as reason:
                raise _refusal(instruction, str(reason)) from None

        return line

    def operand_texts(self, instruction: Instruction, places: Sequence[int]) -> list[str]:
        """What `text` prints for the operands at these places, apart from an address."""
        _, slots = self._templates.get(instruction.opcode) or self._load_template(instruction.opcode)
        return [spelling[instruction.operands[place]] for place, spelling in slots if place in places]

    def _load_encoding(self, opcode: Opcode) -> tuple[int, Layout]:
        fixed, layout, _, _ = self._row(opcode)
        encoding = self._encodings[opcode] = (fixed, self._store.layouts[layout])
        return encoding

    def _load_template(self, opcode: Opcode) -> tuple[str, list[tuple[Place, Spelling]]]:
        _, _, text, slots = self._row(opcode)
        template = self._templates[opcode] = (text, self._store.slots[slots])
        return template

    def _row(self, opcode: Opcode) -> Any:
        try:
            return self._store.opcodes[opcode.name]
        except KeyError:
            raise EncodingError(
                f"{opcode.name} has no encoding on {self.arch}: LLVM replaces it before it emits code"
            ) from None


def _operand_bits(instruction: Instruction, layout: Layout) -> int:
    operands, (_, count, bit_maps, ties, _) = instruction.operands, layout
    if len(operands) != count:
        raise Unencodable(f"it takes {count} operands")
    for source, destination in ties:
        if operands[source] != operands[destination]:
            raise Unencodable(f"operands {destination} and {source} must be the same register")
    word = 0
    try:
        for place, bits in bit_maps:
            word |= bits[operands[place]]
    except KeyError:
        raise Unencodable(f"operand {place} cannot be {operands[place]}") from None
    return word


def _refusal(instruction: Instruction, reason: str) -> EncodingError:
    return EncodingError(f"cannot encode {instruction}: {reason}")


@cache
def load_codec(arch: ArchName) -> Codec:
    return Codec(arch, Pack.open(bundled_path(f"{KIND}-{arch}"), KIND, VERSION))
