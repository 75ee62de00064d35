"""x86-64 instructions, from their bytes. What they read and write is iced-x86's word, and not ours."""

import re
from functools import cache

import iced_x86 as iced
from iced_x86 import FlowControl, OpAccess, OpKind, RegisterExt, RflagsBits

from rehearsal.decoded import LOADED, TESTED, Decoded
from rehearsal.pipeline import Operation, Value


def _names(module: object) -> dict[int, str]:
    return {value: name for name, value in vars(module).items() if name.isupper()}


_REGISTERS, _MNEMONICS = _names(iced.Register), _names(iced.Mnemonic)
_READS = (
    OpAccess.READ,
    OpAccess.COND_READ,
    OpAccess.READ_WRITE,
    OpAccess.READ_COND_WRITE,
    OpAccess.COND_WRITE,
)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
# The flags that are renamed apart, so that writing some never waits for the others.
_FLAGS = {"CF": RflagsBits.CF, "OF": RflagsBits.OF, "ZF": RflagsBits.ZF}
_FLAGS["SF"] = RflagsBits.SF | RflagsBits.AF | RflagsBits.PF
FLAGS = tuple(_FLAGS)
_FLOWS = {
    FlowControl.CONDITIONAL_BRANCH: "branch",
    FlowControl.UNCONDITIONAL_BRANCH: "jump",
    FlowControl.CALL: "call",
    FlowControl.RETURN: "return",
    FlowControl.INDIRECT_BRANCH: "indirect",
    FlowControl.INDIRECT_CALL: "indirect",
}
_OPERATIONS = {"add": Operation.SUM, "sub": Operation.SUBTRACT, "imul": Operation.MULTIPLY}
_OPERATIONS |= {"and": Operation.AND, "or": Operation.OR, "xor": Operation.XOR}
_OPERATIONS |= {
    "shl": Operation.LEFT,
    "shr": Operation.RIGHT,
    "test": Operation.AND,
    "cmp": Operation.SUBTRACT,
}
_IMMEDIATES = range(OpKind.IMMEDIATE8, OpKind.IMMEDIATE32TO64 + 1)
_FOLDED = range(-1024, 1024)
_FACTORY = iced.InstructionInfoFactory()


def root(name: str) -> tuple[str, ...]:
    """What the simulation calls a register of LLVM's."""
    if name == "EFLAGS":
        return FLAGS
    number = getattr(iced.Register, re.sub(r"(?<=\d)B$", "L", name), 0)
    return (_root(number),) if number else ()


def file_of(register: str) -> str:
    """Flags are kept in the integer registers."""
    return "vector" if register.startswith("ZMM") else "mask" if register.startswith("K") else "integer"


def _root(register: int) -> str:
    is_renamed = register and not (RegisterExt.is_segment_register(register) or RegisterExt.is_ip(register))
    return _REGISTERS[RegisterExt.full_register(register)] if is_renamed else ""


def _kind(instruction: iced.Instruction, at: int) -> str:
    kind = instruction.op_kind(at)
    if kind == OpKind.REGISTER:
        register = instruction.op_register(at)
        if RegisterExt.is_gpr(register):
            return f"r{8 * RegisterExt.size(register)}"
        name = _REGISTERS[register].rstrip("0123456789").lower()
        return name[0] if name.endswith("mm") and len(name) == 3 else name
    if kind == OpKind.MEMORY:
        return f"m{8 * iced.MemorySizeExt.size(instruction.memory_size)}"
    return "i" if kind in _IMMEDIATES else "other"


def _flags(bits: int) -> list[str]:
    return [name for name, mask in _FLAGS.items() if bits & mask]


