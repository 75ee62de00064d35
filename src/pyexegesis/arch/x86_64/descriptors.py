"""What x86's descriptors say beyond the common fields: addresses, immediates, encodings and masks."""

import re
from typing import Any, NamedTuple

from pyexegesis.arch.x86_64.cpp_names import ADDRESS_ROLES
from pyexegesis.isa import Feature, Opcode, Operand, Role
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import (
    FIRST_TARGET_TYPE,
    MEMORY_TYPE,
    UNKNOWN_TYPE,
    Description,
    mnemonic_of,
)

STATUS_FLAGS = frozenset(["CF", "PF", "AF", "ZF", "SF", "OF"])
APX_MAP = 8
PREFIX_WORDS = ("rep", "lock", "notrack")  # printed before some mnemonics
_SYNTAXES = (0, 1)  # LLVM's numbers for AT&T's and Intel's

_PSEUDO_FORM, _MOFFS_FORM, _SOURCE_FORM, _DESTINATION_FORM, _BOTH_FORM = 0, 3, 4, 5, 6
_FAR_BRANCH_FORM = 8
_PREFIX_FORM = 10
_REGISTER_IN_IMMEDIATE = 3
_IMMEDIATE_BITS = (0, 8, 8, 4, 16, 16, 32, 32, 32, 64)
_TARGET_TYPES = {FIRST_TARGET_TYPE: ("ROUNDING_CONTROL", 4), FIRST_TARGET_TYPE + 1: ("COND_CODE", 16)}

_SHORT_ADDRESSES: dict[int, tuple[Role, ...]] = {
    _MOFFS_FORM: ("displacement", "segment"),
    _SOURCE_FORM: ("pointer", "segment"),
    _DESTINATION_FORM: ("pointer",),
    _BOTH_FORM: ("pointer", "pointer", "segment"),
}

