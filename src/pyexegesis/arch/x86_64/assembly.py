"""Shorthand for the x86 instructions that the harness and the helpers write by name."""

from functools import cache

from pyexegesis.isa import Instruction, Opcode, OperandValue
from pyexegesis.tables import load_isa

Address = tuple[OperandValue, ...]

# LLVM's condition codes, by the one flag that each tests.
CONDITION_ON = {"OF": 0, "CF": 2, "ZF": 4, "SF": 8, "PF": 10}
IF_ZERO, IF_NOT_ZERO = 4, 5
TILE_ROWS, TILE_ROW_BYTES = 16, 64  # the largest tile, which is what the harness configures


def op(name: str, *operands: OperandValue) -> Instruction:
    return Instruction(load_isa("x86_64").opcode(name), operands)


def at(base: str | None, displacement: int = 0) -> Address:
    return (base, 1, None, displacement, None)


def absolute(address: int) -> Address:
    return at(None, address)


def address_registers(opcode: Opcode) -> dict[int, str | None]:
    """A string instruction's pointers, and no segment or index but a gather's vector."""
    roles = [operand.role for operand in opcode.operands]
    fixed: dict[int, str | None] = {}
    for index, operand in enumerate(opcode.operands):
        if operand.role == "pointer":
            # Only the source can have its segment overridden.
            fixed[index] = "RSI" if roles[index + 1 : index + 2] == ["segment"] else "RDI"
        elif operand.role in ("index", "segment") and not (operand.register_class or "").startswith("VR"):
            fixed[index] = None
    return fixed


@cache
def part(register: str, bits: int) -> str:
    """The low `bits` of a general or vector register: EAX for RAX and 32, XMM3 for ZMM3 and 128."""
    isa = load_isa("x86_64")
    root = isa.registers[register].root
    if root.startswith("ZMM"):
        return {128: "X", 256: "Y", 512: "Z"}[bits] + root[1:]
    names = isa.register_classes[f"GR{bits}"]
    return next(name for name in names if isa.registers[name].root == root and not name.endswith("H"))
