"""The AArch64 code with which `machine` examines a core."""

from collections.abc import Iterator

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64.assembly import IF_EQUAL, op
from pyexegesis.arch.aarch64.helpers import REGISTERS
from pyexegesis.arch.core_probes import (
    RANDOM_BITS,
    RANDOM_INCREMENT,
    RANDOM_MULTIPLIER,
    CoreProbes,
    Fragment,
    MemoryTrips,
    Pair,
    RandomBranches,
    RegisterKind,
    Trial,
    matching,
    on_registers,
)
from pyexegesis.arch.target import GENERAL
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.tables import load_isa

_ZEROING = r"(EOR|SUB|BIC)[WX]rs | (EOR|BIC)v(8|16)i8 | (SUB|CMGT)v4i32 | (EOR|BIC)_ZZZ | SUB_ZZZ_S"
_CONSTANT = r"(EON|ORN)[WX]rs | ORNv(8|16)i8 | CMEQv4i32"
_MOVES = r"ORR[WX]rs | ADD[WX]ri | FMOV[SD]r | ORRv(8|16)i8 | ORR_ZZZ"
_SLOW_LINKS = 6  # beside so many, what the subject adds to the ports' work is small
_NEXT = 1  # a branch's distance, in instructions
_LOWEST_BIT = 1 << 12  # as a 64-bit logical instruction encodes it
_POSITIVE = (1 << 29) + 1  # odd, and further from zero than a window counts


def core_probes(features: frozenset[str]) -> CoreProbes:
    isa = load_isa("aarch64")
    registers = {
        # The loop's counter, the frame pointer, the link register and SP hold their own values.
        "integer_registers": RegisterKind("ADDXrs", REGISTERS[GENERAL], 4),
        "vector_registers": RegisterKind("ADDv4i32", tuple(f"Q{number}" for number in range(32))),
    }
    if "sve" in features:
        registers["mask_registers"] = RegisterKind("ZIP1_PPP_B", tuple(f"P{number}" for number in range(16)))
    domains = {
        "integer": "ADDv4i32",
        "integer_multiply": "MULv4i32",
        "logic": "ANDv16i8",
        "shuffle": "ZIP1v4i32",
        "float_add": "FADDv4f32",
        "float_multiply": "FMULv4f32",
    }
    return CoreProbes(
        integer_chain=(op("MADDXrrr", "X0", "X1", "X1", "XZR"), _slow("X0")),
        registers=registers,
        load="LDRXui",
        store="STRXui",
        vector_load="LDRQui",
        vector_store="STRQui",
        taken_branch="B",
        branch="Bcc",
        trips=_trips(),
        random_branches=_random_branches(),
        pops=None,
        zero_idioms=[
            *map(_same_register, matching(isa, _ZEROING)),
            Trial(op("MOVZXi", "X0", 0, 0), executed="ADDXrs"),
            Trial(op("MOVZWi", "W0", 0, 0), executed="ADDXrs"),
            Trial(op("MOVIv2d_ns", "Q0", 0), executed="ADDv4i32"),
            Trial(op("MOVID", "D0", 0), executed="ADDv4i32"),
        ],
        dependency_breakers=list(map(_same_register, matching(isa, _CONSTANT))),
        moves=list(map(_move, matching(isa, _MOVES))),
        pairs=dict(_pairs()),
        domains={name: op(opcode, "Q0", "Q0", "Q1") for name, opcode in domains.items()},
        domain_registers=("Q0", "Q1"),
    )


def _roots(opcode: Opcode) -> tuple[str, str]:
    return ("X0", "X1") if (opcode.operands[0].register_class or "").startswith("GPR") else ("Z0", "Z1")


def _slow(root: str) -> Instruction:
    """Its latency is several times its throughput."""
    if root.startswith("X"):
        return op("MADDXrrr", root, root, root, "XZR")
    return op("MULv4i32", *["Q" + root[1:]] * 3)


def _on(opcode: Opcode, result: str, source: str) -> Instruction:
    """With every source in one register, and no shift or immediate."""
    count = sum(each.kind == "register" for each in opcode.operands)
    zeros = [0] * (len(opcode.operands) - count)
    return on_registers(load_isa("aarch64"), opcode, [result, *[source] * (count - 1)], *zeros)


def _same_register(opcode: Opcode) -> Trial:
    root = _roots(opcode)[0]
    subject, slow = _on(opcode, root, root), [_slow(root)] * _SLOW_LINKS
    return Trial(subject, [*slow, subject], slow)


def _move(opcode: Opcode) -> Trial:
    """There and back, since a move from a register to itself may not be eliminated."""
    one, other = _roots(opcode)
    there, back = _on(opcode, other, one), _on(opcode, one, other)
    if opcode.name.endswith("rs"):
        zero = opcode.name[3] + "ZR"
        there, back = (op(opcode.name, each.operands[0], zero, *each.operands[2:]) for each in (there, back))
    slow = [_slow(one)] * 2
    return Trial(there, [*slow, there, *[_slow(other)] * 2, back], slow * 2)


