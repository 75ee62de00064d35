"""The x86 instructions that join and cut dependencies."""

from collections.abc import Sequence
from typing import NamedTuple

from pyexegesis.arch.target import FLAGS, GENERAL, VECTOR
from pyexegesis.arch.x86_64.assembly import CONDITION_ON, at, op, part
from pyexegesis.isa import Instruction
from pyexegesis.tables import load_isa

MASK, MMX, X87, TILE = "mask", "mmx", "x87", "tile"
# Not RSP, nor R15, which counts the loop. As a base, RBP, R12 and R13 need a longer address form.
GENERAL_REGISTERS = (
    "RAX",
    "RBX",
    "RCX",
    "RDX",
    "RSI",
    "RDI",
    "RBP",
    *(f"R{number}" for number in range(8, 15)),
)
ADDRESS_REGISTERS = tuple(name for name in GENERAL_REGISTERS if name not in ("RBP", "R12", "R13"))
# Six deep, which leaves room for an instruction and a helper to push.
X87_STACK = tuple(f"ST{number}" for number in range(6))
_REGISTERS = {
    GENERAL: GENERAL_REGISTERS,
    FLAGS: ("ZF",),
    VECTOR: tuple(f"ZMM{number}" for number in range(32)),
    MASK: tuple(f"K{number}" for number in range(1, 8)),
    MMX: tuple(f"MM{number}" for number in range(8)),
    TILE: tuple(f"TMM{number}" for number in range(8)),
    X87: X87_STACK[1:],
}
_MMX_MOVES = {4: "MMX_MOVD64", 8: "MMX_MOVQ64"}  # by the bytes moved


class Dialect(NamedTuple):
    """Helpers match the measured instruction: another encoding or domain would add a delay of its own."""

    encoding: str = "legacy"  # or vex or evex
    bits: int = 128
    integer: bool = True


