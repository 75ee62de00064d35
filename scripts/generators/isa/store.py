"""The entries that `InstructionSet` reads. Opcodes share few distinct values, so rows hold their numbers."""

from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

from pyexegesis.isa import ArchName, Opcode, Operand
from pyexegesis.tables.exporter.description import Description
from pyexegesis.tables.pack import split_rows

_POOLED_FIELDS = [field.name for field in fields(Opcode)][3:]


class Numbering(dict[Any, int]):
    """Numbers values in the order that they are first seen."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def to_entries(isa: Description, arch: ArchName) -> dict[str, Any]:
    operands, value_sets = Numbering(), Numbering()
    pools = {name: Numbering() for name in _POOLED_FIELDS}
    rows = {
        name: [
            opcode.mnemonic,
            [operands[operand] for operand in opcode.operands],
            *(pool[getattr(opcode, field)] for field, pool in pools.items()),
        ]
        for name, opcode in isa.opcodes.items()
    }
    operand_rows = [_set_fields(operand) | {"values": value_sets[operand.values]} for operand in operands]
    return {
        "about": {"arch": arch, "llvm_version": isa.llvm_version},
        "opcode_names": " ".join(isa.opcodes),
        "operands": operand_rows,
        "value_sets": [_runs(values) for values in value_sets],
        "field_values": [
            [type(next(iter(pool))).__name__, [_plain(value) for value in pool]] for pool in pools.values()
        ],
        "registers": [[_plain(value) for value in register] for register in isa.registers.values()],
        "register_classes": {name: " ".join(members) for name, members in isa.register_classes.items()},
        "cpus": [[cpu.name, _words(cpu.features), _words(cpu.tuning)] for cpu in isa.cpus.values()],
        "features": [[f.name, _words(f.implies), f.is_tuning, f.description] for f in isa.features.values()],
        **split_rows("opcodes", rows),
        **split_rows("mnemonics", _mnemonic_index(isa)),
    }


def _mnemonic_index(isa: Description) -> dict[str, str]:
    index: dict[str, list[str]] = {}
    for name, spellings in isa.spellings.items():
        for spelling in spellings:
            index.setdefault(spelling, []).append(name)
    return {spelling: " ".join(names) for spelling, names in index.items()}


def _set_fields(operand: Operand) -> dict[str, Any]:
    defaults = Operand._field_defaults
    return {name: value for name, value in operand._asdict().items() if value is not defaults.get(name)}


def _plain(value: object) -> object:
    if isinstance(value, frozenset):
        return sorted(value)
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def _words(names: frozenset[str]) -> str:
    return " ".join(sorted(names))


def _runs(values: Sequence[int]) -> list[list[int]]:
    """Ascending values as the arguments of ranges."""
    if isinstance(values, range):
        return [[values.start, values.stop, values.step]]
    runs: list[range] = []
    for value in values:
        if runs and (len(runs[-1]) == 1 or value == runs[-1][-1] + runs[-1].step):
            runs[-1] = range(runs[-1].start, value + 1, value - runs[-1][-1])
        else:
            runs.append(range(value, value + 1))
    return [[run.start, run.stop, run.step] for run in runs]
