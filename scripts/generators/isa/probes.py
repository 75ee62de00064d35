"""Asking LLVM's emitter and disassembler about instructions."""

from collections.abc import Iterable

from pyexegesis.arch.example import example_among
from pyexegesis.isa import ArchName, Instruction, Opcode, OperandValue
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description


def examples_of(isa: Description, arch: ArchName) -> list[Instruction]:
    """One for each opcode that is no pseudo-instruction."""
    return [example_among(opcode, arch, isa.register_classes, isa.registers) for opcode in isa.real_opcodes()]


def encode(exporter: Exporter, instructions: Iterable[Instruction]) -> list[bytes]:
    """Each one's bytes, which are empty if LLVM cannot encode it."""
    answers = exporter.ask(f"encode {instruction}" for instruction in instructions)
    return [b"" if answer.startswith("!") else bytes.fromhex(answer) for answer in answers]


def print_text(exporter: Exporter, instructions: Iterable[Instruction]) -> list[str]:
    return exporter.ask(f"print {instruction}" for instruction in instructions)


def round_trip(exporter: Exporter, instructions: Iterable[Instruction | str]) -> list[tuple[str, list[int]]]:
    """The opcode and immediates that each one's bytes disassemble to. The opcode is empty on a failure."""
    return disassemble(exporter, exporter.ask(f"encode {instruction}" for instruction in instructions))


def disassemble(exporter: Exporter, codes: Iterable[str]) -> list[tuple[str, list[int]]]:
    results: list[tuple[str, list[int]]] = []
    for answer in exporter.ask(f"disassemble {code}" for code in codes):
        _, name, *words = ("", "") if answer.startswith("!") else answer.split()
        results.append((name, [int(word[4:], 16) for word in words if word.startswith("i_0x")]))
    return results


def with_operand(instruction: Instruction, index: int, value: OperandValue) -> Instruction:
    operands = instruction.operands
    return Instruction(instruction.opcode, (*operands[:index], value, *operands[index + 1 :]))


def immediate_indexes(opcode: Opcode) -> list[int]:
    return [index for index, operand in enumerate(opcode.operands) if operand.kind != "register"]
