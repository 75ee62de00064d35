"""The x86-64 code with which `machine` examines a core."""

from collections.abc import Iterator

from pyexegesis.arch import layout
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
from pyexegesis.arch.x86_64.assembly import IF_NOT_ZERO, IF_ZERO, at, op
from pyexegesis.arch.x86_64.helpers import GENERAL_REGISTERS
from pyexegesis.isa import Instruction, Opcode
from pyexegesis.tables import load_isa

_WIDTH = r"(Y|Z|Z128|Z256)?"
_ZEROING = rf"""
    (XOR|SUB)\d+rr(_REV)? | K(XOR|ANDN)[BWDQ]kk
    | (MMX_|V)?(P(XOR|ANDN)[DQ]? | (XOR|ANDN)P[SD] | P(SUB(U?S)?|CMPGT)[BWDQ] | PSADBW){_WIDTH}rr
"""
_CONSTANT = rf"(CMP|SBB)\d+rr(_REV)? | KXNOR[BWDQ]kk | (MMX_|V)?PCMPEQ[BWDQ]{_WIDTH}rr"
_MOVES = rf"""
    MOV(8|16|32|64)rr(_REV)? | MOV[SZ]X(32|64)rr(8|16|32) | XCHG(32|64)[ar]r | KMOV[BWDQ]kk
    | MMX_MOVQ64rr(_REV)? | V?MOV([AU]P[SD]|DQ[AU]\d*){_WIDTH}rr(_REV)?
"""
_BOTH_HALVES_ZERO, _ALL_ONES_TABLE = 0x88, 0xFF  # VPERM2F128's immediate, and VPTERNLOG's
_SLOW_LINKS = 6  # beside so many, what the subject and its way back add to the ports' work is small
# LLVM's condition codes, one for each group that fuses alike.
_CONDITIONS = {"": IF_ZERO, "(b)": 2, "(l)": 12, "(s)": 8}
# The conditions with which LLVM's `macrofusion` fuses each mnemonic.
_FUSING = {
    **dict.fromkeys(("TEST", "AND"), ("", "(b)", "(l)", "(s)")),
    **dict.fromkeys(("CMP", "ADD", "SUB"), ("", "(b)", "(l)")),
    **dict.fromkeys(("INC", "DEC"), ("", "(l)")),
    **dict.fromkeys(("OR", "XOR"), ()),
}
_POSITIVE = (1 << 29) + 1  # odd, and further from zero and from the sign bit than a window counts
_POPS = 8
# Entries, from the vendors' optimization guides.
_BUFFERS = {
    128: "nehalem westmere",
    168: "sandybridge ivybridge",
    192: "haswell broadwell znver1",
    224: "skylake skylake-avx512 cascadelake cooperlake cannonlake znver2",
    256: "znver3",
    320: "znver4",
    352: "icelake-client icelake-server tigerlake rocketlake",
    448: "znver5",
    512: "sapphirerapids emeraldrapids graniterapids",
}


def core_probes(cpu: str, features: frozenset[str]) -> CoreProbes:
    isa, has_avx, has_masks = load_isa("x86_64"), "avx" in features, "avx512f" in features
    vex = "V" * has_avx
    registers = {
        # RSP and the loop's counter hold their own values.
        "integer_registers": RegisterKind("NOT64r", GENERAL_REGISTERS, 2),
        "vector_registers": RegisterKind(vex + "PAVGBrr", _numbered("XMM", 32 if has_masks else 16)),
    }
    if has_masks:
        registers["mask_registers"] = RegisterKind("KNOTWkk", _numbered("K", 8))
    domains = {
        "integer": "PADDDrr",
        "integer_multiply": "PMULLWrr",
        "integer_logic": "PORrr",
        "integer_shuffle": "PUNPCKLDQrr",
        "float_add": "ADDPSrr",
        "float_multiply": "MULPSrr",
        "float_logic": "ORPSrr",
        "float_shuffle": "UNPCKLPSrr",
    }
    return CoreProbes(
        integer_chain=(op("IMUL64rri8", "RAX", "RBX", 3), op("IMUL64rr", "RAX", "RAX", "RAX")),
        registers=registers,
        load="MOV64rm",
        store="MOV64mr",
        vector_load=vex + "MOVUPSrm",
        vector_store=vex + "MOVUPSmr",
        taken_branch="JMP_1",
        branch="JCC_1",
        trips=_trips(vex),
        random_branches=_random_branches(),
        pops=(_pops(_POPS), _pops(1)),
        zero_idioms=[
            *map(_same_register, matching(isa, _ZEROING)),
            _same_register(isa.opcode("VPERM2F128rri"), _BOTH_HALVES_ZERO),
        ],
        dependency_breakers=[
            *map(_same_register, matching(isa, _CONSTANT)),
            _same_register(isa.opcode("VPTERNLOGDZrri"), _ALL_ONES_TABLE),
        ],
        moves=list(map(_move, matching(isa, _MOVES))),
        pairs={**dict(_branch_pairs()), **dict(_move_pairs())},
        domains={name: op(vex + opcode, "XMM0", "XMM0", "XMM1") for name, opcode in domains.items()},
        domain_registers=("XMM0", "XMM1"),
        documented_buffer=next((size for size, names in _BUFFERS.items() if cpu in names.split()), None),
    )


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{number}" for number in range(count))


