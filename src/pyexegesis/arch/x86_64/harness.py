"""The x86-64 machine code round a snippet."""

import struct
from collections.abc import Callable, Set

from pyexegesis.arch import layout
from pyexegesis.arch.target import Encode, Probe
from pyexegesis.arch.x86_64.assembly import (
    IF_NOT_ZERO,
    IF_ZERO,
    TILE_ROW_BYTES,
    TILE_ROWS,
    absolute,
    at,
    op,
    part,
)
from pyexegesis.errors import InputError
from pyexegesis.isa import Instruction
from pyexegesis.tables import load_isa

_CALLEE_SAVED = ("RBX", "RBP", "R12", "R13", "R14", "R15")
_PLAIN_FLAGS = 0x202
_SYSCALL_READ = 0
# Offsets in the kernel's siginfo_t and ucontext_t.
_SI_CODE, _SI_ADDR, _UC_RIP = 8, 16, 168
# Palette 1, with eight tiles.
_TILE_CONFIGURATION = struct.pack("<B15x8H16x8B8x", 1, *[TILE_ROW_BYTES] * 8, *[TILE_ROWS] * 8)
# Ranks. The x87 stack is filled from the bottom, and flags go through the stack before RSP is set.
_CONTROL, _X87_STACK, _DATA, _FLAGS, _DIRECTION, _GENERAL = 0, 10, 20, 30, 31, 40


def _put(word: int, register: str) -> Instruction:
    return op("MOV64mr", *absolute(word), register)


def _get(register: str, word: int) -> Instruction:
    return op("MOV64rm", register, *absolute(word))


