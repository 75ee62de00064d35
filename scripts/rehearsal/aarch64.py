"""AArch64 instructions. What they read and write comes from their lists of operands."""

import re
from functools import cache

from pyexegesis.codec import load_codec
from pyexegesis.isa import Instruction
from pyexegesis.tables import load_isa
from rehearsal.decoded import Decoded
from rehearsal.pipeline import Operation, Value

_WORD = 4
# Control and status registers are not renamed, and nothing waits for them.
_RENAMED = re.compile(r"[XZP]\d+|SP|FP|LR|NZCV")
_OPERATIONS = {"add": Operation.SUM, "sub": Operation.SUBTRACT, "madd": Operation.MULTIPLY}
_OPERATIONS |= {"and": Operation.AND, "orr": Operation.OR, "eor": Operation.XOR}
_SHIFT_AMOUNT = 0x3F
_FLOWS = (("return", "return"), ("indirect", "indirect"), ("call", "call"), ("conditional", "branch"))


@cache
def root(name: str) -> tuple[str, ...]:
    """What the simulation calls a register of LLVM's, or the members of a tuple."""
    registers = load_isa("aarch64").registers
    roots = [registers[part].root for part in registers[name].parts or (name,)]
    return tuple(filter(_RENAMED.fullmatch, roots))


def file_of(register: str) -> str:
    return {"Z": "vector", "P": "mask"}.get(register[0], "integer")


@cache
def decode(code: bytes) -> Decoded:
    """The first instruction of `code`."""
    found = load_codec("aarch64").decode(code)
    if found is None:
        return Decoded(_WORD, "", "", (), (), "")
    instruction = found.instruction
    opcode, traits = instruction.opcode, instruction.opcode.traits
    operands = [
        (operand, root(value) if isinstance(value, str) else ())
        for operand, value in zip(opcode.operands, instruction.operands, strict=False)
    ]
    registers = [(operand, names) for operand, names in operands if operand.kind == "register"]
    immediates = [value for value in instruction.operands if isinstance(value, int)]
    base = next((operand for operand, _ in registers if operand.role == "base"), None)
    accesses = base is not None and "prf" not in opcode.mnemonic
    writes_back = accesses and base.tied_to is not None
    # What a structure load or store adds to its base comes last, and is XZR for a constant.
    step = registers.pop()[1] if writes_back and opcode.operands[-1].kind == "register" else ()
    sources = [name for each, names in registers if not each.is_def and not each.role for name in names]
    results = [name for each, names in registers[writes_back:] if each.is_def for name in names]
    sources += [name for each, names in registers if each.merges for name in names]
    address_sources = [name for each, names in registers if each.role for name in names]
    tied = [names for each, names in registers if each.tied_to is not None and not each.role]
    accumulators = registers[-1][1] if re.fullmatch(r"(f|fn|s|u)?m(add|sub)l?", opcode.mnemonic) else ()
    if not traits & {"call"}:
        sources += [name for each in opcode.implicit_reads for name in root(each)]
    results += [name for each in opcode.implicit_writes for name in root(each)]

    files = "".join(_file(operand.register_class) for operand, _ in registers)
    address = _address(instruction, [*results, *sources]) if accesses else None
    pointer = None
    if writes_back:
        pointer = address._replace(result=address.left, right=next(iter(step), ""), size=8)
        address = address._replace(constant=0) if "post_indexed" in traits else address
    is_zero = opcode.mnemonic in ("movz", "movi") and not immediates[0]
    is_copy = opcode.mnemonic in ("orr", "fmov") and len({*sources}) < 2 and not any(immediates)
    marks = {"zero": is_zero, "shifted": opcode.name.endswith("rs") and immediates and immediates[-1]}
    flow = next((flow for trait, flow in _FLOWS if trait in traits), "jump" if "branch" in traits else "")
    is_direct = flow and opcode.operands and opcode.operands[-1].kind != "register"
    return Decoded(
        _WORD,
        "nop" if opcode.name == "NOP" else opcode.mnemonic,
        " ".join([f"{files} {opcode.name}", *[f"+{mark}" for mark, holds in marks.items() if holds]]),
        tuple(dict.fromkeys(sources)),
        tuple(dict.fromkeys(results)),
        file_of(results[0]) if results else "",
        128 if {*files} - {"g"} else 0,
        address,
        tuple(address_sources),
        accesses and not opcode.mnemonic.startswith("st"),
        accesses and not opcode.mnemonic.startswith("ld"),
        None if accesses else _value(instruction, files, immediates),
        accumulator=next(iter(accumulators or (tied[0] if tied else ())), ""),
        is_whole_move=is_zero or (is_copy and (files != "ggg" or not registers[1][1])),
        pointer=pointer,
        jump=_WORD * immediates[-1] if is_direct else None,
        flow=flow,
    )


def _file(register_class: str | None) -> str:
    """`g` for a general register, `v` for NEON's, and `z` and `p` for SVE's."""
    name = register_class or ""
    return "g" if "GPR" in name or "Seq" in name else {"Z": "z", "P": "p"}.get(name[:1], "v")


def _address(instruction: Instruction, moved: list[str]) -> Value:
    roles = {
        operand.role: value * operand.step_bytes if isinstance(value, int) else "".join(root(value))
        for operand, value in zip(instruction.opcode.operands, instruction.operands, strict=False)
        if operand.role
    }
    general = next((name for name in moved[:1] if name[0] not in "ZP"), "")
    offset, size = roles.get("displacement", 0), instruction.opcode.memory_bytes or 16
    return Value(Operation.SUM, general, roles["base"], roles.get("index", ""), 0, offset, size)


def _value(instruction: Instruction, files: str, immediates: list[int]) -> Value | None:
    """Of the few instructions that addresses and branches are computed with."""
    name, mnemonic = instruction.opcode.name, instruction.opcode.mnemonic
    registers = ["".join(root(value)) for value in instruction.operands if isinstance(value, str)]
    if {*files} != {"g"} or not registers[0]:
        return None
    size = 8 if "X" in name else 4
    if mnemonic in ("cbz", "cbnz", "tbz", "tbnz"):
        return Value(Operation.AND, left=registers[0], constant=1 << immediates[0] if name[0] == "T" else -1)
    if mnemonic == "movz":
        return Value(Operation.SUM, registers[0], constant=immediates[0] << immediates[1], size=size)
    if mnemonic in ("add", "sub") and name.endswith("ri"):
        constant = immediates[0] << (immediates[1] & _SHIFT_AMOUNT)
        return Value(_OPERATIONS[mnemonic], *registers, constant=constant, size=size)
    if mnemonic in _OPERATIONS and len(registers) > 2:
        shift = immediates[-1] & _SHIFT_AMOUNT if name.endswith("rs") else 0
        return Value(_OPERATIONS[mnemonic], *registers[:3], shift, 0, size, *registers[3:])
    return None