def _pairs() -> Iterator[tuple[str, Pair]]:
    """One or more for each of LLVM's features."""
    branch, is_zero = op("Bcc", IF_EQUAL, _NEXT), op("CBZX", "X0", _NEXT)
    compare, add = op("SUBSXrs", "XZR", "X0", "X1", 0), op("ADDXrs", "X0", "X0", "X1", 0)
    encrypt, decrypt = op("AESErr", "Q0", "Q0", "Q1"), op("AESDrr", "Q0", "Q0", "Q1")
    exclusive_or = op("EORv16i8", "Q0", "Q0", "Q2")
    comparing = "arith-bcc-fusion cmp-bcc-fusion"
    pairs = [
        (compare, branch, comparing),
        (op("SUBSXri", "XZR", "X0", 1, 0), branch, comparing),
        (op("ADDSXri", "XZR", "X0", 1, 0), branch, comparing),
        (op("ANDSXrs", "XZR", "X0", "X1", 0), branch, comparing),
        (op("ANDSXri", "XZR", "X0", _LOWEST_BIT), branch, comparing),
        (op("SUBSWri", "W0", "W0", 1, 0), branch, "arith-bcc-fusion"),
        (op("ADDSXrs", "X0", "X0", "X1", 0), branch, "arith-bcc-fusion"),
        (add, is_zero, "arith-cbz-fusion"),
        (op("SUBXri", "X0", "X0", 1, 0), is_zero, "arith-cbz-fusion"),
        (encrypt, op("AESMCrr", "Q0", "Q0"), "fuse-aes"),
        (decrypt, op("AESIMCrr", "Q0", "Q0"), "fuse-aes"),
        (encrypt, exclusive_or, "fuse-crypto-eor"),
        (op("PMULLv2i64", "Q0", "Q1", "Q1"), exclusive_or, "fuse-crypto-eor"),
        (op("ADRP", "X2", 0), op("ADDXri", "X2", "X2", 8, 0), "fuse-adrp-add"),
        (op("ADRP", "X2", 0), op("LDRXui", "X2", "X2", 0), "fuse-address"),
        (op("MOVZWi", "W2", 1, 0), op("MOVKWi", "W2", "W2", 1, 16), "fuse-literals"),
        (op("MOVZXi", "X2", 1, 0), op("MOVKXi", "X2", "X2", 1, 16), "fuse-literals"),
        (compare, op("CSELXr", "X2", "X0", "X1", IF_EQUAL), "fuse-csel"),
        (compare, op("CSINCXr", "X2", "XZR", "XZR", IF_EQUAL), "fuse-cset"),
        (add, op("EORXrs", "X0", "X0", "X1", 0), "fuse-arith-logic"),
        (add, op("ADDXri", "X0", "X0", 1, 0), "fuse-addsub-2reg-const1"),
    ]
    for first, second, features in pairs:
        code = Fragment([first, second], {"X0": _POSITIVE, "X1": 1})
        yield f"{first.opcode.name}+{second.opcode.name}", Pair(code, dict.fromkeys(features.split(), True))


def _trips() -> MemoryTrips:
    registers = {"X0": 0, "X1": layout.DATA, "X2": layout.DATA, "Q0": 0}

    def trip(*instructions: Instruction) -> Fragment:
        return Fragment(instructions, registers, bytes(16))

    store, load = op("STRXui", "X0", "X1", 0), op("LDRXui", "X0", "X1", 0)
    return MemoryTrips(
        load=Fragment([op("LDRXui", "X1", "X1", 0)], registers, layout.DATA.to_bytes(8, "little")),
        slow=_slow("X0"),
        reload=trip(store, load),
        disguised=[
            trip(store, op("LDRXui", "X0", "X2", 0)),
            trip(store, op("LDRBBui", "W0", "X1", 0)),
            trip(store, op("LDRWui", "W0", "X1", 1)),
        ],
        blocked=trip(op("STRWui", "W0", "X1", 0), load),
        vector=trip(op("STRQui", "Q0", "X1", 0), op("LDRQui", "Q0", "X1", 0)),
    )


def _random_branches() -> RandomBranches:
    """The bits are drawn an iteration ahead, so that no branch waits for its own."""
    draw = [
        op("ORRXrs", "X1", "XZR", "X0", 0),
        op("LDRXui", "X0", "X2", 0),
        op("MADDXrrr", "X0", "X0", "X3", "X4"),
        op("STRXui", "X0", "X2", 0),
        op("ANDXrs", "X0", "X0", "X5", 0),
        op("ORRXrs", "X0", "X0", "X6", 0),
    ]
    bits = range(64 - RANDOM_BITS, 64)
    branches = [each for bit in bits for each in (op("TBNZX", "X1", bit, _NEXT + 1), op("NOP"))]
    registers = {"X0": 0, "X2": layout.DATA, "X3": RANDOM_MULTIPLIER, "X4": RANDOM_INCREMENT}
    return RandomBranches(Fragment([*draw, *branches], registers), kept="X5", forced="X6")
