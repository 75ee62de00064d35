"""From an x86 opcode's operands to the valid ways of running it."""

from dataclasses import fields
from functools import cache
from operator import attrgetter

from pyexegesis.arch import layout
from pyexegesis.arch.target import GENERAL, MOST_COPIES, VECTOR, Slot, Unsupported, Usage
from pyexegesis.arch.values import CACHE_LINE_BYTES, FILLED_BYTES, Case
from pyexegesis.arch.x86_64.assembly import CONDITION_ON, TILE_ROW_BYTES, TILE_ROWS, address_registers
from pyexegesis.arch.x86_64.effects import tests_condition
from pyexegesis.arch.x86_64.exceptions import MXCSR, Special, special_case
from pyexegesis.arch.x86_64.helpers import MMX, TILE, X87, X87_STACK, Dialect
from pyexegesis.arch.x86_64.slots import Slots
from pyexegesis.arch.x86_64.values import has_cases, immediate, values_for
from pyexegesis.arch.x86_64.wrappers import TARGET_REGISTER, BranchWrappers, level_x87_stack
from pyexegesis.isa import Opcode, Operand, OperandValue

# A narrower store must merge with its word in the cache, and only neighbours share that cost.
_WORD_BYTES = 4
_POINTER_LOADS = ("MOV64rm", "MOV32rm")
_FIXED_REGISTERS: dict[str | None, str] = {"SEGMENT_REG": "ES", "RST": "ST1"}
_NARROWEST_VECTOR_BITS = 128
_shape = attrgetter(
    *[each.name for each in fields(Opcode) if each.name not in ("name", "mnemonic", "features")]
)
_vector_usages: dict[object, Usage] = {}


def usages(opcode: Opcode, wrappers: BranchWrappers) -> list[Usage]:
    special = special_case(opcode.name)
    if special.refused:
        raise Unsupported(special.reason)
    if has_cases(opcode.mnemonic):
        return [_usage(opcode, special, "slow"), _usage(opcode, special, "fast")]
    if opcode.mnemonic.startswith("v") and not special.reason:
        return [_vector_usage(opcode, special)]
    usage = _usage(opcode, special)
    if not opcode.traits.isdisjoint(("branch", "call", "return")):
        return _branch_usages(opcode, usage, wrappers)
    if special.uncached:
        usage = usage._replace(leaves_core=True, no_latency="the result goes past the caches to memory")
        # At one address, a partial line stays in its write-combining buffer.
        return [usage, usage._replace(displacement=None)]
    if tests_condition(opcode):
        return [usage, _usage(opcode, special, condition="CF")._replace(only_source="EFLAGS.CF")]
    return [usage]


def _vector_usage(opcode: Opcode, special: Special) -> Usage:
    """These are most opcodes, and their names matter only for their operands' values."""
    key = _shape(opcode), values_for(opcode.mnemonic, _NARROWEST_VECTOR_BITS, None).vector
    if (usage := _vector_usages.get(key)) is None:
        usage = _usage(opcode, special)
        usage = _vector_usages[key] = _vector_usages.setdefault(usage, usage)  # one object for equal ones
    return usage


def _branch_usages(opcode: Opcode, usage: Usage, wrappers: BranchWrappers) -> list[Usage]:
    usage = usage._replace(no_latency="a branch has no result to wait for")
    if "return" in opcode.traits:
        return [usage._replace(wrapper=wrappers.called)]
    if opcode.operands[0].role:
        scratch = Slot(GENERAL, None, None, (TARGET_REGISTER,))
        return [usage._replace(slots=(*usage.slots, scratch), wrapper=wrappers.through_memory)]
    if opcode.operands[0].kind == "register":
        return [usage._replace(wrapper=wrappers.through_register)]
    if "conditional" in opcode.traits:
        return [usage]
    spaced = usage._replace(wrapper=wrappers.spaced, wrapper_is_skipped=True)
    # A call to the very next instruction is a special case: an old way to read the program counter.
    return [spaced] if "call" in opcode.traits else [spaced, usage]


