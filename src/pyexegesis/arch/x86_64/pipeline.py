"""The x86-64 operands that can change an opcode's cost."""

import re
from collections.abc import Sequence
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, cast

from pyexegesis.arch.pipeline import Address, PipelineRules, StackUse
from pyexegesis.arch.x86_64.effects import tests_condition
from pyexegesis.isa import Instruction, Opcode, OperandValue
from pyexegesis.tables import load_isa

if TYPE_CHECKING:
    from pyexegesis.arch.pipeline_probes import PipelineProbes

_CARRY, _OTHERS = "EFLAGS.CF", "EFLAGS.SPAZO"
# By half of LLVM's condition code: o, b, e, be, s, p, l and le.
_TESTED = [
    frozenset(groups) for groups in ([_OTHERS], [_CARRY], [_OTHERS], [_CARRY, _OTHERS], *[[_OTHERS]] * 4)
]
_FUSES_AS = ("(s)", "(b)", "", "(b)", "(s)", "(s)", "(l)", "(l)")
_SETS_FLAGS = re.compile(r"(TEST|CMP|AND|ADD|SUB|X?OR|INC|DEC)\d+(rr|ri|i|rm|mr|mi|r$)")
_AFTER_MOVE = re.compile(r"(AND|ADD|SUB|X?OR|INC|DEC|NOT|NEG|SH[LR]|SAR)(32|64)(rr|ri|r1|rCL|r$)")
_STACK = re.compile(r"(PUSH|POP)(16|32|64)")
_MOVE = re.compile(r"MOV(32|64)rr(_REV)?$")
_VARIES = re.compile(r"CMOV\d|SETCC|MOV(32|64)rr(_REV)?$|MOVZX32rr8$|(ADD|SUB)64ri32$")
_MASKED = re.compile(r"k(?=_|$)")
_SMALL = 1024  # a renamer that adds constants takes those below this
_TESTS_MEMORY = re.compile(r"(CMP|TEST)\d+mi")
_SSE_BYTES = 16
_COMPOUND = {3: "unsigned", 6: "signed", 7: "signed"}  # be, l and le, which combine several flags
_NEED_DISPLACEMENT = ("RBP", "R13")  # as a base, they have no encoding without one
# By the start of an opcode's name. Other vector work counts as integer addition, or as float multiplication.
_DOMAINS = {
    "float_add": r"(ADD|SUB|ADDSUB)[PS][SDH]",
    "float_logic": r"(ANDN?|X?OR|BLENDV?)P[SD]",
    "float_shuffle": r"SHUFP|UNPCK|MOV(S[HL]|D)DUP|MOV(HL|LH)PS|MOVS[SD]Z?rr|PERMIL|INSERTPS",
    "integer_multiply": r"PMUL|PMADD|PDP",
    "integer_logic": r"P(AND|X?OR|TERNLOG)",
    "integer_shuffle": r"PSHUF|PUNPCK|PALIGNR|PACK|PMOV[SZ]X",
}


