"""The facts of x86 opcodes that take probing: modes, features, flags, memory and the signs of immediates."""

import re

from generators.isa.availability import Availability
from generators.isa.probes import encode, immediate_indexes, round_trip, with_operand
from generators.x86_64.features import features_from_name
from generators.x86_64.iced import with_iced_facts
from generators.x86_64.spellings import add_spellings
from pyexegesis.arch.example import example_among
from pyexegesis.arch.x86_64.descriptors import APX_MAP, TargetFlags
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.tables.exporter import Exporter
from pyexegesis.tables.exporter.description import Description

# Instructions use these without naming them, or treat them specially.
_SPECIAL_ROOTS = frozenset(
    ["RAX", "RBX", "RCX", "RDX", "RSI", "RDI", "RSP", "RBP", "ZMM0", "K0", "ST0", "ST1"]
)
_INVALID_OPERANDS = frozenset(["CS", "RIP"])
_LEGACY_MODES = (("16bit-mode", "32bit-mode"),)
# LLVM's assembler takes these in 64-bit mode, which has no 16-bit addresses, nor such branches on Intel.
_SIXTEEN_BIT = re.compile(r"MOV\d+(ao16|o16a)|JMP_2|JCC_2")
# From an APX opcode's name to that of the older opcode that treats flags and memory alike.
_TO_OLDER = {
    r"_NF|_ND|_EVEX|(?<=IMUL)ZU|(?<=SET)ZU|(?<=^MOV)RS|(?<=^PUSH)P|(?<=^POP)P(?=64)": "",
    r"^C(?=CMP|TEST)": "",
    r"^CFCMOV(?=\d+mr)": "MOV",
    r"^CFCMOV": "CMOV",
    r"^(CMOV.*)_REV": r"\1",
}
_SUFFIX_TYPES = {"bf16": "bf16", "ph": "f16", "sh": "f16", "ps": "f32", "ss": "f32", "pd": "f64", "sd": "f64"}
_FEATURE_TRAITS = {"msr-imm": "privileged", "amx-movrs": "load"}
_PAIR_BYTES = 16
_TAKES_IMMEDIATE = (
    "AESKEYGENASSIST|CMPS[SDH]|EXTRACT|INSERT|PCLMULQDQ|PCMP[EI]STR|PEXTR|PINSR|FPCLASS|PERM2|ROUND|SM3RNDS2"
    "|RNDSCALES"
)
# Patterns and replacements that turn the opcode names of LLVM 14 and 19 into today's. They are applied
# in order, since some opcodes were renamed more than once.
FORMER_NAMES = (
    (r"^(K[A-Z]+)rr$", r"\1kk"),
    (r"^(KSHIFT[A-Z]+)ri$", r"\1ki"),
    (r"^(VPMOV.2MZ\d*)rr$", r"\1kr"),
    (r"^(VPMOVM2.Z\d*)rr$", r"\1rk"),
    (r"(?<=AESKEYGENASSIST)128", ""),
    (r"(?<=[FI](?:32|64))x", "X"),
    (rf"^((?:V|MMX_)?(?:{_TAKES_IMMEDIATE})[A-Z\d]*[rm]++)(?!i)", r"\1i"),
    (r"^(VFPCLASS\w+?)r(?=[rm]i)", r"\1"),
    (r"^(VFPCLASS\w+|VPCMP\w+)mib", r"\1mbi"),
    (r"^(VPDP[A-Z\d]+|VRNDSCALES.Z)(?=[rm](?![rm]))", r"\1r"),
    (r"^(VP?BLENDV[A-Z]+r[rm])$", r"\1r"),
    (r"^(VPERM[IT]2[A-Z]+?)(?<!Z)(?=128|256|r)", r"\1Z"),
    (r"^(VBROADCAST[FI]128)$", r"\1rm"),
    (r"^(VBROADCAST[FI]\d\dX\d)(?:Z128(?=rm))", r"\1Z256"),
    (r"^(VBROADCAST[FI]\d\dX\d)(?=rm)", r"\1Z"),
    (r"_Int(kz?)$", r"\1_Int"),
    (r"^PUSHi16$", "PUSH16i"),
    (r"^PUSHi32$", "PUSH32i"),
    (r"^MMX_MOVD64from64rm$", "MMX_MOVD64from64mr"),
    (r"_(REAL|NAME)$", ""),
)


def add_probed_facts(isa: Description, exporter: Exporter) -> None:
    [in_64_bit_mode] = Availability(exporter, isa.feature_bits).ask([{"64bit-mode"}])
    for opcode, available in zip(list(isa.opcodes.values()), in_64_bit_mode, strict=True):
        if available == "0" or _SIXTEEN_BIT.fullmatch(opcode.name):
            isa.update(opcode, traits=opcode.traits | {"not_64_bit"}, features=_LEGACY_MODES)
    _add_iced_facts(isa, exporter)
    _add_unsigned_immediates(isa, exporter)
    add_spellings(isa, exporter)
    unknown = {name for opcode in isa.opcodes.values() for names in opcode.features for name in names}
    if unknown := unknown - isa.features.keys():
        raise RuntimeError(f"features that are neither LLVM's nor ours: {sorted(unknown)}")