def _usage(opcode: Opcode, special: Special, case: Case | None = None, condition: str = "ZF") -> Usage:
    slots = Slots(opcode, special, case)
    operands = _fixed_operands(opcode, special, condition)
    if special.bare:
        addresses = tuple(slot for slot in slots.explicit() if slot.addresses)
        return Usage(addresses, operands, Dialect(), memory=special.memory)
    size = opcode.memory_bytes
    displacement = next(
        (index for index, op in enumerate(opcode.operands) if op.role == "displacement"), None
    )
    memory = [slots.memory()] if displacement is not None and size else []
    content = special.memory or (
        _cell(memory[0].value, size) if memory else bytes(8 * (displacement is not None))
    )
    # Copies use neighbouring addresses: in other lines, the same offset would be the same cache bank.
    spreads = slots.accesses and max(size, len(special.memory)) <= CACHE_LINE_BYTES
    step = _step(size)
    if 0 < size < _WORD_BYTES and memory and not memory[0].source:
        step = size
    if TILE in slots.files and displacement is not None:
        # Each copy has a whole tile of its own. A page that was never written would be one for them all.
        step = TILE_ROWS * TILE_ROW_BYTES
        content = bytes(step * MOST_COPIES)
    places = (*slots.explicit(), *slots.implicit(), *slots.flags(condition), *memory)
    return Usage(
        places,
        operands,
        _dialect(opcode, slots),
        _state(slots),
        _filled(content),
        size,
        _carrier(slots, size) if memory and not special.memory else None,
        (displacement, step) if displacement is not None and spreads else None,
        opcode.name in _POINTER_LOADS,
        case,
        wrapper=level_x87_stack if opcode.x87_pushes else None,
        leaves_core=special.leaves_core,
        varies=special.varies,
        has_no_text=special.has_no_text,
        unrelated=_into_mask(places) if slots.gathers else frozenset(),
    )


def _into_mask(slots: tuple[Slot, ...]) -> frozenset[tuple[str, str]]:
    """A gather or scatter always leaves its mask as zero, so no path ends there."""
    masks = [slot.destination for slot in slots if slot.pinned and slot.destination]
    return frozenset((slot.source, mask) for slot in slots if slot.source for mask in masks)


def _fixed_operands(opcode: Opcode, special: Special, condition: str) -> tuple[OperandValue, ...]:
    operands = opcode.operands
    given = iter(special.immediates)

    def fixed(index: int, operand: Operand) -> OperandValue:
        if operand.role == "pointer":
            return address_registers(opcode)[index]
        if operand.role == "scale":
            return 1
        if operand.role == "displacement":
            return 0 if any(op.role == "base" for op in operands) else layout.DATA
        if operand.kind == "register":
            return None if operand.role else _FIXED_REGISTERS.get(operand.register_class)
        if operand.type_name == "COND_CODE":
            return CONDITION_ON[condition]
        return next(given, immediate(operand))

    return tuple([fixed(index, operand) for index, operand in enumerate(operands)])


def _dialect(opcode: Opcode, slots: Slots) -> Dialect:
    if VECTOR not in slots.files:
        return Dialect()
    encoding = opcode.encoding if opcode.encoding in ("legacy", "evex") else "vex"
    return Dialect(encoding, slots.vector_bits, opcode.domain not in ("single", "double"))


def _state(slots: Slots) -> tuple[tuple[str, int], ...]:
    state = [("MXCSR", MXCSR)] if VECTOR in slots.files else []
    if X87 in slots.files:
        top, rest = slots.values.x87
        state += [(register, rest if depth else top) for depth, register in enumerate(X87_STACK)]
    return (*state, ("TMMCFG", 1)) if TILE in slots.files else tuple(state)


def _carrier(slots: Slots, size: int) -> str | None:
    if slots.gathers or X87 in slots.files or TILE in slots.files:
        return None
    if VECTOR in slots.files and size in (4, 8, 16, 32, 64):
        return VECTOR
    if MMX in slots.files and size in (4, 8):
        return MMX
    return GENERAL if size in (1, 2, 4, 8) else None


def _step(size: int) -> int:
    return max(8, 1 << (size - 1).bit_length()) if 0 < size < CACHE_LINE_BYTES else CACHE_LINE_BYTES


def _cell(value: int, size: int) -> bytes:
    """One copy's share of memory."""
    return (value % (1 << 8 * _step(size))).to_bytes(_step(size), "little")


@cache
def _filled(cell: bytes) -> bytes:
    return cell and cell * max(1, FILLED_BYTES // len(cell))