class X86Pipeline(PipelineRules):
    stack_pointer = "RSP"
    flag_groups = MappingProxyType({"CF": _CARRY} | dict.fromkeys(("ZF", "OF", "SF", "PF", "SPAZO"), _OTHERS))

    def flags_read(self, instruction: Instruction) -> frozenset[str]:
        opcode = instruction.opcode
        groups = frozenset([self.flag_groups[flag] for flag in opcode.flags_read if flag in self.flag_groups])
        return groups | _TESTED[_condition(instruction)] if tests_condition(opcode) else groups

    def may_vary(self, opcode: Opcode) -> bool:
        return _address_start(opcode) is not None or bool(_VARIES.match(opcode.name))

    def shape(self, instruction: Instruction) -> str:
        opcode, operands = instruction
        if tests_condition(opcode) and (kind := _COMPOUND.get(_condition(instruction))):
            return f"{kind}_{'cmov' if opcode.name.startswith('CMOV') else 'set'}"
        if (start := _address_start(opcode)) is None:
            return _register_shape(instruction)
        base, scale, index, displacement, _ = operands[start : start + 5]
        if displacement and isinstance(operands[-1], int) and _TESTS_MEMORY.match(opcode.name):
            return "displaced_immediate"
        kind = "lea" if opcode.name.startswith("LEA") else "load"
        if base and index and (displacement or base in _NEED_DISPLACEMENT):
            return f"three_part_{kind}"
        if index and scale != 1:
            return f"scaled_{kind}"
        if kind == "lea" and base == "RIP":
            return "relative_lea"
        is_sum = opcode.name == "LEA64r" and base and not index
        return "small_constant" if is_sum and abs(cast(int, displacement)) < _SMALL else ""

    def address(self, instruction: Instruction, is_store: bool) -> Address | None:
        opcode = instruction.opcode
        if (step := self.stack_step(opcode)) and is_store == (step < 0):
            return Address([("RSP", 1)], min(step, 0), abs(step))
        if not (address := _address(instruction)) or not opcode.memory_bytes:
            return None
        base, scale, index, displacement, segment = cast(tuple[str, int, str, int, str], address)
        if base == "RIP":
            return Address((), displacement, opcode.memory_bytes, is_relative=True)
        terms = [(base, 1)] if base else []
        if index:
            terms.append((index, scale))
        if is_local := segment in ("FS", "GS"):
            terms.append((segment, 1))
        return Address(terms, displacement, opcode.memory_bytes, False, is_local, _is_aligned(opcode))

    def domain(self, opcode: Opcode) -> str:
        if not opcode.domain:
            return ""
        return next(
            (name for name, start in _DOMAINS.items() if re.match(f"V?({start})", opcode.name)), ""
        ) or ("integer" if opcode.domain == "int" else "float_multiply")

    def unmasked(self, opcode: Opcode) -> Opcode:
        isa, name = load_isa("x86_64"), _MASKED.sub("", opcode.name)
        return isa.opcode(name) if "merge_masked" in opcode.traits and name in isa else opcode

    def stack_use(self, instruction: Instruction) -> StackUse:
        opcode, operands = instruction
        if self.stack_step(opcode):
            return "push_or_pop"
        if "RSP" not in operands:
            return "write" if opcode.name.startswith("LEAVE") else ""
        if operands[0] == "RSP" and opcode.operands[0].is_def:
            return "update" if "RSP" in operands[1:] else "write"
        return "address" if opcode.memory_bytes and "RSP" in _address(instruction) else "copy"

    def probes(self, features: frozenset[str]) -> "PipelineProbes":
        from pyexegesis.arch.x86_64.pipeline_probes import pipeline_probes

        return pipeline_probes(features)

    @cache  # noqa: B019
    def stack_step(self, opcode: Opcode) -> int:
        if not (match := _STACK.match(opcode.name)):
            return 0
        return (2 if match[2] == "16" else 8) * (-1 if match[1] == "PUSH" else 1)

    @cache  # noqa: B019
    def may_fuse(self, second: Opcode) -> bool:
        return second.name.startswith("JCC") or bool(_AFTER_MOVE.match(second.name))

    def pairs_like(self, first: Instruction, second: Instruction) -> Sequence[str]:
        if second.opcode.name.startswith("JCC"):
            if not (match := _SETS_FLAGS.match(first.opcode.name)) or "RIP" in first.operands:
                return ()
            stem, form = match.groups()
            if form[0] == "m" and stem not in ("CMP", "TEST"):
                return ()
            plain = f"{stem}64{'r' if form == 'r' else 'rr'}+JCC_1{_FUSES_AS[_condition(second)]}"
            return [plain, f"{stem}32mi{'8' * (stem == 'CMP')}+JCC_1"] if form == "mi" else [plain]
        match = _AFTER_MOVE.match(second.opcode.name)
        if not (match and _MOVE.match(first.opcode.name)) or first.operands[0] != second.operands[0]:
            return ()
        # The copy must be the first source, and no other.
        if first.operands[0] in second.operands[2:]:
            return ()
        stem = match[1]
        return [f"MOV64rr+{_AFTER_MOVE_PROBES.get(stem, stem + '64rr')}"]


_AFTER_MOVE_PROBES = {
    "AND": "AND64ri8",
    **dict.fromkeys(("INC", "DEC"), "INC64r"),
    **dict.fromkeys(("SHL", "SHR", "SAR"), "SHL64ri"),
    **dict.fromkeys(("OR", "XOR"), "XOR64rr"),
    "SUB": "ADD64rr",
    "NOT": "NOT64r",
    "NEG": "NEG64r",
}


def _register_shape(instruction: Instruction) -> str:
    opcode, operands = instruction
    if opcode.name.endswith("64ri32"):
        return "small_constant" if abs(cast(int, operands[-1])) < _SMALL else ""
    if not opcode.name.startswith("MOV"):
        return ""
    registers = load_isa("x86_64").registers
    result, source = (registers[str(name)].root for name in operands)
    return "stack_pointer_move" if source == "RSP" else "self_move" * (result == source)


def _condition(instruction: Instruction) -> int:
    """Without the bit that negates it."""
    operands = zip(instruction.opcode.operands, instruction.operands, strict=False)
    return next((int(value or 0) >> 1 & 7 for each, value in operands if each.type_name == "COND_CODE"), 0)


def _address(instruction: Instruction) -> tuple[OperandValue, ...]:
    start = _address_start(instruction.opcode)
    return () if start is None else instruction.operands[start : start + 5]


@cache
def _is_aligned(opcode: Opcode) -> bool:
    if opcode.encoding == "legacy" and opcode.memory_bytes == _SSE_BYTES:
        return not opcode.name.startswith(("MOVUP", "MOVDQU", "LDDQU", "PCMPESTR", "PCMPISTR"))
    return opcode.name.startswith(("VMOVAP", "VMOVDQA", "VMOVNT"))


@cache
def _address_start(opcode: Opcode) -> int | None:
    roles = [operand.role for operand in opcode.operands]
    return roles.index("base") if "base" in roles else None
