"""The C++ constants and operand decoders that the X86 and AArch64 predicates refer to by name."""

from collections.abc import Callable

_X86_CONDITIONS = ("O", "NO", "B", "AE", "E", "NE", "BE", "A", "S", "NS", "P", "NP", "L", "GE", "LE", "G")
_SHIFTS = ("LSL", "LSR", "ASR", "ROR", "MSL")
_EXTENDS = ("UXTB", "UXTH", "UXTW", "UXTX", "SXTB", "SXTH", "SXTW", "SXTX")

CONSTANTS = {f"X86::COND_{name}": code for code, name in enumerate(_X86_CONDITIONS)} | {
    f"AArch64_AM::{name}": code for code, name in enumerate(_SHIFTS + _EXTENDS)
}

# AArch64 packs a shift or an extension, with its amount, into an immediate of at most nine bits.
PACKED_IMMEDIATES = range(1 << 9)
DECODERS: dict[str, Callable[[int], int]] = {
    "AArch64_AM::getShiftType": lambda packed: packed >> 6 if packed >> 6 < len(_SHIFTS) else -1,
    "AArch64_AM::getShiftValue": lambda packed: packed & 63,
    "AArch64_AM::getArithExtendType": lambda packed: len(_SHIFTS) + (packed >> 3 & 7),
    "AArch64_AM::getArithShiftValue": lambda packed: packed & 7,
    "AArch64_AM::getMemExtendType": lambda packed: len(_SHIFTS) + (packed >> 1 & 7),
    "AArch64_AM::getMemDoShift": lambda packed: packed & 1,
}