@cache
def decode(code: bytes) -> Decoded:
    """The first instruction of `code`."""
    instruction = iced.Decoder(64, code).decode()
    info, mnemonic = _FACTORY.info(instruction), _MNEMONICS[instruction.mnemonic].lower()
    kinds = [_kind(instruction, at) for at in range(instruction.op_count)]
    named = [_root(instruction.op_register(at)) for at in range(len(kinds))]
    accesses = {memory.access for memory in info.used_memory()}
    loads = not accesses.isdisjoint(_READS[:-1])
    stores = not accesses.isdisjoint(_WRITES)
    pushes = instruction.stack_pointer_increment
    base, index = _root(instruction.memory_base), _root(instruction.memory_index)
    address = Value(Operation.SUM, "", base, index, instruction.memory_index_scale.bit_length() - 1)
    address = address._replace(constant=instruction.memory_displacement)
    has_address = any(kind[0] == "m" and kind[1:].isdigit() for kind in kinds)
    if pushes and not has_address:
        address = Value(Operation.SUM, "", "RSP", constant=min(pushes, 0))
    address_sources = tuple(filter(None, address[2:4])) if accesses else ()

    # iced-x86 knows some zero idioms and hides their sources, but only the core may decide that.
    explicit = [name for at, name in enumerate(named) if name and (at or info.op_access(0) in _READS)]
    if mnemonic in ("xor", "sub", "pxor", "xorps", "xorpd") or mnemonic.startswith("psub"):
        explicit = list(filter(None, named))
    elif mnemonic in ("mulx", "nop"):
        explicit = [name for name in named[2:] if name]
    sources, results = list(explicit), []
    for used in info.used_registers():
        name = _root(used.register)
        if not name or (pushes and name == "RSP" and name not in named):
            continue
        is_partial = RegisterExt.is_gpr8(used.register) or RegisterExt.is_gpr16(used.register)
        if used.access in _WRITES:
            results.append(name)
        merges = used.access in _WRITES[1:] or (used.access in _WRITES and is_partial)
        if merges or (used.access in _READS and name not in address_sources):
            sources.append(name)
    flags_written = _flags(instruction.rflags_modified)
    # A shift by zero leaves the flags alone, so one by CL needs their old values.
    is_by_count = mnemonic[:2] in ("sh", "sa", "ro", "rc") and kinds[-1:] == ["r8"] and flags_written
    sources += flags_written if is_by_count else _flags(instruction.rflags_read)

    bits = max([{"x": 128, "y": 256, "z": 512}.get(kind, 0) for kind in kinds], default=0)
    if instruction.encoding != iced.EncodingKind.LEGACY and bits:
        bits = max(bits, 128 << instruction.op_code().l)
    size = iced.MemorySizeExt.size(instruction.memory_size) or 8
    moved = next((name for name in named if name.startswith("R")), "")
    is_plain = mnemonic in ("mov", "movzx", "push", "pop")
    address = address._replace(result=moved if is_plain else "" if bits else LOADED, size=size)
    value = _value(instruction, mnemonic, kinds, named, address)
    is_masked = instruction.op_mask != iced.Register.NONE
    marks = {
        "masked": is_masked,
        "locked": instruction.has_lock_prefix,
        "indexed": index,
        "scaled": index and address.shift,
        "displaced": has_address and address.constant,
        "512": bits == 512,
        "256": bits == 256,
        "one": kinds[-1:] == ["i"] and instruction.op_code().op_kind(len(kinds) - 1) == _ONE,
        "evex": instruction.encoding == iced.EncodingKind.EVEX,
    }
    return Decoded(
        instruction.len,
        mnemonic,
        " ".join([",".join(kinds), *[f"+{mark}" for mark, holds in marks.items() if holds]]),
        tuple(dict.fromkeys(sources)),
        tuple(dict.fromkeys(results + flags_written)),
        file_of((results + flags_written)[0]) if results or flags_written else "",
        bits,
        address if accesses else None,
        address_sources,
        loads,
        stores,
        value,
        repeated=explicit[-1] if _is_repeated(explicit, kinds, is_masked) else "",
        is_whole_move=_is_whole_move(kinds, named) and not is_masked,
        adds_constant=_adds_constant(mnemonic, kinds, value),
        unlaminates=bool(index) and (stores or len(kinds) > 2) and mnemonic != "mov",
        pointer=Value(Operation.SUM, "RSP", "RSP", constant=pushes) if pushes else None,
        pointer_is_free=True,
        jump=_signed(instruction.near_branch_target)
        if instruction.op0_kind == OpKind.NEAR_BRANCH64
        else None,
        flow=_FLOWS.get(instruction.flow_control, ""),
    )


_ONE = iced.OpCodeOperandKind.IMM8_CONST_1


def _signed(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def _is_repeated(explicit: list[str], kinds: list[str], is_masked: bool) -> bool:
    is_whole = kinds[:1] in (["r32"], ["r64"], ["x"], ["y"], ["z"]) and len({*kinds}) == 1
    return is_whole and not is_masked and len(explicit) > 1 and len({*explicit}) == 1


def _is_whole_move(kinds: list[str], named: list[str]) -> bool:
    return len(kinds) == 2 and all(named) and named[0] != named[1] and kinds[0] not in ("r8", "r16")


def _adds_constant(mnemonic: str, kinds: list[str], value: Value | None) -> bool:
    if mnemonic not in ("add", "sub", "inc", "dec", "lea") or kinds[0] != "r64" or not value:
        return False
    return bool(value.left) and not value.right and _signed(value.constant) in _FOLDED


def _value(
    instruction: iced.Instruction, mnemonic: str, kinds: list[str], named: list[str], address: Value
) -> Value | None:
    """Of the few instructions that addresses and branches are computed with."""
    if mnemonic in ("je", "jne"):
        return Value(Operation.SUM, left=TESTED)
    if kinds[:1] not in (["r32"], ["r64"]):
        return None
    result, size = named[0], int(kinds[0][1:]) // 8
    constant = instruction.immediate(len(kinds) - 1) if kinds[-1] == "i" else 0
    operands = [name or LOADED for name, kind in zip(named, kinds, strict=True) if kind != "i"]
    if mnemonic == "lea":
        return address._replace(result=result, size=size)
    if mnemonic in ("inc", "dec"):
        return Value(Operation.SUM, result, result, constant=1 if mnemonic == "inc" else -1, size=size)
    if mnemonic in ("mov", "movsxd") and LOADED not in operands:
        return Value(Operation.SUM, result, *operands[1:], constant=constant, size=size)
    result = TESTED if mnemonic in ("test", "cmp") else result
    if mnemonic in _OPERATIONS and len(kinds) > 1:
        return Value(_OPERATIONS[mnemonic], result, *operands[len(kinds) - 2 :], constant=constant, size=size)
    return None