def _roots(register_class: str | None) -> tuple[str, str]:
    """Two registers of the class's file."""
    files = {"GR": ("RAX", "RBX"), "VR64": ("MM0", "MM1"), "VR": ("ZMM0", "ZMM1"), "VK": ("K1", "K2")}
    return next(roots for prefix, roots in files.items() if (register_class or "").startswith(prefix))


def _slow(root: str, beside: Opcode) -> Instruction:
    """Its latency is several times its throughput. Legacy SSE and AVX do not mix freely."""
    if root.startswith("K"):
        return op("KSHIFTRWki", root, root, 1)
    if root.startswith("ZMM"):
        return op("V" * (beside.encoding != "legacy") + "PMULLWrr", *["X" + root[1:]] * 3)
    return op("MMX_PMULLWrr" if root.startswith("MM") else "IMUL64rr", *[root] * 3)


def _same_register(opcode: Opcode, *immediate: int) -> Trial:
    roots = [_roots(each.register_class)[0] for each in opcode.operands if each.register_class]
    subject = on_registers(load_isa("x86_64"), opcode, roots, *immediate)
    slow = [_slow(roots[-1], opcode)] * _SLOW_LINKS
    before, back = [], []
    if "EFLAGS" in opcode.implicit_reads:
        before = [op("CMP64rr", "RBX", "RCX")]  # or the chain would go on through the carry
    if not opcode.operands[0].is_def:
        back = [op("MOV64rr", "RAX", "RBX"), op("CMOV64rr", "RAX", "RAX", "RCX", IF_ZERO)]
    elif roots[0] != roots[-1]:
        back = [op("VPBROADCASTMW2DZrr", roots[-1], roots[0])]
    return Trial(subject, [*slow, *before, subject, *back], slow)


def _move(opcode: Opcode) -> Trial:
    """There and back, since a move from a register to itself is not eliminated."""
    isa, (one, other) = load_isa("x86_64"), _roots(opcode.operands[0].register_class)
    if opcode.name.startswith("XCHG"):
        # The short form names only the register that is not the accumulator.
        there = back = on_registers(isa, opcode, [other] * 2 if opcode.implicit_reads else [other, one] * 2)
    else:
        there, back = on_registers(isa, opcode, [other, one]), on_registers(isa, opcode, [one, other])
    slow = [_slow(one, opcode)] * 2
    return Trial(there, [*slow, there, *[_slow(other, opcode)] * 2, back], slow * 2)


def _branch_pairs() -> Iterator[tuple[str, Pair]]:
    registers = {"RAX": _POSITIVE, "RBX": 1, "RDI": layout.DATA}
    memory = _POSITIVE.to_bytes(8, "little")
    for stem, fusing in _FUSING.items():
        for first in _flag_setters(stem):
            for suffix, condition in _CONDITIONS.items():
                if suffix and not first.opcode.name.endswith(("64rr", "64r")):
                    continue
                # LLVM leaves out the forms that have both memory and an immediate.
                is_listed = "mi" not in first.opcode.name
                features = {
                    "branchfusion": is_listed and stem in ("CMP", "TEST"),
                    "macrofusion": is_listed and suffix in fusing,
                }
                code = Fragment([first, op("JCC_1", 0, condition)], registers, memory)
                yield f"{first.opcode.name}+JCC_1{suffix}", Pair(code, features)


