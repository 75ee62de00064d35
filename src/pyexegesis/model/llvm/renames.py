"""Opcodes that another release of LLVM calls by other names."""

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher

from pyexegesis.isa import Opcode
from pyexegesis.tables import InstructionSet

_FORMS = frozenset({"broadcast", "merge_masked", "zero_masked", "load", "store"})


def renamed_opcodes(ours: InstructionSet, theirs: Mapping[str, Opcode]) -> dict[str, str]:
    """Their name for each opcode of ours that they have under another.

    The two have the same mnemonic and operands. Where several do, each must be the other's nearest name.
    """
    only_ours = _by_shape(ours.opcode(name) for name in ours.opcode_names if name not in theirs)
    only_theirs = _by_shape(opcode for name, opcode in theirs.items() if name not in ours)
    renamed = {}
    for shape, names in only_ours.items():
        candidates = only_theirs.get(shape, [])
        for name in names if len(candidates) == len(names) else ():
            match = _nearest(name, candidates)
            if _nearest(match, names) == name:
                renamed[name] = match
    return renamed


def _by_shape(opcodes: Iterable[Opcode]) -> dict[object, list[str]]:
    names: dict[object, list[str]] = {}
    for opcode in opcodes:
        if opcode.mnemonic:
            names.setdefault(_shape(opcode), []).append(opcode.name)
    return names


def _shape(opcode: Opcode) -> object:
    operands = tuple((each.kind, each.role or each.register_class, each.tied_to) for each in opcode.operands)
    return opcode.mnemonic, opcode.encoding, opcode.traits & _FORMS, operands


def _nearest(name: str, candidates: Iterable[str]) -> str:
    # Suffixes change places between releases, so the order of the letters is ignored.
    return max(candidates, key=lambda candidate: SequenceMatcher(None, name, candidate).quick_ratio())