def _probes(isa: Description, opcodes: list[Opcode]) -> list[Instruction]:
    classes = {
        name: [r for r in members if isa.registers[r].root not in _SPECIAL_ROOTS | _INVALID_OPERANDS]
        or members
        for name, members in isa.register_classes.items()
    }
    classes["GR8_NOREX"] = ["BL", "BH"]
    probes = [example_among(opcode, "x86_64", classes, isa.registers) for opcode in opcodes]
    return [_with_first_condition(probe) for probe in probes]


def _with_first_condition(instruction: Instruction) -> Instruction:
    types = [operand.type_name for operand in instruction.opcode.operands]
    return with_operand(instruction, types.index("COND_CODE"), 0) if "COND_CODE" in types else instruction


def _plain_immediates(opcode: Opcode) -> list[int]:
    operands = opcode.operands
    return [
        i for i, each in enumerate(operands) if each.kind == "immediate" and not (each.role or each.type_name)
    ]


def _with_plain_immediates(instruction: Instruction, value: int) -> Instruction:
    for index in _plain_immediates(instruction.opcode):
        instruction = with_operand(instruction, index, value)
    return instruction


def _add_iced_facts(isa: Description, exporter: Exporter) -> None:
    opcodes = [opcode for opcode in isa.real_opcodes() if opcode.traits.isdisjoint(["not_64_bit", "prefix"])]
    # iced-x86 knows that a shift by 0 leaves the flags alone.
    probes = [_with_plain_immediates(probe, 2) for probe in _probes(isa, opcodes)]
    too_new = []
    for probe, code in zip(probes, encode(exporter, probes), strict=True):
        if known := with_iced_facts(probe, code, isa.registers):
            isa.opcodes[known.name] = known
        elif "return" not in probe.opcode.traits:  # EH_RETURN is a ret with a stray operand
            too_new.append(probe.opcode)
    # Shorter names first, so that a new opcode is done before the APX form that inherits from it.
    for opcode in sorted(too_new, key=lambda opcode: len(opcode.name)):
        _add_facts_by_encoding(isa, opcode)


def _add_facts_by_encoding(isa: Description, opcode: Opcode) -> None:
    flags = TargetFlags.of(isa.descriptors[opcode.name])
    features = features_from_name(opcode.name)
    if flags.opcode_map == APX_MAP or re.search("_EVEX|_NF", opcode.name):
        features.add("egpr")
    elif opcode.encoding == "evex":
        features.add("avx10.2")
    if not features:
        raise RuntimeError(f"iced-x86 cannot decode {opcode.name}, and no rule gives its features")
    older_name = opcode.name
    for pattern, replacement in _TO_OLDER.items():
        older_name = re.sub(pattern, replacement, older_name)
    if older_name != opcode.name:
        opcode = _inherit(isa, opcode, isa.opcodes[older_name])
    elif "push2pop2" in features:
        opcode = isa.update(opcode, memory_bytes=_PAIR_BYTES, element_type="int")
    elif "avx10.2" in features and any(operand.role for operand in opcode.operands):
        # A compressed displacement counts in units of the access.
        width = 1 << flags.displacement_scale - 1
        opcode = isa.update(opcode, memory_bytes=width, element_type=_element_type(opcode.mnemonic))
    isa.update(
        opcode,
        features=tuple(sorted({*opcode.features, *((feature,) for feature in features)})),
        traits=opcode.traits | {trait for feature, trait in _FEATURE_TRAITS.items() if feature in features},
    )


def _inherit(isa: Description, opcode: Opcode, older: Opcode) -> Opcode:
    # With a new destination, the result goes there and not back to memory.
    inherited = {"load", "privileged", "locked"} | (set() if "_ND" in opcode.name else {"store"})
    return isa.update(
        opcode,
        traits=opcode.traits | (older.traits & inherited),
        features=older.features,
        flags_read=older.flags_read,
        flags_written=frozenset() if "_NF" in opcode.name else older.flags_written,
        flags_undefined=frozenset() if "_NF" in opcode.name else older.flags_undefined,
        memory_bytes=older.memory_bytes,
        element_type=older.element_type,
        hidden_reads=older.hidden_reads,
        hidden_writes=older.hidden_writes,
    )


def _element_type(mnemonic: str) -> str:
    """That of the source, which a conversion or dot product names first."""
    if re.match(r"vp|vmov|vmpsadbw|vsm4", mnemonic):
        return "int"
    types = "|".join(_SUFFIX_TYPES)
    found = re.match(rf"vcvtt?(?:2|bias)?({types})2|vdp(ph)|v(?!cvt)\w*?({types})[xyz]?$", mnemonic)
    return _SUFFIX_TYPES[found[found.lastindex or 0]] if found else ""


def _add_unsigned_immediates(isa: Description, exporter: Exporter) -> None:
    """An immediate is unsigned if the disassembler reads all ones as a positive number."""
    opcodes = [opcode for opcode in isa.real_opcodes() if _plain_immediates(opcode)]
    probes = [_with_plain_immediates(probe, -1) for probe in _probes(isa, opcodes)]
    for opcode, (_, decoded) in zip(opcodes, round_trip(exporter, probes), strict=True):
        operands = list(opcode.operands)
        for index, value in zip(immediate_indexes(opcode), decoded, strict=False):
            if index in _plain_immediates(opcode) and value == 2 * operands[index].values[-1] + 1:
                operands[index] = operands[index]._replace(values=range(value + 1))
        isa.update(opcode, operands=tuple(operands))