def _flag_setters(stem: str) -> Iterator[Instruction]:
    """Each leaves a positive result and no carry."""
    for bits, value, one in ((64, "RAX", "RBX"), (32, "EAX", "EBX")):
        if stem in ("INC", "DEC"):
            yield op(f"{stem}{bits}r", value, value)
            continue
        result = () if stem in ("CMP", "TEST") else (value,)
        yield op(f"{stem}{bits}rr", *result, value, one)
        yield op(f"{stem}{bits}ri" + ("8" if stem != "TEST" else "32" * (bits == 64)), *result, value, 1)
    if stem in ("CMP", "TEST"):
        yield op(f"{stem}64mr", *at("RDI"), "RBX")
        yield op(f"{stem}32mi" + "8" * (stem == "CMP"), *at("RDI"), 1)


def _move_pairs() -> Iterator[tuple[str, Pair]]:
    """Some cores make one uop of three operands from a copy and an operation on it."""
    for second in (
        *[op(name, "RAX", "RAX", "RCX") for name in ("ADD64rr", "XOR64rr")],
        *[op(name, "RAX", "RAX", 3) for name in ("AND64ri8", "SHL64ri")],
        *[op(name, "RAX", "RAX") for name in ("INC64r", "NOT64r", "NEG64r")],
    ):
        yield f"MOV64rr+{second.opcode.name}", Pair(Fragment([op("MOV64rr", "RAX", "RBX"), second]), {})


def _trips(vex: str) -> MemoryTrips:
    registers = {"RAX": 0, "RDI": layout.DATA, "RSI": layout.DATA, "XMM0": 0}

    def trip(*instructions: Instruction) -> Fragment:
        return Fragment(instructions, registers, bytes(16))

    store, load = op("MOV64mr", *at("RDI"), "RAX"), op("MOV64rm", "RAX", *at("RDI"))
    return MemoryTrips(
        load=Fragment([op("MOV64rm", "RDI", *at("RDI"))], registers, layout.DATA.to_bytes(8, "little")),
        slow=op("IMUL64rr", "RAX", "RAX", "RAX"),
        reload=trip(store, load),
        disguised=[
            trip(store, op("MOV64rm", "RAX", *at("RSI"))),
            trip(store, op("MOVZX32rm8", "EAX", *at("RDI"))),
            trip(store, op("MOV32rm", "EAX", *at("RDI", 4))),
        ],
        blocked=trip(op("MOV32mr", *at("RDI"), "EAX"), load),
        vector=trip(op(vex + "MOVUPSmr", *at("RDI"), "XMM0"), op(vex + "MOVUPSrm", "XMM0", *at("RDI"))),
    )


def _random_branches() -> RandomBranches:
    """The bits are drawn an iteration ahead, so that no branch waits for its own."""
    draw = [
        op("MOV64rr", "RBX", "RAX"),
        op("MOV64rm", "RAX", *at("RDI")),
        op("IMUL64rr", "RAX", "RAX", "RSI"),
        op("ADD64rr", "RAX", "RAX", "RDX"),
        op("MOV64mr", *at("RDI"), "RAX"),
        op("AND64rr", "RAX", "RAX", "R8"),
        op("OR64rr", "RAX", "RAX", "R9"),
        op("SHR64ri", "RAX", "RAX", 64 - RANDOM_BITS),
    ]
    masks = [(1 << bit) - (bit == 31 and 1 << 32) for bit in range(RANDOM_BITS)]
    skip = op("JCC_1", 1, IF_NOT_ZERO), op("NOOP")
    branches = [each for mask in masks for each in (op("TEST32ri", "EBX", mask), *skip)]
    registers = {"RAX": 0, "RDI": layout.DATA, "RSI": RANDOM_MULTIPLIER, "RDX": RANDOM_INCREMENT}
    return RandomBranches(Fragment([*draw, *branches], registers), kept="R8", forced="R9")


def _pops(count: int) -> Fragment:
    instructions = [*[op("POP64r", "RBX")] * count, op("SUB64ri8", "RSP", "RSP", 8 * count)]
    return Fragment(instructions, {"RSP": layout.DATA}, bytes(8 * count))
