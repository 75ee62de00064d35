"""The starting state of a user's x86 snippet, and the state that an iteration can use up."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from pyexegesis.arch import layout
from pyexegesis.arch.user_code import InitialValue, TrialRun, Use, UserCode
from pyexegesis.arch.values import float_bits
from pyexegesis.arch.x86_64.assembly import absolute, op
from pyexegesis.arch.x86_64.effects import effects
from pyexegesis.isa import Instruction, Line, Opcode, Register
from pyexegesis.tables import load_isa

# String instructions and their like, whose address LLVM gives no operand.
_IMPLICIT_POINTERS = {"XLAT": "RBX", "MASKMOV": "RDI", "LEAVE": "RBP", "CLZERO": "RAX", "MONITORX": "RAX"}
_X87_PLACES = 8
_X87_STATUS = layout.SCRATCH.start
_X87_TRIAL_ITERATIONS = 64  # well over the stack's places, since a branch may let only some push or pop
_STACK_FAULT = 1 << 6  # of the status word; it stays set


class X86UserCode(UserCode):
    stack_pointer = "RSP"
    scratch_pointer = "RDI"
    flags = "EFLAGS"
    # R16 and above need APX, and the lower ones have fixed uses that an unknown instruction may have.
    spare_counters = ("R14", "R15", "R12", "R13")
    stay_pointers = ("RSP",)
    address_bits = 47
    system_calls = ("SYSCALL", "SYSENTER", "INT")
    vectors = r"ZMM\d+"
    sign_extended = r"[XYZ]?MM\d|ST\d"

    def __init__(self) -> None:
        self.general = [name for name in load_isa("x86_64").register_classes["GR64"] if name != "RIP"]
        # A value for FS or GS is the segment's base.
        self.control_bits = {"MXCSR": 16, "FPCW": 16, "DF": 1, "FS": 47, "GS": 47}
        self.operations = {
            "scale": r"SH[LR]|SAR|IMUL|MOV[SZ]X|CDQE",
            "select": "CMOV|XCHG",
            "divide": r"I?DIV\d",
        }
        self.element_types = {
            "f64": r"V?CVTT?[PS]D2|(?!V?CVT|V?P)\w*[PS]D(Y|Z\d*)?[rm]",
            "f16": r"VCVTT?[PS]H2|(?!VCVT|VP)V\w*[PS]HZ",
        }

    def first_bit(self, register: Register) -> int:
        return 8 if register.name in ("AH", "BH", "CH", "DH") else 0

    def special_uses(self, opcode: Opcode, reads: Collection[str], sources: Sequence[str]) -> dict[str, Use]:
        uses: dict[str, Use] = {}
        if re.match(r"BT[CRS]?\d+mr", opcode.name):  # the bit's number reaches past the word
            uses |= dict.fromkeys(sources, Use.INDEX)
        if opcode.mnemonic.startswith(("tileload", "tilestore")):  # its index follows its base
            uses |= dict.fromkeys([root for root in reads if root in self.general][1:], Use.ROW_STRIDE)
        if self.operation(opcode) == "divide":
            uses |= {"RDX": Use.ZERO} | dict.fromkeys(sources, Use.DIVISOR)
        for part, root in _IMPLICIT_POINTERS.items():
            # The AVX forms of MASKMOV have an address of their own.
            if part in opcode.name and (root != "RDI" or "RDI" in opcode.implicit_reads):
                uses[root] = Use.POINTER
        if "RSP" not in sources:
            uses["RSP"] = Use.POINTER
        return {root: use for root, use in uses.items() if root in reads}

    def safe_value(self, register: Register, reader: Opcode, is_zero: bool) -> InitialValue | None:
        if re.fullmatch(r"K\d", register.root):
            return InitialValue(register.root, (1 << register.bits) - 1, "all ones")
        if re.fullmatch(r"MM\d", register.root):
            return InitialValue(register.root, 0, "0")
        if re.fullmatch(self.vectors, register.root):
            return self._vector_value(register.name, register.bits, reader, is_zero)
        return None

    def implied_values(
        self, lines: Sequence[Line], roots: Collection[str], given: Collection[str]
    ) -> list[InitialValue]:
        # The x87 stack is filled from the bottom, so every place above the deepest needs a value.
        depth, pushed = _x87_depth(given), 0
        for line in lines if _x87_depth(roots) else ():
            if line.instruction:
                opcode, operands = line.instruction
                if read := _x87_depth(effects(opcode, line.prefixes).registers(operands)[0]):
                    depth = max(depth, read - pushed)
                pushed += opcode.x87_pushes
        places = range(min(depth, _X87_PLACES))
        values = [InitialValue(f"ST{place}", float_bits(1.0, "f80"), "1.0") for place in places]
        if any(root.startswith("TMM") for root in roots):
            values.append(InitialValue("TMMCFG", 0, None))
        return [value for value in values if value.register not in given]

    def reload(
        self, lines: Sequence[Line], values: Mapping[str, int], declared: Collection[str]
    ) -> tuple[list[Instruction], list[str]]:
        """Sets RCX, if nothing but `rep` writes it. Without that, only the first iteration repeats."""
        if not values.get("RCX") or set(_counts_down(lines)) != {True}:
            return [], []
        note = "a rep prefix counts RCX down, so "
        if "RCX" not in declared:
            return [], [note + "this is the cost of a count of 0; declare RCX"]
        count = values["RCX"] - (values["RCX"] >> 63 << 64)
        return [op("MOV64ri", "RCX", count)], [note + "an added first instruction sets it in each iteration"]

    def trial_run(self, lines: Sequence[Line]) -> TrialRun | None:
        opcodes = [line.instruction.opcode for line in lines if line.instruction]
        if not any(("x87",) in opcode.features for opcode in opcodes):
            return None
        store = op("FNSTSWm", *absolute(_X87_STATUS))
        fault = partial(_x87_stack_fault, sum(opcode.x87_pushes for opcode in opcodes))
        return TrialRun(store, _X87_TRIAL_ITERATIONS, _X87_STATUS, status_bytes=2, fault=fault)


def _x87_depth(names: Collection[str]) -> int:
    """How deep the stack must be to have those of the registers that are on it."""
    return max((int(name[2]) + 1 for name in names if re.fullmatch(r"ST\d", name)), default=0)


def _counts_down(lines: Sequence[Line]) -> Iterator[bool]:
    """For each instruction that writes RCX, whether a `rep` prefix is the cause."""
    known = load_isa("x86_64").registers
    for line in lines:
        if line.instruction:
            each = effects(line.instruction.opcode, line.prefixes)
            if any(known[name].root == "RCX" for name in each.registers(line.instruction.operands)[1]):
                yield each.is_repeated


def _x87_stack_fault(pushes: int, status: bytes) -> str | None:
    """Such a fault is masked: the instruction gives a NaN, at a cost that has nothing to do with its own."""
    if not int.from_bytes(status, "little") & _STACK_FAULT:
        return None
    if pushes > 0:
        cause = f"overflows, since each iteration leaves {pushes} more on it; pop with `fstp %st(0)`"
    elif pushes < 0:
        cause = f"underflows, since each iteration leaves {-pushes} fewer on it; push first, as with `fld1`"
    else:
        cause = "overflows or underflows; push at most 8 values, pop each, and end MMX code with `emms`"
    return f"the x87 stack {cause}"
