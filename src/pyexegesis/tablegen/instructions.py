"""Instructions and register classes, as far as a prediction needs them."""

import re
from collections.abc import Iterator
from itertools import filterfalse

from pyexegesis.arch import load_arch
from pyexegesis.isa import ARCHES, Opcode, Operand
from pyexegesis.tablegen.records import Dag, Record, Records
from pyexegesis.tablegen.sets import expand
from pyexegesis.tables import load_isa

_TRAITS = {
    "isPseudo": "pseudo",
    "mayLoad": "load",
    "mayStore": "store",
    "isBranch": "branch",
    "isIndirectBranch": "indirect",
    "isCall": "call",
    "isReturn": "return",
    "isMoveReg": "move",
    "hasSideEffects": "side_effects",
}
_FIELDS = (
    *_TRAITS,
    *("Namespace", "AsmString", "OutOperandList", "InOperandList", "Constraints"),
    *("Uses", "Defs", "isBarrier"),
    *("SchedRW", "Itinerary", "Predicates", "hasNoSchedulingInfo"),
)
_TIE = re.compile(r"\$([\w.]+)\s*=\s*\$([\w.]+)")
_EARLY_CLOBBER = re.compile(r"@earlyclobber\s+\$([\w.]+)")
_ADDRESSES = [each for arch in ARCHES for each in load_arch(arch).cpp_names().addresses.items()]


def read_instructions(records: Records) -> dict[str, Record]:
    """By name, in LLVM's order: generic opcodes, then the target's pseudos, then the rest."""
    found = [
        record
        for record in records.of_class("Instruction", keep=_FIELDS)
        # These only restate the operands of a generic opcode.
        if not record.is_a("TargetSpecializedStandardPseudoInstruction")
    ]
    # The order of the generic opcodes is fixed in C++, and the same in every target's tables.
    number = {name: position for position, name in enumerate(load_isa(ARCHES[0]).opcode_names)}
    generic = sorted(filter(is_generic, found), key=lambda record: number.get(record.name, len(number)))
    own = sorted(
        filterfalse(is_generic, found), key=lambda record: (not record.flag("isPseudo"), record.name)
    )
    return {record.name: record for record in generic + own}


def is_generic(instruction: Record) -> bool:
    """Whether it is one of the opcodes that every target has, such as COPY."""
    return instruction.text("Namespace") == "TargetOpcode"


def read_register_classes(records: Records) -> dict[str, list[str]]:
    return {record.name: expand(record, "MemberList") for record in records.of_class("RegisterClass")}


def read_opcode(instruction: Record) -> Opcode:
    lists = [instruction.value(field) for field in ("OutOperandList", "InOperandList")]
    traits = {trait for field, trait in _TRAITS.items() if instruction.flag(field)}
    if "branch" in traits and "indirect" not in traits and not instruction.flag("isBarrier"):
        traits.add("conditional")
    operands: list[Operand] = []
    positions: dict[str, list[int]] = {}
    for is_def, listed in zip((True, False), lists, strict=True):
        for kind, name in _entries(listed):
            if kind.name == "variable_ops":
                traits.add("variadic")
                continue
            for part_name, operand in _flatten(kind, is_def):
                for key in (name, f"{name}.{part_name}"):
                    positions.setdefault(key, []).append(len(operands))
                operands.append(operand)
    _constrain(operands, positions, instruction.text("Constraints"))
    return Opcode(
        name=instruction.name,
        mnemonic=_mnemonic(instruction.text("AsmString")),
        operands=tuple(operands),
        implicit_reads=tuple(register.name for register in instruction.records("Uses")),
        implicit_writes=tuple(register.name for register in instruction.records("Defs")),
        traits=frozenset(traits),
    )


def _entries(listed: object) -> Iterator[tuple[Record, str]]:
    if isinstance(listed, Dag):
        for kind, name in zip(listed.arguments, listed.names, strict=True):
            # `(address $base, $offset):$at` only gives names to the parts of a compound operand.
            kind = kind.operator if isinstance(kind, Dag) else kind
            if isinstance(kind, Record):
                yield kind, name or ""


def _flatten(kind: Record, is_def: bool) -> list[tuple[str, Operand]]:
    parts = list(_entries(kind.value("MIOperandInfo"))) or [(kind, "")]
    flat = [(name, _operand(part, is_def)) for part, name in parts]
    for name, roles in _ADDRESSES:
        if kind.is_a(name) and len(flat) == len(roles):
            return [
                (label, part._replace(role=role)) for (label, part), role in zip(flat, roles, strict=True)
            ]
    return flat


def _operand(kind: Record, is_def: bool) -> Operand:
    if kind.is_a("RegisterOperand"):
        kind = kind.record("RegClass")
    if kind.is_a("RegClassByHwMode") and (choices := kind.records("Objects")):
        kind = max(choices, key=lambda choice: choice.integer("Alignment"))  # the widest pointer
    if kind.is_a("RegisterClass"):
        return Operand("register", kind.name, is_def)
    if is_def or kind.is_a("PointerLikeRegClass") or kind.is_a("unknown_class"):
        return Operand("register", None, is_def)
    return Operand("pcrel" if kind.value("OperandType") == "OPERAND_PCREL" else "immediate")


def _constrain(operands: list[Operand], positions: dict[str, list[int]], constraints: str) -> None:
    for left, right in _TIE.findall(constraints):
        for pair in zip(positions.get(left, ()), positions.get(right, ()), strict=False):
            operands[max(pair)] = operands[max(pair)]._replace(tied_to=min(pair))
    for name in _EARLY_CLOBBER.findall(constraints):
        for index in positions.get(name, ()):
            operands[index] = operands[index]._replace(early_clobber=True)


def _mnemonic(assembly: str) -> str:
    """The first word of the first syntax: `add{l}` gives `addl`."""
    first_syntax = re.sub(r"(?<![$\\])\{([^{}|]*)[^{}]*\}", r"\1", assembly)
    return re.split(r"[\s$]", first_syntax.strip(), maxsplit=1)[0]
