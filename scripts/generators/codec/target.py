"""What the learner is told about a target. The defaults suit instructions of one width."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from generators.codec.operands import Domain, Part, with_values
from generators.codec.probing import Probing, print_text
from pyexegesis.arch import load_arch
from pyexegesis.core.memo import Memo
from pyexegesis.isa import Instruction, Opcode, Operand
from pyexegesis.tables import InstructionSet
from pyexegesis.tables.exporter import Exporter

Stored = tuple[Any, ...]
"""A field or spelling as the tables hold it."""


class Template(NamedTuple):
    text: str
    slots: tuple[tuple[Any, Stored], ...]  # a stored place and spelling for each %s


class Leeway(NamedTuple):
    """The bits of a word that the disassembler may not care about."""

    ignored: int  # never matter
    joint: int  # matter or not in combination, so every combination is probed
    single: int  # are probed one at a time


class LearningTarget:
    assembler_options: Sequence[str] = ()
    shared_bits = 0  # may be set by an operand or by the opcode itself
    harmless_bits = 0  # set in every probe of the disassembler
    separator = "nop"  # between lines that are assembled together

    def __init__(self, isa: InstructionSet, exporter: Exporter) -> None:
        self.isa, self.framing = isa, load_arch(isa.arch).framing()
        self.numbers: Mapping[str | None, int] = exporter.dump("register-numbers")
        self._domains = Memo[tuple[Any, Sequence[Any]], Domain](lambda key: Domain(*key))
        self._class_domains = Memo[str, Domain](lambda name: self.domain("register", self.registers_in(name)))
        self.parts = Memo[Opcode, list[Part]](lambda opcode: list(self._parts(opcode)))

    def opcodes(self) -> list[Opcode]:
        opcodes = map(self.isa.opcode, self.isa.opcode_names)
        return [opcode for opcode in opcodes if "pseudo" not in opcode.traits]

    def domain(self, kind: str, values: Sequence[Any]) -> Domain:
        return self._domains[kind, values]

    def registers_in(self, register_class: str) -> tuple[str, ...]:
        return tuple(sorted(self.isa.register_classes[register_class], key=self.numbers.__getitem__))

    def _parts(self, opcode: Opcode) -> Iterator[Part]:
        for index, operand in enumerate(opcode.operands):
            if operand.tied_to is None:
                copies = tuple(place for place, other in enumerate(opcode.operands) if other.tied_to == index)
                yield Part(index, self._operand_domain(operand), copies)

    def _operand_domain(self, operand: Operand) -> Domain:
        if operand.kind == "register":
            return self._class_domains[operand.register_class or ""]
        return self.domain("immediate", operand.values)

    def plain_instruction(self, opcode: Opcode) -> Instruction:
        return self.instruction(opcode, [part.domain.samples[0] for part in self.parts[opcode]])

    def instruction(self, opcode: Opcode, values: Sequence[Any]) -> Instruction:
        """From one value for each part."""
        blank = Instruction(opcode, (None,) * len(opcode.operands))
        return with_values(blank, zip(self.parts[opcode], values, strict=True))

    def random_instruction(self, opcode: Opcode, random: Random) -> Instruction:
        return self.instruction(opcode, [random_value(part.domain, random) for part in self.parts[opcode]])

    def distinct_instruction(self, opcode: Opcode, skip: int = 1) -> Instruction:
        """Low registers that differ from each other, and small immediates."""
        values = []
        for count, part in enumerate(self.parts[opcode], skip):
            domain = part.domain
            values.append(
                domain.samples[1] if domain.is_number else domain.values[count % len(domain.values)]
            )
        return self.instruction(opcode, values)

    def word(self, code: bytes) -> tuple[int, int]:
        """The word of a whole instruction, and the length of its prefixes."""
        word, start = self.framing.read(code)
        return word & ~self.framing.short_form, start

    def given_field(self, plain: Instruction, code: bytes, part: Part) -> Probing[Stored | None]:
        """The field of a part that is not a bit map to be probed."""
        yield ()
        return None

    def mark(self, value: Any) -> int:
        """Bits that a value sets in a word, though they show in no byte."""
        return 0

    def accepted(self, values: Sequence[int]) -> Sequence[int]:
        """The numbers to accept for an operand that the tables give these values."""
        return values

    def leeway(self, word: int, size: int) -> Leeway:
        return Leeway(ignored=0, joint=0, single=(1 << 8 * size) - 1)

    def word_mask(self, size: int) -> int:
        return (1 << 8 * size) - 1

    def is_possible(self, word: int) -> bool:
        """Whether any bytes are read as this word."""
        return True

    def is_illegal(self, code: bytes) -> bool:
        """Whether LLVM emits and disassembles these bytes though no processor runs them."""
        return False

    def corrected_text(self, instruction: Instruction, text: str) -> str:
        """LLVM's text, fixed where the assembler would reject it or read another instruction."""
        return text

    def print(self, instructions: Sequence[Instruction]) -> Probing[list[str]]:
        texts = yield from print_text(instructions)
        return list(map(self.corrected_text, instructions, texts))

    def branch_origin(self, code: bytes) -> int:
        """Where in the instruction its displacement counts from."""
        return 0

    def hint_trials(self, opcode: Opcode, fields: Mapping[Any, Stored]) -> list[Instruction]:
        """Instructions for which the assembler might choose another encoding."""
        return []

    def hinted(self, opcode: Opcode, template: Template, fields: Mapping[Any, Stored]) -> list[Template]:
        """Other ways to write the opcode that tell the assembler which encoding is meant."""
        return []


def random_value(domain: Domain, random: Random) -> Any:
    values = domain.values
    if not domain.is_number:
        return random.choice(values)
    # Small magnitudes are as likely as large ones, since encodings and spellings change near zero.
    number = random.randint(values[0], values[-1])
    return number >> random.randrange(number.bit_length() + 1)
