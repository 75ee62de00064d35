"""What iced-x86 knows of LLVM's bytes for an opcode: features, flags, memory and unlisted registers."""

import re
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import iced_x86 as iced

from generators.x86_64.features import requirement_of
from pyexegesis.arch.x86_64.descriptors import STATUS_FLAGS
from pyexegesis.isa import Instruction, Opcode, Operand, Register


def _names(constants: ModuleType) -> dict[int, str]:
    return {value: name for name, value in vars(constants).items() if name.isupper()}


_FEATURES, _MNEMONICS, _SIZES = _names(iced.CpuidFeature), _names(iced.Mnemonic), _names(iced.MemorySize)
_REGISTERS = {value: re.sub(r"^(R\d+)L$", r"\1B", name) for value, name in _names(iced.Register).items()}
_FLAGS = {name: getattr(iced.RflagsBits, name) for name in [*STATUS_FLAGS, "DF", "C0", "C1", "C2", "C3"]}
_ACCESSES = _names(iced.OpAccess)
_ELEMENT_TYPES = {"FLOAT16": "f16", "BFLOAT16": "bf16", "FLOAT32": "f32", "FLOAT64": "f64", "FLOAT80": "f80"}
_FIRST_CONDITION_FLAG = "OF"  # condition code 0 tests overflow
_info_of = iced.InstructionInfoFactory().info


def with_iced_facts(
    instruction: Instruction, code: bytes, registers: Mapping[str, Register]
) -> Opcode | None:
    """The opcode with those facts, or None if iced-x86 does not know these bytes.

    The instruction's registers must be distinct from each other and from any that it uses implicitly.
    """
    decoded = iced.Decoder(64, code).decode()
    mnemonic = _MNEMONICS[decoded.mnemonic]
    # New instructions are often carved out of the reserved NOPs.
    if decoded.len != len(code) or mnemonic in ("INVALID", "RESERVEDNOP"):
        return None
    opcode, info = instruction.opcode, _info_of(decoded)
    accesses = [_ACCESSES[memory.access] for memory in info.used_memory()]
    size = (decoded.memory_size or info.used_memory()[0].memory_size) if accesses else iced.MemorySize.UNKNOWN
    holds = {
        "load": any("READ" in access for access in accesses),
        "store": any("WRITE" in access for access in accesses),
        "privileged": decoded.is_privileged,
        "locked": accesses and re.fullmatch(r"XCHG|CMP\w+XADD", mnemonic),
    }
    flags_read = _flags(decoded.rflags_read)
    if any(operand.type_name == "COND_CODE" for operand in opcode.operands):
        flags_read -= {_FIRST_CONDITION_FLAG}
    opcode = replace(
        opcode,
        traits=opcode.traits | {trait for trait, value in holds.items() if value},
        features=requirement_of([_FEATURES[feature] for feature in decoded.cpuid_features()], mnemonic),
        flags_read=flags_read,
        flags_written=_flags(decoded.rflags_modified),
        flags_undefined=_flags(decoded.rflags_undefined),
        memory_bytes=iced.MemorySizeExt.size(size),
        element_type=_element_type(size),
        x87_pushes=-decoded.fpu_stack_increment_info().increment,
    )
    return _with_registers(instruction._replace(opcode=opcode), info, registers)


def _flags(bits: int) -> frozenset[str]:
    return frozenset(name for name, bit in _FLAGS.items() if bits & bit)


def _element_type(size: Any) -> str:
    name = _SIZES[iced.MemorySizeExt.element_type(size)].rpartition("_")[2]
    return "int" if "INT" in name else _ELEMENT_TYPES.get(name, "")


def _with_registers(
    instruction: Instruction, info: iced.InstructionInfo, registers: Mapping[str, Register]
) -> Opcode:
    opcode = instruction.opcode
    uses = [
        (registers[_REGISTERS[use.register]], _ACCESSES[use.access])
        for use in info.used_registers()
        if _REGISTERS[use.register] in registers and not iced.RegisterExt.is_segment_register(use.register)
    ]
    # A register that may stay as it was carries its old value on.
    reads = [register for register, access in uses if access != "WRITE"]
    writes = [register for register, access in uses if "WRITE" in access]
    if opcode.x87_pushes > 0:
        writes.append(registers["ST0"])
    roots = [registers[value].root if isinstance(value, str) else None for value in instruction.operands]
    sources = {root for root, operand in zip(roots, opcode.operands, strict=True) if not operand.is_def}
    destinations = {root for root, operand in zip(roots, opcode.operands, strict=True) if operand.is_def}

    def marked(operand: Operand, root: str | None) -> Operand:
        return operand._replace(
            overwritten=root not in destinations and any(register.root == root for register in writes),
            merges=root not in sources and any(register.root == root for register in reads),
        )

    def hidden(used: list[Register], implicit: tuple[str, ...]) -> tuple[str, ...]:
        named = [*implicit, *(value for value in instruction.operands if isinstance(value, str))]
        units = frozenset().union(*(registers[name].units for name in named))
        return tuple(dict.fromkeys(register.name for register in used if units.isdisjoint(register.units)))

    return replace(
        opcode,
        operands=tuple(map(marked, opcode.operands, roots)),
        hidden_reads=hidden(reads, opcode.implicit_reads),
        hidden_writes=hidden(writes, opcode.implicit_writes),
    )
