"""The AArch64 machine code round a snippet."""

import re
import struct
from collections.abc import Callable, Set

from pyexegesis.arch import layout
from pyexegesis.arch.aarch64.assembly import FULL_SYSTEM, WORD, op, part
from pyexegesis.arch.aarch64.values import PREDICATE_BITS, VECTOR_BITS
from pyexegesis.arch.target import Encode, Probe
from pyexegesis.errors import InputError
from pyexegesis.isa import Instruction
from pyexegesis.tables import load_isa

_CALLEE_SAVED = (*(f"X{n}" for n in range(19, 29)), "FP", "LR", *(f"D{n}" for n in range(8, 16)))
_FRAME_BYTES = 8 * len(_CALLEE_SAVED)
_STATE, _ENTRY, _SCRATCH = "X9", "X19", "X16"
_SYSCALL_READ = 63
# Offsets in the kernel's siginfo_t and ucontext_t.
_SI_CODE, _SI_ADDR, _UC_PC = 8, 16, 440
THREAD_POINTER = "TPIDR_EL0"  # LLVM has no register for it
_CYCLE_COUNTER = 31
_STREAMING_AND_ZA = 3
# The longest SVE vector holds so many of the shortest.
_MOST_GRANULES = 16
_CONDITIONAL_REACH = 1 << 20
# Ranks. The first-fault register is set through a predicate, and all but the last kind through _SCRATCH.
_FIRST_FAULT, _THROUGH_SCRATCH, _GENERAL = 0, 10, 20
# Cleans the data cache over [x0, x1), then invalidates the instruction cache, by CTR_EL0's line sizes.
_FLUSH_WORDS = (
    0xD53B0023,  # mrs  x3, ctr_el0
    0xD2800085,  # mov  x5, #4
    0xD3504C64,  # ubfx x4, x3, #16, #4
    0x9AC420A4,  # lsl  x4, x5, x4
    0xCB0403E2,  # neg  x2, x4
    0x8A020002,  # and  x2, x0, x2
    0xD50B7B22,  # 1: dc cvau, x2
    0x8B040042,  # add  x2, x2, x4
    0xEB01005F,  # cmp  x2, x1
    0x54FFFFA3,  # b.lo 1b
    0xD5033B9F,  # dsb  ish
    0x92400C64,  # and  x4, x3, #15
    0x9AC420A4,  # lsl  x4, x5, x4
    0xCB0403E2,  # neg  x2, x4
    0x8A020002,  # and  x2, x0, x2
    0xD50B7522,  # 2: ic ivau, x2
    0x8B040042,  # add  x2, x2, x4
    0xEB01005F,  # cmp  x2, x1
    0x54FFFFA3,  # b.lo 2b
    0xD5033B9F,  # dsb  ish
    0xD5033FDF,  # isb
    0xD65F03C0,  # ret
)
CACHE_FLUSH = struct.pack(f"<{len(_FLUSH_WORDS)}I", *_FLUSH_WORDS)


def _system_register(group: int, row: int, number: int) -> int:
    """S3_3_C<group>_C<row>_<number>, as MRS and MSR take it."""
    return 0xD800 | group << 7 | row << 3 | number


_CNTVCT = _system_register(14, 0, 2)
_PMCCNTR = _system_register(9, 13, 0)
TPIDR = _system_register(13, 0, 2)
SETTABLE = {
    "NZCV": _system_register(4, 2, 0),
    "FPCR": _system_register(4, 4, 0),
    "FPSR": _system_register(4, 4, 1),
    "FPMR": _system_register(4, 4, 2),
}


def _isb() -> Instruction:
    return op("ISB", FULL_SYSTEM)


def move(register: str, value: int) -> list[Instruction]:
    """Any value under 4 GiB."""
    return [op("MOVZXi", register, value >> 16, 16), op("MOVKXi", register, register, value & 0xFFFF, 0)]


def state(base: str = _STATE) -> Instruction:
    return op("MOVZXi", base, layout.STATE.start >> 16, 16)


