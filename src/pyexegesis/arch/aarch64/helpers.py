"""The AArch64 instructions that join and cut dependencies."""

from collections.abc import Sequence

from pyexegesis.arch.aarch64.assembly import IF_EQUAL, op, part
from pyexegesis.arch.target import FLAGS, GENERAL, VECTOR
from pyexegesis.isa import Instruction

PREDICATE = "predicate"
# A NEON write clears the rest of an SVE register, so SVE code needs helpers of its own kind.
NEON, SVE = "neon", "sve"
NZCV = "NZCV"
# Governs the helpers' compares, and is never written.
ALL_TRUE = "P7"
REGISTERS = {
    # X28 counts the loop, and calls write X30.
    GENERAL: tuple(f"X{number}" for number in range(28)),
    VECTOR: tuple(f"Z{number}" for number in range(32)),
    PREDICATE: tuple(f"P{number}" for number in range(16) if f"P{number}" != ALL_TRUE),
    FLAGS: (NZCV,),
}
# By the bytes moved: the opcode's stem, and the register's letter.
_ACCESSES = {
    GENERAL: {1: ("BB", "W"), 2: ("HH", "W"), 4: ("W", "W"), 8: ("X", "X")},
    VECTOR: {1 << shift: (letter, letter) for shift, letter in enumerate("BHSDQ")},
}


class Helpers:
    def __init__(self, dialect: str) -> None:
        self._is_sve = dialect == SVE
        pairs = [(GENERAL, FLAGS), (GENERAL, VECTOR), (VECTOR, FLAGS)]
        if self._is_sve:
            pairs += [(VECTOR, PREDICATE), (GENERAL, PREDICATE)]
        self.crossings: Sequence[tuple[str, str]] = [
            *[(file, file) for file in (GENERAL, VECTOR, PREDICATE)],
            *pairs,
            *[(second, first) for first, second in pairs],
        ]

    def registers(self, file: str) -> tuple[str, ...]:
        return REGISTERS[file]

    def settable(self, file: str, root: str) -> str:
        return part(root, "Q") if file == VECTOR and not self._is_sve else root

    def transfer(self, files: tuple[str, str], source: str, destination: str) -> Sequence[Instruction]:
        match files:
            case ("general", "flags"):
                # Not CMP, which Neoverse cores fuse with a CSEL after it.
                return [op("ANDSXrs", "XZR", source, source, 0)]
            case ("flags", "general"):
                return [op("CSELXr", destination, destination, destination, IF_EQUAL)]
            case ("general", "vector"):
                return [op("FMOVXDr", part(destination, "D"), source)]
            case ("vector", "general"):
                return [op("FMOVDXr", destination, part(source, "D"))]
            case ("vector", "flags"):
                return [op("FCMPDri", part(source, "D"))]
            case ("flags", "vector"):
                return [op("FCSELDrrr", *[part(destination, "D")] * 3, IF_EQUAL)]
            case ("vector", "predicate"):
                return [op("FCMEQ_PPzZZ_S", destination, ALL_TRUE, source, source)]
            case ("predicate", "vector"):
                return [op("CPY_ZPzI_B", destination, source, 1, 0)]
            case ("general", "predicate"):
                return [op("WHILELS_PXX_B", destination, "XZR", source)]
            case ("predicate", "general"):
                return [op("CNTP_XPP_B", destination, source, source)]
        # ORR would be a move, which some cores make in the renamer, at times and not at others.
        return [self._logic("AND", files[0], destination, source, source)]

    def quick_transfer(self, files: tuple[str, str], source: str, destination: str) -> Sequence[Instruction]:
        return ()

    def add_dependency(self, source: str, destination: str) -> Sequence[Instruction]:
        return [self._logic("EOR", GENERAL, destination, destination, source)] * 2

    def restore(self, file: str, register: str, keeper: str) -> Sequence[Instruction]:
        return [self._logic(name, file, register, register, keeper) for name in ("AND", "ORR")]

    def delay(self, file: str, register: str) -> Sequence[Instruction]:
        if file != VECTOR:
            return [self._logic("AND", file, register, register, register)]
        # Neoverse cores add a cycle between integer and floating-point pipes. Permutes belong to both.
        whole = self.settable(file, register)
        return [op("EXT_ZZI" if self._is_sve else "EXTv16i8", whole, whole, whole, 0)]

    def reset(self, file: str, register: str, keeper: str) -> Sequence[Instruction]:
        if file == FLAGS:
            return self.transfer((GENERAL, FLAGS), keeper, NZCV)
        if file == PREDICATE:
            return [op("ORR_PPzPP", register, keeper, keeper, keeper)]
        return [self._logic("ORR", file, register, "XZR" if file == GENERAL else keeper, keeper)]

    def load(self, file: str, register: str, base: str, size: int) -> Instruction:
        stem, letter = _ACCESSES[file][size]
        return op(f"LDR{stem}ui", part(register, letter), base, 0)

    def store(self, file: str, register: str, base: str, size: int) -> Instruction:
        stem, letter = _ACCESSES[file][size]
        return op(f"STR{stem}ui", part(register, letter), base, 0)

    def _logic(self, name: str, file: str, result: str, first: str, second: str) -> Instruction:
        if file == GENERAL:
            return op(f"{name}Xrs", result, first, second, 0)
        if file == PREDICATE:
            return op(f"{name}_PPzPP", result, ALL_TRUE, first, second)
        registers = [self.settable(file, root) for root in (result, first, second)]
        return op(name + ("_ZZZ" if self._is_sve else "v16i8"), *registers)
