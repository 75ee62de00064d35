"""What x86's descriptors say beyond the common fields: addresses, immediates, encodings and masks."""

from typing import Any, Literal, NamedTuple

from pyexegesis.isa import Opcode, Operand
from pyexegesis.tables.extract.description import (
    FIRST_TARGET_TYPE,
    MEMORY_TYPE,
    UNKNOWN_TYPE,
    Description,
    mnemonic_of,
)

STATUS_FLAGS = frozenset(["CF", "PF", "AF", "ZF", "SF", "OF"])
APX_MAP = 8

_PSEUDO_FORM, _MOFFS_FORM, _SOURCE_FORM, _DESTINATION_FORM, _BOTH_FORM = 0, 3, 4, 5, 6
_FAR_BRANCH_FORM = 8
_PREFIX_FORM = 10
_REGISTER_IN_IMMEDIATE = 3
_IMMEDIATE_BITS = (0, 8, 8, 4, 16, 16, 32, 32, 32, 64)
_TARGET_TYPES = {FIRST_TARGET_TYPE: ("ROUNDING_CONTROL", 4), FIRST_TARGET_TYPE + 1: ("COND_CODE", 16)}

Role = Literal["base", "scale", "index", "displacement", "segment", "pointer"]
_ADDRESS: tuple[Role, ...] = ("base", "scale", "index", "displacement", "segment")
_SHORT_ADDRESSES: dict[int, tuple[Role, ...]] = {
    _MOFFS_FORM: ("displacement", "segment"),
    _SOURCE_FORM: ("pointer", "segment"),
    _DESTINATION_FORM: ("pointer",),
    _BOTH_FORM: ("pointer", "pointer", "segment"),
}


class TargetFlags(NamedTuple):
    """The fields of TSFlags, whose layout is in LLVM's X86BaseInfo.h."""

    form: int
    opcode_map: int
    immediate_type: int
    lock: int
    rep: int
    domain: int
    encoding: int
    masked: int
    zeroing: int
    evex_b: int  # broadcast or rounding; in APX's map, a new destination or zeroed upper bits
    displacement_scale: int  # of a compressed displacement: 0 for none, else 1 + log2 of the bytes
    no_flags: int

    @classmethod
    def of(cls, descriptor: dict[str, Any]) -> "TargetFlags":
        bits = descriptor["target_flags"]
        return cls._make([bits >> shift & mask for shift, mask in _FIELDS])


_FIELDS = (
    *((0, 127), (13, 15), (18, 15), (25, 1), (26, 1), (27, 3)),
    *((29, 3), (41, 1), (42, 1), (44, 1), (45, 7), (52, 1)),
)
_THREE_D_NOW_MAP = 7


def signed_range(bits: int) -> range:
    return range(-(1 << bits - 1), 1 << bits - 1)


def add_descriptor_facts(isa: Description) -> None:
    for opcode in list(isa.opcodes.values()):
        descriptor = isa.descriptors[opcode.name]
        flags = TargetFlags.of(descriptor)
        operands = _operands(opcode, [operand[1] for operand in descriptor["operands"]], flags)
        encoding = ("legacy", "vex", "xop", "evex")[flags.encoding]
        is_pseudo = flags.form == _PSEUDO_FORM
        isa.update(
            opcode,
            mnemonic="" if is_pseudo else opcode.mnemonic,
            operands=operands,
            traits=opcode.traits | _traits(flags, any(operand.role for operand in operands)),
            flags_read=_flags_in(opcode.implicit_reads),
            flags_written=_flags_in(opcode.implicit_writes),
            encoding="3dnow" if flags.opcode_map == _THREE_D_NOW_MAP else encoding,
            domain=("", "single", "double", "int")[flags.domain],
        )
        intel = mnemonic_of(descriptor["intel_text_start"])
        isa.spellings[opcode.name] = set() if is_pseudo else {opcode.mnemonic, intel} - {""}


def _flags_in(registers: tuple[str, ...]) -> frozenset[str]:
    return (STATUS_FLAGS if "EFLAGS" in registers else frozenset()) | ({"DF"} & set(registers))


def _traits(flags: TargetFlags, has_address: bool) -> set[str]:
    holds = {
        "pseudo": flags.form == _PSEUDO_FORM,
        "prefix": flags.form == _PREFIX_FORM,
        "locked": flags.lock,
        "broadcast": flags.evex_b and has_address and flags.opcode_map != APX_MAP,
        "merge_masked": flags.masked and not flags.zeroing,
        "zero_masked": flags.masked and flags.zeroing,
    }
    return {trait for trait, value in holds.items() if value}


def _operands(opcode: Opcode, types: list[int], flags: TargetFlags) -> tuple[Operand, ...]:
    # LEA's address has no operand type, since it touches no memory.
    address_types = (MEMORY_TYPE, UNKNOWN_TYPE) if opcode.name.startswith("LEA") else (MEMORY_TYPE,)
    in_address = [index for index, operand_type in enumerate(types) if operand_type in address_types]
    roles = dict(zip(in_address, _SHORT_ADDRESSES.get(flags.form, _ADDRESS), strict=False))
    bits = _IMMEDIATE_BITS[flags.immediate_type]
    widths = iter([bits, 16 if flags.form == _FAR_BRANCH_FORM else 8])
    operands = []
    for index, (operand, operand_type) in enumerate(zip(opcode.operands, types, strict=True)):
        if index in roles:
            operand = _address_part(operand, roles[index], bits if flags.form == _MOFFS_FORM else 32)
        elif operand_type in _TARGET_TYPES:
            type_name, count = _TARGET_TYPES[operand_type]
            operand = operand._replace(values=range(count), type_name=type_name)
        elif operand.kind != "register" and flags.form != _PSEUDO_FORM:
            if opcode.name.startswith(("CCMP", "CTEST")) and index == len(types) - 2:
                operand = operand._replace(values=range(16), type_name="DEFAULT_FLAGS")
            elif flags.immediate_type == _REGISTER_IN_IMMEDIATE:
                operand = operand._replace(values=range(1 << bits))
            else:
                operand = operand._replace(values=signed_range(next(widths)))
        operands.append(operand)
    return tuple(operands)


def _address_part(operand: Operand, role: Role, displacement_bits: int) -> Operand:
    if role == "scale":
        return operand._replace(role=role, values=(1, 2, 4, 8))
    if role == "displacement":
        return operand._replace(role=role, values=signed_range(displacement_bits))
    # Before LLVM 22, only the code generator knew the class of an address register.
    pointer_class = "GR64_NOSP" if role == "index" else "GR64"
    known = operand.register_class != "pointer"
    return operand._replace(role=role, register_class=operand.register_class if known else pointer_class)