_K7_TO_K10 = r"athlon.*|k8.*|opteron.*|amdfam10|barcelona|geode"
# Features that LLVM lacks or has dropped: what each is, and a pattern for the CPUs that have it.
# The pattern is searched in "cpu=NAME" followed by the CPU's features in LLVM.
OWN_FEATURES = {
    "3dnow": ("3DNow! instructions", rf"cpu=({_K7_TO_K10}|k6-[23]|c3|winchip2) "),
    "3dnowa": ("Athlon's extensions to 3DNow!", rf"cpu=({_K7_TO_K10}) "),
    "avx5124fmaps": ("Xeon Phi's fused multiply-add of four registers", "cpu=knm "),
    "avx5124vnniw": ("Xeon Phi's dot products of four registers", "cpu=knm "),
    "avx512er": ("Xeon Phi's exponentials and reciprocals", "cpu=(kn[lm]|mic_avx512) "),
    "avx512pf": ("Xeon Phi's gather and scatter prefetches", "cpu=(kn[lm]|mic_avx512) "),
    "prefetchwt1": ("prefetch to L2 with intent to write", "cpu=(kn[lm]|mic_avx512) "),
    "monitor": ("monitor and mwait", " sse3 "),
    "rdtscp": ("rdtscp", " (sse4.2|sse4a) |cpu=(k8|opteron|athlon64)-sse3 "),
    "smap": ("clac and stac", "cpu=(?!kn|mic_).* rdseed "),
    "svm": ("AMD's virtualisation", " sse4a "),
    "vmx": ("Intel's virtualisation", "cpu=(?!x86-64)(?!.* sse4a ).* ssse3 "),
    "invlpgb": ("broadcast TLB invalidation", " rdpru .* vaes "),
    "sev-snp": ("AMD's secure nested paging", " rdpru .* vaes "),
    "rmpquery": ("rmpquery", " avx512f .* rdpru "),
    "fred": ("flexible return and event delivery", "cpu=(pantherlake|wildcatlake) | (usermsr|egpr) "),
    "lkgs": ("lkgs", "cpu=(pantherlake|wildcatlake) | (usermsr|egpr) "),
    # These come with some parts of a family only, or with no CPU that LLVM lists.
    "smx": ("Intel's safer mode", None),
    "tdx": ("Intel's trust domains", None),
    "tse": ("Intel's total storage encryption", None),
    "msrlist": ("rdmsrlist and wrmsrlist", None),
    "wrmsrns": ("wrmsrns", None),
    "msr-imm": ("rdmsr and wrmsrns with an immediate", None),
    "padlock": ("VIA's PadLock", None),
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

    @classmethod
    def of(cls, descriptor: dict[str, Any]) -> "TargetFlags":
        bits = descriptor["target_flags"]
        return cls._make([bits >> shift & mask for shift, mask in _FIELDS])


# The shift and the mask of each.
_FIELDS = (
    *((0, 127), (13, 15), (18, 15), (25, 1), (26, 1), (27, 3)),
    *((29, 3), (41, 1), (42, 1), (44, 1), (45, 7)),
)
_THREE_D_NOW_MAP = 7


def _signed_range(bits: int) -> range:
    return range(-(1 << bits - 1), 1 << bits - 1)


def add_descriptor_facts(isa: Description, exporter: Exporter) -> None:
    _add_own_features(isa)
    syntaxes = [exporter.dump(f"text-starts {number}") for number in _SYNTAXES]
    for opcode, *texts in zip(list(isa.opcodes.values()), *syntaxes, strict=True):
        att, intel = (mnemonic_of(text, PREFIX_WORDS) for text in texts)
        descriptor = isa.descriptors[opcode.name]
        flags = TargetFlags.of(descriptor)
        operands = _operands(opcode, [operand[1] for operand in descriptor["operands"]], flags)
        encoding = ("legacy", "vex", "xop", "evex")[flags.encoding]
        is_pseudo = flags.form == _PSEUDO_FORM
        mnemonic = "" if is_pseudo or "pseudo" in opcode.traits else att
        isa.update(
            opcode,
            mnemonic=mnemonic,
            operands=operands,
            traits=opcode.traits | _traits(flags, any(operand.role for operand in operands)),
            flags_read=_flags_in(opcode.implicit_reads),
            flags_written=_flags_in(opcode.implicit_writes),
            encoding="3dnow" if flags.opcode_map == _THREE_D_NOW_MAP else encoding,
            domain=("", "single", "double", "int")[flags.domain],
        )
        isa.spellings[opcode.name] = set() if is_pseudo else {mnemonic, intel} - {""}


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
    roles = dict(zip(in_address, _SHORT_ADDRESSES.get(flags.form, ADDRESS_ROLES), strict=False))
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
                operand = operand._replace(values=_signed_range(next(widths)))
        operands.append(operand)
    return tuple(operands)


def _address_part(operand: Operand, role: Role, displacement_bits: int) -> Operand:
    if role == "scale":
        return operand._replace(role=role, values=(1, 2, 4, 8))
    if role == "displacement":
        return operand._replace(role=role, values=_signed_range(displacement_bits))
    # Before LLVM 22, only the code generator knew the class of an address register.
    pointer_class = "GR64_NOSP" if role == "index" else "GR64"
    known = operand.register_class != "pointer"
    return operand._replace(role=role, register_class=operand.register_class if known else pointer_class)


def _add_own_features(isa: Description) -> None:
    listings = {name: f"cpu={name} {' '.join(sorted(cpu.features))} " for name, cpu in isa.cpus.items()}
    for feature, (description, pattern) in OWN_FEATURES.items():
        implies = isa.features["avx512f"].implies | {"avx512f"} if "avx512" in feature else frozenset()
        isa.features.setdefault(feature, Feature(feature, implies, False, description))
        for name, cpu in isa.cpus.items():
            if pattern and re.search(pattern, listings[name]):
                isa.cpus[name] = cpu._replace(features=cpu.features | {feature})
