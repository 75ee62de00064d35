"""An instruction set's opcodes, registers, CPUs and features, each decoded when it is first asked for."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from operator import getitem
from typing import Any

from pyexegesis.errors import InputError, unknown_name
from pyexegesis.isa import (
    ARCHES,
    ArchName,
    Cpu,
    Feature,
    Instruction,
    Opcode,
    Operand,
    OperandValue,
    Register,
)
from pyexegesis.tables.pack import Pack, Rows, bundled_path

KIND, VERSION = "instruction set", 1
_SIGN_BIT = 1 << 63
_CACHED_OPERAND_LISTS = 1 << 14  # a sweep's results repeat the same operands across opcodes


class InstructionSet:
    """Reads the entries that scripts/generate_tables.py writes."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = entries
        about = entries["about"]
        self.arch: ArchName = about["arch"]
        self.llvm_version: str = about["llvm_version"]
        self._rows = Rows(entries, "opcodes")
        self._opcodes: dict[str, Opcode] = {}
        self._parse_operands = lru_cache(_CACHED_OPERAND_LISTS)(self._read_operands)

    def __repr__(self) -> str:
        return f"<InstructionSet {self.arch}, LLVM {self.llvm_version}>"

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._rows

    @cached_property
    def opcode_names(self) -> tuple[str, ...]:
        """In the order of LLVM's opcode numbers."""
        return tuple(self._entries["opcode_names"].split())

    def opcode(self, name: str) -> Opcode:
        """Raises KeyError for an unknown name."""
        opcode = self._opcodes.get(name)
        if opcode is None:
            if (row := self._rows[name]) is None:
                return self._opcodes[name]  # another thread has just made it
            mnemonic, operands, *choices = row
            operands = tuple(map(self._operands.__getitem__, operands))
            fields: Any = map(getitem, self._field_values, choices)
            made = Opcode(name, mnemonic, operands, *fields)
            opcode = self._opcodes.setdefault(name, made)  # threads must agree: opcodes compare by identity
            self._rows.release(name)
        return opcode

    @cached_property
    def mnemonics(self) -> Mapping[str, str]:
        """Each lower-case mnemonic, with its opcodes' names between spaces."""
        return Rows(self._entries, "mnemonics")

    def current_name(self, former: str) -> str:
        """What became of an opcode that an older LLVM named. The result may be unknown too."""
        for pattern, replacement in self._former_names:
            former = re.sub(pattern, replacement, former)
        return former

    @cached_property
    def _former_names(self) -> list[tuple[str, str]]:
        return list(self._entries["former_names"])

    def parse_instruction(self, text: str) -> Instruction:
        """The inverse of `str(instruction)`. The operands are not checked against the opcode's."""
        name, *rest = text.split(None, 1) or [""]
        try:
            opcode = self.opcode(name)
        except KeyError:
            raise unknown_name(f"{self.arch} opcode", name, self.opcode_names) from None
        return Instruction(opcode, self._parse_operands(*rest) if rest else ())

    def _read_operands(self, text: str) -> tuple[OperandValue, ...]:
        known = self._register_words
        return tuple([known[word] if word in known else self._immediate(word) for word in text.split()])

    def _immediate(self, word: str) -> int:
        if not word.startswith("i_0x"):
            raise unknown_name(f"{self.arch} register", word, self.registers)
        try:
            value = int(word[4:], 16)
            if -_SIGN_BIT <= value < 2 * _SIGN_BIT:
                # llvm-exegesis writes a negative immediate as its 64 bits.
                return value - 2 * _SIGN_BIT if value >= _SIGN_BIT else value
        except ValueError:
            pass
        raise InputError(f"bad immediate {word[:80]!r}; expected i_0x and at most 64 bits in hexadecimal")

    @cached_property
    def _register_words(self) -> dict[str, OperandValue]:
        return {"%noreg": None} | {name: name for name in self.registers}

    @cached_property
    def registers(self) -> Mapping[str, Register]:
        return {
            name: Register(name, text, bits, root, frozenset(units), tuple(parts))
            for name, text, bits, root, units, parts in self._entries["registers"]
        }

    @cached_property
    def register_classes(self) -> Mapping[str, tuple[str, ...]]:
        """Each class's members, in LLVM's order of allocation."""
        return {name: tuple(members.split()) for name, members in self._entries["register_classes"].items()}

    @cached_property
    def cpus(self) -> Mapping[str, Cpu]:
        return {
            name: Cpu(name, frozenset(features.split()), frozenset(tuning.split()))
            for name, features, tuning in self._entries["cpus"]
        }

    @cached_property
    def features(self) -> Mapping[str, Feature]:
        return {
            name: Feature(name, frozenset(implies.split()), is_tuning, description)
            for name, implies, is_tuning, description in self._entries["features"]
        }

    @cached_property
    def _operands(self) -> list[Operand]:
        value_sets = [_value_set(runs) for runs in self._entries["value_sets"]]
        return [Operand(**row | {"values": value_sets[row["values"]]}) for row in self._entries["operands"]]

    @cached_property
    def _field_values(self) -> list[list[Any]]:
        """For each of Opcode's later fields, the distinct values that rows choose from."""
        convert: dict[str, Any] = {"frozenset": frozenset, "tuple": _tuples}
        return [
            list(map(convert[type_name], values)) if type_name in convert else values
            for type_name, values in self._entries["field_values"]
        ]


def _tuples(items: list[Any]) -> tuple[Any, ...]:
    return tuple([tuple(item) if isinstance(item, list) else item for item in items])


def _value_set(runs: list[list[int]]) -> Sequence[int]:
    if len(runs) == 1:
        return range(*runs[0])
    return tuple([value for run in runs for value in range(*run)])


@cache
def load_isa(arch: ArchName) -> InstructionSet:
    """The bundled tables of an instruction set."""
    if arch not in ARCHES:
        raise unknown_name("architecture", arch, ARCHES, f"there are tables for {' and '.join(ARCHES)}")
    return InstructionSet(Pack.open(bundled_path(f"isa-{arch}"), KIND, VERSION))
