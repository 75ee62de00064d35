"""An ordinary instruction of an opcode, for when only the opcode is known."""

from collections.abc import Mapping, Sequence

from pyexegesis.arch import load_arch
from pyexegesis.isa import ArchName, Instruction, Opcode, Operand, OperandValue, Register
from pyexegesis.tables import InstructionSet

# An immediate with fewer values than a byte has is a shift, an extension or a choice, and not data.
_BYTE_VALUES = 256


def example_instruction(opcode: Opcode, isa: InstructionSet) -> Instruction:
    """Registers that overlap no other, a base-only address and plain immediates, so that no idiom applies."""
    return example_among(opcode, isa.arch, isa.register_classes, isa.registers)


def example_among(
    opcode: Opcode,
    arch: ArchName | None,
    classes: Mapping[str, Sequence[str]],
    registers: Mapping[str, Register],
) -> Instruction:
    """The same for other tables than the bundled ones. A name that `registers` lacks overlaps only itself."""
    fixed = load_arch(arch).address_registers(opcode) if arch else {}
    taken: set[object] = set()

    def parts(name: str) -> frozenset[object]:
        return registers[name].units if name in registers else frozenset((name,))

    for name in opcode.implicit_reads + opcode.implicit_writes:
        taken |= parts(name)
    values: list[OperandValue] = []
    for operand in opcode.operands:
        if operand.tied_to is not None and operand.tied_to < len(values):
            values.append(values[operand.tied_to])
        elif operand.kind != "register":
            values.append(_plain_immediate(opcode, operand))
        elif len(values) in fixed:
            values.append(fixed[len(values)])
        else:
            members = classes.get(operand.register_class or "") or (f"reg{len(values)}",)
            name = next((name for name in members if taken.isdisjoint(parts(name))), members[0])
            taken |= parts(name)
            values.append(name)
    return Instruction(opcode, tuple(values))


def _plain_immediate(opcode: Opcode, operand: Operand) -> int:
    """0 for an offset, shift or extension, which is none; else 2, as 0 and 1 often make an idiom."""
    is_small_field = not operand.values[_BYTE_VALUES - 1 :] or operand.type_name == "SHIFTED_REGISTER"
    has_input = any(other.kind == "register" and not other.is_def for other in opcode.operands)
    is_modifier = operand.role is not None or (is_small_field and has_input and 0 in operand.values[:1])
    preferred = (0, 1) if is_modifier else (2, 0)
    return next((value for value in preferred if value in operand.values), (operand.values or preferred)[0])