def put(word: int, register: str, base: str = _STATE) -> Instruction:
    return op("STRXui", register, base, (word - layout.STATE.start) // 8)


def get(register: str, word: int, base: str = _STATE) -> Instruction:
    return op("LDRXui", register, base, (word - layout.STATE.start) // 8)


def add(destination: str, source: str, amount: int = 0) -> Instruction:
    return op("ADDXri" if amount >= 0 else "SUBXri", destination, source, abs(amount), 0)


def _frame(direction: str) -> list[Instruction]:
    return [
        op(f"{direction}R{'D' if register[0] == 'D' else 'X'}ui", register, "SP", place)
        for place, register in enumerate(_CALLEE_SAVED)
    ]


def _note_ticks() -> list[Instruction]:
    """After a window's second reading, at which X1 still points."""
    return [
        op("LDPXi", "X0", "X2", "X1", -1),
        op("SUBXrs", "X0", "X2", "X0", 0),
        op("UBFMXri", "X1", "X1", 1, 63),
        *move("X3", layout.TO_TICKS),
        op("ADDXrs", "X1", "X1", "X3", 0),
        op("STPXi", "X0", "X2", "X1", 0),
    ]


def _rewind(register: str, value: int, spare: str) -> list[Instruction]:
    """MOVK and AND leave the register's chain whole. They cannot name SP, which changes places for it."""
    if register != "SP" and not value:
        return [op("ANDXrs", register, register, "XZR", 0)]
    if register != "SP":
        # A pointer stays under 4 GiB, but an index may pass through zero and change every bit.
        shifts = range(0, 32 if layout.RESERVED.start <= value < layout.RESERVED.end else 64, 16)
        return [op("MOVKXi", register, register, value >> shift & 0xFFFF, shift) for shift in shifts]
    steps = (("ADD", "SP"), ("SUB", spare), ("SUB", "SP"))
    exchange = [op(f"{name}Xrx64", result, "SP", spare, 24) for name, result in steps]
    return [*exchange, *_rewind(spare, value, spare), *exchange]


class Harness:
    audit_arch = 0xC000_00B7
    traps_after = False

    def __init__(self, features: Set[str], encode: Encode) -> None:
        self._features = features
        self._encode = encode

    def driver(self, probe: Probe) -> bytes:
        read = self._read(probe)
        next_window = [get("X0", layout.NEXT_WINDOW), op("LDPXpost", "X0", _ENTRY, "X1", "X0", 2)]
        start = [put(layout.ITERATIONS, "X1"), put(layout.NEXT_WINDOW, "X0"), *read, op("BR", _ENTRY)]
        resume = [*self._recover(), *read, *(_note_ticks() if probe.kind == "clock" else ())]
        next_window.append(op("CBZX", _ENTRY, len(start) + len(resume) + 2))
        windows = [*next_window, *start, *resume]
        windows.append(op("B", -len(windows)))
        finished = self._leave(0)
        notes = [
            op("ADR", "X0", WORD * (4 + len(next_window) + len(start))),
            put(layout.RESUME, "X0"),
            op("ADR", "X0", WORD * (2 + len(windows) + len(finished))),
            put(layout.ABORT, "X0"),
        ]
        return self._encode(*self._enter(), *notes, *windows, *finished, *self._recover(), *self._leave(1))

    def fault_handler(self) -> bytes:
        return self._encode(
            state(),
            get("X3", layout.SAVED_STACK),
            op("CBNZX", "X3", 2),
            op("RET", "LR"),
            op("ORRWrs", "W3", "WZR", "W0", 0),
            put(layout.FAULT_SIGNAL, "X3"),
            op("LDRWui", "W3", "X1", _SI_CODE // 4),
            put(layout.FAULT_CODE, "X3"),
            op("LDRXui", "X3", "X1", _SI_ADDR // 8),
            put(layout.FAULT_ADDRESS, "X3"),
            op("LDRXui", "X3", "X2", _UC_PC // 8),
            put(layout.FAULT_PC, "X3"),
            get("X3", layout.ABORT),
            op("BR", "X3"),
        )

    def set_register(self, register: str, value: int, constant: Callable[[bytes], int]) -> tuple[int, bytes]:
        code = self._encode
        isa = load_isa("aarch64")
        root = register if register == THREAD_POINTER else isa.registers[register].root

        def load(opcode: str, name: str, bits: int = 64, times: int = 1, base: str = _SCRATCH) -> bytes:
            address = constant((value % (1 << bits)).to_bytes(bits // 8, "little") * times)
            return code(*move(base, address), op(opcode, name, base, 0))

        if root in isa.register_classes["GPR64common"]:
            # From memory: some cores keep a constant in the renamer.
            return _GENERAL, load("LDRXui", root, base=root)
        if root == "SP":
            return _THROUGH_SCRATCH, load("LDRXui", _SCRATCH) + code(add("SP", _SCRATCH))
        if register in SETTABLE:
            return _THROUGH_SCRATCH, load("LDRXui", _SCRATCH) + code(op("MSR", SETTABLE[register], _SCRATCH))
        if register == THREAD_POINTER:
            return _THROUGH_SCRATCH, load("LDRXui", _SCRATCH) + code(op("MSR", TPIDR, _SCRATCH))
        if register == "FFR":
            return _FIRST_FAULT, load("LDR_PXI", "P0", PREDICATE_BITS, _MOST_GRANULES) + code(
                op("WRFFR", "P0")
            )
        if re.fullmatch(r"P\d+", root):
            return _THROUGH_SCRATCH, load("LDR_PXI", root, PREDICATE_BITS, _MOST_GRANULES)
        if re.fullmatch(r"Z\d+", register):
            return _THROUGH_SCRATCH, load("LDR_ZXI", root, VECTOR_BITS, _MOST_GRANULES)
        if re.fullmatch(r"Z\d+", root):
            return _THROUGH_SCRATCH, load("LDRQui", part(root, "Q"), VECTOR_BITS)
        raise InputError(f"{register} cannot be given a value")

    def loop_start(self, counter: str | None) -> bytes:
        return self._encode(
            *([state(counter), get(counter, layout.ITERATIONS, counter)] if counter else []), _isb()
        )

    def loop_end(
        self, body_size: int, counter: str | None, keeps_flags: bool, rewound: tuple[tuple[str, int], ...]
    ) -> bytes:
        """It never writes the flags, so it adds nothing to a chain through them."""
        tail = [step for pointer in rewound for step in _rewind(*pointer, counter or _SCRATCH)]
        give_back = []
        if counter:
            tail.append(add(counter, counter, -1))
        else:
            # A store needs a register for its address, so the first is borrowed through the thread pointer.
            counter = "X17"
            tail += [op("MSR", TPIDR, _STATE), state(), put(layout.SPILL, counter)]
            tail += [
                get(counter, layout.ITERATIONS),
                add(counter, counter, -1),
                put(layout.ITERATIONS, counter),
            ]
            give_back = [get(counter, layout.SPILL), op("MRS", _STATE, TPIDR)]
        if give_back or body_size + WORD * len(tail) > _CONDITIONAL_REACH:
            tail += [op("CBZX", counter, len(give_back) + 2), *give_back]
            tail.append(op("B", -(body_size // WORD + len(tail))))
        else:
            tail.append(op("CBNZX", counter, -(body_size // WORD + len(tail))))
        return self._encode(*tail, state(), get(_SCRATCH, layout.RESUME), op("BR", _SCRATCH))

    def _enter(self) -> list[Instruction]:
        return [
            add("SP", "SP", -_FRAME_BYTES),
            *_frame("ST"),
            state(),
            op("MRS", "X0", TPIDR),
            put(layout.SAVED_THREAD, "X0"),
            op("MRS", "X0", SETTABLE["FPCR"]),
            put(layout.SAVED_CONTROL, "X0"),
            *move("X0", layout.WINDOWS.start),
            put(layout.NEXT_WINDOW, "X0"),
            *move("X0", layout.READINGS.start),
            put(layout.NEXT_READING, "X0"),
            add("X0", "SP"),
            put(layout.SAVED_STACK, "X0"),
        ]

    def _recover(self) -> list[Instruction]:
        """From whatever a snippet left behind. Only a user's can enter streaming mode."""
        stop_streaming = [op("MSRpstatesvcrImm1", _STREAMING_AND_ZA, 0)] if "sme" in self._features else []
        return [state(), get("X0", layout.SAVED_STACK), add("SP", "X0"), *stop_streaming]

    def _leave(self, result: int) -> list[Instruction]:
        return [
            get("X0", layout.SAVED_THREAD),
            op("MSR", TPIDR, "X0"),
            get("X0", layout.SAVED_CONTROL),
            op("MSR", SETTABLE["FPCR"], "X0"),
            put(layout.SAVED_STACK, "XZR"),
            *_frame("LD"),
            add("SP", "SP", _FRAME_BYTES),
            op("MOVZXi", "X0", result, 0),
            op("RET", "LR"),
        ]

    def _read(self, probe: Probe) -> list[Instruction]:
        """One reading, between barriers, since a core may read a timer or a counter out of order."""
        if probe.kind == "read":
            arguments = {"X8": _SYSCALL_READ, "X0": probe.descriptor, "X2": 8 * probe.words}
            steps = [*(step for argument in arguments.items() for step in move(*argument)), op("SVC", 0)]
        else:
            sources = [
                _PMCCNTR if number == _CYCLE_COUNTER else _system_register(14, 8 + number // 8, number % 8)
                for number in probe.counters
            ]
            steps = []
            for word, source in enumerate(sources if probe.kind == "rdpmc" else [_CNTVCT]):
                steps += [op("MRS", "X0", source), op("STRXui", "X0", "X1", word)]
        return [
            get("X1", layout.NEXT_READING),
            add("X0", "X1", 8 * probe.words),
            put(layout.NEXT_READING, "X0"),
            _isb(),
            *steps,
            _isb(),
        ]
