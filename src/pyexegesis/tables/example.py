"""An ordinary instruction of an opcode, for when only the opcode is known."""

from collections.abc import Mapping, Sequence

from pyexegesis.isa import Instruction, Opcode, Operand, OperandValue, Register

_ABSENT_ROLES = ("index", "segment")


def example_instruction(
    opcode: Opcode, register_classes: Mapping[str, Sequence[str]], registers: Mapping[str, Register] = {}
) -> Instruction:
    """Distinct registers, a base-only address and plain immediates, so that no idiom applies.

    With `registers`, operands also avoid overlapping each other and the implicit registers.
    """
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
        elif operand.role == "pointer":
            # A string instruction's source is the pointer that has a segment.
            following = opcode.operands[len(values) + 1 :]
            values.append("RSI" if following and following[0].role == "segment" else "RDI")
        elif operand.role in _ABSENT_ROLES and _is_optional(opcode, operand):
            values.append(None)
        else:
            members = register_classes.get(operand.register_class or "") or (f"reg{len(values)}",)
            name = next((name for name in members if taken.isdisjoint(parts(name))), members[0])
            taken |= parts(name)
            values.append(name)
    return Instruction(opcode, tuple(values))


def _is_optional(opcode: Opcode, operand: Operand) -> bool:
    """Only x86 addresses have a segment, and there only a gather's vector index is required."""
    has_segment = any(other.role == "segment" for other in opcode.operands)
    return has_segment and not (operand.register_class or "").startswith("VR")


def _plain_immediate(opcode: Opcode, operand: Operand) -> int:
    """0 for an offset, shift or extension, which is none; else 2, as 0 and 1 often make an idiom."""
    is_small_field = not operand.values[255:] or operand.type_name == "SHIFTED_REGISTER"
    has_input = any(other.kind == "register" and not other.is_def for other in opcode.operands)
    is_modifier = operand.role is not None or (is_small_field and has_input and 0 in operand.values[:1])
    preferred = (0, 1) if is_modifier else (2, 0)
    return next((value for value in preferred if value in operand.values), (operand.values or preferred)[0])