class Helpers:
    def __init__(self, features: frozenset[str], dialect: Dialect) -> None:
        self._features = features
        # Without AVX512VL, an EVEX helper can only be 512 bits wide.
        only_wide = dialect.encoding == "evex" and "avx512vl" not in features
        self._dialect = dialect._replace(bits=512) if only_wide else dialect
        pairs = [(GENERAL, FLAGS), (GENERAL, VECTOR), (GENERAL, MMX), (X87, FLAGS)]
        if "avx512f" in features:
            pairs += [(GENERAL, MASK), (VECTOR, MASK)]
        self.crossings: Sequence[tuple[str, str]] = [
            *[(file, file) for file in (GENERAL, VECTOR, MASK, MMX, X87)],
            *pairs,
            *[(second, first) for first, second in pairs],
        ]

    def registers(self, file: str) -> tuple[str, ...]:
        return _REGISTERS[file][: 16 if file == VECTOR and self._dialect.encoding != "evex" else None]

    def settable(self, file: str, root: str) -> str:
        return self._whole(root) if file == VECTOR else root

    def transfer(self, files: tuple[str, str], source: str, destination: str) -> Sequence[Instruction]:
        match files:
            case ("general", "general"):
                # A plain move may vanish in the renamer, at times and not at others.
                return [op("MOVSX64rr32", destination, part(source, 32))]
            case ("general", "flags"):
                # Not TEST: on Golden Cove, the flags of a logical instruction can come a cycle late.
                return [op("CMP64ri8", source, 0)]
            case ("flags", "general"):
                return [op("CMOV64rr", destination, destination, destination, CONDITION_ON[source])]
            case ("general", "vector"):
                return [op(self._scalar("MOV64toPQI") + "rr", part(destination, 128), source)]
            case ("vector", "general"):
                return [op(self._scalar("MOVPQIto64") + "rr", destination, part(source, 128))]
            case ("general", "mmx"):
                return [op("MMX_MOVD64to64rr", destination, source)]
            case ("mmx", "general"):
                return [op("MMX_MOVD64from64rr", destination, source)]
            case ("general", "mask"):
                return [op("KMOVWkr", destination, part(source, 32))]
            case ("mask", "general"):
                return [op("KMOVWrk", part(destination, 32), source)]
            case ("vector", "mask"):
                return [op(self._packed("PTESTMD") + "rr", destination, *[self._whole(source)] * 2)]
            case ("mask", "vector"):
                return [op(self._packed("PBROADCASTMW2D") + "rr", self._whole(destination), source)]
            case ("x87", "flags"):
                return [op("UCOM_FIr", source)]
            case ("flags", "x87"):
                exchange = [op("XCH_F", destination)] if destination != "ST0" else []
                move = {"CF": "CMOVB_F", "PF": "CMOVP_F"}.get(source, "CMOVE_F")
                return [*exchange, op(move, "ST0"), *exchange]
        return self.reset(files[0], destination, source)

    def quick_transfer(self, files: tuple[str, str], source: str, destination: str) -> Sequence[Instruction]:
        # It would not do as a way back: Zen 5 runs it in one cycle or two, as its queues fill.
        if files == (MASK, VECTOR) and "avx512dq" in self._features:
            return [op(self._packed("PMOVM2D") + "rk", self._whole(destination), source)]
        return ()

    def add_dependency(self, source: str, destination: str) -> Sequence[Instruction]:
        return [op("XOR64rr", destination, destination, source)] * 2

    def restore(self, file: str, register: str, keeper: str) -> Sequence[Instruction]:
        if file == VECTOR:
            quadwords = "Q" if self._dialect.encoding == "evex" else ""
            names = [self._for_domain(f"P{logic}{quadwords}", f"{logic}PS") + "rr" for logic in ("AND", "OR")]
            register, keeper = self._whole(register), self._whole(keeper)
        elif file == MASK:
            names = [self._mask("KAND"), self._mask("KOR")]
        else:
            names = {GENERAL: ["AND64rr", "OR64rr"], MMX: ["MMX_PANDrr", "MMX_PORrr"]}.get(file, [])
        return [op(name, register, register, keeper) for name in names]

    def delay(self, file: str, register: str) -> Sequence[Instruction]:
        # No one-cycle vector instruction: Zen 5 runs those in one cycle or two, as its queues fill.
        if file == VECTOR:
            return [op(self._for_domain("PAVGB", "MAXPS") + "rr", *[self._whole(register)] * 3)]
        if file == MMX:
            return [op("MMX_PAVGBrr", *[register] * 3)]
        if file == MASK:
            return [op(self._mask("KNOT"), register, register)] * 2
        return [op("NOT64r", register, register)] * 2 if file == GENERAL else []

    def reset(self, file: str, register: str, keeper: str) -> Sequence[Instruction]:
        if file == FLAGS:
            return [op("XOR32rr", *[part(keeper, 32)] * 3)]
        if file == VECTOR:
            return [op(self._packed("MOVAPS") + "rr", self._whole(register), self._whole(keeper))]
        if file == X87:
            return [op("LD_Frr", keeper), op("ST_FPrr", f"ST{int(register[2]) + 1}")]
        if file == TILE:
            return [op("TILEZERO", register)]
        return [
            op({GENERAL: "MOV64rr", MMX: "MMX_MOVQ64rr", MASK: self._mask("KMOV")}[file], register, keeper)
        ]

    def load(self, file: str, register: str, base: str, size: int) -> Instruction:
        if file == GENERAL:
            name = {1: "MOVZX32rm8", 2: "MOVZX32rm16", 4: "MOV32rm", 8: "MOV64rm"}[size]
            return op(name, part(register, max(8 * size, 32)), *at(base))
        if file == MMX:
            return op(_MMX_MOVES[size] + "rm", register, *at(base))
        name = self._vector_move(size, {4: "MOVDI2PDI", 8: "MOVQI2PQI"}) + "rm"
        return op(name, part(register, max(8 * size, 128)), *at(base))

    def store(self, file: str, register: str, base: str, size: int) -> Instruction:
        if file == GENERAL:
            return op(f"MOV{8 * size}mr", *at(base), part(register, 8 * size))
        if file == MMX:
            return op(_MMX_MOVES[size] + "mr", *at(base), register)
        name = self._vector_move(size, {4: "MOVPDI2DI", 8: "MOVPQI2QI"}) + "mr"
        return op(name, *at(base), part(register, max(8 * size, 128)))

    def _vector_move(self, size: int, scalars: dict[int, str]) -> str:
        return self._scalar(scalars[size]) if size in scalars else self._packed("MOVUPS", 8 * size)

    def _whole(self, register: str) -> str:
        return part(register, self._dialect.bits)

    def _mask(self, stem: str) -> str:
        return stem + ("Qkk" if "avx512bw" in self._features else "Wkk")

    def _scalar(self, stem: str) -> str:
        return {"legacy": stem, "vex": f"V{stem}", "evex": f"V{stem}Z"}[self._dialect.encoding]

    def _packed(self, stem: str, bits: int | None = None) -> str:
        bits = bits or self._dialect.bits
        if self._dialect.encoding == "evex":
            return f"V{stem}Z{'' if bits == 512 else bits}"
        return self._scalar(stem) + ("Y" if bits == 256 else "")

    def _for_domain(self, integer: str, floating: str) -> str:
        """The stem of the instruction's own domain, unless this processor has only the other."""
        stems = [self._packed(stem) for stem in (integer, floating)[:: 1 if self._dialect.integer else -1]]
        required = load_isa("x86_64").opcode(stems[0] + "rr").features
        return stems[any(map(self._features.isdisjoint, required))]