class Harness:
    audit_arch = 0xC000_003E
    traps_after = True

    def __init__(self, features: Set[str], encode: Encode) -> None:
        self._features = features
        self._encode = encode

    def driver(self, probe: Probe) -> bytes:
        code = self._encode
        read = self._read(probe)
        next_window = code(_get("RAX", layout.NEXT_WINDOW), op("CMP64mi8", *at("RAX"), 0))
        start = code(
            op("MOV64rm", "RBX", *at("RAX")),
            op("MOV64rm", "RCX", *at("RAX", 8)),
            _put(layout.ITERATIONS, "RCX"),
            op("ADD64mi8", *absolute(layout.NEXT_WINDOW), 16),
        )
        start += read + code(op("JMP64r", "RBX"))
        resume = code(_get("RSP", layout.SAVED_STACK)) + read
        resume += (self._note_ticks() if probe.kind == "clock" else b"") + self._clean_up()
        next_window += code(op("JCC_4", len(start) + len(resume) + 5, IF_ZERO))
        windows = next_window + start + resume
        windows += self._jump_back(len(windows))
        finished = self._leave(0)
        aborted = code(_get("RSP", layout.SAVED_STACK)) + self._clean_up() + self._leave(1)

        def note_address(word: int, distance: int) -> bytes:
            store = code(_put(word, "RAX"))
            return code(op("LEA64r", "RAX", *at("RIP", len(store) + distance))) + store

        note_abort = note_address(layout.ABORT, len(windows) + len(finished))
        note_resume = note_address(layout.RESUME, len(note_abort) + len(next_window) + len(start))
        return self._enter() + note_resume + note_abort + windows + finished + aborted

    def fault_handler(self) -> bytes:
        return self._encode(
            op("CMP64mi8", *absolute(layout.SAVED_STACK), 0),
            op("JCC_1", 1, IF_NOT_ZERO),
            op("RET64"),
            op("MOV32rr", "EAX", "EDI"),
            _put(layout.FAULT_SIGNAL, "RAX"),
            op("MOV32rm", "EAX", *at("RSI", _SI_CODE)),
            _put(layout.FAULT_CODE, "RAX"),
            op("MOV64rm", "RAX", *at("RSI", _SI_ADDR)),
            _put(layout.FAULT_ADDRESS, "RAX"),
            op("MOV64rm", "RAX", *at("RDX", _UC_RIP)),
            _put(layout.FAULT_PC, "RAX"),
            op("JMP64m", *absolute(layout.ABORT)),
        )

    def set_register(self, register: str, value: int, constant: Callable[[bytes], int]) -> tuple[int, bytes]:
        code = self._encode
        isa = load_isa("x86_64")
        known = isa.registers[register]

        def held(size: int) -> tuple[str | int | None, ...]:
            return absolute(constant((value % (1 << 8 * size)).to_bytes(size, "little")))

        if known.root.startswith("ZMM"):
            return _DATA, code(op(self._vector_load(register), register, *held(known.bits // 8)))
        if register == "MXCSR":
            return _CONTROL, code(op("LDMXCSR", *held(4)))
        if register == "FPCW":
            return _CONTROL, code(op("FLDCW16m", *held(2)))
        if register == "TMMCFG":
            return _CONTROL, code(op("LDTILECFG", *absolute(constant(_TILE_CONFIGURATION))))
        if register in ("FS", "GS") and "fsgsbase" in self._features:
            return _CONTROL, code(op("MOV64rm", "RAX", *held(8)), op(f"WR{register}BASE64", "RAX"))
        if register == "EFLAGS":
            return _FLAGS, code(op("PUSH64rmm", *held(8)), op("POPF64"))
        if register == "DF":
            return _DIRECTION, code(op("STD" if value else "CLD"))
        if register.startswith("ST"):
            return _X87_STACK + 7 - int(register[2]), code(op("LD_F80m", *held(10)))
        if register.startswith("TMM"):
            return _DATA, code(op("TILEZERO", register))
        if register.startswith("MM"):
            return _DATA, code(op("MMX_MOVQ64rm", register, *held(8)))
        if register.startswith("K"):
            return _DATA, code(
                op("KMOVQkm" if "avx512bw" in self._features else "KMOVWkm", register, *held(8))
            )
        if known.root in isa.register_classes["GR64"] and known.root != "RIP":
            # From memory: Golden Cove tracks a small immediate in the renamer, which slows a later shift.
            return _GENERAL, code(op("MOV64rm", known.root, *held(8)))
        raise InputError(f"{register} cannot be given a value")

    def loop_start(self, counter: str | None) -> bytes:
        return self._encode(*([_get(counter, layout.ITERATIONS)] if counter else []), op("LFENCE"))

    def loop_end(
        self, body_size: int, counter: str | None, keeps_flags: bool, rewound: tuple[tuple[str, int], ...]
    ) -> bytes:
        code = self._encode
        leave = code(op("JMP64m", *absolute(layout.RESUME)))
        tail = b""
        for register, unsigned in rewound:
            value = unsigned - (unsigned >> 63 << 64)
            # Unlike a move, both ways leave the chain through the pointer whole.
            if keeps_flags:
                keep = op("MOVZX64rr8", register, part(register, 8))
                tail += code(keep, op("LEA64r", register, *at(register, value & ~0xFF)))
            elif value >> 31 > 0:
                parts = (
                    ("AND64ri32", 0),
                    ("OR64ri32", value >> 30),
                    ("SHL64ri", 30),
                    ("OR64ri32", value % (1 << 30)),
                )
                tail += code(*[op(step, register, register, number) for step, number in parts])
            else:
                steps = ("AND64ri32", "OR64ri32") if value else ("AND64ri32",)
                tail += code(*[op(step, register, register, value) for step in steps])
        if not keeps_flags:
            tail += code(
                op("DEC64r", counter, counter) if counter else op("DEC64m", *absolute(layout.ITERATIONS))
            )
            return tail + self._jump_back(body_size + len(tail), IF_NOT_ZERO) + leave
        # JRCXZ is the one conditional jump that needs no flag, so RCX is borrowed for it.
        count_down = op("LEA64r", "RCX", *at("RCX", -1))
        if counter == "RCX":
            borrow, give_back = code(count_down), b""
        elif counter:
            give_back = code(op("XCHG64rr", "RCX", counter, "RCX", counter))
            borrow = give_back + code(count_down)
        else:
            borrow = code(_put(layout.SPILL, "RCX"), _get("RCX", layout.ITERATIONS), count_down)
            borrow += code(_put(layout.ITERATIONS, "RCX"))
            give_back = code(_get("RCX", layout.SPILL))
        tail += borrow + code(op("JRCXZ", len(give_back) + 5)) + give_back
        return tail + self._jump_back(body_size + len(tail)) + leave

    def _jump_back(self, distance: int, condition: int | None = None) -> bytes:
        """A jump to `distance` bytes before itself."""
        jump = op("JMP_4", -distance - 5) if condition is None else op("JCC_4", -distance - 6, condition)
        return self._encode(jump)

    def _vector_load(self, register: str) -> str:
        if register.startswith("ZMM"):
            return "VMOVDQU64Zrm"
        if int(register[3:]) >= 16:
            return "VMOVDQU64Z256rm" if register.startswith("YMM") else "VMOVDQU64Z128rm"
        if register.startswith("YMM"):
            return "VMOVDQUYrm"
        return "VMOVDQUrm" if "avx" in self._features else "MOVDQUrm"

    def _enter(self) -> bytes:
        thread = [op("RDFSBASE64", "RAX"), _put(layout.SAVED_THREAD, "RAX")]
        return self._encode(
            *[op("PUSH64r", register) for register in _CALLEE_SAVED],
            *(thread if "fsgsbase" in self._features else []),
            op("STMXCSR", *absolute(layout.SAVED_CONTROL)),
            op("FNSTCW16m", *absolute(layout.SAVED_CONTROL + 4)),
            op("MOV64mi32", *absolute(layout.NEXT_WINDOW), layout.WINDOWS.start),
            op("MOV64mi32", *absolute(layout.NEXT_READING), layout.READINGS.start),
            _put(layout.SAVED_STACK, "RSP"),
        )

    def _note_ticks(self) -> bytes:
        """After a window's second reading, at which RSI still points."""
        return self._encode(
            op("MOV64rm", "RAX", *at("RSI")),
            op("MOV64rm", "RDX", *at("RSI", -8)),
            op("SHR64ri", "RSI", "RSI", 1),
            op("MOV64mr", *at("RSI", layout.TO_TICKS + 8), "RAX"),
            op("SUB64rr", "RAX", "RAX", "RDX"),
            op("MOV64mr", *at("RSI", layout.TO_TICKS), "RAX"),
        )

    def _clean_up(self) -> bytes:
        """What a snippet may leave behind that would slow or break the next code."""
        upper_halves = [op("VZEROUPPER")] if "avx" in self._features else []
        return self._encode(op("PUSH64i32", _PLAIN_FLAGS), op("POPF64"), op("FNINIT"), *upper_halves)

    def _leave(self, result: int) -> bytes:
        thread = [_get("RAX", layout.SAVED_THREAD), op("WRFSBASE64", "RAX")]
        thread += [op("MOV32ri", "EAX", 0), op("WRGSBASE64", "RAX")]
        return self._encode(
            *(thread if "fsgsbase" in self._features else []),
            *([op("TILERELEASE")] if "amx-tile" in self._features else []),
            op("LDMXCSR", *absolute(layout.SAVED_CONTROL)),
            op("FLDCW16m", *absolute(layout.SAVED_CONTROL + 4)),
            op("MOV64mi32", *absolute(layout.SAVED_STACK), 0),
            *[op("POP64r", register) for register in reversed(_CALLEE_SAVED)],
            op("MOV32ri", "EAX", result),
            op("RET64"),
        )

    def _read(self, probe: Probe) -> bytes:
        """One reading, between fences so that no work leaks past it. It leaves RBX alone."""

        def store(word: int) -> list[Instruction]:
            return [
                op("MOV32mr", *at("RSI", 8 * word), "EAX"),
                op("MOV32mr", *at("RSI", 8 * word + 4), "EDX"),
            ]

        if probe.kind == "clock":
            steps = [op("RDTSC"), *store(0)]
        elif probe.kind == "rdpmc":
            steps = []
            for word, number in enumerate(probe.counters):
                steps += [op("MOV32ri", "ECX", number), op("RDPMC"), *store(word)]
        else:
            arguments = {"EAX": _SYSCALL_READ, "EDI": probe.descriptor, "EDX": 8 * probe.words}
            steps = [*[op("MOV32ri", *argument) for argument in arguments.items()], op("SYSCALL")]
        return self._encode(
            _get("RSI", layout.NEXT_READING),
            op("ADD64mi32", *absolute(layout.NEXT_READING), 8 * probe.words),
            op("LFENCE"),
            *steps,
            op("LFENCE"),
        )
